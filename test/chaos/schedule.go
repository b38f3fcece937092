package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// step is one fault, with every choice about it made.
type step struct {
	kind *kind
	// flow and pick choose the target: a connector, and a task, broker or error code.
	flow, pick int
	// hold is how long the fault lasts, and calm the wait before it.
	hold, calm time.Duration
	// during, if set, is a REST call on the flow that the fault interrupts.
	during *kind
}

func (s step) String() string {
	text := fmt.Sprintf("%s (flow %d, pick %d, %v)", s.kind.name, s.flow, s.pick, s.hold)
	if s.during != nil {
		text += " during " + s.during.name
	}
	return text
}

// schedule deals n faults from shuffled decks, in which each kind appears as
// often as its weight. A shorter schedule is the start of a longer one.
func schedule(seed uint64, m mode, from []*kind, n int) []step {
	random := rand.New(rand.NewPCG(seed, uint64(len(m))))
	between := func(least, most time.Duration) time.Duration {
		return (least + time.Duration(random.Int64N(int64(most-least)+1))).Round(time.Millisecond)
	}
	var deck []*kind
	steps := make([]step, n)
	for i := range steps {
		if len(deck) == 0 {
			for _, k := range from {
				deck = append(deck, slices.Repeat([]*kind{k}, k.weight)...)
			}
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		k := deck[0]
		deck = deck[1:]
		steps[i] = step{
			kind: k, flow: k.flowFor(random.IntN(flowCount)), pick: random.IntN(6),
			hold: between(k.shortest, k.longest), calm: between(100*time.Millisecond, 400*time.Millisecond),
		}
		if k.scope != oneConnector && random.IntN(5) == 0 {
			steps[i].during = []*kind{reconfigure, restart}[random.IntN(2)]
		}
	}
	return steps
}

// kindsNamed returns those kinds, or all if there is no name.
func kindsNamed(names ...string) ([]*kind, error) {
	if len(names) == 0 {
		return kinds, nil
	}
	var found []*kind
	for _, name := range names {
		i := slices.IndexFunc(kinds, func(k *kind) bool { return k.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no fault is called %q: use some of %v", name, kinds)
		}
		found = append(found, kinds[i])
	}
	return found, nil
}
