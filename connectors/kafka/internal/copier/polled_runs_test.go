package copier

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

func decodedChunk(from int64, offsets ...int64) *microbatch.Chunk {
	chunk := &microbatch.Chunk{Range: microbatch.Range{From: from, Until: offsets[len(offsets)-1] + 1}}
	for _, offset := range offsets {
		chunk.Records = append(chunk.Records, microbatch.Record{Offset: offset})
	}
	return chunk
}

// encodedChunk takes the bounds of each batch in turn.
func encodedChunk(from int64, bounds ...int64) *microbatch.Chunk {
	chunk := &microbatch.Chunk{Range: microbatch.Range{From: from, Until: bounds[len(bounds)-1]}}
	for i := 0; i < len(bounds); i += 2 {
		chunk.Encoded = append(chunk.Encoded, microbatch.EncodedBatch{From: bounds[i], Until: bounds[i+1]})
	}
	return chunk
}

func writtenAt(offset int64) connect.Outcome {
	return connect.Outcome{Result: connect.Written, Offset: offset}
}

func TestOutcomesArePairedWithTheirSourceOffsets(t *testing.T) {
	type (
		chunks   = []*microbatch.Chunk
		outcomes = []connect.Outcome
	)
	unplaced := func(r connect.Result) connect.Outcome { return connect.Outcome{Result: r, Partition: -1, Offset: -1} }
	split := func(r connect.Result, parts ...connect.Outcome) connect.Outcome {
		return connect.Outcome{Result: r, Offset: -1, Parts: &connect.Parts{Outcomes: parts}}
	}
	skipped, position := unplaced(connect.Skipped), &microbatch.Chunk{Range: microbatch.Range{From: 3, Until: 9}}
	for name, c := range map[string]struct {
		chunks   chunks
		outcomes outcomes
		want     string // each offset as source>target, or - if it was not copied
	}{
		"gaps in the source": {chunks{decodedChunk(0, 1, 2, 4)}, outcomes{writtenAt(7), writtenAt(8), writtenAt(9)}, "0- 1>7 2>8 3- 4>9"},
		"gaps in the target": {chunks{decodedChunk(0, 0, 1, 2)}, outcomes{writtenAt(0), writtenAt(5), writtenAt(6)}, "0>0 1>5 2>6"},
		"filtered":           {chunks{decodedChunk(0, 0, 1, 2, 3)}, outcomes{skipped, writtenAt(0), skipped, writtenAt(1)}, "0- 1>0 2- 3>1"},
		"batches":            {chunks{encodedChunk(0, 1, 3, 4, 5)}, outcomes{writtenAt(0), writtenAt(2)}, "0- 1>0 2>1 3- 4>2"},
		"no offset":          {chunks{encodedChunk(0, 0, 2), decodedChunk(2, 2, 3)}, outcomes{writtenAt(-1), writtenAt(-1), writtenAt(0)}, "0>? 1>? 2>? 3>0"},
		"position only":      {chunks{decodedChunk(2, 2), position}, outcomes{writtenAt(0), unplaced(connect.Written)}, "2>0 3- 4- 5- 6- 7- 8-"},
		"skipped in a batch": {chunks{encodedChunk(0, 0, 3, 3, 4)}, outcomes{split(connect.Skipped, writtenAt(0), skipped, writtenAt(1)), writtenAt(2)}, "0>0 1- 2>1 3>2"},
		"skipped, not said":  {chunks{encodedChunk(0, 0, 2)}, outcomes{skipped}, "0>? 1>?"},
		"failed in a batch": {chunks{encodedChunk(0, 0, 3), position},
			outcomes{split(connect.Unknown, writtenAt(0), unplaced(connect.Unsent), writtenAt(1)), unplaced(connect.Written)}, "0>0"},
		"failed":        {chunks{decodedChunk(0, 0, 1, 2)}, outcomes{writtenAt(0), unplaced(connect.Unknown), skipped}, "0>0"},
		"repartitioned": {chunks{decodedChunk(0, 0, 1)}, outcomes{writtenAt(0), {Result: connect.Written, Partition: 1, Offset: 1}}, "0>0 1>moved"},
	} {
		for _, perCall := range []int{1, 2, 100} {
			var runs polledRuns
			runs.add(nil, new(microbatch.Chunk))
			p := new(taskPartition)
			for _, chunk := range c.chunks {
				runs.add(p, chunk)
			}
			var got []string
			for left := append(outcomes{unplaced(connect.Written)}, c.outcomes...); len(left) > 0; left = left[min(perCall, len(left)):] {
				runs.place(left[:min(perCall, len(left))], func(p placement) { got = append(got, describePlacement(p)...) })
			}
			if text := strings.Join(got, " "); text != c.want || runs.head != len(runs.runs) {
				t.Errorf("%s, %d at a time: got %q with %d runs left, want %q", name, perCall, text, len(runs.runs)-runs.head, c.want)
			}
		}
	}
}

func describePlacement(p placement) (offsets []string) {
	for offset := p.start; offset < p.until; offset++ {
		switch {
		case offset < p.from:
			offsets = append(offsets, fmt.Sprintf("%d-", offset))
		case p.moved:
			offsets = append(offsets, fmt.Sprintf("%d>moved", offset))
		case p.target < 0:
			offsets = append(offsets, fmt.Sprintf("%d>?", offset))
		default:
			offsets = append(offsets, fmt.Sprintf("%d>%d", offset, p.target+offset-p.from))
		}
	}
	return offsets
}

func TestPairingAllocatesNothing(t *testing.T) {
	var runs polledRuns
	p, chunk := new(taskPartition), decodedChunk(0, 0, 2, 3)
	outcomes, placed := []connect.Outcome{writtenAt(0), writtenAt(1), writtenAt(2)}, int64(0)
	runs.add(p, chunk) // so that the queue is never empty
	allocations := testing.AllocsPerRun(1000, func() {
		runs.add(p, chunk)
		runs.place(outcomes, func(p placement) { placed += p.written() })
	})
	if allocations > 0 || placed != 3003 || cap(runs.runs) > 16 {
		t.Errorf("%v allocations for each chunk, %d records placed, and room for %d runs", allocations, placed, cap(runs.runs))
	}
}
