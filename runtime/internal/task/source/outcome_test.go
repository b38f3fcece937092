package source

import (
	"errors"
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

// outcomes returns every outcome so far, as "result partition@offset", by record.
func (s *script) outcomes() (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range s.items {
		for _, o := range it.outcomes {
			all = append(all, fmt.Sprintf("%v %d@%d", o.Result, o.Partition, o.Offset))
		}
	}
	return all
}

func TestAnOutcomeSaysWhereItsRecordLanded(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode, properties{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"})
		_ = r.broker.CreateTopic("t", 3, nil)
		to := func(partition int32) connect.Record {
			return connect.Record{Topic: "t", Partition: partition, HasPartition: true}
		}
		byKey := connect.Record{Topic: "t", Key: connect.Text("abc")} // murmur2 gives partition 0 of 3
		r.source.feed("a", to(2), connect.Record{PositionOnly: true}, to(1), connect.Record{Topic: "t", Fault: errors.New("bad magic")}, to(2), byKey)
		r.start().untilDone(6)
		r.stop()
		wantEqual(t, "outcomes", r.source.outcomes(),
			"Written 2@0", "Written -1@-1", "Written 1@0", "Skipped -1@-1", "Written 2@1", "Written 0@0")
	})
}

func TestARecordOfAFailedTransactionLandedNowhere(t *testing.T) {
	r, k := inMemory(t, exactlyOnce)
	calls := 0
	k.nextResult = func() (connect.Result, bool) {
		if calls++; calls == 3 { // the record, its offset, and then the commit
			return connect.Unknown, false
		}
		return connect.Written, true
	}
	r.source.feed("a", numbered(0, 1)...)
	r.start().untilDone(1)
	r.stop()
	wantEqual(t, "outcomes", r.source.outcomes(), "Unknown -1@-1", "Written 0@0")
}
