package main

import "testing"

func TestTheParseRowChecksEveryOutput(t *testing.T) {
	work, _ := parseSteps()
	var done outcome
	if err := runSteps(t.Context(), job{Records: len(work.Inputs), Steps: &work}, &done); err != nil {
		t.Fatal(err)
	}
	for i, input := range work.Inputs {
		if err := checkMasked(input, done.Outputs[i]); err != nil || len(input) != 1024 {
			t.Fatalf("%d bytes: %v", len(input), err)
		}
	}
	if checkMasked(work.Inputs[0], work.Inputs[0]) == nil || checkMasked(work.Inputs[0], done.Outputs[1]) == nil {
		t.Error("an event passed unmasked, or for another")
	}
}

func BenchmarkParseRow(b *testing.B) {
	work, _ := parseSteps()
	b.ReportAllocs()
	b.ResetTimer()
	if err := runSteps(b.Context(), job{Records: b.N, Steps: &work}, new(outcome)); err != nil {
		b.Fatal(err)
	}
}
