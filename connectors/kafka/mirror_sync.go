package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

func (m *mirror) copiedConfig(ctx context.Context, source *kafka.Client, topic string) (map[string]string, error) {
	all, config, err := source.TopicConfig(ctx, topic)
	if m.withDefaults {
		config = all
	}
	maps.DeleteFunc(config, func(name, _ string) bool {
		excluded, other := m.excludeConfig.Matches(name)
		err = cmp.Or(err, other)
		return excluded
	})
	return config, err
}

// AwaitChange also keeps the target's topics in step while it waits.
func (m *mirror) AwaitChange(ctx context.Context, env connect.Env) error {
	ctx, cancel := context.WithCancel(ctx)
	var syncing sync.WaitGroup
	defer syncing.Wait()
	defer cancel()
	syncing.Go(func() {
		for ctx.Err() == nil {
			var again <-chan time.Time
			err := m.syncTopics(ctx, env)
			if err != nil && ctx.Err() == nil {
				env.Log.Warn("Cannot bring the target's topics in step", "cause", err)
			}
			if connect.IsRetriable(err) {
				again = time.After(10 * time.Second)
			} else if m.syncInterval > 0 {
				again = time.After(m.syncInterval)
			}
			select {
			case <-again:
			case <-ctx.Done():
			}
		}
	})
	return m.engine.AwaitChange(ctx, env)
}

// syncTopics creates and grows the planned topics' mirrors, empty ones too,
// and copies their settings.
func (m *mirror) syncTopics(ctx context.Context, env connect.Env) error {
	l, err := m.link(env)
	if err != nil {
		return err
	}
	defer l.close()
	topics, failure := m.discover(ctx, l)
	for _, topic := range topics {
		if !slices.Contains(m.planned, kafka.TopicPartition{Topic: topic.Name}) {
			continue
		}
		err := l.provide(ctx, topic, m.rename(topic.Name))
		if err == nil && m.syncInterval > 0 {
			err = m.syncConfig(ctx, l, topic.Name)
		}
		if failure = cmp.Or(err, failure); ctx.Err() != nil {
			break
		}
	}
	return failure
}

func (m *mirror) syncConfig(ctx context.Context, l *link, topic string) error {
	wanted, err := m.copiedConfig(ctx, l.source, topic)
	if err != nil {
		return err
	}
	_, present, err := l.destination.TopicConfig(ctx, m.rename(topic))
	maps.DeleteFunc(wanted, func(name, value string) bool {
		old, set := present[name]
		return set && old == value
	})
	if err != nil || len(wanted) == 0 {
		return err
	}
	return l.destination.SetTopicConfig(ctx, m.rename(topic), wanted)
}
