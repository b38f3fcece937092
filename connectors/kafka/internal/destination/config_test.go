package destination

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

// stock is what a topic inherits on Kafka 4.
const stock = "cleanup.policy=delete retention.ms=604800000 retention.bytes=-1 max.message.bytes=1048588 delete.retention.ms=86400000 " +
	"min.compaction.lag.ms=0 max.compaction.lag.ms=" + unbounded + " message.timestamp.type=CreateTime " +
	"message.timestamp.before.max.ms=" + unbounded + " message.timestamp.after.max.ms=3600000"

// config reads "name=value name=value". Later values win.
func config(texts ...string) map[string]string {
	values := map[string]string{}
	for pair := range strings.FieldsSeq(strings.Join(texts, " ")) {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return values
}

func topic(inherited, own string) admin.TopicSettings {
	return admin.TopicSettings{All: config(stock, "segment.ms=604800000", inherited, own), Overridden: config(own)}
}

func policy(t *testing.T, inherit Inheritance, exclude string) *Policy {
	patterns, err := java.CompilePatterns(connect.SplitList(exclude))
	if err != nil {
		t.Fatal(err)
	}
	return &Policy{Inherit: inherit, Exclude: patterns}
}

func TestInitialConfig(t *testing.T) {
	const anyFuture = "message.timestamp.after.max.ms=" + unbounded
	for name, c := range map[string]struct {
		source  admin.TopicSettings
		inherit Inheritance
		exclude string
		want    string
	}{
		"inherited retention": {source: topic("retention.ms=-1 min.compaction.lag.ms=9 segment.ms=5", ""), want: "retention.ms=-1 min.compaction.lag.ms=9"},
		"a lower size limit":  {source: topic("max.message.bytes=5", "")},
		"a higher size limit": {source: topic("max.message.bytes=5000000", ""), want: "max.message.bytes=5000000"},
		"own settings":        {source: topic("", "retention.ms=604800000 segment.ms=5"), want: "retention.ms=604800000 segment.ms=5"},
		"timestamps":          {source: topic("", "message.timestamp.type=LogAppendTime message.timestamp.before.max.ms=5 message.timestamp.after.max.ms=5")},
		"the brokers'":        {source: topic("", "min.insync.replicas=2 remote.storage.enable=true local.retention.ms=5 confluent.placement.constraints=x")},
		"target's defaults":   {source: topic("retention.ms=-1", ""), inherit: InheritNone},
		"own exclusions":      {source: topic("retention.ms=-1", "min.insync.replicas=2 message.timestamp.before.max.ms=5"), exclude: "retention.*", want: "min.insync.replicas=2"},
	} {
		if c.exclude == "" {
			c.exclude = DefaultExclude
		}
		if got, want := policy(t, c.inherit, c.exclude).initialConfig(c.source, config(stock)), config(c.want, anyFuture); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestChanges(t *testing.T) {
	for name, c := range map[string]struct {
		source, target admin.TopicSettings
		defaults       string
		set, remove    string
	}{
		"in step":                  {topic("retention.ms=-1", "segment.ms=5"), topic("", "retention.ms=-1 segment.ms=5"), stock, "", ""},
		"removed on the source":    {topic("", ""), topic("", "cleanup.policy=compact retention.ms=5 segment.ms=5"), stock, "", "cleanup.policy retention.ms segment.ms"},
		"removed, longer default":  {topic("retention.ms=-1", ""), topic("", "retention.ms=5"), stock, "retention.ms=-1", ""},
		"removed, unknown default": {topic("", ""), topic("", "retention.ms=5"), "", "retention.ms=604800000", ""},
		"longer source default":    {topic("retention.ms=-1", ""), topic("", ""), stock, "retention.ms=-1", ""},
		"shorter source default":   {topic("retention.ms=5", ""), topic("", ""), stock, "", ""},
		"shorter, set at creation": {topic("retention.ms=5", ""), topic("", "retention.ms=5"), stock, "", ""},
		"the target's own":         {topic("min.insync.replicas=1 local.retention.ms=-2", ""), topic("", "min.insync.replicas=2 local.retention.ms=5"), stock, "", ""},
		"a bound in force":         {topic("", "message.timestamp.before.max.ms=5"), topic("", "message.timestamp.before.max.ms=5"), stock, "message.timestamp.before.max.ms=" + unbounded, ""},
	} {
		set, remove := policy(t, InheritRetention, DefaultExclude).changes(c.source, c.target, config(c.defaults))
		if !maps.Equal(set, config(c.set)) || strings.Join(remove, " ") != c.remove {
			t.Errorf("%s: sets %v and removes %v", name, set, remove)
		}
	}
}

func TestKeepsLess(t *testing.T) {
	for _, c := range [][3]string{
		{"", "", ""},
		{"", "retention.ms=-1 max.message.bytes=9999999 delete.retention.ms=1", ""},
		{"retention.ms=-1", "retention.bytes=5", "retention.ms retention.bytes"},
		{"cleanup.policy=compact", "", "cleanup.policy"},
		{"cleanup.policy=compact", "retention.ms=-1", ""},
		{"cleanup.policy=compact", "cleanup.policy=compact retention.ms=1", ""},
		{"cleanup.policy=compact,delete", "", ""},
		{"", "cleanup.policy=compact", "cleanup.policy"},
		{"cleanup.policy=compact min.compaction.lag.ms=9", "cleanup.policy=compact delete.retention.ms=1", "delete.retention.ms min.compaction.lag.ms"},
		{"max.message.bytes=5000000", "", "max.message.bytes"},
		{"message.timestamp.before.max.ms=5", "message.timestamp.before.max.ms=5", "message.timestamp.before.max.ms"},
		{"message.timestamp.after.max.ms=" + unbounded, "message.timestamp.type=LogAppendTime", "message.timestamp.type message.timestamp.after.max.ms"},
	} {
		if got := strings.Join(keepsLess(config(stock, c[0]), config(stock, c[1])), " "); got != c[2] {
			t.Errorf("source %q, target %q: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestRetentionInTheFinestUnitWins(t *testing.T) {
	for broker, want := range map[string]string{
		"log.retention.hours=2": "7200000", "log.retention.hours=-1": "-1",
		"log.retention.hours=2 log.retention.minutes=1": "60000", "log.retention.minutes=1 log.retention.ms=7": "7",
	} {
		if got := topicDefaults(config(broker))[retentionMs]; got != want {
			t.Errorf("%s: got %s, want %s", broker, got, want)
		}
	}
}

func TestTheSettingThatARefusalNamesIsDroppedFirst(t *testing.T) {
	all := config("cleanup.policy=compact retention.ms=1 delete.retention.ms=1 segment.ms=1")
	for refusal, want := range map[string]string{
		"Invalid value for retention.ms.": retentionMs, "'cleanup.policy' is fixed": cleanupPolicy, "no": "segment.ms",
	} {
		if got := likeliestRefused(all, fmt.Errorf("create: %w", errors.New(refusal))); got != want {
			t.Errorf("%s: got %s, want %s", refusal, got, want)
		}
	}
}
