package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const maxPreparedAtOnce = 64

// route is a record's topic before and after transforms.
type route struct {
	polled, final string
	bookkeeping   bool
}

// topicPreparer sees that destination topics exist as configured: before a
// topic's first record, and again whenever the writer finds it missing.
type topicPreparer struct {
	settings topicSettings
	kafka    destination
	gate     *pollGate
	// source is set before the first poll. It stays nil without PrepareTopic.
	source connect.TopicPreparer
	// ready has the routes that were prepared. The poller owns it.
	ready   recentSet[route]
	timeout task.GrowingTimeout

	mu sync.Mutex
	// bookkeeping has the source's own topics, as it asked for them.
	bookkeeping map[string]connect.Topic
}

func newTopicPreparer(s topicSettings, cluster destination, gate *pollGate, budget task.Size) *topicPreparer {
	return &topicPreparer{
		settings: s, kafka: cluster, gate: gate,
		// The route of every record in flight must be known, in case its topic is deleted.
		ready:       recentSet[route]{limit: max(minRemembered, int(budget.Records)+maxBatchRecords)},
		bookkeeping: map[string]connect.Topic{},
	}
}

func (p *topicPreparer) refuseInternal(topic string) error {
	if slices.Contains(p.settings.forbidden, topic) {
		return fmt.Errorf("topic %q holds the worker's own state, and no connector may write to it", topic)
	}
	return nil
}

func (p *topicPreparer) sourceCreates() bool { return p.settings.sourceCreates && p.source != nil }

// prepare readies a route for its first record.
func (p *topicPreparer) prepare(ctx context.Context, r route) error {
	configured, err := p.createConfigured(ctx, r.final)
	if err == nil {
		err = p.askSource(ctx, r)
	}
	if err != nil || configured || p.sourceCreates() || !p.isChosen(r) {
		return err
	}
	// The writer would have the broker create it, too late to set its record aside.
	if err := p.kafka.writable(ctx, r.final); !errors.Is(err, kafka.ErrUnknownTopic) {
		return nil // the writer meets any other fault in its turn
	}
	if err := p.kafka.checkCollision(ctx, r.final); err != nil {
		return preparingError(r, err)
	}
	return preparingError(r, p.kafka.autoCreate(ctx, r.final))
}

// isChosen reports whether a route's topic may have come from a record's contents.
func (p *topicPreparer) isChosen(r route) bool {
	return p.settings.chosenByRecords && r.final != r.polled
}

func (p *topicPreparer) preparesConcurrently() bool { return p.source == nil || p.settings.concurrent }

// prepareAll prepares routes at once, marks those that are ready, and returns the
// error of each.
func (p *topicPreparer) prepareAll(ctx context.Context, routes []route) []error {
	errs := make([]error, len(routes))
	err := p.gate.betweenPolls(ctx, "PrepareTopic", func() error {
		var preparing sync.WaitGroup
		for i, r := range routes {
			preparing.Go(func() {
				if _, errs[i] = p.createConfigured(ctx, r.final); errs[i] == nil && p.source != nil {
					errs[i] = preparingError(r, plugin.Guard("PrepareTopic", func() error { return p.source.PrepareTopic(ctx, r.polled, r.final) }))
				}
			})
		}
		preparing.Wait()
		return nil
	})
	for i, r := range routes {
		if err != nil {
			errs[i] = preparingError(r, err)
		} else if errs[i] == nil {
			p.ready.add(r)
		}
	}
	return errs
}

// createConfigured creates a topic if the connector's settings say how, unless
// the source creates its own topics. It reports whether it tried.
func (p *topicPreparer) createConfigured(ctx context.Context, topic string) (configured bool, err error) {
	if topic == p.settings.deadLetter.Name {
		return true, p.createDeadLetterTopic(ctx)
	}
	if p.sourceCreates() {
		return false, nil
	}
	if rule, err := p.settings.creation.Spec(topic); rule == nil {
		return false, err
	}
	if err := p.kafka.Create(ctx, connect.Topic{Name: topic}); err != nil {
		return true, fmt.Errorf("creating topic %q by topic.creation.*: %w", topic, err)
	}
	return true, nil
}

func (p *topicPreparer) createDeadLetterTopic(ctx context.Context) error {
	if err := p.kafka.CreateExactly(ctx, p.settings.deadLetter); err != nil {
		return fmt.Errorf("creating the dead-letter topic %q: %w", p.settings.deadLetter.Name, err)
	}
	return nil
}

func (p *topicPreparer) askSource(ctx context.Context, r route) error {
	if p.source == nil {
		return nil
	}
	return preparingError(r, p.gate.betweenPolls(ctx, "PrepareTopic", func() error { return p.source.PrepareTopic(ctx, r.polled, r.final) }))
}

func preparingError(r route, err error) error {
	if err != nil {
		return fmt.Errorf("preparing topic %q: %w", r.final, err)
	}
	return nil
}

// createMissing is the writer's [producer.Options.CreateTopic].
func (p *topicPreparer) createMissing(ctx context.Context, topic string) error {
	return plugin.Call(ctx, "PrepareTopic", func() error {
		return p.timeout.Run(ctx, func(ctx context.Context) error { return p.recreate(ctx, topic) })
	})
}

func (p *topicPreparer) recreate(ctx context.Context, topic string) error {
	if p.refuseInternal(topic) != nil {
		// An empty offsets topic would let every task start over, unnoticed.
		return connect.Retriable(fmt.Errorf("topic %q held the worker's own state and is missing: "+
			"restore it, or restart the worker to create an empty one: %w", topic, kafka.ErrUnknownTopic))
	}
	if own, ok := p.bookkeepingTopic(topic); ok {
		return p.kafka.Create(ctx, own)
	}
	if p.isBookkeeping(topic) {
		return p.kafka.autoCreate(ctx, topic) // topic.creation.* is not meant for it
	}
	configured, err := p.createConfigured(ctx, topic)
	for _, r := range p.ready.filter(func(r route) bool { return r.final == topic }) {
		if err == nil {
			err = p.askSource(ctx, r)
		}
	}
	if err != nil || configured || p.sourceCreates() {
		return err
	}
	// Nothing says how to create it, so the cluster's operator decides, as for
	// any producer: by auto.create.topics.enable and the broker's defaults.
	return p.kafka.autoCreate(ctx, topic)
}

// checkWritable returns nil if a topic takes records. It creates a missing one.
func (p *topicPreparer) checkWritable(ctx context.Context, topic string) error {
	if p.refuseInternal(topic) == nil && !p.isBookkeeping(topic) {
		if _, err := p.createConfigured(ctx, topic); err != nil && !errors.Is(err, kafka.ErrDenied) {
			return err
		}
	}
	err := p.kafka.writable(ctx, topic)
	if errors.Is(err, kafka.ErrUnknownTopic) {
		if err = p.createMissing(ctx, topic); err == nil {
			err = p.kafka.writable(ctx, topic)
		}
	}
	if err != nil {
		return fmt.Errorf("waiting until topic %q can be written to: %w", topic, err)
	}
	return nil
}

// Resolve and Create are the source's [connect.Topics].
func (p *topicPreparer) Resolve(wanted connect.Topic) (connect.Topic, error) {
	return p.kafka.Resolve(wanted)
}

func (p *topicPreparer) Create(ctx context.Context, wanted connect.Topic) error {
	if err := p.kafka.Create(ctx, wanted); err != nil || !wanted.Bookkeeping {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.bookkeeping) < minRemembered {
		wanted.Config = maps.Clone(wanted.Config)
		p.bookkeeping[wanted.Name] = wanted
	}
	return nil
}

// recreateBookkeeping creates a missing topic as the source last asked for it.
func (p *topicPreparer) recreateBookkeeping(ctx context.Context, topic string) error {
	if own, ok := p.bookkeepingTopic(topic); ok {
		return p.kafka.Create(ctx, own)
	}
	return connect.Retriable(fmt.Errorf("topic %q: %w", topic, kafka.ErrUnknownTopic))
}

func (p *topicPreparer) isBookkeeping(topic string) bool {
	return len(p.ready.filter(func(r route) bool { return r.final == topic && r.bookkeeping })) > 0
}

func (p *topicPreparer) bookkeepingTopic(name string) (connect.Topic, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	topic, ok := p.bookkeeping[name]
	return topic, ok
}
