package kafka

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

// tail runs a Tail, and returns a check that it holds these values after ReadToEnd.
func (r readRig) tail() (*Tail, func(want ...string)) {
	var mu sync.Mutex
	var values []string
	tail := r.client.NewTail("log", true, func(record LogRecord) {
		mu.Lock()
		defer mu.Unlock()
		values = append(values, string(record.Value))
	})
	var running sync.WaitGroup
	running.Go(func() { tail.Run(r.t.Context()) })
	r.t.Cleanup(running.Wait)
	return tail, func(want ...string) {
		r.t.Helper()
		ctx, cancel := context.WithTimeout(r.t.Context(), tailLongPoll-time.Second)
		defer cancel()
		r.must(tail.ReadToEnd(ctx))
		mu.Lock()
		defer mu.Unlock()
		if slices.Sort(values); !slices.Equal(values, want) {
			r.t.Fatalf("applied %q, want %q", values, want)
		}
	}
}

func TestTailFollowsLeadersRetentionAndGrowth(t *testing.T) {
	r := newReadRig(t, 3, 3)
	producer := r.producer()
	r.put(producer, 0, "deleted")
	r.put(producer, 0, "a")
	r.must(r.DeleteRecords("log", 0, 1))
	_, holds := r.tail()
	holds("a")
	r.put(producer, 2, "b")
	holds("a", "b")

	r.must(r.MoveTopicPartition("log", 2, (r.LeaderFor("log", 2)+1)%3))
	r.put(producer, 2, "c")
	holds("a", "b", "c")

	r.must(r.client.GrowTopic(t.Context(), "log", 4))
	r.put(r.producer(), 3, "d")
	holds("a", "b", "c", "d")
}

func TestTailWaitsForOpenTransactions(t *testing.T) {
	r := newReadRig(t, 1, 1)
	tail, holds := r.tail()
	producer := r.producer(kgo.TransactionalID("t"))
	r.must(producer.BeginTransaction())
	r.put(producer, 0, "aborted")
	r.put(r.producer(), 0, "plain")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := tail.ReadToEnd(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with a transaction open: %v", err)
	}
	r.must(producer.EndTransaction(t.Context(), kgo.TryAbort))
	holds("plain")
}

func TestTailNamesItsTrouble(t *testing.T) {
	r := newReadRig(t, 1, 1)
	tail, holds := r.tail()
	holds()
	r.Close()
	for tail.Trouble() == nil {
		time.Sleep(time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := tail.ReadToEnd(ctx); !connect.IsRetriable(err) || !strings.Contains(err.Error(), r.Addr()) {
		t.Errorf("with the broker down: %v", err)
	}

	_, port, _ := net.SplitHostPort(r.Addr())
	number, _ := strconv.Atoi(port)
	again, err := standin.StartKafka(standin.KafkaOptions{Port: number})
	r.must(err)
	defer again.Close()
	r.must(again.CreateTopic("log", 1, nil))
	r.put(r.producer(), 0, "back")
	holds("back")
	if err := tail.Trouble(); err != nil {
		t.Errorf("after recovery: %v", err)
	}
}
