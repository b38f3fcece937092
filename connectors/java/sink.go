package java

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
	"github.com/penstock-connect/penstock/internal/signal"
)

// sink is a Java SinkConnector.
type sink struct {
	connector
	opening *sinkTask
}

func (s *sink) Open(ctx context.Context, env connect.Env) (connect.SinkTask, error) {
	if s.opening == nil {
		s.opening = &sinkTask{
			task: task{env: env}, grace: s.class.provider.grace, timeoutSet: signal.NewWakeup(), turn: make(chan struct{}, 1),
			reportsErrors: s.setting("errors.deadletterqueue.topic.name") != "" || s.setting("errors.log.enable") == "true",
		}
	}
	t := s.opening
	if err := s.startTask(ctx, &t.task, "sink", t.answer, func(w *codec.Writer) { w.Flag(t.reportsErrors) }); err != nil {
		return nil, err
	}
	s.opening = nil
	// A put that was given up may have failed to write the records before its own.
	t.job.KeepsErrors = true
	idling, cancel := context.WithCancel(context.Background())
	t.stopIdling = cancel
	t.idling.Go(func() { t.putWhenIdle(idling, s.class.provider.flushInterval) })
	return t, nil
}

// sinkTask is a Java SinkTask. A record is Written once put has returned, and durable
// once preCommit says so.
type sinkTask struct {
	task
	grace         time.Duration
	reportsErrors bool

	stopIdling context.CancelFunc
	idling     sync.WaitGroup
	partitions atomic.Int64
	lastPut    atomic.Int64 // in Unix milliseconds
	// timeout is what the task gave its context, and is used once.
	timeout    atomic.Int64
	timeoutSet signal.Wakeup
	// retryAt is zero unless the last put asked to be repeated.
	retryAt atomic.Int64
	// failure is the first error after which the task's word on what is durable is void.
	failure atomic.Pointer[error]
	// turn is full from a call's start until its failure is stored, so that no preCommit
	// gets in between an idle put and its failure.
	turn chan struct{}
}

// takeTurn fails if ctx ends while another call has the turn.
func (t *sinkTask) takeTurn(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case t.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the Java plugin has not returned from put: %w", ctx.Err())
	}
}

func (t *sinkTask) call(ctx context.Context, name string, arguments func(*codec.Writer)) (*codec.Reader, error) {
	if err := t.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer func() { <-t.turn }()
	r, err := t.job.Call(ctx, name, arguments)
	if err != nil && !connect.IsRetriable(err) && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
		t.failure.CompareAndSwap(nil, &err)
	}
	return r, err
}

func (t *sinkTask) Put(ctx context.Context, records []connect.SinkRecord, done func()) error {
	if wait := time.Until(time.UnixMilli(t.retryAt.Load())); wait > 0 && !signal.Sleep(ctx, wait) {
		return ctx.Err()
	}
	t.lastPut.Store(time.Now().UnixMilli())
	_, err := t.call(ctx, "put", func(w *codec.Writer) {
		for i := range records {
			if err := w.Try(func() { t.write(w, &records[i]) }); err != nil {
				records[i].Result, records[i].Err = connect.Refused, err
			}
		}
		w.Flag(false)
	})
	if connect.IsRetriable(err) {
		t.retryAt.Store(time.Now().UnixMilli() + t.timeout.Swap(0))
	}
	if err != nil {
		return err
	}
	t.retryAt.Store(0)
	for i := range records {
		if records[i].Result != connect.Refused {
			records[i].Result = connect.Written
		}
	}
	done()
	return nil
}

func (t *sinkTask) write(w *codec.Writer, r *connect.SinkRecord) {
	w.Flag(true)
	w.Text(r.Origin.Topic)
	w.Number(int64(r.Origin.Partition))
	w.Number(r.Offset)
	if t.reportsErrors && r.Consumed != nil {
		w.Bytes(packConsumed(r.Consumed.Record()))
	} else {
		w.Bytes(nil)
	}
	w.Record(&r.Record)
}

// putWhenIdle puts nothing at each interval, as Java does. Iceberg's sink commits from there.
func (t *sinkTask) putWhenIdle(ctx context.Context, interval time.Duration) {
	for wait := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-t.timeoutSet:
			if asked := time.Duration(t.timeout.Load()) * time.Millisecond; asked > 0 {
				wait = min(wait, asked)
			}
			continue
		case <-time.After(wait):
		}
		isIdle := time.Since(time.UnixMilli(t.lastPut.Load())) >= wait && time.Now().UnixMilli() > t.retryAt.Load()+wait.Milliseconds()
		if wait = interval; !isIdle || t.partitions.Load() == 0 || t.failure.Load() != nil {
			continue
		}
		t.timeout.Store(0)
		_, _ = t.call(ctx, "put", func(w *codec.Writer) { w.Flag(false) }) // an error that counts is in failure
		if failure := t.failure.Load(); failure != nil {
			t.fail(fmt.Errorf("the sink failed: %w", *failure))
		}
	}
}

// PreCommit implements [connect.PreCommitter].
func (t *sinkTask) PreCommit(ctx context.Context, offsets map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) {
	if err := t.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer func() { <-t.turn }()
	if failure := t.failure.Load(); failure != nil {
		return nil, *failure
	}
	sent := false
	r, err := t.job.Call(ctx, "preCommit", func(w *codec.Writer) {
		sent = true
		writeOffsets(w, offsets)
	})
	if thrown, ok := errors.AsType[*jvm.Exception](err); ok && sent && !thrown.Broken {
		return nil, connect.Retriable(err) // as in Java, the task lives and gets the records again
	}
	if err != nil {
		return nil, err
	}
	return readOffsets(r), r.Err()
}

// Assigned implements [connect.PartitionWatcher].
func (t *sinkTask) Assigned(ctx context.Context, partitions []connect.TopicPartition) error {
	_, err := t.call(ctx, "open", func(w *codec.Writer) { writePartitions(w, partitions) })
	t.partitions.Add(int64(len(partitions)))
	return err
}

// Revoked implements [connect.PartitionWatcher].
func (t *sinkTask) Revoked(ctx context.Context, partitions []connect.TopicPartition) error {
	t.partitions.Add(-int64(len(partitions)))
	_, err := t.call(ctx, "close", func(w *codec.Writer) { writePartitions(w, partitions) })
	return err
}

// Close gives a hung task little time, since nothing fences a sink whose partitions have moved.
func (t *sinkTask) Close(ctx context.Context) error {
	t.stopIdling()
	t.idling.Wait()
	return t.end(ctx, t.grace)
}
