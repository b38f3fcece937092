package microbatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

const (
	noBroker = -1
	noEpoch  = -1
	noStop   = math.MaxInt64
	// keptEpochs bounds a partition's memory of leader epochs.
	keptEpochs = 16
)

// partition is the state of one partition. The lock of [state] guards it.
type partition struct {
	name    kafka.TopicPartition
	topicID string

	position  int64 // the next offset to hand over
	until     int64 // the end of its part of the batch
	end       int64 // the last known end of what may be read
	watermark int64 // the high watermark, as last listed
	moved     bool  // the position changed with no chunk to say so
	skipped   int64
	commits   *commitSlot
	waits     waits

	part      *batchPart // until that is all read
	urgent    bool       // a late batch was ended for its sake
	isReady   bool       // it is in the ready queue
	nextReady *partition

	leader, leaderEpoch int32
	hadLeader           bool
	follower            int32 // read from until followerUntil
	followerUntil       time.Time
	leaderOnlyUntil     time.Time

	// What a truncation check works from.
	suspect       bool // it is not fetched until it has been checked
	start         startKind
	epochs        []fetch.EpochStart // of what was fetched, by offset
	epochWentBack bool               // on a topic with no id, which was probably made anew
	fingerprints  fingerprints

	ranges   []*fetchRange
	failures int // fetches, in a row
	retryAt  time.Time

	bytesPerOffset float64 // as fetched; 0 until known
	minFetchBytes  int64   // enough for one of its record batches
	fetchAlone     bool    // its next record batch is too large to share a request
}

func newPartition(name kafka.TopicPartition, position int64) *partition {
	p := &partition{
		name: name, commits: &commitSlot{name: TopicPartition(name)},
		position: position, until: position, leader: noBroker, leaderEpoch: noEpoch,
	}
	p.ranges = []*fetchRange{newFetchRange(p, position, 0)}
	return p
}

// highWatermark returns the log's end, which a fetch may have seen past the listed one.
func (p *partition) highWatermark() int64 { return max(p.watermark, p.end) }

func (p *partition) lag() int64 { return max(p.highWatermark()-p.position, 0) }

// isOlderEpoch is false where the broker is too old to give epochs.
func (p *partition) isOlderEpoch(epoch int32) bool { return epoch != noEpoch && epoch < p.leaderEpoch }

// shorten lowers a partition's end, and its part of the batch with it.
func (p *partition) shorten(end int64) {
	p.end, p.until = min(p.end, end), min(p.until, max(end, p.position))
}

// replica returns the broker to read from.
func (p *partition) replica(now time.Time) int32 {
	if now.Before(p.followerUntil) {
		return p.follower
	}
	return p.leader
}

// noteEpochs remembers the lowest offset seen of each leader epoch.
func (p *partition) noteEpochs(seen []fetch.EpochStart, stop int64) {
	for _, e := range seen {
		if e.Epoch < 0 || e.Offset >= stop {
			continue
		}
		i, known := slices.BinarySearchFunc(p.epochs, e, func(a, b fetch.EpochStart) int { return cmp.Compare(a.Epoch, b.Epoch) })
		if known {
			p.epochs[i].Offset = min(p.epochs[i].Offset, e.Offset)
		} else {
			p.epochs = slices.Insert(p.epochs, i, e)
		}
	}
	for len(p.epochs) > keptEpochs && p.epochs[1].Offset < p.position {
		p.epochs = p.epochs[1:]
	}
}

// fetchRange is a run of offsets that is fetched in order. A partition has one,
// or several in a row while its part of the batch is split. The last has no stop.
type fetchRange struct {
	partition        *partition
	from, next, stop int64
	slot             int // which of a broker's consumers fetches it
	consumer         *consumer
	queue            []queuedRecords
	busy, discarded  bool
	err              error // met at next; it takes effect when the position gets there
}

func newFetchRange(p *partition, from int64, slot int) *fetchRange {
	return &fetchRange{partition: p, from: from, next: from, stop: noStop, slot: slot}
}
