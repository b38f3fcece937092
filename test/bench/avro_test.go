package main

import (
	"testing"

	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/test/rig"
)

func ourAvroSteps(t testing.TB) *steps {
	registry, err := registryfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(registry.Close)
	work, _ := avroSteps(registry.URL())
	return &work
}

func TestTheAvroRowChecksEveryOutput(t *testing.T) {
	work, check := ourAvroSteps(t), avroChecker()
	work.Inputs = work.Inputs[:20]
	var done outcome
	rig.Check(t, runSteps(t.Context(), job{Records: 2 * len(work.Inputs), Steps: work}, &done))
	for i, input := range work.Inputs {
		rig.Check(t, check(input, done.Outputs[i]))
	}
	if check(work.Inputs[0], done.Outputs[1]) == nil {
		t.Error("an event passed for another")
	}
}

func BenchmarkAvroRow(b *testing.B) {
	work := ourAvroSteps(b)
	b.ReportAllocs()
	b.ResetTimer()
	rig.Check(b, runSteps(b.Context(), job{Records: b.N, Steps: work}, new(outcome)))
}
