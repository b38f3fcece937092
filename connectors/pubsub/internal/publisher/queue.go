package publisher

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

var errHeldBack = errors.New("an earlier record with the same ordering key was refused")

// queue holds the messages of one ordering key that are not in flight yet. It
// exists only while the key has unfinished messages, or is stopped.
type queue struct {
	key      string
	waiting  []*entry
	bytes    int // of waiting
	inFlight int // requests; at most one, unless key is ""
	isReady  bool
	linger   *time.Timer
	// stopped says that a record was refused under RefusalFails. Only the key's sender uses it.
	stopped bool
}

// enqueue needs p.mu.
func (p *Publisher) enqueue(e *entry) {
	q := p.queues[e.key]
	if q == nil {
		q = &queue{key: strings.Clone(e.key)} // it outlives the record
		p.queues[q.key] = q
	}
	q.waiting, q.bytes = append(q.waiting, e), q.bytes+e.size
	p.schedule(q)
}

// schedule offers q to the senders, now or when it has lingered. It needs p.mu.
func (p *Publisher) schedule(q *queue) {
	if q.isReady || len(q.waiting) == 0 || q.key != "" && q.inFlight > 0 {
		return
	}
	full := len(q.waiting) >= p.settings.BatchMessages || q.bytes >= p.settings.BatchBytes
	if oldest := q.waiting[0].put; p.settings.Linger > 0 && !full && oldest.number > p.flushed {
		if q.linger != nil {
			return
		}
		if wait := time.Until(oldest.due); wait > 0 {
			q.linger = time.AfterFunc(wait, func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				q.linger = nil
				p.schedule(q)
			})
			return
		}
	}
	if q.linger != nil {
		q.linger.Stop()
		q.linger = nil
	}
	q.isReady, p.ready = true, append(p.ready, q)
	if p.sending < len(p.senders) {
		sender := slices.Index(p.senders[:], false)
		p.senders[sender] = true
		p.sending++
		go p.send(sender)
	}
}

// flush ends the lingering of all that has been put.
func (p *Publisher) flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.settings.Linger == 0 || p.flushed == p.puts {
		return
	}
	p.flushed = p.puts
	for _, q := range p.queues {
		p.schedule(q)
	}
}

// send delivers requests until none is ready.
func (p *Publisher) send(sender int) {
	for {
		q, batch := p.take(sender)
		if q == nil {
			p.progress.Notify()
			return
		}
		ctx, cancel := context.WithCancel(batch[0].put.ctx)
		stop := context.AfterFunc(p.closed, cancel)
		if p.closed.Err() == nil {
			p.deliver(ctx, sender, q, batch)
		}
		stop()
		cancel()
		p.finish(q, batch)
	}
}

// take returns the next request's messages, or ends the sender.
func (p *Publisher) take(sender int) (*queue, []*entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.ready) == 0 {
		p.senders[sender] = false
		p.sending--
		return nil, nil
	}
	q := p.ready[0]
	p.ready[0], p.ready = nil, p.ready[1:]
	first := q.waiting[0]
	n, bytes := 1, first.size
	for ; n < min(len(q.waiting), p.settings.BatchMessages) && first.refusal == nil; n++ {
		next := q.waiting[n]
		if bytes+next.size > p.settings.BatchBytes || next.refusal != nil ||
			next.put != first.put && next.put.ctx.Done() != first.put.ctx.Done() {
			break
		}
		bytes += next.size
	}
	batch := q.waiting[:n:n]
	q.waiting, q.bytes, q.isReady = q.waiting[n:], q.bytes-bytes, false
	q.inFlight++
	p.schedule(q)
	return q, batch
}

// deliver sets the results of a batch. Pub/Sub refuses a whole request for one bad
// message, so a refused batch is sent again in halves until that message is alone.
func (p *Publisher) deliver(ctx context.Context, sender int, q *queue, batch []*entry) {
	var result connect.Result
	var err error
	switch {
	case q.stopped:
		result, err = connect.Unsent, errHeldBack
	case batch[0].refusal != nil:
		result, err = connect.Refused, batch[0].refusal
	default:
		result, err = p.client.publish(ctx, sender, batch)
	}
	if result == connect.Refused && len(batch) > 1 {
		p.deliver(ctx, sender, q, batch[:len(batch)/2])
		p.deliver(ctx, sender, q, batch[len(batch)/2:])
		return
	}
	if result == connect.Refused && p.settings.RefusalFails && q.key != "" {
		q.stopped = true
	}
	for _, e := range batch {
		e.record.Result, e.record.Err = result, err
	}
}

// finish frees a batch's room and its key, and tells the worker of each Put that it completes.
func (p *Publisher) finish(q *queue, batch []*entry) {
	var completed []*put
	p.mu.Lock()
	for _, e := range batch {
		p.messages, p.bytes = p.messages-1, p.bytes-int64(e.size)
		if e.put.pending--; e.put.pending == 0 {
			completed = append(completed, e.put)
		}
	}
	clear(batch) // it shares an array with q.waiting
	if q.inFlight--; q.inFlight == 0 && len(q.waiting) == 0 && !q.stopped {
		delete(p.queues, q.key)
	}
	p.schedule(q)
	p.mu.Unlock()
	p.progress.Notify()
	for _, call := range completed {
		call.complete()
	}
}
