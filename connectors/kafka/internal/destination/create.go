package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

// createMissing creates at once the topics that the target lacks, and returns how
// many partitions each topic then has. It leaves every fault for provide to find and name.
func (m *Manager) createMissing(ctx context.Context, routes []Route) (partitions map[string]int, err error) {
	if partitions, err = m.countPartitions(ctx, routes); err != nil {
		return partitions, err
	}
	missing := slices.DeleteFunc(slices.Clone(routes), func(route Route) bool { return partitions[route.Name] > 0 })
	if len(missing) < 2 {
		return partitions, nil
	}
	var creating sync.WaitGroup
	creating.Go(func() { _, _ = m.targetDefaults(ctx) })
	sources, err := readSettings(ctx, m.clusters.Source, sourceNames(missing...))
	if err == nil {
		for _, route := range missing { // at most topicsPerRequest
			creating.Go(func() { _ = m.createLike(ctx, route, 0, sources) })
		}
	}
	creating.Wait()
	return m.countPartitions(ctx, routes)
}

func (m *Manager) countPartitions(ctx context.Context, routes []Route) (map[string]int, error) {
	topics, err := m.clusters.Target.TopicsNamed(ctx, destinationNames(routes))
	partitions, ids := map[string]int{}, map[string]string{}
	for _, topic := range topics {
		partitions[topic.Name], ids[topic.Name] = len(topic.Partitions), topic.ID
	}
	for _, route := range routes {
		m.noteID(ctx, route, ids[route.Name])
	}
	return partitions, err
}

func (m *Manager) create(ctx context.Context, route Route, needed int) error {
	sources, err := readSettings(ctx, m.clusters.Source, sourceNames(route))
	if err != nil {
		return err
	}
	return m.createLike(ctx, route, needed, sources)
}

// createLike makes a route's topic with its sources' settings, less those that the target refuses.
func (m *Manager) createLike(ctx context.Context, route Route, needed int, sources map[string]admin.TopicSettings) error {
	source := sourceSettings(route, sources)
	unreadable := source.Err
	if connect.IsRetriable(unreadable) {
		return unreadable
	} else if unreadable != nil {
		source = unknownSource
	}
	defaults, err := m.targetDefaults(ctx)
	if err != nil {
		return err
	}
	topic := connect.Topic{
		Name: route.Name, Partitions: int32(max(route.partitions(), needed)), Replication: int16(m.policy.Replication),
		Config: m.policy.initialConfig(source, defaults),
	}
	dropped := map[string]string{}
	refusal := m.createTopic(ctx, topic)
	for err = refusal; errors.Is(err, kafka.ErrSettingRefused) && len(topic.Config) > 0; err = m.createTopic(ctx, topic) {
		name := likeliestRefused(topic.Config, err)
		dropped[name] = topic.Config[name]
		delete(topic.Config, name)
	}
	if errors.Is(err, kafka.ErrTooFewBrokers) {
		key := m.policy.ReplicationKey
		if resolved, _ := m.resolve(topic); resolved.Replication != topic.Replication {
			key, topic = "topic.creation.*.replication.factor", resolved
		}
		return fmt.Errorf("%s is %d; set it lower, or to -1 for the broker's default: %w", key, topic.Replication, err)
	} else if err != nil {
		return err
	}
	if unreadable != nil {
		m.notices.add(leftOut, route.Name, "topic %q was created without its source's settings, which cannot be read: %v", route.Name, unreadable)
	}
	m.restore(ctx, route.Name, dropped, refusal)
	return nil
}

// restore sets those of the dropped settings that the target accepts after all,
// since a refusal need not say which one it is about.
func (m *Manager) restore(ctx context.Context, topic string, dropped map[string]string, refusal error) {
	chosen, _ := m.resolve(connect.Topic{Name: topic}) // it has just resolved without an error
	maps.DeleteFunc(dropped, func(name, _ string) bool { _, ok := chosen.Config[name]; return ok })
	if len(dropped) == 0 {
		return
	}
	failed, cause := m.alter(ctx, topic, dropped, nil)
	// No Kafka version has all the bounds. One that is in force is reported as keeping less.
	if failed = slices.DeleteFunc(failed, isTimestampBound); len(failed) == 0 {
		return
	}
	for i, name := range failed {
		failed[i] += "=" + dropped[name]
	}
	if !errors.Is(cause, kafka.ErrSettingRefused) {
		cause = refusal
	}
	m.notices.add(leftOut, topic, "topic %q was created without %s: %v", topic, strings.Join(failed, ", "), cause)
}

// likeliestRefused returns the least important setting of those that a refusal
// names, or of all if it names none.
func likeliestRefused(config map[string]string, refusal error) string {
	words := strings.FieldsFunc(refusal.Error(), func(r rune) bool { return r != '.' && !unicode.IsLetter(r) })
	names := slices.Sorted(maps.Keys(config))
	named := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !slices.Contains(words, name) && !slices.Contains(words, name+".")
	})
	if len(named) > 0 {
		names = named
	}
	rank := func(name string) int {
		if i := slices.Index(retentionSettings, name); i >= 0 {
			return i
		}
		return len(retentionSettings)
	}
	return slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
}

func (m *Manager) createTopic(ctx context.Context, topic connect.Topic) error {
	if m.topics != nil && !m.clusters.OwnLogin {
		return m.topics.Create(ctx, topic)
	}
	resolved, err := m.resolve(topic)
	if err != nil {
		return err
	}
	_, err = admin.CreateTopic(ctx, m.clusters.Target, admin.TopicSpec{
		Name: resolved.Name, Partitions: resolved.Partitions, Replication: resolved.Replication, Config: resolved.Config,
	})
	if m.topics != nil && errors.Is(err, kafka.ErrDenied) {
		return m.topics.Create(ctx, topic)
	}
	return err
}

// resolve lays topic.creation.* over a topic.
func (m *Manager) resolve(topic connect.Topic) (connect.Topic, error) {
	if m.topics == nil {
		return topic, nil
	}
	return m.topics.Resolve(topic)
}
