//go:build integration

package writer_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/test/rig"
)

// Of the batches, some are forwarded, some are merged, some are too large for the
// topic, and some hold a record that it refuses, with others in flight behind them.
func TestEncodedBatchesOfEveryCodec(t *testing.T) {
	t.Parallel()
	for name, id := range map[string]string{"plain": "", "transactional": rig.Name("id")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 1, map[string]string{"max.message.bytes": "100000", "cleanup.policy": "compact", "min.compaction.lag.ms": "3600000"})
			records, random := f.numbered(0, 4000), rand.NewChaCha8([32]byte{})
			var msgs, want []producer.Message
			var builder recordbatch.Builder
			for i, left := 0, records; len(left) > 0; i++ {
				run := left[:min(len(left), []int{2, 3, 2, 40, 40, 40, 40, 40, 150}[i%9])]
				left = left[len(run):]
				builder.Begin(recordbatch.Compression{Codec: recordbatch.Codec(i / 9 % 5), Level: 1})
				for j, m := range run {
					if m.Key = nil; i%17 != 5 || j != 1 {
						m.Key = make([]byte, 1000)
						_, _ = random.Read(m.Key)
						want = append(want, m)
					}
					builder.Add(time.Now().UnixMilli(), m.Key, m.Value, nil)
				}
				batch, err := builder.End()
				rig.Check(t, err)
				recordbatch.Stamp(batch, recordbatch.Producer{ID: 987654}) // as fetched, with a good checksum
				msgs = append(msgs, producer.Message{Topic: f.topic, Encoded: batch})
			}
			w := f.writer(producer.Options{TransactionalID: id, SkipRejected: true}, nil)
			if id != "" {
				rig.Check(t, w.InitTransactions(f.ctx))
			}
			_ = w.Send(f.ctx, msgs...) // each result is checked below
			for i, m := range msgs {
				refused := slices.IndexFunc(m.Parts, func(part producer.Message) bool { return producer.IsRejected(part.Err) })
				if keyless := i%17 == 5; keyless && (refused != 1 || m.Result != connect.Unsent) || !keyless && m.Err != nil {
					t.Fatalf("batch %d is %v, and its record %d was refused: %v", i, m.Result, refused, m.Err)
				}
			}
			if id != "" {
				rig.Check(t, w.Commit(f.ctx))
			}
			f.holds(want)
		})
	}
}
