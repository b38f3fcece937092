package kafka

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	mirrorPackage = "org.apache.kafka.connect.mirror."
	targetPrefix  = "target.cluster."
)

// MirrorSource returns MirrorMaker 2's MirrorSourceConnector, with its
// settings, topic names, task settings and stored offsets. It does not sync
// ACLs or emit offset syncs.
func MirrorSource() connect.Plugin {
	return connect.Plugin{
		Class:     mirrorPackage + "MirrorSourceConnector",
		TaskClass: mirrorPackage + "MirrorSourceTask",
		New:       func() connect.Source { return new(mirror) },
		Metrics:   slices.Concat(readerMetrics, mirrorMetrics),
	}
}

type mirror struct {
	engine
	policy           policy
	enabled          bool
	include, exclude java.Patterns
	syncInterval     time.Duration
}

func (m *mirror) Defaults() connect.Defaults {
	return connect.Defaults{CreatesTopics: true, LargeRecords: true}
}

func (m *mirror) Declare(c *connect.Config) {
	m.dialect = dialect{
		schema: &connect.Schema{Type: connect.TypeBytes},
		key: func(tp kafka.TopicPartition) connect.Fields {
			return connect.Fields{
				{Name: "cluster", Value: m.policy.source}, {Name: "partition", Value: int64(tp.Partition)}, {Name: "topic", Value: tp.Topic},
			}
		},
		offsetField: "offset", behind: 1,
	}
	m.start.all, m.topicPolicy.Grow = kafka.Earliest, true
	m.match, m.rename, m.unrename = m.mirrors, m.policy.remoteName, m.policy.upstreamName
	m.declareCommon(c)
	m.declareNaming(c)
	m.declareTopics(c)
	m.declareClients(c)
	declareLacks(c)
	if _, set := m.task[startsKey]; set {
		delete(m.task, startsKey)
		c.WarnOn(taskPrefix+startsKey, "%s%s has no effect, as in Java: change the connector's offsets instead", taskPrefix, startsKey)
	}
	for old, key := range map[string]string{"topics.blacklist": "topics.exclude", "config.properties.blacklist": "config.properties.exclude"} {
		if _, set := c.Lookup(old); set {
			c.WarnOn(old, "%s applies here, but Java ignores it since 4.0: write %s", old, key)
		}
	}
	c.Check(func() error { warnOfConverters(c); return nil })
}

func (m *mirror) declareNaming(c *connect.Config) {
	var class string
	c.String(&m.policy.source, sourcePrefix+"alias", "The source cluster's name, which prefixes mirrored topics and is part of the stored offsets.").Default("source")
	c.String(&m.targetAlias, targetPrefix+"alias", "The target cluster's name. Topics that came from it are not mirrored back.").Default("target")
	c.String(&m.policy.separator, "replication.policy.separator", "What stands between the alias and the topic.").Default(".")
	c.Class(&class, "replication.policy.class", "DefaultReplicationPolicy prefixes topics with the source's alias; IdentityReplicationPolicy keeps their names.").
		Default(mirrorPackage+"DefaultReplicationPolicy").OneOf(mirrorPackage+"DefaultReplicationPolicy", mirrorPackage+"IdentityReplicationPolicy", strimziPolicy)
	c.Check(func() error {
		m.policy.target, m.policy.identity = m.targetAlias, strings.HasSuffix(class, ".IdentityReplicationPolicy")
		return checkTopicNames(m.policy.remoteName("topic"))
	}, sourcePrefix+"alias", "replication.policy.separator")
}

func (m *mirror) declareTopics(c *connect.Config) {
	c.Bool(&m.enabled, "enabled", "With false, nothing is mirrored.").Default("true")
	declarePatterns(c, &m.include, "topics", "Java patterns of the topics to mirror.").Default(".*")
	declarePatterns(c, &m.exclude, "topics.exclude", "Java patterns of topics to leave out.").
		Default(`mm2.*\.internal, .*\.replica, __.*`).Alias("topics.blacklist")
	c.Bool(&m.policy.heartbeats, "heartbeats.replication.enabled", "Mirrors heartbeat topics whatever the patterns say.").Default("true")
	declareReplication(c, &m.topicPolicy.Replication, "replication.factor").Default("2")
	declarePeriod(c, &m.refresh, "refresh.topics", "look for new topics and partitions")
	declarePeriod(c, &m.syncInterval, "sync.topic.configs", "copy changed topic settings")
	declarePatterns(c, &m.topicPolicy.Exclude, "config.properties.exclude", "Java patterns of topic settings that are not copied.").
		Default(destination.DefaultExclude).Alias("config.properties.blacklist")
	c.String(nil, "use.defaults.from", "Whose defaults apply where a source topic inherits a setting from its brokers. "+
		"Unset, the source's do for cleanup, retention and record size, and the target's for the rest.").
		OneOf("source", "target").Parse(func(text string) error {
		m.topicPolicy.Inherit = map[string]destination.Inheritance{"source": destination.InheritAll, "target": destination.InheritNone}[text]
		return nil
	})
	c.Check(func() error {
		m.topicPolicy.Sync, m.maintainEvery = m.syncInterval > 0, cmp.Or(m.syncInterval, m.refresh, 10*time.Minute)
		if m.enabled {
			m.patterns, m.patternsKey = m.include, "topics"
		}
		return nil
	})
	for key, class := range map[string]string{"topic.filter.class": "DefaultTopicFilter", "config.property.filter.class": "DefaultConfigPropertyFilter"} {
		if given, ok := c.Lookup(key); ok && given != mirrorPackage+class {
			c.Refuse(key, "only "+mirrorPackage+class+" is built in")
		} else {
			c.Prefixed(key)
		}
	}
}

// declarePeriod declares a pair of keys. The period is 0 where they turn the job off.
func declarePeriod(c *connect.Config, period *time.Duration, name, job string) {
	var enabled bool
	c.Bool(&enabled, name+".enabled", "Whether to "+job+".").Default("true")
	c.Seconds(period, name+".interval.seconds", "How often to "+job+".").Default("600")
	c.Check(func() error {
		if !enabled || *period < 0 {
			*period = 0
		} else {
			*period = max(*period, time.Second)
		}
		return nil
	})
}

// declareLacks says what MirrorMaker does and this connector does not.
func declareLacks(c *connect.Config) {
	for _, lack := range [][2]string{
		{"sync.topic.acls.enabled", "ACLs are not copied to the target"},
		{"emit.offset-syncs.enabled", "no offset syncs are written, so checkpoints and translated group offsets do not advance"},
	} {
		var enabled bool
		c.Bool(&enabled, lack[0], "Only warns while true: "+lack[1]+".").Default("true")
		c.Check(func() error {
			if enabled {
				c.Warn("%s=true has no effect: %s; set it to false", lack[0], lack[1])
			}
			return nil
		}, lack[0])
	}
	c.NoEffect("sync.topic.acls.interval.seconds", "ACLs are not copied")
	for _, key := range []string{"offset-syncs.topic.replication.factor", "offset-syncs.topic.location", "offset.lag.max", "replication.policy.internal.topic.separator.enabled"} {
		c.NoEffect(key, "no offset syncs are written")
	}
	c.NoEffect("consumer.poll.timeout.ms", "records are handed over as they arrive")
	c.NoEffect("admin.timeout.ms", "passing faults are retried for as long as they last")
	c.NoEffect("metric.reporters", "metrics are served at /metrics")
	c.NoEffect("metric.names.formats", "metrics are served at /metrics")
	const forwarding = "forwarding.admin.class"
	if class, ok := c.Lookup(forwarding); ok && class != "org.apache.kafka.clients.admin.ForwardingAdmin" {
		c.Refuse(forwarding, "topics can only be managed directly, which that class may be there to prevent")
	} else {
		c.Prefixed(forwarding)
	}
}

// warnOfConverters points out converters that change what is mirrored.
func warnOfConverters(c *connect.Config) {
	inherits := false
	for _, key := range []string{"key.converter", "value.converter", "header.converter"} {
		class, _ := c.Lookup(key)
		workers, _ := c.LookupWorker(key)
		inherits = inherits || workers != ""
		if class = cmp.Or(class, workers); class == "" && key == "header.converter" && inherits {
			class = "SimpleHeaderConverter"
		}
		if class != "" && !strings.Contains(class, "ByteArray") {
			c.Warn("%s is %s, which changes the bytes that are mirrored: for an exact copy set it to "+
				"org.apache.kafka.connect.converters.ByteArrayConverter", key, class)
		}
	}
}

func declarePatterns(c *connect.Config, dst *java.Patterns, name, doc string) *connect.Key {
	var list []string
	return c.List(&list, name, doc).Validate(func(string) (err error) {
		*dst, err = java.CompilePatterns(list)
		return err
	})
}

func (m *mirror) mirrors(topic string) (bool, error) {
	if !m.enabled || m.policy.isInternal(topic) || m.policy.cameFromTarget(topic) {
		return false, nil
	}
	included, err := m.include.Matches(topic)
	excluded, other := m.exclude.Matches(topic)
	return included && !excluded || m.policy.heartbeats && m.policy.isHeartbeats(topic), errors.Join(err, other)
}
