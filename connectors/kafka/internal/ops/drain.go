package ops

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	pollInterval = 250 * time.Millisecond
	// storedTimeout bounds a read of the connector's offsets, which an open
	// transaction in their topic can hold up.
	storedTimeout = 2 * time.Minute
	longestWait   = 365 * 24 * time.Hour
)

// backlog is what a connector has yet to copy.
type backlog struct {
	places  []string // each a partition, and the offset to copy next
	offsets int64
}

func (b backlog) String() string {
	return fmt.Sprintf("the copy is %s behind, in %s", mirrorapi.Count(b.offsets, "offset"), some(b.places))
}

// drain waits for the connector's stored offsets to reach what it could read of
// the source. A task stores an offset only after the records before it, and their
// part of the offset map, are written. It returns what is left when it gives up.
func (r *run) drain(ctx context.Context, source sourceState, waiting mirrorapi.Waiting) (backlog, error) {
	var first, least int64
	for advancedAt := time.Now(); ; {
		left, err := r.backlog(ctx, source)
		if err != nil || left.offsets == 0 || waiting.Paused || waiting.Stopped {
			return left, err
		}
		if first = max(first, left.offsets); least == 0 || left.offsets < least {
			least, advancedAt = left.offsets, time.Now()
		}
		if time.Since(advancedAt) >= duration(waiting.WaitMillis) {
			return left, nil
		}
		r.progress("Waiting for the copy to catch up", first-left.offsets, first)
		if !signal.Sleep(ctx, pollInterval) {
			return left, ctx.Err()
		}
	}
}

func (r *run) stored(ctx context.Context, partitions []kafka.TopicPartition) (offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, storedTimeout)
	defer cancel()
	return r.copy.Stored(ctx, partitions)
}

func (r *run) backlog(ctx context.Context, source sourceState) (left backlog, err error) {
	stored, err := r.stored(ctx, source.partitions)
	if err != nil {
		return left, err
	}
	for _, tp := range source.partitions {
		next := max(stored[tp], source.starts[tp])
		if behind := r.readable(source)[tp] - next; behind > 0 {
			left.places, left.offsets = append(left.places, fmt.Sprintf("%v from offset %d", tp, next)), left.offsets+behind
		}
	}
	return left, nil
}

// drainFix says what to do about a backlog that drain gave up on.
func (r *run) drainFix(waiting mirrorapi.Waiting) string {
	resume := fmt.Sprintf("the connector (PUT /connectors/%s/resume), and run the command again.", url.PathEscape(r.copy.Env.Connector))
	if waiting.Stopped {
		return "If clients have moved to the target, DO NOT resume: these late records would land among theirs. " +
			"Stop the producer, and send its records to the target yourself. If none has moved, resume " + resume
	}
	if waiting.Paused {
		return "Resume " + resume
	}
	return fmt.Sprintf("It stored no progress for %v: see the connector's status, or raise --wait.", duration(waiting.WaitMillis))
}

func duration(millis int64) time.Duration {
	return time.Duration(min(max(millis, 0), longestWait.Milliseconds())) * time.Millisecond
}
