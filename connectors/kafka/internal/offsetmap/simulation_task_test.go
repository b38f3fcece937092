package offsetmap

import (
	"errors"
	"slices"
)

type phase int

const (
	claiming phase = iota
	beginning
	copying
	flushing
	confirming
	storing
)

// simTask uses a Writer as a copying task does. Other tasks may run, and it may
// die, between any two of its steps.
type simTask struct {
	*world
	writer   *Writer
	reader   mapReader
	phase    phase
	calm     bool // nothing goes wrong
	recorded []*Partition
	next     []int64 // to read

	unacked   []func() // tell the Writer of copies that are in the target
	acked     []int64  // the positions that it knows of
	unwritten []Record
	toStore   []int64 // nil while a flush is repeated
	pending   [][]int // the open transaction's offsets in each target partition
}

func (w *world) startTask() *simTask {
	if w.exactlyOnce { // the broker fences earlier producers
		w.killAll()
	} else if len(w.tasks) == 3 {
		w.kill(w.tasks[0])
	}
	config := Config{Owner: w.Uint64(), Transactional: w.exactlyOnce}
	if w.smallBudget {
		config.MaxBytes = 1
	}
	var ids []ID
	t := &simTask{world: w, pending: make([][]int, len(w.partitions))}
	for _, p := range w.partitions {
		ids, t.next = append(ids, p.id), append(t.next, p.stored)
	}
	t.writer, t.acked = NewWriter(config, ids), slices.Clone(t.next)
	t.reader.Map, t.unwritten = NewMap(t.writer.Has), t.writer.Claim()
	w.tasks = append(w.tasks, t)
	return t
}

func (t *simTask) mayFail(oneIn int) bool { return !t.calm && t.oneIn(oneIn) }

func (t *simTask) step() {
	switch {
	case t.phase == claiming:
		if t.writeSome() {
			t.phase = beginning
		}
	case t.phase == beginning:
		t.begin()
	case t.phase == copying && t.oneIn(2) || t.phase != copying && !t.exactlyOnce && t.mayFail(3):
		t.copySome(t.IntN(len(t.partitions)))
	case t.exactlyOnce:
		t.commit()
	case t.phase == copying:
		t.flush()
	case t.phase == flushing:
		if t.mayFail(10) { // the write fails, perhaps after some of it was taken
			t.phase = copying
		} else if t.writeSome() {
			t.phase = confirming
		}
	case t.phase == confirming:
		t.confirm()
	case t.phase == storing && !t.mayFail(2):
		t.store()
	}
}

// writeSome reports whether all is written.
func (t *simTask) writeSome() bool {
	n := min(len(t.unwritten), 1+t.IntN(6))
	t.topic, t.unwritten = append(t.topic, t.unwritten[:n]...), t.unwritten[n:]
	return len(t.unwritten) == 0
}

func (t *simTask) begin() {
	m := t.topic.catchUp(&t.reader)
	for i, p := range t.partitions {
		recorded, err := t.writer.Begin(m, p.id, Start{Next: t.next[i], TargetEnd: int64(len(p.target)), SourceID: p.sourceID, TargetID: p.targetID})
		if err != nil {
			t.stopFor(err)
			return
		}
		t.recorded = append(t.recorded, recorded)
	}
	t.phase = copying
}

func (t *simTask) stopFor(err error) {
	if t.seen["fenced"]++; !errors.Is(err, ErrFenced) || t.calm {
		t.fault("a task stopped: %v", err)
	}
	t.kill(t)
}

func (t *simTask) copySome(i int) {
	p, recorded := t.partitions[i], t.recorded[i]
	from := max(t.next[i], p.sourceStart)
	until := min(from+1+t.Int64N(12), int64(len(p.source)))
	sourceID, targetID := p.sourceID, p.targetID
	t.unacked = append(t.unacked, func() {
		recorded.Identify(sourceID, targetID)
		recorded.Advance(from)
	})
	for at := from; at < until; at++ {
		source, target, count := at, int64(len(p.target)), int64(0)
		for ; at < until && p.source[at].readable && !p.source[at].filtered; at++ {
			if t.exactlyOnce {
				t.pending[i] = append(t.pending[i], len(p.target))
			}
			p.target, count = append(p.target, targetEntry{p.source[at], !t.exactlyOnce}), count+1
		}
		if t.holes && t.mayFail(25) {
			target = -1
		}
		t.unacked = append(t.unacked, func() { recorded.Copied(source, target, count) })
	}
	t.next[i] = until
	t.unacked = append(t.unacked, func() {
		recorded.Advance(until)
		t.acked[i] = until
	})
	if !t.mayFail(3) {
		t.takeAcks()
	}
}

func (t *simTask) takeAcks() {
	for _, ack := range t.unacked {
		ack()
	}
	t.unacked = nil
}

func (t *simTask) flush() {
	t.toStore = nil
	if !t.writer.Retrying() {
		t.toStore = slices.Clone(t.acked)
	}
	t.unwritten, t.phase = t.writer.Flush(), flushing
	// With no right to write the map, offsets are stored all the same. That is safe
	// only for a task that has not been replaced.
	if t.holes && t.mayFail(8) && len(t.tasks) == 1 && t.ownsAll() {
		t.seen["denied"]++
		t.toStore = slices.Clone(t.acked)
		t.store()
	}
}

func (t *simTask) ownsAll() bool {
	m := t.topic.read()
	return !slices.ContainsFunc(t.recorded, func(p *Partition) bool { return !m.lookUp(p.prefix).isOwnedBy(t.writer.config.Owner) })
}

func (t *simTask) confirm() {
	if err := t.writer.Confirm(t.topic.catchUp(&t.reader)); err != nil && !t.skipReadBack {
		t.stopFor(err)
		return
	}
	t.phase = storing
}

func (t *simTask) store() {
	for i, next := range t.toStore {
		t.partitions[i].stored = next
	}
	t.phase = copying
}

func (t *simTask) commit() {
	t.takeAcks()
	records := t.writer.Flush()
	if t.mayFail(15) {
		t.kill(t)
		return
	}
	t.topic, t.toStore = append(t.topic, records...), t.acked
	t.store()
	t.endTransaction(true)
	if err := t.writer.Confirm(nil); err != nil {
		t.stopFor(err)
	}
}

func (t *simTask) endTransaction(commit bool) {
	for i, p := range t.partitions {
		for _, offset := range t.pending[i] {
			p.target[offset].visible = commit
		}
		if len(t.pending[i]) > 0 {
			p.target, t.pending[i] = append(p.target, targetEntry{}), nil
		}
	}
}

// drain has the only task copy, map and store all there is.
func (t *simTask) drain() {
	t.calm = true
	stepUntilCopying := func() {
		for t.phase != copying && len(t.faults) == 0 {
			t.step()
		}
	}
	stepUntilCopying()
	for i, p := range t.partitions {
		for t.copySome(i); t.next[i] < int64(len(p.source)); {
			t.copySome(i)
		}
	}
	for again := true; again && len(t.faults) == 0; again = t.writer.Dirty() {
		if t.exactlyOnce {
			t.commit()
		} else {
			t.flush()
			stepUntilCopying()
		}
	}
	t.calm = false
}
