package verify

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// workers is how many partitions are compared at once.
const workers = 4

// verifier is one call of [Run].
type verifier struct {
	Request
	source, target side
	progress       progress
}

// Run compares the topics with their copies, up to the ends that they have when it
// starts. Its error says that it could not read them; what it found is in the Report.
// It gives a cluster that does not answer the client's request timeout to recover.
func Run(ctx context.Context, r Request) (Report, error) {
	began := time.Now()
	v := &verifier{Request: r, source: side{"source", r.Source, r.ReadCommitted}, target: side{"target", r.Target, true}}
	v.progress.report = r.Progress
	topics, err := v.describeTopics(ctx)
	if err != nil {
		return Report{}, err
	}
	var partitions []*partition
	for _, t := range topics {
		partitions = append(partitions, t.partitions...)
	}
	if err := v.findEnds(ctx, partitions); err != nil {
		return Report{}, err
	}
	if err := v.findStarts(ctx, partitions); err != nil {
		return Report{}, err
	}
	for _, p := range partitions {
		v.progress.now.Total += p.source.Until - p.source.From + p.target.Until - p.target.From
	}
	if err := v.compareAll(ctx, partitions); err != nil {
		return Report{}, err
	}
	report := v.summarize(topics)
	report.Bytes, report.Seconds = v.progress.finish(), time.Since(began).Seconds()
	return report, nil
}

// compareAll stops at the first error.
func (v *verifier) compareAll(ctx context.Context, partitions []*partition) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var taken atomic.Int64
	var working sync.WaitGroup
	for range min(workers, len(partitions)) {
		working.Go(func() {
			defer onPanic(stop)
			w := worker{v, connections{}, connections{}}
			defer w.sourceConnections.close()
			defer w.targetConnections.close()
			for i := taken.Add(1); i <= int64(len(partitions)) && ctx.Err() == nil; i = taken.Add(1) {
				if err := w.compare(ctx, partitions[i-1]); err != nil {
					stop(err)
				}
			}
		})
	}
	working.Wait()
	return context.Cause(ctx)
}

// onPanic is deferred by each goroutine, since the worker recovers only on its own.
func onPanic(fail func(error)) {
	if cause := recover(); cause != nil {
		fail(fmt.Errorf("panic: %v", cause))
	}
}
