package connecttest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
)

type pollFunc func(s *journalSource, ctx context.Context, dst []connect.Record) (int, error)

// flawed is the example's source with another Poll.
type flawed struct {
	*journalSource
	poll pollFunc
}

func (f flawed) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	task, err := f.journalSource.Open(ctx, env)
	return flawed{task.(*journalSource), f.poll}, err
}

func (f flawed) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	return f.poll(f.journalSource, ctx, dst)
}

func spoiling(spoil func(s *journalSource, r *connect.Record)) pollFunc {
	return func(s *journalSource, ctx context.Context, dst []connect.Record) (int, error) {
		n, err := s.Poll(ctx, dst)
		for i := range n {
			spoil(s, &dst[i])
		}
		return n, err
	}
}

func TestBreachesAreFound(t *testing.T) {
	over := make(chan struct{})
	t.Cleanup(func() { close(over) })
	shared := make([]byte, 0, 64)
	for want, poll := range map[string]pollFunc{
		"either records or an error": func(*journalSource, context.Context, []connect.Record) (int, error) { return 0, nil },
		"panic: boom":                func(*journalSource, context.Context, []connect.Record) (int, error) { panic("boom") },
		"has not returned": func(*journalSource, context.Context, []connect.Record) (int, error) {
			<-over
			return 0, errors.New("too late")
		},
		"assign whole elements": func(s *journalSource, ctx context.Context, dst []connect.Record) (int, error) {
			old := dst[0].Token
			n, err := s.Poll(ctx, dst)
			dst[0].Token = old
			return n, err
		},
		"settled as Unsent: these values were lost": spoiling(func(s *journalSource, r *connect.Record) { r.Position.Index = s.next }),
		"came again":     spoiling(func(_ *journalSource, r *connect.Record) { r.Position.Index-- }),
		"two pointers":   spoiling(func(s *journalSource, r *connect.Record) { r.Position.Partition = new(*s.partition) }),
		"share a buffer": spoiling(func(_ *journalSource, r *connect.Record) { r.Value.Raw = append(shared, r.Value.Raw...) }),
		"is a []int":     spoiling(func(s *journalSource, _ *connect.Record) { s.partition.Key[0].Value = []int{1} }),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			world, patience := newJournal(), time.Minute
			if strings.Contains(want, "lost") || strings.Contains(want, "not returned") {
				patience = 2 * time.Second // these wait it out
			}
			err := connecttest.TestSource(t.Context(), connecttest.Subject{
				Plugin: connect.Plugin{Class: "Flawed", New: func() connect.Source { return flawed{&journalSource{journal: world}, poll} }},
				Config: map[string]string{"topic": "t"}, Produce: world.append, Patience: patience,
			})
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
