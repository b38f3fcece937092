package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const maxMemo = 1 << 14

// memo is a bounded set. Forgetting a member costs only repeated work.
type memo[K comparable] struct {
	members map[K]bool
	last    K
	hasLast bool
}

// isLast is the quick test, which a run of equal keys passes without the map.
func (m *memo[K]) isLast(key K) bool { return m.hasLast && m.last == key }

func (m *memo[K]) has(key K) bool {
	if !m.members[key] {
		return false
	}
	m.last, m.hasLast = key, true
	return true
}

func (m *memo[K]) add(key K) {
	if m.members == nil {
		m.members = map[K]bool{}
	}
	if len(m.members) >= maxMemo {
		for evicted := range m.members {
			delete(m.members, evicted)
			break
		}
	}
	m.members[key], m.last, m.hasLast = true, key, true
}

func (m *memo[K]) forget() { *m = memo[K]{} }

// route is a record's topic before and after transforms.
type route struct {
	polled, final string
	bookkeeping   bool
}

// routes remembers those that are ready for records.
type routes struct {
	memo[route]
	// awaited is the topic to wait for if the last route was given up. It is ""
	// if only the source can tell when that topic is ready.
	awaited string
}

// openRoute vets and prepares a topic before its first record. It gives up at
// that record's deadline, and stops retrying when ctx ends.
func (p *pump) openRoute(ctx context.Context, r route, deadline time.Time) error {
	if p.routes.has(r) {
		return nil
	}
	if err := kafka.CheckTopicName(r.final); err != nil {
		return &recordFault{stage: stageProduce, topic: r.final, cause: err}
	}
	if err := p.refuseInternal(r.final); err != nil {
		return err
	}
	if !r.bookkeeping {
		if err := p.prepareTopic(ctx, r, deadline); err != nil {
			return err
		}
	}
	p.routes.add(r)
	return nil
}

func (s *session) refuseInternal(topic string) error {
	if topic == s.spec.OffsetsTopic || slices.Contains(s.opts.InternalTopics, topic) {
		return fmt.Errorf("topic %q holds the worker's own state, and no connector may write to it", topic)
	}
	return nil
}

func (p *pump) prepareTopic(retrying context.Context, r route, deadline time.Time) error {
	creation, err := p.spec.Creation.Spec(r.final)
	preparer, prepares := p.source.(connect.TopicPreparer)
	if err != nil || creation == nil && !prepares {
		return err
	}
	if p.routes.awaited = r.final; prepares {
		p.routes.awaited = ""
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
	return p.retry(retrying, preparing, patiently(attempting, func(ctx context.Context) error {
		if err := p.createTopic(ctx, r.final); err != nil || !prepares {
			return err
		}
		if err := guard("PrepareTopic", func() error { return preparer.PrepareTopic(ctx, r.polled, r.final) }); err != nil {
			return fmt.Errorf("preparing topic %q: %w", r.final, err)
		}
		return nil
	}))
}

// createTopic creates a missing topic, if the connector's settings say how.
func (s *session) createTopic(ctx context.Context, topic string) error {
	if topic == s.spec.Errors.DeadLetterTopic {
		return s.createDeadLetterTopic(ctx)
	}
	creation, err := s.spec.Creation.Spec(topic)
	if creation == nil || s.refuseInternal(topic) != nil {
		return err
	}
	if err := s.kafka.ensureTopic(ctx, *creation); err != nil {
		return fmt.Errorf("creating topic %q by topic.creation.*: %w", topic, err)
	}
	return nil
}

func (s *session) ensureDeadLetterTopic() error {
	topic := s.spec.Errors.DeadLetterTopic
	if topic == "" {
		return nil
	}
	if err := s.refuseInternal(topic); err != nil {
		return err
	}
	return s.retry(s.serving, preparing, patiently(s.serving, s.createDeadLetterTopic))
}

func (s *session) createDeadLetterTopic(ctx context.Context) error {
	policy := s.spec.Errors
	err := s.kafka.ensureTopic(ctx, kafka.TopicSpec{
		Name: policy.DeadLetterTopic, Partitions: 1, Replication: int16(policy.DeadLetterReplication),
	})
	if errors.Is(err, kafka.ErrDenied) {
		// The producer may have rights that the admin client lacks.
		s.warn("cannot check or create the dead-letter topic", err, "topic", policy.DeadLetterTopic)
		return nil
	}
	if err != nil {
		return fmt.Errorf("creating the dead-letter topic %q: %w", policy.DeadLetterTopic, err)
	}
	return nil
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
