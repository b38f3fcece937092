package connecttest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// SinkSubject is a sink and the means to see what it has written.
type SinkSubject struct {
	Plugin connect.Plugin
	// Config holds valid settings, for a destination with no records yet.
	Config map[string]string
	// Delivered returns every value that the destination holds, as the bytes that were put.
	Delivered func() ([][]byte, error)
	// Timeout bounds each call, and each wait for results. Zero means a minute.
	Timeout time.Duration
}

// TestSink drives one task of the subject as a worker would, through several batches
// in flight, cancelled batches and a restart. It returns the first breach of the
// contract, or nil. Above all, a record whose offset may be committed must be at the
// destination.
func TestSink(ctx context.Context, s SinkSubject) error {
	if s.Timeout == 0 {
		s.Timeout = time.Minute
	}
	w := &sinkWorker{SinkSubject: s, ctx: ctx}
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"declaring settings", w.checkDeclaration},
		{"opening", w.open},
		{"delivering", func() error { return w.deliver(3, time.Hour) }},
		{"delivering through cancelled batches", w.checkCancelled},
		{"closing", w.close},
		{"opening again", w.open},
		{"delivering after a restart", func() error { return w.deliver(1, time.Hour) }},
		{"closing", w.close},
	} {
		if err := step.run(); err != nil {
			_ = w.close()
			return fmt.Errorf("%s: %s: %w", s.Plugin.Class, step.name, err)
		}
	}
	return nil
}

const putSize = 10

var sinkPartition = connect.TopicPartition{Topic: "contract"}

type sinkWorker struct {
	SinkSubject
	ctx  context.Context
	task connect.SinkTask
	// next is the next new offset, and unfinished are those before it to offer again.
	next       int64
	unfinished []int64
	doneTwice  atomic.Bool
}

func (w *sinkWorker) call(name string, call func(context.Context) error) error {
	return guard(w.ctx, w.Timeout, name, call)
}

func (w *sinkWorker) checkDeclaration() error {
	if w.Plugin.Class == "" || w.Plugin.NewSink == nil || w.Plugin.New != nil {
		return errors.New("a sink's Plugin needs Class and NewSink, and no New")
	}
	return w.call("Declare", func(context.Context) error { return checkDocumented(w.Plugin.NewSink().Declare) })
}

func (w *sinkWorker) open() error {
	env := connect.Env{Connector: "contract", Log: slog.New(slog.DiscardHandler), Trouble: func(error) {}}
	return retry(w.Timeout, func() error {
		return w.call("Open", func(ctx context.Context) error {
			sink := w.Plugin.NewSink()
			if err := connect.Parse(sink.Declare, w.Config, nil).Err(); err != nil {
				return err
			}
			task, err := sink.Open(ctx, env)
			if err != nil {
				return err
			}
			w.task = task
			if watcher, ok := task.(connect.PartitionWatcher); ok {
				return watcher.Assigned(ctx, []connect.TopicPartition{sinkPartition})
			}
			return nil
		})
	})
}

func (w *sinkWorker) close() error {
	task := w.task
	if w.task = nil; task == nil {
		return nil
	}
	return w.call("Close", func(ctx context.Context) (err error) {
		if watcher, ok := task.(connect.PartitionWatcher); ok {
			err = watcher.Revoked(ctx, []connect.TopicPartition{sinkPartition})
		}
		if w.doneTwice.Load() {
			err = errors.Join(err, errors.New("done was called twice, or by a Put that returned an error"))
		}
		return errors.Join(err, task.Close(ctx))
	})
}

func (w *sinkWorker) checkCancelled() error {
	for _, microseconds := range []int{0, 0, 0, 50, 200, 500, 1000, 5000} {
		if err := w.deliver(2, time.Duration(microseconds)*time.Microsecond); err != nil {
			return err
		}
	}
	return nil
}

// deliver puts new batches, cancels them after a while, offers again what was not
// written, and compares the destination with the results.
func (w *sinkWorker) deliver(batches int, cancelAfter time.Duration) error {
	for range batches * putSize {
		w.unfinished, w.next = append(w.unfinished, w.next), w.next+1
	}
	task := w.task // a call that is abandoned must not share the field with close
	err := retry(w.Timeout, func() error {
		wait := cancelAfter
		cancelAfter = time.Hour
		return w.call("Put", func(ctx context.Context) error { return w.putUnfinished(ctx, task, wait) })
	})
	if err != nil {
		return err
	}
	return w.checkDestination()
}

func valueAt(offset int64) []byte { return fmt.Appendf(nil, "record %d", offset) }

func (w *sinkWorker) putUnfinished(ctx context.Context, task connect.SinkTask, cancelAfter time.Duration) (cause error) {
	ctx, cancel := context.WithTimeout(ctx, cancelAfter)
	defer cancel()
	var records []connect.SinkRecord
	for _, offset := range w.unfinished {
		records = append(records, connect.SinkRecord{Origin: sinkPartition, Record: connect.Record{
			Topic: sinkPartition.Topic, HasPartition: true, Offset: offset, HasOffset: true, Time: time.Now(),
			Key: connect.Text("key"), Value: connect.Bytes(valueAt(offset)),
		}})
	}
	var pending []chan struct{}
	for batch := range slices.Chunk(records, putSize) {
		done, called := make(chan struct{}), new(atomic.Bool)
		finish := func() {
			if called.Swap(true) {
				w.doneTwice.Store(true)
			} else {
				close(done)
			}
		}
		if cause = task.Put(ctx, batch, finish); cause != nil {
			finish()
			break
		}
		pending = append(pending, done)
	}
	for _, done := range pending {
		<-done // guard reports a sink that never calls it
	}
	w.unfinished = nil
	for i := range records {
		r := &records[i]
		// The worker reuses the bytes, so a sink that kept them delivers these instead.
		if clear(r.Value.Raw); r.Result == connect.Refused {
			return fmt.Errorf("a plain record was refused: %v", r.Err) //nolint:errorlint // never to be retried
		}
		if !r.Result.Done() {
			w.unfinished, cause = append(w.unfinished, r.Offset), errors.Join(cause, r.Err)
		}
	}
	if len(w.unfinished) > 0 && (cause == nil || ctx.Err() != nil) {
		return connect.Retriable(errors.Join(errors.New("records were left without a result"), cause))
	}
	return cause
}

func (w *sinkWorker) checkDestination() error {
	durable := map[connect.TopicPartition]int64{sinkPartition: w.next}
	if preCommitter, ok := w.task.(connect.PreCommitter); ok {
		if err := w.call("PreCommit", func(ctx context.Context) (err error) {
			durable, err = preCommitter.PreCommit(ctx, maps.Clone(durable))
			return err
		}); err != nil {
			return err
		}
	}
	delivered, err := w.Delivered()
	if err != nil {
		return err
	}
	held := map[string]bool{}
	for _, value := range delivered {
		held[string(value)] = true
	}
	for offset := range min(durable[sinkPartition], w.next) {
		if !held[string(valueAt(offset))] {
			return fmt.Errorf("%q would be committed, but is not at the destination", valueAt(offset))
		}
	}
	return nil
}
