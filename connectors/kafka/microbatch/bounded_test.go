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
