package microbatch

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	noBroker = -1
	noEpoch  = -1
	noStop   = math.MaxInt64
	// keptEpochs bounds a partition's memory of leader epochs.
	keptEpochs = 16
	// widestSplit bounds how many pieces of a range are fetched at once.
	widestSplit = 8
	// urgentSlot is the consumer for partitions that a late batch held up, so that
	// their records do not queue behind the backlog's.
	urgentSlot = widestSplit
)

// partition is the state of one partition. The reader's lock guards it.
type partition struct {
	name    kafka.TopicPartition
	topicID string
	commits *commitSlot
	start   startKind

	position  int64 // the next offset to hand over
	until     int64 // the end of the planned range
	end       int64 // the last known end of what may be read
	watermark int64 // the high watermark, as last listed
	urgent    bool  // a late batch was ended for its sake
	waits     waits
	moved     bool // the position changed with no chunk to say so
	skipped   int64
	part      *part      // its share of the batch being read, until that is read
	listed    bool       // it is among the reader's ready partitions
	behind    *partition // the next of those
	lanes     []*lane

	leader, leaderEpoch int32
	hadLeader           bool
	epochWentBack       bool // on a topic with no id, which was probably made anew
	fingerprints        fingerprints
	follower            int32 // read from until followerExpiry
	followerExpiry      time.Time
	shunFollowers       time.Time
	epochs              []kafka.EpochStart // who wrote what was fetched, by offset
	suspect             bool               // not fetched until the refresher has examined it

	failures int
	retryAt  time.Time

	bytesPerOffset float64 // as fetched; 0 until known
	leastFetch     int64   // enough for one of its batches
	alone          bool    // its next batch is too large to share a request
	careful        int     // fetches to make of one batch each
}

func newPartition(name kafka.TopicPartition, position int64) *partition {
	p := &partition{
		name: name, commits: &commitSlot{name: TopicPartition(name)},
		position: position, until: position, leader: noBroker, leaderEpoch: noEpoch,
	}
	p.lanes = []*lane{{partition: p, from: position, next: position, stop: noStop}}
	return p
}

// highWatermark returns the log's end, which a fetch may have seen past the listed one.
func (p *partition) highWatermark() int64 { return max(p.watermark, p.end) }

func (p *partition) lag() int64 { return max(p.highWatermark()-p.position, 0) }

// isOlderEpoch is false where the broker is too old to give epochs.
func (p *partition) isOlderEpoch(epoch int32) bool { return epoch != noEpoch && epoch < p.leaderEpoch }

// remove forgets a deleted partition.
func (r *Reader) remove(p *partition) {
	p.until, p.moved = p.position, false
	r.doubt(p)
	r.review(p)
	r.troubles.set(p, nil)
	r.commits.forget(p.commits)
	r.partitions = slices.DeleteFunc(r.partitions, func(other *partition) bool { return other == p })
}

// readyQueue lines partitions up without allocating.
type readyQueue struct{ first, last *partition }

func (q *readyQueue) push(p *partition) {
	if p.listed, p.behind = true, nil; q.first == nil {
		q.first = p
	} else {
		q.last.behind = p
	}
	q.last = p
}

func (q *readyQueue) pop() *partition {
	p := q.first
	q.first, p.listed = p.behind, false
	return p
}

// lane is a run of offsets that is fetched in order. A partition has one, or
// several in a row while its range is split. The last has no stop.
type lane struct {
	partition        *partition
	from, next, stop int64
	slot             int // which of a broker's consumers fetches it
	route            *route
	queue            []load
	busy, discarded  bool
	fault            error // met at next; it takes effect when the position gets there
}

// load is what one fetch brought for a lane.
type load struct {
	records kafka.Records
	next    int64
	route   *route
	reply   *reply
}

// reply accounts for a fetch's memory, which any one of its loads keeps alive.
type reply struct {
	memory int64
	loads  int
}

// unload drops a load, and reports whether that freed memory.
func (r *Reader) unload(l *load) bool {
	shared := l.reply
	l.route.queued -= l.records.Len()
	*l = load{}
	if shared.loads--; shared.loads > 0 {
		return false
	}
	r.held -= shared.memory
	return true
}

// discard forgets all that was fetched beyond the position.
func (r *Reader) discard(p *partition) {
	for _, l := range p.lanes {
		l.discarded = true
		for i := range l.queue {
			r.unload(&l.queue[i])
		}
	}
	p.lanes = []*lane{{partition: p, from: p.position, next: p.position, stop: noStop}}
	p.epochs = slices.DeleteFunc(p.epochs, func(e kafka.EpochStart) bool { return e.Offset >= p.position })
}

// seek moves the position, and ends the partition's range there.
func (r *Reader) seek(p *partition, offset int64) {
	p.position, p.until, p.moved = offset, offset, true
	r.discard(p)
}

// shorten lowers a partition's end, and its range with it.
func (p *partition) shorten(end int64) {
	p.end, p.until = min(p.end, end), min(p.until, max(end, p.position))
}

// doubt stops reading a partition until the refresher has examined it.
func (r *Reader) doubt(p *partition) {
	p.suspect = true
	r.discard(p)
}

// review draws the consequences of a change to p, and reports whether a lane
// was finished.
func (r *Reader) review(p *partition) (advanced bool) {
	for len(p.lanes[0].queue) == 0 && p.lanes[0].next >= p.lanes[0].stop {
		p.lanes[0].discarded = true
		p.lanes, advanced = p.lanes[1:], true
	}
	head := p.lanes[0]
	switch {
	case head.fault == nil || len(head.queue) > 0:
	case errors.Is(head.fault, kafka.ErrOutOfRange):
		r.doubt(p)
		r.refresher.request(everything)
	default:
		r.fail(head.fault)
	}
	news := p.moved || len(head.queue) > 0
	if p.part != nil && !p.listed && (news || p.position >= p.until) {
		r.ready.push(p)
	} else if !news || !r.continuous() || r.batch != nil && r.batch.unfinished > 0 {
		return advanced
	}
	r.starved = false
	r.signal()
	return advanced
}

// split adds lanes to a partition whose range is split. Pieces too large to
// wait in memory for their turn are fetched as a moving window of stripes.
func (r *Reader) split(p *partition) {
	if p.part == nil || p.part.pieces < 2 {
		if last := p.lanes[0]; len(p.lanes) == 1 && !last.busy {
			if last.slot = 0; p.urgent && r.config.Pool.MaxSize > 1 {
				last.slot = urgentSlot
			}
		}
		return
	}
	if p.bytesPerOffset == 0 {
		return
	}
	width := min(p.part.pieces, widestSplit, r.config.Pool.MaxSize)
	stripe := float64(r.config.Prefetch.Bytes) / 2 / float64(width) / r.expansion / p.bytesPerOffset
	piece := (p.part.until-p.part.from-1)/int64(p.part.pieces) + 1
	for len(p.lanes) < width {
		last := p.lanes[len(p.lanes)-1]
		cut := max(max(last.from, p.part.from)+min(piece, int64(stripe)+1), last.next)
		if cut >= p.until || last.fault != nil {
			return
		}
		last.stop = cut
		p.lanes = append(p.lanes, &lane{partition: p, from: cut, next: cut, stop: noStop, slot: (last.slot + 1) % width})
		r.review(p)
	}
}

// replica returns the broker to read from.
func (p *partition) replica(now time.Time) int32 {
	if now.Before(p.followerExpiry) {
		return p.follower
	}
	return p.leader
}

// noteEpochs remembers the lowest offset seen of each leader epoch.
func (p *partition) noteEpochs(seen []kafka.EpochStart, stop int64) {
	for _, e := range seen {
		if e.Epoch < 0 || e.Offset >= stop {
			continue
		}
		i, known := slices.BinarySearchFunc(p.epochs, e, func(a, b kafka.EpochStart) int { return cmp.Compare(a.Epoch, b.Epoch) })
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
