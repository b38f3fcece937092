//go:build integration

package mirroring

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/test/rig"
)

// verifyRecords returns the records from first up to until, of the given number of
// keys. The same arguments give the same records.
func verifyRecords(topic string, first, until, keys int, from time.Time) (records []*kgo.Record) {
	for i := first; i < until; i++ {
		records = append(records, &kgo.Record{
			Topic: topic, Key: []byte(strconv.Itoa(i % keys)), Value: []byte(strconv.Itoa(i)), Timestamp: from.Add(time.Duration(i) * time.Millisecond),
			Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}},
		})
	}
	return records
}

func verifyConfig(topics string) settings {
	return settings{"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": source.Bootstrap(), "topics": topics, "batch.interval.ms": "0"}
}

// verifyExpect runs the command, and checks its exit code, verdict and findings.
func verifyExpect(t *testing.T, worker *rig.Worker, connector, verdict string, findings ...string) (result mirrorapi.Verification) {
	t.Helper()
	out, err := rig.RunPenstock("mirror", "verify", connector, "--url", worker.URL, "--json")
	rig.Check(t, err)
	rig.Check(t, out.JSON(&result))
	var got []string
	for _, f := range result.Findings {
		got = append(got, fmt.Sprintf("%s %s %d-%d", f.Kind, f.Side, f.From, f.To))
	}
	if result.Verdict != verdict || (out.Code == 0) != (verdict == "whole") || !slices.Equal(got, findings) {
		t.Fatalf("want %s with %q, but it exited %d with %s%s", verdict, findings, out.Code, out.Stdout, out.Stderr)
	}
	return result
}

// verifyStopped creates a connector that has stored an offset and copies nothing,
// so that the test can write the copy, with no offset map.
func verifyStopped(t *testing.T, worker *rig.Worker, topic string, stored int64) {
	t.Helper()
	rig.Check(t, worker.Expect(http.StatusCreated, http.MethodPost, "/connectors",
		map[string]any{"name": topic, "config": verifyConfig(topic), "initial_state": "STOPPED"}))
	rig.Check(t, worker.WaitState(topic, "STOPPED", 0))
	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPatch, "/connectors/"+topic+"/offsets", map[string]any{"offsets": []any{
		map[string]any{"partition": map[string]any{"topic": topic, "partition": 0}, "offset": map[string]any{"next_offset": stored}},
	}}))
}

func TestVerify(t *testing.T) {
	t.Parallel()
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: target.Bootstrap(), Group: rig.Name("verify")})
	earlier := time.Now().Add(-10 * time.Minute)
	onBoth := func(t *testing.T, sourceConfig, targetConfig settings) string {
		topic := rig.Name("verify")
		rig.Check(t, source.CreateTopic(topic, 1, sourceConfig))
		rig.Check(t, target.CreateTopic(topic, 1, targetConfig))
		return topic
	}

	t.Run("a running connector's copy is whole until a record is added", func(t *testing.T) {
		topic := rig.Name("verify")
		rig.Check(t, source.CreateTopic(topic, 1, nil))
		rig.Check(t, source.Produce(verifyRecords(topic, 0, 100, 100, earlier)...))
		rig.Check(t, source.ProduceAborted(verifyRecords(topic, 100, 110, 100, earlier)...))
		rig.Check(t, source.ProduceCommitted(verifyRecords(topic, 110, 120, 100, earlier)...))
		rig.Check(t, worker.CreateConnector(topic, verifyConfig(topic)))
		rig.Check(t, worker.WaitState(topic, "RUNNING", 1))
		if result := verifyExpect(t, worker, topic, "whole"); result.Records != 110 || len(result.Notes) > 0 {
			t.Errorf("got %+v", result)
		}
		rig.Check(t, source.Trim(topic, 0, 30))
		verifyExpect(t, worker, topic, "whole", "expired target 0-29")
		rig.Check(t, target.Produce(verifyRecords(topic, 50, 51, 100, earlier)...))
		verifyExpect(t, worker, topic, "doubled", "doubled target 110-110", "expired target 0-29")
		rig.Check(t, target.Trim(topic, 0, 32))
		verifyExpect(t, worker, topic, "broken", "doubled target 110-110", "missing source 30-31")
	})

	t.Run("a copy with no map is behind and then whole", func(t *testing.T) {
		topic := onBoth(t, nil, settings{"compression.type": "zstd"})
		rig.Check(t, source.Produce(verifyRecords(topic, 0, 100, 100, earlier)...))
		rig.Check(t, target.Produce(verifyRecords(topic, 0, 70, 100, earlier)...))
		verifyStopped(t, worker, topic, 70)
		verifyExpect(t, worker, topic, "behind", "pending source 70-99")
		rig.Check(t, target.Produce(verifyRecords(topic, 70, 100, 100, earlier)...))
		verifyExpect(t, worker, topic, "whole")
	})

	t.Run("planted faults are found", func(t *testing.T) {
		topic := onBoth(t, nil, nil)
		rig.Check(t, source.Produce(verifyRecords(topic, 0, 100, 100, earlier)...))
		part := func(first, until int) []*kgo.Record { return verifyRecords(topic, first, until, 100, earlier) }
		copied := slices.Concat(part(0, 10), part(11, 50), part(49, 80), []*kgo.Record{{Topic: topic, Value: []byte("stranger")}}, part(80, 100))
		copied[29].Value = []byte("other")
		rig.Check(t, target.Produce(copied...))
		verifyStopped(t, worker, topic, 100)
		verifyExpect(t, worker, topic, "broken", "missing source 10-10", "changed source 30-30", "doubled target 49-49", "foreign target 80-80")
	})

	t.Run("a copy that is compacted differently is whole", func(t *testing.T) {
		topic := onBoth(t, settings{"cleanup.policy": "compact", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0.001"}, settings{"cleanup.policy": "compact"})
		now := time.Now()
		for _, cluster := range []*rig.Kafka{source, target} {
			records := verifyRecords(topic, 0, 100, 10, earlier)
			records[95].Value = nil
			rig.Check(t, cluster.Produce(records...))
			rig.Check(t, cluster.Produce(verifyRecords(topic, 100, 102, 10, now)...)) // rolls the source's segment
		}
		rig.Eventually(t, rig.Patience, func() error {
			records, err := source.Read(topic, rig.ReadCommitted)
			if err == nil && len(records) > 12 {
				err = fmt.Errorf("compaction has left %d records", len(records))
			}
			return err
		})
		verifyStopped(t, worker, topic, 102)
		if result := verifyExpect(t, worker, topic, "whole"); result.Records != 10 || len(result.Notes) != 1 {
			t.Errorf("got %+v", result)
		}
	})
}
