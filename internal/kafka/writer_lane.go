package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/signal"
)

// lane sends the batches for one broker, one request at a time.
type lane struct {
	broker int32
	wake   chan struct{}
	ready  []*outPartition // in order of arrival, so that none starves

	// While it connects or waits for an answer:
	busySince time.Time
	cancel    context.CancelFunc

	conn    *conn           // for its goroutine alone
	sending []*outPartition // likewise
}

func (w *Writer) laneTo(broker int32) *lane {
	l := w.lanes[broker]
	if l == nil {
		l = &lane{broker: broker, wake: make(chan struct{}, 1)}
		w.lanes[broker] = l
		w.running.Go(func() { w.runLane(l) })
	}
	return l
}

func (l *lane) add(p *outPartition) {
	p.state, p.lane = ready, l
	l.ready = append(l.ready, p)
	signal.Ring(l.wake)
}

// interrupt ends what the lane is waiting for.
func (l *lane) interrupt() {
	if l.cancel != nil {
		l.cancel()
	}
}

func (w *Writer) runLane(l *lane) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	w.mu.Lock()
	defer w.unlock()
	for lastUsed := time.Now(); w.life.Err() == nil; {
		now := time.Now()
		if len(l.ready) == 0 {
			left := w.settings.maxIdle - now.Sub(lastUsed)
			if left <= 0 {
				break
			}
			w.sleep(l.wake, timer, left)
			continue
		}
		if left := w.lingering(l, now); left > 0 {
			w.sleep(l.wake, timer, left)
			continue
		}
		ctx, cancel := context.WithTimeout(w.life, w.settings.RequestTimeout)
		l.busySince, l.cancel = now, cancel
		if l.conn == nil || l.conn.isCut() {
			w.connectLane(ctx, l)
		} else {
			w.sendRequest(ctx, l, now)
		}
		cancel()
		l.busySince, l.cancel, lastUsed = time.Time{}, nil, time.Now()
		if w.watch.trouble != nil {
			w.review(lastUsed)
		}
	}
	delete(w.lanes, l.broker)
	if l.conn != nil {
		l.conn.cut()
	}
}

// lingering returns how much longer the lane should let its batches grow.
func (w *Writer) lingering(l *lane, now time.Time) time.Duration {
	left := w.settings.linger
	for _, p := range l.ready {
		if left <= 0 || w.hurried || p.full() || p.batch > 0 || p.mostRecords > 0 {
			return 0
		}
		left = min(left, w.settings.linger-now.Sub(p.waitingSince))
	}
	return left
}

// connectLane connects before any batch is taken, so that messages which
// expire meanwhile are Unsent.
func (w *Writer) connectLane(ctx context.Context, l *lane) {
	w.unlock()
	address, err := w.client.addressOf(ctx, l.broker)
	if err == nil {
		l.conn, err = w.client.open(ctx, address, w.settings.ClientID, w.settings.RequestTimeout)
	}
	w.mu.Lock()
	if err != nil {
		w.turnBack(l, err, time.Now())
	}
}

// turnBack gives the partitions that wait in a lane the error that broke it.
func (w *Writer) turnBack(l *lane, err error, now time.Time) {
	waiting := l.ready
	l.ready = nil
	for _, p := range waiting {
		if p.len() == 0 {
			p.state, p.lane = resting, nil
			continue
		}
		w.conclude(p, err, false, now)
	}
}

func (w *Writer) sendRequest(ctx context.Context, l *lane, now time.Time) {
	if w.watch.due(now) {
		w.expire(now)
	}
	w.takeBatches(l)
	if len(l.sending) == 0 {
		return
	}
	encoder, _ := spareEncoders.Get().(*requestEncoder)
	request := w.buildRequest(l.sending, encoder)
	w.unlock()
	reply, left, err := produce(ctx, l.conn, request, encoder)
	encoder.recycle()
	w.mu.Lock()

	now = time.Now()
	if err != nil {
		w.turnBack(l, err, now)
	}
	for _, p := range l.sending {
		outcome := err
		if err == nil {
			block := reply.GetBlock(p.topic.name, p.id)
			if outcome = outcomeOf(block); outcome == nil || codeOf(outcome) == sarama.ErrDuplicateSequenceNumber {
				for i, e := range p.entries()[:p.batch] {
					e.msg.Partition, e.msg.Offset = p.id, -1
					if outcome == nil {
						e.msg.Offset = block.Offset + int64(i)
					}
				}
			}
		}
		w.conclude(p, outcome, left, now)
	}
}

// takeBatches moves partitions from ready to sending until the request is full.
func (w *Writer) takeBatches(l *lane) {
	l.sending = l.sending[:0]
	room, taken := w.settings.MaxRequestSize, 0
	for _, p := range l.ready {
		if p.len() == 0 || p.leader != l.broker {
			p.state, p.lane = resting, nil
			w.schedule(p)
			taken++
			continue
		}
		records, bytes := p.nextBatch()
		if room -= bytes; room < 0 && len(l.sending) > 0 {
			break
		}
		p.state, p.batch, p.batchBytes = inFlight, records, bytes
		l.sending = append(l.sending, p)
		taken++
	}
	l.ready = slices.Delete(l.ready, 0, taken)
}

func (w *Writer) buildRequest(partitions []*outPartition, encoder *requestEncoder) *sarama.ProduceRequest {
	request := &sarama.ProduceRequest{
		Version: 9, RequiredAcks: sarama.WaitForAll, Timeout: int32(w.settings.RequestTimeout.Milliseconds()),
	}
	if w.transactional() {
		request.TransactionalID = &w.options.TransactionalID
	}
	for _, p := range partitions {
		batch := encoder.add(p.entries()[:p.batch])
		batch.Codec, batch.CompressionLevel = w.settings.codec()
		batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = p.producer.id, p.producer.epoch, p.sequence
		batch.IsTransactional = w.transactional()
		request.AddBatch(p.topic.name, p.id, batch)
	}
	return request
}

// produce sends a request and waits for its answer. left reports whether all
// of it may have reached the broker.
func produce(ctx context.Context, cn *conn, request *sarama.ProduceRequest, encoder *requestEncoder) (reply *sarama.ProduceResponse, left bool, err error) {
	if err := encoder.encode(); err != nil {
		return nil, false, err
	}
	err = cn.call(ctx, func() error {
		answered := make(chan error, 1)
		err := cn.AsyncProduce(request, func(r *sarama.ProduceResponse, err error) {
			reply = r
			answered <- err
		})
		if err != nil {
			return err // a broker ignores a request that was cut short
		}
		left = true
		return <-answered
	})
	return reply, left, err
}

func outcomeOf(block *sarama.ProduceResponseBlock) error {
	switch {
	case block == nil:
		return errIncomplete
	case len(block.RecordErrors) > 0:
		return fromCode(block.Err, block.RecordErrors[0].BatchIndexErrorMessage)
	default:
		return fromCode(block.Err, block.ErrorMessage)
	}
}
