package align

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// spelled makes a log with a record for each letter. "-" is an offset lost to
// trimming, "." a marker, and a capital is its small letter with another value.
func spelled(letters string) *fakeLog {
	var records []record
	for i, letter := range letters {
		if small := strings.ToLower(string(letter)); letter != '-' && letter != '.' {
			records = append(records, record{Offset: int64(i), Timestamp: int64(small[0]), Key: []byte(small), Value: []byte{byte(letter)}})
		}
	}
	return newLog(records, int64(strings.Count(letters, "-")), int64(len(letters)), 2, recordbatch.None)
}

func spell(r Result) string {
	var lines []string
	for _, f := range r.Findings {
		line := []string{"missing", "changed", "doubled", "foreign", "pending", "source expired", "target expired", "trimmed", "skipped"}[f.Kind]
		for i, span := range []Span{f.Source, f.Target} {
			if span != (Span{}) {
				line += fmt.Sprintf(" %c%d-%d", "st"[i], span.From, span.Until-1)
			}
		}
		lines = append(lines, strings.TrimSpace(line+" "+f.Differs.String()))
	}
	return strings.Join(lines, "; ")
}

func TestFindings(t *testing.T) {
	stored := func(position int64) func(*Input) { return func(in *Input) { in.Position = position } }
	mapped := func(shift int64) func(*Input) {
		return func(in *Input) { in.Locate = func(source int64) (int64, bool) { return source + shift, true } }
	}
	for _, c := range []struct {
		name, source, target, want string
		change                     func(*Input)
	}{
		{"empty", "", "", "", nil},
		{"markers", "ab.cd.", "a.bcd.", "", nil},
		{"missing", "abcdef", "abef", "missing s2-3", nil},
		{"first missing", "abc", "bc", "missing s0-0", nil},
		{"last missing", "abc", "ab", "missing s2-2", nil},
		{"last not copied yet", "abc", "ab", "pending s2-2", stored(2)},
		{"lost and not copied yet", "abcde", "ab", "missing s2-2; pending s3-4", stored(3)},
		{"missing before the last copy with no position", "abcd", "acd", "missing s1-1", stored(0)},
		{"written after the goal", "abcd", "abc", "", func(in *Input) { in.Goal, in.Position = 2, 2 }},
		{"changed", "abcde", "aBCde", "changed s1-2 t1-2 value", nil},
		{"last changed with no position", "abc", "abC", "changed s2-2 t2-2 value", stored(0)},
		{"changed among missing", "abcde", "aCe", "missing s1-1; missing s3-3; changed s2-2 t1-1 value", nil},
		{"swapped", "abcd", "acbd", "changed s1-1 t2-2 order", nil},
		{"doubled", "abc", "abbc", "doubled s1-1 t2-2", nil},
		{"old record doubled at the end", "abcd", "abcda", "doubled s0-0 t4-4", nil},
		{"replay", "abcdef", "abcdbcdef", "doubled s1-3 t4-6", nil},
		{"replay under way", "abcdef", "abcdbc", "doubled s1-2 t4-5; pending s4-5", stored(1)},
		{"foreign", "abc", "xabyzc", "foreign t0-0; foreign t3-4", nil},
		{"foreign beside pending", "abc", "abx", "foreign t2-2; pending s2-2", stored(2)},
		{"source trimmed", "--cde", "abcde", "source expired t0-1", nil},
		{"source emptied", "---", "abc", "source expired t0-2", nil},
		{"more than the source has lost", "-bc", "axbc", "foreign t1-1; source expired t0-0", nil},
		{"source trimmed and its first missing", "--cde", "abde", "missing s2-2; source expired t0-1", nil},
		{"source trimmed and its first changed", "--cde", "abCde", "changed s2-2 t2-2 value; source expired t0-1", nil},
		{"source trimmed and all replayed", "---def", "defdef", "doubled s3-5 t3-5", nil},
		{"target trimmed", "abcde", "---de", "target expired s0-0; trimmed s1-2", func(in *Input) { in.ExpiredBefore = 'b' }},
		{"more than the target has lost", "abcde", "-de", "missing s1-2; trimmed s0-0", nil},
		{"late start", "abcde", "de", "skipped s0-2", func(in *Input) { in.StartsLate = true }},
		{"late start and a trimmed copy", "abcde", "--de", "trimmed s0-2", func(in *Input) { in.StartsLate = true }},
		{"late start that the map bounds", "abcde", "de", "missing s2-2; skipped s0-1", func(in *Input) {
			in.StartsLate, in.Locate = true, func(source int64) (int64, bool) { return source - 2, source >= 2 }
		}},
		{"identical and one missing", "aaaaa", "aaaa", "missing s4-4", nil},
		{"identical and one doubled", "aaaa", "aaaaa", "doubled s0-0 t4-4", nil},
		{"identical and one changed", "aaaaaa", "aaAaaa", "changed s2-2 t2-2 value", nil},
		{"identical and trimmed", "---aaab", "aaaaaab", "source expired t0-2", nil},
		{"identical and trimmed, with a later fault", "--aaabcd", "aaaaabd", "missing s6-6; source expired t0-1", nil},
		{"identical, trimmed and behind by the map", "--aaaa", "aaaa", "pending s4-5; source expired t0-1", func(in *Input) { mapped(0)(in); stored(4)(in) }},
		{"a map does not hide a fault", "abcd", "abCd", "changed s2-2 t2-2 value", mapped(0)},
		{"a wrong map breaks no copy", "--aaaa", "aaaaaa", "source expired t0-1", mapped(1)},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := inputOf(spelled(c.source), spelled(c.target))
			if c.change != nil {
				c.change(&in)
			}
			if got := spell(compare(t, in)); got != c.want {
				t.Errorf("found %q, want %q", got, c.want)
			}
		})
	}
}

func TestAMapThatIsOffByOneIsCalledWrong(t *testing.T) {
	for shift, wrong := range map[int64]bool{-1: true, 0: false, 1: true} {
		in := inputOf(spelled("abcdef"), spelled("abcdefx")) // a producer has moved to the copy
		in.Locate = func(source int64) (int64, bool) { return source + shift, source >= 2 }
		if result := compare(t, in); result.MapWrong != wrong || result.Matched != 6 {
			t.Errorf("with a map that is off by %d: %+v", shift, result)
		}
	}
}

func TestEveryPartOfARecordIsCompared(t *testing.T) {
	type headers = []recordbatch.Header
	one, two := recordbatch.Header{Name: "one", Value: []byte{}}, recordbatch.Header{Name: "two"}
	original := record{Timestamp: 5, Key: []byte{}, Headers: headers{one, two}}
	for name, c := range map[string]struct {
		change func(*record)
		want   Parts
	}{
		"null key":          {func(r *record) { r.Key = nil }, Key},
		"empty value":       {func(r *record) { r.Value = []byte{} }, Value},
		"null header":       {func(r *record) { r.Headers = headers{{Name: "one"}, two} }, Headers},
		"renamed header":    {func(r *record) { r.Headers = headers{one, {Name: "2"}} }, Headers},
		"headers reordered": {func(r *record) { r.Headers = headers{two, one} }, Headers},
		"added header":      {func(r *record) { r.Headers = headers{one, two, two} }, Headers},
		"timestamp":         {func(r *record) { r.Timestamp++ }, Timestamp},
	} {
		changed := original
		c.change(&changed)
		in := inputOf(newLog([]record{original}, 0, 1, 1, recordbatch.None), newLog([]record{changed}, 0, 1, 1, recordbatch.None))
		if result := compare(t, in); len(result.Findings) != 1 || result.Findings[0].Differs != c.want {
			t.Errorf("%s: found %q", name, spell(result))
		}
		in.IgnoreTime = true
		if result := compare(t, in); (result.Faults() == 0) != (c.want == Timestamp) {
			t.Errorf("%s, without timestamps: found %q", name, spell(result))
		}
	}
}

func TestARecordWithNoTimestampMayGetOne(t *testing.T) {
	source, target := numbered(distinct(0, 5)), distinct(0, 5)
	for i := range source {
		source[i].Timestamp = -1
	}
	target = numbered(slices.Delete(target, 2, 3))
	in := inputOf(newLog(source, 0, 5, 5, recordbatch.None), newLog(target, 0, 4, 5, recordbatch.None))
	if got := spell(compare(t, in)); got != "missing s2-2" {
		t.Errorf("found %q", got)
	}
}

func TestEqualBatchesAreNotDecoded(t *testing.T) {
	log := func() *fakeLog {
		l := newLog(numbered(distinct(0, 20)), 0, 20, 10, recordbatch.Gzip)
		l.batches[1].Bytes[recordbatch.HeaderSize] ^= 0xff // it can no longer be decompressed
		return l
	}
	if result := compare(t, inputOf(log(), log())); result.Matched != 20 {
		t.Errorf("got %+v", result)
	}
	if _, err := Compare(inputOf(log(), newLog(numbered(distinct(0, 20)), 0, 20, 10, recordbatch.None))); err == nil {
		t.Error("the damaged batch was read without an error")
	}
}

func TestFindingsAreBoundedAndCountsAreNot(t *testing.T) {
	var everyOther []record
	for i := range 500 {
		everyOther = append(everyOther, distinct(2*i, 2*i+1)...)
	}
	result := compare(t, inputOf(newLog(numbered(distinct(0, 1000)), 0, 1000, 10, recordbatch.None), newLog(numbered(everyOther), 0, 500, 10, recordbatch.None)))
	if result.Counts[Missing] != 500 || len(result.Findings) != MaxFindings || !result.More || result.Findings[MaxFindings-1].Records != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestLongGapsAreReadOnlyAFewTimes(t *testing.T) {
	const n = 20_000
	for name, c := range map[string]struct {
		target []record
		kind   Kind
		want   int64
	}{
		"missing": {slices.Concat(distinct(0, 10), distinct(n-3, n)), Missing, n - 13},
		"replay":  {slices.Concat(distinct(0, n-5), distinct(7, n)), Doubled, n - 12},
	} {
		source, target := newLog(numbered(distinct(0, n)), 0, n, 100, recordbatch.None), newLog(numbered(c.target), 0, int64(len(c.target)), 100, recordbatch.None)
		in := inputOf(source, target)
		in.Window = 64
		result := compare(t, in)
		if len(result.Findings) != 1 || result.Counts[c.kind] != c.want {
			t.Errorf("%s: found %q", name, spell(result))
		}
		if chunks := len(source.batches) / source.perChunk; source.reads > 4*chunks {
			t.Errorf("%s: the source's %d chunks took %d reads", name, chunks, source.reads)
		}
	}
}

type failingLog struct {
	Log
	reads int
}

var errBroker = errors.New("the broker is gone")

func (l *failingLog) Read(offset int64) (Chunk, error) {
	if l.reads--; l.reads == -1 {
		return Chunk{}, errBroker
	}
	return l.Log.Read(offset)
}

func TestAnErrorOfAnyReadIsReturned(t *testing.T) {
	for _, side := range []func(*Input) *Log{func(in *Input) *Log { return &in.Source }, func(in *Input) *Log { return &in.Target }} {
		for reads := 0; ; reads++ {
			source := spelled("--aaa.aabcdefghijklmnop")
			source.cleaned = []int64{5}
			in := inputOf(source, spelled("aaaaaaaabcdbcdefIjklxmnop"))
			log := &failingLog{*side(&in), reads}
			*side(&in), in.Compacted = log, true
			if _, err := Compare(in); log.reads >= 0 {
				break
			} else if !errors.Is(err, errBroker) {
				t.Fatalf("read %d failed, and Compare returned %v", reads, err)
			}
		}
	}
}

// generatedLog makes up its records as they are read, and watches the heap meanwhile.
type generatedLog struct {
	end     int64
	at      func(offset int64) int // the number of the record there
	cleaned bool                   // compaction has touched the last chunk
	reads   int
	peak    *uint64
}

func (l *generatedLog) Read(offset int64) (Chunk, error) {
	chunk := Chunk{Next: max(offset, min(offset+1000, l.end))}
	if offset >= l.end {
		return chunk, nil
	}
	records := make([]record, chunk.Next-offset)
	for i := range records {
		n := l.at(offset + int64(i))
		text := []byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}
		records[i] = record{Offset: offset + int64(i), Timestamp: int64(n), Key: text, Value: text}
	}
	if chunk.Batches = []recordbatch.Batch{encode(records, recordbatch.None)}; l.cleaned && chunk.Next == l.end {
		chunk.Cleaned = l.end
	}
	if l.reads++; l.reads%int(l.end/2000) == 0 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		*l.peak = max(*l.peak, stats.HeapAlloc)
	}
	return chunk, nil
}

func TestMemoryDoesNotGrowWithTheLog(t *testing.T) {
	for name, c := range map[string]struct {
		at        func(offset, n int64) int64
		compacted bool
	}{
		"whole":               {at: func(offset, _ int64) int64 { return offset }},
		"every tenth changed": {at: func(offset, n int64) int64 { return offset + n*(1-min(offset%10, 1)) }},
		"all changed":         {at: func(offset, n int64) int64 { return offset + n }},
		"half replayed":       {at: func(offset, n int64) int64 { return offset % (n / 2) }},
		"distinct keys":       {at: func(offset, _ int64) int64 { return offset }, compacted: true},
	} {
		peak := func(n int64) (peak uint64) {
			compare(t, Input{
				Source: &generatedLog{end: n, at: func(offset int64) int { return int(offset) }, cleaned: c.compacted, peak: &peak},
				Target: &generatedLog{end: n, at: func(offset int64) int { return int(c.at(offset, n)) }, peak: &peak},
				Goal:   n, Position: n, Compacted: c.compacted, Window: 1024, Keys: 30_000,
			})
			return peak
		}
		// Keeping as little as a hash for each further record would take 800 kB.
		if small, large := peak(40_000), peak(140_000); large > small+600_000 {
			t.Errorf("%s: the heap grew from %d to %d bytes", name, small, large)
		}
	}
}

func BenchmarkCompare(b *testing.B) {
	records := numbered(distinct(0, 100_000))
	for name, size := range map[string]int{"equal batches": 500, "other batches": 499} {
		b.Run(name, func(b *testing.B) {
			in := inputOf(newLog(records, 0, 100_000, 500, recordbatch.None), newLog(records, 0, 100_000, size, recordbatch.None))
			for b.Loop() {
				compare(b, in)
			}
			b.ReportMetric(float64(b.N*len(records))/b.Elapsed().Seconds(), "records/s")
		})
	}
}
