package offsetmap

import (
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var orders = ID{Connector: "c", Topic: "o", Partition: 3, TargetTopic: "A.o"}

// run is one task's run on one partition.
type run struct {
	*Partition
	t     testing.TB
	topic *mapTopic
}

func begin(t testing.TB, topic *mapTopic, config Config, id ID, start Start) run {
	t.Helper()
	config.Owner = uint64(len(*topic) + 1)
	w := NewWriter(config, []ID{id})
	*topic = append(*topic, w.Claim()...)
	p, err := w.Begin(topic.read(), id, start)
	if err != nil {
		t.Fatal(err)
	}
	return run{p, t, topic}
}

func (r run) tryFlush() error {
	*r.topic = append(*r.topic, r.writer.Flush()...)
	if r.writer.config.Transactional {
		return r.writer.Confirm(nil)
	}
	return r.writer.Confirm(r.topic.read())
}

func (r run) flush() {
	r.t.Helper()
	if err := r.tryFlush(); err != nil {
		r.t.Fatal(err)
	}
}

func expect(t *testing.T, c *Chain, logs Logs, g, offset int64, quality Quality, reason string) Translation {
	t.Helper()
	got := c.Translate(g, logs)
	if got.Offset != offset || got.Quality != quality || !strings.Contains(got.Reason, reason) {
		t.Errorf("T(%d) = %+v, want %d, %v, %q", g, got, offset, quality, reason)
	}
	return got
}

func TestTranslate(t *testing.T) {
	var topic mapTopic
	r := begin(t, &topic, Config{Transactional: true}, orders, Start{Next: 100, TargetEnd: 40, SourceID: "s", TargetID: "t"})
	r.Copied(100, 40, 10)
	r.Copied(115, 51, 5)
	r.Advance(121)
	r.flush()
	r = begin(t, &topic, Config{Transactional: true}, orders, Start{Next: 150, TargetEnd: 80})
	r.Copied(150, 80, 10)
	r.Copied(160, -1, 10)
	r.Copied(170, 100, 10)
	r.Advance(181)
	r.flush()
	c, logs := topic.read().Chain(orders), Logs{SourceID: "s", TargetID: "t", SourceEnd: 200, TargetEnd: 111}
	expect(t, c, logs, 99, 0, Inexact, "begins at source offset 100")
	expect(t, c, logs, 100, 40, Exact, "")
	expect(t, c, logs, 109, 49, Exact, "")
	expect(t, c, logs, 110, 51, Exact, "")
	if got := expect(t, c, logs, 130, 56, Inexact, "121 to 149 were passed"); got.Limit != 80 {
		t.Errorf("the limit in a hole is %d, want 80", got.Limit)
	}
	expect(t, c, logs, 150, 80, Exact, "")
	expect(t, c, logs, 165, 90, Inexact, "did not say")
	expect(t, c, logs, 181, 110, Exact, "")
	expect(t, c, logs, 182, 110, NotYet, "up to source offset 181")
	expect(t, c, logs, 201, 110, Inexact, "past the source partition's end")

	with := func(change func(*Logs)) Logs {
		changed := logs
		change(&changed)
		return changed
	}
	expect(t, c, with(func(l *Logs) { l.SourceStart = 105 }), 7, 45, Exact, "")
	expect(t, c, with(func(l *Logs) { l.SourceStart = 105 }), 102, 42, Exact, "")
	expect(t, c, with(func(l *Logs) { l.SourceStart, l.SourceEnd, l.SourceID = -1, -1, "" }), 102, 42, Exact, "")
	expect(t, c, with(func(l *Logs) { l.TargetStart = 45 }), 102, 45, Inexact, "deleted its offsets below 45")
	expect(t, c, with(func(l *Logs) { l.TargetStart, l.SourceEnd = 111, 181 }), 181, 111, Exact, "")
	expect(t, c, with(func(l *Logs) { l.TargetEnd = 109 }), 102, -1, Inexact, "truncated")
	expect(t, c, with(func(l *Logs) { l.SourceID = "new" }), 102, -1, Inexact, "source topic was deleted")
	expect(t, c, with(func(l *Logs) { l.TargetID = "new" }), 102, -1, Inexact, "target topic was deleted")
	expect(t, (*Map)(nil).Chain(orders), logs, 102, -1, Inexact, "nothing on this partition")
}

func TestAPartitionWithNothingToCopyIsExact(t *testing.T) {
	for _, start := range []Start{{}, {Next: 1000, TargetEnd: 700}} {
		var topic mapTopic
		begin(t, &topic, Config{}, orders, start).flush()
		expect(t, topic.read().Chain(orders), Logs{SourceEnd: start.Next, TargetEnd: start.TargetEnd}, start.Next, start.TargetEnd, Exact, "")
	}
}

func TestARestartPassesNothingThatWasWrittenSince(t *testing.T) {
	for _, config := range []Config{{}, {Transactional: true}} {
		for _, copied := range []int64{0, 1000} {
			var topic mapTopic
			r := begin(t, &topic, config, orders, Start{})
			r.Copied(0, 0, copied)
			r.Advance(copied + 1)
			r.flush()
			for _, stored := range []int64{copied + 1, copied} {
				begin(t, &topic, config, orders, Start{Next: stored, TargetEnd: copied + 500}).flush()
				logs := Logs{SourceEnd: copied + 50, TargetEnd: copied + 500}
				expect(t, topic.read().Chain(orders), logs, stored, copied, Exact, "")
				expect(t, topic.read().Chain(orders), logs, copied+50, copied, NotYet, "")
			}
		}
	}
}

func TestOnlyAChainThatNeedsNoChangeEndsAtAStart(t *testing.T) {
	renamed := orders
	renamed.Connector = "d"
	at := Start{Next: 10, TargetEnd: 10, SourceID: "s", TargetID: "t"}
	for name, test := range map[string]struct {
		then  func(r run)
		start Start
		want  bool
	}{
		"as it was left":          {start: at, want: true},
		"others wrote the target": {start: Start{10, 50, "s", "t"}, want: true},
		"an earlier offset":       {start: Start{9, 10, "s", "t"}},
		"a later offset":          {start: Start{11, 11, "s", "t"}},
		"a truncated target":      {start: Start{10, 9, "s", "t"}},
		"a new source topic":      {start: Start{10, 10, "new", "t"}},
		"a new target topic":      {start: Start{10, 10, "s", "new"}},
		"void":                    {start: at, then: func(r run) { r.Void() }},
		"an unplaced write":       {start: Start{11, 11, "s", "t"}, then: func(r run) { r.Copied(10, -1, 1) }},
		"being copied again": {start: Start{7, 12, "s", "t"}, then: func(r run) {
			again := begin(t, r.topic, Config{}, orders, Start{5, 10, "s", "t"})
			again.Copied(5, 10, 2)
			again.flush()
		}},
		"a claim with no snapshot": {start: at, then: func(r run) { begin(t, r.topic, Config{}, orders, at) }},
		"another connector's is newer": {start: at, then: func(r run) {
			begin(t, r.topic, Config{}, renamed, Start{0, 10, "s", "t"}).flush()
		}},
	} {
		var topic mapTopic
		r := begin(t, &topic, Config{}, orders, Start{SourceID: "s", TargetID: "t"})
		r.Copied(0, 0, 10)
		if r.flush(); test.then != nil {
			test.then(r)
			topic = append(topic, r.writer.Flush()...)
		}
		if got := topic.read().EndsAt(orders, test.start); got != test.want {
			t.Errorf("%s: EndsAt = %v", name, got)
		}
	}
	if (mapTopic{}).read().EndsAt(orders, Start{}) {
		t.Error("an empty map ends at a start")
	}
}

func TestAGroupLandsOnTheCopyMadeAfterACrash(t *testing.T) {
	var topic mapTopic
	r := begin(t, &topic, Config{}, orders, Start{})
	r.Copied(0, 0, 100)
	r.flush()
	r = begin(t, &topic, Config{}, orders, Start{Next: 100, TargetEnd: 150})
	r.Copied(100, 150, 60)
	r.flush()
	c, logs := topic.read().Chain(orders), Logs{SourceEnd: 160, TargetEnd: 210}
	if after, before := expect(t, c, logs, 120, 170, Exact, ""), expect(t, c, logs, 90, 90, Exact, ""); after.Doubled != 0 || before.Doubled != 50 {
		t.Errorf("%d and %d records are doubled, want 0 and 50", after.Doubled, before.Doubled)
	}
}

func TestAZombiesCopiesDoNotCount(t *testing.T) {
	var topic mapTopic
	zombie := begin(t, &topic, Config{}, orders, Start{})
	zombie.Copied(0, 0, 10)
	zombie.flush()
	begin(t, &topic, Config{}, orders, Start{Next: 10, TargetEnd: 10}).Copied(10, 10, 50)
	zombie.Copied(10, 60, 5)
	for range 2 {
		if err := zombie.tryFlush(); !errors.Is(err, ErrFenced) {
			t.Fatalf("the zombie's flush gave %v", err)
		}
	}
	topic.compact(func() bool { return true })
	expect(t, topic.read().Chain(orders), Logs{SourceEnd: 60, TargetEnd: 65}, 12, 10, NotYet, "")
}

// The first task stores offset 100 after the second has begun at 50.
func TestAnOffsetThatIsStoredLateSkipsNothing(t *testing.T) {
	var topic mapTopic
	r := begin(t, &topic, Config{}, orders, Start{})
	r.Copied(0, 0, 100)
	r.flush()
	r = begin(t, &topic, Config{}, orders, Start{Next: 50, TargetEnd: 100})
	r.Copied(50, 100, 10)
	r.flush()
	logs := Logs{SourceEnd: 100, TargetEnd: 150}
	expect(t, topic.read().Chain(orders), logs, 55, 50, NotYet, "50 to 99 are being copied again")

	abandoned := slices.Clone(topic)
	begin(t, &abandoned, Config{}, orders, Start{Next: 100, TargetEnd: 110}).flush()
	expect(t, abandoned.read().Chain(orders), logs, 55, 50, Inexact, "50 to 99")

	r.Copied(60, 110, 40)
	r.flush()
	expect(t, topic.read().Chain(orders), logs, 55, 105, Exact, "")
}

func TestATruncatedTargetStartsTheChainAfresh(t *testing.T) {
	var topic mapTopic
	r := begin(t, &topic, Config{}, orders, Start{})
	r.Copied(0, 0, 100)
	r.Copied(100, 80, 30)
	r.flush()
	logs := Logs{SourceEnd: 130, TargetEnd: 110}
	expect(t, topic.read().Chain(orders), logs, 90, 0, Inexact, "begins at source offset 100")
	expect(t, topic.read().Chain(orders), logs, 101, 81, Exact, "")

	begin(t, &topic, Config{}, orders, Start{Next: 130, TargetEnd: 105}).flush()
	expect(t, topic.read().Chain(orders), logs, 128, 0, Inexact, "begins at source offset 130")
}

func TestConnectorsDoNotFenceEachOther(t *testing.T) {
	var topic mapTopic
	elsewhere, renamed := orders, orders
	elsewhere.Connector, elsewhere.TargetTopic, renamed.Connector = "d", "backup", "e"
	var runs []run
	for _, id := range []ID{orders, elsewhere, renamed} {
		runs = append(runs, begin(t, &topic, Config{}, id, Start{}))
	}
	for i, r := range runs {
		r.Copied(0, int64(i*10), 5)
		r.flush()
	}
	m, logs := topic.read(), Logs{SourceEnd: 5, TargetEnd: 100}
	expect(t, m.Chain(orders), logs, 1, 1, Exact, "")
	expect(t, m.Chain(ID{Topic: "o", Partition: 3, TargetTopic: "backup"}), logs, 1, 11, Exact, "")
	expect(t, m.Chain(ID{Topic: "o", Partition: 3, TargetTopic: "A.o"}), logs, 1, 21, Exact, "")
}

func TestAMovedRecordVoidsItsWholeTopic(t *testing.T) {
	var topic mapTopic
	sibling, other := orders, orders
	sibling.Partition, other.Topic = 4, "p"
	for _, id := range []ID{orders, sibling, other} {
		r := begin(t, &topic, Config{}, id, Start{})
		if r.Copied(0, 0, 5); id == orders {
			r.Void()
		}
		r.flush()
	}
	begin(t, &topic, Config{}, orders, Start{Next: 5, TargetEnd: 5}).flush()
	logs := Logs{SourceEnd: 5, TargetEnd: 5}
	expect(t, topic.read().Chain(orders), logs, 1, -1, Inexact, "a transform moved records")
	expect(t, topic.read().Chain(sibling), logs, 1, -1, Inexact, "a transform moved records")
	expect(t, topic.read().Chain(other), logs, 1, 1, Exact, "")

	begin(t, &topic, Config{}, orders, Start{TargetEnd: 5}).flush()
	expect(t, topic.read().Chain(sibling), logs, 1, 1, Exact, "")
}

func TestTheTopicAndMemoryStayBounded(t *testing.T) {
	const partitions, transactions, budget = 50, 1500, 32 << 10
	ids := make([]ID, partitions)
	for i := range ids {
		ids[i] = ID{Connector: "MirrorSourceConnector", Topic: "orders", Partition: int32(i), TargetTopic: "A.orders"}
	}
	w := NewWriter(Config{Transactional: true, MaxBytes: budget}, ids)
	for _, id := range ids {
		if _, err := w.Begin(nil, id, Start{}); err != nil {
			t.Fatal(err)
		}
	}
	m, live, written := NewMap(nil), map[string]int{}, 0
	for n := range int64(transactions) {
		for _, p := range w.partitions {
			p.Copied(n*3, n*4, 3)
		}
		for _, r := range w.Flush() {
			m.Apply(0, r)
			live[string(r.Key)] = len(r.Key) + len(r.Value)
			written += len(r.Key) + len(r.Value)
		}
		if err := w.Confirm(nil); err != nil || w.size > budget {
			t.Fatalf("the spans take %d bytes: %v", w.size, err)
		}
	}
	kept := 0
	for _, size := range live {
		kept += size
	}
	if perFlush := written / partitions / transactions; kept > 4*budget || perFlush > 160 {
		t.Errorf("compaction leaves %d bytes, and a flush writes %d for a partition", kept, perFlush)
	}
	c, logs := m.Chain(ids[7]), Logs{SourceEnd: transactions * 3, TargetEnd: transactions * 4}
	for g := range int64(transactions * 3) {
		got, want := c.Translate(g, logs), g/3*4+g%3
		if got.Offset > want || got.Offset < want-400 || g > transactions*3-300 && got.Quality != Exact {
			t.Fatalf("T(%d) = %+v, and the copy is at %d", g, got, want)
		}
	}
}

func TestASnapshotFitsInARecord(t *testing.T) {
	var topic mapTopic
	r := begin(t, &topic, Config{}, orders, Start{})
	const records = 400_000
	for n := range int64(records) { // a compacted source
		r.Copied(n*2, n, 1)
	}
	r.flush()
	if size := len(topic[len(topic)-1].Value); size > maxChainBytes+100 {
		t.Errorf("the snapshot has %d bytes", size)
	}
	c, logs := topic.read().Chain(orders), Logs{SourceEnd: records * 2, TargetEnd: records}
	expect(t, c, logs, 2*(records-90_000), records-90_000, Exact, "")
	expect(t, c, logs, 1, 0, Inexact, "offset.map.max.bytes")
}

func TestThinningMeetsAnyLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		var c Chain
		some := func() int64 { return random.Int64N(1 << random.IntN(54)) }
		for range 1 + random.IntN(100) {
			from := c.next.source + some()
			c.push(Span{From: from, To: from + 1 + some(), Target: c.next.target + some(), Kind: Kind(random.IntN(2))})
			c.next = c.last.end()
		}
		whole, limit := c.clone(), leastChainBytes+random.IntN(200)
		if c.thin(limit); len(c.encoded) > limit {
			t.Fatalf("%d bytes are left of %d", len(c.encoded), limit)
		}
		for s := range whole.Spans() {
			if got := c.find(s.From).offset; got > s.Target {
				t.Fatalf("%+v is at %d after thinning", s, got)
			}
		}
	}
}

// sample has a claim, a snapshot and a segment.
func sample(t testing.TB) mapTopic {
	var topic mapTopic
	r := begin(t, &topic, Config{}, orders, Start{Next: 5, TargetEnd: 2, SourceID: "s", TargetID: "t"})
	for n := range int64(20) {
		r.Copied(5+n*3, 2+n*2, 2)
	}
	r.flush()
	r.Copied(300, -1, 4)
	r.flush()
	return topic
}

// A reader may pass a segment just after compaction has removed it.
func TestASegmentCountsOnlyAfterTheOneBefore(t *testing.T) {
	var topic mapTopic
	r := begin(t, &topic, Config{}, orders, Start{})
	for n := range int64(103) {
		if r.Copied(n*2, n, 1); n >= 100 {
			r.flush()
		}
	}
	logs := Logs{SourceEnd: 205, TargetEnd: 103}
	topic = append(topic, topic[1], topic[2]) // retries that arrive late
	expect(t, topic.read().Chain(orders), logs, 204, 102, Exact, "")
	topic = slices.Delete(topic[:4], 2, 3)
	expect(t, topic.read().Chain(orders), logs, 204, 101, NotYet, "up to source offset 201")
}

// What was stored must go on reading the same.
func TestVersion1Bytes(t *testing.T) {
	const key = "01" + "0163" + "016f" + "03" + "03412e6f" + "0000000000000001"
	want := []string{
		key + "0000", "01",
		key + "0001", "01" + "01" + "402a" + "02" + "0173" + "0174" + "05" + "4402" + strings.Repeat("0c02", 19),
		key + "0003", "01" + "02" + "b0022a" + "03" + "0c02" + "1eec0104",
	}
	var got []string
	for _, r := range sample(t) {
		got = append(got, hex.EncodeToString(r.Key), hex.EncodeToString(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWhatCannotBeReadIsReported(t *testing.T) {
	logs := Logs{SourceEnd: 400, TargetEnd: 400}
	for name, c := range map[string]struct {
		change  func(*Record)
		offset  int64
		problem string
	}{
		"a later value":   {func(r *Record) { r.Value[0] = 2 }, -1, "format version 2"},
		"a later key":     {func(r *Record) { r.Key[0] = 2 }, 2, "format version 2"},
		"a short value":   {func(r *Record) { r.Value = r.Value[:len(r.Value)-1] }, -1, "damaged"},
		"an empty value":  {func(r *Record) { r.Value = []byte{} }, -1, "damaged"},
		"no key":          {func(r *Record) { r.Key = []byte{} }, 2, "damaged"},
		"a foreign erase": {func(r *Record) { *r = Record{Key: []byte("probe")} }, 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			topic := sample(t)
			c.change(&topic[2])
			m := topic.read()
			if err := m.Problem(); (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
				t.Errorf("the problem is %v, want %q", err, c.problem)
			}
			if got := m.Chain(orders).Translate(5, logs); got.Offset != c.offset || c.offset < 0 && !strings.Contains(got.Reason, c.problem) {
				t.Errorf("T(5) = %+v, want %d", got, c.offset)
			}
			begin(t, &topic, Config{}, orders, Start{Next: 304, TargetEnd: 50}).flush()
			expect(t, topic.read().Chain(orders), logs, 304, 50, Exact, "")
		})
	}
}

func FuzzApply(f *testing.F) {
	seed := sample(f)
	f.Add(seed[2].Key, seed[1].Value, seed[2].Value, uint16(20))
	f.Fuzz(func(t *testing.T, key, snapshot, segment []byte, next uint16) {
		topic := mapTopic{seed[0], {seed[1].Key, snapshot}, {key, segment}}
		logs := Logs{SourceEnd: -1, TargetEnd: 1 << 62}
		c := topic.read().Chain(orders)
		after := point{source: c.Start()}
		for s := range c.Spans() {
			if s.From < after.source || s.Target < after.target || s.To <= s.From || s.To > c.End() {
				t.Fatalf("%+v follows %+v", s, after)
			}
			after = s.end()
		}
		c.Translate(int64(next), logs)

		// Whatever was read, a task can take it over, and what that writes reads back.
		r := begin(t, &topic, Config{}, orders, Start{Next: int64(next), TargetEnd: 1 << 40})
		r.Copied(int64(next), 1<<40, 1)
		r.flush()
	})
}

func TestARunThatGoesOnAllocatesNothing(t *testing.T) {
	r, at := begin(t, new(mapTopic), Config{}, orders, Start{SourceID: "s"}), int64(0)
	if n := testing.AllocsPerRun(100, func() {
		r.Identify("s", "")
		r.Copied(at, at, 5)
		at += 5
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCopied(b *testing.B) {
	for name, gap := range map[string]int64{"one run": 0, "a run each": 1} {
		b.Run(name, func(b *testing.B) {
			r := begin(b, new(mapTopic), Config{}, orders, Start{})
			for at := int64(0); b.Loop(); at += 100 + gap {
				r.Copied(at, at, 100)
			}
		})
	}
}

func BenchmarkTranslateInAFullChain(b *testing.B) {
	r := begin(b, new(mapTopic), Config{}, orders, Start{})
	for n := range int64(maxChainBytes / 2) {
		r.Copied(n*2, n, 1)
	}
	for b.Loop() {
		r.chain.Translate(1000, Logs{SourceEnd: -1, TargetEnd: 1 << 40})
	}
}
