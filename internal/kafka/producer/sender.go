package producer

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/transport"
	"github.com/penstock-connect/penstock/internal/signal"
)

// brokerSender sends the batches for one broker, one request at a time.
type brokerSender struct {
	broker int32
	wakeup signal.Wakeup
	ready  []*partitionWriter // in order of arrival, so that none starves

	// While it connects or waits for an answer:
	busySince time.Time
	cancel    context.CancelFunc
}

// senderStep is what a sender does next: stop, wait, connect or send.
type senderStep struct {
	stop    bool
	wait    time.Duration
	ctx     context.Context // for connecting or sending
	request *produceRequest // nil to connect
}

func (w *Writer) senderTo(broker int32) *brokerSender {
	s := w.senders[broker]
	if s == nil {
		s = &brokerSender{broker: broker, wakeup: signal.NewWakeup()}
		w.senders[broker] = s
		w.running.Go(func() { w.runSender(s) })
	}
	return s
}

func (s *brokerSender) add(p *partitionWriter) {
	p.phase, p.sender = ready, s
	s.ready = append(s.ready, p)
	s.wakeup.Notify()
}

// interrupt ends the connect or the request in progress.
func (s *brokerSender) interrupt() {
	if s.cancel != nil {
		s.cancel()
	}
}

func (w *Writer) runSender(s *brokerSender) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var cn *transport.Conn
	for lastUsed := time.Now(); ; {
		var err error
		step := w.nextStep(s, cn != nil && !cn.IsClosed(), lastUsed)
		switch {
		case step.stop:
			if cn != nil {
				cn.Close()
			}
			return
		case step.ctx == nil:
			w.sleep(s.wakeup, timer, step.wait)
			continue
		case step.request == nil:
			cn, err = w.client.DialBroker(step.ctx, s.broker, w.settings.Connection.ClientID)
		default:
			err = step.request.send(step.ctx, cn, &w.settings, w.options.TransactionalID)
		}
		lastUsed = time.Now()
		w.finishStep(s, step.request, err, lastUsed)
	}
}

func (w *Writer) nextStep(s *brokerSender, connected bool, lastUsed time.Time) senderStep {
	w.mu.Lock()
	defer w.unlock()
	now := time.Now()
	idleLeft := w.settings.Connection.MaxIdle - now.Sub(lastUsed)
	if w.life.Err() != nil || len(s.ready) == 0 && idleLeft <= 0 {
		delete(w.senders, s.broker)
		return senderStep{stop: true}
	}
	if len(s.ready) == 0 {
		return senderStep{wait: idleLeft}
	}
	if left := w.lingerLeft(s, now); left > 0 {
		return senderStep{wait: left}
	}
	var step senderStep
	// No batch is taken until the connection is open, so that messages which
	// expire meanwhile are Unsent.
	if connected {
		if w.watch.due(now) {
			w.expire(now)
		}
		if step.request = w.takeBatches(s); step.request == nil {
			return senderStep{}
		}
	}
	step.ctx, s.cancel = context.WithTimeout(w.life, w.settings.Connection.RequestTimeout)
	s.busySince = now
	return step
}

// lingerLeft returns how much longer the sender should let its batches grow.
func (w *Writer) lingerLeft(s *brokerSender, now time.Time) time.Duration {
	left := w.settings.linger
	for _, p := range s.ready {
		if left <= 0 || w.flushing || p.full() || p.send.batch > 0 || p.send.maxRecords > 0 {
			return 0
		}
		left = min(left, w.settings.linger-now.Sub(p.waitingSince))
	}
	return left
}

// takeBatches fills a request from the ready partitions. It returns nil if none
// has anything left to send to this broker.
func (w *Writer) takeBatches(s *brokerSender) (request *produceRequest) {
	room, taken := w.settings.MaxRequestSize, 0
	for _, p := range s.ready {
		if p.queue.len() == 0 || p.leader != s.broker {
			p.phase, p.sender = idle, nil
			w.schedule(p)
			taken++
			continue
		}
		send, bytes := p.nextBatch()
		if room -= bytes; request == nil {
			request, _ = spareRequests.Get().(*produceRequest)
		} else if room < 0 {
			break
		}
		p.phase, p.send = inFlight, send
		request.add(p, w.transactional())
		taken++
	}
	s.ready = slices.Delete(s.ready, 0, taken)
	return request
}

// finishStep applies what came of a request, or of a connect if request is nil.
// err is what broke the connection.
func (w *Writer) finishStep(s *brokerSender, request *produceRequest, err error, now time.Time) {
	w.mu.Lock()
	defer w.unlock()
	s.cancel()
	s.busySince, s.cancel = time.Time{}, nil
	if err != nil {
		waiting := s.ready
		s.ready = nil
		for _, p := range waiting {
			if p.phase, p.sender = idle, nil; p.queue.len() > 0 {
				w.applyResult(p, produceResult{err: err}, now)
			}
		}
	}
	if request != nil {
		for _, b := range request.batches {
			w.applyResult(b.partition, b.result, now)
		}
		request.recycle()
	}
	if w.watch.troubled {
		w.checkProgress(now)
	}
}
