package connect

import "context"

// TransformPlugin is a transform class that a worker can host.
type TransformPlugin struct {
	// Class is the value of transforms.<alias>.type. Its last dotted part works too.
	Class string
	// Version defaults to the worker's.
	Version string
	// New returns a fresh Transform for each validation, and for each alias in each task.
	New func() Transform
}

// Transform changes or drops single records. The worker calls it from one
// goroutine at a time. Like a [Converter], it may implement [io.Closer].
type Transform interface {
	// Declare binds the transform's settings, without their prefix, to its
	// fields. It is called first, and does no I/O. The names type, predicate and
	// negate belong to the worker.
	Declare(*Config)
	// Apply transforms r, and reports whether it is to be written. It may set
	// r's topic, partition, time, key, value and headers. It must not write to
	// anything that r pointed to, nor append to its slices, since dead letters and
	// retries start from the original. It must not keep r, nor the bytes that r
	// points to: the source may reuse them once r is settled. What it puts in r must
	// not change in later calls.
	//
	// After a [Retriable] error, the worker shows it and runs the whole chain on
	// the original record again; it never skips it. Any other error is the
	// record's fault, and errors.tolerance decides. A panic fails the task.
	Apply(ctx context.Context, r *Record) (keep bool, err error)
}

// PredicatePlugin is a predicate class that a worker can host.
type PredicatePlugin struct {
	// Class is the value of predicates.<alias>.type. Its last dotted part works too.
	Class string
	// Version defaults to the worker's.
	Version string
	// New returns a fresh Predicate for each validation, and for each alias in each task.
	New func() Predicate
}

// Predicate limits a transform to some records. The worker calls it from one
// goroutine at a time. Like a [Converter], it may implement [io.Closer].
type Predicate interface {
	// Declare is as for a [Transform].
	Declare(*Config)
	// Test reports whether the predicate holds for r, as transformed so far. It
	// must not change or keep r or its bytes. Its errors count as a [Transform]'s do.
	Test(ctx context.Context, r *Record) (bool, error)
}
