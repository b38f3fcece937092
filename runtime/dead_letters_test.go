package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

// shelf is where the sinks of one test put their records.
type shelf struct {
	mu      sync.Mutex
	records []string
	// before may give a record another result than Written.
	before atomic.Pointer[func(*connect.SinkRecord)]
}

func (s *shelf) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(s.records)), "; ")
}

func (s *shelf) plugin() connect.Plugin {
	return connect.Plugin{Class: "test.ShelfSink", NewSink: func() connect.Sink { return &shelfSink{shelf: s} }}
}

// shelfSink refuses the values that start with its setting "refuse".
type shelfSink struct {
	*shelf
	refuse, kind string
	env          connect.Env
}

func (s *shelfSink) Declare(c *connect.Config) {
	c.String(&s.refuse, "refuse", "A prefix.")
	c.String(&s.kind, "kind", "Which optional interfaces it has.")
}

func (s *shelfSink) Open(_ context.Context, env connect.Env) (connect.SinkTask, error) {
	if s.env = env; s.kind != "" {
		return statefulSink{s}, nil
	}
	return s, nil
}

func (*shelfSink) Close(context.Context) error { return nil }

func (s *shelfSink) Put(_ context.Context, records []connect.SinkRecord, done func()) error {
	defer done()
	for i := range records {
		r := &records[i]
		if r.Result = connect.Written; s.refuse != "" && strings.HasPrefix(string(r.Value.Raw), s.refuse) {
			r.Result, r.Err = connect.Refused, errors.New("no "+s.refuse)
		} else if before := s.before.Load(); before != nil {
			(*before)(r)
		}
		if r.Result == connect.Written {
			s.mu.Lock()
			s.records = append(s.records, fmt.Sprintf("%s %s-%d@%d %s, %d headers", s.env.Connector, r.Topic, r.Partition, r.Offset, r.Value.Raw, len(r.Headers)))
			s.mu.Unlock()
		}
	}
	return nil
}

type statefulSink struct{ *shelfSink }

func (statefulSink) Revoked(context.Context, []connect.TopicPartition) error { return nil }

func (s statefulSink) Assigned(_ context.Context, partitions []connect.TopicPartition) error {
	if s.kind == "seeks" {
		s.env.Consumer.Seek(map[connect.TopicPartition]int64{partitions[0]: 1})
	}
	return nil
}

func (s statefulSink) PreCommit(_ context.Context, offsets map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) {
	switch s.kind {
	case "forgets":
		return nil, nil
	case "rewinds":
		s.env.Consumer.Seek(map[connect.TopicPartition]int64{{Topic: "t"}: 0})
	case "fails":
		s.env.Fail(errors.New("the write was lost"))
	}
	return offsets, nil
}

func tolerant(class string, more ...string) map[string]string {
	config := map[string]string{"connector.class": class, "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"}
	for pair := range slices.Chunk(more, 2) {
		config[pair[0]] = pair[1]
	}
	return config
}

func shelving(more ...string) map[string]string {
	return tolerant("ShelfSink", append(more, "topics", "t", "consumer.override.heartbeat.interval.ms", "50")...)
}

func (w *worker) mend(name string, config map[string]string) {
	w.t.Helper()
	_, _, err := w.PutConfig(w.t.Context(), name, config)
	check(w.t, err)
}

// waitLetters waits for the listed letters, each as "value: cause".
func (w *worker) waitLetters(name string, want ...string) {
	w.t.Helper()
	waitFor(w.t, strings.Join(want, "; "), func() string {
		var got []string
		for _, l := range must(w.DeadLetters(w.t.Context(), name, "", 100)).Letters {
			got = append(got, *l.Record.Value.Text+": "+l.Cause)
		}
		return strings.Join(got, "; ")
	})
}

func (w *worker) wantReplay(name string, delivered, failed int) runtime.Replay {
	w.t.Helper()
	got, err := w.ReplayDeadLetters(w.t.Context(), name, "")
	if err != nil || got.Delivered != delivered || got.Failed != failed || got.Until != "" {
		w.t.Fatalf("got %+v, %v; want %d delivered and %d failed", got, err, delivered, failed)
	}
	return got
}

// startShelving has the sink "a" refuse the values, which start with "bad".
func startShelving(t *testing.T, values ...string) (*bench, *worker, *shelf) {
	b, s := newBench(t), new(shelf)
	w := b.start(nil, s.plugin())
	must(b.admin.CreateTopic(t.Context(), 1, 1, nil, "t"))
	var letters []string
	for _, value := range values {
		check(t, b.client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "own"}}}).FirstErr())
		letters = append(letters, value+": no bad")
	}
	w.create("a", shelving("refuse", "bad"))
	w.waitLetters("a", letters...)
	w.waitOffsets("a", fmt.Sprintf("[{map[kafka_partition:0 kafka_topic:t] map[kafka_offset:%d]}]", len(values)))
	return b, w, s
}

func TestASinksLetterIsReplayedOnceAndOnlyToThatSink(t *testing.T) {
	b, w, s := startShelving(t, "bad1", "bad2")
	w.create("b", shelving("refuse", "bad"))
	w.waitLetters("b", "bad1: no bad", "bad2: no bad")
	b.write("dead", "k", "nobody's")

	w.mend("a", shelving("refuse", "bad2"))
	if got := w.wantReplay("a", 1, 1); got.Unowned != 1 || got.Failures[0].Offset != 1 {
		t.Errorf("got %+v", got)
	}
	w.waitLetters("a", "bad2: no bad2")
	w.mend("a", shelving("errors.tolerance", "none"))
	w.wantReplay("a", 1, 0)
	w.wantReplay("a", 0, 0)

	check(t, w.stop())
	w = b.start(nil, s.plugin())
	w.wantReplay("a", 0, 0)
	w.waitLetters("a")
	w.waitLetters("b", "bad1: no bad", "bad2: no bad")
	if want := "a t-0@0 bad1, 1 headers; a t-0@1 bad2, 1 headers"; s.String() != want || b.count("t") != 2 {
		t.Errorf("the topic has %d records, and the sinks got %s", b.count("t"), s)
	}
}

func TestAnOutageInABatchLosesAndRepeatsNothing(t *testing.T) {
	_, w, s := startShelving(t, "bad1", "bad2", "bad3")
	w.mend("a", shelving())
	s.before.Store(new(func(r *connect.SinkRecord) {
		if r.Offset == 1 {
			r.Result, r.Err = connect.Refused, connect.Retriable(errors.New("it is down"))
		}
	}))
	for _, progress := range []string{"after 2 delivered", "after 0 delivered"} {
		_, err := w.ReplayDeadLetters(t.Context(), "a", "")
		wantText(t, fmt.Sprint(err), progress, "it is down")
		w.waitLetters("a", "bad2: no bad")
	}
	s.before.Store(nil)
	w.wantReplay("a", 1, 0)
	if w.waitLetters("a"); strings.Count(s.String(), "bad") != 3 {
		t.Errorf("the sink got %s", s)
	}
}

func TestAReplayIsAloneAndOutlastsItsCaller(t *testing.T) {
	_, w, s := startShelving(t, "bad1")
	w.mend("a", shelving())
	ctx, cancel := context.WithCancel(t.Context())
	s.before.Store(new(func(*connect.SinkRecord) {
		_, err := w.ReplayDeadLetters(t.Context(), "a", "")
		wantCode(t, err, 409)
		cancel()
	}))
	must(w.ReplayDeadLetters(ctx, "a", ""))
	w.wantReplay("a", 0, 0)
}

func TestSinksThatKeepStateAreReplayedOnlyWhenThatIsSafe(t *testing.T) {
	_, w, _ := startShelving(t, "bad1")
	for _, c := range []struct{ kind, want string }{
		{"watches", "stop it first"}, {"seeks", "offsets of its own"}, {"forgets", "durable"}, {"rewinds", "offsets of its own"}, {"fails", "was lost"},
	} {
		w.mend("a", shelving("kind", c.kind))
		_, err := w.ReplayDeadLetters(t.Context(), "a", "")
		wantText(t, fmt.Sprint(err), c.want)
		w.waitLetters("a", "bad1: no bad")
		check(t, w.Stop(t.Context(), "a"))
		w.waitStates("a", "STOPPED")
	}
	w.mend("a", shelving("kind", "watches"))
	w.wantReplay("a", 1, 0)
}

func TestLettersArePagedAndATopicMadeAnewStartsOver(t *testing.T) {
	b, w, _ := startShelving(t, "bad1", "bad2", "bad3")
	ctx := t.Context()
	first := must(w.DeadLetters(ctx, "a", "", 2))
	second := must(w.DeadLetters(ctx, "a", first.Next, 2))
	if len(first.Letters) != 2 || len(second.Letters) != 1 || second.Next != "" || second.Letters[0].Origin != "offset 2 of t-0" {
		t.Errorf("got %+v and %+v", first, second)
	}
	_, err := w.DeadLetters(ctx, "a", "0:-1", 2)
	wantCode(t, err, 400)
	if got := must(w.ReplayDeadLetters(ctx, "a", "0:2")); got.Failed != 2 {
		t.Errorf("up to offset 2, got %+v", got)
	}
	w.waitLetters("a", "bad3: no bad", "bad1: no bad", "bad2: no bad")

	must(b.admin.DeleteTopic(ctx, "dead"))
	w.waitLetters("a")
	for _, value := range []string{"bad4", "bad5", "bad6"} {
		b.write("t", "k", value)
	}
	w.waitLetters("a", "bad4: no bad", "bad5: no bad", "bad6: no bad")
}

// plannedSink needs what a Java sink does: its planned settings, a Stop, and the consumed
// bytes, with which it refuses the value that its plan names.
type plannedSink struct {
	shelfSink
	live   *atomic.Int32
	called bool
}

func (s *plannedSink) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	s.called = true
	s.live.Add(1)
	return []map[string]string{{"planned": "bad2"}}, nil
}

func (s *plannedSink) Open(_ context.Context, env connect.Env) (connect.SinkTask, error) {
	s.env, s.called = env, true
	s.live.Add(1)
	return s, nil
}

func (s *plannedSink) Stop(context.Context) error {
	if s.called {
		s.live.Add(-1)
	}
	return nil
}

func (s *plannedSink) Put(ctx context.Context, records []connect.SinkRecord, done func()) error {
	for i := range records {
		r := records[i].Consumed.Record()
		if r.Topic, r.Partition = records[i].Origin.Topic, records[i].Origin.Partition; string(r.Value.Raw) == s.env.TaskSettings["planned"] {
			if err := s.env.Consumer.Refuse(ctx, r, errors.New("reported")); err != nil {
				return err
			}
		}
	}
	return s.shelfSink.Put(ctx, records, done)
}

func TestAReplayPlansAndStopsASinkThatNeedsIt(t *testing.T) {
	b, w, s := startShelving(t, "bad1", "bad2")
	check(t, w.Stop(t.Context(), "a"))
	check(t, w.stop())
	twin := &kgo.Record{Topic: "dead", Value: []byte("bad2")} // as when a task dies before it commits
	for pair := range slices.Chunk([]string{"topic", "t", "partition", "0", "offset", "1", "connector.name", "a", "exception.message", "no bad"}, 2) {
		twin.Headers = append(twin.Headers, kgo.RecordHeader{Key: "__connect.errors." + pair[0], Value: []byte(pair[1])})
	}
	check(t, b.client.ProduceSync(t.Context(), twin).FirstErr())
	live := new(atomic.Int32)
	w = b.start(nil, connect.Plugin{Class: "test.ShelfSink", ExactTaskSettings: true, NewSink: func() connect.Sink {
		return &plannedSink{shelfSink: shelfSink{shelf: s}, live: live}
	}})
	w.mend("a", shelving())
	w.wantReplay("a", 1, 2)
	if w.waitLetters("a", "bad2: reported", "bad2: reported"); live.Load() != 0 {
		t.Errorf("%d sinks were not stopped", live.Load())
	}
}

// feed is a source of the records that a test sends it.
type feed chan connect.Record

func (f feed) plugin() connect.Plugin {
	return connect.Plugin{Class: "test.FeedSource", New: func() connect.Source { return f }}
}

func (feed) Declare(*connect.Config)                                         {}
func (f feed) Open(context.Context, connect.Env) (connect.SourceTask, error) { return f, nil }
func (feed) Settle([]connect.Outcome)                                        {}
func (feed) Close(context.Context) error                                     { return nil }

func (feed) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	return []map[string]string{{}}, nil
}

func (f feed) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	select {
	case dst[0] = <-f:
		return 1, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// describeAll returns all that Kafka keeps of each record of a topic, but its offset.
func (b *bench) describeAll(topic string) (all []string) {
	reader := must(kgo.NewClient(kgo.SeedBrokers(b.kafka.Addr()), kgo.ConsumeTopics(topic)))
	defer reader.Close()
	for n := int(b.count(topic)); len(all) < n; {
		fetches := reader.PollFetches(b.t.Context())
		check(b.t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			all = append(all, fmt.Sprintf("%d %d %s %s %s", r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
		})
	}
	slices.Sort(all)
	return all
}

func TestASourcesLetterArrivesAsItsRecordWouldHave(t *testing.T) {
	b, f, ctx := newBench(t), make(feed), t.Context()
	w := b.start(nil, f.plugin())
	must(b.admin.CreateTopics(ctx, 8, 1, nil, "to-replayed", "to-direct"))
	row := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: "id", Schema: &connect.Schema{Type: connect.TypeInt32}}}}
	send := func(topic string) {
		for i := range int32(6) {
			f <- connect.Record{
				Topic: topic, Partition: 7, HasPartition: i == 0, Time: time.UnixMilli(1e12), Key: connect.Text(fmt.Sprint("key", i)),
				Value:   connect.Data{Schema: row, Value: &connect.Struct{Schema: row, Values: []any{i}}},
				Headers: []connect.Header{{Name: "own", Value: connect.Text("h")}},
			}
		}
	}
	broken := tolerant("FeedSource", "key.converter", "JsonConverter", "value.converter", "ByteArrayConverter", "transforms", "route",
		"transforms.route.type", "org.apache.kafka.connect.transforms.RegexRouter", "transforms.route.regex", "(.*)", "transforms.route.replacement", "to-$1")
	w.create("a", broken)
	send("replayed")
	f <- connect.Record{Topic: "replayed", Value: connect.Text("junk"), Fault: errors.New("not Avro")}
	b.waitCount("dead", 7)
	w.wantReplay("a", 0, 7)

	check(t, w.Delete(ctx, "a"))
	check(t, w.stop())
	w = b.start(nil, f.plugin())
	mended := maps.Clone(broken)
	mended["value.converter"] = "JsonConverter"
	w.create("a", mended)
	wantText(t, w.wantReplay("a", 6, 1).Failures[0].Cause, "connector itself")
	w.wantReplay("a", 0, 1)
	w.waitLetters("a", "junk: not Avro")
	send("direct")
	b.waitCount("to-direct", 6)
	if got, want := b.describeAll("to-replayed"), b.describeAll("to-direct"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	// An older release named only the topic after the transforms.
	old := func(partition string) *kgo.Record {
		r := &kgo.Record{Topic: "dead", Value: []byte("old")}
		for pair := range slices.Chunk([]string{"topic", "to-replayed", "partition", partition, "connector.name", "a", "stage", "KAFKA_PRODUCE"}, 2) {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: "__connect.errors." + pair[0], Value: []byte(pair[1])})
		}
		return r
	}
	check(t, b.client.ProduceSync(ctx, old("1"), old("8")).FirstErr())
	wantText(t, w.wantReplay("a", 1, 2).Failures[1].Cause, "partition 8")
	b.waitCount("to-replayed", 7)
}
