package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// pollBytes is about the most that one poll returns.
	pollBytes = 1 << 20
	// startingInterval is the time between rounds while the copy may be starting too.
	startingInterval = 2 * time.Second
)

// checkpointTask does all its work within Poll, so a paused one moves no group.
type checkpointTask struct {
	settings *checkpointSettings
	env      connect.Env
	flow     *flow
	assigned []string // in order

	loaded, starting   bool
	lastEmit, lastSync time.Time
	queue              []connect.Record

	mu      sync.Mutex
	tracked map[groups.CheckpointKey]*trackedCheckpoint
}

// trackedCheckpoint is the latest checkpoint of one group and partition.
type trackedCheckpoint struct {
	groups.Checkpoint
	partition *connect.Partition // nil until this task writes it
	// unwritten says that Kafka did not confirm it.
	unwritten bool
	latency   latency
}

// sentCheckpoint is a record's token.
type sentCheckpoint struct {
	tracked *trackedCheckpoint
	at      time.Time
}

func (s *checkpointSource) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	assigned, err := assignedGroups(s.settings.task)
	if err != nil {
		return nil, err
	}
	if err := s.settings.topic.create(ctx, env); err != nil {
		return nil, err
	}
	f, err := s.settings.connect(env)
	if err != nil {
		return nil, err
	}
	return &checkpointTask{
		settings: &s.settings, env: env, flow: f, assigned: assigned, tracked: map[groups.CheckpointKey]*trackedCheckpoint{},
	}, nil
}

func (t *checkpointTask) Poll(ctx context.Context, dst []connect.Record) (n int, err error) {
	if t.settings.isOff() { // it was planned before checkpoints were turned off
		<-ctx.Done()
		return 0, ctx.Err()
	}
	for len(t.queue) == 0 {
		if ctx.Err() != nil || !signal.Sleep(ctx, t.untilNextRound()) {
			return 0, ctx.Err()
		}
		if err := t.round(ctx); ctx.Err() != nil {
			return 0, ctx.Err()
		} else if err != nil {
			return 0, err
		}
	}
	for size := 0; n < min(len(dst), len(t.queue)) && size < pollBytes; n++ {
		dst[n] = t.queue[n]
		size += len(dst[n].Key.Raw) + len(dst[n].Value.Raw)
	}
	if t.queue = t.queue[n:]; len(t.queue) == 0 {
		t.queue = nil
	}
	return n, nil
}

func (t *checkpointTask) untilNextRound() time.Duration {
	wait := t.remaining(t.lastEmit, t.settings.emitEvery)
	if t.settings.syncEvery > 0 {
		wait = min(wait, t.remaining(t.lastSync, t.settings.syncEvery))
	}
	return wait
}

func (t *checkpointTask) remaining(last time.Time, period time.Duration) time.Duration {
	if last.IsZero() {
		return 0
	}
	if t.starting {
		period = min(period, startingInterval)
	}
	return max(period-time.Since(last), 0)
}

// round translates the groups once, for whichever of its two jobs are due.
func (t *checkpointTask) round(ctx context.Context) error {
	if err := t.load(ctx); err != nil {
		return err
	}
	s, began := t.settings, time.Now()
	emit, commit := t.remaining(t.lastEmit, s.emitEvery) == 0, s.syncEvery > 0 && t.remaining(t.lastSync, s.syncEvery) == 0
	var found []groups.Group
	if err := s.withinTimeout(ctx, func(ctx context.Context) (err error) {
		found, err = t.flow.groups.Translate(ctx, t.assigned)
		return err
	}); err != nil {
		return err
	}
	if commit {
		err := s.withinTimeout(ctx, func(ctx context.Context) error { return t.flow.groups.Commit(ctx, found, false) })
		if ctx.Err() != nil {
			return ctx.Err()
		}
		notice := ""
		if t.lastSync = began; err != nil { // checkpoints go on
			notice = fmt.Sprintf("Group offsets cannot be synced: %v", err)
		}
		t.env.Notice("group sync", notice)
	}
	if commit || s.syncEvery == 0 { // or a failed commit's notice would come and go
		t.starting = !t.flow.groups.Report(found, t.env.Notice)
	}
	if emit {
		t.lastEmit = began
		return t.resetOutlived(ctx, t.enqueue(found))
	}
	return nil
}

// resetOutlived overwrites checkpoints of deleted topics with offset 0, which cannot
// skip. A tombstone would make Java's RemoteClusterUtils throw.
func (t *checkpointTask) resetOutlived(ctx context.Context, idle []groups.Checkpoint) error {
	return t.settings.withinTimeout(ctx, func(ctx context.Context) error {
		outlived, err := t.flow.groups.Outlived(ctx, idle)
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, c := range outlived {
			tracked := t.tracked[groups.KeyOf(c.Checkpoint)]
			tracked.Upstream, tracked.Downstream, tracked.Metadata = 0, 0, ""
			t.queue = append(t.queue, t.record(tracked, time.Now()))
		}
		return err
	})
}

// load reads earlier checkpoints, Java's too, so that none is repeated or lowered.
func (t *checkpointTask) load(ctx context.Context) error {
	if t.loaded {
		return nil
	}
	earlier, err := groups.ReadCheckpoints(ctx, t.flow.target, t.settings.topic.name, func(group string) (bool, error) {
		_, assigned := slices.BinarySearch(t.assigned, group)
		return assigned, nil
	})
	if errors.Is(err, kafka.ErrDenied) {
		t.env.Notice("earlier checkpoints", fmt.Sprintf("A checkpoint may go back after a restart, since %v", err))
	} else if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, checkpoint := range earlier {
		t.tracked[key] = &trackedCheckpoint{Checkpoint: checkpoint}
	}
	t.loaded = true
	return nil
}

// enqueue queues the checkpoints that are due. It returns those that no offset on
// the source keeps up to date, and that could outlive their topic.
func (t *checkpointTask) enqueue(found []groups.Group) (idle []groups.Checkpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, seen, failed := time.Now(), make(map[groups.CheckpointKey]bool, len(t.tracked)), map[string]bool{}
	translated := make(map[groups.CheckpointKey]bool, len(t.tracked))
	for _, g := range found {
		failed[g.Name] = g.Err != nil
		for _, p := range g.Partitions {
			key := groups.CheckpointKey{Group: g.Name, Target: p.Target}
			if seen[key] = true; p.Offset == groups.None {
				continue
			}
			translated[key] = true
			next := groups.Checkpoint{TopicID: p.TargetID, Checkpoint: mm2.Checkpoint{
				Group: g.Name, Topic: p.Target.Topic, Partition: p.Target.Partition,
				Upstream: p.SourceOffset, Downstream: p.Offset, Metadata: p.Metadata,
			}}
			switch last := t.tracked[key]; {
			case last == nil:
				t.tracked[key] = &trackedCheckpoint{Checkpoint: next}
			case replaces(next, last.Checkpoint, p.Limit):
				last.Checkpoint = next
			case last.TopicID == "" && next.TopicID != "": // Java's, which still holds
				last.TopicID = next.TopicID
			case !last.unwritten:
				continue
			}
			t.queue = append(t.queue, t.record(t.tracked[key], now))
		}
	}
	for key, c := range t.tracked {
		gone := !seen[key] && !failed[key.Group]
		if gone {
			c.latency = latency{}
		}
		switch {
		case translated[key]:
		case c.CanOutlive():
			idle = append(idle, c.Checkpoint)
		case c.unwritten:
			t.queue = append(t.queue, t.record(c, now))
		case gone:
			delete(t.tracked, key)
		}
	}
	return idle
}

// replaces lets a checkpoint go back only if the group did, or if the last one would
// now skip records, as after the target's topic was made anew.
func replaces(next, last groups.Checkpoint, limit int64) bool {
	if last.TopicID != "" && next.TopicID != "" && last.TopicID != next.TopicID {
		return true
	}
	return next.Checkpoint != last.Checkpoint && (next.Downstream >= last.Downstream || next.Upstream < last.Upstream || last.Downstream > limit)
}

func (t *checkpointTask) record(c *trackedCheckpoint, now time.Time) connect.Record {
	if c.unwritten = false; c.partition == nil {
		c.partition = unusedOffsetIn(checkpointPartition(groups.KeyOf(c.Checkpoint.Checkpoint)))
	}
	record := t.settings.topic.record(c.Key(), c.Value(), now, c.partition)
	if name, value := c.Header(); value != nil {
		record.Headers = []connect.Header{{Name: name, Value: connect.Data{Schema: requiredBytes, Raw: value}}}
	}
	record.Token = &sentCheckpoint{c, now}
	return record
}

// checkpointPartition has its fields in the order in which Java stores them.
func checkpointPartition(key groups.CheckpointKey) connect.Fields {
	return connect.Fields{
		{Name: "partition", Value: int64(key.Target.Partition)}, {Name: "topic", Value: key.Target.Topic}, {Name: "group", Value: key.Group},
	}
}

func (t *checkpointTask) Settle(outcomes []connect.Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for _, outcome := range outcomes {
		sent := outcome.Token.(*sentCheckpoint)
		if sent.tracked.unwritten = !outcome.Result.Done(); outcome.Result == connect.Written {
			sent.tracked.latency.observe(now.Sub(sent.at), now)
		}
	}
}

func (t *checkpointTask) Close(context.Context) error {
	t.flow.close()
	return nil
}
