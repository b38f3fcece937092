package connect

import "context"

// Precommitter is a [SourceTask] that keeps records about its own writes, such as
// where each one landed. They are durable no later than the positions they
// describe. The worker calls one of the two methods, by [Env.ExactlyOnce].
type Precommitter interface {
	// BeforeStore is called under at-least-once, before the positions of settled
	// records are stored. The task writes its own through [Env.Bookkeeper]. A
	// [Retriable] error puts the store off, and any other fails the task. Calls are
	// serial and may overlap Poll and Settle.
	BeforeStore(ctx context.Context) error
	// BeforeCommit is called under exactly-once, when Kafka has acknowledged all of
	// a transaction's records. It gets the outcomes that Settle will report if the
	// commit succeeds, a slice for each poll, and must not keep them. The records
	// that it returns join the transaction as [Record.Bookkeeping]. If Kafka refuses
	// them, the transaction is aborted and the task is reopened.
	//
	// It never overlaps Settle. ctx ends well before the transaction's timeout.
	BeforeCommit(ctx context.Context, polls [][]Outcome) []Record
}

// Bookkeeper is what the worker lends a task that keeps state of its own in Kafka.
// The keys, values and header values of such records must be in [Data.Raw], here
// and from [Precommitter.BeforeCommit].
type Bookkeeper interface {
	// Write writes records as [Record.Bookkeeping], in order, with the task's
	// producer settings and outside transactions. It retries until ctx ends. After
	// an error some may have been written, or may yet be; polled records are not
	// affected. It creates a missing topic only if [Env.Topics] was asked for it
	// before. Calls may overlap, and Open and Close may make them.
	Write(ctx context.Context, records []Record) error
	// StoreNow has the worker store the positions of settled records without
	// waiting for offset.flush.interval.ms. It never blocks.
	StoreNow()
	// Reopen has the worker settle what was polled, store its positions, close the
	// task and open it again. The reason is logged. It never blocks.
	Reopen(reason error)
}
