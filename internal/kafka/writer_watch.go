package kafka

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const (
	// watchInterval is how often a busy writer looks for trouble.
	watchInterval = 500 * time.Millisecond
	// troubleAfter keeps a fault that the first retries cure out of the status.
	troubleAfter = time.Second
	// slowAfter is when a request makes the writer ask whether the leader has moved.
	slowAfter = 2 * time.Second
	// silenceAfter is when having no answer at all counts as trouble.
	silenceAfter = 10 * time.Second
)

// watch enforces deadlines and reports trouble, on a timer that runs only
// while messages are outstanding.
type watch struct {
	timer  *time.Timer
	alarm  time.Time // when the timer fires; zero if it is not set
	expiry time.Time // no outstanding message has an earlier Deadline

	trouble error
	wrote   bool // something was confirmed since trouble was last found

	telling sync.Mutex // keeps reports in order; taken before Writer.mu
	told    error
}

func (w *watch) due(now time.Time) bool { return !w.expiry.IsZero() && !now.Before(w.expiry) }

func (l *lane) slow(now time.Time) bool {
	return !l.busySince.IsZero() && now.Sub(l.busySince) >= slowAfter
}

func (w *Writer) setAlarm(now time.Time) {
	at := earlier(w.watch.expiry, now.Add(watchInterval))
	if w.outstanding == 0 || w.life.Err() != nil || !w.watch.alarm.IsZero() && !at.Before(w.watch.alarm) {
		return
	}
	w.watch.alarm = at
	if w.watch.timer == nil {
		w.watch.timer = time.AfterFunc(at.Sub(now), w.onAlarm)
		return
	}
	w.watch.timer.Reset(at.Sub(now))
}

func (w *Writer) onAlarm() {
	w.mu.Lock()
	defer w.unlock()
	now := time.Now()
	w.watch.alarm = time.Time{}
	w.review(now)
	if w.watch.due(now) {
		w.expire(now)
	}
	w.setAlarm(now)
}

// expire fails each message that is past its Deadline or abandoned, and those
// behind it.
func (w *Writer) expire(now time.Time) {
	w.watch.expiry = time.Time{}
	over := func(e entry) bool {
		if e.call.abandoned != nil || !e.msg.Deadline.IsZero() && !now.Before(e.msg.Deadline) {
			return true
		}
		w.watch.expiry = earlier(w.watch.expiry, e.msg.Deadline)
		return false
	}
	reason := func(e entry, cause error) error {
		if e.call.abandoned != nil {
			return e.call.abandoned
		}
		return timedOut(cause)
	}
	for _, t := range w.topics {
		if i := slices.IndexFunc(t.waiting, over); i >= 0 {
			w.failWaiting(t, i, reason(t.waiting[i], t.holdup()))
		}
		for _, p := range t.partitions {
			if i := slices.IndexFunc(p.entries(), over); i >= 0 {
				w.fail(p, i, reason(p.entries()[i], p.holdup()))
			}
		}
	}
}

func timedOut(cause error) error {
	return connect.Retriable(fmt.Errorf("%w: %w", ErrTimedOut, cause))
}

// holdup says what the topic's held messages are waiting for.
func (t *outTopic) holdup() error {
	if t.cause != nil {
		return t.cause
	}
	return connect.Retriable(fmt.Errorf("no answer from Kafka about topic %q", t.name))
}

// holdup says what the partition's messages are waiting for.
func (p *outPartition) holdup() error {
	switch {
	case p.state == parked && p.topic.cause != nil:
		return p.topic.cause
	case p.cause != nil:
		return p.cause
	case p.state == parked:
		return p.topic.holdup()
	default:
		return connect.Retriable(fmt.Errorf("write to %v: no answer from broker %d", p, p.leader))
	}
}

func (r *retry) lasting(now time.Time) bool {
	return r.cause != nil && now.Sub(r.since) >= troubleAfter
}

// review looks for what has been stuck longest, and reports a change.
func (w *Writer) review(now time.Time) {
	if w.stopped != nil {
		return
	}
	var trouble error
	var oldest time.Time
	consider := func(since time.Time, lasting bool, holdup func() error) {
		if (lasting || now.Sub(since)-w.settings.linger >= silenceAfter) && (trouble == nil || since.Before(oldest)) {
			trouble, oldest = holdup(), since
		}
	}
	for _, t := range w.topics {
		if len(t.waiting) > 0 {
			consider(t.waitingSince, t.lasting(now), t.holdup)
		}
		for _, p := range t.partitions {
			if p.len() == 0 {
				continue
			}
			// A partition that waits its turn in a lane that moves is not stuck.
			since := p.waitingSince
			if p.lane != nil && p.cause == nil {
				if since = p.lane.busySince; since.IsZero() {
					continue
				}
			}
			consider(since, p.lasting(now) || p.state == parked && t.lasting(now), p.holdup)
			if p.lane != nil && p.lane.slow(now) && now.Sub(t.refreshed) >= time.Second {
				w.refreshSoon(t)
			}
		}
	}
	if trouble != nil || w.watch.wrote {
		w.setTrouble(trouble)
	}
}

func (w *Writer) setTrouble(trouble error) {
	w.watch.wrote = false
	if w.options.Trouble != nil && !sameText(trouble, w.watch.trouble) {
		w.watch.trouble = trouble
		w.finished = append(w.finished, w.tell)
	}
}

// tell passes the latest trouble on.
func (w *Writer) tell() {
	w.watch.telling.Lock()
	defer w.watch.telling.Unlock()
	w.mu.Lock()
	trouble := w.watch.trouble
	w.mu.Unlock()
	if w.life.Err() == nil && !sameText(trouble, w.watch.told) {
		w.watch.told = trouble
		w.options.Trouble(trouble)
	}
}

func sameText(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error()
}
