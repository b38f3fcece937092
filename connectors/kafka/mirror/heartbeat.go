package mirror

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Heartbeat returns MirrorMaker 2's MirrorHeartbeatConnector, which writes the
// time to the topic "heartbeats" on the target. It never asks the source.
func Heartbeat() connect.Plugin {
	return connect.Plugin{
		Class:     javaPackage + "MirrorHeartbeatConnector",
		TaskClass: javaPackage + "MirrorHeartbeatTask",
		New:       func() connect.Source { return new(heartbeatSource) },
	}
}

type heartbeatSource struct {
	source, target string // aliases
	interval       time.Duration
	topic          internalTopic
}

func (s *heartbeatSource) Declare(c *connect.Config) {
	fits := func(alias string) error {
		if len(alias) > mm2.MaxString {
			return fmt.Errorf("use at most %d bytes", mm2.MaxString)
		}
		return nil
	}
	c.String(&s.source, sourcePrefix+"alias", "The source cluster's name, which is in each heartbeat's key.").Important().Default("source").Validate(fits)
	c.String(&s.target, targetPrefix+"alias", "The target cluster's name, which is in each heartbeat's key.").Important().Default("target").Validate(fits)
	declareInterval(c, &s.interval, "emit.heartbeats", "write a heartbeat", "true", "1")
	s.topic.name = mm2.HeartbeatsTopic
	s.topic.declare(c, "heartbeats")
	acceptClientKeys(c, sourcePrefix, "consumer.", "source.consumer.", "source.producer.", "source.admin.", "target.consumer.", "target.producer.")
	acceptOtherClassesKeys(c)
}

func (s *heartbeatSource) Defaults() connect.Defaults { return connect.Defaults{OwnConverters: true} }

func (s *heartbeatSource) Shapes() []connect.Shape { return rawShapes() }

func (s *heartbeatSource) CheckExactlyOnce() error { return nil }

func (s *heartbeatSource) AlterOffsets(_ context.Context, _ connect.Env, changes []connect.OffsetChange) error {
	return checkUnusedOffsets(changes, heartbeatPartition(s.source, s.target))
}

// Plan ignores the key "enabled", as Java does: that is about copying.
func (s *heartbeatSource) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	if s.interval == 0 {
		return nil, nil
	}
	return []map[string]string{{}}, nil
}

func (s *heartbeatSource) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	if err := s.topic.create(ctx, env); err != nil {
		return nil, err
	}
	return &heartbeatTask{settings: s, partition: unusedOffsetIn(heartbeatPartition(s.source, s.target))}, nil
}

func heartbeatPartition(source, target string) connect.Fields {
	return connect.Fields{{Name: "sourceClusterAlias", Value: source}, {Name: "targetClusterAlias", Value: target}}
}

type heartbeatTask struct {
	settings  *heartbeatSource
	partition *connect.Partition
	last      time.Time
}

func (t *heartbeatTask) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	s := t.settings
	if s.interval == 0 { // a task that was planned before heartbeats were turned off
		<-ctx.Done()
	}
	if ctx.Err() != nil || !t.last.IsZero() && !signal.Sleep(ctx, s.interval-time.Since(t.last)) {
		return 0, ctx.Err()
	}
	t.last = time.Now()
	beat := mm2.Heartbeat{Source: s.source, Target: s.target, UnixMilli: t.last.UnixMilli()}
	dst[0] = s.topic.record(beat.Key(), beat.Value(), t.last, t.partition)
	return 1, nil
}

// Settle has nothing to do: the next heartbeat replaces one that was not written.
func (t *heartbeatTask) Settle([]connect.Outcome) {}

func (t *heartbeatTask) Close(context.Context) error { return nil }
