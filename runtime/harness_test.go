package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/counter"
)

const patience = time.Minute

// The clock of regexp2's time-outs stops by itself, some time after the last match.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2.runClock"))
}

// bench is a Kafka stand-in, with an independent client.
type bench struct {
	provider connect.Provider // may be nil
	t        *testing.T
	kafka    *standin.Kafka
	client   *kgo.Client
	admin    *kadm.Client
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	kafka := must(standin.StartKafka(standin.KafkaOptions{Extra: []kfake.Opt{kfake.GroupMinSessionTimeout(time.Millisecond)}}))
	t.Cleanup(kafka.Close)
	client := must(kgo.NewClient(kgo.SeedBrokers(kafka.Addr()), kgo.MetadataMinAge(10*time.Millisecond)))
	t.Cleanup(client.Close)
	return &bench{t: t, kafka: kafka, client: client, admin: kadm.NewClient(client)}
}

type worker struct {
	*runtime.Worker
	t    *testing.T
	log  *logBuffer
	stop func() error
	done chan struct{}
}

// launch runs a worker with the counter and any other plugins.
func (b *bench) launch(settings map[string]string, plugins ...connect.Plugin) *worker {
	return b.launchWith(settings, runtime.Options{Plugins: append(plugins, counter.Plugin())})
}

func (b *bench) launchWith(settings map[string]string, opts runtime.Options) *worker {
	values := map[string]string{"bootstrap.servers": b.kafka.Addr(), "offset.flush.interval.ms": "50", "heartbeat.interval.ms": "100"}
	maps.Copy(values, settings)
	w := &worker{t: b.t, log: new(logBuffer), done: make(chan struct{})}
	opts.Log = slog.New(slog.NewTextHandler(w.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	w.Worker = must(runtime.New(must(runtime.LoadSettingsWith(b.provider, values)), opts))
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	go func() {
		defer close(w.done)
		err = w.Run(ctx)
	}()
	w.stop = func() error { cancel(); <-w.done; return err }
	b.t.Cleanup(func() {
		if _ = w.stop(); b.t.Failed() {
			b.t.Log(w.log)
		}
	})
	return w
}

func (b *bench) start(settings map[string]string, plugins ...connect.Plugin) *worker {
	return b.awaitReady(b.launch(settings, plugins...))
}

func (b *bench) awaitReady(w *worker) *worker {
	select {
	case <-w.Ready():
	case <-w.done:
		b.t.Fatalf("the worker did not start: %v", w.stop())
	}
	return w
}

// refusal returns why a worker does not start.
func (b *bench) refusal(settings map[string]string) string {
	w := b.launch(settings)
	select {
	case <-w.Ready():
		b.t.Fatal("the worker started")
	case <-w.done:
	}
	return fmt.Sprint(w.stop())
}

func (b *bench) write(topic, key, value string) {
	check(b.t, b.client.ProduceSync(b.t.Context(), &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}).FirstErr())
}

func (b *bench) count(topic string) int64 {
	var n int64
	ends, _ := b.admin.ListEndOffsets(b.t.Context(), topic) // a missing topic counts as empty
	ends.Each(func(o kadm.ListedOffset) { n += max(o.Offset, 0) })
	return n
}

func (b *bench) waitCount(topic string, want int64) {
	b.t.Helper()
	waitFor(b.t, fmt.Sprint(want), func() string { return fmt.Sprint(b.count(topic)) })
}

func counting(topic string, more ...string) map[string]string {
	config := map[string]string{"connector.class": counter.Class, "topic": topic, "limit": "10", "interval.ms": "1"}
	for i := 0; i < len(more); i += 2 {
		config[more[i]] = more[i+1]
	}
	return config
}

func (w *worker) create(name string, config map[string]string) {
	w.t.Helper()
	_, err := w.Create(w.t.Context(), name, config, "")
	check(w.t, err)
}

// waitStates waits for the states of the connector and its tasks, joined by spaces.
func (w *worker) waitStates(name, want string) runtime.ConnectorStatus {
	w.t.Helper()
	var status runtime.ConnectorStatus
	waitFor(w.t, want, func() string {
		status, _ = w.Status(w.t.Context(), name)
		states := status.Connector.State
		for _, task := range status.Tasks {
			states += " " + task.State.State
		}
		return states
	})
	return status
}

func (w *worker) waitOffsets(name, want string) {
	w.t.Helper()
	waitFor(w.t, want, func() string { return fmt.Sprint(must(w.Offsets(w.t.Context(), name))) })
}

func waitFor(t *testing.T, want string, observe func() string) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for got := observe(); got != want; got = observe() {
		if time.Now().After(deadline) {
			t.Fatalf("got %q, want %q", got, want)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func wantCode(t *testing.T, err error, code int) {
	t.Helper()
	if refusal, ok := errors.AsType[*runtime.Error](err); !ok || refusal.Code != code {
		t.Errorf("got %#v, want code %d", err, code)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
