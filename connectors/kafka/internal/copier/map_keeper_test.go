package copier

import (
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
)

// batchNoter returns a function that has the map and the syncs follow one more
// forwarded batch of 500 records, and the map's writer.
func batchNoter(tb testing.TB) (func(), *offsetmap.Writer) {
	p, d, id := new(taskPartition), new(keptDestination), offsetmap.ID{Connector: "c", Topic: "t", TargetTopic: "t"}
	k := &mapKeeper{mapAccess: mapAccess{settings: new(OffsetMap)}, chains: map[*taskPartition]*keptChain{p: {id: id, destination: d}}}
	if err := k.begin(offsetmap.NewWriter(offsetmap.Config{Transactional: true}, []offsetmap.ID{id}), nil, startingState{}); err != nil {
		tb.Fatal(err)
	}
	syncs := &syncWriter{settings: &OffsetSyncs{MaxLag: 100}, rules: map[*taskPartition]*syncRule{}}
	chunk, outcomes := encodedChunk(0, 0, 0), []connect.Outcome{writtenAt(0)}
	return func() {
		from := chunk.Until
		chunk.From, chunk.Until, outcomes[0].Offset = from, from+500, from
		chunk.Encoded[0].From, chunk.Encoded[0].Until = chunk.From, chunk.Until
		k.polled(p, chunk)
		syncs.polled(p, chunk)
		k.settled(outcomes)
		syncs.settled(outcomes)
	}, k.writer
}

func TestFollowingAForwardedBatchAllocatesNothing(t *testing.T) {
	note, writer := batchNoter(t)
	if allocations := testing.AllocsPerRun(999, note); allocations > 0 {
		t.Errorf("%v allocations for each batch", allocations)
	}
	m := offsetmap.NewMap(nil)
	for i, record := range writer.Flush() {
		m.Apply(int64(i), record)
	}
	if end := m.Chain(offsetmap.ID{Topic: "t", TargetTopic: "t"}).End(); end != 500_000 {
		t.Errorf("the map ends at %d", end)
	}
}

func BenchmarkFollowingAForwardedBatch(b *testing.B) {
	note, _ := batchNoter(b)
	for b.Loop() {
		note()
	}
}
