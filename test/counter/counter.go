// Package counter is a source for tests. It counts upwards in several streams,
// so that a reader can tell what was lost, doubled or reordered. Its twin under
// java/ has the same class name, settings and offsets, and either can carry on
// from the other.
package counter

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// Class is the connector.class of both twins.
const Class = "io.penstock.test.CounterSourceConnector"

// Plugin returns the connector. Task i writes stream i, whose records have the
// key "i" and the values "0", "1" and so on.
func Plugin() connect.Plugin {
	return connect.Plugin{Class: Class, TaskClass: Class + "$CounterTask", New: func() connect.Source { return new(source) }}
}

type source struct {
	topic    string
	stream   int
	limit    int64
	batch    int
	interval time.Duration

	partition *connect.Partition
	next      int64
}

func (s *source) Declare(c *connect.Config) {
	c.String(&s.topic, "topic", "Where records go.").Required()
	c.Int(&s.stream, "stream", "The task's stream.")
	c.Int64(&s.limit, "limit", "Where each stream ends.").Default("1000000000")
	c.Int(&s.batch, "batch", "Records in a poll.").Default("5").AtLeast(1)
	c.Millis(&s.interval, "interval.ms", "Pause before each poll.").Default("50")
}

func (s *source) Plan(_ context.Context, _ connect.Env, maxTasks int) ([]map[string]string, error) {
	tasks := make([]map[string]string, maxTasks)
	for i := range tasks {
		tasks[i] = map[string]string{"stream": strconv.Itoa(i)}
	}
	return tasks, nil
}

func (s *source) CheckExactlyOnce() error { return nil }

func (s *source) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	s.partition = &connect.Partition{
		Key:    connect.Fields{{Name: "stream", Value: s.stream}, {Name: "topic", Value: s.topic}},
		Offset: func(p connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: p.Index}} },
	}
	stored, err := env.Offsets.Read(ctx, s.partition.Key)
	if err != nil {
		return nil, fmt.Errorf("reading the stream's offset: %w", err)
	}
	s.next, _ = stored[0].Get("next").(int64)
	return s, nil
}

func (s *source) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	due := time.After(s.interval)
	if s.next >= s.limit {
		due = nil
	}
	select {
	case <-due:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	n := int(min(int64(min(len(dst), s.batch)), s.limit-s.next))
	for i := range n {
		dst[i] = connect.Record{
			Topic: s.topic, Key: connect.Text(strconv.Itoa(s.stream)), Value: connect.Text(strconv.FormatInt(s.next, 10)),
			Position: connect.Position{Partition: s.partition, Index: s.next + 1},
		}
		s.next++
	}
	return n, nil
}

func (s *source) Settle([]connect.Outcome) {}

func (s *source) Close(context.Context) error { return nil }
