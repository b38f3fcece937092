package chain

import "github.com/penstock-connect/penstock/connect"

// Step is a point in [Chain.Apply]. It has no Key before anything has been applied.
type Step struct {
	// Key is the setting that names the plugin, such as value.decoder or transforms.mask.
	Key, Class string
	// SkippedBy is the alias of the predicate that kept a transform from applying.
	SkippedBy string
}

// Observe has Apply show the record at its start, and after each step that did not fail.
func (ch *Chain) Observe(observer func(Step, *connect.Record)) { ch.observer = observer }

func (ch *Chain) observe(s *stage, r *connect.Record, skipped bool) {
	if ch.observer != nil { // small enough to be inlined
		ch.observeStage(s, r, skipped)
	}
}

func (ch *Chain) observeStage(s *stage, r *connect.Record, skipped bool) {
	step := Step{Key: "transforms." + s.alias, Class: s.class}
	if skipped {
		step.SkippedBy = s.when.alias
	}
	ch.observer(step, r)
}
