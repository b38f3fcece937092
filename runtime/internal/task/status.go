package task

import (
	"errors"
	"sync"
	"time"
)

// Status is what a running task says of itself.
type Status struct {
	Paused bool
	// Trouble is why the task cannot progress, or nil. It may hold secrets.
	Trouble error
	// Since is when the trouble began.
	Since time.Time
}

// concern is a source of trouble. Each has its own place on the board, so that
// one clearing does not hide another.
type concern int

const (
	opening concern = iota
	polling
	sourceSays
	preparing
	writing
	recovering
	relapsed // Kafka seemed to be back, and was not
	storing
	// These have no cause to tell, and show only when nothing else does.
	unconfirmed
	unanswered
	concerns
)

// blames names who has to act on each concern.
var blames = [concerns]string{
	opening: "source", polling: "source", sourceSays: "source", unanswered: "source",
	preparing: "kafka", writing: "kafka", recovering: "kafka", relapsed: "kafka", unconfirmed: "kafka",
	storing: "offsets",
}

// HeldUpBy returns "source", "kafka" or "offsets" for the oldest trouble that
// the status shows, or "" if it shows none.
func (t *Task) HeldUpBy() string {
	t.board.mu.Lock()
	defer t.board.mu.Unlock()
	return t.board.blame
}

// Trouble shows once it has lasted for a blip, a silence once it is a stall.
const (
	defaultBlip  = 2 * time.Second
	defaultStall = 10 * time.Second
)

type trouble struct {
	cause error
	since time.Time
}

// board works out a task's status and publishes its changes.
type board struct {
	publish     func(Status)
	logTrouble  func(error)
	blip, stall time.Duration

	mu       sync.Mutex
	troubles [concerns]trouble
	// The task is paused when a pause is wanted and it is not pumping.
	pauseWanted, pumping bool
	running, opened      bool
	last                 *Status
	blame                string // for last
	lastAt               time.Time
	timer                *time.Timer
	wakeAt               time.Time // zero unless timer is set
	// probationEnds, unless zero, is when a relapse clears if there is nothing to write.
	probationEnds time.Time
}

func newBoard(publish func(Status), logTrouble func(error)) *board {
	if publish == nil {
		publish = func(Status) {}
	}
	return &board{publish: publish, logTrouble: logTrouble, blip: defaultBlip, stall: defaultStall}
}

func (b *board) start() { b.change(func() { b.running = true }) }

// startPumping reports whether the pump may start, which a pause forbids.
func (b *board) startPumping() (may bool) {
	b.change(func() {
		may = !b.pauseWanted
		b.pumping, b.opened = may, true
	})
	return may
}

func (b *board) stopPumping() { b.change(func() { b.pumping, b.opened = false, true }) }

func (b *board) stop() {
	b.change(func() {
		if b.running, b.blame = false, ""; b.timer != nil {
			b.timer.Stop()
		}
	})
}

// wantPause publishes from the timer, since its caller may hold a lock that
// the receiver of the status needs.
func (b *board) wantPause(wanted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pauseWanted = wanted; b.running {
		b.wakeBy(time.Now())
	}
}

func (b *board) isPauseWanted() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pauseWanted
}

// report sets a concern's cause, or clears it with nil.
func (b *board) report(c concern, cause error) { b.reportSince(c, cause, time.Time{}) }

// reportSince is report for trouble that began earlier, unless since is zero.
func (b *board) reportSince(c concern, cause error, since time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &b.troubles[c]
	switch {
	case cause == nil && t.cause == nil:
		return
	case !since.IsZero():
		t.since = since
	case t.cause == nil:
		t.since = time.Now()
	}
	t.cause = cause
	b.refresh()
}

// startProbation leaves a relapse on show until a record is written, or the
// task turns out to have none.
func (b *board) startProbation() {
	b.change(func() {
		if b.troubles[relapsed].cause != nil {
			b.probationEnds = time.Now().Add(b.stall)
		}
	})
}

func (b *board) endProbation(passed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probationEnds.IsZero() {
		return
	}
	if b.probationEnds = (time.Time{}); passed {
		b.troubles[relapsed].cause = nil
		b.refresh()
	}
}

func (b *board) reviewProbation(now time.Time) {
	switch {
	case b.probationEnds.IsZero():
	case now.Before(b.probationEnds):
		b.wakeBy(b.probationEnds)
	case b.troubles[unconfirmed].cause == nil:
		b.probationEnds, b.troubles[relapsed].cause = time.Time{}, nil
	}
}

// earliest returns when the first of those concerns arose, or else now.
func (b *board) earliest(among ...concern) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := time.Now()
	for _, c := range among {
		if t := b.troubles[c]; t.cause != nil && t.since.Before(first) {
			first = t.since
		}
	}
	return first
}

func (b *board) change(apply func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	apply()
	b.refresh()
}

func (b *board) refresh() {
	if !b.running {
		return
	}
	now := time.Now()
	b.reviewProbation(now)
	next, blame := b.current(now)
	if !b.opened && !next.Paused && next.Trouble == nil {
		return // nothing true can be said yet
	}
	wasTroubled := b.last != nil && b.last.Trouble != nil
	if b.last != nil && b.last.Paused == next.Paused && wasTroubled == (next.Trouble != nil) {
		if !wasTroubled || b.last.Since.Equal(next.Since) && b.last.Trouble.Error() == next.Trouble.Error() {
			return
		}
		// Each status is a write to Kafka, so a shifting cause is told slowly.
		if due := b.lastAt.Add(b.blip); now.Before(due) {
			b.wakeBy(due)
			return
		}
	}
	if wasTroubled != (next.Trouble != nil) {
		b.logTrouble(next.Trouble)
	}
	b.last, b.blame, b.lastAt = new(next), blame, now
	b.publish(next)
}

// current returns the status as of now, and sets the timer for trouble that is
// too young to show.
func (b *board) current(now time.Time) (status Status, blame string) {
	status.Paused = b.pauseWanted && !b.pumping
	for c, t := range &b.troubles {
		silence := concern(c) >= unconfirmed
		if t.cause == nil || silence && status.Trouble != nil {
			continue
		}
		shows := t.since.Add(b.blip)
		if silence {
			shows = t.since.Add(b.stall)
		}
		switch {
		case now.Before(shows):
			b.wakeBy(shows)
		case status.Trouble == nil:
			status.Trouble, status.Since, blame = t.cause, t.since, blames[c]
		default:
			if status.Trouble = errors.Join(status.Trouble, t.cause); t.since.Before(status.Since) {
				status.Since, blame = t.since, blames[c]
			}
		}
	}
	return status, blame
}

func (b *board) wakeBy(at time.Time) {
	if !b.wakeAt.IsZero() && !at.Before(b.wakeAt) {
		return
	}
	if b.wakeAt = at; b.timer != nil {
		b.timer.Reset(time.Until(at))
		return
	}
	b.timer = time.AfterFunc(time.Until(at), func() { b.change(func() { b.wakeAt = time.Time{} }) })
}
