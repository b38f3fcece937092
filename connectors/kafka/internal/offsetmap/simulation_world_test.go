package offsetmap

import (
	"math/rand/v2"
	"slices"
	"strconv"
)

// sourceEntry is one offset of a source partition.
type sourceEntry struct {
	offset int64
	// readable is false for a marker, an aborted record and one that was removed.
	readable bool
	filtered bool
	// excused records need no copy: the user moved the offsets past them, or deleted their copy.
	excused bool
	readBy  int // the last consumer to read a copy
}

// targetEntry is one offset of a target partition. of is nil for a marker.
type targetEntry struct {
	of      *sourceEntry
	visible bool // to a read_committed consumer
}

// simPartition is a source partition, its copy and its stored offset.
type simPartition struct {
	id                 ID
	sourceID, targetID string
	source             []*sourceEntry
	sourceStart        int64
	target             []targetEntry
	stored             int64
	answers            []answer
}

func (p *simPartition) logs() Logs {
	return Logs{
		SourceID: p.sourceID, TargetID: p.targetID,
		SourceStart: p.sourceStart, SourceEnd: int64(len(p.source)), TargetEnd: int64(len(p.target)),
	}
}

func (p *simPartition) excuse(from, to int64) {
	for _, e := range p.source[from:to] {
		e.excused = true
	}
}

// mapTopic holds the committed records of the map, at their offsets. Those that
// compaction removed have no key.
type mapTopic []Record

// mapReader follows a mapTopic.
type mapReader struct {
	*Map
	next int
}

func (t mapTopic) catchUp(r *mapReader) *Map {
	for ; r.next < len(t); r.next++ {
		if t[r.next].Key != nil {
			r.Apply(int64(r.next), t[r.next])
		}
	}
	return r.Map
}

func (t mapTopic) read() *Map { return t.catchUp(&mapReader{Map: NewMap(nil)}) }

// compact removes those that chosen picks of the records that Kafka may remove: any
// with a later one of its key, and a tombstone with no earlier one.
func (t mapTopic) compact(chosen func() bool) {
	last, kept := map[string]int{}, map[string]bool{}
	for i, r := range t {
		last[string(r.Key)] = i
	}
	for i, r := range t {
		if key := string(r.Key); (i < last[key] || r.Value == nil && !kept[key]) && chosen() {
			t[i] = Record{}
		} else {
			kept[key] = true
		}
	}
}

// scenario says what may happen in a run, besides crashes and compaction of the map.
type scenario struct {
	exactlyOnce bool
	smallBudget bool
	holes       bool // Java's turns, lost rights, and acks with no offset
	edits       bool // of stored offsets
	losses      bool // truncation, and topics made anew

	// These plant faults, to try the checks.
	offsetBias   int64
	skipReadBack bool
}

// world is two clusters, and the tasks that copy from one to the other.
type world struct {
	scenario
	*rand.Rand
	partitions []*simPartition
	topic      mapTopic
	follower   mapReader
	tasks      []*simTask // alive; all but the last are zombies
	consumer   int        // how many were played
	faults     []string
	seen       map[string]int // how often each case came up
}

func newWorld(seed uint64, s scenario, seen map[string]int) *world {
	w := &world{scenario: s, Rand: rand.New(rand.NewPCG(seed, 0)), follower: mapReader{Map: NewMap(nil)}, seen: seen}
	for i := range int32(2) {
		id := ID{Connector: "copy", Topic: "orders", Partition: i, TargetTopic: "A.orders"}
		w.partitions = append(w.partitions, &simPartition{id: id, sourceID: "s", targetID: "t"})
	}
	return w
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) anyPartition() *simPartition { return w.partitions[w.IntN(len(w.partitions))] }

func (w *world) run(steps int) {
	for range steps {
		switch n := w.IntN(1000); {
		case n < 120:
			w.produce(w.anyPartition())
		case n < 128:
			w.cleanSource(w.anyPartition())
		case n < 160:
			w.topic.compact(func() bool { return w.oneIn(2) })
		case n < 230:
			w.translateSome()
		case n < 255 || len(w.tasks) == 0 && n > 900:
			w.startTask()
		case n < 275 && len(w.tasks) > 0:
			w.kill(w.tasks[w.IntN(len(w.tasks))])
		case n < 279 && w.holes:
			w.javaTurn()
		case n >= 279 && n < 283 && w.edits:
			w.editOffset(w.anyPartition())
		case n >= 283 && n < 286 && w.losses:
			w.loseRecords(w.anyPartition())
		case len(w.tasks) > 0:
			w.tasks[w.IntN(len(w.tasks))].step()
		}
	}
	w.killAll()
	w.translateSome()
	w.startTask().drain()
	w.checkEnd()
}

func (w *world) produce(p *simPartition) {
	for range 1 + w.IntN(8) {
		p.source = append(p.source, &sourceEntry{offset: int64(len(p.source)), readable: !w.oneIn(5), filtered: w.oneIn(12)})
	}
}

// cleanSource trims or compacts the source.
func (w *world) cleanSource(p *simPartition) {
	trim := w.oneIn(3)
	upTo := w.Int64N(int64(len(p.source))/2 + 1)
	for _, e := range p.source[:upTo] {
		e.readable = e.readable && !trim && !w.oneIn(4)
	}
	if trim {
		p.sourceStart = max(p.sourceStart, upTo)
	}
}

func (w *world) kill(t *simTask) {
	t.endTransaction(false)
	w.tasks = slices.DeleteFunc(w.tasks, func(other *simTask) bool { return other == t })
}

func (w *world) killAll() {
	for len(w.tasks) > 0 {
		w.kill(w.tasks[0])
	}
}

// javaTurn copies with no map, and stores the offset after the last record.
func (w *world) javaTurn() {
	w.killAll()
	for _, p := range w.partitions {
		crashes := !w.exactlyOnce && w.oneIn(3)
		for _, e := range p.source[p.stored:min(p.stored+w.Int64N(30), int64(len(p.source)))] {
			if !e.readable || e.filtered {
				continue
			}
			if p.target = append(p.target, targetEntry{e, true}); !crashes || w.oneIn(4) {
				p.stored = e.offset + 1
			}
		}
	}
}

func (w *world) editOffset(p *simPartition) {
	w.killAll()
	to := w.Int64N(int64(len(p.source)) + 1)
	if w.oneIn(3) {
		to = 0
	}
	p.excuse(min(p.stored, to), to)
	p.stored = to
}

// loseRecords truncates the source or makes a topic anew, and has a task notice.
func (w *world) loseRecords(p *simPartition) {
	w.killAll()
	w.startTask().drain()
	w.checkAnswers(p)
	t, old := w.tasks[0], *p
	resume := p.stored
	switch w.IntN(3) {
	case 0:
		resume = p.sourceStart + w.Int64N(p.stored-p.sourceStart+1)
		p.source = p.source[:resume]
	case 1:
		resume, p.source, p.sourceStart, p.sourceID = 0, nil, 0, strconv.Itoa(w.Int())
	case 2:
		p.excuse(0, p.stored)
		p.target, p.targetID = nil, strconv.Itoa(w.Int())
	}
	if got := w.topic.read().Chain(p.id).Translate(0, p.logs()); (old.sourceID != p.sourceID || old.targetID != p.targetID) && got.Offset >= 0 {
		w.fault("a chain of another topic gave %+v", got)
	}
	if w.oneIn(2) {
		w.killAll()
		for t = w.startTask(); t.phase != copying; {
			t.step()
		}
	}
	w.produce(p)
	t.next[p.id.Partition] = resume
	t.drain()
}
