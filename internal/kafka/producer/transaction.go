package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

// ErrTransactionExpired comes with [kafka.ErrFenced] when the transaction had been
// open for longer than transaction.timeout.ms. Kafka then aborts it and gives
// the same answer as when another producer took over. A caller that still owns
// the transactional id can go on with a new Writer.
var ErrTransactionExpired = errors.New("the transaction outlasted transaction.timeout.ms")

// transaction is the state of a transactional Writer.
type transaction struct {
	coordinator *cluster.Coordinator
	number      int       // counts transactions; 0 in a plain Writer
	began       time.Time // when a partition was first offered to this one
	open        bool      // the coordinator has confirmed a partition
}

func (w *Writer) transactional() bool { return w.options.TransactionalID != "" }

// InitTransactions fences earlier producers with the same transactional id and
// aborts what they left open. It retries until ctx ends. The
// first Write after it, or after Commit or Abort, begins a transaction.
func (w *Writer) InitTransactions(ctx context.Context) error {
	if !w.transactional() {
		return errors.New("the writer has no transactional id")
	}
	var claimed producerID
	err := w.retryCoordinator(ctx, func(ctx context.Context) (err error) {
		claimed, err = claim(ctx, w.txn.coordinator, w.options.TransactionalID, w.settings.TransactionTimeout)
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
// failed message. It retries until ctx ends. After an error the
// outcome is unknown, and the Writer takes no more messages.
func (w *Writer) Commit(ctx context.Context) error { return w.endTransaction(ctx, true) }

// Abort aborts the transaction, which must have nothing outstanding.
func (w *Writer) Abort(ctx context.Context) error { return w.endTransaction(ctx, false) }

func (w *Writer) endTransaction(ctx context.Context, commit bool) error {
	request, err := w.endRequest(commit)
	if request == nil {
		return err
	}
	err = w.retryCoordinator(ctx, func(ctx context.Context) error {
		return w.txn.coordinator.Ask(ctx, func(broker *sarama.Broker) error {
			reply, err := broker.EndTxn(request)
			if err != nil {
				return err
			}
			return kafka.FromCode(reply.Err, nil)
		})
	})

	w.mu.Lock()
	defer w.unlock()
	neverBegan := !commit && !w.txn.open && kafka.CodeOf(err) == sarama.ErrInvalidTxnState
	if err != nil && !neverBegan {
		err = w.explainFencing(fmt.Errorf("end the transaction of %q: %w", w.options.TransactionalID, err), time.Now())
		w.stop(err)
		return err
	}
	w.txn.number++
	w.txn.began, w.txn.open = time.Time{}, false
	w.stopIfTooManyTopics(time.Now())
	return nil
}

// endRequest returns nil if the transaction cannot end, or has not begun.
func (w *Writer) endRequest(commit bool) (*sarama.EndTxnRequest, error) {
	w.mu.Lock()
	defer w.unlock()
	switch {
	case commit && w.stopped != nil:
		return nil, w.stopped
	case w.outstanding > 0:
		return nil, errors.New("a transaction cannot end while messages are outstanding")
	case w.txn.began.IsZero():
		return nil, nil
	}
	return &sarama.EndTxnRequest{
		Version: 3, TransactionalID: w.options.TransactionalID, ProducerID: w.producer.id, ProducerEpoch: w.producer.epoch, TransactionResult: commit,
	}, nil
}

// addToTransaction tells the coordinator of the parked partitions of topics,
// before they are written.
func (w *Writer) addToTransaction(topics []*topicWriter) error {
	request, partitions, number := w.addRequest(topics)
	if request == nil {
		return nil
	}
	err := w.txn.coordinator.Ask(w.life, func(broker *sarama.Broker) error {
		reply, err := broker.AddPartitionsToTxn(request)
		if err != nil {
			return err
		}
		return faultAmong(reply.Errors)
	})

	w.mu.Lock()
	defer w.unlock()
	if err != nil {
		err = w.explainFencing(fmt.Errorf("add to the transaction of %q: %w", w.options.TransactionalID, err), time.Now())
		if needsNewWriter(err) {
			w.stop(err)
		}
		return err
	}
	w.txn.open = w.txn.open || number == w.txn.number
	for _, p := range partitions {
		p.transaction = number
	}
	return nil
}

// addRequest returns nil if the partitions are all in the transaction.
func (w *Writer) addRequest(topics []*topicWriter) (_ *sarama.AddPartitionsToTxnRequest, partitions []*partitionWriter, number int) {
	w.mu.Lock()
	defer w.unlock()
	partitions = slices.DeleteFunc(parkedIn(topics), func(p *partitionWriter) bool { return p.transaction == w.txn.number })
	if len(partitions) == 0 {
		return nil, nil, 0
	}
	request := &sarama.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: w.options.TransactionalID, ProducerID: w.producer.id, ProducerEpoch: w.producer.epoch,
		TopicPartitions: map[string][]int32{},
	}
	for _, p := range partitions {
		request.TopicPartitions[p.topic.name] = append(request.TopicPartitions[p.topic.name], p.id)
	}
	w.txn.began = earlier(w.txn.began, time.Now())
	return request, partitions, w.txn.number
}

// faultAmong returns the error that kept the coordinator from adding partitions.
func faultAmong(results map[string][]*sarama.PartitionError) error {
	var fault, bystander error
	for topic, partitions := range results {
		for _, p := range partitions {
			if err := kafka.FromCode(p.Err, nil); p.Err == sarama.ErrOperationNotAttempted {
				bystander = err
			} else if err != nil {
				fault = kafka.MoreSerious(fault, fmt.Errorf("topic %q: %w", topic, kafka.ExplainWriteError(err)))
			}
		}
	}
	return kafka.MoreSerious(fault, bystander)
}

// needsNewWriter reports whether only a new Writer can get past err.
func needsNewWriter(err error) bool {
	return !connect.IsRetriable(err) || isUnknownProducer(kafka.CodeOf(err)) || kafka.CodeOf(err) == sarama.ErrTransactionAbortable
}

// failTransaction stops a transactional Writer after any failure. A batch that
// was given up may still arrive, and must not become part of a later transaction.
func (w *Writer) failTransaction(cause error) {
	if w.transactional() {
		w.stop(cause)
	}
}

func (w *Writer) explainFencing(err error, now time.Time) error {
	if errors.Is(err, kafka.ErrFenced) && !w.txn.began.IsZero() && now.Sub(w.txn.began) >= w.settings.TransactionTimeout {
		return fmt.Errorf("%w; %w (%d)", err, ErrTransactionExpired, w.settings.TransactionTimeout.Milliseconds())
	}
	return err
}

// retryCoordinator repeats a call to the coordinator while its errors are
// retriable, and reports them as trouble.
func (w *Writer) retryCoordinator(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.life, cancel)()
	stopWatch := w.watch.faults.Watch(stuckCoordinator, reportSilenceAfter, func() error {
		return connect.Retriable(fmt.Errorf("no answer from the coordinator of transactional id %q", w.options.TransactionalID))
	})
	defer stopWatch()
	for r := (retryState{}); ; {
		err := attempt(ctx)
		switch {
		case err == nil:
			stopWatch()
			w.watch.faults.Set(stuckCoordinator, nil)
			return nil
		case ctx.Err() != nil && r.cause != nil:
			return kafka.GaveUp(ctx, r.cause)
		case needsNewWriter(err):
			return err
		}
		now := time.Now()
		if r.note(err, &w.settings.Connection, now); r.lasting(now) {
			w.watch.faults.Set(stuckCoordinator, err)
		}
		if !signal.Sleep(ctx, r.due.Sub(now)) {
			return kafka.GaveUp(ctx, err)
		}
	}
}
