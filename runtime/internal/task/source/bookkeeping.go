package source

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// bookkeeper is a session's [connect.Bookkeeper]. It has a writer for each topic,
// since a writer takes nothing more for a partition after a failure.
type bookkeeper struct {
	life    *task.Lifetime
	cluster destination
	topics  *topicPreparer
	// storeNow ends the offset committer's interval early.
	storeNow signal.Wakeup

	mu      sync.Mutex
	writers map[string]writer // by the topic of a call's first record
	closed  bool
}

// maxBookkeepingWriters bounds the writers of a task with many topics of its own.
const maxBookkeepingWriters = 8

func (k *bookkeeper) Write(ctx context.Context, records []connect.Record) error {
	msgs, err := bookkeepingMessages(records, k.topics)
	if err != nil || len(msgs) == 0 {
		return err
	}
	w, err := k.take(msgs[0].Topic)
	if err != nil {
		return err
	}
	if err := w.Send(ctx, msgs...); err != nil {
		w.Close()
		return err
	}
	k.putBack(msgs[0].Topic, w)
	return nil
}

func (k *bookkeeper) Reopen(reason error) {
	if k.life.Running().Err() == nil {
		k.life.FailOn(fmt.Errorf("%w: %w", errReopen, reason))
	}
}

func (k *bookkeeper) StoreNow() { k.storeNow.Notify() }

// take returns a writer that no other call uses.
func (k *bookkeeper) take(topic string) (writer, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return nil, errors.New("the task is closed")
	}
	if w := k.writers[topic]; w != nil {
		delete(k.writers, topic)
		return w, nil
	}
	return k.cluster.newWriter(producer.Options{LargeRecords: true, Occasional: true, CreateTopic: k.topics.recreateBookkeeping}), nil
}

func (k *bookkeeper) putBack(topic string, w writer) {
	k.mu.Lock()
	keep := !k.closed && k.writers[topic] == nil && len(k.writers) < maxBookkeepingWriters
	if keep {
		k.writers[topic] = w
	}
	k.mu.Unlock()
	if !keep {
		w.Close()
	}
}

func (k *bookkeeper) close() {
	k.mu.Lock()
	writers := k.writers
	k.writers, k.closed = nil, true
	k.mu.Unlock()
	for _, w := range writers {
		w.Close()
	}
}

// bookkeepingMessages turns a source's own records into messages.
func bookkeepingMessages(records []connect.Record, topics *topicPreparer) ([]producer.Message, error) {
	msgs := make([]producer.Message, len(records))
	for i := range records {
		if topic := records[i].Topic; i == 0 || topic != records[i-1].Topic {
			if err := errors.Join(kafka.CheckTopicName(topic), topics.refuseInternal(topic)); err != nil {
				return nil, fmt.Errorf("the connector's own record for topic %.300q: %w", topic, err)
			}
		}
		if err := task.EncodeRaw(&records[i], &msgs[i]); err != nil {
			return nil, fmt.Errorf("the connector's own record for topic %q: %w", records[i].Topic, err)
		}
	}
	return msgs, nil
}
