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
	end       int64
}

func newProgress() *progress {
	return &progress{partitions: map[kafka.TopicPartition]*partitionProgress{}}
}

func (p *progress) assign(starts map[kafka.TopicPartition]consumer.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, start := range starts {
		p.partitions[tp] = &partitionProgress{next: start, rewindTo: start, committed: max(start.Offset, -1), end: -1}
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
		starts[tp], each.stuck = each.next, false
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
		*p = partitionProgress{committed: p.committed, rewindTo: run.next} // the offsets before mean nothing now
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
		if each.retryUntil > 0 && each.next.Offset < each.retryUntil {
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
		if each.next.Offset >= 0 {
			offsets[tp] = each.next.Offset
		}
	}
	return offsets
}

// dropCommitted removes the offsets that the group is known to hold.
func (p *progress) dropCommitted(offsets map[kafka.TopicPartition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(offsets, func(tp kafka.TopicPartition, offset int64) bool { return p.partitions[tp].committed == offset })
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

func (p *progress) setEnds(ends map[kafka.TopicPartition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, end := range ends {
		if each := p.partitions[tp]; each != nil {
			each.end = end
		}
	}
}

func (p *progress) measure(report func(*connect.Metric, float64, ...string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	report(task.SinkPartitions, float64(len(p.partitions)))
	for tp, each := range p.partitions {
		if each.end >= 0 && each.next.Offset >= 0 {
			reportLag(report, tp, each.end-each.next.Offset)
		}
	}
}

func reportLag(report func(*connect.Metric, float64, ...string), tp kafka.TopicPartition, lag int64) {
	for _, metric := range []*connect.Metric{task.SinkLag, fetch.RecordsLag} {
		report(metric, float64(max(lag, 0)), tp.Topic, strconv.Itoa(int(tp.Partition)))
	}
}
