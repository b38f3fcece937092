package task

import (
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/subscriber"
	"github.com/penstock-connect/penstock/internal/signal"
)

// item is a delivery on its way to Kafka, and the Token of its records.
type item struct {
	delivery *subscriber.Delivery
	copy     dedup.Copy

	// Guarded by the buffer's lock.
	unsettled                 int // records
	failed, expired, finished bool
	// unwritten says that a record settled as other than Written, so the worker may still read its bytes.
	unwritten bool
}

// buffer holds a task's messages from admission until they are settled, within
// the flow-control limits, and until they are polled also within the task's
// read-ahead. It stops the session that feeds it when one fails.
type buffer struct {
	maxMessages int64
	readAhead   func() int64
	expiry      time.Duration
	filter      *dedup.Filter
	ready       signal.Wakeup // tells Poll of a message or an error

	// admissionMu is held by whoever waits for room, so that small messages do not starve a large one.
	admissionMu sync.Mutex

	mu             sync.Mutex
	roomFreed      sync.Cond // also signalled when the session stops
	session        *subscriber.Session
	queued, polled []*item // oldest first
	held, bytes    int64
	queuedBytes    int64
	// These limits change, and are read again for each response and after each wait.
	maxBytes, maxQueuedBytes int64
	expiries                 int64
	err                      error
	// halted follows a transaction that failed or whose outcome is unknown. Only
	// reading the ledger again can tell which messages are in Kafka.
	halted bool
}

func newBuffer(pull subscriber.Settings, expiry time.Duration, filter *dedup.Filter) *buffer {
	b := &buffer{
		maxMessages: pull.MaxMessages, readAhead: pull.ReadAhead,
		expiry: expiry, filter: filter, ready: signal.NewWakeup(),
	}
	b.roomFreed.L = &b.mu
	return b
}

// keepPulling starts a session if the last one is done, or returns the error that failed the task.
func (b *buffer) keepPulling(start func() (*subscriber.Session, error)) (sessionDone <-chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil || b.halted {
		return nil, b.err
	}
	if b.session == nil || b.session.IsDone() {
		if b.session, err = start(); err != nil {
			return nil, err
		}
	}
	return b.session.Done(), nil
}

func (b *buffer) latestSession() *subscriber.Session {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.session
}

// enqueue waits for room, and reports false if the session stops first.
func (b *buffer) enqueue(s *subscriber.Session, it *item) bool {
	b.admissionMu.Lock()
	defer b.admissionMu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	for size := it.delivery.Size; !s.IsStopped(); {
		if b.hasRoom(size) {
			b.held, b.bytes = b.held+1, b.bytes+size
			b.queued, b.queuedBytes = append(b.queued, it), b.queuedBytes+size
			return true
		}
		b.ready.Notify()
		b.roomFreed.Wait()
		b.maxBytes, b.maxQueuedBytes = s.MaxBytes(), b.readAhead()
	}
	return false
}

func (b *buffer) hasRoom(size int64) bool {
	withinLimits := b.held == 0 || b.held < b.maxMessages && b.bytes+size <= b.maxBytes
	return withinLimits && (len(b.queued) == 0 || b.queuedBytes+size <= b.maxQueuedBytes)
}

// updateLimits comes before the messages of each response are enqueued.
func (b *buffer) updateLimits(s *subscriber.Session) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.maxBytes, b.maxQueuedBytes = s.MaxBytes(), b.readAhead()
}

func (b *buffer) hasQueued() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queued) > 0
}

// take marks the oldest queued message as polled and returns it, if it fits in room or is the poll's first.
func (b *buffer) take(room int64, first bool) *item {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queued) == 0 || !first && b.queued[0].delivery.Size > room {
		return nil
	}
	it := pop(&b.queued)
	it.unsettled, b.queuedBytes = 1, b.queuedBytes-it.delivery.Size
	b.roomFreed.Signal()
	b.polled = append(b.polled, it)
	return it
}

// expect says that a polled message has that many records, not one.
func (b *buffer) expect(it *item, records int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	it.unsettled = records
}

func (b *buffer) settle(outcomes []connect.Outcome) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, o := range outcomes {
		done := o.Result.Done()
		if !done {
			b.halted = b.filter.HasLedger()
			b.stopLocked(now)
		}
		switch token := o.Token.(type) {
		case *item:
			token.unwritten = token.unwritten || o.Result != connect.Written
			b.settleLocked(token, 1, done, now)
		case *dedup.Batch:
			if done {
				b.filter.Committed(token)
			}
		}
	}
}

// abandon fails those records of a polled message that the worker never got.
func (b *buffer) abandon(it *item, records int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settleLocked(it, records, false, time.Now())
}

// settleLocked accounts for some of a polled message's records.
func (b *buffer) settleLocked(it *item, records int, done bool, now time.Time) {
	it.failed = it.failed || !done
	if it.unsettled -= records; it.unsettled > 0 {
		return
	}
	b.finishLocked(it, now)
	for len(b.polled) > 0 && b.polled[0].finished {
		pop(&b.polled)
	}
}

// finishLocked tells the filter before Pub/Sub, so that a redelivery finds the outcome.
func (b *buffer) finishLocked(it *item, now time.Time) {
	b.filter.Release(&it.copy, !it.failed, now)
	switch {
	case it.expired: // and so already nacked
	case it.failed:
		if b.overdue(it, now) {
			b.expiries++
		}
		it.delivery.Nack()
	default:
		it.delivery.AckWritten(now)
	}
	it.finished = true
	if it.failed || it.unwritten {
		it.delivery.DropContent()
	} else {
		it.delivery.RecycleContent()
	}
	b.held, b.bytes = b.held-1, b.bytes-it.delivery.Size
	b.roomFreed.Signal()
}

// stop stops the session and nacks what was not polled.
func (b *buffer) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopLocked(time.Now())
}

func (b *buffer) stopLocked(now time.Time) {
	if b.session != nil {
		b.session.Stop()
		b.roomFreed.Signal()
	}
	for _, it := range b.queued {
		it.failed = true
		b.finishLocked(it, now)
	}
	b.queued, b.queuedBytes = nil, 0
}

// fail stops the session, and has Poll return the first such error.
func (b *buffer) fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.err = err
	}
	b.stopLocked(time.Now())
	b.ready.Notify()
}

func (b *buffer) overdue(it *item, now time.Time) bool {
	return now.Sub(it.delivery.Received) >= b.expiry
}

// expire nacks the messages that have been held for too long, and counts them. A
// polled one keeps its room until it settles, and may still turn out to be delivered.
func (b *buffer) expire(now time.Time) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.expiries
	if len(b.queued) > 0 && b.overdue(b.queued[0], now) {
		b.stopLocked(now)
	}
	for _, it := range b.polled {
		if it.finished || it.expired || !b.overdue(it, now) {
			continue
		}
		b.stopLocked(now)
		it.expired = true
		// Under exactly-once its transaction may yet commit, so copies must go on waiting.
		if !b.filter.HasLedger() {
			b.filter.Release(&it.copy, false, now)
		}
		b.expiries++
		it.delivery.Nack()
	}
	return b.expiries - before
}

type bufferStats struct {
	messages, bytes, expiries int64
	oldest                    time.Duration
}

func (b *buffer) stats(now time.Time) bufferStats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := bufferStats{messages: b.held, bytes: b.bytes, expiries: b.expiries}
	for _, queue := range [...][]*item{b.polled, b.queued} {
		if len(queue) > 0 {
			stats.oldest = max(stats.oldest, now.Sub(queue[0].delivery.Received))
		}
	}
	return stats
}

func pop(queue *[]*item) *item {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}
