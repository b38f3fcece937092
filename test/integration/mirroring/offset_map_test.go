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

	"github.com/penstock-connect/penstock/test/rig"
)

// mapRecords returns records whose values count from first. Every third has a key
// of its own, and the others share two.
func mapRecords(topic string, first, n int, when time.Time) (records []*kgo.Record) {
	for i := first; i < first+n; i++ {
		key := i
		if i%3 != 0 {
			key = -(i % 3)
		}
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(key)), Value: []byte(strconv.Itoa(i)), Timestamp: when})
	}
	return records
}

// mapCompactedTopic returns a topic that compaction has left full of gaps.
func mapCompactedTopic(t *testing.T) string {
	topic := rig.Name("map-compacted")
	rig.Check(t, source.CreateTopic(topic, 1, settings{"cleanup.policy": "compact", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0.001"}))
	rig.Check(t, source.Produce(mapRecords(topic, 0, 30, time.Now().Add(-10*time.Minute))...))
	rig.Check(t, source.Produce(mapRecords(topic, 30, 1, time.Now())...)) // rolls the segment
	rig.Eventually(t, rig.Patience, func() error {
		records, err := source.Read(topic, rig.ReadCommitted)
		if err == nil && len(records) != 13 {
			err = fmt.Errorf("compaction has left %d records", len(records))
		}
		return err
	})
	return topic
}

// mapAwaitCopied waits until a copy ends in its source's last record.
func mapAwaitCopied(t *testing.T, topic string) {
	t.Helper()
	originals, err := source.Read(topic, rig.ReadCommitted)
	rig.Check(t, err)
	rig.Eventually(t, rig.Patience, func() error {
		copies, err := target.Read(topic, rig.ReadCommitted)
		if err == nil && (len(copies) == 0 || !slices.Equal(copies[len(copies)-1].Value, originals[len(originals)-1].Value)) {
			err = fmt.Errorf("%s has %d records so far", topic, len(copies))
		}
		return err
	})
}

// mapCheckTranslations has a group stand at every offset of a topic, and checks that
// each is exact, and leads to the newest copy of the record that it would read next.
func mapCheckTranslations(t *testing.T, worker *rig.Worker, connector, topic string) {
	t.Helper()
	originals, err := source.Read(topic, rig.ReadCommitted)
	rig.Check(t, err)
	ends, err := source.EndOffsets(topic, rig.ReadCommitted)
	rig.Check(t, err)
	arguments := []string{"mirror", "offsets", connector, "--url", worker.URL, "--json"}
	for g := range ends[0] + 1 {
		group := fmt.Sprint(topic, "-", g)
		rig.Check(t, source.CommitOffsets(group, topic, map[int32]int64{0: g}))
		arguments = append(arguments, "--group", group)
	}
	type translation struct {
		Source int64 `json:"source_offset"`
		Target int64 `json:"target_offset"`
		Exact  bool
		Why    string
	}
	var translations []translation
	rig.Eventually(t, rig.Patience, func() error {
		var reply struct {
			Groups []struct{ Partitions []translation }
		}
		out, err := rig.RunPenstock(arguments...)
		rig.Check(t, err)
		rig.Check(t, out.JSON(&reply))
		translations = nil
		for _, group := range reply.Groups {
			translations = append(translations, group.Partitions...)
		}
		if i := slices.IndexFunc(translations, func(tr translation) bool { return !tr.Exact }); i >= 0 {
			return fmt.Errorf("not exact: %+v", translations[i])
		}
		if len(translations) != int(ends[0]+1) {
			return fmt.Errorf("%d translations: %s%s", len(translations), out.Stdout, out.Stderr)
		}
		return nil
	})
	copies, err := target.Read(topic, rig.ReadCommitted)
	rig.Check(t, err)
	newest := map[string]int{}
	for i, r := range copies {
		newest[string(r.Value)] = i
	}
	before := func(records []*kgo.Record, offset int64) int {
		i, _ := slices.BinarySearchFunc(records, offset, func(r *kgo.Record, offset int64) int { return int(r.Offset - offset) })
		return i
	}
	for _, tr := range translations {
		want := len(copies)
		if i := before(originals, tr.Source); i < len(originals) {
			want = newest[string(originals[i].Value)]
		}
		if got := before(copies, tr.Target); got != want {
			t.Errorf("%s: %+v leads to record %d of the copy, not %d", topic, tr, got, want)
		}
	}
}

func TestTheOffsetMapIsExactAcrossAKill(t *testing.T) {
	t.Parallel()
	for _, exactlyOnce := range []string{"disabled", "enabled"} {
		t.Run("exactly-once "+exactlyOnce, func(t *testing.T) {
			t.Parallel()
			compacted, transactional, name := mapCompactedTopic(t), rig.Name("map-transactional"), rig.Name("map")
			rig.Check(t, source.CreateTopic(transactional, 1, nil))
			transact := func(first int) {
				rig.Check(t, source.ProduceAborted(mapRecords(transactional, -10, 2, time.Now())...))
				rig.Check(t, source.ProduceCommitted(mapRecords(transactional, first, 4, time.Now())...))
			}
			transact(0)
			worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: target.Bootstrap(), Properties: settings{
				"exactly.once.source.support": exactlyOnce, "offset.flush.interval.ms": "600000",
				"session.timeout.ms": "6000", "heartbeat.interval.ms": "500", "scheduled.rebalance.max.delay.ms": "0",
			}})
			// The copies are not compacted, so that the test sees all that was written.
			for _, topic := range []string{compacted, transactional} {
				rig.Check(t, target.CreateTopic(topic, 1, nil))
			}
			rig.Check(t, worker.CreateConnector(name, settings{
				"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": source.Bootstrap(),
				"topics": compacted + "," + transactional, "batch.interval.ms": "0", "tasks.max": "2",
			}))
			mapAwaitCopied(t, compacted)
			mapAwaitCopied(t, transactional)
			rig.Check(t, worker.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+name+"/pause", nil)) // stores the offsets
			rig.Check(t, worker.WaitState(name, "PAUSED", 2))
			transact(4)
			rig.Check(t, worker.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+name+"/resume", nil))
			mapAwaitCopied(t, transactional)
			worker.Kill() // under at-least-once, most likely before the last offsets are stored

			transact(8)
			rig.Check(t, source.Produce(mapRecords(compacted, 33, 1, time.Now())...))
			rig.Check(t, worker.Restart())
			for _, topic := range []string{compacted, transactional} {
				mapAwaitCopied(t, topic)
				mapCheckTranslations(t, worker, name, topic)
			}
			copies, err := target.Read(transactional, rig.ReadCommitted)
			rig.Check(t, err)
			if t.Logf("12 records were copied as %d", len(copies)); exactlyOnce == "enabled" && len(copies) != 12 {
				t.Error("exactly-once has doubled records")
			}
		})
	}
}
