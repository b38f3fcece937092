package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

// ErrTransactionExpired comes with [ErrFenced] when the transaction had been
// open for longer than transaction.timeout.ms. Kafka then aborts it and gives
// the same answer as when another producer took over. A caller that still owns
// the transactional id can go on with a new Writer.
var ErrTransactionExpired = errors.New("the transaction outlasted transaction.timeout.ms")

// transaction is the state of a transactional Writer.
type transaction struct {
	coordinator *coordinator
	number      int       // counts transactions; 0 in a plain Writer
	began       time.Time // when a partition was first offered to this one
	open        bool      // the coordinator has confirmed a partition
}

func (w *Writer) transactional() bool { return w.options.TransactionalID != "" }

// InitTransactions fences earlier producers with the same transactional id and
// aborts what they left open. It retries passing faults until ctx ends. The
// first Write after it, or after Commit or Abort, begins a transaction.
func (w *Writer) InitTransactions(ctx context.Context) error {
	if !w.transactional() {
		return errors.New("the writer has no transactional id")
	}
	var claimed producer
	err := w.persist(ctx, func(ctx context.Context) (err error) {
		claimed, err = w.txn.coordinator.claim(ctx, w.settings.TransactionTimeout)
		return err
	})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.unlock()
	if w.producer != nil {
		w.stop(errors.New("InitTransactions was called twice"))
	}
	w.producer = &claimed
	return w.stopped
}

// Commit commits the transaction, which must have nothing outstanding and no
// failed message. It retries passing faults until ctx ends. After an error the
// outcome is unknown, and the Writer takes no more messages.
func (w *Writer) Commit(ctx context.Context) error { return w.endTransaction(ctx, true) }

// Abort aborts the transaction, which must have nothing outstanding.
func (w *Writer) Abort(ctx context.Context) error { return w.endTransaction(ctx, false) }

func (w *Writer) endTransaction(ctx context.Context, commit bool) error {
	w.mu.Lock()
	defer w.unlock()
	switch {
	case commit && w.stopped != nil:
		return w.stopped
	case w.outstanding > 0:
		return errors.New("a transaction cannot end while messages are outstanding")
	case w.txn.began.IsZero():
		return nil
	}
	request := &sarama.EndTxnRequest{
		Version: 3, TransactionalID: w.options.TransactionalID, ProducerID: w.producer.id, ProducerEpoch: w.producer.epoch, TransactionResult: commit,
	}
	w.unlock()
	err := w.persist(ctx, func(ctx context.Context) error {
		return w.txn.coordinator.ask(ctx, func(cn *conn) error {
			reply, err := cn.EndTxn(request)
			if err != nil {
				return err
			}
			return fromCode(reply.Err, nil)
		})
	})
	w.mu.Lock()
	neverBegan := !commit && !w.txn.open && codeOf(err) == sarama.ErrInvalidTxnState
	if err != nil && !neverBegan {
		err = w.explainFencing(fmt.Errorf("end the transaction of %q: %w", w.options.TransactionalID, err), time.Now())
		w.stop(err)
		return err
	}
	w.txn.number++
	w.txn.began, w.txn.open = time.Time{}, false
	return nil
}

// addToTransaction tells the coordinator of partitions before they are written.
func (w *Writer) addToTransaction(partitions []*outPartition) error {
	number := w.txn.number
	partitions = slices.DeleteFunc(partitions, func(p *outPartition) bool { return p.joined == number })
	if len(partitions) == 0 {
		return nil
	}
	request := &sarama.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: w.options.TransactionalID, ProducerID: w.producer.id, ProducerEpoch: w.producer.epoch,
		TopicPartitions: map[string][]int32{},
	}
	for _, p := range partitions {
		request.TopicPartitions[p.topic.name] = append(request.TopicPartitions[p.topic.name], p.id)
	}
	w.txn.began = earlier(w.txn.began, time.Now())
	w.unlock()
	err := w.txn.coordinator.ask(w.life, func(cn *conn) error {
		reply, err := cn.AddPartitionsToTxn(request)
		if err != nil {
			return err
		}
		return faultAmong(reply.Errors)
	})
	w.mu.Lock()
	if err != nil {
		err = w.explainFencing(fmt.Errorf("add to the transaction of %q: %w", w.options.TransactionalID, err), time.Now())
		if spoilsProducer(err) {
			w.stop(err)
		}
		return err
	}
	w.txn.open = w.txn.open || number == w.txn.number
	for _, p := range partitions {
		p.joined = number
	}
	return nil
}

// faultAmong returns the error that kept the coordinator from adding partitions.
func faultAmong(results map[string][]*sarama.PartitionError) error {
	var fault, bystander error
	for topic, partitions := range results {
		for _, p := range partitions {
			if err := fromCode(p.Err, nil); p.Err == sarama.ErrOperationNotAttempted {
				bystander = err
			} else if err != nil {
				fault = graver(fault, fmt.Errorf("topic %q: %w", topic, explainTopicFault(err)))
			}
		}
	}
	return graver(fault, bystander)
}

// spoilsProducer reports whether only a new Writer can get past err.
func spoilsProducer(err error) bool {
	return !connect.IsRetriable(err) || lostTrack(codeOf(err)) || codeOf(err) == sarama.ErrTransactionAbortable
}

// spoilTransaction stops a transactional Writer after any failure. A batch that
// was given up may still arrive, and must not become part of a later transaction.
func (w *Writer) spoilTransaction(cause error) {
	if w.transactional() {
		w.stop(cause)
	}
}

func (w *Writer) explainFencing(err error, now time.Time) error {
	if errors.Is(err, ErrFenced) && !w.txn.began.IsZero() && now.Sub(w.txn.began) >= w.settings.TransactionTimeout {
		return fmt.Errorf("%w; %w (%d)", err, ErrTransactionExpired, w.settings.TransactionTimeout.Milliseconds())
	}
	return err
}

// persist repeats a call to the coordinator while its faults are passing ones,
// and reports them as trouble.
func (w *Writer) persist(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.life, cancel)()
	over := false
	report := func(trouble error, last bool) {
		w.mu.Lock()
		defer w.unlock()
		if !over {
			w.setTrouble(trouble)
		}
		over = over || last
	}
	silence := time.AfterFunc(silenceAfter, func() {
		report(connect.Retriable(fmt.Errorf("no answer from the coordinator of transactional id %q", w.options.TransactionalID)), false)
	})
	defer silence.Stop()
	for r := (retry{}); ; {
		err := attempt(ctx)
		switch {
		case err == nil:
			report(nil, true)
			return nil
		case ctx.Err() != nil && r.cause != nil:
			return gaveUp(ctx, r.cause)
		case spoilsProducer(err):
			return err
		}
		now := time.Now()
		if r.note(err, &w.settings.Settings, now); r.lasting(now) {
			silence.Stop()
			report(err, false)
		}
		if !signal.Sleep(ctx, r.due.Sub(now)) {
			return gaveUp(ctx, err)
		}
	}
}
