package source

import (
	"maps"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

// positions has, for each source partition, the position that may be committed:
// that of its last record with only done records before it.
type positions struct {
	partitions map[*connect.Partition]*progress
	moved      []*progress
	// blocked says that some partition has a record which is not done, so that
	// only reopening the source gets it further.
	blocked bool
}

type progress struct {
	at             connect.Position
	moved, blocked bool
}

// advance moves over b's records, and reports whether an entry without a record
// gave a partition its first position. With assumeDone it ignores their outcomes.
func (p *positions) advance(b *batch, assumeDone bool) (first bool) {
	var partition *connect.Partition
	var current *progress
	for i := range b.records {
		r := &b.records[i]
		if r.Position.Partition == nil {
			continue
		}
		if r.Position.Partition != partition {
			partition = r.Position.Partition
			current = p.progressOf(partition)
		}
		switch {
		case current.blocked: // no offset passes a record that Kafka has not confirmed
		case assumeDone || b.outcomes[i].Result.Done():
			first = first || r.PositionOnly && current.at.Partition == nil
			current.at = r.Position
			p.markMoved(current)
		case !partition.Informational:
			if r.Encoded != nil && b.entries[i].doneParts > 0 { // so that a restart does not write them again
				current.at = r.Position
				current.at.Index -= recordsIn(r) - int64(b.entries[i].doneParts)
				p.markMoved(current)
			}
			current.blocked, p.blocked = true, true
		}
	}
	return first
}

func (p *positions) progressOf(partition *connect.Partition) *progress {
	if p.partitions == nil {
		p.partitions = map[*connect.Partition]*progress{}
	}
	found := p.partitions[partition]
	if found == nil {
		found = new(progress)
		p.partitions[partition] = found
	}
	return found
}

func (p *positions) markMoved(partition *progress) {
	if !partition.moved {
		partition.moved, p.moved = true, append(p.moved, partition)
	}
}

// take returns the positions that moved since the last take. Once there are
// many partitions, it forgets those that have nothing left to commit.
func (p *positions) take() []connect.Position {
	if len(p.partitions) > minRemembered {
		maps.DeleteFunc(p.partitions, func(_ *connect.Partition, at *progress) bool { return !at.moved && !at.blocked })
	}
	taken := make([]connect.Position, len(p.moved))
	for i, partition := range p.moved {
		taken[i], partition.moved = partition.at, false
	}
	p.moved = p.moved[:0]
	return taken
}

// putBack has the next take return those partitions again.
func (p *positions) putBack(taken []connect.Position) {
	for _, position := range taken {
		p.markMoved(p.partitions[position.Partition])
	}
}

// offsetsOf has the source render its positions.
func offsetsOf(taken []connect.Position) (changes []connect.OffsetChange, err error) {
	err = plugin.Guard("Partition.Offset", func() error {
		for _, at := range taken {
			changes = append(changes, connect.OffsetChange{Partition: at.Partition.Key, Offset: at.Partition.Offset(at)})
		}
		return nil
	})
	return changes, err
}
