// Package mirror holds MirrorMaker 2's three connector classes. The source class
// translates MirrorMaker's settings for the engine that KafkaSourceConnector runs on.
package mirror

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/ops"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

const (
	javaPackage  = "org.apache.kafka.connect.mirror."
	sourcePrefix = "source.cluster."
	targetPrefix = "target.cluster."
)

// Source returns MirrorMaker 2's MirrorSourceConnector, with its
// settings, topic names, task settings and stored offsets.
func Source() connect.Plugin {
	return connect.Plugin{
		Class:     javaPackage + "MirrorSourceConnector",
		TaskClass: javaPackage + "MirrorSourceTask",
		New:       copier.Class{Declare: declare, Operations: ops.For}.New,
		Metrics:   slices.Concat(copier.Metrics(), copier.MirrorMetrics()),
	}
}

func declare(c *connect.Config, s *copier.Settings) {
	policy := new(replicationPolicy)
	s.Format = copier.Format{
		Schema: &connect.Schema{Type: connect.TypeBytes},
		Key: func(tp kafka.TopicPartition) connect.Fields {
			return connect.Fields{
				{Name: "cluster", Value: policy.source}, {Name: "partition", Value: int64(tp.Partition)}, {Name: "topic", Value: tp.Topic},
			}
		},
		OffsetField: "offset", LastCopied: true,
	}
	s.Start.All = cluster.Earliest
	s.DeclareCommon(c)
	s.IgnorePlannedStarts(c)
	declareNaming(c, s, policy)
	declareSelection(c, s, policy)
	s.DeclareMap(c, "mm2-offset-map.<source alias>.internal", func() string { return policy.names().OffsetMap() })
	declareOffsetSyncs(c, &s.Syncs, policy)
	declareACLSync(c, s)
	declareSourceAdmin(c, s)
	declareDestination(c, s)
	declareFilterClasses(c)
	declareConsumer(c, s)
	declareAdmin(c, &s.Destination)
	declareUnsupported(c)
	warnOfRemovedNames(c)
	c.Check(func() error { warnOfConverters(c, &s.Destination); return nil })
	s.Groups = declareGroupFilter(c)
	acceptClientKeys(c, "target.consumer.", "target.producer.")
	acceptOtherClassesKeys(c)
	s.WarnOfLoop(c, "replication.policy.class")
}

func declareNaming(c *connect.Config, s *copier.Settings, policy *replicationPolicy) {
	var class string
	c.String(&policy.source, sourcePrefix+"alias", "The source cluster's name, which prefixes mirrored topics and is part of the stored offsets.").Important().Default("source")
	c.String(&policy.target, targetPrefix+"alias", "The target cluster's name. Topics that came from it are not mirrored back.").Important().Default("target")
	c.String(&policy.separator, "replication.policy.separator", "What stands between the alias and the topic.").Default(".")
	c.Class(&class, "replication.policy.class", "DefaultReplicationPolicy prefixes topics with the source's alias; IdentityReplicationPolicy keeps their names.").Important().
		Default(javaPackage+"DefaultReplicationPolicy").OneOf(javaPackage+"DefaultReplicationPolicy", javaPackage+"IdentityReplicationPolicy", strimziPolicy)
	c.Bool(&policy.separateInternal, "replication.policy.internal.topic.separator.enabled", "Whether the names of MirrorMaker's own topics have that separator too, or dots.").Default("true")
	s.Destination.Name, s.Destination.SourceOf, s.IsHeartbeats = policy.remoteName, policy.upstreamName, policy.isHeartbeats
	c.Check(func() error {
		s.MirrorSource, s.MirrorTarget = policy.source, policy.target
		s.CheckpointsTopic = policy.names().Checkpoints()
		policy.identity = strings.HasSuffix(class, ".IdentityReplicationPolicy")
		return copier.CheckTopicNames(policy.remoteName("topic"))
	}, sourcePrefix+"alias", "replication.policy.separator")
}

func declareSelection(c *connect.Config, settings *copier.Settings, policy *replicationPolicy) {
	s, filter := &settings.Selection, declareTopicFilter(c, policy)
	c.Bool(&filter.heartbeats, "heartbeats.replication.enabled", "Mirrors heartbeat topics whatever the patterns say.").Default("true")
	declarePeriod(c, &s.Refresh, "refresh.topics", "look for new topics and partitions")
	s.Match = filter.matches
	c.Check(func() error {
		if settings.Disabled = !filter.enabled; filter.enabled {
			s.Patterns, s.PatternsKey = filter.include, "topics"
		}
		return nil
	})
}

func declareTopicFilter(c *connect.Config, policy *replicationPolicy) *topicFilter {
	filter := &topicFilter{policy: policy}
	c.Bool(&filter.enabled, "enabled", "With false, nothing is mirrored.").Default("true")
	declarePatterns(c, &filter.include, "topics", "Java patterns of the topics to mirror.").Important().Default(".*")
	declarePatterns(c, &filter.exclude, "topics.exclude", "Java patterns of topics to leave out.").
		Default(`mm2.*\.internal, .*\.replica, __.*`).Alias("topics.blacklist")
	return filter
}

func declareDestination(c *connect.Config, s *copier.Settings) {
	var syncInterval time.Duration
	d := &s.Destination
	d.Policy.Grow = true
	s.DeclareReplication(c, "replication.factor").Important().Default("2")
	declarePeriod(c, &syncInterval, "sync.topic.configs", "copy changed topic settings")
	declarePatterns(c, &d.Policy.Exclude, "config.properties.exclude", "Java patterns of topic settings that are not copied.").
		Default(destination.DefaultExclude).Alias("config.properties.blacklist")
	c.String(nil, "use.defaults.from", "Whose defaults apply where a source topic inherits a setting from its brokers. "+
		"Unset, the source's do for cleanup, retention and record size, and the target's for the rest.").
		OneOf("source", "target").Parse(func(text string) error {
		d.Policy.Inherit = map[string]destination.Inheritance{"source": destination.InheritAll, "target": destination.InheritNone}[text]
		return nil
	})
	c.Check(func() error {
		d.Policy.Sync, d.CheckEvery = syncInterval > 0, cmp.Or(syncInterval, s.Selection.Refresh, 10*time.Minute)
		return nil
	})
}

// declarePeriod declares a pair of keys. The period is 0 where they turn the job off.
func declarePeriod(c *connect.Config, period *time.Duration, name, job string) {
	declareInterval(c, period, name, job, "true", "600")
}

func declarePatterns(c *connect.Config, dst *java.Patterns, name, doc string) *connect.Key {
	return c.List(nil, name, doc).Parse(connect.Into(dst, copier.ParsePatterns))
}
