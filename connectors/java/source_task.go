package java

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	maxPollBytes  = 1 << 20
	maxPartitions = 10_000
	// leastEmptyPoll keeps a plugin whose poll returns nothing at once from using a whole core.
	leastEmptyPoll = 10 * time.Millisecond
)

// What follows a record's position in a poll's answer.
const (
	asPolled = iota
	transformed
	filtered
	faulty
)

// applied is a record's Token if the JVM has applied the leading transforms. Each of
// them takes one link off, and does nothing else.
type applied struct {
	next    *applied
	dropped bool
}

// boundaryRule says where transactions end. One Java poll may take several calls of
// Poll, and a plugin's offsets may be good only at its end, so the task marks them all.
type boundaryRule struct {
	enabled, byPlugin bool
	interval          time.Duration
}

// sourceTask is a Java SourceTask.
type sourceTask struct {
	task
	acks          *acks
	stopTimeout   time.Duration
	boundaries    boundaryRule
	kept, dropped *applied

	// batch is the Java poll that is being handed over, and left counts its records.
	batch  *codec.Reader
	left   int
	polled int64 // numbers the records
	// The JVM leaves out a partition or an offset that is the same as these.
	lastPartition *partition
	lastOffset    string
	// partitions are by the bytes that the JVM sent, and byContent by their sorted fields:
	// equal Java maps may list their keys in different orders.
	partitions, byContent map[string]*partition
	pruneAt               int
	// transactionStart is zero unless a transaction is open.
	transactionStart time.Time
}

type partition struct {
	connect.Partition
	lastRecord int64
	forgotten  bool
}

func newSourceTask(rule boundaryRule, leading int, stopTimeout time.Duration) *sourceTask {
	t := &sourceTask{boundaries: rule, stopTimeout: stopTimeout, dropped: &applied{dropped: true}}
	t.partitions, t.byContent, t.lastPartition = map[string]*partition{}, map[string]*partition{}, &partition{}
	for range leading {
		t.kept = &applied{next: t.kept}
	}
	return t
}

// markerToken marks an entry that stands for no Java record.
type markerToken struct{}

func (t *sourceTask) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	for {
		if t.batch != nil {
			if n, err := t.handOver(dst); n > 0 || err != nil {
				return n, err
			}
		}
		if !t.acks.awaitRoom(ctx) {
			return 0, ctx.Err()
		}
		began := time.Now()
		batch, err := t.job.Resume(ctx, "poll", nil)
		if err != nil {
			return 0, err
		}
		if t.batch, t.left = batch, batch.Count(); t.left == 0 {
			signal.Sleep(ctx, leastEmptyPoll-time.Since(began))
		}
	}
}

// handOver fills dst from the batch, up to the next boundary.
func (t *sourceTask) handOver(dst []connect.Record) (n int, err error) {
	r := t.batch
	var boundary connect.Boundary
	length, repeated := r.Len(), r.Repeated()
	hasRoom := func() bool { return n < len(dst) && length-r.Len()+r.Repeated()-repeated < maxPollBytes }
	for ; t.left > 0 && hasRoom() && boundary == connect.NoBoundary; n++ {
		t.read(&dst[n])
		t.left--
		boundary = connect.Boundary(r.Tag())
	}
	if n > 0 && t.transactionStart.IsZero() {
		t.transactionStart = time.Now()
	}
	if t.left == 0 && boundary == connect.NoBoundary {
		boundary, t.batch = t.afterBatch(connect.Boundary(r.Tag())), nil
		t.lastOffset = "" // it would keep the whole frame alive
	}
	if err := r.Err(); err != nil {
		return 0, err
	}
	if boundary == connect.NoBoundary || t.transactionStart.IsZero() {
		return n, nil
	}
	if n == 0 {
		dst[0], n = connect.Record{PositionOnly: true, Token: markerToken{}}, 1
	}
	dst[n-1].Boundary, t.transactionStart = boundary, time.Time{}
	return n, nil
}

func (t *sourceTask) afterBatch(asked connect.Boundary) connect.Boundary {
	if rule := t.boundaries; rule.enabled && !rule.byPlugin && time.Since(t.transactionStart) >= rule.interval {
		return connect.CommitAfter
	}
	return asked
}

func (t *sourceTask) read(into *connect.Record) {
	r := t.batch
	t.polled++
	if packed := r.PackedFields(); packed != "" {
		t.lastPartition = t.partition(packed)
	}
	if packed := r.PackedFields(); packed != "" {
		t.lastOffset = packed
	}
	t.lastPartition.lastRecord = t.polled
	*into = connect.Record{Position: connect.Position{Partition: &t.lastPartition.Partition, Index: t.polled, Label: t.lastOffset}}
	switch r.Tag() {
	case asPolled:
		r.Record(into)
	case transformed:
		r.Record(into)
		into.Token = t.kept
	case filtered:
		into.Token = t.dropped
	case faulty:
		into.Topic, into.Fault = r.Text(), errors.New(r.Text())
	}
}

func (t *sourceTask) partition(packed string) *partition {
	p := t.partitions[packed]
	if p == nil {
		if len(t.partitions) >= t.pruneAt {
			// The worker orders a partition's offsets by its pointer, so one in flight must stay.
			maps.DeleteFunc(t.byContent, func(_ string, old *partition) bool {
				old.forgotten = t.acks.isStored(old.lastRecord)
				return old.forgotten
			})
			maps.DeleteFunc(t.partitions, func(_ string, old *partition) bool { return old.forgotten })
			t.pruneAt = len(t.partitions) + maxPartitions
		}
		key := codec.UnpackFields(packed)
		content := contentOf(key)
		if p = t.byContent[content]; p == nil {
			p = &partition{Partition: connect.Partition{Key: key, Offset: offsetAt}}
			t.byContent[content] = p
		}
		t.partitions[strings.Clone(packed)] = p
	}
	return p
}

// contentOf is equal for partitions whose offsets are stored under one key.
func contentOf(key connect.Fields) string {
	sorted := slices.Clone(key)
	slices.SortFunc(sorted, func(a, b connect.Field) int { return strings.Compare(a.Name, b.Name) })
	return fmt.Sprintf("%#v", sorted)
}

func offsetAt(at connect.Position) connect.Fields { return codec.UnpackFields(at.Label) }

func (t *sourceTask) Settle(outcomes []connect.Outcome) { t.acks.add(outcomes) }

// Committed implements [connect.Committer].
func (t *sourceTask) Committed(_ context.Context, positions []connect.Position) {
	t.acks.stored(positions)
}

func (t *sourceTask) Close(ctx context.Context) error {
	t.acks.finish(ctx)
	return t.end(ctx, t.stopTimeout)
}
