package microbatch_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

func TestLagCountsRecordsBehindAnOpenTransaction(t *testing.T) {
	bothModes(t, func(t *testing.T, interval time.Duration) {
		s := newSource(t, 1, 1)
		s.put(0, "ab")
		producer := s.client(kgo.TransactionalID("t"))
		must(t, producer.BeginTransaction())
		s.send(producer, 0, "c")
		reader := s.open(microbatch.Config{Interval: interval})
		wantRead(t, reader, "ab")
		awaitLag(t, reader, 1)
		s.put(0, "def")
		awaitLag(t, reader, 4)
		must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
		wantRead(t, reader, "cdef")
	})
}

func TestLagStaysFreshWhileNothingIsTaken(t *testing.T) {
	bothModes(t, func(t *testing.T, interval time.Duration) {
		s := newSource(t, 1, 2)
		s.put(0, "abc")
		reader := s.open(microbatch.Config{Interval: interval, RefreshInterval: time.Hour, Prefetch: microbatch.Prefetch{Records: -1}})
		read(t, reader, "a") // and stop in the middle of the batch
		for i := range int64(2) {
			s.put(1, "defgh")
			awaitLag(t, reader, 7+5*i)
		}
		s.cluster.Close()
		s.awaitTrouble("finding the source's offsets")
	})
}

func TestAStartPastTheEndIsNamedAsSuch(t *testing.T) {
	s := newSource(t, 1, 1)
	s.put(0, "abc")
	for want, config := range map[string]microbatch.Config{
		"the stored offset is 9, but the log ends at 3: the offset was set past the end": {Store: storeAt(9)},
		"the starting offset is 9, but the log ends at 3": {
			Start: microbatch.Start{Offsets: map[microbatch.TopicPartition]int64{{Topic: "in"}: 9}},
		},
	} {
		_, err := s.tryOpen(config)
		if wantLoss(t, err, want); strings.Contains(err.Error(), "truncated") {
			t.Error(err)
		}
	}
}
