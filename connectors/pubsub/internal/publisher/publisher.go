// Package publisher is the task of both Pub/Sub sinks. It checks each message against
// the service's limits, gathers requests, keeps one in flight for each ordering key,
// and retries until Pub/Sub confirms a message or refuses it.
package publisher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// Pub/Sub takes 100 calls at once on a connection. Each ordering key needs calls of
	// its own, so there are more connections, which open only once they are needed.
	callsPerConnection = 100
	connections        = 4

	// reportErrorAfter is how long a request may go on failing before the status says so.
	reportErrorAfter = time.Second
)

// ErrSkip is what [Settings.Build] returns to finish a record without a message.
var ErrSkip = errors.New("the record gives no message")

// Settings say what to publish, and how much at a time.
type Settings struct {
	// Topic is the full path.
	Topic string
	// Build fills an empty message, its ordering key first. An error is the record's fault.
	Build func(*connect.SinkRecord, *message.Outgoing) error
	// BatchMessages and BatchBytes bound a request, as the service's limits also do.
	// A larger message goes alone.
	BatchMessages, BatchBytes int
	// Linger is how long a request that is not full waits for more messages.
	Linger time.Duration
	// MaxMessages and MaxBytes bound what is unconfirmed. A larger message is taken alone.
	MaxMessages, MaxBytes int64
	// RequestTimeout bounds one attempt, and CloseTimeout the wait in Close.
	RequestTimeout, CloseTimeout time.Duration
	// Compress has requests of CompressFrom bytes or more sent with gzip.
	Compress     bool
	CompressFrom int64
	// RefusalFails says that a refused record fails the task. The later messages of its
	// ordering key are then held back, or they would overtake it for good.
	RefusalFails bool
}

// Publisher is a [connect.SinkTask] that publishes to one topic.
type Publisher struct {
	settings  Settings
	readAhead func() int64
	client    *client
	draft     message.Outgoing // only Put uses it
	closed    context.Context
	abort     context.CancelFunc
	progress  signal.Change // messages have finished, or a sender has ended

	mu              sync.Mutex
	queues          map[string]*queue // by ordering key; "" holds the unordered messages
	ready           []*queue          // those that have a request to send, oldest first
	senders         [connections * callsPerConnection]bool
	sending         int   // how many of senders are true
	messages, bytes int64 // queued or in flight
	puts, flushed   int64 // the number of the last Put, and of the last that may not linger
}

// put is one call of Put.
type put struct {
	ctx     context.Context
	number  int64
	due     time.Time // when its messages stop lingering
	pending int       // unfinished messages, and one for the call itself
	done    func()
	entries []entry
	encoded []byte // holds the entries' fields
}

var puts = sync.Pool{New: func() any { return new(put) }}

// complete tells the worker, and keeps the call's memory for another.
func (call *put) complete() {
	call.done()
	clear(call.entries)
	*call = put{entries: call.entries[:0], encoded: call.encoded[:0]}
	puts.Put(call)
}

// Start makes no call to Pub/Sub: the first Put does.
func Start(settings Settings, env connect.Env, dialer *conn.Dialer) (*Publisher, error) {
	c := &client{settings: settings, dialer: dialer, writing: make(chan struct{}, maxUnwritten), faults: fault.Tracker[int]{
		ReportAfter: reportErrorAfter, Report: func(f fault.Fault) { env.Trouble(f.Cause) },
	}}
	for range connections {
		connection, err := dialer.Dial(grpc.WithWriteBufferSize(256 << 10))
		if err != nil {
			c.close()
			return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
		}
		c.connections = append(c.connections, connection)
	}
	settings.BatchMessages = min(settings.BatchMessages, maxRequestMessages)
	settings.BatchBytes = min(settings.BatchBytes, maxRequestBytes) - topicSize(settings.Topic)
	p := &Publisher{settings: settings, readAhead: env.ReadAhead, client: c, queues: map[string]*queue{}}
	p.closed, p.abort = context.WithCancel(context.Background())
	return p, nil
}

// Put implements [connect.SinkTask]. It blocks while the task is at its limits.
func (p *Publisher) Put(ctx context.Context, records []connect.SinkRecord, done func()) error {
	call, _ := puts.Get().(*put)
	call.ctx, call.pending, call.done = ctx, 1, done
	if p.settings.Linger > 0 {
		stop := context.AfterFunc(ctx, p.flush)
		call.due, call.done = time.Now().Add(p.settings.Linger), func() { stop(); done() }
	}
	entries := p.prepare(call, records)
	for ctx.Err() == nil {
		progress := p.progress.Next()
		if entries = p.admit(call, entries); len(entries) == 0 {
			break
		}
		p.flush()
		signal.Wait(ctx, progress)
	}
	if ctx.Err() != nil {
		p.flush()
	}
	p.mu.Lock()
	call.pending--
	finished := call.pending == 0
	p.mu.Unlock()
	if finished {
		call.complete()
	}
	return nil
}

// prepare returns the entries to queue, and gives every other record its result.
func (p *Publisher) prepare(call *put, records []connect.SinkRecord) []entry {
	entries, encoded := slices.Grow(call.entries, len(records)), call.encoded
	m := &p.draft
	for i := range records {
		r := &records[i]
		*m = message.Outgoing{Attributes: m.Attributes[:0]}
		e := entry{record: r, put: call}
		err := p.settings.Build(r, m)
		if e.key = m.OrderingKey; err == nil {
			encoded, err = e.encode(encoded, m, p.settings.Topic)
		}
		switch {
		case err == nil:
			entries = append(entries, e)
		case errors.Is(err, ErrSkip):
			r.Result, r.Err = connect.Skipped, nil
		case p.settings.RefusalFails && e.key != "": // it takes its turn, and then stops its key
			entries = append(entries, entry{record: r, put: call, key: e.key, refusal: err})
		default:
			r.Result, r.Err = connect.Refused, err
		}
	}
	clear(m.Attributes[:cap(m.Attributes)]) // they point into the records
	m.Data, m.OrderingKey = nil, ""
	call.entries, call.encoded = entries, encoded
	return entries
}

// admit queues entries while there is room, and returns the rest.
func (p *Publisher) admit(call *put, entries []entry) []entry {
	maxBytes := min(p.settings.MaxBytes, p.readAhead())
	p.mu.Lock()
	defer p.mu.Unlock()
	if call.number == 0 {
		p.puts++
		call.number = p.puts
	}
	for i := range entries {
		e := &entries[i]
		if p.messages > 0 && (p.messages >= p.settings.MaxMessages || p.bytes+int64(e.size) > maxBytes) {
			return entries[i:]
		}
		p.messages, p.bytes = p.messages+1, p.bytes+int64(e.size)
		call.pending++
		p.enqueue(e)
	}
	return nil
}

// Close sends what is still queued, and gives up what is unconfirmed when its time ends.
func (p *Publisher) Close(ctx context.Context) error {
	idle := func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.messages == 0 && p.sending == 0
	}
	p.flush()
	draining, cancel := context.WithTimeout(ctx, p.settings.CloseTimeout)
	defer cancel()
	_ = p.progress.Await(draining, idle) // the records' results tell what was given up
	p.abort()
	_ = p.progress.Await(context.WithoutCancel(ctx), idle) // every wait of a sender has ended
	p.client.close()
	return nil
}
