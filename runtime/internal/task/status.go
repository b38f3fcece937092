package task

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/fault"
)

// Status is what a running task says of itself.
type Status struct {
	Paused bool
	// Trouble is why the task cannot progress, or nil. It may hold secrets.
	Trouble error
	// Since is when the trouble began.
	Since time.Time
}

func (s Status) fault() fault.Fault { return fault.Fault{Cause: s.Trouble, Since: s.Since} }

// StatusTracker works out a task's status from its faults and its pause, and
// publishes each change. It is safe for concurrent use.
type StatusTracker struct {
	// An error shows once it has lasted ReportErrorAfter, and a silence once it
	// has lasted ReportSilenceAfter. Neither may change after Start.
	ReportErrorAfter, ReportSilenceAfter time.Duration

	publish     func(Status)
	logHeldUp   func(cause error)
	pluginParty string

	mu     sync.Mutex
	faults fault.Tracker[FaultSource]
	// The task is paused when a pause is wanted and it is not working.
	pauseWanted, working bool
	running, opened      bool
	last                 *Status
	lastParty            string
	lastAt               time.Time
	timer                *time.Timer
	refreshAt            time.Time // zero unless timer is set
	// assumeRecoveredAt, unless zero, is when FailedAgain clears if there is nothing to write.
	assumeRecoveredAt time.Time
	throttleEnds      time.Time
}

func newStatusTracker(publish func(Status), logHeldUp func(error)) *StatusTracker {
	if publish == nil {
		publish = func(Status) {}
	}
	return &StatusTracker{
		ReportErrorAfter: 2 * time.Second, ReportSilenceAfter: 10 * time.Second,
		publish: publish, logHeldUp: logHeldUp, pluginParty: "source",
	}
}

// Start begins publishing.
func (t *StatusTracker) Start() { t.change(func() { t.running = true }) }

// Stop ends publishing.
func (t *StatusTracker) Stop() {
	t.change(func() {
		if t.running, t.lastParty = false, ""; t.timer != nil {
			t.timer.Stop()
		}
	})
}

// StartWorking reports whether the task may take records, which a pause forbids.
func (t *StatusTracker) StartWorking() (may bool) {
	t.change(func() {
		may = !t.pauseWanted
		t.working, t.opened = may, true
	})
	return may
}

// StopWorking says that the task takes no more records, so a pause may show.
func (t *StatusTracker) StopWorking() { t.change(func() { t.working, t.opened = false, true }) }

// WantPause asks for a pause or its end. The status is published from the timer,
// since the caller may hold a lock that the receiver of the status needs.
func (t *StatusTracker) WantPause(wanted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauseWanted = wanted; t.running {
		t.refreshBy(time.Now())
	}
}

// IsPauseWanted returns what WantPause was last given.
func (t *StatusTracker) IsPauseWanted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pauseWanted
}

// HeldUpBy returns "source", "sink", "conversion", "kafka" or "offsets" for the
// oldest fault that the status shows, or "" if it shows none.
func (t *StatusTracker) HeldUpBy() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastParty
}

// Set records a source's latest error, or with nil, that it has recovered.
func (t *StatusTracker) Set(source FaultSource, cause error) { t.SetSince(source, cause, time.Time{}) }

// Has reports whether a source has a fault, even one too recent to show.
func (t *StatusTracker) Has(source FaultSource) bool { return t.faults.Get(source).Cause != nil }

// Clear says that a source has recovered, or that a silence has ended.
func (t *StatusTracker) Clear(source FaultSource) { t.Set(source, nil) }

// Await starts a silence, which lasts until Clear.
func (t *StatusTracker) Await(silence FaultSource) { t.Set(silence, silences[silence]) }

// SetSince is Set for a fault that began at since, unless that is zero.
func (t *StatusTracker) SetSince(source FaultSource, cause error, since time.Time) {
	t.change(func() { t.faults.SetSince(source, cause, since) })
}

// throttledUntil makes a quota the explanation for Kafka's silence.
func (t *StatusTracker) throttledUntil(end time.Time) { t.change(func() { t.throttleEnds = end }) }

// Earliest returns when the first of those sources' faults began, or else now.
func (t *StatusTracker) Earliest(among ...FaultSource) time.Time {
	first := time.Now()
	for _, source := range among {
		if f := t.faults.Get(source); f.Cause != nil && f.Since.Before(first) {
			first = f.Since
		}
	}
	return first
}

// Recovered clears Recovering. FailedAgain stays until WriteSucceeded, or until
// the task turns out to have nothing to write.
func (t *StatusTracker) Recovered() {
	t.change(func() {
		t.faults.Set(Recovering, nil)
		if t.faults.Get(FailedAgain).Cause != nil {
			t.assumeRecoveredAt = time.Now().Add(t.ReportSilenceAfter)
		}
	})
}

// WriteSucceeded confirms a recovery.
func (t *StatusTracker) WriteSucceeded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.assumeRecoveredAt.IsZero() {
		t.confirmRecovery()
		t.refresh()
	}
}

// WriteFailed says that the last recovery did not hold.
func (t *StatusTracker) WriteFailed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.assumeRecoveredAt = time.Time{}
}

func (t *StatusTracker) confirmRecovery() {
	t.assumeRecoveredAt = time.Time{}
	t.faults.Set(FailedAgain, nil)
}

func (t *StatusTracker) confirmRecoveryIfIdle(now time.Time) {
	switch {
	case t.assumeRecoveredAt.IsZero():
	case now.Before(t.assumeRecoveredAt):
		t.refreshBy(t.assumeRecoveredAt)
	case t.faults.Get(AwaitingKafka).Cause == nil:
		t.confirmRecovery()
	}
}

func (t *StatusTracker) change(apply func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	apply()
	t.refresh()
}

// refresh publishes the status if it has changed.
func (t *StatusTracker) refresh() {
	if !t.running {
		return
	}
	now := time.Now()
	t.confirmRecoveryIfIdle(now)
	next, party := t.current(now)
	if !t.opened && !next.Paused && next.Trouble == nil {
		return // the task is not running yet, and nothing is wrong yet
	}
	wasHeldUp, isHeldUp := t.last != nil && t.last.Trouble != nil, next.Trouble != nil
	if t.last != nil && t.last.Paused == next.Paused && wasHeldUp == isHeldUp {
		if t.last.fault().Equal(next.fault()) {
			return
		}
		// Each status is a write to Kafka, so a changing cause is published slowly.
		if due := t.lastAt.Add(t.ReportErrorAfter); now.Before(due) {
			t.refreshBy(due)
			return
		}
	}
	if wasHeldUp != isHeldUp {
		t.logHeldUp(next.Trouble)
	}
	t.last, t.lastParty, t.lastAt = new(next), party, now
	t.publish(next)
}

// current returns the status as of now, and sets the timer for faults that are
// too recent to show.
func (t *StatusTracker) current(now time.Time) (status Status, party string) {
	status.Paused = t.pauseWanted && !t.working
	var faults [faultSources]fault.Fault
	t.faults.Each(func(source FaultSource, f fault.Fault) { faults[source] = f })
	for source := range faultSources {
		f, delay := &faults[source], t.ReportErrorAfter
		if f.Cause == nil || source.isSilence() && status.Trouble != nil {
			continue
		}
		if source.isSilence() {
			delay = t.ReportSilenceAfter
		}
		if shows := f.Since.Add(delay); now.Before(shows) {
			t.refreshBy(shows)
			continue
		}
		if explained := t.throttleEnds.Add(t.ReportErrorAfter); source == AwaitingKafka && now.Before(explained) {
			f.Cause = errThrottled
			t.refreshBy(explained)
		}
		if status.Trouble == nil || f.Since.Before(status.Since) {
			status.Since, party = f.Since, source.party(f.Cause, t.pluginParty)
		}
		status.Trouble = joinIfNew(status.Trouble, f.Cause)
	}
	return status, party
}

func joinIfNew(shown, cause error) error {
	switch {
	case shown == nil:
		return cause
	case strings.Contains(shown.Error(), cause.Error()):
		return shown
	default:
		return errors.Join(shown, cause)
	}
}

func (t *StatusTracker) refreshBy(at time.Time) {
	if !t.refreshAt.IsZero() && !at.Before(t.refreshAt) {
		return
	}
	if t.refreshAt = at; t.timer != nil {
		t.timer.Reset(time.Until(at))
		return
	}
	t.timer = time.AfterFunc(time.Until(at), func() { t.change(func() { t.refreshAt = time.Time{} }) })
}
