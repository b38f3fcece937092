package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const waitAfterEmptyPoll = 10 * time.Millisecond

// poller polls the source and sends each batch on its way. One goroutine runs it
// at a time, from a start or a resume to the next pause.
type poller struct {
	source      connect.SourceTask
	gate        *pollGate
	builder     *messageBuilder
	queue       *inflightQueue
	window      *window
	committer   *offsetCommitter
	output      *currentWriter
	failures    *writeFailures
	life        *task.Lifetime
	report      *task.Reporter
	exactlyOnce bool
	// ownBoundaries says that the source ends its transactions.
	ownBoundaries bool
	leastClass    int // of a poll's batch
	// beginSettling must be called before a batch is queued.
	beginSettling func()

	done chan struct{} // nil before the first start
	// last describes the last poll that had records, and sizes the next.
	last struct {
		size    task.Size
		encoded bool
	}
	nextClass int
}

func (p *poller) start(ctx context.Context) {
	done := make(chan struct{})
	p.done = done
	go func() {
		defer close(done)
		defer p.report.Status.Clear(task.Polling)
		p.run(ctx)
		p.output.writer.FlushNow() // no more is coming
		if p.ownBoundaries {
			p.queue.Push(pollerStopped, pollerStoppedSize)
		}
	}()
}

// stopped returns a channel that is closed once the poller is not running.
func (p *poller) stopped() <-chan struct{} {
	if p.done == nil {
		p.done = make(chan struct{})
		close(p.done)
	}
	return p.done
}

// run returns when ctx ends, or after it has reported a failure.
func (p *poller) run(ctx context.Context) {
	var backoff signal.Backoff
	var clearErrorAfter time.Duration // zero unless the last poll failed
	for p.queue.AwaitRoom(ctx) && p.committer.awaitRoom(ctx) && ctx.Err() == nil && p.failures.pending() == nil {
		began := time.Now()
		b, interrupted, err := p.poll(ctx, clearErrorAfter)
		if b != nil && !p.dispatch(ctx, b) {
			return
		}
		switch {
		case err == nil && b == nil: // against the contract, but no reason to spin
			signal.Sleep(ctx, waitAfterEmptyPoll)
		case err == nil:
			if clearErrorAfter > 0 {
				backoff.Reset()
				clearErrorAfter = 0
				p.report.Status.Clear(task.Polling)
			}
		case interrupted:
			if !errors.Is(err, context.Canceled) {
				p.report.Log.Info("a cancelled poll returned an error", "error", p.report.Redact(err.Error()))
			}
		case connect.IsRetriable(err):
			clearErrorAfter = 2*time.Since(began) + p.report.Status.ReportErrorAfter
			p.report.Status.Set(task.Polling, err)
			p.report.BackOff(ctx, &backoff)
		default:
			p.life.FailOn(err)
			return
		}
	}
}

// poll returns a batch if there are records. A source that has recovered may have
// none, so its last error clears once a poll has lasted clearErrorAfter.
func (p *poller) poll(ctx context.Context, clearErrorAfter time.Duration) (b *batch, interrupted bool, err error) {
	if clearErrorAfter > 0 {
		defer time.AfterFunc(clearErrorAfter, func() { p.report.Status.Clear(task.Polling) }).Stop()
	}
	room := p.roomForPoll()
	b = newBatch(classFor(room))
	var n int
	interrupted, err = p.gate.poll(ctx, func(ctx context.Context) (err error) {
		n, err = p.source.Poll(ctx, b.records[:room])
		return err
	})
	if n < 0 || n > room {
		n, interrupted, err = 0, false, fmt.Errorf("the connector's Poll returned %d records in room for %d", n, room)
	}
	p.nextClass = classFor(n + 1)
	if n == 0 {
		b.recycle()
		return nil, interrupted, err
	}
	b = b.trimmed(n)
	b.polled = time.Now()
	return b, interrupted, err
}

// roomForPoll returns how many entries the next poll may give. It follows the
// source's pace, and keeps one poll to about half of the window.
func (p *poller) roomForPoll() int {
	half, least := p.queue.Budget().Half(), int64(batchSizes[p.leastClass])
	room := min(int64(batchSizes[max(p.nextClass, p.leastClass)]), half.Records)
	if last := p.last.size; last.Bytes > 0 {
		room = min(room, half.Bytes*last.Records/last.Bytes)
	}
	if p.last.encoded {
		least = 1
	}
	return int(max(room, least))
}

// dispatch builds and sends a poll's records, and reports whether all were sent.
// A record that meets an outage of a converter or transform holds up those after
// it. If the wait is given up, they all go back to the source.
func (p *poller) dispatch(ctx context.Context, b *batch) bool {
	p.countPolled(b)
	err := p.builder.build(ctx, b)
	for task.IsConversionOutage(err) {
		if !p.exactlyOnce && len(b.entries) > 0 {
			// The records before it need not wait, and might miss their deadlines.
			rest := b.splitOffUnbuilt()
			if !p.send(b) {
				return false
			}
			b = rest
		}
		if err = p.builder.retryNext(ctx, b, err); err != nil {
			break
		}
		err = p.builder.build(ctx, b)
	}
	if err != nil {
		from := len(b.entries)
		if p.exactlyOnce {
			from = 0 // a poll is committed whole or not at all
		}
		b.withholdFrom(from, err)
		p.failures.report(p.builder.awaitedTopic, err)
	}
	return p.send(b) && err == nil
}

func (p *poller) countPolled(b *batch) {
	var polled, active int64
	for i := range b.records {
		r := &b.records[i]
		n := recordsIn(r)
		if active += n; !r.PositionOnly && !r.Bookkeeping {
			polled += n
		}
	}
	p.report.Counters.Update(func(s *task.Stats) {
		s.Polled += polled
		s.ActiveRecords += active
	})
}

// send hands b to the settler, which recycles it. It returns false if the poller
// was abandoned: the source is then closed, and will deliver these records again.
func (p *poller) send(b *batch) bool {
	p.report.Counters.Update(func(s *task.Stats) { s.ActiveBytes += b.bytes })
	if b.bytes > 0 {
		p.last.size, p.last.encoded = b.size(), b.records[len(b.records)-1].Encoded != nil
	}
	b.ahead = p.queue.Held().Bytes + b.bytes
	if p.beginSettling(); !p.queue.Push(b, b.size()) {
		return false
	}
	p.window.sent(p.output.writer.RoundTrip(), p.last.encoded)
	if !p.exactlyOnce { // otherwise the transaction writes it
		p.output.write(b)
		if p.queue.IsHalfFull() { // a lingering batch would soon hold up the polls
			p.output.writer.FlushNow()
		}
	}
	return true
}
