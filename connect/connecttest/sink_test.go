package connecttest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
)

// listSink appends values to a list, with one flaw.
type listSink struct {
	flaw   string
	values *[][]byte
	calls  int
}

func (*listSink) Declare(*connect.Config)                                       {}
func (s *listSink) Open(context.Context, connect.Env) (connect.SinkTask, error) { return s, nil }
func (*listSink) Close(context.Context) error                                   { return nil }

func (s *listSink) Put(ctx context.Context, records []connect.SinkRecord, done func()) error {
	if s.calls++; s.calls == 4 {
		return connect.Retriable(errors.New("busy"))
	}
	for i := range records {
		r := &records[i]
		switch {
		case s.flaw == "confirms what it drops" && ctx.Err() != nil:
		case s.flaw == "keeps the bytes":
			*s.values = append(*s.values, r.Value.Raw)
		case s.flaw == "forgets results":
			continue
		default:
			*s.values = append(*s.values, slices.Clone(r.Value.Raw))
		}
		r.Result = connect.Written
	}
	for range map[string]int{"never calls done": -1, "calls done twice": 1}[s.flaw] + 1 {
		done()
	}
	return nil
}

func TestTheSinkContractFindsEachFlaw(t *testing.T) {
	for flaw, want := range map[string]string{
		"none": "<nil>", "confirms what it drops": "not at the destination", "keeps the bytes": "not at the destination",
		"forgets results": "without a result", "never calls done": "has not returned", "calls done twice": "called twice",
	} {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			var values [][]byte
			subject := connecttest.SinkSubject{
				Plugin:    connect.Plugin{Class: "List", NewSink: func() connect.Sink { return &listSink{flaw: flaw, values: &values} }},
				Delivered: func() ([][]byte, error) { return values, nil },
			}
			if strings.HasPrefix(flaw, "never") || strings.HasPrefix(flaw, "forgets") {
				subject.Timeout = 500 * time.Millisecond
			}
			if got := fmt.Sprint(connecttest.TestSink(t.Context(), subject)); !strings.Contains(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
