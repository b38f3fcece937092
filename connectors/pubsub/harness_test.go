//go:debug x509usefallbackroots=1

package pubsub

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/task"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

const patience = 60 * time.Second

func TestMain(m *testing.M) {
	_ = os.Unsetenv(conn.EmulatorVariable)
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		// Google's client, which one test compares with, notices the end of a stream only within 10 s.
		goleak.IgnoreTopFunction("cloud.google.com/go/pubsub/v2.(*messageIterator).streamKeepAliveHandler"),
		// The Kafka client's metrics library starts one for the whole process.
		goleak.IgnoreTopFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

type settings = map[string]string

func merged(all ...settings) settings {
	result := settings{}
	for _, each := range all {
		maps.Copy(result, each)
	}
	return result
}

// fixture is a fake Pub/Sub with the subscription p/s, and a worker's share of a connector.
type fixture struct {
	*pubsubfake.Server
	t         *testing.T
	plugin    connect.Plugin
	settings  settings
	env       connect.Env
	hasOffset atomic.Bool
	published int
	// connect, if set, changes how the next task connects.
	connect func(*conn.Settings)
}

func newFixture(t *testing.T, options pubsubfake.SubscriptionOptions, more ...settings) *fixture {
	t.Helper()
	server, err := pubsubfake.Start(0)
	must(t, err)
	return fixtureOn(t, server, server.Addr(), options, more...)
}

func fixtureOn(t *testing.T, server *pubsubfake.Server, endpoint string, options pubsubfake.SubscriptionOptions, more ...settings) *fixture {
	t.Cleanup(server.Close)
	server.CreateSubscription("p", "t", "s", options)
	f := &fixture{Server: server, t: t, plugin: PullSource()}
	f.settings = merged(settings{
		"project": "p", "subscription": "s", "topic": "out", "pubsub.endpoint": endpoint, "pubsub.emulator": "true",
	}, merged(more...))
	f.env = connect.Env{Connector: "c", Log: slog.New(slog.DiscardHandler), Offsets: f}
	return f
}

func (f *fixture) Read(context.Context, ...connect.Fields) ([]connect.Fields, error) {
	if f.hasOffset.Load() {
		return []connect.Fields{{{Name: "message_id", Value: "1"}}}, nil
	}
	return []connect.Fields{nil}, nil
}

func (f *fixture) stats() pubsubfake.Stats { return f.Stats("p", "s") }

func (f *fixture) send(msgs ...pubsubfake.Message) []string {
	f.t.Helper()
	ids, err := f.Publish("p", "t", msgs...)
	must(f.t, err)
	return ids
}

// sendNumbered publishes m0, m1 and so on.
func (f *fixture) sendNumbered(n int, orderingKey string) (bodies []string) {
	f.t.Helper()
	msgs := make([]pubsubfake.Message, n)
	for i := range msgs {
		bodies = append(bodies, fmt.Sprint("m", f.published))
		msgs[i] = pubsubfake.Message{Data: []byte(bodies[i]), OrderingKey: orderingKey}
		f.published++
	}
	f.send(msgs...)
	return bodies
}

func (f *fixture) await(what string, holds func(pubsubfake.Stats) bool) {
	f.t.Helper()
	eventually(f.t, what, func() bool { return holds(f.stats()) })
}

func (f *fixture) awaitEmpty() {
	f.t.Helper()
	f.await("an empty subscription", isEmpty)
}

func isEmpty(s pubsubfake.Stats) bool { return s.Backlog == 0 }

func configured(t *testing.T, plugin connect.Plugin, values settings) connect.Source {
	t.Helper()
	source := plugin.New()
	must(t, connect.Parse(source.Declare, values, nil).Err())
	return source
}

// running is an open task, driven as the worker would.
type running struct {
	*task.Task
	t       *testing.T
	trouble atomic.Pointer[error]
	// unsettled counts the polled records of each token.
	unsettled map[any]int
	// lent has the values as the task gave them. Tests get copies, which outlast the settling.
	lent map[any][]lentValue
}

type lentValue struct{ original, copied []byte }

func (f *fixture) tryOpen() (*running, error) {
	r, env := &running{t: f.t, unsettled: map[any]int{}, lent: map[any][]lentValue{}}, f.env
	env.Trouble = func(cause error) { r.trouble.Store(&cause) }
	env.Trouble(nil)
	source := configured(f.t, f.plugin, f.settings)
	if f.connect != nil {
		f.connect(&source.(*pullSource).config.connection)
	}
	opened, err := source.Open(f.t.Context(), env)
	if err != nil {
		return nil, err
	}
	r.Task = opened.(*task.Task)
	f.t.Cleanup(r.crash)
	return r, nil
}

func (f *fixture) open() *running {
	f.t.Helper()
	r, err := f.tryOpen()
	must(f.t, err)
	return r
}

func (r *running) close() { must(r.t, r.Close(context.Background())) }

// crash cuts the connection, so that Pub/Sub hears no more of the task.
func (r *running) crash() {
	if s := r.Session(); s != nil {
		s.Abort()
	}
	r.Pause()
	var lost []connect.Outcome
	for token, n := range r.unsettled {
		lost = append(lost, slices.Repeat([]connect.Outcome{{Token: token, Result: connect.Unsent}}, n)...)
	}
	clear(r.unsettled)
	r.Settle(lost)
	r.close()
}

func (r *running) pollFor(limit time.Duration, room int) ([]connect.Record, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	dst := make([]connect.Record, room)
	n, err := r.Poll(ctx, dst)
	for i, record := range dst[:n] {
		r.unsettled[record.Token]++
		dst[i].Value.Raw = bytes.Clone(record.Value.Raw)
		r.lent[record.Token] = append(r.lent[record.Token], lentValue{record.Value.Raw, dst[i].Value.Raw})
	}
	return dst[:n], err
}

// poll returns exactly n records.
func (r *running) poll(n int) (records []connect.Record) {
	r.t.Helper()
	for len(records) < n {
		more, err := r.pollFor(patience, n-len(records))
		must(r.t, err)
		records = append(records, more...)
	}
	return records
}

// pollUntil polls until a condition holds, and hands each poll to use.
func (r *running) pollUntil(what string, holds func() bool, use func([]connect.Record)) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		records, err := r.pollFor(10*time.Millisecond, 256)
		if len(records) > 0 {
			use(records)
		} else if err != context.DeadlineExceeded { //nolint:errorlint // Poll returns the context's own error
			r.t.Fatalf("waiting for %s: %v", what, err)
		}
		return holds()
	})
}

// pollNothingUntil fails if there is a record before the condition holds.
func (r *running) pollNothingUntil(what string, holds func() bool) {
	r.t.Helper()
	r.pollUntil(what, holds, func(records []connect.Record) {
		r.t.Fatalf("got %q while waiting for %s", values(records), what)
	})
}

func (r *running) settleAs(result connect.Result, records []connect.Record) {
	outcomes := make([]connect.Outcome, len(records))
	for i := range records {
		outcomes[i] = connect.Outcome{Token: records[i].Token, Result: result}
		r.unsettled[records[i].Token]--
		if r.checkLent(records[i].Token); result == connect.Written {
			delete(r.lent, records[i].Token)
		}
	}
	r.Settle(outcomes)
}

func (r *running) checkLent(token any) {
	for _, value := range r.lent[token] {
		if !bytes.Equal(value.original, value.copied) {
			r.t.Fatalf("the value %.40q became %.40q while the worker could read it", value.copied, value.original)
		}
	}
}

const (
	oldestMetric     = "oldest_unacked_message_age_seconds"
	messagesMetric   = "outstanding_messages"
	bytesMetric      = "outstanding_bytes"
	windowMetric     = "delivered_window_ids"
	receivedMetric   = "messages_received_total"
	suppressedMetric = "redeliveries_suppressed_total"
	failedAcksMetric = "failed_acks_total"
	expiriesMetric   = "expiries_total"
)

func (r *running) metric(name string) int {
	all := map[string]float64{}
	r.Measure(func(m *connect.Metric, value float64, _ ...string) { all[m.Name] = value })
	value, ok := all["penstock_pubsub_"+name]
	if !ok {
		r.t.Fatalf("there is no metric %s", name)
	}
	return int(value)
}

func (r *running) reaches(name string, least int) func() bool {
	return func() bool { return r.metric(name) >= least }
}

func (r *running) troubleText() string {
	if cause := *r.trouble.Load(); cause != nil {
		return cause.Error()
	}
	return ""
}

func values(records []connect.Record) (texts []string) {
	for _, r := range records {
		if !r.Bookkeeping {
			texts = append(texts, string(r.Value.Raw))
		}
	}
	return texts
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("%s: got %.500s, want %.500s", what, g, w)
	}
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error should mention %q: %v", part, err)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
