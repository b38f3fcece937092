package mirror

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
)

type settings = map[string]string

const identityPolicy = javaPackage + "IdentityReplicationPolicy"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %.600v, want %.600v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// parsed is a connector, with the settings that it runs on.
type parsed struct {
	*copier.Settings
	connect.ExactlyOnce
}

func parseMirror(extra, worker settings) (parsed, connect.Report) {
	values := settings{"source.cluster.bootstrap.servers": "localhost:9092", "source.cluster.alias": "a", "target.cluster.alias": "b"}
	maps.Copy(values, extra)
	s, connector := new(copier.Settings), Source().New()
	connect.Parse(func(c *connect.Config) { declare(c, s) }, values, worker)
	return parsed{s, connector.(connect.ExactlyOnce)}, connect.Parse(connector.Declare, values, worker)
}

func TestMirrorPrefetchesAsOtherTasksDo(t *testing.T) {
	for want, extra := range map[int64]settings{8 << 20: nil, 1000: {"consumer.prefetch.maxBytes": "1000"}} {
		m, report := parseMirror(extra, nil)
		must(t, report.Err())
		wantEqual(t, "prefetch bytes", m.ReaderConfig(connect.Env{}, nil, nil).Prefetch.Bytes, want)
		wantEqual(t, "passed to the client", m.Reader.Client["prefetch.maxBytes"], "")
	}
}

func TestMirrorFiltersAndNames(t *testing.T) {
	topics := []string{"in", "tmp1", "b.in", "c.b.in", "c.in", "c.heartbeats", "x.replica", "mm2-offsets.b.internal", "c.checkpoints.internal", "__x"}
	for _, c := range []struct {
		extra settings
		want  string
	}{
		{nil, "a.in a.tmp1 a.c.in a.c.heartbeats"},
		{settings{"topics": "x.*, (?!tmp).*n", "topics.exclude": "c.*"}, "a.in a.c.heartbeats a.x.replica"},
		{settings{"topics": "in", "heartbeats.replication.enabled": "false", "replication.policy.separator": "_"}, "a_in"},
		{settings{"topics": ".*in", "replication.policy.class": identityPolicy}, "in b.in c.b.in c.in a.c.heartbeats"},
		{settings{"topics": "in", "replication.policy.class": strimziPolicy}, "in a.c.heartbeats"},
		{settings{"topics": "in", "replication.policy.separator": "", "source.cluster.alias": ""}, "in"},
		{settings{"enabled": "false"}, ""},
	} {
		m, report := parseMirror(c.extra, nil)
		must(t, report.Err())
		var got []string
		for _, topic := range topics {
			if selected, _ := m.Selection.Includes(topic); selected {
				got = append(got, m.Destination.Name(topic))
			}
		}
		wantEqual(t, "mirrors", strings.Join(got, " "), c.want)
	}
}

func TestMirrorSettings(t *testing.T) {
	m, report := parseMirror(settings{
		"source.cluster.client.rack": "1", "consumer.client.rack": "2", "source.consumer.client.rack": "3",
		"source.cluster.max.poll.records": "1", "consumer.max.poll.records": "2",
	}, settings{"value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter"})
	must(t, report.Err())
	wantEqual(t, "layers", []any{m.Client.Rack, m.PollRecords, report.Unknown}, []any{"3", 2, []string{}})
	wantError(t, m.CheckExactlyOnce(), "read_committed")
	wantError(t, errors.New(strings.Join(report.Warnings, "\n")), "header.converter is SimpleHeaderConverter")

	m, report = parseMirror(settings{"consumer.isolation.level": "read_committed"}, nil)
	must(t, m.CheckExactlyOnce())
	wantEqual(t, "warnings", report.Warnings, nil)

	for _, key := range []string{"replication.policy.class", "topic.filter.class", "forwarding.admin.class", "consumer.isolation.level"} {
		_, report := parseMirror(settings{key: "com.example.Own"}, nil)
		wantError(t, report.Err(), strings.TrimPrefix(key, "consumer."))
	}
}

func TestKeysThatJavaIgnoresAndThatSkipNothingKeepTheirEffect(t *testing.T) {
	m, report := parseMirror(settings{
		"source.cluster.auto.offset.reset": "none", "source.cluster.isolation.level": "read_committed", "source.cluster.security.protocol": "PLAINTEXT",
		"topics.blacklist": "x", "sync.topic.acls.enabled": "false", "emit.offset-syncs.enabled": "false",
	}, nil)
	must(t, errors.Join(report.Err(), m.CheckExactlyOnce()))
	wantEqual(t, "fails on loss", m.FailOnLoss, true)
	var warned []string
	for _, warning := range report.KeyedWarnings {
		warned = append(warned, warning.Key)
	}
	wantEqual(t, "warnings", warned, []string{"topics.blacklist", "source.cluster.auto.offset.reset", "source.cluster.isolation.level"})
}

func TestTheSourcesProducerAndAdminTakeTheirOwnKeys(t *testing.T) {
	m, report := parseMirror(settings{"source.cluster.client.id": "all", "producer.client.id": "p", "source.admin.client.id": "a", "source.admin.typo": "1"}, nil)
	must(t, report.Err())
	wantEqual(t, "client ids", []string{m.Client.Connection.ClientID, m.Syncs.Producer.Connection.ClientID, m.SourceAdmin.ClientID}, []string{"all", "p", "a"})
	wantError(t, errors.New(strings.Join(report.Warnings, "\n")), `"source.admin.typo" has no effect`)
}

func TestOffsetResetByDuration(t *testing.T) {
	for text, want := range map[string]int64{"PT1H": 3_600_000, "p2dt3m": 172_980_000, "PT0.5S": 500, "P0D": 0} {
		got, err := parseISODuration(text)
		must(t, err)
		wantEqual(t, text, got, want)
	}
	for _, text := range []string{"by_duration", "by_duration:", "by_duration:P", "by_duration:P1DT", "by_duration:-PT1H", "by_duration:P1Y", "by_duration:1h", "newest"} {
		_, report := parseMirror(settings{"consumer.auto.offset.reset": text}, nil)
		if len(report.Problems) != 1 || report.Problems[0].Key != "consumer.auto.offset.reset" {
			t.Errorf("%s: the problems are %v", text, report.Problems)
		}
	}
}

func TestTopicsNamedInternalAreMirroredUnlessExcluded(t *testing.T) {
	for want, extra := range map[bool]settings{true: nil, false: {"topics.exclude": `.*[-.]internal`}} {
		m, report := parseMirror(extra, nil)
		must(t, report.Err())
		for _, topic := range []string{"orders-internal", "orders.internal"} {
			selected, err := m.Selection.Includes(topic)
			must(t, err)
			wantEqual(t, topic, selected, want)
		}
	}
}
