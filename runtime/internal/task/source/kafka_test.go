package source

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/standin"
)

// brokerRun is a run whose records go to the Kafka stand-in.
type brokerRun struct {
	*run
	broker *standin.Kafka
}

var exactlyOnce = properties{"worker.exactly.once.source.support": "enabled"}

func onBroker(t *testing.T, o standin.KafkaOptions, layers ...properties) *brokerRun {
	t.Parallel()
	broker, err := standin.StartKafka(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	given := properties{"worker.bootstrap.servers": broker.Addr()}
	for _, layer := range layers {
		maps.Copy(given, layer)
	}
	r := &brokerRun{newRun(t, given), broker}
	if r.exactlyOnce() {
		r.offsets.committed = func() (msgs []producer.Message) {
			for _, record := range r.read("offsets") {
				msgs = append(msgs, producer.Message{Key: record.Key, Value: record.Value})
			}
			return msgs
		}
	}
	return r
}

// read returns a one-partition topic's committed records, by another client.
func (r *brokerRun) read(topic string) (records []*kgo.Record) {
	info := r.broker.PartitionInfo(topic, 0)
	if info == nil || info.LastStableOffset == 0 {
		return nil
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(r.broker.Addr()), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		r.t.Error(err)
		return nil
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), longWait)
	defer cancel()
	for next := int64(0); next < info.LastStableOffset && ctx.Err() == nil; {
		for _, record := range client.PollFetches(ctx).Records() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}

func (r *brokerRun) wantValues(topic string, want ...string) {
	r.t.Helper()
	var got []string
	for _, record := range r.read(topic) {
		got = append(got, string(record.Value))
	}
	wantEqual(r.t, "topic "+topic, got, want...)
}

func (r *brokerRun) refuse(key kmsg.Key, topic string, err *kerr.Error) *kfake.FaultHandle {
	return r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: err, Count: -1})
}

func bothModes(t *testing.T, test func(*testing.T, properties)) {
	t.Parallel()
	t.Run("at least once", func(t *testing.T) { test(t, nil) })
	t.Run("exactly once", func(t *testing.T) { test(t, exactlyOnce) })
}

func headersOf(record *kgo.Record) properties {
	headers := properties{}
	for _, h := range record.Headers {
		headers[strings.TrimPrefix(h.Key, "__connect.errors.")] = string(h.Value)
	}
	return headers
}

var tooLarge = connect.Record{Topic: "t", Value: connect.Text(strings.Repeat("x", 5000))}

func TestNothingLingersWhenNoMoreCanCome(t *testing.T) {
	linger := properties{"producer.override.linger.ms": hour, "producer.override.delivery.timeout.ms": "7200000"}
	for name, cause := range map[string]properties{"no room": {"producer.override.buffer.memory": "1"}, "a commit": exactlyOnce} {
		t.Run(name, func(t *testing.T) {
			r := onBroker(t, standin.KafkaOptions{}, linger, cause)
			r.source.feed("a", numbered(0, 100)...)
			r.start().untilDone(100)
			r.stop()
		})
	}
	t.Run("a pause", func(t *testing.T) {
		r := onBroker(t, standin.KafkaOptions{}, linger)
		r.source.feed("a", numbered(0, 3)...)
		r.start().until("the records are polled", func() bool { return r.Stats().Polled == 3 })
		r.SetPaused(true)
		r.untilDone(3)
		r.stop()
	})
}

func TestRecordsArriveWholeAndInOrder(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode)
		records := numbered(0, 5000)
		at := time.UnixMilli(1_700_000_000_000)
		records[0].Key, records[0].Time = connect.Bytes([]byte{0xff}), at
		records[0].Headers = []connect.Header{
			{Name: "raw", Value: connect.Bytes([]byte("abc"))}, {Name: "n", Value: connect.Data{Value: int32(7)}},
		}
		r.source.feed("a", records...)
		r.start().untilDone(5000)
		r.until("the source hears of its offset", func() bool { return r.source.committedAt("a") == 5000 })
		r.stop()

		r.wantValues("t", numbers(0, 5000)...)
		first := r.read("t")[0]
		if string(first.Key) != "\xff" || !first.Timestamp.Equal(at) || !maps.Equal(headersOf(first), properties{"raw": "abc", "n": "7"}) {
			t.Errorf("the first record is %+v", first)
		}
		if s := r.Stats(); s.Written != 5000 || s.Latency.Count != 5000 || s.BytesWritten != 18890+9 || s.OffsetCommits == 0 {
			t.Errorf("stats: %+v", s)
		}
		wantEqual(t, "topics", r.topics, "t")
	})
}

func TestOutageIsWaitedOutWithNoHoleAndNoDouble(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode, properties{
			"producer.override.delivery.timeout.ms": "300", "worker.offset.flush.interval.ms": "3600000",
			"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead",
		})
		r.source.feed("a", numbered(0, 10)...)
		r.start().untilDone(10)
		outage := r.refuse(kmsg.Produce, "t", kerr.NotEnoughReplicas)
		opens := len(r.source.callsOf("Open"))
		r.source.feed("a", numbered(10, 20)...)
		r.untilTrouble("in-sync")
		r.until("the source is reopened", func() bool { return len(r.source.callsOf("Open")) > opens })
		if next := r.offsets.get("a"); next != 10 {
			t.Errorf("the offset during the outage is %d", next)
		}
		outage.Remove()
		r.untilDone(20)
		r.untilHealthy(false)
		r.stop()
		// On a starved machine a write may time out after it has landed.
		if r.exactlyOnce() || !r.source.sawUnknown() {
			r.wantValues("t", numbers(0, 20)...)
		}
		r.wantValues("dead")
	})
}

func TestRejectedRecordFailsTheTaskByName(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode, properties{"producer.override.max.request.size": "2000"})
		r.source.feed("a", numbered(0, 2)...)
		r.start().untilDone(2)
		r.source.feed("a", slices.Concat([]connect.Record{tooLarge}, numbered(3, 5))...)
		_ = r.wantFailure(`topic "t"`, `{"name":"a"}`, `{"next":3}`, "max.request.size", "2000")
		r.wantValues("t", "0", "1")
		wantEqual(t, "results", r.source.results(), connect.Written, connect.Written, connect.Unsent, connect.Unsent, connect.Unsent)
		if next := r.offsets.get("a"); next != 2 {
			t.Errorf("the offset is %d", next)
		}
	})
}

func TestDeadLettersKeepEveryKindOfBadRecord(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{NoAutoCreate: true}, mode,
			properties{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"})
		_ = r.broker.CreateTopic("offsets", 1, nil)
		_ = r.broker.CreateTopic("t", 1, properties{"max.message.bytes": "2000"})
		r.source.feed("a", slices.Concat(numbered(0, 1), []connect.Record{
			{Topic: "t", Value: connect.Data{Value: &connect.Map{Entries: []connect.MapEntry{{Key: "k", Value: int64(1)}}}}},
			{Topic: "no good", Value: connect.Text("topic"), Headers: []connect.Header{{Name: "h", Value: connect.Text("kept")}}},
			{Topic: "t", Value: connect.Text("time"), Time: time.UnixMilli(-5)},
			{Topic: "t", Value: connect.Text("damaged"), Fault: errors.New("bad magic")},
			tooLarge,
		}, numbered(1, 2))...)
		r.start().untilStored("a", 7)
		r.stop()

		r.wantValues("t", "0", "1")
		r.wantValues("dead", `{"k":1}`, "topic", "time", "damaged", string(tooLarge.Value.Raw))
		var stages []string
		for _, letter := range r.read("dead") {
			stages = append(stages, headersOf(letter)["stage"])
		}
		wantEqual(t, "stages", stages, "VALUE_CONVERTER", "KAFKA_PRODUCE", "KAFKA_PRODUCE", "TASK_POLL", "KAFKA_PRODUCE")
		h := headersOf(r.read("dead")[1])
		if h["h"] != "kept" || h["topic"] != "no good" || h["connector.name"] != "c" || h["source.offset"] != `{"next":3}` {
			t.Errorf("headers: %v", h)
		}
		if s := r.Stats(); s.DeadLetters != 5 || s.Failures != 5 || s.Written != 2 {
			t.Errorf("stats: %+v", s)
		}
		wantEqual(t, "topics", r.topics, "t")
	})
}

func TestUnwritableDeadLetterFailsTheTask(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode, properties{
			"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead", "producer.override.max.request.size": "2000",
		})
		r.source.feed("a", tooLarge, numbered(0, 1)[0])
		_ = r.start().wantFailure(`topic "t"`, `dead-letter topic "dead"`, "max.request.size")
		if result, next := r.source.results()[0], r.offsets.get("a"); result.Done() || next != 0 {
			t.Errorf("the record is %v and the offset %d", result, next)
		}
	})
}

func TestToleranceDropsBadRecordsButNeverDeniedOnes(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{}, properties{
		"errors.tolerance": "all", "producer.override.max.request.size": "2000",
		"errors.log.enable": "true", "errors.log.include.messages": "true",
	})
	r.source.feed("a", tooLarge, numbered(0, 1)[0])
	r.start().untilDone(2)
	wantText(t, r.logText(), "dropped a record", "xxxx...")
	r.refuse(kmsg.Produce, "t", kerr.TopicAuthorizationFailed)
	r.source.feed("a", numbered(1, 2)...)
	if err := r.wantFailure(`topic "t"`); !errors.Is(err, kafka.ErrDenied) {
		t.Errorf("Run: %v", err)
	}
	wantEqual(t, "results", r.source.results(), connect.Skipped, connect.Written, connect.Unsent)
	if dropped, next := r.Stats().Dropped, r.offsets.get("a"); dropped != 1 || next != 2 {
		t.Errorf("%d dropped, and the offset is %d", dropped, next)
	}
}

func TestTopicsAreCreatedByTheirGroupAndPreparedOnce(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{NoAutoCreate: true}, properties{
		"topic.creation.default.partitions": "2", "topic.creation.default.replication.factor": "1",
		"topic.creation.groups": "wide", "topic.creation.wide.include": "w.*", "topic.creation.wide.partitions": "3",
		"topic.creation.wide.retention.ms": "60000",
		"transforms":                       "r", "transforms.r.type": "RegexRouter",
		"transforms.r.regex": "(.*)", "transforms.r.replacement": "$1_copy",
	})
	for _, topic := range []string{"t", "w", "t", "w"} {
		r.source.feed("a", connect.Record{Topic: topic})
	}
	r.start().untilDone(4)
	r.stop()
	wantEqual(t, "partitions", []int{len(r.broker.PartitionInfos("t_copy")), len(r.broker.PartitionInfos("w_copy"))}, 2, 3)
	if retention := r.broker.TopicInfo("w_copy").Configs["retention.ms"]; retention == nil || *retention != "60000" {
		t.Errorf("retention.ms is %v", retention)
	}
	prepared := []string{"PrepareTopic t t_copy", "PrepareTopic w w_copy"}
	wantEqual(t, "calls", r.source.callsOf(prepared...), prepared...)
}

func TestStatusNamesAMissingTopic(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{NoAutoCreate: true})
	r.source.feed("a", numbered(0, 1)...)
	r.start().untilTrouble(`"t"`)
	_ = r.broker.CreateTopic("t", 1, nil)
	r.untilDone(1)
	r.untilHealthy(false)
	r.stop()
}

func TestStopDuringAnOutageGivesRecordsBack(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode, properties{"worker.task.shutdown.graceful.timeout.ms": "50"})
		outage := r.refuse(kmsg.Produce, "t", kerr.NotEnoughReplicas)
		r.source.feed("a", numbered(0, 3)...)
		r.start().until("Kafka has refused", func() bool { return outage.Hits() > 0 })
		r.stop()
		if s := r.Stats(); s.Undelivered != 3 || r.offsets.get("a") != 0 {
			t.Errorf("the offset is %d, stats: %+v", r.offsets.get("a"), s)
		}
	})
}

func TestFencedTaskEndsWithoutFencingBack(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{}, exactlyOnce)
	r.source.feed("a", numbered(0, 2)...)
	r.start().untilDone(2)
	client, err := cluster.NewClient(r.options.Spec.Admin, r.options.Log)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := producer.Fence(t.Context(), client, r.sourceOptions.TransactionalID); err != nil {
		t.Fatal(err)
	}
	inits := r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Observe: true, Count: -1})
	r.source.feed("a", numbered(2, 4)...)
	if err := r.result(); !errors.Is(err, kafka.ErrFenced) || inits.Hits() != 0 {
		t.Errorf("Run: %v, after %d new starts", err, inits.Hits())
	}
	r.wantValues("t", "0", "1")
}

func TestExpiredTransactionIsRetriedOnlyForTheOwner(t *testing.T) {
	for name, stillOwner := range map[string]bool{"owner": true, "zombie": false} {
		t.Run(name, func(t *testing.T) {
			r := onBroker(t, standin.KafkaOptions{}, exactlyOnce, properties{"producer.override.transaction.timeout.ms": "1000"})
			var replaced atomic.Bool
			r.sourceOptions.CheckOwner = func(context.Context) error {
				if replaced.Load() {
					return errors.New("the task has moved")
				}
				return nil
			}
			outage := r.refuse(kmsg.Produce, "t", kerr.NotEnoughReplicas)
			r.source.feed("a", numbered(0, 3)...)
			r.start().until("Kafka has refused", func() bool { return outage.Hits() > 0 })
			replaced.Store(!stillOwner)
			inits := r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Observe: true, Count: -1})
			r.until("the broker has aborted", func() bool { return r.broker.PartitionInfo("t", 0).HighWatermark > 0 })
			outage.Remove()
			if !stillOwner {
				if err := r.wantFailure("the task has moved"); !errors.Is(err, kafka.ErrFenced) || inits.Hits() != 0 {
					t.Errorf("Run: %v, after %d new starts", err, inits.Hits())
				}
				return
			}
			r.untilStored("a", 3)
			r.untilHealthy(false)
			r.stop()
			r.wantValues("t", "0", "1", "2")
		})
	}
}
