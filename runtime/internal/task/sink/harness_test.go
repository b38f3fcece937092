package sink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// bench is a stand-in cluster with the topic "log", and a producer.
type bench struct {
	*kafkatest.Rig
	producer *kgo.Client
	plugins  catalog.Plugins
}

func newBench(t *testing.T, partitions int32) *bench {
	t.Parallel()
	b := &bench{Rig: kafkatest.New(t, standin.KafkaOptions{Brokers: 2, NoAutoCreate: true})}
	b.create("log", partitions)
	b.producer = b.Producer()
	return b
}

func (b *bench) create(topic string, partitions int32) {
	b.Helper()
	_, err := admin.CreateTopic(b.Ctx, b.Client, admin.TopicSpec{Name: topic, Partitions: partitions, Replication: 1})
	b.Must(err)
}

func (b *bench) deleteLog() {
	b.Helper()
	deletion := kmsg.NewPtrDeleteTopicsRequest()
	deletion.TopicNames, deletion.Topics = []string{"log"}, []kmsg.DeleteTopicsRequestTopic{{Topic: new("log")}}
	_, err := deletion.RequestWith(b.Ctx, b.producer)
	b.Must(err)
}

// write puts values in one partition, as one batch.
func (b *bench) write(partition int32, values ...string) {
	b.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: "log", Partition: partition, Value: []byte(value)})
	}
	b.Must(b.producer.ProduceSync(b.Ctx, records...).FirstErr())
}

func (b *bench) committed() string {
	offsets, err := admin.GroupOffsets(b.Ctx, b.Client, "connect-c")
	b.Must(err)
	return fmt.Sprint(offsets)
}

func (b *bench) await(want string, got func() string) {
	b.Helper()
	for deadline := time.Now().Add(30 * time.Second); got() != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("got %q, want %q", got(), want)
		}
	}
}

func (b *bench) read(topic string, count int) (records []*kgo.Record) {
	b.Helper()
	reader, err := kgo.NewClient(kgo.SeedBrokers(b.Kafka.Addr()), kgo.ConsumeTopics(topic))
	b.Must(err)
	defer reader.Close()
	for len(records) < count {
		fetches := reader.PollFetches(b.Ctx)
		b.Must(b.Ctx.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// script is a sink that notes its calls. Unless put is set, it writes what decide lets it.
type script struct {
	decide    func(r *connect.SinkRecord) (connect.Result, error)
	put       func(ctx context.Context, records []connect.SinkRecord, done func()) error
	preCommit func(map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error)

	assigned func()
	consumer connect.Consumer

	mu      sync.Mutex
	written []string
	calls   []string
	owned   map[connect.TopicPartition]bool
}

type preCommitting struct{ *script }

func (s preCommitting) PreCommit(_ context.Context, offsets map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) {
	s.note("PreCommit")
	return s.preCommit(offsets)
}

func (s *script) Declare(*connect.Config) {}

func (s *script) Open(_ context.Context, env connect.Env) (connect.SinkTask, error) {
	s.consumer = env.Consumer
	s.note("Open")
	if s.preCommit != nil {
		return preCommitting{s}, nil
	}
	return s, nil
}

func (s *script) Put(ctx context.Context, records []connect.SinkRecord, done func()) error {
	s.note("Put")
	if s.put != nil {
		return s.put(ctx, records, done)
	}
	s.finish(records)
	done()
	return nil
}

func (s *script) finish(records []connect.SinkRecord) {
	for i := range records {
		r := &records[i]
		if r.Result = connect.Written; s.decide != nil {
			r.Result, r.Err = s.decide(r)
		}
		if r.Result == connect.Written {
			s.mu.Lock()
			s.written = append(s.written, text(r))
			s.mu.Unlock()
		}
	}
}

func text(r *connect.SinkRecord) string { return fmt.Sprintf("%s", r.Value.Boxed()) }

func (s *script) Assigned(_ context.Context, partitions []connect.TopicPartition) error {
	if s.assigned != nil {
		s.assigned()
	}
	return s.own("Assigned", partitions, true)
}

func (s *script) Revoked(_ context.Context, partitions []connect.TopicPartition) error {
	return s.own("Revoked", partitions, false)
}

func (s *script) own(call string, partitions []connect.TopicPartition, owns bool) error {
	s.note(call)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tp := range partitions {
		if s.owned[tp] == owns {
			return fmt.Errorf("%s twice for %v", call, tp)
		}
		s.owned[tp] = owns
	}
	maps.DeleteFunc(s.owned, func(_ connect.TopicPartition, owns bool) bool { return !owns })
	return nil
}

func (s *script) Close(context.Context) error { s.note("Close"); return nil }

// note keeps the order of calls, without repeats.
func (s *script) note(call string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = slices.Compact(append(s.calls, call))
}

func (s *script) locked(read func() string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return read()
}

func (s *script) inOrder() string {
	return s.locked(func() string { return strings.Join(s.written, " ") })
}
func (s *script) called() string {
	return s.locked(func() string { return strings.Join(s.calls, " ") })
}
func (s *script) owns() string { return s.locked(func() string { return fmt.Sprint(len(s.owned)) }) }
func (s *script) sorted() string {
	return s.locked(func() string { return strings.Join(slices.Sorted(slices.Values(s.written)), " ") })
}

// running is a task under test, with what it has told its owner.
type running struct {
	*Task
	*script
	bench  *bench
	cancel context.CancelFunc
	ended  chan struct{}
	err    error

	status  task.Status
	notices map[string]string
	active  []string
}

// load loads a sink's config from name=value pairs. Those under "worker." are the worker's.
func (b *bench) load(s *script, settings ...string) (*spec.Connector, connect.Report) {
	values := map[string]string{
		"bootstrap.servers": b.Kafka.Addr(), "offset.flush.interval.ms": "10", "retry.backoff.ms": "5",
		"consumer.heartbeat.interval.ms": "20", "consumer.metadata.max.age.ms": "50", "task.shutdown.graceful.timeout.ms": "200",
	}
	config := map[string]string{"name": "c", "connector.class": "test.Sink", "topics": "log"}
	for key, value := range kafkatest.Properties(settings...) {
		if name, ok := strings.CutPrefix(key, "worker."); ok {
			values[name] = value
		} else {
			config[key] = value
		}
	}
	var worker spec.Worker
	b.Must(connect.Parse(worker.Declare, values, nil).Err())
	plugins := b.plugins
	plugins.Connectors = []connect.Plugin{{Class: "test.Sink", NewSink: func() connect.Sink { return s }}}
	classes, err := catalog.New(plugins)
	b.Must(err)
	return spec.NewLoader(classes, &worker, values, nil, []string{"log-configs"}).Load(config)
}

func (b *bench) start(s *script, settings ...string) *running {
	b.Helper()
	loaded, report := b.load(s, settings...)
	b.Must(report.Err())
	s.owned = map[connect.TopicPartition]bool{}
	r := &running{script: s, bench: b, ended: make(chan struct{}), notices: map[string]string{}}
	r.Task = New(task.Options{
		Spec: loaded, Clients: new(cluster.Pool),
		OnStatus: func(status task.Status) { s.locked(func() string { r.status = status; return "" }) },
		OnNotice: func(subject, text string) { s.locked(func() string { r.notices[subject] = text; return "" }) },
		OnTopic:  func(topic string) { s.locked(func() string { r.active = append(r.active, topic); return "" }) },
	})
	r.report.Status.ReportErrorAfter = time.Millisecond
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(b.Ctx)
	go func() {
		defer close(r.ended)
		r.err = r.Run(ctx)
	}()
	b.Cleanup(func() { r.cancel(); <-r.ended })
	return r
}

func (r *running) stop() {
	r.bench.Helper()
	r.cancel()
	<-r.ended
	r.bench.Must(r.err)
}

func (r *running) failsWith(words ...string) {
	r.bench.Helper()
	<-r.ended
	kafkatest.Mentions(r.bench.T, r.err, words...)
}

func (r *running) trouble() string {
	return r.locked(func() string { return fmt.Sprint(r.status.Trouble) })
}
func (r *running) paused() string {
	return r.locked(func() string { return fmt.Sprint(r.status.Paused) })
}
func (r *running) notice() string { return r.locked(func() string { return fmt.Sprint(r.notices) }) }

func (r *running) awaitText(in func() string, words string) {
	r.bench.Helper()
	r.bench.await(words, func() string {
		if got := in(); !strings.Contains(got, words) {
			return got
		}
		return words
	})
}

func (r *running) lag() string {
	total := -1.0
	r.Measure(func(m *connect.Metric, value float64, _ ...string) {
		if m == task.SinkLag {
			total = max(total, 0) + value
		}
	})
	return fmt.Sprint(total)
}
