package source

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

// script is a source that gives the records it is fed, and checks that the
// task keeps its side of the contract. It replays from stored offsets, or if
// leased gives back what was not done.
type script struct {
	t      *testing.T
	leased bool
	// abandoned turns the checks off, for a source that hangs.
	abandoned bool
	// perPoll limits a poll, unless it is 0.
	perPoll  int
	defaults connect.Defaults
	// hook runs first in each call, and its error is the call's.
	hook func(ctx context.Context, call string) error

	fed     signal.Change
	mu      sync.Mutex
	items   []*item
	counts  map[string]int64
	calls   []string
	current *scriptTask
	env     connect.Env
	// leastRoom is the shortest dst that a poll was given.
	leastRoom int
}

type item struct {
	record    connect.Record
	partition string
	index     int64
	outcomes  []connect.Outcome
}

type scriptTask struct {
	*script
	partitions map[string]*connect.Partition
	from       map[string]int64
	cursor     int
	returned   []*item
	unsettled  []*item
	committed  map[string]int64

	polling, paused, closed bool
}

func newScript(t *testing.T) *script { return &script{t: t, counts: map[string]int64{}} }

// numbered returns records for topic "t" whose values count up from from.
func numbered(from, to int) (records []connect.Record) {
	for _, value := range numbers(from, to) {
		records = append(records, connect.Record{Topic: "t", Value: connect.Text(value)})
	}
	return records
}

func numbers(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

func (s *script) feed(partition string, records ...connect.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		s.counts[partition] += recordsIn(&r)
		s.items = append(s.items, &item{record: r, partition: partition, index: s.counts[partition] - 1})
	}
	s.fed.Notify()
}

func (s *script) called(ctx context.Context, call string) error {
	s.mu.Lock()
	s.calls = append(s.calls, call)
	s.mu.Unlock()
	if s.hook == nil {
		return nil
	}
	return s.hook(ctx, call)
}

// callsOf returns, in order, the calls that were made of those named.
func (s *script) callsOf(names ...string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(call string) bool { return !slices.Contains(names, call) })
}

// results returns each record's latest result; one never polled has none.
func (s *script) results() (results []connect.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range s.items {
		if n := len(it.outcomes); n > 0 {
			results = append(results, it.outcomes[n-1].Result)
		}
	}
	return results
}

func (s *script) doneCount() int {
	return len(slices.DeleteFunc(s.results(), func(r connect.Result) bool { return !r.Done() }))
}

func (s *script) committedAt(partition string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return 0
	}
	return s.current.committed[partition]
}

func (s *script) checkEnded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expect(s.current == nil || s.current.closed, "the source was left open")
}

func (s *script) expect(holds bool, breach string) {
	if !holds && !s.abandoned {
		s.t.Error(breach)
	}
}

func (s *script) Defaults() connect.Defaults { return s.defaults }

func (*script) Declare(*connect.Config) {}

func (*script) Plan(context.Context, connect.Env, int) ([]map[string]string, error) { return nil, nil }

func partitionKey(name string) connect.Fields { return connect.Fields{{Name: "name", Value: name}} }

func (s *script) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	if err := s.called(ctx, "Open"); err != nil {
		return nil, err
	}
	task := &scriptTask{script: s, partitions: map[string]*connect.Partition{}, from: map[string]int64{}, committed: map[string]int64{}}
	for _, name := range []string{"a", "b"} {
		stored, err := env.Offsets.Read(ctx, partitionKey(name))
		if err != nil {
			return nil, err
		}
		task.from[name] = stored[0].Get("next").(int64)
		task.partitions[name] = &connect.Partition{
			Key: partitionKey(name), Informational: s.leased,
			Offset: func(p connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: p.Index + 1}} },
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expect(s.current == nil || s.current.closed, "Open came before the last task's Close")
	s.current, s.env = task, env
	return task, nil
}

func (s *scriptTask) Poll(ctx context.Context, dst []connect.Record) (n int, err error) {
	s.mu.Lock()
	s.expect(!s.polling && !s.paused && !s.closed, "Poll while polling, paused or closed")
	s.polling = true
	if s.leastRoom == 0 || len(dst) < s.leastRoom {
		s.leastRoom = len(dst)
	}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.polling = false
	}()
	if err := s.called(ctx, "Poll"); err != nil {
		return 0, err
	}
	if s.perPoll > 0 {
		dst = dst[:min(len(dst), s.perPoll)]
	}
	err = s.fed.Await(ctx, func() bool { n = s.fill(dst); return n > 0 })
	return n, err
}

func (s *scriptTask) fill(dst []connect.Record) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; n < len(dst) && !s.closed; n++ {
		it := s.nextItem()
		if it == nil {
			break
		}
		dst[n] = it.record
		dst[n].Token, dst[n].Position = it, connect.Position{Partition: s.partitions[it.partition], Index: it.index}
		s.unsettled = append(s.unsettled, it)
	}
	return n
}

func (s *scriptTask) nextItem() *item {
	if len(s.returned) > 0 {
		it := s.returned[0]
		s.returned = s.returned[1:]
		return it
	}
	for s.cursor < len(s.items) {
		it := s.items[s.cursor]
		s.cursor++
		acked := slices.ContainsFunc(it.outcomes, func(o connect.Outcome) bool { return o.Result.Done() })
		if s.leased && !acked || !s.leased && it.index >= s.from[it.partition] {
			return it
		}
	}
	return nil
}

func (s *scriptTask) Settle(outcomes []connect.Outcome) {
	s.mu.Lock()
	s.expect(!s.closed, "Settle after Close")
	for _, o := range outcomes {
		if len(s.unsettled) == 0 || o.Token != s.unsettled[0] {
			s.t.Error("a record was settled twice or out of order")
			break
		}
		s.expect(o.Result.Done() || o.Err != nil, "an undelivered record came without a cause")
		it := s.unsettled[0]
		s.unsettled, it.outcomes = s.unsettled[1:], append(it.outcomes, o)
		if s.leased && !o.Result.Done() {
			s.returned = append(s.returned, it)
		}
	}
	s.mu.Unlock()
	s.fed.Notify()
	_ = s.called(context.Background(), "Settle")
}

func (s *scriptTask) Pause()  { s.setPaused("Pause", true) }
func (s *scriptTask) Resume() { s.setPaused("Resume", false) }

func (s *scriptTask) setPaused(call string, paused bool) {
	s.mu.Lock()
	s.expect(!s.polling && !s.closed && s.paused != paused, call+" out of turn")
	s.paused = paused
	s.mu.Unlock()
	_ = s.called(context.Background(), call)
}

func (s *scriptTask) Committed(ctx context.Context, positions []connect.Position) {
	_ = s.called(ctx, "Committed")
	for _, p := range positions {
		stored, _ := s.env.Offsets.Read(ctx, p.Partition.Key)
		s.mu.Lock()
		s.expect(!s.closed, "Committed after Close")
		s.expect(s.leased || stored[0].Get("next").(int64) > p.Index, "Committed before the offset was stored")
		s.committed[p.Partition.Key.Get("name").(string)] = p.Index + 1
		s.mu.Unlock()
	}
}

func (s *scriptTask) PrepareTopic(ctx context.Context, polled, final string) error {
	s.mu.Lock()
	s.expect(!s.polling && !s.closed, "PrepareTopic while polling or closed")
	s.mu.Unlock()
	return s.called(ctx, "PrepareTopic "+polled+" "+final)
}

func (s *scriptTask) Measure(report func(*connect.Metric, float64, ...string)) {
	_ = s.called(context.Background(), "Measure")
	report(&connect.Metric{Name: "m"}, 1)
}

func (s *scriptTask) Close(ctx context.Context) error {
	s.mu.Lock()
	s.expect(!s.closed, "Close twice")
	s.expect(len(s.unsettled) == 0, "Close with records unsettled")
	s.closed = true
	s.mu.Unlock()
	return s.called(ctx, "Close")
}

func (s *script) sawUnknown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.items, func(it *item) bool {
		return slices.ContainsFunc(it.outcomes, func(o connect.Outcome) bool { return o.Result == connect.Unknown })
	})
}
