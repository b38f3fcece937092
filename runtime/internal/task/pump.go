package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

const emptyPollRest = 10 * time.Millisecond

// pump polls the source and turns records into messages. One goroutine runs it
// at a time, from a start or a resume to the next pause.
type pump struct {
	*session
	stopped chan struct{}
	class   int // of the next poll's batch
	// awaited is the topic to wait for if the last route was given up. It is ""
	// if only the source can tell when that topic is ready.
	awaited    string
	scratch    connect.Record // what transforms work on
	conversion connect.Conversion
}

func newPump(s *session) *pump {
	p := &pump{session: s, stopped: make(chan struct{}), class: smallestPollClass}
	close(p.stopped)
	return p
}

func (p *pump) start(ctx context.Context) {
	stopped := make(chan struct{})
	p.stopped = stopped
	go func() {
		defer close(stopped)
		defer p.board.report(polling, nil)
		p.run(ctx)
		p.writer.Hurry() // no more is coming
	}()
}

// run returns when ctx ends, or after it has reported a setback or a failure.
func (p *pump) run(ctx context.Context) {
	var delay signal.Backoff
	var doubt time.Duration
	for p.ledger.awaitRoom(ctx) && p.keeper.awaitRoom(ctx) && ctx.Err() == nil && p.setback.Load() == nil {
		began := time.Now()
		b, interrupted, err := p.poll(ctx, doubt)
		if b != nil && !p.dispatch(ctx, b) {
			return
		}
		switch {
		case err == nil && b == nil: // against the contract, but no reason to spin
			sleep(ctx, emptyPollRest, nil)
		case err == nil:
			if doubt > 0 {
				delay, doubt = signal.Backoff{}, 0
				p.board.report(polling, nil)
			}
		case interrupted:
			if !errors.Is(err, context.Canceled) {
				p.log.Info("a cancelled poll returned an error", "error", p.spec.Redact(err.Error()))
			}
		case connect.IsRetriable(err):
			doubt = 2*time.Since(began) + p.board.blip
			p.board.report(polling, err)
			p.backOff(ctx, &delay)
		default:
			p.failOn(err)
			return
		}
	}
}

// poll returns a batch if there are records. A source that has recovered may
// have none to prove it, so its trouble clears once it has been quiet for doubt.
func (p *pump) poll(ctx context.Context, doubt time.Duration) (b *batch, interrupted bool, err error) {
	if doubt > 0 {
		defer time.AfterFunc(doubt, func() { p.board.report(polling, nil) }).Stop()
	}
	b = newBatch(p.class)
	var n int
	interrupted, err = p.gate.poll(ctx, func(ctx context.Context) (err error) {
		n, err = p.source.Poll(ctx, b.records)
		return err
	})
	if n < 0 || n > len(b.records) {
		n, interrupted, err = 0, false, fmt.Errorf("the connector's Poll returned %d records in room for %d", n, len(b.records))
	}
	p.class = max(classFor(n+1), smallestPollClass)
	if n == 0 {
		b.recycle()
		return nil, interrupted, err
	}
	b = b.fitted(n)
	b.polled = time.Now()
	return b, interrupted, err
}

// dispatch sends a batch on its way, and reports whether all of it went.
func (p *pump) dispatch(ctx context.Context, b *batch) bool {
	err := plugin.Guard("a transform or converter", func() error { return p.prepare(ctx, b) })
	p.scratch = connect.Record{}
	if err != nil {
		from := len(b.entries)
		if p.exactlyOnce() {
			from = 0 // a poll is committed whole or not at all
		}
		b.withholdFrom(from, err)
		p.undelivered(p.awaited, err)
	}
	var polled int64
	for i := range b.records {
		if r := &b.records[i]; !r.PositionOnly && !r.Bookkeeping {
			polled++
		}
	}
	// The settler may recycle b as soon as it has it.
	records, bytes := int64(len(b.records)), b.bytes
	p.count(func(s *Stats) {
		s.Polled += polled
		s.ActiveRecords += records
		s.ActiveBytes += bytes
	})
	if !p.ledger.push(b) {
		return false // abandoned: the source is closed, and will deliver these again
	}
	if !p.exactlyOnce() {
		p.write(b)
		if p.ledger.halfFull() { // a lingering batch would soon hold up the polls
			p.writer.Hurry()
		}
	}
	return err == nil
}

// write gives b to the writer; b.written tells when that is done with it.
func (s *session) write(b *batch) {
	if len(b.msgs) == 0 {
		b.onWritten()
		return
	}
	s.writer.Write(b.msgs, b.onWritten)
}
