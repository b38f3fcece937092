package mapstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// longestWait outlasts a transaction that a crashed task left open, at Kafka's
// default timeout. No committed record after its first can be read until it ends.
const longestWait = 90 * time.Second

var (
	// ErrMissing means that the map's topic does not exist.
	ErrMissing = errors.New("the offset map's topic does not exist")
	// ErrRemade means that the topic was deleted and made anew while it was
	// followed. It is retriable, with a new [Follower].
	ErrRemade = errors.New("the offset map's topic was deleted and made anew")
)

// Read returns the map as it is now, with the errors of [Follower.CatchUp]. keep
// chooses the partitions; nil keeps all.
func Read(ctx context.Context, target *cluster.Client, topic string, keep func(offsetmap.ID) bool) (*offsetmap.Map, error) {
	f := Follow(target, topic, keep)
	defer f.Close()
	if err := f.CatchUp(ctx); err != nil {
		return nil, err
	}
	return f.chains, nil
}

// Follower keeps a map up to date with its topic. It is safe for concurrent use.
type Follower struct {
	target *cluster.Client
	topic  string
	reader *tail.Reader

	start   sync.Once
	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	chains  *offsetmap.Map
	topicID string
	loaded  bool
}

// Follow returns a Follower, which reads from the first CatchUp that finds the
// topic until Close. keep chooses the partitions; nil keeps all.
func Follow(target *cluster.Client, topic string, keep func(offsetmap.ID) bool) *Follower {
	f := &Follower{target: target, topic: topic, chains: offsetmap.NewMap(keep)}
	f.life, f.stop = context.WithCancel(context.Background())
	f.reader = tail.NewReader(target, topic, true, func(r tail.Record) {
		if r.Partition == 0 { // writers use no other
			f.View(func(m *offsetmap.Map) { m.Apply(r.Offset, offsetmap.Record{Key: r.Key, Value: r.Value}) })
		}
	})
	return f
}

// CatchUp returns once the map has all that the topic holds now. It fails with
// [ErrMissing], [ErrRemade] or [kafka.ErrDenied], and with a retriable error if
// the cluster or an open transaction holds it up for 90 seconds.
func (f *Follower) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	loaded, err := f.checkTopic(ctx)
	if err != nil {
		return err
	}
	f.start.Do(func() { f.running.Go(func() { f.reader.Run(f.life) }) })
	if err = f.reader.ReadToEnd(ctx); err == nil && !loaded {
		// While the topic was read from its start, compaction may have removed records
		// in favour of ones past the end that was listed.
		err = f.reader.ReadToEnd(ctx)
	}
	if err != nil {
		return kafka.NeedsRight(err, "Read", "topic", f.topic)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loaded = true
	return nil
}

func (f *Follower) checkTopic(ctx context.Context) (loaded bool, err error) {
	topic, err := f.target.Topic(ctx, f.topic)
	if errors.Is(err, kafka.ErrUnknownTopic) { // one broker may not know a new topic yet
		topic, err = f.target.CheckedTopic(ctx, f.topic)
	}
	if errors.Is(err, kafka.ErrUnknownTopic) {
		return false, connect.Retriable(fmt.Errorf("%w: %q", ErrMissing, f.topic))
	}
	if err != nil {
		return false, fmt.Errorf("reading the offset map: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.topicID == "" {
		f.topicID = topic.ID
	}
	if topic.ID != "" && topic.ID != f.topicID {
		return false, connect.Retriable(fmt.Errorf("%w: %q", ErrRemade, f.topic))
	}
	return f.loaded, nil
}

// View lends the map to use, which must not block. The chains that it takes stay
// valid afterwards.
func (f *Follower) View(use func(*offsetmap.Map)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	use(f.chains)
}

// Close stops reading.
func (f *Follower) Close() {
	f.start.Do(func() {})
	f.stop()
	f.running.Wait()
}
