package producer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/kafka/transport"
)

const (
	// widestRequest bounds a request over a long link, unless max.request.size is set.
	widestRequest = 8 << 20
	// narrowFor is how long requests stay within max.request.size after a larger one
	// failed. Some services hang up on those.
	narrowFor = 10 * time.Minute
)

// connection is a sender's connection, and the goroutine that reads its answers.
type connection struct {
	ctx      context.Context
	conn     *transport.Conn
	requests chan *produceRequest // those in flight, in order
}

func (c *connection) usable() bool { return c != nil && c.ctx.Err() == nil && !c.conn.IsClosed() }

func (c *connection) close() {
	if c != nil {
		c.conn.Close()
		close(c.requests)
	}
}

// connect returns nil if it fails.
func (w *Writer) connect(ctx context.Context, s *brokerSender) *connection {
	dialing, cancel := context.WithTimeout(ctx, w.settings.Connection.RequestTimeout)
	defer cancel()
	conn, err := w.client.DialBroker(dialing, s.broker, w.settings.Connection.ClientID)
	if err == nil {
		err = w.measureRoundTrip(dialing, conn)
	}

	w.mu.Lock()
	defer w.unlock()
	now := time.Now()
	s.busySince, s.lastUsed = time.Time{}, now
	if err != nil {
		w.failReady(s, err, now)
		w.recheckTrouble(now)
		return nil
	}
	cn := &connection{ctx: ctx, conn: conn, requests: make(chan *produceRequest, maxInFlight)}
	w.running.Go(func() { w.runReceiver(s, cn) })
	return cn
}

// measureRoundTrip asks until two answers take about the same time. A busy broker
// is easily taken for a distant one, and then batches are merged for nothing, but
// only distance is steady.
func (w *Writer) measureRoundTrip(ctx context.Context, conn *transport.Conn) error {
	const tries, near, patience = 10, 3 * time.Millisecond, time.Second
	measured, began, last := w.RoundTrip() > 0, time.Now(), conn.SetupRoundTrip()
	w.noteRoundTrip(last)
	for i := 0; !measured && i < tries && w.RoundTrip() > near && time.Since(began) < patience; i++ {
		took, err := conn.Ping(ctx)
		if err != nil {
			return err
		}
		w.noteRoundTrip(took)
		measured, last = max(took, last) < w.RoundTrip()*21/20, took
	}
	return nil
}

func (w *Writer) noteRoundTrip(took time.Duration) {
	for {
		shortest := w.roundTrip.Load()
		if shortest != 0 && shortest <= int64(took) || w.roundTrip.CompareAndSwap(shortest, int64(took)) {
			return
		}
	}
}

var spareBuilders = sync.Pool{New: func() any { return new(recordbatch.Builder) }}

// send builds a request and writes it. The receiver has it from before the write,
// so that its clock bounds the write too.
func (w *Writer) send(s *brokerSender, cn *connection, r *produceRequest) {
	builder, _ := spareBuilders.Get().(*recordbatch.Builder)
	defer func() { builder.Reset(); spareBuilders.Put(builder) }()
	r.build(builder, &w.settings)
	ahead := w.finishBuilding(s, r)
	if len(r.batches) == 0 {
		r.recycle()
		return
	}
	request := r.encode(&w.settings, w.options.TransactionalID)
	r.began = time.Now()
	cn.requests <- r
	var err error
	if ahead == 0 {
		r.pending, err = cn.conn.Send(cn.ctx, request)
	} else {
		r.pending, err = cn.conn.SendBehind(cn.ctx, request)
	}
	r.written <- err
}

func (w *Writer) runReceiver(s *brokerSender, cn *connection) {
	var throttledUntil time.Time // a broker reads nothing until then, so the clock starts after it
	for r := range cn.requests {
		began := later(time.Now(), throttledUntil)
		ctx, cancel := context.WithDeadline(cn.ctx, began.Add(w.settings.Connection.RequestTimeout))
		var response kmsg.ProduceResponse
		sent, err := cn.receive(ctx, s.broker, r, &response)
		cancel()
		r.readResults(&response, sent, err)
		var throttle time.Duration
		if millis, clientWaits := response.Throttle(); err == nil && millis > 0 {
			if w.options.Throttled != nil {
				w.options.Throttled(time.Duration(millis) * time.Millisecond)
			}
			if clientWaits { // older brokers held the answer back themselves
				throttle = time.Duration(millis) * time.Millisecond
			}
		}
		throttledUntil = w.finishRequest(s, r, throttle, err)
		r.recycle()
	}
}

// receive waits for r to be written, and then for its answer. A broker ignores a
// request that was not sent in full.
func (c *connection) receive(ctx context.Context, broker int32, r *produceRequest, response *kmsg.ProduceResponse) (sent bool, err error) {
	select {
	case err = <-r.written:
	case <-ctx.Done():
		c.conn.Close()
		return <-r.written == nil, kafka.Interrupted(ctx, fmt.Sprintf("broker %d", broker))
	}
	if err != nil {
		return false, err
	}
	_, err = c.conn.Receive(ctx, r.pending, response)
	return true, err
}

// finishRequest applies what came of a request. err is what broke the connection.
func (w *Writer) finishRequest(s *brokerSender, r *produceRequest, throttle time.Duration, err error) (throttledUntil time.Time) {
	w.mu.Lock()
	defer w.unlock()
	now := time.Now()
	if err != nil {
		if r.bytes > w.settings.MaxRequestSize && len(r.batches) > 1 {
			s.narrowUntil = now.Add(narrowFor)
		}
		w.failReady(s, err, now)
	} else {
		w.noteRoundTrip(now.Sub(r.began))
		s.lastThrottle, s.requestLimit = throttle, w.requestLimit(s, r.bytes, now.Sub(r.began)+throttle)
	}
	if throttle > 0 {
		s.throttledUntil = now.Add(throttle)
	}
	if s.inFlight, s.lastUsed, s.busySince = s.inFlight-1, now, later(now, s.throttledUntil); s.inFlight == 0 {
		s.busySince = time.Time{}
	}
	for i := range r.batches {
		w.applyResult(r.batches[i].partition, r.batches[i].result, now)
	}
	if len(s.ready) > 0 || s.inFlight == 0 {
		s.wakeup.Notify()
	}
	w.recheckTrouble(now)
	return s.throttledUntil
}

// requestLimit lets requests over a long link grow to what it has shown that it
// carries in two seconds, so that five of them fill it and none times out.
func (w *Writer) requestLimit(s *brokerSender, bytes int, took time.Duration) int {
	if w.settings.maxRequestSizeSet || w.RoundTrip() < longRoundTrip || time.Now().Before(s.narrowUntil) {
		return w.settings.MaxRequestSize
	}
	return max(int(min(2*float64(bytes)/took.Seconds(), widestRequest)), w.settings.MaxRequestSize)
}

func (w *Writer) recheckTrouble(now time.Time) {
	if w.watch.troubled {
		w.checkProgress(now)
	}
}
