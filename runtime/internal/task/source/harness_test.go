package source

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

func TestMain(m *testing.M) {
	// The clock behind regular expressions' time limit stops by itself.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2.runClock"))
}

const longWait = time.Minute

type properties = map[string]string

// loadSpec loads a connector around source. Keys under "worker." are the worker's.
func loadSpec(tb testing.TB, source connect.Source, given properties, plugins catalog.Plugins) *spec.Connector {
	tb.Helper()
	values := properties{"bootstrap.servers": "127.0.0.1:1", "offset.flush.interval.ms": "10", "retry.backoff.ms": "5"}
	config := properties{"name": "c", "connector.class": "test.Source"}
	for key, value := range given {
		if name, ok := strings.CutPrefix(key, "worker."); ok {
			values[name] = value
		} else {
			config[key] = value
		}
	}
	var worker spec.Worker
	if err := connect.Parse(worker.Declare, values, nil).Err(); err != nil {
		tb.Fatal(err)
	}
	plugin := connect.Plugin{Class: "test.Source", New: func() connect.Source { return source }}
	plugins.Connectors = []connect.Plugin{plugin}
	classes, err := catalog.New(plugins)
	if err != nil {
		tb.Fatal(err)
	}
	loaded, report := spec.NewLoader(classes, &worker, values, nil, nil).Load(config)
	if loaded == nil {
		tb.Fatal(report.Err())
	}
	return loaded
}

// run is a task under test, with what it has told its owner.
type run struct {
	*Task
	t       *testing.T
	source  *script
	offsets *memoryOffsets
	cancel  context.CancelFunc
	ended   chan error

	// A test may change these until the task is created.
	given                                properties
	connector                            connect.Source
	plugins                              catalog.Plugins
	options                              task.Options
	sourceOptions                        Options
	dial                                 func() (destination, error)
	reportErrorAfter, reportSilenceAfter time.Duration

	mu       sync.Mutex
	statuses []task.Status
	topics   []string
	logged   strings.Builder
}

func newRun(t *testing.T, given properties) *run {
	r := &run{t: t, source: newScript(t), offsets: &memoryOffsets{stored: map[string]int64{}}, ended: make(chan error, 1)}
	r.given, r.connector, r.sourceOptions.Offsets = given, r.source, r.offsets
	r.reportErrorAfter, r.reportSilenceAfter = 20*time.Millisecond, 10*time.Second
	r.options = task.Options{
		Clients:        new(cluster.Pool),
		InternalTopics: []string{"configs"}, Log: slog.New(slog.NewTextHandler(r, nil)),
		OnStatus: func(s task.Status) { r.locked(func() { r.statuses = append(r.statuses, s) }) },
		OnTopic:  func(topic string) { r.locked(func() { r.topics = append(r.topics, topic) }) },
	}
	if given["worker.exactly.once.source.support"] == "enabled" {
		r.sourceOptions.TransactionalID = "group-c-0"
	}
	return r
}

func (r *run) create() {
	r.options.Spec = loadSpec(r.t, r.connector, r.given, r.plugins)
	r.Task = New(r.options, r.sourceOptions)
	if r.dial != nil {
		r.Task.dial = r.dial
	}
	status := r.parts.report.Status
	status.ReportErrorAfter, status.ReportSilenceAfter = r.reportErrorAfter, r.reportSilenceAfter
}

func (r *run) exactlyOnce() bool { return r.sourceOptions.TransactionalID != "" }

func (r *run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *run) Write(line []byte) (int, error) {
	r.locked(func() { r.logged.Write(line) })
	return len(line), nil
}

func (r *run) logText() (text string) {
	r.locked(func() { text = r.logged.String() })
	return text
}

func (r *run) start() *run {
	if r.Task == nil {
		r.create()
	}
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		r.ended <- r.Run(ctx)
	}()
	r.t.Cleanup(func() {
		r.cancel()
		<-returned
	})
	return r
}

// result waits for Run, and checks what must hold in every ending.
func (r *run) result() error {
	r.t.Helper()
	select {
	case err := <-r.ended:
		r.source.checkEnded()
		s := r.Stats()
		if s.ActiveRecords != 0 || s.ActiveBytes != 0 || s.Polled != s.Written+s.Filtered+s.Dropped+s.DeadLetters+s.Undelivered {
			r.t.Errorf("the counters do not add up: %+v", s)
		}
		return err
	case <-time.After(longWait):
		r.t.Fatalf("Run has not returned; log:\n%s", r.logText())
		return nil
	}
}

func (r *run) stop() {
	r.t.Helper()
	r.cancel()
	if err := r.result(); err != nil {
		r.t.Fatalf("Run: %v", err)
	}
}

func (r *run) wantFailure(parts ...string) error {
	r.t.Helper()
	err := r.result()
	wantText(r.t, fmt.Sprint(err), parts...)
	return err
}

func (r *run) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(longWait); !holds(); time.Sleep(time.Millisecond) {
		if len(r.ended) > 0 && !holds() {
			r.t.Fatalf("waiting until %s: Run returned %v", what, <-r.ended)
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("waiting until %s: status %v, stats %+v, log:\n%s", what, r.status(), r.Stats(), r.logText())
		}
	}
}

func (r *run) status() (last *task.Status) {
	r.locked(func() {
		if n := len(r.statuses); n > 0 {
			last = new(r.statuses[n-1])
		}
	})
	return last
}

func (r *run) untilTrouble(text string) task.Status {
	r.t.Helper()
	var seen *task.Status
	r.until("the status says "+text, func() bool {
		seen = r.status()
		return seen != nil && seen.Trouble != nil && strings.Contains(seen.Trouble.Error(), text)
	})
	return *seen
}

func (r *run) untilHealthy(paused bool) {
	r.t.Helper()
	r.until(fmt.Sprint("the task is healthy and Paused is ", paused), func() bool {
		s := r.status()
		return s != nil && s.Trouble == nil && s.Paused == paused
	})
}

func (r *run) untilDone(records int) {
	r.t.Helper()
	r.until(fmt.Sprint(records, " records are done"), func() bool { return r.source.doneCount() >= records })
}

func (r *run) untilStored(partition string, next int64) {
	r.t.Helper()
	r.until(fmt.Sprint("the offset is ", next), func() bool { return r.offsets.get(partition) == next })
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %.20v, want %.20v", what, got, want)
	}
}

// memoryOffsets holds, for each source partition, the index of its next record.
type memoryOffsets struct {
	mu     sync.Mutex
	stored map[string]int64
	// beforeStore may refuse a Store.
	beforeStore func(partition string, next int64) error
	// committed, under exactly-once, returns the records of the offsets topic.
	committed func() []producer.Message
}

func (o *memoryOffsets) get(partition string) int64 { return o.all()[partition] }

func (o *memoryOffsets) all() map[string]int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := maps.Clone(o.stored)
	if o.committed != nil {
		for _, m := range o.committed() {
			all[string(m.Key)], _ = strconv.ParseInt(string(m.Value), 10, 64)
		}
	}
	return all
}

func (o *memoryOffsets) Read(_ context.Context, partitions ...connect.Fields) (found []connect.Fields, _ error) {
	all := o.all()
	for _, p := range partitions {
		found = append(found, connect.Fields{{Name: "next", Value: all[p.Get("name").(string)]}})
	}
	return found, nil
}

func unpack(c connect.OffsetChange) (partition string, next int64) {
	return c.Partition.Get("name").(string), c.Offset.Get("next").(int64)
}

func (o *memoryOffsets) Store(_ context.Context, changes []connect.OffsetChange) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, change := range changes {
		partition, next := unpack(change)
		if o.beforeStore != nil {
			if err := o.beforeStore(partition, next); err != nil {
				return err
			}
		}
		o.stored[partition] = next
	}
	return nil
}

func (o *memoryOffsets) Messages(changes []connect.OffsetChange) (msgs []producer.Message, _ error) {
	for _, change := range changes {
		partition, next := unpack(change)
		msgs = append(msgs, producer.Message{Topic: "offsets", Key: []byte(partition), Value: strconv.AppendInt(nil, next, 10)})
	}
	return msgs, nil
}

func (*memoryOffsets) Committed([]connect.OffsetChange) {}
