package pubsub

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

// sinkClass is a sink class, and its names for the settings that both have.
type sinkClass struct {
	plugin                             func() connect.Plugin
	minimal                            settings
	topic, ordering, messages, maxSize string
}

var (
	ownSink = sinkClass{
		Sink, settings{"project": "p", "pubsub.topic": "t", "pubsub.endpoint": "127.0.0.1:1", "pubsub.emulator": "true"},
		"pubsub.topic", "ordering.key", "flow.control.max.outstanding.elements", maxBytesKey,
	}
	googlesSink = sinkClass{
		GoogleSink, settings{"cps.project": "p", "cps.topic": "t", "cps.endpoint": "127.0.0.1:1", "cps.useEmulator": "true"},
		"cps.topic", "orderingKeySource", "maxOutstandingMessages", "maxOutstandingRequestBytes",
	}
	tolerant = settings{"errors.tolerance": "all"}
)

// sinkFixture is an open sink task and a fake Pub/Sub with the topic p/t, on a fake clock.
type sinkFixture struct {
	*pubsubfake.Server
	t       *testing.T
	task    connect.SinkTask
	network *network
	close   func(context.Context)
	trouble atomic.Pointer[error]
	notices sync.Map
	// compressed counts the calls that named a compressor.
	compressed atomic.Int32
}

func eachSink(t *testing.T, test func(*testing.T, sinkClass)) {
	t.Parallel()
	t.Run("Penstock", func(t *testing.T) { test(t, ownSink) })
	t.Run("Google", func(t *testing.T) { test(t, googlesSink) })
}

func (class sinkClass) run(t *testing.T, more settings, test func(*testing.T, *sinkFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &sinkFixture{t: t, network: &network{listener: bufconn.Listen(1 << 20)}}
		f.Server = pubsubfake.Serve(f.network.listener)
		t.Cleanup(f.Close)
		f.CreateSubscription("p", "t", "s", pubsubfake.SubscriptionOptions{RetainAcked: true})
		connector := class.plugin().NewSink()
		must(t, connect.Parse(connector.Declare, merged(class.minimal, more), nil).Err())
		options := []grpc.DialOption{grpc.WithContextDialer(f.network.dial), grpc.WithUnaryInterceptor(f.countCompressed)}
		switch s := connector.(type) {
		case *sink:
			s.config.connection.DialOptions = options
		case *googleSink:
			s.config.connection.DialOptions = options
		}
		var err error
		f.task, err = connector.Open(t.Context(), connect.Env{
			Log: slog.New(slog.DiscardHandler), Trouble: func(cause error) { f.trouble.Store(&cause) },
			OnNotice: func(subject, text string) { f.notices.Store(subject, text) },
		})
		must(t, err)
		var once sync.Once
		f.close = func(ctx context.Context) { once.Do(func() { must(t, f.task.Close(ctx)) }) }
		t.Cleanup(func() { f.close(t.Context()) })
		test(t, f)
	})
}

func (f *sinkFixture) countCompressed(
	ctx context.Context, name string, request, reply any, c *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	for _, option := range options {
		if _, ok := option.(grpc.CompressorCallOption); ok {
			f.compressed.Add(1)
		}
	}
	return invoke(ctx, name, request, reply, c, options...)
}

// putting is a call of Put.
type putting struct {
	records []connect.SinkRecord
	done    chan struct{}
}

func (p putting) isDone() bool {
	synctest.Wait()
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (f *sinkFixture) start(ctx context.Context, records ...connect.SinkRecord) putting {
	p := putting{records, make(chan struct{})}
	if err := f.task.Put(ctx, records, func() { close(p.done) }); err != nil {
		f.t.Error(err)
	}
	return p
}

func (f *sinkFixture) wait(p putting) (results []connect.Result) {
	f.t.Helper()
	select {
	case <-p.done:
	case <-time.After(time.Hour):
		f.t.Fatal("done was not called")
	}
	for _, r := range p.records {
		results = append(results, r.Result)
	}
	return results
}

func (f *sinkFixture) put(records ...connect.SinkRecord) []connect.Result {
	f.t.Helper()
	return f.wait(f.start(f.t.Context(), records...))
}

func (f *sinkFixture) allAre(want connect.Result, p putting) {
	f.t.Helper()
	for i, result := range f.wait(p) {
		if result != want {
			f.t.Fatalf("record %d is %v, want %v: %v", i, result, want, p.records[i].Err)
		}
	}
}

func (f *sinkFixture) write(records ...connect.SinkRecord) {
	f.t.Helper()
	f.allAre(connect.Written, f.start(f.t.Context(), records...))
}

// message writes one record, and returns its message.
func (f *sinkFixture) message(r connect.Record) pubsubfake.Message {
	f.t.Helper()
	f.write(sinkRecord(r))
	all := f.Retained("p", "s")
	return all[len(all)-1]
}

// refusal puts a record between two good ones, and returns why it alone is refused.
func (f *sinkFixture) refusal(r connect.Record) error {
	f.t.Helper()
	failed := f.metric("failed_publish_requests_total")
	records := []connect.SinkRecord{keyed("", "before"), sinkRecord(r), keyed("", "after")}
	equal(f.t, "results", f.put(records...), []connect.Result{connect.Written, connect.Refused, connect.Written})
	equal(f.t, "failed requests", f.metric("failed_publish_requests_total"), failed)
	return records[1].Err
}

func (f *sinkFixture) bodies() (all []string) {
	for _, m := range f.Retained("p", "s") {
		all = append(all, string(m.Data))
	}
	return all
}

func (f *sinkFixture) cause() error {
	synctest.Wait()
	if cause := f.trouble.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (f *sinkFixture) metric(suffix string) (value int) {
	f.t.Helper()
	value = -1
	f.task.(connect.Measurer).Measure(func(m *connect.Metric, v float64, _ ...string) {
		if m.Name == "penstock_pubsub_"+suffix {
			value = int(v)
		}
	})
	if value < 0 {
		f.t.Fatalf("no metric %s", suffix)
	}
	return value
}

// refuseBodies has the topic refuse those bodies, as a schema does.
func (f *sinkFixture) refuseBodies(faults pubsubfake.Faults, bodies ...string) {
	faults.BeforePublish = func(_ context.Context, messages []pubsubfake.Message) error {
		for _, m := range messages {
			for _, body := range bodies {
				if string(m.Data) == body {
					return status.Error(codes.InvalidArgument, "Invalid data in message: Message failed schema validation")
				}
			}
		}
		return nil
	}
	f.SetFaults(faults)
}

func sinkRecord(r connect.Record) connect.SinkRecord {
	r.Topic, r.Partition, r.HasPartition, r.Offset, r.HasOffset = "routed", 3, true, 41, true
	return connect.SinkRecord{Record: r, Origin: connect.TopicPartition{Topic: "orders", Partition: 3}}
}

func keyed(key, value string) connect.SinkRecord {
	r := sinkRecord(connect.Record{Value: connect.Bytes([]byte(value))})
	if key != "" {
		r.Key = connect.Bytes([]byte(key))
	}
	return r
}

// numbered gives records whose values count up, padded to size, with that many keys in turn.
func numbered(from, n, keys, size int) []connect.SinkRecord {
	records := make([]connect.SinkRecord, n)
	for i := range records {
		records[i] = keyed("k"+strconv.Itoa((from+i)%keys), fmt.Sprintf("%-*d", size, from+i))
	}
	return records
}

func rawHeader(name string, value []byte) connect.Header {
	return connect.Header{Name: name, Value: connect.Bytes(value)}
}
