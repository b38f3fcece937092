package mirror

import (
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// flowKeys are those that work in at least one of the three classes.
var flowKeys = []string{
	"enabled", "topics", "topics.exclude", "topics.blacklist", "topic.filter.class", "heartbeats.replication.enabled",
	"replication.policy.class", "replication.policy.separator", "replication.policy.internal.topic.separator.enabled",
	"replication.factor", "refresh.topics.enabled", "refresh.topics.interval.seconds",
	"sync.topic.configs.enabled", "sync.topic.configs.interval.seconds", "sync.topic.acls.enabled", "sync.topic.acls.interval.seconds",
	"config.properties.exclude", "config.properties.blacklist", "config.property.filter.class", "use.defaults.from",
	"emit.offset-syncs.enabled", "offset-syncs.topic.location", "offset-syncs.topic.replication.factor", "offset.lag.max",
	"offset.map.enabled", "offset.map.topic", "offset.map.topic.replication.factor", "offset.map.max.bytes", "consumer.prefetch.maxBytes",
	"groups", "groups.exclude", "groups.blacklist", "group.filter.class", "refresh.groups.enabled", "refresh.groups.interval.seconds",
	"emit.checkpoints.enabled", "emit.checkpoints.interval.seconds", "checkpoints.topic.replication.factor",
	"sync.group.offsets.enabled", "sync.group.offsets.interval.seconds", "admin.timeout.ms",
	"emit.heartbeats.enabled", "emit.heartbeats.interval.seconds", "heartbeats.topic.replication.factor",
}

// connectionKeys say how to reach a cluster and log in.
var connectionKeys = sync.OnceValue(func() []connect.Definition {
	return slices.DeleteFunc(connect.Parse(new(kafka.Settings).Declare, nil, nil).Definitions, func(d connect.Definition) bool { return d.IsInert })
})

// acceptOtherClassesKeys lets one config serve all three classes without warnings,
// as it does in dedicated mode. Call it last: a key's first declaration counts.
func acceptOtherClassesKeys(c *connect.Config) {
	for _, key := range flowKeys {
		acceptIfSet(c, key, false)
	}
}

// acceptClientKeys is acceptOtherClassesKeys for clients that a class does not have.
func acceptClientKeys(c *connect.Config, prefixes ...string) {
	for _, prefix := range prefixes {
		for _, d := range connectionKeys() {
			acceptIfSet(c, prefix+d.Name, d.IsSecret())
		}
	}
}

// acceptIfSet declares nothing for a key that is not set, which keeps it out of the references.
func acceptIfSet(c *connect.Config, key string, secret bool) {
	const doc = "For another of MirrorMaker's connectors."
	if _, set := c.Lookup(key); set && secret {
		c.Password(nil, key, doc).IsInert = true
	} else if set {
		c.String(nil, key, doc).IsInert = true
	}
}

// declareInterval declares a pair of keys, given their defaults. The period is 0
// where they turn the job off. It returns the first key.
func declareInterval(c *connect.Config, period *time.Duration, name, job, enabledByDefault, seconds string) *connect.Key {
	var enabled bool
	key := c.Bool(&enabled, name+".enabled", "Whether to "+job+".").Default(enabledByDefault)
	c.Seconds(period, name+".interval.seconds", "How often to "+job+".").Default(seconds)
	c.Check(func() error {
		if !enabled || *period < 0 {
			*period = 0
		} else {
			*period = max(*period, time.Second)
		}
		return nil
	})
	return key
}

// declareBuiltInClass refuses any other class under key, for the given reason.
func declareBuiltInClass(c *connect.Config, key, class, reason string) {
	if given, ok := c.Lookup(key); ok && given != class {
		c.Refuse(key, reason)
	} else {
		c.Prefixed(key)
	}
}

func declareForwardingAdmin(c *connect.Config) {
	declareBuiltInClass(c, "forwarding.admin.class", "org.apache.kafka.clients.admin.ForwardingAdmin",
		"topics can only be managed directly, which that class may be there to prevent")
}
