package tail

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
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

// follow runs a Reader, and returns a check that it holds these values after ReadToEnd.
func follow(r *kafkatest.Rig) (*Reader, func(want ...string)) {
	var mu sync.Mutex
	var values []string
	reader := NewReader(r.Client, "log", true, func(record Record) {
		mu.Lock()
		defer mu.Unlock()
		values = append(values, string(record.Value))
	})
	var running sync.WaitGroup
	running.Go(func() { reader.Run(r.Context()) })
	r.Cleanup(running.Wait)
	return reader, func(want ...string) {
		r.Helper()
		ctx, cancel := context.WithTimeout(r.Context(), longPoll-time.Second)
		defer cancel()
		r.Must(reader.ReadToEnd(ctx))
		mu.Lock()
		defer mu.Unlock()
		if slices.Sort(values); !slices.Equal(values, want) {
			r.Fatalf("applied %q, want %q", values, want)
		}
	}
}

func TestTailFollowsLeadersRetentionAndGrowth(t *testing.T) {
	r := kafkatest.NewWithLog(t, 3, 3)
	producer := r.Producer()
	r.Put(producer, 0, "deleted")
	r.Put(producer, 0, "a")
	r.Must(r.Kafka.DeleteRecords("log", 0, 1))
	_, holds := follow(r)
	holds("a")
	r.Put(producer, 2, "b")
	holds("a", "b")

	r.Must(r.Kafka.MoveTopicPartition("log", 2, (r.Kafka.LeaderFor("log", 2)+1)%3))
	r.Put(producer, 2, "c")
	holds("a", "b", "c")

	r.Must(admin.GrowTopic(t.Context(), r.Client, "log", 4))
	r.Put(r.Producer(), 3, "d")
	holds("a", "b", "c", "d")
}

func TestTailWaitsForOpenTransactions(t *testing.T) {
	r := kafkatest.NewWithLog(t, 1, 1)
	reader, holds := follow(r)
	producer := r.Producer(kgo.TransactionalID("t"))
	r.Must(producer.BeginTransaction())
	r.Put(producer, 0, "aborted")
	r.Put(r.Producer(), 0, "plain")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := reader.ReadToEnd(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with a transaction open: %v", err)
	}
	r.Must(producer.EndTransaction(t.Context(), kgo.TryAbort))
	holds("plain")
}

func TestTailNamesItsTrouble(t *testing.T) {
	r := kafkatest.NewWithLog(t, 1, 1)
	reader, holds := follow(r)
	holds()
	r.Kafka.Close()
	for reader.Trouble() == nil {
		time.Sleep(time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := reader.ReadToEnd(ctx); !connect.IsRetriable(err) || !strings.Contains(err.Error(), r.Kafka.Addr()) {
		t.Errorf("with the broker down: %v", err)
	}

	_, port, _ := net.SplitHostPort(r.Kafka.Addr())
	number, _ := strconv.Atoi(port)
	again, err := standin.StartKafka(standin.KafkaOptions{Port: number})
	r.Must(err)
	defer again.Close()
	r.Must(again.CreateTopic("log", 1, nil))
	r.Put(r.Producer(), 0, "back")
	holds("back")
	if err := reader.Trouble(); err != nil {
		t.Errorf("after recovery: %v", err)
	}
}
