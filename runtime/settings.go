package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Settings are a worker's parsed settings. Make them with [LoadSettings].
type Settings struct {
	values    map[string]string // resolved
	secrets   provider.Resolved
	providers *provider.Set
	provider  connect.Provider // may be nil
	report    connect.Report

	kafka      kafka.Settings
	group      member.Settings
	signing    herder.Signing
	connectors spec.Worker

	configTopic, offsetTopic, statusTopic store.Topic
	trackTopics, allowTopicReset          bool
}

// LoadSettings resolves the placeholders in a worker's settings, which have
// Kafka Connect's names, and parses them. extra declares the keys that belong
// to the caller, such as the REST server's. The error lists every problem, and is
// a [*SettingsError] if they are of single keys.
func LoadSettings(values map[string]string, extra ...func(*connect.Config)) (*Settings, error) {
	return LoadSettingsWith(nil, values, extra...)
}

// LoadSettingsWith is [LoadSettings] for a worker that also has the plugins and config
// providers of p. The settings then serve one worker: see [Settings.Close].
func LoadSettingsWith(p connect.Provider, values map[string]string, extra ...func(*connect.Config)) (_ *Settings, err error) {
	s := &Settings{provider: p}
	if p != nil {
		connect.Parse(p.Declare, values, values) // its problems are reported below
	}
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	if s.providers, err = provider.NewWith(values, p); err != nil {
		return nil, err
	}
	if s.secrets, err = s.providers.Resolve(values); err != nil {
		return nil, &SettingsError{s.secrets.Problems}
	}
	s.values = s.secrets.Values
	if strings.TrimSpace(s.values["bootstrap.servers"]) == "" {
		s.values["bootstrap.servers"] = defaultServers
	}
	s.report = connect.Parse(func(c *connect.Config) {
		s.declare(c)
		for _, declare := range extra {
			declare(c)
		}
	}, s.values, s.values)
	if problems := s.report.Problems; len(problems) > 0 {
		for i, p := range problems {
			problems[i].Message = s.secrets.Redact(p.Message)
		}
		return nil, &SettingsError{problems}
	}
	s.group.ClientID = s.kafka.ClientID
	return s, nil
}

// SettingsError is what is wrong with settings, by key.
type SettingsError struct {
	Problems []connect.Problem
}

func (e *SettingsError) Error() string { return fmt.Sprint(connect.Report{Problems: e.Problems}.Err()) }

// Resolve fills in the placeholders of settings, by the providers that their own
// config.providers names. redact takes what the providers gave out of a message.
func Resolve(values map[string]string) (resolved map[string]string, redact func(string) string, err error) {
	providers, err := provider.New(values)
	if err != nil {
		return nil, nil, err
	}
	filled, err := providers.Resolve(values)
	if err != nil {
		return nil, nil, &SettingsError{filled.Problems}
	}
	return filled.Values, filled.Redact, nil
}

const defaultServers = "localhost:9092"

// Warnings name the settings that have no effect, or look like a typo. They know
// only the built-in converters: a program with its own shows [Worker.Warnings].
func (s *Settings) Warnings() []string { return messagesOf(s.describe(spec.AllWarnings(s.report))) }

// checkWith checks the settings that depend on a worker's plugins, and returns
// all warnings.
func (s *Settings) checkWith(loader *spec.Loader) ([]connect.Warning, error) {
	ofConverters, err := loader.CheckDefaultConverters()
	if err != nil {
		return nil, errors.New(s.secrets.Redact(err.Error()))
	}
	others := slices.DeleteFunc(spec.AllWarnings(s.report), func(w connect.Warning) bool { return spec.IsConverterKey(w.Key) })
	return s.describe(append(others, ofConverters...)), nil
}

// describe returns the providers' warnings and those given, without secrets.
func (s *Settings) describe(warnings []connect.Warning) []connect.Warning {
	warnings = slices.Concat(s.providers.Unavailable(), s.secrets.Warnings, warnings)
	for i, warning := range warnings {
		warnings[i].Message = s.secrets.Redact(warning.Message)
	}
	return warnings
}

func messagesOf(warnings []connect.Warning) (messages []string) {
	for _, warning := range warnings {
		messages = append(messages, warning.Message)
	}
	return messages
}

// Definitions describes every worker setting.
func (s *Settings) Definitions() []connect.Definition {
	definitions := slices.Clone(s.report.Definitions)
	for i, d := range definitions {
		if d.Name == "bootstrap.servers" {
			definitions[i].DefaultValue, definitions[i].HasDefault = defaultServers, true
		}
	}
	return definitions
}

func (s *Settings) declare(c *connect.Config) {
	s.kafka.Declare(c)
	s.declareGroup(c)
	s.declareTopics(c)
	s.signing.Declare(c)
	s.connectors.Declare(c)
	c.Bool(&s.trackTopics, "topic.tracking.enable", "Whether the topics that each connector writes to are listed.").Default("true")
	c.Bool(&s.allowTopicReset, "topic.tracking.allow.reset", "Whether that list may be reset.").Default("true")
	if s.provider != nil {
		s.provider.Declare(c)
	} else {
		c.NoEffect("plugin.path", "connectors are built into the binary")
		c.NoEffect("plugin.discovery", "connectors are built into the binary")
	}
	c.NoEffect("worker.unsync.backoff.ms", "a worker that cannot read the config topic keeps trying")
	c.NoEffect("offset.storage.file.filename", "offsets are kept in offset.storage.topic")
	c.Check(func() error {
		_, standalone := c.Lookup("offset.storage.file.filename")
		if _, grouped := c.Lookup("group.id"); standalone && !grouped {
			return errStandalone
		}
		return nil
	}, "offset.storage.file.filename")
	c.Check(func() error {
		clusters, _ := c.Lookup("clusters")
		first, _, _ := strings.Cut(clusters, ",")
		if _, dedicated := c.Lookup(strings.TrimSpace(first) + ".bootstrap.servers"); dedicated {
			return errDedicatedMirrorMaker
		}
		return nil
	}, "clusters")
}

var errDedicatedMirrorMaker = errors.New("clusters with ALIAS.bootstrap.servers is a dedicated MirrorMaker's file, not one worker's: " +
	"give it to penstock run as a file, which runs a MirrorSourceConnector for each flow")

var errStandalone = errors.New("offset.storage.file.filename with no group.id is a standalone worker's file, and Penstock " +
	"keeps offsets in Kafka, so its connectors would start over. To carry them over: stop each connector on the Java worker " +
	"and save GET /connectors/NAME/offsets; add a group.id to this file; create the connector here with " +
	`"initial_state":"STOPPED"; send the saved body to PATCH /connectors/NAME/offsets; then resume it`)

func (s *Settings) declareGroup(c *connect.Config) {
	g := &s.group
	c.String(&g.GroupID, "group.id", "Workers with the same ID share their connectors.").Default("penstock").Validate(notBlank)
	millis := func(dst *time.Duration, name, doc, byDefault string, least float64) {
		c.Millis(dst, name, doc).Default(byDefault).AtLeast(least).AtMost(math.MaxInt32)
	}
	millis(&g.SessionTimeout, "session.timeout.ms", "How long a silent worker keeps its tasks.", "10000", 1)
	millis(&g.HeartbeatInterval, "heartbeat.interval.ms", "How often a worker reports to the group, and so how soon it learns of a change.", "1000", 1)
	millis(&g.RebalanceTimeout, "rebalance.timeout.ms", "How long a rebalance waits for each worker to stop what it must.", "60000", 1)
	millis(&g.SyncTimeout, "worker.sync.timeout.ms", "How long a rebalance waits for a worker to read the config topic.", "3000", 1)
	millis(&g.MaxDelay, "scheduled.rebalance.max.delay.ms", "How long a departed worker's tasks wait for it to return.", "0", 0)
	c.Check(func() error {
		if _, set := c.Lookup("heartbeat.interval.ms"); !set {
			g.HeartbeatInterval = min(g.HeartbeatInterval, g.SessionTimeout/3)
		}
		if g.HeartbeatInterval >= g.SessionTimeout {
			return fmt.Errorf("heartbeat.interval.ms=%d must be below session.timeout.ms=%d: use a third of it or less",
				g.HeartbeatInterval.Milliseconds(), g.SessionTimeout.Milliseconds())
		}
		return nil
	}, "heartbeat.interval.ms", "session.timeout.ms")

	var protocol string
	c.String(&protocol, "connect.protocol", "The group protocol. Calls between workers are signed under either.").
		Default(wire.Sessioned.Name).OneOf(wire.Sessioned.Name, wire.Compatible.Name, "eager").AnyCase()
	c.Check(func() error {
		if g.Protocols = []wire.Protocol{wire.Compatible}; protocol == wire.Sessioned.Name {
			g.Protocols = []wire.Protocol{wire.Sessioned, wire.Compatible}
		}
		if protocol == "eager" {
			c.WarnOn("connect.protocol", "connect.protocol=eager has no effect: rebalancing is always incremental")
		}
		return nil
	})
}

func (s *Settings) declareTopics(c *connect.Config) {
	s.configTopic.OnePartition = true
	s.declareTopic(c, &s.configTopic, "config", "-configs", "")
	s.declareTopic(c, &s.offsetTopic, "offset", "-offsets", "25")
	s.declareTopic(c, &s.statusTopic, "status", "-status", "5")
	c.NoEffect("config.storage.partitions", "the config topic always has one partition")
	c.Check(func() error {
		names := s.internalTopics()
		if len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names) {
			return fmt.Errorf("config.storage.topic, offset.storage.topic and status.storage.topic are %s: give each a name of its own",
				strings.Join(names, ", "))
		}
		return nil
	}, "config.storage.topic")
}

func (s *Settings) declareTopic(c *connect.Config, t *store.Topic, kind, suffix, defaultPartitions string) {
	prefix := kind + ".storage."
	t.Setting = prefix + "topic"
	partitions, replication := 1, 0
	c.String(&t.Spec.Name, t.Setting, "The "+kind+" topic; by default the group.id followed by "+suffix+".")
	if defaultPartitions != "" {
		c.Int(&partitions, prefix+"partitions", "Its partitions, if it is created; -1 is the broker's default.").
			Default(defaultPartitions).Validate(spec.CountOrDefault)
	}
	c.Int(&replication, prefix+"replication.factor",
		"Its replicas, if it is created; -1 is the broker's default. By default 3, or as many as there are brokers.").
		AtMost(math.MaxInt16).Validate(spec.CountOrDefault)
	t.Spec.Config = c.Prefixed(prefix)
	maps.DeleteFunc(t.Spec.Config, func(name, _ string) bool {
		return slices.Contains([]string{"topic", "partitions", "replication.factor", "file.filename"}, name)
	})
	if policy, set := t.Spec.Config["cleanup.policy"]; set && policy != "compact" {
		c.WarnOn(prefix+"cleanup.policy", "%scleanup.policy has no effect: the topic is always compacted", prefix)
	}
	c.Check(func() error {
		t.Spec.Name = cmp.Or(t.Spec.Name, s.group.GroupID+suffix)
		t.Spec.Partitions, t.Spec.Replication = int32(partitions), int16(replication)
		return nil
	})
}

func (s *Settings) internalTopics() []string {
	return []string{s.configTopic.Spec.Name, s.offsetTopic.Spec.Name, s.statusTopic.Spec.Name}
}

// stateProducer returns the settings that the internal topics are written with.
// The producer.* keys are for connectors' records, and do not apply.
func (s *Settings) stateProducer() (*producer.Settings, error) {
	// A short transaction timeout frees the config topic soon after a leader dies in a write.
	props := map[string]string{"linger.ms": "0", "transaction.timeout.ms": "15000"}
	for name, value := range s.values {
		if kafka.IsConnectionKey(name) || name == "client.id" {
			props[name] = value
		}
	}
	producer := new(producer.Settings)
	return producer, connect.Parse(producer.Declare, props, nil).Err()
}

func notBlank(text string) error {
	if text == "" {
		return errors.New("give a name, or leave the key out")
	}
	return nil
}
