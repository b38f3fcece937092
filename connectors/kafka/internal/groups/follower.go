package groups

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// longestRead bounds the wait for a topic's end.
const longestRead = 5 * time.Minute

// follower keeps a reader running while its topic exists.
type follower struct {
	client *cluster.Client
	topic  string

	reader  *tail.Reader // nil unless running
	topicID string
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// catchUp reads the topic to its end, with a reader from start if there is none or
// the topic was made anew. It reports whether the topic exists.
func (f *follower) catchUp(ctx context.Context, start func() *tail.Reader) (exists bool, err error) {
	if f.topic == "" {
		return false, nil
	}
	topic, err := f.client.Topic(ctx, f.topic)
	if errors.Is(err, kafka.ErrUnknownTopic) {
		f.stop()
		return false, nil
	} else if err != nil {
		return false, err
	}
	if f.reader == nil || topic.ID != f.topicID {
		f.stop()
		life, cancel := context.WithCancel(context.Background())
		reader := start()
		f.reader, f.topicID, f.cancel = reader, topic.ID, cancel
		f.running.Go(func() { reader.Run(life) })
	}
	ctx, cancel := context.WithTimeout(ctx, longestRead)
	defer cancel()
	if err = f.reader.ReadToEnd(ctx); errors.Is(err, kafka.ErrDenied) {
		f.stop() // so that the broker's log is not filled with denials
	}
	return err == nil, kafka.NeedsRight(err, "Read", "topic", f.topic)
}

func (f *follower) stop() {
	if f.reader != nil {
		f.cancel()
		f.running.Wait()
		f.reader = nil
	}
}

// tolerateDenial lets translations go on without a topic that may not be read, and
// has those that suffer name the missing right.
func tolerateDenial(err error, copies map[kafka.TopicPartition]*partitionCopy) error {
	if !errors.Is(err, kafka.ErrDenied) {
		return err
	}
	for _, c := range copies {
		c.unreadable = err
	}
	return nil
}
