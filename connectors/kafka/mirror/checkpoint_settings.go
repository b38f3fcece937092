package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// checkpointSettings do not change once they are parsed.
type checkpointSettings struct {
	policy replicationPolicy
	topics *topicFilter
	groups groupFilter
	topic  internalTopic

	mapTopic      string
	syncsOnTarget bool

	// A period of 0 turns its job off.
	emitEvery, syncEvery, refreshEvery time.Duration
	timeout                            time.Duration

	sourceAdmin, sourceConsumer kafka.Settings
	task                        map[string]string // what Plan gave this task, without "task."
}

func (s *checkpointSettings) declare(c *connect.Config) {
	s.task = c.Prefixed("task.")
	declareNaming(c, new(copier.Settings), &s.policy)
	s.topics = declareTopicFilter(c, &s.policy)
	s.groups.declare(c, "to translate", func(_ string, err error) error { return err })
	for key, class := range map[string]string{"topic.filter.class": "DefaultTopicFilter", "group.filter.class": "DefaultGroupFilter"} {
		declareBuiltInClass(c, key, javaPackage+class, "only "+javaPackage+class+" is built in")
	}
	declareInterval(c, &s.refreshEvery, "refresh.groups", "look for new groups", "true", "600")
	declareInterval(c, &s.emitEvery, "emit.checkpoints", "write checkpoints", "true", "60")
	declareInterval(c, &s.syncEvery, "sync.group.offsets", "commit translated offsets for groups that have no members on the target", "false", "60").Important()
	c.String(nil, "offset-syncs.topic.location", "The cluster that holds the offset syncs, as in the source connector.").
		Default("source").OneOf("source", "target").Parse(func(text string) error { s.syncsOnTarget = text == "target"; return nil })
	c.String(&s.mapTopic, "offset.map.topic", "The offset map's topic, as in the source connector.").Validate(func(text string) error {
		return kafka.CheckTopicName(cmp.Or(text, "default"))
	})
	c.Millis(&s.timeout, "admin.timeout.ms", "Longest time for one look at all groups, after which it is reported and tried again.").Default("60000").AtLeast(1)
	s.topic.declare(c, "checkpoints")
	s.declareSource(c)
	c.Check(func() error {
		s.topic.name, s.mapTopic = s.policy.names().Checkpoints(), cmp.Or(s.mapTopic, s.policy.names().OffsetMap())
		if s.syncEvery > 0 && s.emitEvery == 0 {
			c.WarnOn("sync.group.offsets.enabled", "sync.group.offsets.enabled has no effect while emit.checkpoints.enabled is false")
		}
		return copier.CheckTopicNames(s.topic.name, s.mapTopic)
	}, sourcePrefix+"alias", "replication.policy.separator", "offset.map.topic")
	acceptClientKeys(c, "source.producer.", "target.consumer.", "target.producer.")
	acceptOtherClassesKeys(c)
}

// declareSource has two clients, as Java does: one asks about groups, and the other reads offset syncs.
func (s *checkpointSettings) declareSource(c *connect.Config) {
	consumer := new(copier.Settings)
	declareConsumer(c, consumer)
	admin := readLayers(c, "source admin", sourcePrefix, "admin.", "source.admin.")
	maps.DeleteFunc(admin.values, func(name, _ string) bool { // the consumer has checked these
		return admin.keys[name] == sourcePrefix+name && !kafka.IsConnectionKey(name) && name != "client.id"
	})
	c.Check(func() error {
		s.sourceConsumer = consumer.Client.Connection
		return admin.parse(c, s.sourceAdmin.Declare)
	}, sourcePrefix+"bootstrap.servers")
}

func (s *checkpointSettings) isOff() bool { return !s.topics.enabled || s.emitEvery == 0 }

func (s *checkpointSettings) targetOf(tp kafka.TopicPartition) (string, bool, error) {
	mirrored, err := s.topics.matches(tp.Topic)
	return s.policy.remoteName(tp.Topic), mirrored, err
}

// flow holds clients of both clusters.
type flow struct {
	groups   *groups.Service
	target   *cluster.Client
	releases []func()
}

// connect does no I/O.
func (s *checkpointSettings) connect(env connect.Env) (*flow, error) {
	target := s.topic.admin
	if target == nil {
		var err error
		if target, err = kafka.ParseSettings(env.Destination); err != nil {
			return nil, err
		}
	}
	f := new(flow)
	var failure error
	open := func(settings *kafka.Settings) *cluster.Client {
		client, release, err := origin.Connect(settings)
		if failure = cmp.Or(failure, err); err == nil {
			f.releases = append(f.releases, release)
		}
		return client
	}
	f.target = open(target)
	config := groups.Config{
		Source: open(&s.sourceAdmin), Target: f.target, TargetOf: s.targetOf,
		MapTopic: s.mapTopic, SyncsTopic: s.policy.names().OffsetSyncs(s.syncsOnTarget), Syncs: f.target,
	}
	if !s.syncsOnTarget {
		config.Syncs = open(&s.sourceConsumer)
	}
	if f.groups = groups.Open(config); failure != nil {
		f.close()
		return nil, failure
	}
	return f, nil
}

func (f *flow) close() {
	f.groups.Close()
	for _, release := range f.releases {
		release()
	}
}

// withinTimeout bounds one round of requests by admin.timeout.ms.
func (s *checkpointSettings) withinTimeout(ctx context.Context, round func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := round(bounded)
	if err != nil && errors.Is(bounded.Err(), context.DeadlineExceeded) {
		return connect.Retriable(fmt.Errorf("not done within admin.timeout.ms=%d: %w", s.timeout.Milliseconds(), err))
	}
	return err
}
