package microbatch

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/internal/standin"
)

// refusingStore fails every Save, and counts the offsets of the latest.
type refusingStore struct{ offered atomic.Int32 }

func (*refusingStore) Load(context.Context, []TopicPartition) (map[TopicPartition]Offset, error) {
	return nil, nil
}

func (s *refusingStore) Save(_ context.Context, offsets map[TopicPartition]Offset) error {
	s.offered.Store(int32(len(offsets)))
	return errors.New("no such topic")
}

func TestNothingIsKeptOfDeletedTopics(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := standin.StartKafka(standin.KafkaOptions{Brokers: 3})
	check(err)
	defer cluster.Close()
	check(cluster.CreateTopic("gone", 20, nil))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	store := new(refusingStore)
	r, err := Open(ctx, Config{
		Client: map[string]string{"bootstrap.servers": cluster.Addr()}, Subscription: Pattern(func(string) bool { return true }), Store: store,
		SkipLostData: true, RefreshInterval: 20 * time.Millisecond, Pool: Pool{ExpireAfterAccess: time.Millisecond}, Log: slog.New(slog.DiscardHandler),
	})
	check(err)
	defer r.Close()
	commitNext := func() int32 {
		batch, err := r.Next(ctx)
		check(err)
		for _, err := range batch.Records(ctx) {
			check(err)
		}
		_ = batch.Commit(ctx) // the store refuses it
		return store.offered.Load()
	}
	if offered := commitNext(); offered != 20 {
		t.Fatalf("%d offsets were offered", offered)
	}

	check(cluster.DeleteTopic("gone"))
	for kept := -1; kept != 0; time.Sleep(5 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("%d partitions and consumers are kept", kept)
		}
		r.state.mu.Lock()
		kept = len(r.state.partitions) + len(r.prefetcher.consumers)
		r.state.mu.Unlock()
	}
	check(cluster.CreateTopic("new", 1, nil))
	if offered := commitNext(); offered != 1 {
		t.Errorf("%d offsets were offered for one partition", offered)
	}
}

func TestReadersShareOneHeadroomBlock(t *testing.T) {
	first, second, bounded := headroom{allowed: true}, headroom{allowed: true}, headroom{}
	if first.sawReply(1000); first.block != nil {
		t.Error("a small reply took the block")
	}
	for _, h := range []*headroom{&first, &second, &bounded} {
		h.sawReply(cachedReply)
	}
	if first.block == nil || first.block != second.block || bounded.block != nil {
		t.Errorf("the blocks are %p, %p and %p", first.block, second.block, bounded.block)
	}
}

func TestASmallFetchForForwardingHasABatchOfSeveralPartitions(t *testing.T) {
	const batch = 68 << 10
	pf := &prefetcher{state: new(state), encoded: true, bytesPerOffset: 1000}
	pf.settings.MaxBytes, pf.settings.PartitionMaxBytes = 4<<20, 1<<20
	var ranges []*fetchRange
	for range 8 {
		p := &partition{until: 1 << 20, end: 1 << 20, bytesPerOffset: 1000, minFetchBytes: batch}
		ranges = append(ranges, newFetchRange(p, 0, 0))
	}
	wants := pf.buildFetch(new(consumer), ranges, pf.ordinaryReply(600<<10, 1), time.Now()).request.Partitions
	if len(wants) != 4 || wants[3].MaxBytes != batch {
		t.Errorf("the fetch asks for %+v", wants)
	}
}

func TestTheWindowFollowsTheLink(t *testing.T) {
	l := link{window: firstWindow}
	l.sawRoundTrip(time.Second)
	l.sawRoundTrip(100 * time.Millisecond)
	after := func(fetches int, took time.Duration, failed bool) int64 {
		for range fetches {
			l.sawStripes(l.window/stripeSlots, took, failed)
		}
		return l.window
	}
	if window := after(stripeSlots, time.Second, false); window != firstWindow {
		t.Errorf("on a link that is full, the window went to %d", window)
	}
	if window := after(2*stripeSlots, 120*time.Millisecond, false); window != largestWindow {
		t.Errorf("on a link with room, the window went to %d", window)
	}
	if window := after(stripeSlots, 10*time.Second, false); window > largestWindow/8 {
		t.Errorf("on a thin link, the window went to %d", window)
	}
	if window := after(100, 0, true); window != smallestWindow {
		t.Errorf("after failures, the window went to %d", window)
	}
}
