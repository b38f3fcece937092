package sink

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// progress knows how far each assigned partition is finished and committed. A record
// is finished once it is written, filtered, dropped, or confirmed as a dead letter.
// It is safe for concurrent use.
type progress struct {
	mu         sync.Mutex
	partitions map[kafka.TopicPartition]*partitionProgress
}

type partitionProgress struct {
	// next follows the unbroken run of finished records. Only it may be committed.
	next consumer.Position
	// stuck says that this delivery left a record unfinished, so next stays.
	stuck bool
	// retryUntil follows that record, until next has passed it.
	retryUntil int64
	// ahead are finished records beyond next, which later deliveries pass over. They
	// were in flight together, which bounds them.
	ahead map[int64]bool
	// committed is what the group is known to hold, or -1. rewindTo is that, or else
	// where reading began.
	committed int64
	rewindTo  consumer.Position
	// inDoubt says that a commit failed. It may still arrive, and replace a later one.
	inDoubt bool
	// end is where the log ends. The lag counts from wouldStart until next is known.
	end, wouldStart int64
	// paused and seekTo are what the sink has asked for. seekTo is nil once it applies.
	paused bool
	seekTo *int64
	// refusedAt is a record that the sink refused late, and that could not be set aside.
	refusedAt *int64
}

func newProgress() *progress {
	return &progress{partitions: map[kafka.TopicPartition]*partitionProgress{}}
}

func (p *progress) assign(starts map[kafka.TopicPartition]consumer.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, start := range starts {
		p.partitions[tp] = &partitionProgress{next: start, rewindTo: start, committed: max(start.Offset, -1), end: -1, wouldStart: -1}
	}
}

func (p *progress) revoke(partitions []kafka.TopicPartition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, tp := range partitions {
		delete(p.partitions, tp)
	}
}

func (p *progress) assigned() []kafka.TopicPartition {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Keys(p.partitions), kafka.TopicPartition.Compare)
}

// restart returns where a new delivery starts, and the records that it passes over.
func (p *progress) restart() (map[kafka.TopicPartition]consumer.Position, map[kafka.TopicPartition]map[int64]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	starts, finished := map[kafka.TopicPartition]consumer.Position{}, map[kafka.TopicPartition]map[int64]bool{}
	for tp, each := range p.partitions {
		if each.stuck = false; each.paused {
			continue
		}
		starts[tp] = each.next
		maps.DeleteFunc(each.ahead, func(offset int64, _ bool) bool { return offset < each.next.Offset })
		if len(each.ahead) > 0 {
			finished[tp] = maps.Clone(each.ahead)
		}
	}
	return starts, finished
}

// advance takes in a settled batch. Batches come in the order they were read.
func (p *progress) advance(b *batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entries := b.entries
	for _, run := range b.runs {
		if each := p.partitions[run.TopicPartition]; each != nil {
			each.advance(run, entries[:run.entries])
		}
		entries = entries[run.entries:]
	}
}

func (p *partitionProgress) advance(run run, entries []entry) {
	if run.reset && !p.stuck {
		// Offsets from before the reset mean nothing now.
		p.ahead, p.retryUntil, p.end, p.committed, p.rewindTo = nil, 0, -1, -1, run.next
	}
	p.end = max(p.end, run.end)
	for i := range entries {
		switch offset := entries[i].consumed.Offset; {
		case !entries[i].finished && !p.stuck:
			p.stuck, p.retryUntil = true, offset+1
		case !entries[i].finished:
		case !p.stuck:
			p.next = run.next.After(offset)
		case p.ahead == nil:
			p.ahead = map[int64]bool{offset: true}
		default:
			p.ahead[offset] = true
		}
	}
	if !p.stuck {
		p.next = run.next
	}
}

// isRetrying reports whether a record that was left unfinished still is.
func (p *progress) isRetrying() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.partitions {
		if each.retryUntil > 0 && !each.paused && each.next.Offset < each.retryUntil {
			return true
		}
	}
	return false
}

// finished returns each partition's next offset, once its start is known.
func (p *progress) finished() map[kafka.TopicPartition]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	offsets := map[kafka.TopicPartition]int64{}
	for tp, each := range p.partitions {
		if each.next.Offset >= 0 && each.seekTo == nil {
			offsets[tp] = each.next.Offset
		}
	}
	return offsets
}

// holdBack lowers offsets that would pass a record that was refused late.
func (p *progress) holdBack(offsets map[kafka.TopicPartition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, offset := range offsets {
		if at := p.partitions[tp].refusedAt; at != nil {
			offsets[tp] = min(offset, *at)
		}
	}
}

// dropCommitted removes the offsets that were committed before. Kafka deletes a topic's
// offsets with it, and to repeat one would pass over records of a new topic of that name.
// Only the last commit repeats any, and only those in doubt.
func (p *progress) dropCommitted(offsets map[kafka.TopicPartition]int64, last bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(offsets, func(tp kafka.TopicPartition, offset int64) bool {
		each := p.partitions[tp]
		return each.committed == offset && (!last || !each.inDoubt)
	})
}

func (p *progress) setInDoubt(offsets map[kafka.TopicPartition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp := range offsets {
		p.partitions[tp].inDoubt = true
	}
}

func (p *progress) setCommitted(offsets map[kafka.TopicPartition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, offset := range offsets {
		each := p.partitions[tp]
		each.committed, each.rewindTo = offset, each.rewindTo.Back(offset)
	}
}

// rewind goes back to the last commit. No delivery is running.
func (p *progress) rewind() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.partitions {
		each.next, each.ahead, each.retryUntil = each.rewindTo, nil, 0
	}
}

// steer changes an assigned partition for the sink, and reports whether that did anything.
func (p *progress) steer(tp connect.TopicPartition, change func(*partitionProgress) bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	each := p.partitions[kafka.TopicPartition(tp)]
	return each != nil && change(each)
}

// applySeeks moves partitions to where the sink asked. No delivery is running.
func (p *progress) applySeeks() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.partitions {
		if each.seekTo != nil {
			each.next = consumer.At(*each.seekTo)
			each.rewindTo, each.seekTo, each.ahead, each.retryUntil = each.next, nil, nil, 0
		}
	}
}

// unstarted returns the place where each partition is to start, if that is no offset yet.
func (p *progress) unstarted() map[kafka.TopicPartition]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	places := map[kafka.TopicPartition]int64{}
	for tp, each := range p.partitions {
		if each.next.Offset < 0 {
			places[tp] = each.next.Offset
		}
	}
	return places
}

func (p *progress) setEnds(starts, ends map[kafka.TopicPartition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, end := range ends {
		if each := p.partitions[tp]; each != nil {
			each.end = end
			if start, found := starts[tp]; found {
				each.wouldStart = start
			}
		}
	}
}

func (p *progress) measure(report func(*connect.Metric, float64, ...string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	report(task.SinkPartitions, float64(len(p.partitions)))
	for tp, each := range p.partitions {
		next := each.next.Offset
		if next < 0 {
			next = each.wouldStart
		}
		if each.end >= 0 && next >= 0 {
			reportLag(report, tp, each.end-next)
		}
	}
}

func reportLag(report func(*connect.Metric, float64, ...string), tp kafka.TopicPartition, lag int64) {
	for _, metric := range []*connect.Metric{task.SinkLag, fetch.RecordsLag} {
		report(metric, float64(max(lag, 0)), tp.Topic, strconv.Itoa(int(tp.Partition)))
	}
}
