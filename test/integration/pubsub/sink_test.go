//go:build integration

package pubsub

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// roundTrip is a pipeline whose Pub/Sub topic is fed by a sink, from the Kafka topic input.
type roundTrip struct {
	*pipeline
	input, sink string
}

func newRoundTrip(t *testing.T, worker settings) roundTrip {
	t.Helper()
	r := roundTrip{newPipeline(t, kafka.DirectBootstrap(), worker), rig.Name("input"), rig.Name("publish")}
	rig.Check(t, kafka.CreateTopic(r.input, 3, nil))
	rig.Check(t, emulator.CreateSubscription(r.topic, r.topic, rig.Ordered))
	return r
}

func (r roundTrip) sinkConfig(more settings) settings {
	return merged(settings{
		"connector.class": "PubSubSinkConnector", "project": rig.Project, "pubsub.topic": r.topic, "topics": r.input,
		"id.attribute": "position", "timestamp.attribute": "at",
	}, more)
}

var restoring = settings{"restore.records": "true", "id.attribute": "position", "timestamp.attribute": "at"}

// exactly prints all that must survive the trip, and tells null from empty.
func exactly(records []*kgo.Record) (lines []string) {
	for _, r := range records {
		line := fmt.Sprintf("%d %#v %#v", r.Timestamp.UnixMilli(), r.Key, r.Value)
		for _, h := range r.Headers {
			line += fmt.Sprintf(" %q=%#v", h.Key, h.Value)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func expectSame(t *testing.T, got, want []*kgo.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
	wanted := exactly(want)
	for i, line := range exactly(got) {
		if line != wanted[i] {
			t.Fatalf("got  %.500s\nwant %.500s", line, wanted[i])
		}
	}
}

func TestAwkwardRecordsComeBackUnchangedOrAreRefused(t *testing.T) {
	t.Parallel()
	// The worker's converters would damage every one of these records.
	const json = "org.apache.kafka.connect.json.JsonConverter"
	r := newRoundTrip(t, settings{"key.converter": json, "value.converter": json})
	contents := [][]byte{nil, {}, []byte("zoë"), []byte("007"), {0, 0xff, 0x80}}
	headerSets := [][]kgo.RecordHeader{
		nil,
		{{Key: "a", Value: []byte("007")}, {Key: "b", Value: []byte{}}},
		{{Key: "z", Value: []byte("1")}, {Key: "a", Value: []byte{0xff, 0}}, {Key: "z", Value: []byte("2")}, {Key: "null"}},
		{{Key: "key", Value: []byte("1")}, {Key: "position", Value: []byte("2")}, {Key: "google", Value: []byte("3")}, {Key: "", Value: []byte("4")}},
	}
	var good, bad []*kgo.Record
	start := time.Now().Add(-time.Hour)
	add := func(to *[]*kgo.Record, key, value []byte, headers []kgo.RecordHeader) {
		n := len(good) + len(bad)
		*to = append(*to, &kgo.Record{
			Topic: r.input, Partition: int32(n % 3), Key: key, Value: value, Headers: headers, Timestamp: start.Add(time.Duration(n) * time.Second),
		})
	}
	long := bytes.Repeat([]byte("x"), 1025)
	add(&bad, long, []byte("a long key"), nil)
	add(&bad, nil, []byte("a long header"), []kgo.RecordHeader{{Key: "h", Value: long}})
	add(&bad, nil, []byte("many headers"), slices.Repeat([]kgo.RecordHeader{{Key: "h", Value: []byte("v")}}, 101))
	for _, key := range contents {
		for _, value := range contents {
			for _, headers := range headerSets {
				add(&good, key, value, headers)
			}
		}
	}
	add(&good, long[:1024], bytes.Repeat([]byte{0xfe}, 900_000), nil)
	rig.Check(t, kafka.Produce(slices.Concat(bad, good)...))

	dead := r.input + "-dead"
	rig.Check(t, r.CreateConnector(r.sink, r.sinkConfig(settings{
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": dead, "errors.deadletterqueue.topic.replication.factor": "1",
		"errors.deadletterqueue.context.headers.enable": "false",
	})))
	r.create(restoring)
	letters, err := kafka.WaitRecords(dead, len(bad), rig.ReadCommitted)
	rig.Check(t, err)
	expectSame(t, letters, bad)
	_, err = kafka.WaitRecords(r.topic, len(good), rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, emulator.WaitEmpty(r.topic))
	expectSame(t, r.read(), good)
}

func TestEachRecordComesBackOnceAcrossKillsOfTheSink(t *testing.T) {
	t.Parallel()
	r := newRoundTrip(t, settings{"exactly.once.source.support": "enabled"})
	r.create(merged(restoring, settings{"exactly.once.support": "required"}))
	sinkWorker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.DirectBootstrap(), Env: []string{emulator.Env()},
		Properties: settings{
			"session.timeout.ms": "6000", "heartbeat.interval.ms": "1000",
			"consumer.session.timeout.ms": "6000", "consumer.heartbeat.interval.ms": "1000",
			"offset.flush.interval.ms": "600000", // so that each kill leaves records to publish again
		},
	})
	rig.Check(t, sinkWorker.CreateConnector(r.sink, r.sinkConfig(settings{"ordering.key": "key"})))

	const keys, round = 5, 200
	var sent []*kgo.Record
	for kills := 0; ; kills++ {
		for range round {
			n := len(sent)
			sent = append(sent, &kgo.Record{
				Topic: r.input, Partition: int32(n % keys % 3), Key: []byte{0xff, byte(n % keys)}, Value: []byte(strconv.Itoa(n)),
			})
		}
		rig.Check(t, kafka.Produce(sent[len(sent)-round:]...))
		if kills == 2 {
			break
		}
		// Some of this round is published, and the rest may be on its way.
		r.await("this round's first record", func() bool { return len(r.read()) > len(sent)-round })
		sinkWorker.Kill()
		rig.Check(t, sinkWorker.Restart())
	}
	_, err := kafka.WaitRecords(r.topic, len(sent), rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, sinkWorker.Expect(http.StatusNoContent, http.MethodPut, "/connectors/"+r.sink+"/stop", nil))
	ends, err := kafka.EndOffsets(r.input, rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, kafka.WaitGroupOffsets("connect-"+r.sink, r.input, ends))
	rig.Check(t, emulator.WaitEmpty(r.topic))

	back, next := r.read(), [keys]int{0, 1, 2, 3, 4}
	expectSame(t, back, sent)
	for _, record := range back {
		if n := number(t, record.Value); n != next[n%keys] {
			t.Fatalf("record %d came before %d, of the same key", n, next[n%keys])
		}
		next[record.Key[1]] += keys
	}
	if r.metric("redeliveries_suppressed_total") == 0 {
		t.Error("no record was published twice, so the kills proved nothing")
	}
}

func TestGoogleSinkTakesTheWorkersConverters(t *testing.T) {
	t.Parallel()
	r := newRoundTrip(t, settings{
		"key.converter": "org.apache.kafka.connect.storage.StringConverter", "value.converter": "org.apache.kafka.connect.json.JsonConverter",
	})
	const value = `{"schema":{"type":"struct","fields":[{"field":"cps_message_body","type":"string"},{"field":"n","type":"int32"}]},` +
		`"payload":{"cps_message_body":"hi","n":7}}`
	rig.Check(t, kafka.Produce(
		&kgo.Record{Topic: r.input}, // skipped
		&kgo.Record{
			Topic: r.input, Key: []byte("u7"), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "site", Value: []byte("a")}},
		},
		&kgo.Record{Topic: r.input, Key: []byte(strings.Repeat("k", 1025))},
	))
	config := settings{
		"connector.class": "com.google.pubsub.kafka.sink.CloudPubSubSinkConnector", "cps.project": rig.Project, "cps.topic": r.topic,
		"topics": r.input, "headers.publish": "true", "orderingKeySource": "partition", "enableCompression": "true", "compressionBytesThreshold": "1",
	}
	rig.Check(t, r.CreateConnector(r.sink, config))
	_, err := r.WaitStatus(r.sink, func(s rig.Status) bool {
		return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" && strings.Contains(s.Tasks[0].Trace, "1025 bytes")
	})
	rig.Check(t, err)
	rig.Eventually(t, time.Minute, func() error {
		offsets, err := kafka.GroupOffsets("connect-"+r.sink, r.input)
		if err == nil && offsets[0] != 2 {
			err = fmt.Errorf("the group is at %v, not at the refused record", offsets)
		}
		return err
	})
	messages, err := emulator.Unacked(r.topic)
	if rig.Check(t, err); len(messages) != 1 {
		t.Fatalf("%d messages were published", len(messages))
	}
	got := fmt.Sprintf("%s %v %s", messages[0].Data, messages[0].Attributes, messages[0].OrderingKey)
	if want := "hi map[key:u7 n:7 site:a] 0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
