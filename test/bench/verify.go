package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

// verifySides time `penstock mirror verify` on a copy of the small records.
func verifySides(b *bench) ([]side, error) {
	pass, err := b.freshVerify(penstock, b.sized(small))
	return []side{{name: penstock.name, role: penstock.role, pass: pass}}, err
}

// verifyScaleSides share their inputs with backlogSides.
func verifyScaleSides(b *bench) ([]side, error) {
	return b.tenfold(func(c contestant, times int) (func() (sample, error), error) {
		return b.freshVerify(c, dataset{records: times * b.scaled(500_000, 8), partitions: 8, valueSize: 100})
	})
}

// freshVerify copies data once. In each pass a new worker then verifies that
// copy, so that the peak memory owes nothing to the copying.
func (b *bench) freshVerify(c contestant, data dataset) (func() (sample, error), error) {
	input, err := b.input(data)
	if err != nil {
		return nil, err
	}
	alias, k := rig.Name("run"), b.newCluster(rig.WorkerOptions{})
	output := alias + "." + input
	if err := b.kafka.CreateTopic(output, data.partitions, nil); err != nil {
		return nil, err
	}
	b.afterRow = append(b.afterRow, func() { b.drop(output, mapTopic(alias)) })
	err = k.during(c, func(w *rig.Worker) error {
		_, err := drain{name: alias, output: output, config: b.mirrorConfig(c, alias, input), records: data.records}.start(b, c.member(w))
		return err
	})
	return func() (got sample, err error) {
		err = k.during(c, func(w *rig.Worker) (err error) {
			if err = w.WaitState(alias, "RUNNING", min(b.tasks, data.partitions)); err == nil {
				got, err = timeVerify(w, alias, data.records)
			}
			return err
		})
		return got, err
	}, err
}

func timeVerify(w *rig.Worker, connector string, records int) (sample, error) {
	before, errBefore := usage(w.Process)
	began := time.Now()
	out, err := rig.RunPenstock("mirror", "verify", connector, "--url", w.URL, "--json")
	took := time.Since(began)
	after, errAfter := usage(w.Process)
	var verdict struct {
		Whole   bool
		Records int
	}
	if err = errors.Join(errBefore, err, errAfter, out.JSON(&verdict)); err != nil {
		return nil, err
	}
	if out.Code != 0 || !verdict.Whole || verdict.Records != records {
		return nil, fmt.Errorf("a whole copy of %d records was due: %v", records, out)
	}
	got := rates(records, after.CPU-before.CPU, took)
	got[seconds], got[peakMemory] = took.Seconds(), float64(after.Peak)/mebibyte
	return got, nil
}
