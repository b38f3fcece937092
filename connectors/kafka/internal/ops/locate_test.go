package ops

import (
	"testing"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
)

func TestLocateFindsOnlyCopiedRecordsInAnyOrder(t *testing.T) {
	id, m := offsetmap.ID{Connector: "c", Topic: "orders", TargetTopic: "orders"}, offsetmap.NewMap(nil)
	writer := offsetmap.NewWriter(offsetmap.Config{Owner: 1, Transactional: true}, []offsetmap.ID{id})
	partition, err := writer.Begin(m, id, offsetmap.Start{})
	if err != nil {
		t.Fatal(err)
	}
	// Transactions of two records and a marker, over more than two windows.
	const runs = 2*maxWindow + 10
	for i := range int64(runs) {
		partition.Copied(3*i, 2*i, 2)
	}
	for i, record := range writer.Flush() {
		m.Apply(int64(i), record)
	}
	orders := kafka.TopicPartition{Topic: "orders"}
	found := places{orders: {chain: m.Chain(id)}}
	for _, from := range []int64{3*maxWindow + 1, 0} {
		for offset := from; offset < 3*runs+5; offset++ {
			target, ok := found.locate(orders, offset)
			if copied := offset%3 < 2 && offset < 3*runs; ok != copied || ok && target != offset-offset/3 {
				t.Fatalf("offset %d is at %d, %v", offset, target, ok)
			}
		}
	}
	if _, ok := found.locate(kafka.TopicPartition{Topic: "orders", Partition: 1}, 0); ok {
		t.Error("it found a record in a partition with no chain")
	}
}
