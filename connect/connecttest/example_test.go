package connecttest_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
)

// journal is the outside world: a list that only grows.
type journal struct {
	mu      sync.Mutex
	entries [][]byte
	grown   chan struct{}
}

func newJournal() *journal { return &journal{grown: make(chan struct{})} }

func (j *journal) append(entries [][]byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entries...)
	close(j.grown)
	j.grown = make(chan struct{})
	return nil
}

func (j *journal) from(index int64) ([][]byte, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.entries[index:], j.grown
}

// journalSource is a replayable source, and also its only task.
type journalSource struct {
	journal   *journal
	topic     string
	partition *connect.Partition
	next      int64
}

func (s *journalSource) Declare(c *connect.Config) {
	c.String(&s.topic, "topic", "The topic to write to.").Required()
}

func (*journalSource) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	return []map[string]string{{}}, nil
}

func (s journalSource) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	s.partition = &connect.Partition{
		Key:    connect.Fields{{Name: "journal", Value: "main"}},
		Offset: func(p connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: p.Index}} },
	}
	stored, err := env.Offsets.Read(ctx, s.partition.Key)
	if err != nil {
		return nil, err
	}
	s.next, _ = stored[0].Get("next").(int64)
	return &s, nil
}

func (s *journalSource) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	entries, grown := s.journal.from(s.next)
	for ; len(entries) == 0; entries, grown = s.journal.from(s.next) {
		select {
		case <-grown:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	n := min(len(entries), len(dst))
	for i, entry := range entries[:n] {
		s.next++
		dst[i] = connect.Record{
			Topic: s.topic, Value: connect.Bytes(entry), Position: connect.Position{Partition: s.partition, Index: s.next},
		}
	}
	return n, nil
}

// Settle has nothing to do, since the worker stores the positions.
func (*journalSource) Settle([]connect.Outcome) {}

func (*journalSource) Close(context.Context) error { return nil }

func ExampleTestSource() {
	world := newJournal()
	err := connecttest.TestSource(context.Background(), connecttest.Subject{
		Plugin: connect.Plugin{
			Class: "com.example.JournalSourceConnector",
			New:   func() connect.Source { return &journalSource{journal: world} },
		},
		Config:  map[string]string{"topic": "entries"},
		Produce: world.append,
	})
	fmt.Println(err)
	// Output: <nil>
}
