package producer

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/signal"
)

// longThrottle is the pause after which requests go one at a time. Each one in
// flight would earn another, and could not be taken back meanwhile.
const longThrottle = time.Second

// brokerSender sends the batches for one broker.
type brokerSender struct {
	broker int32
	wakeup signal.Wakeup
	ready  []*partitionWriter // in order of arrival, so that none starves

	inFlight     int // requests
	lastSent     time.Time
	lastWasLarge bool // the last request had a batch that was at least a quarter full
	lastUsed     time.Time
	requestLimit int
	narrowUntil  time.Time
	// The throttle is kept here, so that a new connection does not escape it.
	throttledUntil time.Time
	lastThrottle   time.Duration

	// busySince is when the connect began, or the broker could begin on the oldest
	// request in flight. It is zero if there is neither.
	busySince time.Time
	cancel    context.CancelFunc // ends the connection
}

// senderStep is what a sender does next: stop, connect, send or else wait.
type senderStep struct {
	stop    bool
	connect context.Context // for the life of the connection
	request *produceRequest
	wait    time.Duration
}

// untilWoken is the wait for something that will wake the sender.
const untilWoken = time.Hour

func (w *Writer) senderTo(broker int32) *brokerSender {
	s := w.senders[broker]
	if s == nil {
		s = &brokerSender{broker: broker, wakeup: signal.NewWakeup(), lastUsed: time.Now(), requestLimit: w.settings.MaxRequestSize}
		w.senders[broker] = s
		w.running.Go(func() { w.runSender(s) })
	}
	return s
}

func (w *Writer) wakeSenders() {
	for _, s := range w.senders {
		s.wakeup.Notify()
	}
}

func (s *brokerSender) add(p *partitionWriter) {
	p.phase, p.sender = ready, s
	s.ready = append(s.ready, p)
	s.wakeup.Notify()
}

// interrupt ends the connect or the requests in progress.
func (s *brokerSender) interrupt() {
	if s.cancel != nil {
		s.cancel()
	}
}

func (w *Writer) runSender(s *brokerSender) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var cn *connection
	defer func() { cn.close() }()
	for {
		switch step := w.nextStep(s, cn); {
		case step.stop:
			return
		case step.connect != nil:
			cn.close()
			cn = w.connect(step.connect, s)
		case step.request != nil:
			w.send(s, cn, step.request)
		default:
			w.sleep(s.wakeup, timer, step.wait)
		}
	}
}

func (w *Writer) nextStep(s *brokerSender, cn *connection) senderStep {
	w.mu.Lock()
	defer w.unlock()
	now := time.Now()
	if w.watch.due(now) {
		w.expire(now)
	}
	w.dropUnready(s, now)
	idleLeft := w.settings.Connection.MaxIdle - now.Sub(s.lastUsed)
	switch {
	case w.life.Err() != nil, len(s.ready) == 0 && s.inFlight == 0 && idleLeft <= 0 && !now.Before(s.throttledUntil):
		s.interrupt()
		delete(w.senders, s.broker)
		return senderStep{stop: true}
	case now.Before(s.throttledUntil):
		return senderStep{wait: s.throttledUntil.Sub(now)}
	case len(s.ready) == 0 && s.inFlight == 0:
		return senderStep{wait: idleLeft}
	case len(s.ready) == 0, s.inFlight == w.settings.maxInFlight,
		s.inFlight > 0 && (!cn.usable() || cn.conn.LoginDue() || s.lastThrottle >= longThrottle):
		return senderStep{wait: untilWoken}
	}
	if left := w.growthLeft(s, now); left > 0 {
		return senderStep{wait: left}
	}
	if !cn.usable() {
		// No batch is taken until the connection is open, so that messages which
		// expire meanwhile are Unsent.
		var step senderStep
		s.interrupt()
		step.connect, s.cancel = context.WithCancel(w.life)
		s.busySince = now
		return step
	}
	return senderStep{request: w.takeBatches(s), wait: untilWoken}
}

// dropUnready passes on the partitions that have nothing to send to this broker any more.
func (w *Writer) dropUnready(s *brokerSender, now time.Time) {
	var dropped []*partitionWriter
	s.ready = slices.DeleteFunc(s.ready, func(p *partitionWriter) bool {
		unready := p.leader != s.broker || !w.hasNextBatch(p)
		if unready {
			dropped = append(dropped, p)
		}
		return unready
	})
	for _, p := range dropped {
		p.phase = inFlight
		w.proceed(p, now)
	}
}

// growthLeft returns how much longer the sender should let its batches grow. They
// grow for linger.ms, and while a request is in flight. Over a long link they
// wait only for a fifth of the round trip, which spreads five requests over it.
func (w *Writer) growthLeft(s *brokerSender, now time.Time) time.Duration {
	linger, pace := w.settings.linger, time.Duration(0)
	if w.flushing {
		linger = 0
	}
	if s.inFlight > 0 {
		pace = untilWoken
	}
	if linger == 0 && pace == 0 {
		return 0
	}
	roundTrip := w.RoundTrip()
	for _, p := range s.ready {
		if !w.mayGrow(s, p) {
			return 0
		}
		linger = min(linger, w.settings.linger-now.Sub(p.waitingSince))
		if roundTrip >= longRoundTrip && p.send.known {
			pace = min(pace, roundTrip/maxInFlight-now.Sub(s.lastSent))
		}
	}
	return max(linger, pace)
}

// takeBatches fills a request from the ready partitions. It returns nil if all of
// them wait for memory to decode in.
func (w *Writer) takeBatches(s *brokerSender) (request *produceRequest) {
	room, mayDecode := s.requestLimit, w.decodedMemory < maxDecoded
	s.ready = slices.DeleteFunc(s.ready, func(p *partitionWriter) bool {
		if room < 0 {
			return false
		}
		b := produceBatch{partition: p, name: kafka.TopicPartition{Topic: p.topic.name, Partition: p.id}, limit: p.topic.batchLimit}
		if b.sealed, b.resent = p.send.toResend(); !b.resent {
			if b.decode = w.mustDecode(p.topic, p.unsealed()[0]); b.decode && !mayDecode {
				return false
			}
			b.sealed, mayDecode = w.nextBatch(s, p), mayDecode && !b.decode
		}
		if room -= recordbatch.HeaderSize + b.sealed.bytes; request == nil {
			request = newRequest(s.requestLimit)
		} else if room < 0 {
			return false
		}
		code := kafka.CodeOf(p.retry.cause)
		b.check = b.resent && (code == sarama.ErrInvalidMessage || code == sarama.ErrUnknown)
		entries := p.queue.entries()[p.send.sumOfFirst(p.send.sent).messages:][:b.sealed.messages]
		b.producer = recordbatch.Producer{ID: p.send.producer.id, Epoch: p.send.producer.epoch, Transactional: w.transactional()}
		p.send, b.producer.Sequence = p.send.send(b.sealed)
		p.phase = building
		request.batches, request.entries = append(request.batches, b), append(request.entries, entries...)
		return true
	})
	return request
}

// finishBuilding tells each partition what came of its batch, and leaves in the
// request those that are to be sent. It returns how many requests are ahead of it.
func (w *Writer) finishBuilding(s *brokerSender, request *produceRequest) (ahead int) {
	w.mu.Lock()
	defer w.unlock()
	now := time.Now()
	request.batches = slices.DeleteFunc(request.batches, func(b produceBatch) bool {
		p := b.partition
		if b.bytes != nil && p.failAfter == nil && p.send.failed == 0 {
			return false
		}
		w.takeBack(p, &b, now) // before the others, so that it is ahead of them next time
		return true
	})
	for i := range request.batches {
		b := &request.batches[i]
		p := b.partition
		p.send, _ = p.send.takeBack(b.resent).send(b.sealed) // it may have shrunk
		p.phase = inFlight
		w.proceed(p, now)
	}
	if ahead = s.inFlight; len(request.batches) > 0 {
		if s.inFlight, s.lastSent = s.inFlight+1, now; ahead == 0 {
			s.busySince = later(now, s.throttledUntil)
		}
		s.lastWasLarge = slices.ContainsFunc(request.batches, func(b produceBatch) bool { return b.sealed.bytes >= b.limit/4 })
	}
	return ahead
}

// takeBack follows a batch that was taken for a request, and is not sent.
func (w *Writer) takeBack(p *partitionWriter, b *produceBatch, now time.Time) {
	p.send, p.phase = p.send.takeBack(b.resent), inFlight
	switch at := p.send.sumOfFirst(p.send.sent).messages; {
	case p.failAfter != nil:
	case b.err != nil:
		w.fail(p, at, undecodable(p, b.err))
	case b.decoded != nil:
		w.replaceFirst(p, b.decoded, now)
	case b.needsDecode:
		p.queue.entries()[at].decode = true
	}
	w.proceed(p, now)
}

// failReady tells the partitions that wait for s what broke its connection.
func (w *Writer) failReady(s *brokerSender, err error, now time.Time) {
	waiting := s.ready
	s.ready, s.requestLimit = nil, w.settings.MaxRequestSize
	for _, p := range waiting {
		if p.phase = inFlight; p.send.sent > 0 {
			continue // its own batches will tell it
		}
		if p.phase, p.sender = idle, nil; p.queue.len() > 0 {
			p.failure = produceResult{err: err}
			p.send.failure = p.failure.outcome(nil).kind
			w.recover(p, now)
		}
	}
}
