package pubsub

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
)

var (
	minimal       = settings{"project": "p", "subscription": "s", "topic": "out"}
	minimalGoogle = settings{"cps.project": "p", "cps.subscription": "s", "kafka.topic": "out"}
)

func faultyKeys(report connect.Report) (keys []string) {
	for _, problem := range report.Problems {
		keys = append(keys, problem.Key)
	}
	return keys
}

func TestDeadlineRule(t *testing.T) {
	for _, c := range []struct {
		connector, worker settings
		faulty            []string
	}{
		{nil, nil, nil},
		{settings{expiryKey: "121"}, nil, nil},
		{settings{expiryKey: "120"}, nil, []string{expiryKey}},
		{settings{expiryKey: "299"}, nil, nil},
		{settings{expiryKey: "300"}, nil, []string{expiryKey, extensionKey}},
		{settings{extensionKey: "290"}, nil, []string{expiryKey, extensionKey}},
		{settings{connectorTimeoutKey: "289999"}, nil, nil},
		{settings{connectorTimeoutKey: "290000"}, nil, []string{connectorTimeoutKey, expiryKey}},
		{nil, settings{workerTimeoutKey: "289999"}, nil},
		{nil, settings{workerTimeoutKey: "290000"}, []string{expiryKey}},
		{nil, settings{workerTimeoutKey: "9223372036854775807"}, []string{expiryKey}},
		{settings{connectorTimeoutKey: "1000"}, settings{workerTimeoutKey: "290000"}, nil},
		{settings{connectorTimeoutKey: "400000", extensionKey: "10"}, nil, []string{connectorTimeoutKey, expiryKey, extensionKey}},
	} {
		for _, plugin := range []connect.Plugin{PullSource(), VideoplazaSource()} {
			report := connect.Parse(plugin.New().Declare, merged(minimal, c.connector), c.worker)
			equal(t, fmt.Sprint(c.connector, c.worker), faultyKeys(report), c.faulty)
		}
	}
	err := connect.Parse(PullSource().New().Declare, merged(minimal, settings{expiryKey: "200"}), settings{workerTimeoutKey: "200000"}).Err()
	mentions(t, err, "200000 ms (the worker's producer.delivery.timeout.ms)", "200 s (the connector's setting)", "300 s (the default)",
		"raise cache.expiration.deadline.sec to 201, or set producer.override.delivery.timeout.ms below 200000")
}

func TestTheSuggestedFixWorks(t *testing.T) {
	raise := regexp.MustCompile(`([a-z.]+\.sec) to (\d+)`)
	rapid.Check(t, func(t *rapid.T) {
		values := merged(minimal, settings{
			connectorTimeoutKey: fmt.Sprint(500 * rapid.IntRange(1, 12).Draw(t, "timeout")),
			expiryKey:           fmt.Sprint(rapid.IntRange(1, 6).Draw(t, "expiry")),
			extensionKey:        fmt.Sprint(rapid.IntRange(1, 6).Draw(t, "extension")),
		})
		advice := fmt.Sprint(connect.Parse(PullSource().New().Declare, values, nil).Err())
		for _, change := range raise.FindAllStringSubmatch(advice, -1) {
			values[change[1]] = change[2]
		}
		if err := connect.Parse(PullSource().New().Declare, values, nil).Err(); err != nil {
			t.Fatalf("after %s: %v", advice, err)
		}
	})
}

func TestGoogleDeadlinesAreDerived(t *testing.T) {
	const key = "cps.streamingPull.maxAckExtensionMs"
	for _, c := range []struct {
		given settings
		want  deadlines
	}{
		{nil, deadlines{120 * time.Second, 290 * time.Second, 300 * time.Second}},
		{settings{connectorTimeoutKey: "600000"}, deadlines{120 * time.Second, 770 * time.Second, 780 * time.Second}},
		{settings{key: "60000"}, deadlines{30 * time.Second, 50 * time.Second, 60 * time.Second}},
		{settings{key: "60000", connectorTimeoutKey: "58000"}, deadlines{120 * time.Second, 59 * time.Second, 60 * time.Second}},
	} {
		source := configured(t, GoogleSource(), merged(minimalGoogle, c.given)).(*googleSource)
		equal(t, fmt.Sprint(c.given), source.config.deadlines, c.want)
		equal(t, "the default timeout", source.Defaults().DeliveryTimeout, c.want.delivery)
	}
	report := connect.Parse(GoogleSource().New().Declare, merged(minimalGoogle, settings{key: "60000"}), settings{workerTimeoutKey: "60000"})
	equal(t, "a timeout as long as the extension", faultyKeys(report), []string{key})
}

func TestRefusedSettings(t *testing.T) {
	for _, c := range []struct {
		plugin     connect.Plugin
		key, value string
	}{
		{PullSource(), "project", "projects/p"},
		{PullSource(), "subscription", "projects/p/topics/t"},
		{PullSource(), "topic", "a b"},
		{PullSource(), "topic", ".."},
		{GoogleSource(), "kafka.topic", "."},
		{PullSource(), "pubsub.endpoint", "https://host"},
		{PullSource(), "flow.control.max.outstanding.bytes", "0"},
		{PullSource(), dedup.LedgerTopicKey, "out"},
		{VideoplazaSource(), "payload.verifier", "com.example.Verifier"},
		{GoogleSource(), "kafka.partition.scheme", "random"},
		{GoogleSource(), "gcp.sa.credentials.json", `{"type":"external_account"}`},
	} {
		values := merged(minimal, minimalGoogle, settings{"exactly.once.support": "required", c.key: c.value})
		equal(t, c.value, faultyKeys(connect.Parse(c.plugin.New().Declare, values, nil)), []string{c.key})
	}
	both := merged(minimal, settings{"gcp.credentials.json": `{"type":"service_account"}`, "gcp.credentials.file.path": "key.json"})
	mentions(t, connect.Parse(PullSource().New().Declare, both, nil).Err(), "both set")
}

func TestExactlyOnceNeedsOneTaskAndPollBoundaries(t *testing.T) {
	check := func(more settings) error {
		return configured(t, PullSource(), merged(minimal, more)).(connect.ExactlyOnce).CheckExactlyOnce()
	}
	must(t, check(nil))
	must(t, check(settings{"tasks.max": "1", "transaction.boundary": "POLL"}))
	mentions(t, check(settings{"tasks.max": "2", "transaction.boundary": "interval"}), "tasks.max", "transaction.boundary")
}

func TestKeysThatJavaIgnoresGetAWarning(t *testing.T) {
	shared := settings{"delivered.window.sec": "5", "delivered.window.max.ids": "5", "id.attribute": "event"}
	for _, c := range []struct {
		plugin     connect.Plugin
		base, keys settings
	}{
		{GoogleSource(), minimalGoogle, merged(shared, settings{
			"cps.useEmulator": "true", "shutdown.inflight.ack.timeout.ms": "5", "shutdown.terminate.subscriber.timeout.ms": "5",
		})},
		{VideoplazaSource(), minimal, merged(shared, settings{
			"pubsub.emulator": "true", batchLimitKey: "5", "gcp.credentials.file.path": "key.json", "gcp.credentials.json": `{"type":"x"}`,
		})},
	} {
		equal(t, "warnings with no such key", connect.Parse(c.plugin.New().Declare, c.base, nil).Warnings, nil)
		for key, value := range c.keys {
			report := connect.Parse(c.plugin.New().Declare, merged(c.base, settings{key: value}), nil)
			if must(t, report.Err()); !strings.Contains(fmt.Sprint(report.Warnings, report.Unknown), key) {
				t.Errorf("%s: no warning of %s", c.plugin.Class, key)
			}
		}
	}
}
