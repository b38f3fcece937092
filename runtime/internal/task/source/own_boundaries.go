package source

import (
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// largestOwnTransaction bounds the memory of a transaction that the source has not
// ended. Its records settle only at the commit, so the task's budget cannot hold them.
const largestOwnTransaction = 256 << 20

var (
	errUnended = connect.Retriable(errors.New("polling stopped inside one of the connector's transactions, which was aborted and will be read again"))
	// pollerStopped follows the poller's last batch under transaction.boundary=connector.
	pollerStopped     = new(batch)
	pollerStoppedSize = task.Size{Records: 1}
)

// runOwnBoundaries is run under transaction.boundary=connector.
func (c *transactionCommitter) runOwnBoundaries() {
	var held int64
	for b := c.queue.Pop(nil); b != nil; b = c.queue.Pop(nil) {
		if b == pollerStopped {
			c.giveUpOpenTransaction(errUnended)
			c.queue.Release(pollerStoppedSize)
			continue
		}
		if len(c.batches) == 0 {
			held = 0
		}
		held += b.bytes + memoryPerRecord*int64(len(b.records))
		boundary := c.addToOpenTransaction(b, held)
		switch {
		case c.err != nil:
			c.giveUpOpenTransaction(c.err)
		case boundary == connect.NoBoundary:
			c.queue.Release(b.size())
			b.released = true
		default:
			c.endOpenTransaction(boundary)
		}
	}
	c.giveUpOpenTransaction(errUnended)
}

// addToOpenTransaction writes b, unless the transaction has failed, and returns how b ends it.
func (c *transactionCommitter) addToOpenTransaction(b *batch, held int64) connect.Boundary {
	c.batches = append(c.batches, b)
	last := len(b.records) - 1
	for i := range b.records[:last] {
		if b.records[i].Boundary != connect.NoBoundary {
			c.markFailed("", errors.New("the connector put a transaction's boundary on a record that is not the last of its poll"))
		}
	}
	if b.incomplete {
		c.markFailed("", errUnended)
	}
	if held > largestOwnTransaction {
		c.markFailed("", fmt.Errorf("one of the connector's transactions takes more than %d MiB: "+
			"have it commit more often, or use transaction.boundary=poll", largestOwnTransaction>>20))
	}
	if c.err == nil {
		c.positions.advance(b, true)
		c.report.Status.Await(task.AwaitingKafka)
		defer c.report.Status.Clear(task.AwaitingKafka)
		c.output.write(b)
		c.awaitRecords()
	}
	return b.records[last].Boundary
}

// endOpenTransaction commits the offsets even of records that the source aborted, so
// that it is not given them again.
func (c *transactionCommitter) endOpenTransaction(boundary connect.Boundary) {
	c.report.Status.Await(task.AwaitingKafka)
	defer c.report.Status.Clear(task.AwaitingKafka)
	if boundary == connect.AbortAfter {
		if err := task.WithTimeout(c.life.Draining(), c.settings.timeout, c.output.writer.Abort); err != nil {
			c.giveUpOpenTransaction(fmt.Errorf("aborting a transaction, as the connector asked: %w", err))
			return
		}
		for _, b := range c.batches {
			b.failAll(connect.Skipped, nil)
			for i := range b.entries {
				b.entries[i].disposition = task.Filtered
			}
		}
	}
	c.commit(true)
	c.settleAll()
}

func (c *transactionCommitter) giveUpOpenTransaction(cause error) {
	if len(c.batches) > 0 {
		c.markFailed("", cause)
		c.abort(connect.Unsent)
		c.settleAll()
	}
}
