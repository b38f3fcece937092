package offsetmap

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var seeds = flag.Uint64("seeds", 100, "how many runs each simulated scenario gets")

const simulatedSteps = 500

// answer is a translation that a group may have been moved to.
type answer struct {
	g int64
	Translation
	// mapped is where the chain ended.
	mapped int64
}

func (w *world) fault(format string, args ...any) {
	w.faults = append(w.faults, fmt.Sprintf(format, args...))
}

// translateSome reads the map from its start, or on from where it was last read.
func (w *world) translateSome() {
	var m *Map
	if w.oneIn(2) {
		m = w.topic.read()
	} else {
		m = w.topic.catchUp(&w.follower)
	}
	if err := m.Problem(); err != nil {
		w.fault("%v", err)
	}
	for _, p := range w.partitions {
		chain, end := m.Chain(p.id), int64(len(p.source))
		w.checkSpans(p, chain)
		for _, g := range []int64{w.Int64N(end + 1), w.Int64N(end + 1), max(chain.End()-w.Int64N(8), 0), chain.End(), end} {
			w.translate(p, chain, g)
		}
	}
}

func (w *world) translate(p *simPartition, chain *Chain, g int64) Translation {
	t := chain.Translate(g, p.logs())
	if w.seen[t.Quality.String()]++; (t.Quality == Exact) != (t.Reason == "") || t.Limit >= 0 && t.Limit < t.Offset {
		w.fault("T(%d) = %+v contradicts itself", g, t)
	}
	if t.Doubled > 0 {
		w.seen["doubled"]++
	}
	if chain != nil && chain.isRecopying() {
		w.seen["recopying"]++
	}
	if t.Offset >= 0 {
		t.Offset = max(t.Offset+w.offsetBias, 0)
		p.answers = append(p.answers, answer{g, t, chain.End()})
	}
	return t
}

func (w *world) checkSpans(p *simPartition, chain *Chain) {
	for s := range chain.Spans() {
		w.seen[[...]string{"copied", "unmapped", "unplaced", "thinned"}[s.Kind]]++
		for i := int64(0); s.Kind == Copied && i < s.To-s.From; i++ {
			if e := p.target[s.Target+i]; !e.visible || e.of != p.source[s.From+i] {
				w.fault("%+v is wrong about source offset %d", s, s.From+i)
			}
		}
	}
}

// checkAnswers plays a consumer from each answer, once all is copied.
func (w *world) checkAnswers(p *simPartition) {
	lastCopy := slices.Repeat([]int64{-1}, len(p.source))
	for offset, e := range p.target {
		if e.visible && e.of.offset < int64(len(p.source)) && p.source[e.of.offset] == e.of {
			lastCopy[e.of.offset] = int64(offset)
		}
	}
	copiedOnce := w.exactlyOnce && !w.edits && !w.losses
	for _, a := range p.answers {
		for _, e := range p.source[a.g:] {
			// A record that has left the source cannot be copied again after a crash.
			at := lastCopy[e.offset]
			if owed := e.readable && !e.filtered && !e.excused || copiedOnce && at >= 0 && e.offset >= p.sourceStart; owed && at < a.Offset {
				w.fault("skip: T(%d) = %+v passes source offset %d", a.g, a.Translation, e.offset)
				break
			}
		}
		if a.Quality == Exact {
			w.checkExact(p, a, copiedOnce)
		}
	}
	p.answers = nil
}

func (w *world) checkExact(p *simPartition, a answer, copiedOnce bool) {
	var read, spare, removed int64
	w.consumer++
	for _, e := range p.target[min(a.Offset, int64(len(p.target))):] {
		if !e.visible {
			continue
		}
		// With nothing mapped past the group, a zombie may yet write the next record.
		if landing := read == 0 && a.g < a.mapped && p.source[a.g].readable && !p.source[a.g].filtered; landing && e.of != p.source[a.g] {
			w.fault("re-read: T(%d) = %+v lands on source offset %d", a.g, a.Translation, e.of.offset)
		}
		if e.of.readBy == w.consumer || e.of.offset < a.g {
			spare++
		} else if !e.of.readable {
			removed++
		}
		e.of.readBy = w.consumer
		read++
	}
	if copiedOnce && (spare > 0 || a.Doubled > 0) {
		w.fault("re-read: T(%d) = %+v is followed by %d records that were read before", a.g, a.Translation, spare)
	}
	// Aborted records count as doubled after an edit, and so do copies of records that have left the source.
	if !w.exactlyOnce && !w.edits && !w.losses && a.Doubled > spare+removed {
		w.fault("T(%d) = %+v is followed by only %d doubled records", a.g, a.Translation, spare)
	}
}

// checkEnd runs once a task has copied everything.
func (w *world) checkEnd() {
	whole := w.topic.read()
	w.topic.compact(func() bool { return true })
	compacted, task := w.topic.read(), w.tasks[0]
	for i, p := range w.partitions {
		chain := compacted.Chain(p.id)
		for _, other := range []*Chain{whole.Chain(p.id), w.topic.catchUp(&w.follower).Chain(p.id), &task.recorded[i].chain} {
			if !reflect.DeepEqual(chain.value(1, true, 0), other.value(1, true, 0)) {
				w.fault("the chain is %+v after compaction, but also %+v", chain, other)
			}
		}
		for g := range int64(len(p.source)) + 1 {
			mustBeExact := !w.smallBudget && !w.holes && !w.edits && !w.losses && w.exactlyOnce || g == int64(len(p.source)) && !w.holes
			if t := w.translate(p, chain, g); mustBeExact && t.Quality != Exact {
				w.fault("T(%d) = %+v after all was copied", g, t)
			}
		}
		w.checkAnswers(p)
		for key := range compacted.lookUp(p.id.keyPrefix()).keys {
			if key.owner != task.writer.config.Owner {
				w.fault("an earlier task's key is left: %+v", key)
			}
		}
	}
	if limit := task.writer.config.MaxBytes; task.writer.size > limit {
		w.fault("the spans take %d bytes of %d", task.writer.size, limit)
	}
}

// simulate returns the first fault, or "".
func simulate(s scenario, seen map[string]int) string {
	for seed := range *seeds {
		w := newWorld(seed, s, seen)
		if w.run(simulatedSteps); len(w.faults) > 0 {
			return fmt.Sprintf("seed %d: %s", seed, w.faults[0])
		}
	}
	return ""
}

func TestSimulation(t *testing.T) {
	for _, c := range []struct {
		name string
		scenario
		meets []string // so that a scenario cannot pass by doing nothing
	}{
		{"crashes", scenario{}, []string{"exact", "not yet"}},
		{"small budget", scenario{smallBudget: true}, []string{"thinned"}},
		{"holes", scenario{holes: true}, []string{"unmapped", "unplaced"}},
		{"everything", scenario{smallBudget: true, holes: true, edits: true, losses: true}, []string{"exact", "inexact", "recopying", "doubled"}},
	} {
		for mode, exactlyOnce := range map[string]bool{"at least once": false, "exactly once": true} {
			t.Run(c.name+"/"+mode, func(t *testing.T) {
				s, meets, seen := c.scenario, slices.Clone(c.meets), map[string]int{}
				if s.exactlyOnce = exactlyOnce; !exactlyOnce {
					meets = append(meets, "fenced", "recopying", "doubled")
				}
				if fault := simulate(s, seen); fault != "" {
					t.Fatal(fault)
				}
				for _, name := range meets {
					if seen[name] == 0 {
						t.Errorf("no run met the case %q", name)
					}
				}
				t.Log(seen)
			})
		}
	}
}

func TestSimulationCatchesPlantedFaults(t *testing.T) {
	for _, c := range []struct {
		name string
		scenario
		want string
	}{
		{"one late", scenario{offsetBias: 1}, "skip"},
		{"one late, exactly once", scenario{offsetBias: 1, exactlyOnce: true}, "skip"},
		{"one early", scenario{offsetBias: -1}, "re-read"},
		{"one early, exactly once", scenario{offsetBias: -1, exactlyOnce: true}, "re-read"},
		{"a zombie stores offsets", scenario{skipReadBack: true}, "skip"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for seed := range uint64(2000) {
				w := newWorld(seed, c.scenario, map[string]int{})
				w.run(simulatedSteps)
				if slices.ContainsFunc(w.faults, func(fault string) bool { return strings.HasPrefix(fault, c.want+":") }) {
					t.Logf("caught with seed %d", seed)
					return
				}
			}
			t.Errorf("no run reported a %s", c.want)
		})
	}
}
