package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
)

var errDown = connect.Retriable(errors.New("the destination is down"))

// unless writes every record but the one with that value, which gets the result while failing holds.
func unless(value string, failing *atomic.Bool, result connect.Result, err error) func(*connect.SinkRecord) (connect.Result, error) {
	return func(r *connect.SinkRecord) (connect.Result, error) {
		if text(r) == value && (failing == nil || failing.Load()) {
			return result, err
		}
		return connect.Written, nil
	}
}

func yes() *atomic.Bool {
	var flag atomic.Bool
	flag.Store(true)
	return &flag
}

func TestRecordsArriveInOrderAndARestartGoesOnFromTheCommit(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a", "b", "c")
	r := b.start(new(script), "worker.offset.flush.interval.ms=600000", "consumer.override.max.poll.records=2")
	b.await("a b c", r.inOrder)
	r.stop()
	b.await("Open Assigned Put Revoked Close", r.called)
	b.write(0, "d")
	r = b.start(new(script))
	b.await("d", r.inOrder)
	b.await("map[log-0:4]", b.committed)
	b.await("0", r.lag)
}

func TestManyRecordsAreCommittedWithoutWaitingForTheInterval(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, slices.Repeat([]string{"a"}, commitEvery)...)
	b.start(new(script), rareCommits)
	b.await("map[log-0:10000]", b.committed)
}

func TestAnOffsetWaitsForEveryRecordBeforeIt(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a", "b", "c")
	s, release := new(script), make(chan struct{})
	s.put = func(_ context.Context, records []connect.SinkRecord, done func()) error {
		go func() {
			if text(&records[0]) == "b" {
				<-release
			}
			s.finish(records)
			done()
		}()
		return nil
	}
	r := b.start(s, "consumer.override.max.poll.records=1")
	b.await("a c", r.sorted)
	b.await("map[log-0:1]", b.committed)
	b.await("2", r.lag)
	close(release)
	b.await("map[log-0:3]", b.committed)
}

// Java dropped a record whose retries ran out, and never committed a batch that it had put again.
func TestARecordIsOfferedAgainWithoutEndAndThenCommitted(t *testing.T) {
	for name, result := range map[string]struct {
		result connect.Result
		err    error
	}{"retriable": {connect.Unknown, errDown}, "forgotten": {}, "an outage called a refusal": {connect.Refused, errDown}} {
		t.Run(name, func(t *testing.T) {
			b, failing := newBench(t, 1), yes()
			b.write(0, "a", "b", "c")
			r := b.start(&script{decide: unless("b", failing, result.result, result.err)},
				"errors.tolerance=all", "errors.retry.timeout=1", "errors.deadletterqueue.topic.name=dead")
			r.awaitText(r.trouble, "offset 1 of log-0")
			b.Until("retries", func() bool { return r.Stats().Retries >= 3 })
			b.await("map[log-0:1]", b.committed)
			b.await("sink", r.HeldUpBy)
			failing.Store(false)
			b.await("map[log-0:3]", b.committed)
			b.await("a c b", r.inOrder)
			b.await("<nil>", r.trouble)
			if stats := r.Stats(); stats.DeadLetters != 0 || stats.Written != 3 {
				t.Errorf("%+v", stats)
			}
		})
	}
}

func TestASinkThatFinishesInsidePutKeepsItsOrderThroughRetries(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a", "b", "c", "d")
	s, calls := new(script), 0
	s.put = func(_ context.Context, records []connect.SinkRecord, done func()) error {
		if calls++; calls%2 == 0 {
			return errDown
		}
		s.finish(records)
		done()
		return nil
	}
	r := b.start(s, "consumer.override.max.poll.records=1")
	b.await("map[log-0:4]", b.committed)
	b.await("a b c d", r.inOrder)
}

func TestAFailedTaskCommitsUpToItsFault(t *testing.T) {
	for name, c := range map[string]struct {
		sink     *script
		settings []string
		words    []string
	}{
		"sink's error": {sink: &script{decide: unless(`"b`, nil, connect.Unsent, errors.New("no such table"))}, words: []string{"offset 1 of log-0", "no such table"}},
		"refused":      {sink: &script{decide: unless(`"b`, nil, connect.Refused, errors.New("too long"))}, words: []string{"offset 1 in partition 0", "too long"}},
		"converter": {
			sink: new(script), settings: []string{"value.converter=JsonConverter", "value.converter.schemas.enable=false"},
			words: []string{"offset 1 in partition 0", "value.converter"},
		},
		"panic": {
			sink: &script{decide: func(r *connect.SinkRecord) (connect.Result, error) {
				if r.Offset == 1 {
					panic("a bug")
				}
				return connect.Written, nil
			}},
			words: []string{"panic in Put: a bug"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 1)
			b.write(0, `"a"`, `"b`, `"c"`)
			b.start(c.sink, append(c.settings, rareCommits, "consumer.override.max.poll.records=1")...).failsWith(c.words...)
			b.await("map[log-0:1]", b.committed)
		})
	}
}

// Java's sinks have committed under the routed name, and left endless lag behind filtered records.
func TestRoutedAndFilteredRecordsAreCommittedWhereTheyWereRead(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a")
	b.Must(b.producer.ProduceSync(b.Ctx, &kgo.Record{Topic: "log"}, &kgo.Record{Topic: "log"}).FirstErr())
	var seen atomic.Value
	r := b.start(&script{decide: func(r *connect.SinkRecord) (connect.Result, error) {
		seen.Store(fmt.Sprint(r.Topic, r.Origin, r.Offset))
		return connect.Written, nil
	}}, "transforms=route,drop", "transforms.route.type=RegexRouter", "transforms.route.regex=.*", "transforms.route.replacement=routed",
		"transforms.drop.type=Filter", "transforms.drop.predicate=p", "predicates=p", "predicates.p.type=RecordIsTombstone")
	b.await("map[log-0:3]", b.committed)
	b.await("0", r.lag)
	b.await("routed{log 0} 0 [log] 2", func() string {
		return r.locked(func() string { return fmt.Sprint(seen.Load(), " ", r.active) }) + fmt.Sprint(" ", r.Stats().Filtered)
	})
}

func TestADeadLetterHasTheConsumedRecordAndJavasHeaders(t *testing.T) {
	b := newBench(t, 1)
	at := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	b.Must(b.producer.ProduceSync(b.Ctx,
		&kgo.Record{Topic: "log", Key: []byte("k"), Value: []byte("{"), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}}},
		&kgo.Record{Topic: "log", Value: []byte(`"refused"`)}, &kgo.Record{Topic: "log", Value: []byte(`"good"`)}).FirstErr())
	r := b.start(&script{decide: unless("refused", nil, connect.Refused, errors.New("too long"))}, "errors.tolerance=all",
		"errors.deadletterqueue.topic.name=dead", "value.converter=JsonConverter", "value.converter.schemas.enable=false")
	b.await("map[log-0:3]", b.committed)
	b.await("good", r.inOrder)
	letters := b.read("dead", 2)
	if l := letters[0]; string(l.Key) != "k" || string(l.Value) != "{" || !l.Timestamp.Equal(at) {
		t.Errorf("the letter is %+v", l)
	}
	for i, wants := range [][]string{
		{"h=\xff", "topic=log", "partition=0", "offset=0", "connector.name=c", "task.id=0", "stage=VALUE_CONVERTER", "class.name=org.apache.kafka.connect.json.JsonConverter"},
		{
			"offset=1", "stage=TASK_PUT", "class.name=org.apache.kafka.connect.sink.SinkTask", "exception.message=too long",
			"exception.class.name=org.apache.kafka.connect.errors.DataException", "exception.stacktrace=org.apache.kafka.connect.errors.DataException: too long",
		},
	} {
		got := "\n"
		for _, h := range letters[i].Headers {
			got += strings.TrimPrefix(h.Key, "__connect.errors.") + "=" + string(h.Value) + "\n"
		}
		for _, want := range wants {
			if !strings.Contains(got, "\n"+want+"\n") {
				t.Errorf("letter %d lacks %q: %s", i, want, got)
			}
		}
	}
}

func TestAnOffsetWaitsForItsDeadLetter(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a")
	r := b.start(&script{decide: unless("b", nil, connect.Refused, errors.New("bad"))}, "errors.tolerance=all", "errors.deadletterqueue.topic.name=dead")
	b.await("map[log-0:1]", b.committed)
	r.SetPaused(true)
	b.await("true", r.paused)
	b.write(0, "b", "c")
	b.Fault(kmsg.Produce, kerr.TopicAuthorizationFailed, -1)
	r.SetPaused(false)
	r.failsWith(`dead-letter topic "dead"`, "offset 1 of log-0", "bad")
	b.await("map[log-0:1]", b.committed)
}

// flaky is a converter whose registry is down for one value.
type flaky struct {
	connect.Converter
	down *atomic.Bool
}

func (flaky) Declare(*connect.Config) {}

func (f flaky) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	if string(b) == "b" && f.down.Load() {
		return connect.Data{}, errDown
	}
	return connect.Bytes(b), nil
}

func TestAConvertersOutageDivertsNothing(t *testing.T) {
	b, down := newBench(t, 1), yes()
	b.plugins.Converters = []connect.ConverterPlugin{{Class: "Flaky", New: func() connect.Converter { return flaky{down: down} }}}
	b.write(0, "a", "b", "c")
	r := b.start(new(script), "value.converter=Flaky", "errors.tolerance=all")
	r.awaitText(r.trouble, "the destination is down")
	b.await("map[log-0:1]", b.committed)
	r.SetPaused(true)
	b.await("true", r.paused)
	down.Store(false)
	r.SetPaused(false)
	b.await("a b c", r.inOrder)
}

func TestWhatIsPutAheadIsBounded(t *testing.T) {
	b := newBench(t, 1)
	for range 24 {
		b.write(0, strings.Repeat("x", 900<<10))
	}
	var held atomic.Int64
	r := b.start(&script{put: func(ctx context.Context, records []connect.SinkRecord, done func()) error {
		held.Add(int64(len(records)))
		context.AfterFunc(ctx, done)
		return nil
	}})
	b.Until("the budget to be used", func() bool { return r.Stats().ActiveBytes >= mostInFlight.Bytes })
	r.stop()
	if held.Load() > 20 {
		t.Errorf("the sink was given %d records of 900 KiB", held.Load())
	}
	b.await("map[log-0:0]", b.committed)
}

func TestOnlyWhatPreCommitAllowsIsCommitted(t *testing.T) {
	b := newBench(t, 2)
	b.write(0, "a", "b")
	b.write(1, "c")
	r := b.start(&script{preCommit: func(offsets map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) {
		return map[connect.TopicPartition]int64{{Topic: "log"}: 1, {Topic: "log", Partition: 1}: 99, {Topic: "other"}: 0}, nil
	}})
	b.await("a b c", r.sorted)
	r.stop()
	b.await("map[log-0:1]", b.committed)
	// Java has asked a sink what to commit after stopping it.
	if calls := r.called(); !strings.HasSuffix(calls, "PreCommit Revoked Close") {
		t.Errorf("the calls were %s", calls)
	}
}
