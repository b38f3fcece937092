package task

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// openRoute vets and prepares a topic before its first record. It gives up at
// that record's deadline, and stops retrying when ctx ends.
func (p *pump) openRoute(ctx context.Context, r route, deadline time.Time) error {
	if p.topics.ready.has(r) {
		return nil
	}
	if err := kafka.CheckTopicName(r.final); err != nil {
		return &recordFault{stage: stageProduce, topic: r.final, cause: err}
	}
	if err := p.topics.refuseInternal(r.final); err != nil {
		return err
	}
	if !r.bookkeeping {
		if err := p.prepareTopic(ctx, r, deadline); err != nil {
			return err
		}
	}
	p.topics.ready.add(r)
	return nil
}

func (p *pump) prepareTopic(retrying context.Context, r route, deadline time.Time) error {
	if p.awaited = r.final; p.topics.source != nil {
		p.awaited = ""
	}
	// An attempt outlives a pause or a stop, so that polled records still drain.
	attempting := p.draining
	if !deadline.IsZero() {
		var cancelRetries, cancelAttempt context.CancelFunc
		retrying, cancelRetries = context.WithDeadline(retrying, deadline)
		defer cancelRetries()
		attempting, cancelAttempt = context.WithDeadline(attempting, deadline)
		defer cancelAttempt()
	}
	return p.retry(retrying, preparing, patiently(attempting, func(ctx context.Context) error { return p.topics.prepare(ctx, r) }))
}

func (s *session) ensureDeadLetterTopic() error {
	topic := s.spec.Errors.DeadLetterTopic
	if topic == "" {
		return nil
	}
	if err := s.topics.refuseInternal(topic); err != nil {
		return err
	}
	err := s.retry(s.serving, preparing, patiently(s.serving, s.topics.createDeadLetterTopic))
	if errors.Is(err, kafka.ErrDenied) {
		// The task can work until it has a dead letter to write.
		s.warn("cannot check or create the dead-letter topic", err, "topic", topic)
		s.notices.set("errors.deadletterqueue.topic.name", "a dead letter will fail the task, since at its start: "+err.Error())
		return nil
	}
	return err
}

// announce reports a topic that has had a record confirmed, once.
func (s *session) announce(topic string) {
	if s.active.has(topic) {
		return
	}
	if s.active.add(topic); s.opts.OnTopic != nil {
		s.opts.OnTopic(topic)
	}
}
