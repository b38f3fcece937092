package recordbatch

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRestampGivesWhatStampGives(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	for range 500 {
		records := make([]byte, random.IntN(1<<random.IntN(21)))
		_, _ = source.Read(records)
		got := withRecords(t, LZ4, records)
		want := slices.Clone(got)
		for range 2 { // a retry stamps again
			p := Producer{ID: random.Int64(), Epoch: int16(random.Int32()), Sequence: random.Int32(), Transactional: random.IntN(2) == 0}
			Restamp(got, p)
			Stamp(want, p)
			if !bytes.Equal(got, want) {
				t.Fatalf("with %d bytes of records, the header is %x, want %x", len(records), got[:HeaderSize], want[:HeaderSize])
			}
		}
	}
}

func TestRestampDoesNotHideDamage(t *testing.T) {
	batch := build(t, Compression{}, sample...)
	batch[len(batch)-1]++
	Restamp(batch, Producer{ID: 8})
	if bytes.Equal(batch, repaired(slices.Clone(batch))) {
		t.Error("a damaged batch got a good checksum")
	}
}
