package microbatch_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

// openNoticed opens a reader that is quick to say why records wait, and returns
// a function that gives its standing notices.
func (s *source) openNoticed(config microbatch.Config) (*microbatch.Reader, func() string) {
	var mu sync.Mutex
	notices := map[string]string{}
	config.NoticeAfter, config.RefreshInterval = 200*time.Millisecond, 20*time.Millisecond
	config.OnNotice = func(subject, text string) {
		mu.Lock()
		defer mu.Unlock()
		notices[subject] = text
	}
	return s.open(config), func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(slices.Sorted(maps.Values(notices)), "")
	}
}

// keepReading reads until the test ends.
func keepReading(t *testing.T, reader *microbatch.Reader) {
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	reading.Go(func() {
		for batch, err := reader.Next(t.Context()); err == nil; batch, err = reader.Next(t.Context()) {
			for range batch.Records(t.Context()) {
			}
		}
	})
}

// delayFetches stands for a slow link.
func (s *source) delayFetches(by time.Duration) {
	s.cluster.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.cluster.SleepControl(func() { time.Sleep(by) })
		return nil, nil, false
	})
}

func TestALongTransactionIsNamedUntilItEnds(t *testing.T) {
	bothModes(t, func(t *testing.T, interval time.Duration) {
		s := newSource(t, 1, 2)
		s.put(1, "ab")
		producer := s.client(kgo.TransactionalID("t"))
		must(t, producer.BeginTransaction())
		s.send(producer, 1, "c")
		reader, notices := s.openNoticed(microbatch.Config{Interval: interval})
		keepReading(t, reader)
		awaitText(t, "A transaction has been open for over 200ms in in-1 at offset 2.", notices)
		must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
		awaitText(t, "", notices)
		awaitLag(t, reader, 0)
	})
}

func TestTheCauseOfABacklogIsNamed(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]microbatch.Config{
		"maxRatePerPartition or backpressure":   {Interval: 50 * time.Millisecond, MaxRatePerPartition: 1},
		"a batch is planned only every 1h":      {Interval: time.Hour},
		"the source cluster, or the link to it": {Client: map[string]string{"max.partition.fetch.bytes": "1"}},
	} {
		t.Run(want, func(t *testing.T) {
			s := newSource(t, 1, 1)
			if config.Client != nil {
				s.delayFetches(300 * time.Millisecond)
			}
			reader, notices := s.openNoticed(config)
			next(t, reader) // the start
			keepReading(t, reader)
			s.put(0, strings.Repeat("a", 4000))
			awaitText(t, want, notices)
			must(t, reader.Close())
			awaitText(t, "", notices)
		})
	}
}

func TestABacklogThatIsNotTakenIsNamedUntilItIs(t *testing.T) {
	s := newSource(t, 1, 1)
	s.put(0, "abc")
	reader, notices := s.openNoticed(microbatch.Config{Interval: time.Millisecond})
	awaitText(t, "the destination is slow or blocked, or reading is paused", notices)
	wantRead(t, reader, "abc")
	awaitText(t, "", notices)
}

func TestLateBatches(t *testing.T) {
	t.Parallel()
	// The backlog takes over 40 fetches, and so over 40 intervals.
	const backlog = 10000
	for name, endLate := range map[string]bool{"make way if asked to": true, "hold their ranges otherwise": false} {
		t.Run(name, func(t *testing.T) {
			s := newSource(t, 1, 2)
			s.put(0, strings.Repeat("a", backlog))
			s.delayFetches(20 * time.Millisecond)
			reader := s.open(microbatch.Config{
				Client: map[string]string{"max.partition.fetch.bytes": "1"}, Interval: 20 * time.Millisecond, EndLateBatches: endLate,
			})
			ctx, cancel := context.WithTimeout(t.Context(), 2*timeout)
			defer cancel()
			var seen [2]int64
			var ahead int64 // of the quiet partition's record
			for seen != [2]int64{backlog, 1} {
				for record, err := range next(t, reader).Records(ctx) {
					if must(t, err); record.Offset != seen[record.Partition] {
						t.Fatalf("offset %d of partition %d after %v", record.Offset, record.Partition, seen)
					}
					if seen[record.Partition]++; record.Partition == 1 {
						ahead = seen[0]
					} else if seen[0] == 1 {
						s.put(1, "b")
					}
				}
			}
			if endLate && ahead > backlog/2 || !endLate && ahead != backlog {
				t.Errorf("the quiet partition's record came after %d of %d others", ahead, backlog)
			}
			if batches := reader.Stats().Batches; batches != 2 {
				t.Errorf("%d batches", batches)
			}
		})
	}
}
