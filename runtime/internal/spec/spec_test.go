package spec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

type settings = map[string]string

type source struct {
	topic, pin, mood string
}

func (s *source) Declare(c *connect.Config) {
	c.String(&s.topic, "topic", "Where to.")
	c.Password(&s.pin, "pin", "A secret with a plain name.").Alias("code")
	c.String(&s.mood, "mood", "How to behave.")
	c.Check(func() error {
		switch s.mood {
		case "panic":
			panic("lost " + s.pin)
		case "tell":
			return errors.New("cannot use " + s.pin)
		}
		return nil
	}, "mood")
}

func (*source) Plan(context.Context, connect.Env, int) ([]settings, error)    { return nil, nil }
func (*source) Open(context.Context, connect.Env) (connect.SourceTask, error) { return nil, nil }

// opinionated has defaults, and can deliver exactly once unless it has a mood.
type opinionated struct{ source }

func (*opinionated) Defaults() connect.Defaults {
	return connect.Defaults{DeliveryTimeout: time.Minute, OwnConverters: true}
}

func (o *opinionated) CheckExactlyOnce() error {
	if o.mood != "" {
		return errors.New("it has a mood")
	}
	return nil
}

var plugins = []connect.Plugin{
	{Class: "test.PlainConnector", New: func() connect.Source { return new(source) }},
	{Class: "test.Own", TaskClass: "test.OwnTask", New: func() connect.Source { return new(opinionated) }},
	{Class: "test.Shaped", New: func() connect.Source { return new(shaped) }},
	{Class: "test.Reader", New: func() connect.Source { return new(reader) }},
	{Class: "test.Drain", NewSink: func() connect.Sink { return drain{} }},
	{Class: "a.Twin", New: func() connect.Source { return new(source) }},
	{Class: "b.Twin", New: func() connect.Source { return new(source) }},
}

// parse reads "key=value" pairs, split by "|".
func parse(pairs string) settings {
	found := settings{}
	for pair := range strings.SplitSeq(pairs, "|") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			found[key] = value
		}
	}
	return found
}

func newLoader(t *testing.T, worker string) *Loader {
	t.Helper()
	values := parse("bootstrap.servers=home:1|offset.storage.topic=offsets|config.providers=env|" +
		"config.providers.env.class=EnvVarConfigProvider|" + worker)
	providers, err := provider.New(values)
	var w Worker
	if err = errors.Join(err, connect.Parse(w.Declare, values, nil).Err()); err != nil {
		t.Fatal(err)
	}
	all, err := catalog.New(catalog.Plugins{Connectors: plugins})
	if err != nil {
		t.Fatal(err)
	}
	return NewLoader(all, &w, values, providers, []string{"configs", "offsets"})
}

func load(t *testing.T, worker, config string) (*Connector, connect.Report) {
	t.Helper()
	return newLoader(t, worker).Load(parse("name=c|connector.class=Plain|" + config))
}

func mustLoad(t *testing.T, worker, config string) *Connector {
	t.Helper()
	c, report := load(t, worker, config)
	if c == nil {
		t.Fatalf("%s: %v", config, report.Err())
	}
	return c
}

const (
	avro     = "value.converter=com.example.AvroConverter|value.converter.schema.registry.url=http://r"
	creating = "topic.creation.default.partitions=2|topic.creation.default.replication.factor=-1|"
	enabled  = "exactly.once.source.support=enabled"
	login    = `sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="hunter2";`
	secured  = "security.protocol=SASL_PLAINTEXT|sasl.mechanism=PLAIN|" + login + "|"
)

func TestProblemsAreOnTheirKey(t *testing.T) {
	for _, test := range []struct{ worker, config, key, says string }{
		{"", "name= ", "name", "Missing"},
		{"", "name=a\n", "name", "control"},
		{"", "name=a\u0085b", "name", "control"},
		{"", "name=" + strings.Repeat("é", 513), "name", "1024"},
		{"", "connector.class=", "connector.class", "Missing"},
		{"", "connector.class=Nope", "connector.class", "Failed to find any class that implements Connector and which name matches Nope"},
		{"", "connector.class=Twin", "connector.class", "a.Twin, b.Twin"},
		{"", "mood=panic", "connector.class", "panicked"},
		{"", "tasks.max=0", "tasks.max", "1 or more"},
		{"", "tasks.max=1001", "tasks.max", "1000 or less"},
		{"", "tasks.max=${env:a:b}", "tasks.max", "cannot resolve"},
		{"", avro, "value.converter", "JsonConverter"},
		{avro, "", "value.converter", "AvroConverter"},
		{"", "key.converter=SimpleHeaderConverter", "key.converter", "no such key converter"},
		{"", "key.converter=Json|key.converter.schemas.enable=no", "key.converter.schemas.enable", "true or false"},
		{"", "transforms=a", "transforms.a.type", "Missing"},
		{"", "errors.tolerance=some", "errors.tolerance", "none, all"},
		{"", "errors.deadletterqueue.topic.name=a b", deadLetterKey, "characters"},
		{"", "errors.deadletterqueue.topic.name=configs", deadLetterKey, "own state"},
		{"", "topic=t|errors.tolerance=all|errors.deadletterqueue.topic.name=t", deadLetterKey, "a topic of their own"},
		{"", "topic=offsets", "topic", "own state"},
		{"", "topic=mine|offsets.storage.topic=mine", "topic", "own state"},
		{"", "offsets.storage.topic=configs", offsetsKey, "own state"},
		{"", "topic.creation.default.partitions=1", "topic.creation.default.replication.factor", "Missing"},
		{"", creating + "topic.creation.default.partitions=0", "topic.creation.default.partitions", "-1"},
		{"", creating + "topic.creation.groups=g|topic.creation.g.include=(", "topic.creation.g.include", `"("`},
		{"", "transaction.boundary=CONNECTOR", "transaction.boundary", "own transaction boundaries"},
		{"", "connector.class=Own|exactly.once.support=required", exactlyOnceKey, "exactly.once.source.support=enabled"},
		{enabled, "exactly.once.support=required", exactlyOnceKey, "cannot deliver"},
		{enabled, "connector.class=Own|exactly.once.support=required|mood=odd", exactlyOnceKey, "it has a mood"},
		{"", "producer.override.linger.ms=soon", "producer.override.linger.ms", "whole number"},
		{"", "producer.override.bootstrap.servers=", "producer.override.bootstrap.servers", "empty"},
		{policyKey + "=None", "admin.override.client.id=x", "admin.override.client.id", "no overrides"},
		{policyKey + "=Principal", "producer.override.linger.ms=1", "producer.override.linger.ms", "only security.protocol"},
		{policyKey + "=Allowlist|connector.client.config.override.allowlist=acks", "consumer.override.x=1", "consumer.override.x", "only acks"},
	} {
		c, report := load(t, test.worker, test.config)
		if c != nil || len(report.Problems) != 1 || report.Problems[0].Key != test.key || !strings.Contains(report.Problems[0].Message, test.says) {
			t.Errorf("%.60s: got %q, want one on %s that says %q", test.config, report.Problems, test.key, test.says)
		}
		if !slices.ContainsFunc(report.Definitions, func(d connect.Definition) bool { return d.Name == test.key }) {
			t.Errorf("%s has a problem and no definition", test.key)
		}
	}
}

func TestAcceptedWithOneWarningOrNone(t *testing.T) {
	for _, test := range []struct{ worker, config, warning string }{
		{"", "name=" + strings.Repeat("é", 512) + "|tasks.max=1000|task.class=x|config.action.reload=NONE", ""},
		{"", "connector.class= test.PlainConnector |offsets.storage.topic=offsets|key.converter=", ""},
		{avro, "value.converter=ByteArray", ""},
		{avro, "connector.class=Own", ""},
		{enabled, "connector.class=Own|exactly.once.support=required", ""},
		{"producer.acks=1", "producer.override.linger.ms=5", ""},
		{policyKey + "=org.apache.kafka.connect.connector.policy.PrincipalConnectorClientConfigOverridePolicy", "producer.override.sasl.mechanism=PLAIN", ""},
		{"", "topics=a,b", `"topics"`},
		{"", "cps.topic=x", `"cps.topic"`},
		{"", "task.max=2", "did you mean tasks.max"},
		{"", "topic=${vault:a:b}", "placeholder"},
		{"", "key.converter.class=x", "unless key.converter is set"},
		{"", "connector.plugin.version=1", "one version"},
		{"", "value.converter.plugin.version=1", "one version"},
		{"", "producer.override.acks=1", "producer.override.acks has no effect"},
		{"", "producer.override.max.poll.records=1", "producer.override.max.poll.records"},
		{"", "consumer.override.group.id=g", "consumer.override.group.id has no effect"},
		{"", "errors.deadletterqueue.topic.name=d", "errors.tolerance is not all"},
		{"", "errors.retry.timeout=-1", "as long as they last"},
		{"", "transaction.boundary=interval", "not enabled"},
		{"", "topic.creation.enable=true", `"topic.creation.enable"`},
		{"topic.creation.enable=false", creating, "topic.creation.enable is false"},
	} {
		c, report := load(t, test.worker, test.config)
		if c == nil || len(report.Warnings) != min(len(test.warning), 1) || !strings.Contains(strings.Join(report.Warnings, ""), test.warning) {
			t.Errorf("%.60s: got %v and %q, want %q", test.config, report.Err(), report.Warnings, test.warning)
		}
		if test.warning != "" && (len(report.KeyedWarnings) != 1 || report.KeyedWarnings[0].Key == "") {
			t.Errorf("%.60s: the warning has no key: %q", test.config, report.KeyedWarnings)
		}
	}
}

// reader has a setting that looks like a Kafka topic and is none.
type reader struct{ source }

func (*reader) Declare(c *connect.Config) {
	c.String(nil, "queue.topic", "Where from.")
	c.List(nil, "targets", "Where to.").KafkaTopic()
}

func TestOnlyMarkedSettingsAreKafkaTopics(t *testing.T) {
	if c := mustLoad(t, "", "connector.class=Reader|queue.topic=configs|targets=a, b"); !slices.Equal(c.Source.Topics, []string{"a", "b"}) {
		t.Errorf("got %q", c.Source.Topics)
	}
	if _, report := load(t, "", "connector.class=Reader|targets=a,configs"); len(report.Problems) != 1 || report.Problems[0].Key != "targets" {
		t.Errorf("got %q", report.Problems)
	}
}

func TestWorkerSettings(t *testing.T) {
	for _, test := range []struct{ given, problem, warning string }{
		{avro, "", "AvroConverter is not available"},
		{"value.converter=JsonSchema|value.converter.schema.registry.url=http://r", "", ""},
		{"value.converter=JsonSchema", "", "value.converter.schema.registry.url"},
		{"value.converter=JsonSchema|value.converter.schema.registry.url=http://r|value.converter.rule.executors=x", "", "rule.executors"},
		{"producer.security.protocol=SASL_SSL|admin.listeners=http://:1", "", ""},
		{"producer.nonsense=1", "", "producer.nonsense"},
		{"producer.compression.type=zip", "producer.compression.type", ""},
		{"value.converter=Json|value.converter.schemas.enable=no", "value.converter.schemas.enable", ""},
		{policyKey + "=com.example.Custom", "com.example.Custom", ""},
	} {
		var w Worker
		report := connect.Parse(w.Declare, parse(test.given), nil)
		if err := report.Err(); (err == nil) != (test.problem == "") || !strings.Contains(fmt.Sprint(err), test.problem) {
			t.Errorf("%s: got %v, want %q", test.given, err, test.problem)
		}
		if (report.Warnings == nil) != (test.warning == "") || !strings.Contains(fmt.Sprint(report.Warnings), test.warning) {
			t.Errorf("%s: got %q, want %q", test.given, report.Warnings, test.warning)
		}
		if w.FlushInterval != 5*time.Second || w.FlushTimeout != 5*time.Second || w.ShutdownTimeout != 5*time.Second {
			t.Errorf("defaults: %+v", w)
		}
	}
}

func TestConverterInheritance(t *testing.T) {
	const bare, wrapped = "value.converter=Json|value.converter.schemas.enable=false", `{"schema":{"type":"string","optional":true},"payload":"x"}`
	for _, test := range []struct{ worker, config, value, header string }{
		{"", "", "x", "abc"},
		{bare, "", `"x"`, "YWJj"},
		{bare, "value.converter.schemas.enable=true", `"x"`, "YWJj"},
		{bare, "value.converter=Json|header.converter=ByteArray", wrapped, "abc"},
		{bare + "|header.converter=SimpleHeaderConverter", "connector.class=Own", "x", "abc"},
		{"", "connector.class=Own|" + bare, `"x"`, "abc"},
	} {
		c := mustLoad(t, test.worker, test.config)
		value, valueErr := c.ValueConverter.Encode(t.Context(), new(connect.Conversion), connect.Text("x"))
		header, headerErr := c.HeaderConverter.Encode(t.Context(), new(connect.Conversion), connect.Bytes([]byte("abc")))
		if string(value) != test.value || string(header) != test.header {
			t.Errorf("%+v: got %s and %s, %v", test, value, header, errors.Join(valueErr, headerErr))
		}
	}
}

func TestClientsInheritLoginsOnlyAtHome(t *testing.T) {
	for _, test := range []struct {
		worker, config, servers     string
		producerLogsIn, adminLogsIn bool
	}{
		{secured, "", "home:1", true, true},
		{secured + "producer.security.protocol=PLAINTEXT", "", "home:1", false, true},
		{secured, "producer.override.bootstrap.servers=away:1", "away:1", false, false},
	} {
		c := mustLoad(t, test.worker, test.config)
		home := mustLoad(t, "", test.config)
		// Login settings are private to the client, so compare with those that have none.
		differs := func(a, b any) bool { return fmt.Sprintf("%#v", a) != fmt.Sprintf("%#v", b) }
		logsIn := strings.Contains(fmt.Sprintf("%#v", *c.Producer), "SASL_PLAINTEXT")
		if logsIn != test.producerLogsIn || differs(c.Destination, home.Destination) != test.adminLogsIn {
			t.Errorf("%s: the producer logs in: %v; the admin client has %v", test.config, logsIn, sortedKeys(c.Destination))
		}
		if !slices.Equal(c.Producer.Connection.Servers, []string{test.servers}) || !slices.Equal(c.Admin.Servers, c.Producer.Connection.Servers) {
			t.Errorf("%s: servers are %v and %v", test.config, c.Producer.Connection.Servers, c.Admin.Servers)
		}
	}
}

func TestTimings(t *testing.T) {
	for _, test := range []struct {
		worker, config     string
		delivery, interval time.Duration
	}{
		{"", "", 0, 0},
		{"", "connector.class=Own", time.Minute, 0},
		{"producer.delivery.timeout.ms=2000", "connector.class=Own|transaction.boundary=interval", 2 * time.Second, 5 * time.Second},
		{"producer.delivery.timeout.ms=2000", "producer.override.delivery.timeout.ms=3000|transaction.boundary=interval|" +
			"transaction.boundary.interval.ms=1000", 3 * time.Second, time.Second},
	} {
		if c := mustLoad(t, test.worker, test.config); c.Source.DeliveryTimeout != test.delivery || c.Source.TransactionInterval != test.interval {
			t.Errorf("%+v: got %v and %v", test, c.Source.DeliveryTimeout, c.Source.TransactionInterval)
		}
	}
}

func TestTopicGroups(t *testing.T) {
	c := mustLoad(t, "", creating+"topic.creation.default.retention.ms=1|topic.creation.groups=a, b,default|"+
		"topic.creation.a.include=x.*|topic.creation.a.exclude=xy|topic.creation.a.partitions=5|"+
		"topic.creation.b.include=x.*,z|topic.creation.b.cleanup.policy=compact")
	for topic, want := range (settings{
		"xx": "&{xx 5 -1 map[]}", "xy": "&{xy 2 -1 map[cleanup.policy:compact]}", "zz": "&{zz 2 -1 map[retention.ms:1]}",
	}) {
		if got, err := c.Source.Creation.Spec(topic); err != nil || fmt.Sprint(got) != want {
			t.Errorf("got %v, %v, want %s", got, err, want)
		}
	}
	if got, err := mustLoad(t, "", "").Source.Creation.Spec("xx"); got != nil || err != nil {
		t.Errorf("with no rules, got %v, %v", got, err)
	}
}

func TestNoMessageHoldsASecret(t *testing.T) {
	t.Setenv("PENSTOCK_TEST_SECRET", "hunter2")
	const placeholder = "${env:PENSTOCK_TEST_SECRET}"
	for _, config := range []string{
		"tasks.max=" + placeholder, "connector.class=" + placeholder, "producer.override.linger.ms=1" + placeholder,
		"tasks.max=" + strings.Repeat("x", 196) + placeholder,
		"pin=hunter2|mood=tell", "code=hunter2|mood=tell", "pin=hunter2|mood=panic",
		"producer.override.security.protocol=SASL_SSL|producer.override.sasl.mechanism=PLAIN|producer.override." + login + "junk",
	} {
		if _, report := load(t, "", config); report.Err() == nil || strings.Contains(fmt.Sprint(report.Problems, report.Warnings), "hunt") {
			t.Errorf("%.50s: %q", config, report.Problems)
		}
	}
	if got := mustLoad(t, secured, "").Redact("bad password hunter2"); got != "bad password [hidden]" {
		t.Error(got)
	}
}

func TestMask(t *testing.T) {
	shown := parse("connector.class=Plain|topic=t|db.password=${file:/f:k}|key.converter=Json|gcp.credentials.file.path=/f|" +
		"sasl.oauthbearer.token.endpoint.url=https://login|empty.secret=|ssl.key.password.unset=")
	hidden := parse("pin=1|code=1|gcp.credentials.json={}|ssl.keystore.key=k|a.password=x${env:Y}|url=postgres://u:p@h/db|" +
		"basic.auth.user.info=u:p|producer.override." + login)
	loader, config, want := newLoader(t, ""), merge(shown, hidden), maps.Clone(shown)
	for key := range hidden {
		want[key] = "[hidden]"
	}
	if got := loader.Mask(config); !maps.Equal(got, want) || config["pin"] != "1" {
		t.Errorf("got %v", got)
	}
	if got := loader.Mask(parse("connector.class=Plain|pin=1|mood=panic")); got["pin"] != "[hidden]" {
		t.Errorf("after a panic, got %v", got)
	}
	if got := loader.Mask(parse("connector.class=Nope|password=p")); got["password"] != "[hidden]" {
		t.Errorf("for an unknown class, got %v", got)
	}
}

func TestSettingsOfAPluginThatIsMissingAreMasked(t *testing.T) {
	shown := parse("connector.class=Plain|topic=orders|value.converter=Nope|value.converter.url=${env:URL}|transforms=a,b|" +
		"transforms.a.type=Nope|transforms.a.predicate=p|transforms.a.negate=true|transforms.b.type=RegexRouter|transforms.b.regex=x|" +
		"predicates=p|predicates.p.type=Nope")
	hidden := parse("value.converter.pin=1|value.converter.type=2|transforms.a.pepper=3|transforms.a.topic=orders|predicates.p.salt=4")
	want := maps.Clone(shown)
	for key := range hidden {
		want[key] = "[hidden]"
	}
	if got := newLoader(t, "").Mask(merge(shown, hidden)); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestSecretCopiedToAnotherKeyIsMasked(t *testing.T) {
	got := newLoader(t, "").Mask(parse("connector.class=Plain|pin=hunter2|login=u:hunter2|topic=t"))
	if got["login"] != "[hidden]" || got["topic"] != "t" {
		t.Errorf("got %v", got)
	}
}

func TestPlannedValuesGetTheirPlaceholdersBack(t *testing.T) {
	t.Setenv("PENSTOCK_TEST_SECRET", "hunter2")
	t.Setenv("PENSTOCK_TEST_TOPIC", "orders")
	c := mustLoad(t, "", "pin=${env:PENSTOCK_TEST_SECRET}|topic=${env:PENSTOCK_TEST_TOPIC}-in")
	for planned, want := range (settings{
		"hunter2": "${env:PENSTOCK_TEST_SECRET}", "u:hunter2@h": "u:${env:PENSTOCK_TEST_SECRET}@h",
		"orders-in": "${env:PENSTOCK_TEST_TOPIC}-in", "orders-in-0": "orders-in-0",
	}) {
		got := c.RestorePlaceholders("k", planned)
		if again := newLoader(t, "").Resolve(settings{"k": got})["k"]; got != want || again != planned {
			t.Errorf("%s became %s, and then %s", planned, got, again)
		}
	}
}

func TestCatalog(t *testing.T) {
	loader := newLoader(t, "")
	for name, want := range (settings{"Plain": "test.PlainConnector", "PlainConnector": "test.PlainConnector", "Own": "test.OwnTask", "b.Twin": "b.Twin"}) {
		if p, err := loader.Plugins.Connector(name); err != nil || p.TaskClass != want {
			t.Errorf("%s: got %q, %v", name, p.TaskClass, err)
		}
	}
	if _, err := loader.Plugins.Connector("plain"); !errors.Is(err, catalog.ErrUnknownConnector) {
		t.Errorf("got %v", err)
	}
	kinds := map[string]int{}
	for _, p := range loader.Plugins.Entries() {
		kinds[p.Type()]++
		if _, ok := loader.Definitions(p.Class); !ok {
			t.Errorf("%s has no definitions", p.Class)
		}
	}
	if len(kinds) != 6 || kinds["sink"] != 1 || kinds["source"] != len(plugins)-1 {
		t.Errorf("kinds: %v", kinds)
	}
	if got, _ := loader.Definitions("Plain"); got[0].Name != "topic" || got[3].Name != "name" {
		t.Errorf("got %v", got[:4])
	}
	if _, err := catalog.New(catalog.Plugins{Connectors: append(plugins[:1:1], plugins[0])}); err == nil {
		t.Error("one class was registered twice")
	}
}
