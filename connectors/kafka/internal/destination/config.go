package destination

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

// Kafka's topic settings that decide which records a topic accepts and keeps.
const (
	cleanupPolicy    = "cleanup.policy"
	retentionMs      = "retention.ms"
	retentionBytes   = "retention.bytes"
	maxMessageBytes  = "max.message.bytes"
	deleteRetention  = "delete.retention.ms"
	minCompactionLag = "min.compaction.lag.ms"
	maxCompactionLag = "max.compaction.lag.ms"

	timestampType       = "message.timestamp.type"
	timestampBefore     = "message.timestamp.before.max.ms"
	timestampAfter      = "message.timestamp.after.max.ms"
	timestampDifference = "message.timestamp.difference.max.ms" // both of the above, before Kafka 3.6

	unbounded = "9223372036854775807"
)

// DefaultExclude is MirrorMaker's default for config.properties.exclude.
const DefaultExclude = `follower\.replication\.throttled\.replicas, leader\.replication\.throttled\.replicas, ` +
	`log\.message\.timestamp\.before\.max\.ms, log\.message\.timestamp\.after\.max\.ms, ` +
	`message\.timestamp\.difference\.max\.ms, message\.timestamp\.type, unclean\.leader\.election\.enable, min\.insync\.replicas`

var (
	// retentionSettings decide what a topic keeps. The most important come first.
	retentionSettings = []string{
		cleanupPolicy, retentionMs, retentionBytes, maxMessageBytes, deleteRetention, minCompactionLag, maxCompactionLag,
	}
	// anyTimestamp makes a topic accept every record with the timestamp that it has.
	anyTimestamp = map[string]string{
		timestampType: "CreateTime", timestampBefore: unbounded, timestampAfter: unbounded, timestampDifference: unbounded,
	}
	// sourceOnlyPrefixes start the settings that describe the source's brokers, not its records.
	sourceOnlyPrefixes = []string{"remote.", "local.retention.", "message.format.", "message.downconversion.", "confluent.", "redpanda."}

	// unknownSource stands in for a source topic whose settings cannot be read.
	unknownSource = admin.TopicSettings{All: map[string]string{cleanupPolicy: "delete", retentionMs: "-1", retentionBytes: "-1"}}
)

// Inheritance says which settings are copied although the source topic only
// inherits them from its brokers.
type Inheritance uint8

const (
	// InheritRetention copies those that decide what the topic keeps.
	InheritRetention Inheritance = iota
	// InheritAll copies all of them.
	InheritAll
	// InheritNone copies none of them.
	InheritNone
)

// Policy says how a connector's destination topics are made and maintained.
type Policy struct {
	// Replication is -1 for the broker's default.
	Replication int
	// ReplicationKey is the setting that gave Replication.
	ReplicationKey string
	// Grow adds partitions to a topic that has fewer than its source.
	Grow bool
	// Sync copies settings to topics that exist already.
	Sync bool
	// Exclude matches the settings that are not copied.
	Exclude java.Patterns
	Inherit Inheritance
	// GrownBy names a setting through which a copy may take more bytes than its source, or is "".
	GrownBy string
}

func (p *Policy) excludes(name string) bool {
	excluded, err := p.Exclude.Matches(name)
	return excluded || err != nil // a pattern that timed out may have matched
}

// copies reports whether a setting may be taken from the source.
func (p *Policy) copies(name string) bool {
	sourceOnly := slices.ContainsFunc(sourceOnlyPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	return !sourceOnly && !isTimestampBound(name) && !p.excludes(name)
}

func isTimestampBound(name string) bool { return anyTimestamp[name] == unbounded }

// explicit returns the settings that are copied whatever the target's defaults are.
func (p *Policy) explicit(source admin.TopicSettings) map[string]string {
	config := map[string]string{}
	if maps.Copy(config, source.Overridden); p.Inherit == InheritAll {
		maps.Copy(config, source.All)
	}
	maps.DeleteFunc(config, func(name, _ string) bool { return !p.copies(name) })
	return config
}

func (p *Policy) inherits(name string) bool {
	return p.Inherit != InheritNone && slices.Contains(retentionSettings, name) && p.copies(name)
}

// initialConfig returns the settings of a new topic. defaults are the target's,
// or nil if unknown: a value that the topic gets from them anyway is not set.
func (p *Policy) initialConfig(source admin.TopicSettings, defaults map[string]string) map[string]string {
	config := p.explicit(source)
	for name, value := range source.All {
		// A copy may be less compressed than its source, so a higher limit on size is kept.
		roomier := name == maxMessageBytes && defaults[name] != "" && limit(defaults[name]) > limit(value)
		if p.inherits(name) && defaults[name] != value && !roomier {
			config[name] = value
		}
	}
	for name, value := range anyTimestamp {
		fallback, supported := defaults[name]
		if _, copied := config[name]; !copied && (defaults == nil || supported && fallback != value) {
			config[name] = value
		}
	}
	return config
}

// changes returns what brings an existing topic's settings in step with its source's.
func (p *Policy) changes(source, target admin.TopicSettings, defaults map[string]string) (set map[string]string, remove []string) {
	set = p.explicit(source)
	for name, value := range source.All {
		if _, explicit := set[name]; explicit || !p.copies(name) {
			continue
		}
		// The source inherits this setting. So does the target, unless it would then
		// keep less than the source.
		current, overridden := target.Overridden[name]
		fallback, known := defaults[name]
		if !overridden {
			fallback, known = target.All[name]
		}
		switch {
		case !overridden && !known: // the target has no such setting
		case p.inherits(name) && (!known || keepsLessWith(source.All, name, fallback) || current == value && fallback != value):
			set[name] = value
		case overridden:
			remove = append(remove, name)
		}
	}
	for _, name := range keepsLess(source.All, target.All) {
		if isTimestampBound(name) && (name == timestampDifference || !p.excludes(name)) {
			set[name] = unbounded
		}
	}
	maps.DeleteFunc(set, func(name, value string) bool {
		current, overridden := target.Overridden[name]
		return overridden && current == value
	})
	slices.Sort(remove)
	return set, remove
}

// keepsLess names the target's settings that refuse, change or delete records
// which the source keeps.
func keepsLess(source, target map[string]string) (names []string) {
	add := func(name string, less bool) {
		if less {
			names = append(names, name)
		}
	}
	below := func(name string) bool {
		return source[name] != "" && limit(target[name]) < limit(source[name])
	}
	expires := deletes(target) && min(limit(target[retentionMs]), limit(target[retentionBytes])) < math.MaxInt64
	add(cleanupPolicy, compacts(target) && !compacts(source) || expires && !deletes(source))
	for _, name := range []string{retentionMs, retentionBytes} {
		add(name, deletes(source) && deletes(target) && below(name))
	}
	for _, name := range []string{deleteRetention, minCompactionLag, maxCompactionLag} {
		add(name, compacts(source) && compacts(target) && below(name))
	}
	add(maxMessageBytes, below(maxMessageBytes))
	add(timestampType, target[timestampType] == "LogAppendTime")
	// The source checked its bounds when a record arrived, and the copy comes later.
	add(timestampBefore, limit(target[timestampBefore]) < math.MaxInt64)
	add(timestampDifference, limit(target[timestampDifference]) < math.MaxInt64)
	add(timestampAfter, limit(target[timestampAfter]) < limit(cmp.Or(source[timestampAfter], source[timestampDifference])))
	return names
}

// keepsLessWith reports whether a topic would keep less with one setting changed.
func keepsLessWith(config map[string]string, name, value string) bool {
	changed := maps.Clone(config)
	changed[name] = value
	return slices.Contains(keepsLess(config, changed), name)
}

// limitsBytes reports whether a topic deletes records by its size.
func limitsBytes(config map[string]string) bool {
	return deletes(config) && limit(config[retentionBytes]) < math.MaxInt64
}

func compacts(config map[string]string) bool {
	return slices.Contains(connect.SplitList(config[cleanupPolicy]), "compact")
}

func deletes(config map[string]string) bool {
	policy, listed := config[cleanupPolicy]
	return !listed || slices.Contains(connect.SplitList(policy), "delete")
}

// limit reads a number for which -1, or no value, means that there is no limit.
func limit(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return math.MaxInt64
	}
	return n
}

// merge returns settings that keep the records of all the sources in one topic.
// It is never compacted, since one source's key would replace another's.
func merge(sources []admin.TopicSettings) admin.TopicSettings {
	switch len(sources) {
	case 0: // deleted after its records were read
		return unknownSource
	case 1:
		return sources[0]
	}
	all := maps.Clone(unknownSource.All)
	var retention int64
	for _, source := range sources {
		if retention = max(retention, limit(source.All[retentionMs])); !deletes(source.All) {
			retention = math.MaxInt64
		}
		for _, name := range []string{maxMessageBytes, timestampAfter} {
			if value := source.All[name]; value != "" && (all[name] == "" || limit(value) > limit(all[name])) {
				all[name] = value
			}
		}
	}
	if retention < math.MaxInt64 {
		all[retentionMs] = strconv.FormatInt(retention, 10)
	}
	return admin.TopicSettings{All: all}
}

// topicDefaults translates a broker's settings into those that its topics
// inherit. It returns nil if the broker lists none.
func topicDefaults(broker map[string]string) map[string]string {
	if len(broker) == 0 {
		return nil
	}
	// Kafka's own defaults stand in for those that a service does not list.
	defaults := map[string]string{cleanupPolicy: "delete", deleteRetention: "86400000", minCompactionLag: "0", maxCompactionLag: unbounded}
	for name, prefix := range map[string]string{
		cleanupPolicy: "log.", retentionBytes: "log.",
		deleteRetention: "log.cleaner.", minCompactionLag: "log.cleaner.", maxCompactionLag: "log.cleaner.",
		timestampType: "log.", timestampBefore: "log.", timestampAfter: "log.", timestampDifference: "log.",
	} {
		if value, listed := broker[prefix+name]; listed {
			defaults[name] = value
		}
	}
	if value, listed := broker["message.max.bytes"]; listed {
		defaults[maxMessageBytes] = value
	}
	for _, unit := range []struct {
		name   string
		millis int64
	}{{"hours", 3_600_000}, {"minutes", 60_000}, {"ms", 1}} { // the finest wins
		if n, err := strconv.ParseInt(broker["log.retention."+unit.name], 10, 64); err == nil {
			defaults[retentionMs] = strconv.FormatInt(max(n*unit.millis, -1), 10)
		}
	}
	return defaults
}
