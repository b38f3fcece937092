package dedup

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// testLedger drives a ledger with a slice for its topic.
type testLedger struct {
	*ledger
	limits Limits
	topic  []connect.Record
	ids    int
}

func (b *testLedger) reopen(hasOffset bool) error {
	b.ledger = newLedger("ledger", Owner{"c", "s"}, b.limits, 1)
	reader := newLedgerReader(b.ledger, slog.New(slog.DiscardHandler))
	for i, r := range b.topic {
		reader.apply(tail.Record{Offset: int64(i), Key: r.Key.Raw, Value: r.Value.Raw})
	}
	return reader.finish(hasOffset)
}

func (b *testLedger) write(n int, acked bool) (ids []ref) {
	for range n {
		b.ids++
		ids = append(ids, refTo(fmt.Sprint(b.ids), 5))
	}
	tombstones := make([]connect.Record, n)
	b.topic = append(b.topic, tombstones[:b.tombstones(tombstones)]...)
	entry := b.entry(ids)
	b.topic = append(b.topic, entry)
	b.committed(entry.Token.(*Batch))
	for _, id := range ids {
		b.acked(id, acked)
	}
	return ids
}

func TestLedgerFormat(t *testing.T) {
	b := &testLedger{limits: Limits{Age: time.Millisecond, IDs: 100}}
	must(t, b.reopen(false))
	b.write(1, true)
	b.write(2, true)
	equal(t, "key", string(b.topic[1].Key.Raw), `{"connector":"c","subscription":"s","batch":1}`)
	equal(t, "value", string(b.topic[1].Value.Raw), `{"version":1,"first":0,"clock":0,"ids":["2","3"],"published":[7,7],"checksums":[5,5],"acked":[0]}`)
	equal(t, "topic", DefaultLedgerTopic("a/b c"), "penstock-ledger-a_b_c")
}

func TestLedgerStaysBounded(t *testing.T) {
	for _, acked := range []bool{true, false} {
		b := &testLedger{limits: Limits{Age: time.Hour, IDs: 100}}
		must(t, b.reopen(false))
		for _, n := range slices.Concat(slices.Repeat([]int{1}, 300), slices.Repeat([]int{30}, 50)) {
			b.write(n, acked)
			if len(b.slots) > 2*(100+30)+30 {
				t.Fatalf("the ledger holds %d IDs", len(b.slots))
			}
		}
		before := len(b.slots)
		must(t, b.reopen(true))
		equal(t, "IDs in the topic", len(b.slots), before)
	}
}

func TestLedgerAgesWithWritesNotWithTheClock(t *testing.T) {
	b := &testLedger{limits: Limits{Age: time.Minute, IDs: 100}}
	must(t, b.reopen(false))
	first := b.write(1, false)[0]
	afterADay := func() {
		must(t, b.reopen(true))
		b.lastWrite = b.lastWrite.Add(-24 * time.Hour)
		b.write(1, true)
	}
	afterADay()
	afterADay()
	equal(t, "kept over long stops", has(b.ledger, first, time.Now()), true)
	for range 22 {
		afterADay()
	}
	equal(t, "kept for ever", has(b.ledger, first, time.Now()), false)
}

func TestDamagedLedgerEntry(t *testing.T) {
	for _, value := range []string{`{"version":2}`, `junk`, `{"version":1,"ids":["a"]}`} {
		b := &testLedger{limits: Limits{Age: time.Minute, IDs: 100}}
		must(t, b.reopen(false))
		old := b.write(1, true)[0]
		b.topic = append(b.topic, b.record(1, []byte(value)), connect.Record{Key: connect.Text("foreign")})
		mentions(t, b.reopen(true), "offset 1", "reset its offsets")

		// One write after a reset deletes only one entry, but voids both.
		must(t, b.reopen(false))
		b.write(1, true)
		must(t, b.reopen(true))
		equal(t, "an ID from before the reset", has(b.ledger, old, time.Now()), false)
	}
}

func FuzzLedgerEntry(f *testing.F) {
	const key = `{"connector":"c","subscription":"s","batch":1}`
	f.Add([]byte(key), []byte(`{"version":1,"first":0,"clock":5,"ids":["8","9"],"published":[1,2],"acked":[1]}`))
	f.Add([]byte(key), []byte(`{"version":1,"ids":["8"]}`))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		l := newLedger("t", Owner{"c", "s"}, Limits{Age: time.Minute, IDs: 1}, 1)
		reader := newLedgerReader(l, slog.New(slog.DiscardHandler))
		reader.apply(tail.Record{Key: key, Value: value})
		if err := reader.finish(true); err != nil {
			mentions(t, err, "partition 0, offset 0")
			return
		}
		for _, batch := range l.recent.batches {
			for _, id := range batch.ids {
				equal(t, "remembered", has(l, id, time.Time{}), true)
			}
		}
		l.tombstones(make([]connect.Record, 2))
	})
}
