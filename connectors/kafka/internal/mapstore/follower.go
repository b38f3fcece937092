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

const (
	// longestWait outlasts a transaction that a crashed task left open, at Kafka's
	// default timeout. No committed record after its first can be read until it ends.
	longestWait = 90 * time.Second
	// linger is how long a Follower reads on after a CatchUp. A busy task thus keeps
	// its connection, and an idle one has none.
	linger = 8 * time.Second
	// quickRead is too short for a record to be written and compacted in.
	quickRead = 100 * time.Millisecond
)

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

// ReadShared is [Read] for these partitions, under any connector's name. Calls that
// come together share one read, so the map must not be changed.
func ReadShared(ctx context.Context, target *cluster.Client, topic string, ids []offsetmap.ID) (*offsetmap.Map, error) {
	return cluster.Share(ctx, target, "offset map "+topic, &ids, func(ctx context.Context, calls []*[]offsetmap.ID) (*offsetmap.Map, error) {
		wanted := map[offsetmap.ID]bool{}
		for _, ids := range calls {
			for _, id := range *ids {
				wanted[id.OfAnyConnector()] = true
			}
		}
		return Read(ctx, target, topic, func(id offsetmap.ID) bool { return wanted[id.OfAnyConnector()] })
	})
}

// Follower keeps a map up to date with its topic. It is safe for concurrent use.
type Follower struct {
	target *cluster.Client
	topic  string
	reader *tail.Reader

	linger time.Duration

	runMu   sync.Mutex
	waiting int    // calls of CatchUp
	stop    func() // ends the reader's run and waits for it; nil if there is none
	idle    *time.Timer
	closed  bool

	mu      sync.Mutex
	chains  *offsetmap.Map
	topicID string
}

// Follow returns a Follower, which reads only during a CatchUp and for some
// seconds after. keep chooses the partitions; nil keeps all.
func Follow(target *cluster.Client, topic string, keep func(offsetmap.ID) bool) *Follower {
	f := &Follower{target: target, topic: topic, linger: linger, chains: offsetmap.NewMap(keep)}
	f.reader = tail.NewReader(target, topic, true, func(r tail.Record) {
		if r.Partition == 0 { // writers use no other
			f.View(func(m *offsetmap.Map) { m.Apply(r.Offset, offsetmap.Record{Key: r.Key, Value: r.Value}) })
		}
	})
	return f
}

// Start begins to read, so that the next CatchUp has less to wait for. That call
// reports any fault.
func (f *Follower) Start(ctx context.Context) {
	if f.checkTopic(ctx) == nil && f.hold() {
		f.release()
	}
}

// CatchUp returns once the map has all that the topic holds now. It fails with
// [ErrMissing], [ErrRemade] or [kafka.ErrDenied], and with a retriable error if
// the cluster or an open transaction holds it up for 90 seconds.
func (f *Follower) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if err := f.checkTopic(ctx); err != nil {
		return err
	}
	if !f.hold() {
		return errors.New("the offset map's reader is closed")
	}
	defer f.release()
	began := time.Now()
	err := f.reader.ReadToEnd(ctx)
	if err == nil && time.Since(began) > quickRead {
		// Meanwhile compaction may have removed records in favour of ones past the end
		// that was listed.
		err = f.reader.ReadToEnd(ctx)
	}
	return kafka.NeedsRight(err, "Read", "topic", f.topic)
}

// hold has the reader run until release, unless the Follower is closed.
func (f *Follower) hold() bool {
	f.runMu.Lock()
	defer f.runMu.Unlock()
	if f.closed {
		return false
	}
	if f.waiting++; f.stop == nil {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { f.reader.Run(ctx) })
		f.stop = func() { cancel(); running.Wait() }
	}
	return true
}

func (f *Follower) release() {
	f.runMu.Lock()
	defer f.runMu.Unlock()
	switch f.waiting--; {
	case f.closed:
	case f.idle != nil:
		f.idle.Reset(f.linger)
	default:
		f.idle = time.AfterFunc(f.linger, f.Rest)
	}
}

// Rest stops reading until the next CatchUp, unless one is under way.
func (f *Follower) Rest() {
	f.runMu.Lock()
	defer f.runMu.Unlock()
	if f.waiting == 0 {
		f.stopReading()
	}
}

func (f *Follower) stopReading() {
	if f.stop != nil {
		f.stop()
		f.stop = nil
	}
}

func (f *Follower) checkTopic(ctx context.Context) error {
	topic, err := f.target.Topic(ctx, f.topic)
	if errors.Is(err, kafka.ErrUnknownTopic) { // one broker may not know a new topic yet
		topic, err = f.target.CheckedTopic(ctx, f.topic)
	}
	if errors.Is(err, kafka.ErrUnknownTopic) {
		return connect.Retriable(fmt.Errorf("%w: %q", ErrMissing, f.topic))
	}
	if err != nil {
		return fmt.Errorf("reading the offset map: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.topicID == "" {
		f.topicID = topic.ID
	}
	if topic.ID != "" && topic.ID != f.topicID {
		return connect.Retriable(fmt.Errorf("%w: %q", ErrRemade, f.topic))
	}
	return nil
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
	f.runMu.Lock()
	defer f.runMu.Unlock()
	if f.closed = true; f.idle != nil {
		f.idle.Stop()
	}
	f.stopReading()
}
