package main

import (
	"os"
	"slices"

	"github.com/penstock-connect/penstock/test/bench/report"
	"github.com/penstock-connect/penstock/test/rig"
)

// The main packages that the rows run.
const (
	workerMain  = "./cmd/penstock"
	counterMain = "./test/counter/worker"
	benchMain   = "./test/bench"
)

// builds are the contestants under -against: today's Penstock and that commit's.
func (b *bench) builds() []contestant {
	return []contestant{penstock, {name: "At " + b.against, role: report.Peer, commit: b.against}}
}

// buildAhead compiles what the rows will run, so that a bad commit fails at once.
func buildAhead(commit string) error {
	if err := os.Setenv("CGO_ENABLED", "0"); err != nil { // as `make build` compiles today's worker
		return err
	}
	if _, err := rig.BuildCommit(commit, benchMain); err != nil {
		return err
	}
	for _, build := range []func() (string, error){
		rig.PenstockBinary,
		func() (string, error) { return rig.BuildCommit(commit, workerMain) },
		func() (string, error) { return rig.Build(counterMain) },
		func() (string, error) { return rig.BuildCommit(commit, counterMain) },
	} {
		worker, err := build()
		if err == nil {
			err = dropFromPageCache(worker)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// noWorse replaces a row's targets: no figure may be over 10% worse than the peer's.
func (r row) noWorse() row {
	r.scale, r.goals = false, slices.Clone(r.goals)
	for i, g := range r.goals {
		r.goals[i].target = report.Target{AtMost: 1.1}
		if g.metric.HigherIsBetter {
			r.goals[i].target = report.Target{AtLeast: 0.9}
		}
	}
	return r
}
