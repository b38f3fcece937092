package source

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
)

var errOutage = connect.Retriable(errors.New("the broker is down"))

// memoryKafka is a destination with no network, for faults at exact moments.
// Each topic is one partition.
type memoryKafka struct {
	// down fails writes; stalled leaves them unanswered until unstall is called.
	down, stalled atomic.Bool
	// nextResult, if set, gives the result of each message and each commit.
	nextResult func() (result connect.Result, lands bool)
	roundTrip  time.Duration

	mu      sync.Mutex
	log     []producer.Message
	commits int
	writer  *memoryWriter
}

type memoryWriter struct {
	*memoryKafka
	transactional, closed bool
	failed                map[string]bool
	uncommitted           []producer.Message
	waiting               []func()
}

// inMemory returns a run that writes to a memoryKafka.
func inMemory(t *testing.T, given properties) (*run, *memoryKafka) {
	t.Parallel()
	r, k := newRun(t, given), new(memoryKafka)
	r.dial = func() (destination, error) { return k, nil }
	if r.exactlyOnce() {
		r.offsets.committed = func() []producer.Message { return k.topic("offsets") }
	}
	return r, k
}

func (k *memoryKafka) topic(name string) []producer.Message {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(k.log), func(m producer.Message) bool { return m.Topic != name })
}

func (k *memoryKafka) values(topic string) (values []string) {
	for _, m := range k.topic(topic) {
		values = append(values, string(m.Value))
	}
	return values
}

func (k *memoryKafka) unstall() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stalled.Store(false)
	k.writer.answer()
}

func (k *memoryKafka) newWriter(o producer.Options) writer {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writer = &memoryWriter{memoryKafka: k, transactional: o.TransactionalID != "", failed: map[string]bool{}}
	return k.writer
}

func (k *memoryKafka) writable(context.Context, string) error {
	if k.down.Load() {
		return errOutage
	}
	return nil
}

func (*memoryKafka) Resolve(topic connect.Topic) (connect.Topic, error) { return topic, nil }

func (k *memoryKafka) Create(ctx context.Context, topic connect.Topic) error {
	return k.writable(ctx, topic.Name)
}

func (k *memoryKafka) CreateExactly(ctx context.Context, topic connect.Topic) error {
	return k.writable(ctx, topic.Name)
}

func (*memoryKafka) checkCollision(context.Context, string) error { return nil }

func (k *memoryKafka) autoCreate(ctx context.Context, topic string) error {
	return k.writable(ctx, topic)
}

func (*memoryKafka) close() {}

func (w *memoryWriter) attempt() (result connect.Result, lands bool) {
	switch {
	case w.closed || w.down.Load():
		return connect.Unsent, false
	case w.nextResult != nil:
		return w.nextResult()
	}
	return connect.Written, true
}

func (w *memoryWriter) Write(msgs []producer.Message, done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, func() {
		for i := range msgs {
			w.append(&msgs[i])
		}
		done()
	})
	if w.closed || !w.stalled.Load() {
		w.answer()
	}
}

func (w *memoryWriter) answer() {
	for _, write := range w.waiting {
		write()
	}
	w.waiting = nil
}

func (w *memoryWriter) append(m *producer.Message) {
	lands := false
	if m.Result = connect.Unsent; !w.failed[m.Topic] {
		m.Result, lands = w.attempt()
	}
	if m.Result != connect.Written {
		m.Err, w.failed[m.Topic] = errOutage, true
	}
	m.Partition = 0
	kept := *m
	kept.Headers = slices.Clone(m.Headers) // the task reuses the list
	if lands && w.transactional {
		w.uncommitted = append(w.uncommitted, kept)
	} else if lands {
		w.log = append(w.log, kept)
	}
}

func (w *memoryWriter) Commit(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	result, lands := w.attempt()
	if lands {
		w.log = append(w.log, w.uncommitted...)
		w.commits++
	}
	if w.uncommitted = nil; result != connect.Written {
		return errOutage
	}
	return nil
}

func (*memoryWriter) FlushNow() {}

func (w *memoryWriter) RoundTrip() time.Duration { return w.roundTrip }

func (*memoryWriter) Send(context.Context, ...producer.Message) error {
	return errors.ErrUnsupported
}

func (*memoryWriter) InitTransactions(context.Context) error { return nil }

func (w *memoryWriter) Abort(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.uncommitted = nil
	return nil
}

func (w *memoryWriter) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.answer()
}
