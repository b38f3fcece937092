package source

import (
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func (*script) CheckTransactionBoundaries() error { return nil }

var ownBoundaries = properties{"worker.exactly.once.source.support": "enabled", "transaction.boundary": "connector"}

func ending(boundary connect.Boundary, records []connect.Record) []connect.Record {
	records[len(records)-1].Boundary = boundary
	return records
}

func TestTheConnectorCommitsAndAbortsTransactionsLargerThanTheWindow(t *testing.T) {
	r, k := inMemory(t, ownBoundaries)
	const many = 20_000
	r.source.feed("a", numbered(0, many)...)
	r.start().until("all are polled", func() bool { return r.Stats().ActiveRecords == many })
	wantEqual(t, "results before the boundary", r.source.results())
	r.source.feed("a", ending(connect.CommitAfter, numbered(many, many+1))...)
	r.untilStored("a", many+1)
	r.source.feed("a", ending(connect.AbortAfter, numbered(-3, 0))...)
	r.untilStored("a", many+4)
	r.stop()
	wantEqual(t, "topic", k.values("t"), numbers(0, many+1)...)
	wantEqual(t, "results", r.source.results()[many:], connect.Written, connect.Skipped, connect.Skipped, connect.Skipped)
}

func TestAPauseOrAStopNeverCommitsPartOfTheConnectorsTransaction(t *testing.T) {
	r, k := inMemory(t, ownBoundaries)
	r.source.feed("a", numbered(0, 2)...)
	r.start().until("they are polled", func() bool { return r.Stats().ActiveRecords == 2 })
	r.SetPaused(true)
	r.untilHealthy(true)
	wantEqual(t, "topic in the pause", k.values("t"))
	r.source.feed("a", ending(connect.CommitAfter, numbered(2, 3))...)
	r.SetPaused(false)
	r.untilStored("a", 3)
	r.source.feed("a", numbered(3, 5)...)
	r.until("they are polled", func() bool { return r.Stats().Polled == 7 })
	r.stop()
	wantEqual(t, "topic", k.values("t"), numbers(0, 3)...)
}

func TestABoundaryInsideAPollFailsTheTask(t *testing.T) {
	r, k := inMemory(t, ownBoundaries)
	r.source.feed("a", append(ending(connect.CommitAfter, numbered(0, 1)), numbered(1, 2)...)...)
	_ = r.start().wantFailure("not the last of its poll")
	wantEqual(t, "topic", k.values("t"))
}
