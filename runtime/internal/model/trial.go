package model

import "context"

// Trial says how far plugins may go while sample records are tried.
type Trial uint8

// In a trial, plugins change nothing outside the process.
const (
	NoTrial      Trial = iota
	TrialOffline       // they connect to nothing
	TrialReading       // they may read from a schema registry
)

type trialKey struct{}

// WithTrial marks the calls that ctx is passed to.
func WithTrial(ctx context.Context, t Trial) context.Context {
	return context.WithValue(ctx, trialKey{}, t)
}

// TrialOf returns ctx's mark.
func TrialOf(ctx context.Context) Trial {
	t, _ := ctx.Value(trialKey{}).(Trial)
	return t
}
