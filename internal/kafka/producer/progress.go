package producer

import (
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
)

const (
	// watchInterval is how often a busy writer looks for trouble.
	watchInterval = 500 * time.Millisecond
	// reportErrorAfter keeps a fault that the first retries cure out of the status.
	reportErrorAfter = time.Second
	// slowAfter is when a request makes the writer ask whether the leader has moved.
	slowAfter = 2 * time.Second
	// reportSilenceAfter is when having no answer at all counts as trouble.
	reportSilenceAfter = 10 * time.Second
)

// watch enforces deadlines and reports trouble, on a timer that runs only
// while messages are outstanding.
type watch struct {
	timer  *time.Timer
	alarm  time.Time // when the timer fires; zero if it is not set
	expiry time.Time // no outstanding message has an earlier Deadline

	faults   fault.Tracker[faultSource]
	troubled bool // messages are stuck
	wrote    bool // something was confirmed since that was last found
}

// faultSource is what a Writer can be waiting for.
type faultSource uint8

const (
	stuckMessages faultSource = iota
	stuckCoordinator
)

func (w *watch) due(now time.Time) bool { return !w.expiry.IsZero() && !now.Before(w.expiry) }

func (s *brokerSender) slow(now time.Time) bool {
	return !s.busySince.IsZero() && now.Sub(s.busySince) >= slowAfter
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
	w.checkProgress(now)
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
		if e.call.whyAbandoned() != nil || !e.msg.Deadline.IsZero() && !now.Before(e.msg.Deadline) {
			return true
		}
		w.watch.expiry = earlier(w.watch.expiry, e.msg.Deadline)
		return false
	}
	reason := func(e entry, cause error) error {
		if e.call.whyAbandoned() != nil {
			return e.call.whyAbandoned()
		}
		return timedOut(cause)
	}
	for _, t := range w.topics {
		if i := slices.IndexFunc(t.unplaced, over); i >= 0 {
			w.failUnplaced(t, i, reason(t.unplaced[i], t.blocker()))
		}
		for _, p := range t.partitions {
			if i := slices.IndexFunc(p.queue.entries(), over); i >= 0 {
				w.fail(p, i, reason(p.queue.entries()[i], p.blocker()))
			}
		}
	}
}

func timedOut(cause error) error {
	return connect.Retriable(fmt.Errorf("%w: %w", ErrTimedOut, cause))
}

// blocker says what the topic's unplaced messages are waiting for.
func (t *topicWriter) blocker() error {
	if t.retry.cause != nil {
		return t.retry.cause
	}
	return connect.Retriable(fmt.Errorf("no answer from Kafka about topic %q", t.name))
}

// blocker says what the partition's messages are waiting for.
func (p *partitionWriter) blocker() error {
	switch {
	case p.phase == parked && p.topic.retry.cause != nil:
		return p.topic.retry.cause
	case p.retry.cause != nil:
		return p.retry.cause
	case p.phase == parked:
		return p.topic.blocker()
	default:
		return connect.Retriable(fmt.Errorf("write to %v: no answer from broker %d", p, p.leader))
	}
}

func (r *retryState) lasting(now time.Time) bool {
	return r.cause != nil && now.Sub(r.since) >= reportErrorAfter
}

// checkProgress looks for what has been stuck longest, and reports a change.
func (w *Writer) checkProgress(now time.Time) {
	if w.stopped != nil {
		return
	}
	var trouble error
	var oldest time.Time
	consider := func(since time.Time, lasting bool, blocker func() error) {
		if (lasting || now.Sub(since)-w.settings.linger >= reportSilenceAfter) && (trouble == nil || since.Before(oldest)) {
			trouble, oldest = blocker(), since
		}
	}
	for _, t := range w.topics {
		if len(t.unplaced) > 0 {
			consider(t.unplacedSince, t.retry.lasting(now), t.blocker)
		}
		for _, p := range t.partitions {
			if p.queue.len() == 0 {
				continue
			}
			// A partition that waits its turn at a sender that is working is not stuck.
			since := p.waitingSince
			if p.sender != nil && p.retry.cause == nil {
				if since = p.sender.busySince; since.IsZero() {
					continue
				}
			}
			consider(since, p.retry.lasting(now) || p.phase == parked && t.retry.lasting(now), p.blocker)
			if p.sender != nil && p.sender.slow(now) && now.Sub(t.refreshed) >= time.Second {
				w.refreshSoon(t)
			}
		}
	}
	if trouble != nil || w.watch.wrote {
		w.watch.troubled, w.watch.wrote = trouble != nil, false
		w.watch.faults.Set(stuckMessages, trouble)
	}
}
