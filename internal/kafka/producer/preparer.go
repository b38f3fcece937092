package producer

import (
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

// preparer gets what parked partitions and unplaced messages lack: metadata, a
// producer id, a place in the transaction, or just the end of a backoff.
type preparer struct {
	running bool
	wakeup  signal.Wakeup
	topics  map[*topicWriter]struct{} // those that need it
}

// park leaves a partition to the preparer.
func (w *Writer) park(p *partitionWriter) {
	t := p.topic
	p.phase, t.parked = parked, append(t.parked, p)
	if p.retry.due.After(t.retry.due) {
		t.retry.due = p.retry.due
	}
	t.stale = t.stale || p.leader < 0
	w.prepareSoon(t)
}

func (w *Writer) refreshSoon(t *topicWriter) {
	t.stale = true
	w.prepareSoon(t)
}

func (w *Writer) prepareSoon(t *topicWriter) {
	if w.stopped != nil {
		return
	}
	w.preparer.topics[t] = struct{}{}
	w.preparer.wakeup.Notify()
	if !w.preparer.running {
		w.preparer.running = true
		w.running.Go(w.runPreparer)
	}
}

func (w *Writer) runPreparer() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		topics, wait, more := w.dueTopics()
		if !more {
			return
		}
		if len(topics) == 0 {
			w.sleep(w.preparer.wakeup, timer, wait)
			continue
		}
		faults := w.refreshMetadata(topics)
		described := slices.DeleteFunc(slices.Clone(topics), func(t *topicWriter) bool { return faults[t] != nil })
		var err error
		if w.transactional() {
			err = w.addToTransaction(described)
		} else {
			err = w.acquireProducerID(described)
		}
		w.finishRound(topics, faults, err)
	}
}

// dueTopics returns the topics whose backoff is over, or else how long to wait.
func (w *Writer) dueTopics() (due []*topicWriter, wait time.Duration, more bool) {
	w.mu.Lock()
	defer w.unlock()
	now, wait := time.Now(), time.Hour
	for t := range w.preparer.topics {
		if t.retry.due.After(now) {
			wait = min(wait, t.retry.due.Sub(now))
		} else {
			due = append(due, t)
		}
	}
	w.preparer.running = len(w.preparer.topics) > 0 && w.stopped == nil
	return due, wait, w.preparer.running
}

// parkedIn returns the parked partitions of topics that have messages.
func parkedIn(topics []*topicWriter) (partitions []*partitionWriter) {
	for _, t := range topics {
		partitions = append(partitions, t.parked...)
	}
	return slices.DeleteFunc(partitions, func(p *partitionWriter) bool { return p.queue.len() == 0 })
}

// acquireProducerID gets the Writer a producer id, if a partition of topics needs one.
func (w *Writer) acquireProducerID(topics []*topicWriter) error {
	w.mu.Lock()
	needed := w.producer == nil && slices.ContainsFunc(parkedIn(topics), func(p *partitionWriter) bool { return p.send.producer == nil })
	w.unlock()
	if !needed {
		return nil
	}
	var fresh producerID
	err := cluster.RetryBriefly(w.life, func() (err error) {
		fresh, err = cluster.AskAny(w.life, w.client, func(broker *sarama.Broker) (producerID, error) { return initProducer(broker, nil, time.Minute) })
		return err
	})
	switch {
	case errors.Is(err, kafka.ErrDenied):
		return fmt.Errorf("get a producer id: %w: grant Write on the topic, and on brokers before 2.8 IdempotentWrite on the cluster", err)
	case err != nil:
		return fmt.Errorf("get a producer id: %w", err)
	}
	w.mu.Lock()
	defer w.unlock()
	w.producer = &fresh
	return nil
}

// finishRound ends a round of the preparer. faults are about each topic's
// metadata, and err concerns every parked partition.
func (w *Writer) finishRound(topics []*topicWriter, faults map[*topicWriter]error, err error) {
	w.mu.Lock()
	defer w.unlock()
	now := time.Now()
	for _, t := range topics {
		fault := faults[t]
		if t.missing && fault != nil {
			w.createTopic(t)
		}
		if len(t.parked) > 0 {
			fault = kafka.MoreSerious(fault, err)
		}
		w.unpark(t, fault, now)
	}
}

// unpark schedules t's parked partitions, or has them wait for another round.
func (w *Writer) unpark(t *topicWriter, fault error, now time.Time) {
	if fault != nil && !connect.IsRetriable(fault) {
		w.failTopic(t, fault)
	}
	waiting := t.parked
	t.parked = nil
	for _, p := range waiting {
		switch {
		case p.queue.len() == 0:
			p.phase = idle
		case fault != nil || p.retry.due.After(now):
			w.park(p)
		case p.leader < 0:
			w.retryLater(p, kafka.FromCode(sarama.ErrLeaderNotAvailable, nil), now)
		default:
			p.phase = idle
			w.schedule(p)
		}
	}
	switch {
	case fault != nil:
		t.stale = t.stale || !isStillCommitting(fault)
		t.retry.note(fault, &w.settings.Connection, now)
	case len(t.unplaced) == 0:
		t.retry.cause, t.retry.failures = nil, 0
	}
	if len(t.parked) == 0 && len(t.unplaced) == 0 && (fault != nil || !t.stale) {
		delete(w.preparer.topics, t)
	}
}
