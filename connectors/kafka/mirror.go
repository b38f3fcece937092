package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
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
	excludeConfig    java.Patterns
	withDefaults     bool
	syncInterval     time.Duration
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
	m.start.all, m.grow = kafka.Earliest, true
	m.match, m.rename, m.unrename, m.topicConfig = m.mirrors, m.policy.remoteName, m.policy.upstreamName, m.copiedConfig
	m.declareCommon(c)
	m.declareNaming(c)
	m.declareTopics(c)
	m.declareClients(c)
	declareLacks(c)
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
	declareReplication(c, &m.replication, "replication.factor").Default("2")
	declarePeriod(c, &m.refresh, "refresh.topics", "look for new topics and partitions")
	declarePeriod(c, &m.syncInterval, "sync.topic.configs", "copy changed topic settings")
	declarePatterns(c, &m.excludeConfig, "config.properties.exclude", "Java patterns of topic settings that are not copied.").
		Default(`follower\.replication\.throttled\.replicas, leader\.replication\.throttled\.replicas, ` +
			`log\.message\.timestamp\.before\.max\.ms, log\.message\.timestamp\.after\.max\.ms, ` +
			`message\.timestamp\.difference\.max\.ms, message\.timestamp\.type, unclean\.leader\.election\.enable, min\.insync\.replicas`).
		Alias("config.properties.blacklist")
	c.String(new(string), "use.defaults.from", "With source, settings that a topic inherits from its brokers are copied too.").
		Default("target").OneOf("source", "target").Validate(func(text string) error { m.withDefaults = text == "source"; return nil })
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

// declareClients lays MirrorMaker's sets of client settings over each other.
func (m *mirror) declareClients(c *connect.Config) {
	c.List(new([]string), sourcePrefix+"bootstrap.servers", "Brokers of the cluster to read, as host:port. Other client settings go under "+
		"source.cluster., consumer. or source.consumer., of which the last wins.").Required()
	reader := layered(c, sourcePrefix, "consumer.", "source.consumer.")
	delete(reader, "poll.timeout.ms")
	delete(reader, "prefetch.maxBytes")
	if _, set := reader["isolation.level"]; !set {
		reader["isolation.level"] = "read_uncommitted"
	}
	m.reader.Client, m.lossAdvice = reader, "To go on, remove auto.offset.reset=none, or stop the connector and change its offsets"
	c.Check(func() error {
		var reset string
		err := parseLayered(c, "source consumer", reader, func(c *connect.Config) {
			m.declareReaderClient(c)
			c.String(&reset, "auto.offset.reset", "").Default("earliest").OneOf("earliest", "latest", "none").AnyCase()
		})
		m.resetLatest, m.failOnLoss = reset == "latest", reset == "none"
		return err
	}, sourcePrefix+"bootstrap.servers")

	admin := layered(c, targetPrefix, "admin.", "target.admin.")
	c.List(new([]string), targetPrefix+"bootstrap.servers", "Brokers to create topics through, with other settings under target.cluster., "+
		"admin. or target.admin.; the default is the worker's client. Records always leave through the worker's producer.")
	c.Check(func() error {
		if admin["bootstrap.servers"] == "" {
			return nil
		}
		m.admin = new(kafka.Settings)
		return parseLayered(c, "target admin", admin, m.admin.Declare)
	}, targetPrefix+"bootstrap.servers")
}

func layered(c *connect.Config, prefixes ...string) map[string]string {
	settings := map[string]string{}
	for _, prefix := range prefixes {
		maps.Copy(settings, c.Prefixed(prefix))
	}
	maps.DeleteFunc(settings, func(key, _ string) bool { return key == "alias" || strings.HasPrefix(key, "override.") })
	return settings
}

func parseLayered(c *connect.Config, client string, settings map[string]string, declare func(*connect.Config)) error {
	report := connect.Parse(declare, settings, nil)
	for _, warning := range report.Warnings {
		c.Warn("%s: %s", client, warning)
	}
	for _, key := range report.Unknown {
		c.Warn("%s: %q has no effect", client, key)
	}
	if err := report.Err(); err != nil {
		return fmt.Errorf("in the %s's settings: %w", client, err)
	}
	return nil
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
