package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

var errRegistryDown = connect.Retriable(errors.New("the registry is down"))

// testPlugins are a predicate, a transform that adds "!" to a record's value and
// first header, and converters that pass bytes through.
type testPlugins struct {
	// hook runs in each call, and its error is the call's. The step is "predicate",
	// "transform" or a part. Each record carries its number in every part.
	hook   func(ctx context.Context, step, number string) error
	closes atomic.Int32
}

func (*testPlugins) Declare(*connect.Config) {}

func (p *testPlugins) Close() error {
	p.closes.Add(1)
	return nil
}

func (p *testPlugins) Test(ctx context.Context, r *connect.Record) (bool, error) {
	return true, p.hook(ctx, "predicate", string(r.Key.Raw))
}

func (p *testPlugins) Apply(ctx context.Context, r *connect.Record) (bool, error) {
	r.Value = connect.Text(string(r.Value.Raw) + "!")
	r.Headers[0].Value = connect.Text(string(r.Headers[0].Value.Raw) + "!")
	return true, p.hook(ctx, "transform", string(r.Key.Raw))
}

func (p *testPlugins) Encode(ctx context.Context, c *connect.Conversion, d connect.Data) ([]byte, error) {
	return d.Raw, p.hook(ctx, string(c.Part), string(d.Raw[:1]))
}

// withPlugins returns a run that tolerates errors, and has records 0 to 4 in one poll.
func withPlugins(t *testing.T, more ...properties) (*run, *memoryKafka, *testPlugins) {
	given := properties{
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead",
		"key.converter": "test.Converter", "value.converter": "test.Converter", "header.converter": "test.Converter",
		"transforms": "x", "transforms.x.type": "test.Transform", "transforms.x.predicate": "p",
		"predicates": "p", "predicates.p.type": "test.Predicate",
	}
	for _, layer := range more {
		maps.Copy(given, layer)
	}
	r, k := inMemory(t, given)
	p := new(testPlugins)
	r.plugins = catalog.Plugins{
		Converters: []connect.ConverterPlugin{{Class: "test.Converter", New: func() connect.Converter { return p }}},
		Transforms: []connect.TransformPlugin{{Class: "test.Transform", New: func() connect.Transform { return p }}},
		Predicates: []connect.PredicatePlugin{{Class: "test.Predicate", New: func() connect.Predicate { return p }}},
	}
	for _, record := range numbered(0, 5) {
		record.Key, record.Headers = record.Value, []connect.Header{{Name: "h", Value: record.Value}}
		r.source.feed("a", record)
	}
	return r, k, p
}

// failRecord2 makes one step fail for record 2, until recovered is set.
func (p *testPlugins) failRecord2(at string, fail func(context.Context) error) (recovered *atomic.Bool) {
	recovered = new(atomic.Bool)
	p.hook = func(ctx context.Context, step, number string) error {
		if step == at && number == "2" && !recovered.Load() {
			return fail(ctx)
		}
		return nil
	}
	return recovered
}

func registryDown(context.Context) error { return errRegistryDown }

func noAnswer(ctx context.Context) error {
	<-ctx.Done()
	return status.FromContextError(ctx.Err()).Err()
}

// wantAllWritten waits for the five records, each transformed once and in order.
func wantAllWritten(r *run, k *memoryKafka) {
	r.t.Helper()
	r.untilStored("a", 5)
	r.untilHealthy(false)
	r.stop()
	var got []string
	for _, m := range k.topic("t") {
		got = append(got, fmt.Sprintf("%s %s", m.Value, m.Headers))
	}
	wantEqual(r.t, "topic", got, "0! [{h 0!}]", "1! [{h 1!}]", "2! [{h 2!}]", "3! [{h 3!}]", "4! [{h 4!}]")
	wantNoneSkipped(r, k)
}

func wantNoneSkipped(r *run, k *memoryKafka) {
	r.t.Helper()
	if s := r.Stats(); s.Failures+s.Dropped+s.DeadLetters != 0 || len(k.topic("dead")) != 0 {
		r.t.Errorf("a record was blamed: %+v", s)
	}
}

// writtenBeforeRecord2 is 0 under exactly-once, which commits a poll whole.
func writtenBeforeRecord2(r *run) int {
	if r.exactlyOnce() {
		return 0
	}
	return 2
}

func TestARetriableConversionErrorIsShownAndRetriedAndSkipsNothing(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		for _, step := range []string{"predicate", "transform", "header", "key", "value"} {
			t.Run(step, func(t *testing.T) {
				r, k, p := withPlugins(t, mode)
				var attempts atomic.Int64
				recovered := p.failRecord2(step, func(context.Context) error { attempts.Add(1); return errRegistryDown })
				r.start().untilTrouble("the registry is down")
				r.until("it has tried three times", func() bool { return attempts.Load() >= 3 })
				if tried, waits := attempts.Load(), r.Stats().Retries; tried > waits+1 {
					t.Errorf("%d attempts with only %d waits", tried, waits)
				}
				r.untilDone(writtenBeforeRecord2(r))
				if written, party := len(k.topic("t")), r.HeldUpBy(); written != writtenBeforeRecord2(r) || party != "conversion" {
					t.Errorf("%d records are written, and the task is held up by %q", written, party)
				}
				recovered.Store(true)
				wantAllWritten(r, k)
				wantEqual(t, "calls", r.source.callsOf("Open"), "Open")
			})
		}
	})
}

func TestPauseAndStopWorkDuringAConversionOutage(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		for shown, fail := range map[string]func(context.Context) error{"the registry is down": registryDown, "has not returned": noAnswer} {
			start := func(t *testing.T, leased bool) (*run, *memoryKafka, *atomic.Bool) {
				r, k, p := withPlugins(t, mode, properties{"worker.offset.flush.interval.ms": "1"})
				r.source.leased, r.reportSilenceAfter = leased, 50*time.Millisecond
				recovered := p.failRecord2("value", fail)
				r.start().untilTrouble(shown)
				r.until("conversion is blamed", func() bool { return r.HeldUpBy() == "conversion" })
				return r, k, recovered
			}
			for _, leased := range []bool{false, true} {
				t.Run(fmt.Sprint(shown, ", pause, leased=", leased), func(t *testing.T) {
					r, k, recovered := start(t, leased)
					r.SetPaused(true)
					r.untilHealthy(true)
					if active := r.Stats().ActiveRecords; active != 0 {
						t.Errorf("the paused task holds %d records", active)
					}
					recovered.Store(true)
					r.SetPaused(false)
					wantAllWritten(r, k)
				})
			}
			t.Run(shown+", stop", func(t *testing.T) {
				r, k, _ := start(t, false)
				r.stop()
				if next := r.offsets.get("a"); next > int64(writtenBeforeRecord2(r)) || next != int64(len(k.topic("t"))) {
					t.Errorf("the offset is %d, with %d records written", next, len(k.topic("t")))
				}
				wantNoneSkipped(r, k)
			})
		}
	})
}

func TestAConversionOutageGivesRecordsBackAtTheirDeadlineAndStaysShown(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r, k, p := withPlugins(t, mode, properties{"producer.override.delivery.timeout.ms": "5"})
		r.reportErrorAfter = 100 * time.Millisecond // longer than any one record waits
		recovered := p.failRecord2("transform", registryDown)
		r.start().untilTrouble("the registry is down")
		r.until("the source is reopened twice", func() bool { return len(r.source.callsOf("Open")) >= 3 })
		r.until("conversion is blamed", func() bool { return r.HeldUpBy() == "conversion" })
		recovered.Store(true)
		wantAllWritten(r, k)
	})
}

func TestARecordThatIsAtFaultAfterAnOutageIsDeadLetteredAsPolled(t *testing.T) {
	r, k, p := withPlugins(t)
	attempts := 0
	p.failRecord2("value", func(context.Context) error {
		if attempts++; attempts <= 2 {
			return errRegistryDown
		}
		return errors.New("it does not fit its schema")
	})
	r.start().untilStored("a", 5)
	r.untilHealthy(false)
	r.stop()
	wantEqual(t, "topic", k.values("t"), "0!", "1!", "3!", "4!")
	wantEqual(t, "dead letters", k.values("dead"), "2")
	if header := k.topic("dead")[0].Headers[0]; string(header.Value) != "2" || attempts != 3 {
		t.Errorf("the dead letter's header is %s, after %d attempts", header, attempts)
	}
}

func TestAPanicInAConverterFailsTheTaskAndPluginsAreClosedOnce(t *testing.T) {
	r, k, p := withPlugins(t)
	p.failRecord2("key", func(context.Context) error { panic(errRegistryDown) })
	_ = r.start().wantFailure("panic", "the registry is down")
	wantEqual(t, "results", r.source.results(), connect.Written, connect.Written, connect.Unsent, connect.Unsent, connect.Unsent)
	wantNoneSkipped(r, k)
	if closes := p.closes.Load(); closes != 5 {
		t.Errorf("three converters, a transform and a predicate had %d calls of Close", closes)
	}
}

func TestStopDoesNotWaitForAConverterThatIgnoresItsContext(t *testing.T) {
	r, _, p := withPlugins(t, properties{"worker.task.shutdown.graceful.timeout.ms": "20"})
	r.source.abandoned = true
	hanging, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	p.failRecord2("value", func(context.Context) error {
		close(hanging)
		<-release
		return nil
	})
	r.start()
	<-hanging
	r.cancel()
	select {
	case err := <-r.ended:
		if next := r.offsets.get("a"); err != nil || next != 0 {
			t.Errorf("Run: %v, at offset %d", err, next)
		}
	case <-time.After(longWait):
		t.Error("Run has not returned")
	}
}
