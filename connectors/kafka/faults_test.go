package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

func (w *world) fail(key kmsg.Key, err *kerr.Error, count int) *kfake.FaultHandle {
	return w.source.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: "in", Err: err, Count: count})
}

func (r *running) awaitTrouble(parts ...string) {
	r.w.t.Helper()
	r.copyUntil("trouble", func([]connect.Record) bool { return r.w.troubled() != nil })
	wantError(r.w.t, r.w.troubled(), parts...)
}

func wantLoss(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, microbatch.ErrDataLoss) || connect.IsRetriable(err) {
		t.Fatalf("got %v, want data loss", err)
	}
	wantError(t, err, append(parts, "in-0", "failOnDataLoss=false")...)
}

// bothPolicies runs a test that fails on data loss, and one that goes on.
func bothPolicies(t *testing.T, extra settings, test func(t *testing.T, w *world, fails bool)) {
	bothModes(t, func(t *testing.T, interval string) {
		t.Parallel()
		for _, fails := range []bool{true, false} {
			t.Run("failOnDataLoss="+strconv.FormatBool(fails), func(t *testing.T) {
				w := newWorld(t, 2, 1, extra)
				w.set(settings{"batch.interval.ms": interval, "failOnDataLoss": strconv.FormatBool(fails)})
				test(t, w, fails)
			})
		}
	})
}

func TestCompactedGapsAreNotLoss(t *testing.T) {
	w := newWorld(t, 1, 0, settings{"maxRatePerPartition": "2"})
	must(t, w.source.CreateTopic("in", 1, settings{"cleanup.policy": "compact"}))
	producer := w.producer()
	for _, key := range []int{0, 3, 3, 3, 9, 9, 9, 9, 9, 9, 10} {
		w.send(producer, numbered("in", 0, key, 1)...)
	}
	w.source.Compact()
	wantEqual(t, "keys", keys(w.run().copyTo(11), "in", 0), "0-0 3-3 9-10")
}

func TestTransactions(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 1, 1, settings{"batch.interval.ms": interval})
		producer := w.producer(kgo.TransactionalID("t"))
		for i, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
			must(t, producer.BeginTransaction())
			w.send(producer, numbered("in", 0, 2*i, 2)...)
			must(t, producer.EndTransaction(t.Context(), commit))
		}
		must(t, producer.BeginTransaction())
		w.send(producer, numbered("in", 0, 4, 2)...)

		r := w.run()
		wantEqual(t, "up to the open transaction", keys(r.copyTo(6), "in", 0), "0-1")
		wantEqual(t, "lag", r.metric(lagMetric), 2)

		w.store(ownKey("in", 0), nil)
		w.set(settings{"source.cluster.isolation.level": "read_uncommitted"})
		wantEqual(t, "uncommitted", keys(w.run().copyTo(8), "in", 0), "0-5")
		// A position past the last stable offset is not past the log's end.
		w.set(settings{"source.cluster.isolation.level": ""})
		ahead := w.run()

		must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
		wantEqual(t, "from past the stable offset", len(ahead.copyTo(9)), 0)
		wantEqual(t, "once committed", keys(r.copy(2), "in", 0), "4-5")
	})
}

func TestRetentionOvertakes(t *testing.T) {
	bothPolicies(t, nil, func(t *testing.T, w *world, fails bool) {
		w.put("in", 0, 0, 100)
		w.store(ownKey("in", 0), connect.Fields{{Name: "next_offset", Value: int64(40)}})
		must(t, w.source.DeleteRecords("in", 0, 70))
		r := w.run()
		if fails {
			wantLoss(t, r.failure(), "40 to 69")
			wantEqual(t, "offset", w.nextOffset("in", 0), 40)
			return
		}
		wantEqual(t, "keys", keys(r.copyTo(100), "in", 0), "70-99")
		wantEqual(t, "skipped", r.metric(skippedMetric), 30)
		wantEqual(t, "logged", w.logged("40 to 69"), true)
	})
}

func TestAStartOutsideTheLogIsNotStored(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	w.put("in", 0, 0, 10)
	must(t, w.source.DeleteRecords("in", 0, 5))
	for _, offset := range []string{"2", "11"} {
		_, err := w.tryOpen(settings{assignedKey: "in-0", "starting.offsets": `{"in":{"0":` + offset + `}}`})
		wantLoss(t, err, offset)
	}
}

func TestDeletedTopic(t *testing.T) {
	bothPolicies(t, settings{"topics": "", "topics.regex": "in.*"}, func(t *testing.T, w *world, fails bool) {
		must(t, w.source.CreateTopic("inn", 1, nil))
		w.put("in", 0, 0, 3)
		connector := w.connector(nil)
		r := w.open(w.plan(connector, 1)[0])
		r.copyTo(3)
		must(t, w.source.DeleteTopic("in"))
		if fails {
			wantLoss(t, r.failure(), "deleted")
			wantEqual(t, "a new plan hides nothing", w.plan(connector, 1)[0][assignedKey], "in-0,inn-0")
			return
		}
		r.copyUntil("the warning", func([]connect.Record) bool { return w.logged("was deleted") && w.troubled() == nil })
		wantEqual(t, "a new plan", w.plan(connector, 1)[0][assignedKey], "inn-0")
		w.put("inn", 0, 0, 1)
		wantEqual(t, "the other topic", keys(r.copy(1), "inn", 0), "0-0")
		must(t, w.source.CreateTopic("in", 1, nil))
		w.put("in", 0, 10, 5)
		wantEqual(t, "its successor", keys(r.copy(5), "in", 0), "10-14")
	})
}

func TestRecreatedTopic(t *testing.T) {
	bothPolicies(t, settings{"consumer.prefetch.queueCapacity": "0"}, func(t *testing.T, w *world, fails bool) {
		w.put("in", 0, 0, 3)
		r := w.run()
		r.copyTo(3)
		before := w.stored[keyText("in")]
		must(t, w.source.DeleteTopic("in"))
		must(t, w.source.CreateTopic("in", 1, nil))
		w.put("in", 0, 10, 5) // regrown past the position, so only its id gives it away
		if fails {
			wantLoss(t, r.failure(), "made anew")
			w.store(ownKey("in", 0), before)
			_, err := w.tryOpen(settings{assignedKey: "in-0"})
			wantLoss(t, err, "made anew")
			return
		}
		r.copyUntil("the whole new topic", func(records []connect.Record) bool { return strings.HasSuffix(keys(records, "in", 0), "10-14") })
		if id := w.stored[keyText("in")].Get("topic_id"); id == before.Get("topic_id") {
			t.Errorf("the stored id is still %v", id)
		}
	})
}

func keyText(topic string) string { return fmt.Sprint(ownKey(topic, 0)) }

func TestLeaderChanges(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 3, 1, settings{"batch.interval.ms": interval, "topics.refresh.interval.ms": ""})
		r := w.run()
		var records []connect.Record
		for i, code := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.OffsetNotAvailable} {
			w.fail(kmsg.Fetch, code, 1)
			must(t, w.source.MoveTopicPartition("in", 0, (w.source.LeaderFor("in", 0)+1)%3))
			w.put("in", 0, 100*i, 100)
			records = append(records, r.copy(100)...)
		}
		wantEqual(t, "keys", keys(records, "in", 0), "0-399")
	})
}

// answerFetch builds a reply for in-0.
func answerFetch(request kmsg.Request, edit func(*kmsg.FetchResponseTopicPartition)) (kmsg.Response, error, bool) {
	partition := kmsg.NewFetchResponseTopicPartition()
	edit(&partition)
	response := request.ResponseKind().(*kmsg.FetchResponse)
	response.Topics = []kmsg.FetchResponseTopic{{Topic: "in", Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
	return response, nil, true
}

// oneRecordBatch encodes a record as a leader of that epoch would hold it.
func oneRecordBatch(offset int64, epoch int32, key int) []byte {
	record := kmsg.Record{Key: []byte(strconv.Itoa(key))}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: epoch, Magic: 2, NumRecords: 1, Records: record.AppendTo(nil)}
	batch.Length = int32(49 + len(batch.Records))
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// serveLog has fetches below end answered by batchAt, as far as their limit goes.
func (w *world) serveLog(end int64, batchAt func(offset int64) []byte) {
	w.source.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.source.KeepControl()
		want := request.(*kmsg.FetchRequest).Topics[0].Partitions[0]
		if want.FetchOffset >= end {
			return nil, nil, false
		}
		return answerFetch(request, func(p *kmsg.FetchResponseTopicPartition) {
			p.HighWatermark, p.LastStableOffset = end, end
			for offset := want.FetchOffset; offset < end && len(p.RecordBatches) < int(want.PartitionMaxBytes); offset++ {
				p.RecordBatches = append(p.RecordBatches, batchAt(offset)...)
			}
		})
	})
}

func TestTruncatedAndRegrownLog(t *testing.T) {
	bothPolicies(t, nil, func(t *testing.T, w *world, fails bool) {
		w.put("in", 0, 0, 20)
		var replaced atomic.Bool
		w.serveLog(20, func(offset int64) []byte {
			if replaced.Load() && offset >= 13 {
				return oneRecordBatch(offset, 1, 100+int(offset))
			}
			return oneRecordBatch(offset, 0, int(offset))
		})
		r := w.run()
		r.copyTo(20)
		replaced.Store(true)
		must(t, w.source.MoveTopicPartition("in", 0, 1-w.source.LeaderFor("in", 0)))
		if fails {
			wantLoss(t, r.failure(), "truncated", "below 13")
			return
		}
		wantEqual(t, "keys", keys(r.copy(7), "in", 0), "113-119")
	})
}

func TestAStoredOffsetPastTheEnd(t *testing.T) {
	bothPolicies(t, nil, func(t *testing.T, w *world, fails bool) {
		w.put("in", 0, 0, 5)
		w.store(ownKey("in", 0), connect.Fields{{Name: "next_offset", Value: int64(9)}})
		r, err := w.tryOpen(settings{assignedKey: "in-0"})
		if fails {
			wantLoss(t, err, "is 9", "ends at 5")
			return
		}
		must(t, err)
		wantEqual(t, "keys", keys(r.copyTo(5), "in", 0), "0-4")
	})
}

func TestFollowerReads(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*kmsg.FetchResponseTopicPartition){
		"out of range": func(p *kmsg.FetchResponseTopicPartition) { p.ErrorCode = kerr.OffsetOutOfRange.Code },
		"lagging":      func(p *kmsg.FetchResponseTopicPartition) { p.HighWatermark, p.LastStableOffset = 5, 5 },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, 1, settings{"source.cluster.client.rack": "near"})
			must(t, w.source.MoveTopicPartition("in", 0, 0))
			w.source.SetFollowers("in", 0, []int32{1})
			var served, refused atomic.Int32
			w.source.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
				w.source.KeepControl()
				switch fetch, follower := request.(*kmsg.FetchRequest), w.source.CurrentNode() == 1; {
				case !follower && fetch.Rack == "near":
					return answerFetch(request, func(p *kmsg.FetchResponseTopicPartition) { p.PreferredReadReplica = 1 })
				case follower && fetch.Topics[0].Partitions[0].FetchOffset >= 5:
					refused.Add(1)
					return answerFetch(request, fault)
				case follower:
					served.Add(1)
				}
				return nil, nil, false
			})
			w.put("in", 0, 0, 5)
			r := w.run()
			records := r.copy(5)
			w.put("in", 0, 5, 5)
			wantEqual(t, "keys", keys(slices.Concat(records, r.copy(5)), "in", 0), "0-9")
			wantEqual(t, "fetches that the follower served and refused", []int32{served.Load(), refused.Load()}, []int32{1, 1})
		})
	}
}

func TestBatchesAboveTheFetchLimits(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 1, 3, settings{
			"batch.interval.ms": interval, "source.cluster.fetch.max.bytes": "50000", "source.cluster.max.partition.fetch.bytes": "10000",
		})
		producer := w.producer(kgo.ProducerBatchMaxBytes(4 << 20))
		for p := range int32(3) {
			records := numbered("in", p, 0, 3)
			records[1].Value = make([]byte, 2<<20)
			for _, record := range records {
				w.send(producer, record)
			}
		}
		records := w.run().copy(9)
		wantEqual(t, "keys", []string{keys(records, "in", 0), keys(records, "in", 1), keys(records, "in", 2)}, []string{"0-2", "0-2", "0-2"})
	})
}

func TestAnUnreadableBatchIsNamed(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 1, 1, settings{"batch.interval.ms": interval})
		w.put("in", 0, 0, 20)
		w.serveLog(20, func(offset int64) []byte {
			batch := oneRecordBatch(offset, 0, 0)
			if offset == 12 {
				batch[len(batch)-1] ^= 1
			}
			return batch
		})
		wantError(t, w.run().failure(), "in-0 at offset 12", "cannot be read")
		wantEqual(t, "offset", w.nextOffset("in", 0), 12)
	})
}

func TestADeniedReadFailsTheTask(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	w.put("in", 0, 0, 1)
	w.fail(kmsg.Fetch, kerr.TopicAuthorizationFailed, -1)
	err := w.run().failure()
	wantError(t, err, "in-0", "grant Read")
	wantEqual(t, "retriable", connect.IsRetriable(err), false)
}

func TestFailingFetchesAreTroubleUntilTheyWork(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 1, 1, settings{"batch.interval.ms": interval})
		w.put("in", 0, 0, 3)
		fault := w.fail(kmsg.Fetch, kerr.KafkaStorageError, -1)
		r := w.run()
		r.awaitTrouble("in-0 at offset 0")
		fault.Remove()
		wantEqual(t, "keys", keys(r.copy(3), "in", 0), "0-2")
		must(t, w.troubled())
	})
}

func TestOffsetDiscoveryRetries(t *testing.T) {
	t.Parallel()
	for retries, troubled := range map[string]bool{"0": true, "1": true, "2": false} {
		t.Run(retries, func(t *testing.T) {
			w := newWorld(t, 1, 1, settings{"offsets.maxRetries": retries})
			var heard atomic.Bool
			env := w.env()
			env.Trouble = func(cause error) { heard.CompareAndSwap(false, cause != nil) }
			opened, err := w.connector(settings{assignedKey: "in-0"}).Open(t.Context(), env)
			must(t, err)
			r := &running{task: opened.(task), w: w}
			defer r.Close(t.Context())
			w.put("in", 0, 0, 1)
			r.copy(1)
			must(t, w.source.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "in", Err: kerr.LeaderNotAvailable, Count: 2}).Wait(t.Context(), 2))
			w.put("in", 0, 1, 1)
			wantEqual(t, "keys", keys(r.copy(1), "in", 0), "1-1")
			wantEqual(t, "trouble", heard.Load(), troubled)
		})
	}
}

func TestPlannedDataThatNeverComes(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"consumer.poll.ms": "50"})
	w.put("in", 0, 0, 3)
	var healed atomic.Bool
	w.source.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		w.source.SleepControl(func() {
			for !healed.Load() && t.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
		})
		return nil, nil, false
	})
	r := w.run()
	r.awaitTrouble("waited 50ms", "in-0 at offset 0")
	healed.Store(true)
	wantEqual(t, "keys", keys(r.copy(3), "in", 0), "0-2")
	must(t, w.troubled())
}
