package connecttest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const (
	pollSize = 32
	// staleTopic marks the old records that Poll finds in dst.
	staleTopic = "stale"
)

var errNotWritten = connect.Retriable(errors.New("the test did not write this record"))

// worker stands in for the real one.
type worker struct {
	Subject
	ctx        context.Context
	taskConfig map[string]string
	offsets    *offsets

	task     connect.SourceTask
	progress *progress
	produced int
	// nextOffset is where the next written record lands, all being in one partition.
	nextOffset int64
	// Each produced value is awaited until it is written, and then done. Those
	// that were done before the task was opened must not come again.
	awaited, done, forgotten map[string]bool
}

func (w *worker) call(name string, call func(context.Context) error) error {
	return guard(w.ctx, w.Patience, name, call)
}

// persist is call, again after each retriable error.
func (w *worker) persist(name string, call func(context.Context) error) error {
	return retry(w.Patience, func() error { return w.call(name, call) })
}

func (w *worker) open() error {
	var task connect.SourceTask
	if err := w.persist("Open", func(ctx context.Context) error {
		source, err := w.configured(w.taskConfig)
		if err == nil {
			task, err = source.Open(ctx, w.env(0))
		}
		return err
	}); err != nil {
		return err
	}
	w.task, w.progress, w.forgotten = task, newProgress(), maps.Clone(w.done)
	return nil
}

func (w *worker) close() error {
	task := w.task
	if w.task = nil; task == nil {
		return nil
	}
	return w.call("Close", task.Close)
}

func (w *worker) produce(count int) error {
	values := make([][]byte, count)
	for i := range values {
		w.produced++
		values[i] = fmt.Appendf(nil, "value-%04d", w.produced)
		w.awaited[string(values[i])] = true
	}
	return w.Produce(values)
}

func writeAll() connect.Result { return connect.Written }

func (w *worker) receiveAll() error {
	return w.pollUntil(writeAll, func() bool { return len(w.awaited) == 0 })
}

func (w *worker) pollUntil(decide func() connect.Result, finished func() bool) error {
	for deadline := time.Now().Add(w.Patience); !finished(); {
		if time.Now().After(deadline) || w.ctx.Err() != nil {
			return fmt.Errorf("these values were lost, or are late: %q", slices.Sorted(maps.Keys(w.awaited)))
		}
		if _, err := w.poll(time.Until(deadline), decide); err != nil {
			return err
		}
	}
	return nil
}

// poll polls once, cancelling after wait, and settles what comes as decide says.
func (w *worker) poll(wait time.Duration, decide func() connect.Result) (int, error) {
	dst := slices.Repeat([]connect.Record{{Topic: staleTopic, Token: staleTopic, Fault: errNotWritten}}, pollSize)
	task := w.task
	var n int
	if err := w.call("Poll", func(ctx context.Context) (err error) {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer time.AfterFunc(wait, cancel).Stop()
		switch n, err = task.Poll(ctx, dst); {
		case n < 0 || n > len(dst) || (n == 0) == (err == nil):
			return errors.Join(fmt.Errorf("got %d records of %d; return either records or an error", n, len(dst)), err)
		case connect.IsRetriable(err):
			time.Sleep(retryPause)
			return nil
		case ctx.Err() != nil && errors.Is(err, context.Canceled):
			return nil
		}
		return err
	}); err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, nil
	}
	return n, w.settle(dst[:n], decide)
}

func (w *worker) settle(records []connect.Record, decide func() connect.Result) error {
	outcomes := make([]connect.Outcome, len(records))
	inThisPoll := map[string]bool{}
	for i, r := range records {
		if r.Topic == staleTopic || r.Token == staleTopic || errors.Is(r.Fault, errNotWritten) {
			return errors.New("a polled record keeps fields of the old one in dst: assign whole elements")
		}
		outcomes[i] = connect.Outcome{Token: r.Token, Result: connect.Written, Partition: -1, Offset: -1}
		if !r.PositionOnly && !r.Bookkeeping {
			value, err := w.valueOf(r)
			if err != nil {
				return err
			}
			if inThisPoll[value] {
				return fmt.Errorf("%q came twice in one poll: do records share a buffer?", value)
			}
			inThisPoll[value] = true
			if outcomes[i].Result = decide(); outcomes[i].Result.Done() {
				w.done[value] = true
				delete(w.awaited, value)
			} else {
				outcomes[i].Err = errNotWritten
			}
		}
		if outcomes[i].Result == connect.Written && !r.PositionOnly {
			outcomes[i].Partition, outcomes[i].Offset = 0, w.nextOffset
			w.nextOffset++
		}
		if err := w.progress.note(r.Position, outcomes[i].Result); err != nil {
			return err
		}
	}
	task, moved := w.task, w.progress.take()
	return w.call("settling and storing offsets", func(ctx context.Context) error {
		task.Settle(outcomes)
		if err := w.offsets.store(moved); err != nil {
			return err
		}
		if committer, ok := task.(connect.Committer); ok && len(moved) > 0 {
			committer.Committed(ctx, moved)
		}
		return nil
	})
}

func (w *worker) valueOf(r connect.Record) (string, error) {
	value := fmt.Sprintf("%s", r.Value.Boxed())
	switch {
	case r.Fault != nil:
		return "", fmt.Errorf("a record has a Fault: %w", r.Fault)
	case r.Topic == "":
		return "", fmt.Errorf("%q has no Topic", value)
	case w.forgotten[value]:
		return "", fmt.Errorf("%q came again, though it was written before a clean restart", value)
	case !w.awaited[value] && !w.done[value]:
		return "", fmt.Errorf("%q was never produced", value)
	}
	return value, nil
}
