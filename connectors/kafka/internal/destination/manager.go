// Package destination creates and maintains the topics that a copy writes to,
// so that each keeps what its source keeps.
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

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// topicsPerRequest bounds the topics whose settings are read at once.
const topicsPerRequest = 200

// Route is a destination topic, and the source topics that are copied to it.
type Route struct {
	Name    string
	Sources []cluster.Topic
}

func (r Route) partitions() (most int) {
	for _, source := range r.Sources {
		most = max(most, len(source.Partitions))
	}
	return most
}

// Clusters are the clients that a [Manager] works with.
type Clusters struct {
	Source, Target *cluster.Client
	// OwnLogin says that Target has a login from the connector's settings. Topics
	// are then created with it, and not by the worker.
	OwnLogin bool
}

// Manager looks after one connector's or task's destinations. Its methods may
// overlap, but for Maintain.
// What it cannot do, but need not stop the copy for, it reports as notices.
type Manager struct {
	policy   Policy
	clusters Clusters
	topics   connect.Topics // nil if the host has none
	notices  *notices

	idsMu sync.Mutex
	ids   map[string]string // each destination's topic id, as last seen

	defaultsMu   sync.Mutex        // held while they are read, so that one request serves all who wait
	defaults     map[string]string // what the target's topics inherit; nil if unknown
	haveDefaults bool
}

// NewManager returns a Manager that reports to env.
func NewManager(policy Policy, clusters Clusters, env connect.Env) *Manager {
	return &Manager{policy: policy, clusters: clusters, topics: env.Topics, notices: newNotices(env), ids: map[string]string{}}
}

// Prepare creates or grows a topic before a task writes to its first needed partitions.
func (m *Manager) Prepare(ctx context.Context, route Route, needed int) error {
	defer m.notices.publish()
	m.notices.forget(route.Name)
	m.forgetDefaults()
	return m.provide(ctx, route, needed)
}

// PrepareTogether creates the missing topics in a few round trips, and names those
// that are then ready for all their sources' partitions. The others need Prepare.
func (m *Manager) PrepareTogether(ctx context.Context, routes []Route) (ready []string) {
	defer m.notices.publish()
	m.forgetDefaults()
	for routes := range slices.Chunk(routes, topicsPerRequest) {
		partitions, _ := m.createMissing(ctx, routes)
		for _, route := range routes {
			if partitions[route.Name] >= max(route.partitions(), 1) {
				ready = append(ready, route.Name)
			}
		}
	}
	return ready
}

// Compare reports a topic that keeps less than its sources, and changes nothing.
func (m *Manager) Compare(ctx context.Context, route Route) error {
	defer m.notices.publish()
	return m.review(ctx, []Route{route}, false)
}

// Maintain creates and grows all the topics, syncs their settings if the policy
// says so, and reports those that keep less than their sources. It returns
// whether all is in order. Its error is retriable.
func (m *Manager) Maintain(ctx context.Context, routes []Route) (inOrder bool, failure error) {
	defer m.notices.publish()
	m.forgetDefaults()
	m.notices.forgetAll()
	for routes := range slices.Chunk(routes, topicsPerRequest) {
		provided, err := m.provideAll(ctx, routes)
		failure = cmp.Or(failure, err, m.review(ctx, provided, m.policy.Sync))
	}
	return !m.notices.needAction(), failure
}

// provideAll returns the routes whose topics exist afterwards.
func (m *Manager) provideAll(ctx context.Context, routes []Route) (provided []Route, failure error) {
	// If one topic is denied, provide finds out which.
	partitions, err := m.createMissing(ctx, routes)
	if connect.IsRetriable(err) {
		return nil, fmt.Errorf("listing the destination topics: %w", err)
	}
	for _, route := range routes {
		var err error
		if partitions[route.Name] < route.partitions() {
			err = m.provide(ctx, route, 0)
		}
		switch {
		case err == nil:
			provided = append(provided, route)
		case ctx.Err() != nil:
			return nil, connect.Retriable(err)
		case connect.IsRetriable(err):
			failure = cmp.Or(failure, err)
		default:
			m.notices.add(unprovided, route.Name, "topic %q is not ready for records: %v", route.Name, err)
		}
	}
	return provided, failure
}

// provide creates a missing topic, and gives it as many partitions as its sources have.
func (m *Manager) provide(ctx context.Context, route Route, needed int) error {
	topic, err := m.clusters.Target.Topic(ctx, route.Name)
	if errors.Is(err, kafka.ErrDenied) {
		// The worker's producer may have the rights that this client lacks.
		m.notices.add(unprovided, route.Name, "cannot check the partitions of topic %q: %v", route.Name, err)
		if err := m.create(ctx, route, needed); !errors.Is(err, kafka.ErrDenied) {
			return err
		}
		return nil
	}
	if errors.Is(err, kafka.ErrUnknownTopic) {
		if err = m.create(ctx, route, needed); errors.Is(err, kafka.ErrDenied) || errors.Is(err, kafka.ErrUnsupported) {
			return connect.Retriable(fmt.Errorf("%w; the copy goes on once the topic exists", err))
		} else if err == nil {
			topic, err = m.clusters.Target.Topic(ctx, route.Name)
		}
	}
	if err != nil {
		return err
	}
	m.noteID(ctx, route, topic.ID)
	return m.grow(ctx, route, len(topic.Partitions), needed)
}

func (m *Manager) grow(ctx context.Context, route Route, partitions, needed int) error {
	if partitions >= route.partitions() {
		return nil
	}
	cause := errors.New("add partitions, or set topic.grow.enabled=true")
	if m.policy.Grow {
		if cause = admin.GrowTopic(ctx, m.clusters.Target, route.Name, int32(route.partitions())); cause == nil || connect.IsRetriable(cause) {
			return cause
		}
	}
	err := fmt.Errorf("records keep their partition number, but topic %q has %d partitions and its source has %d: %w",
		route.Name, partitions, route.partitions(), cause)
	if partitions < needed {
		return err
	}
	m.notices.add(unprovided, route.Name, "%v", err)
	return nil
}

// review compares the topics' settings with their sources', after a sync if asked.
func (m *Manager) review(ctx context.Context, routes []Route, sync bool) error {
	if len(routes) == 0 {
		return nil
	}
	sources, err := readSettings(ctx, m.clusters.Source, sourceNames(routes...))
	if err != nil {
		return err
	}
	targets, err := readSettings(ctx, m.clusters.Target, destinationNames(routes))
	if err != nil {
		return err
	}
	for _, route := range routes {
		source, target := sourceSettings(route, sources), targets[route.Name]
		if cause := cmp.Or(source.Err, target.Err); cause != nil {
			m.notices.addUnchecked(route.Name, source.Err != nil, cause)
			continue
		}
		if sync {
			if target, err = m.sync(ctx, route.Name, source, target); err != nil {
				return err
			}
		}
		var shortfalls []string
		for _, name := range keepsLess(source.All, target.All) {
			shortfall := fmt.Sprintf("%s is %s", name, target.All[name])
			if slices.Contains(retentionSettings, name) {
				shortfall += ", not " + source.All[name]
			}
			shortfalls = append(shortfalls, shortfall)
		}
		if shortfalls != nil {
			m.notices.add(keepingLess, route.Name, "topic %q keeps less than its source, so copied records may be refused, changed or deleted (%s)",
				route.Name, strings.Join(shortfalls, "; "))
		} else if m.policy.GrownBy != "" && limitsBytes(target.All) {
			m.notices.add(keepingLess, route.Name, "topic %q may keep less than its source: its retention.bytes is %s, and %s can make the copy larger",
				route.Name, target.All[retentionBytes], m.policy.GrownBy)
		}
	}
	return nil
}

// sync copies changed settings to a topic, and returns those that it then has.
func (m *Manager) sync(ctx context.Context, name string, source, target admin.TopicSettings) (admin.TopicSettings, error) {
	defaults, err := m.targetDefaults(ctx)
	if err != nil {
		return target, err
	}
	set, remove := m.policy.changes(source, target, defaults)
	chosen, err := m.resolve(connect.Topic{Name: name})
	if err != nil {
		m.notices.add(unsynced, name, "the settings of topic %q are not synced: %v", name, err)
		return target, nil
	}
	isChosen := func(setting string) bool { _, ok := chosen.Config[setting]; return ok }
	maps.DeleteFunc(set, func(setting, _ string) bool { return isChosen(setting) })
	if remove = slices.DeleteFunc(remove, isChosen); len(set)+len(remove) == 0 {
		return target, nil
	}
	failed, err := m.alter(ctx, name, set, remove)
	if connect.IsRetriable(err) {
		return target, err
	} else if err != nil {
		m.notices.add(unsynced, name, "topic %q did not get its source's %s: %v", name, strings.Join(failed, ", "), err)
	}
	// Reading the settings back could reach a broker that has not seen the change.
	after := admin.TopicSettings{All: maps.Clone(target.All)}
	for _, setting := range slices.AppendSeq(remove, maps.Keys(set)) {
		if !slices.Contains(failed, setting) {
			after.All[setting] = cmp.Or(set[setting], defaults[setting], source.All[setting])
		}
	}
	return after, nil
}

// alter changes what it can of a topic's settings, and names the others.
func (m *Manager) alter(ctx context.Context, topic string, set map[string]string, remove []string) (failed []string, err error) {
	names := slices.Concat(slices.Sorted(maps.Keys(set)), remove)
	if err = admin.SetTopicConfig(ctx, m.clusters.Target, topic, set, remove...); err == nil {
		return nil, nil
	} else if len(names) == 1 || !errors.Is(err, kafka.ErrSettingRefused) {
		return names, err
	}
	err = nil
	for _, name := range names {
		var cause error
		if value, ok := set[name]; ok {
			cause = admin.SetTopicConfig(ctx, m.clusters.Target, topic, map[string]string{name: value})
		} else {
			cause = admin.SetTopicConfig(ctx, m.clusters.Target, topic, nil, name)
		}
		if cause != nil {
			failed, err = append(failed, name), cmp.Or(err, cause)
		}
	}
	return failed, err
}

// targetDefaults returns the settings that a topic on the target inherits, or
// nil if its brokers do not tell. Without them, topics only get more settings.
func (m *Manager) targetDefaults(ctx context.Context) (map[string]string, error) {
	m.defaultsMu.Lock()
	defer m.defaultsMu.Unlock()
	if !m.haveDefaults {
		broker, err := admin.BrokerConfig(ctx, m.clusters.Target)
		if connect.IsRetriable(err) {
			return nil, err
		}
		m.defaults, m.haveDefaults = topicDefaults(broker), true
	}
	return m.defaults, nil
}

func (m *Manager) forgetDefaults() {
	m.defaultsMu.Lock()
	defer m.defaultsMu.Unlock()
	m.haveDefaults = false
}

// readSettings fails only for a retriable cause. Any other is in each topic's Err.
func readSettings(ctx context.Context, client *cluster.Client, names []string) (map[string]admin.TopicSettings, error) {
	found, err := admin.TopicConfigs(ctx, client, names)
	if err == nil || connect.IsRetriable(err) {
		return found, err
	}
	found = map[string]admin.TopicSettings{}
	for _, name := range names {
		found[name] = admin.TopicSettings{Err: err}
	}
	return found, nil
}

func sourceSettings(route Route, all map[string]admin.TopicSettings) admin.TopicSettings {
	var sources []admin.TopicSettings
	for _, source := range route.Sources {
		if sources = append(sources, all[source.Name]); all[source.Name].Err != nil {
			return all[source.Name]
		}
	}
	return merge(sources)
}

func destinationNames(routes []Route) (names []string) {
	for _, route := range routes {
		names = append(names, route.Name)
	}
	return names
}

func sourceNames(routes ...Route) (names []string) {
	for _, route := range routes {
		for _, source := range route.Sources {
			names = append(names, source.Name)
		}
	}
	return names
}
