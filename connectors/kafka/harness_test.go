package kafka

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	// Most tests only wait. The command line, parsed later, still wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	// Each of these libraries has one clock for the whole process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2.runClock"),
		goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

type settings = map[string]string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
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

// world plays the worker for one connector, between two stand-in clusters.
type world struct {
	t                   testing.TB
	plugin              connect.Plugin
	settings, worker    settings
	source, destination *standin.Kafka
	acceptsEncoded      bool
	memoryShare         func() int64

	mu      sync.Mutex
	stored  map[string]connect.Fields
	trouble error
	notices settings // by subject
	log     strings.Builder
	fetches []fetchSeen
}

type fetchSeen struct {
	broker int32
	*kmsg.FetchRequest
}

func newCluster(t testing.TB, id string, brokers int) *standin.Kafka {
	cluster, err := standin.StartKafka(standin.KafkaOptions{Brokers: brokers, Extra: []kfake.Opt{
		kfake.ClusterID(id), kfake.BrokerConfigs(settings{"message.max.bytes": "10000000"}),
	}})
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// newWorld starts a parallel test of a connector that reads the topic "in".
func newWorld(t *testing.T, brokers int, partitions int32, extra settings) *world {
	t.Parallel()
	return startWorld(t, brokers, partitions, extra)
}

func startWorld(t testing.TB, brokers int, partitions int32, extra settings) *world {
	w := &world{
		t: t, plugin: Source(), stored: map[string]connect.Fields{}, notices: settings{},
		source: newCluster(t, "source", brokers), destination: newCluster(t, "destination", 2),
	}
	w.settings = settings{"source.cluster.bootstrap.servers": w.source.Addr(), "topics": "in", "batch.interval.ms": "10", "topics.refresh.interval.ms": "50"}
	w.set(extra)
	if partitions > 0 {
		must(t, w.source.CreateTopic("in", partitions, nil))
	}
	return w
}

// set changes settings; an empty value removes one.
func (w *world) set(changes settings) {
	maps.Copy(w.settings, changes)
	maps.DeleteFunc(w.settings, func(_, value string) bool { return value == "" })
}

func (w *world) producer(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(w.source.Addr()), kgo.DefaultProduceTopic("in"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(8 << 10),
	}, options...)...)
	must(w.t, err)
	w.t.Cleanup(client.Close)
	return client
}

func (w *world) send(producer *kgo.Client, records ...*kgo.Record) {
	w.t.Helper()
	must(w.t, producer.ProduceSync(w.t.Context(), records...).FirstErr())
}

// numbered makes records of 100 bytes whose keys count from first.
func numbered(topic string, partition int32, first, n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: []byte(strconv.Itoa(first + i)), Value: make([]byte, 100)}
	}
	return records
}

func (w *world) put(topic string, partition int32, first, n int) {
	w.t.Helper()
	producer := w.producer()
	defer producer.Close()
	w.send(producer, numbered(topic, partition, first, n)...)
}

func (w *world) watchFetches() {
	w.source.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.fetches = append(w.fetches, fetchSeen{w.source.CurrentNode(), request.(*kmsg.FetchRequest)})
		return nil, nil, false
	})
}

func (w *world) seenFetches() []fetchSeen {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.fetches)
}

func (w *world) Read(_ context.Context, partitions ...connect.Fields) ([]connect.Fields, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	offsets := make([]connect.Fields, len(partitions))
	for i, partition := range partitions {
		offsets[i] = w.stored[fmt.Sprint(partition)]
	}
	return offsets, nil
}

func (w *world) store(partition, offset connect.Fields) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stored[fmt.Sprint(partition)] = offset
}

func ownKey(topic string, partition int64) connect.Fields {
	return connect.Fields{{Name: "topic", Value: topic}, {Name: "partition", Value: partition}}
}

func (w *world) nextOffset(topic string, partition int64) any {
	offsets, _ := w.Read(w.t.Context(), ownKey(topic, partition))
	return offsets[0].Get("next_offset")
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) logged(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Contains(w.log.String(), text)
}

func (w *world) troubled() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.trouble
}

func (w *world) env() connect.Env {
	return connect.Env{
		Log: slog.New(slog.NewTextHandler(w, nil)), Offsets: w, InternalTopics: []string{"connect-offsets"},
		AcceptsEncoded: w.acceptsEncoded, MemoryShare: w.memoryShare,
		Destination: settings{"bootstrap.servers": w.destination.Addr()},
		Trouble: func(cause error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.trouble = cause
		},
		OnNotice: func(subject, text string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.notices[subject] = text
		},
	}
}

func (w *world) connector(overlay settings) connect.Source {
	w.t.Helper()
	values := maps.Clone(w.settings)
	maps.Copy(values, overlay)
	source := w.plugin.New()
	must(w.t, connect.Parse(source.Declare, values, w.worker).Err())
	return source
}

func (w *world) plan(connector connect.Source, maxTasks int) []settings {
	w.t.Helper()
	tasks, err := connector.Plan(w.t.Context(), w.env(), maxTasks)
	must(w.t, err)
	return tasks
}

func (w *world) awaitChange(connector connect.Source, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), limit)
	defer cancel()
	return connector.(connect.Replanner).AwaitChange(ctx, w.env())
}

// noticed returns the notices in force.
func (w *world) noticed() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.TrimSpace(strings.Join(slices.Sorted(maps.Values(w.notices)), "\n"))
}

func (w *world) awaitNotice(parts ...string) {
	w.t.Helper()
	defer func() {
		if w.t.Failed() {
			w.t.Logf("notices: %s; trouble: %v", w.noticed(), w.troubled())
		}
	}()
	eventually(w.t, fmt.Sprintf("the notices hold %q", parts), func() bool {
		text := w.noticed()
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

func (w *world) awaitNoNotice() {
	w.t.Helper()
	eventually(w.t, "there is no notice", func() bool { return w.noticed() == "" })
}

// startRunner plans the connector, and does its own work until the test ends.
func (w *world) startRunner() {
	w.t.Helper()
	env, runner := w.env(), w.connector(nil).(connect.Runner)
	env.Planned = w.plan(w.connector(nil), 1)
	var running sync.WaitGroup
	running.Go(func() {
		if err := runner.Run(w.t.Context(), env); !errors.Is(err, context.Canceled) {
			w.t.Errorf("Run: %v", err)
		}
	})
	w.t.Cleanup(running.Wait)
}

type task interface {
	connect.SourceTask
	connect.Committer
	connect.Measurer
	connect.TopicPreparer
}

// running is an open task.
type running struct {
	task
	w    *world
	stop func()
}

func (w *world) tryOpen(overlay settings) (*running, error) {
	opened, err := w.connector(overlay).Open(w.t.Context(), w.env())
	if err != nil {
		return nil, err
	}
	r := &running{opened.(task), w, sync.OnceFunc(func() { must(w.t, opened.Close(context.Background())) })}
	w.t.Cleanup(r.stop)
	return r, nil
}

func (w *world) open(overlay settings) *running {
	w.t.Helper()
	r, err := w.tryOpen(overlay)
	must(w.t, err)
	return r
}

// run starts the connector afresh, with one task.
func (w *world) run() *running {
	w.t.Helper()
	return w.open(w.plan(w.connector(nil), 1)[0])
}

// poll polls once, and returns the entries unsettled.
func (r *running) poll(limit time.Duration) ([]connect.Record, error) {
	ctx, cancel := context.WithTimeout(r.w.t.Context(), limit)
	defer cancel()
	dst := make([]connect.Record, 600)
	n, err := r.Poll(ctx, dst)
	return dst[:n], err
}

// write settles entries and stores their positions, and returns those that are records.
func (r *running) write(entries []connect.Record) (records []connect.Record) {
	positions := map[*connect.Partition]connect.Position{}
	for _, entry := range entries {
		if positions[entry.Position.Partition] = entry.Position; !entry.PositionOnly {
			records = append(records, entry)
		}
	}
	r.Settle(slices.Repeat([]connect.Outcome{{Result: connect.Written}}, len(entries)))
	for partition, at := range positions {
		r.w.store(partition.Key, partition.Offset(at))
	}
	r.Committed(r.w.t.Context(), slices.Collect(maps.Values(positions)))
	return records
}

// copyUntil copies until done holds, and returns the records.
func (r *running) copyUntil(what string, done func([]connect.Record) bool) (records []connect.Record) {
	r.w.t.Helper()
	for deadline := time.Now().Add(patience); !done(records); {
		if time.Now().After(deadline) {
			r.w.t.Fatalf("gave up waiting for %s, with %d records; trouble: %v", what, len(records), r.w.troubled())
		}
		entries, err := r.poll(100 * time.Millisecond)
		if !errors.Is(err, context.DeadlineExceeded) {
			must(r.w.t, err)
		}
		records = append(records, r.write(entries)...)
	}
	return records
}

func (r *running) copy(n int) []connect.Record {
	r.w.t.Helper()
	return r.copyUntil(fmt.Sprint(n, " records"), func(records []connect.Record) bool { return len(records) >= n })
}

// copyTo copies until the stored offset of in-0 is next.
func (r *running) copyTo(next int64) []connect.Record {
	r.w.t.Helper()
	return r.copyUntil(fmt.Sprint("offset ", next), func([]connect.Record) bool { return r.w.nextOffset("in", 0) == next })
}

// failure copies until the task fails.
func (r *running) failure() error {
	for {
		entries, err := r.poll(patience)
		if r.write(entries); err != nil {
			return err
		}
	}
}

var (
	lagMetric             = metricNamed("penstock_kafka_source_lag_records")
	skippedMetric         = metricNamed("penstock_kafka_source_skipped_offsets_total")
	forwardedMetric       = metricNamed("penstock_kafka_source_forwarded_records_total")
	throttledMetric       = metricNamed("penstock_kafka_source_throttled_seconds_total")
	batchSizeMetric       = metricNamed("penstock_kafka_source_batch_size_records")
	rateLimitMetric       = metricNamed("penstock_kafka_source_rate_limit_records_per_second")
	consumersMetric       = metricNamed("penstock_kafka_source_pool_consumers")
	busyMetric            = metricNamed("penstock_kafka_source_pool_busy_consumers")
	openedMetric          = metricNamed("penstock_kafka_source_pool_opened_total")
	prefetchedMetric      = metricNamed("penstock_kafka_source_prefetched_records")
	prefetchedBytesMetric = metricNamed("penstock_kafka_source_prefetched_bytes")
	recordCountMetric     = metricNamed("kafka_connect_mirror_mirrorsourceconnector_record_count")
	byteCountMetric       = metricNamed("kafka_connect_mirror_mirrorsourceconnector_byte_count")
)

func metricNamed(name string) *connect.Metric {
	all := MirrorSource().Metrics
	return all[slices.IndexFunc(all, func(m *connect.Metric) bool { return m.Name == name })]
}

// metric adds up a metric's series.
func (r *running) metric(metric *connect.Metric) (sum float64) {
	r.Measure(func(m *connect.Metric, value float64, labels ...string) {
		if !slices.Contains(r.w.plugin.Metrics, m) || len(labels) != len(m.Labels) {
			r.w.t.Errorf("%s is not declared with the labels %q", m.Name, labels)
		}
		if m == metric {
			sum += value
		}
	})
	return sum
}

// keys lists the keys that went to a partition, with runs written as "3-7".
func keys(records []connect.Record, topic string, partition int32) string {
	var runs [][2]int
	for _, r := range records {
		if r.Topic != topic || r.Partition != partition {
			continue
		}
		key, _ := strconv.Atoi(string(r.Key.Raw))
		if n := len(runs); n > 0 && runs[n-1][1] == key-1 {
			runs[n-1][1] = key
		} else {
			runs = append(runs, [2]int{key, key})
		}
	}
	var texts []string
	for _, run := range runs {
		texts = append(texts, fmt.Sprintf("%d-%d", run[0], run[1]))
	}
	return strings.Join(texts, " ")
}

func (w *world) grow(topic string, partitions int32) {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: partitions}}
	_, err := request.RequestWith(w.t.Context(), w.producer())
	must(w.t, err)
}

// bothModes runs a test in batches and in continuous mode.
func bothModes(t *testing.T, test func(t *testing.T, interval string)) {
	t.Parallel()
	t.Run("batches", func(t *testing.T) { test(t, "10") })
	t.Run("continuous", func(t *testing.T) { test(t, "0") })
}
