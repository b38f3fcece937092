package align

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

var seeds = flag.Uint64("seeds", 200, "how many runs each property gets")

func eachSeed(t *testing.T, check func(random *rand.Rand) error) {
	for seed := range *seeds {
		if err := check(rand.New(rand.NewPCG(seed, 14))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// repetitive returns records that are all identical, or come in identical runs, or
// are two kinds in random order.
func repetitive(random *rand.Rand, n int) []record {
	records, shape, run := make([]record, n), random.IntN(3), 5+random.IntN(60)
	for i := range records {
		kind := []int{0, i / run, random.IntN(2)}[shape]
		records[i] = distinct(kind, kind+1)[0]
	}
	return records
}

// someMap gives in no map, a true one with holes, or one that is off.
func someMap(random *rand.Rand, in *Input, source, target []record) {
	copies := map[int64]int64{}
	mode, off := random.IntN(3), 1+random.Int64N(3)
	for i := range min(len(source), len(target)) {
		if mode == 2 {
			copies[source[i].Offset] = target[i].Offset + off
		} else if i/20%3 != 1 {
			copies[source[i].Offset] = target[i].Offset
		}
	}
	if mode > 0 {
		in.Locate = func(offset int64) (int64, bool) { target, ok := copies[offset]; return target, ok }
	}
}

func TestPlantedFaultsAreCountedExactly(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) error {
		var want [kinds]int64
		var copied []record
		next := 0
		take := func(n int) []record { next += n; return distinct(next-n, next) }
		copied = take(30)
		for range random.IntN(6) {
			n := []int{1, 1, 3, 40}[random.IntN(4)]
			kind := Kind(random.IntN(4))
			switch kind {
			case Missing:
				take(n)
			case Changed:
				for _, r := range take(n) {
					r.Value = []byte("changed")
					copied = append(copied, r)
				}
			case Doubled:
				n = min(n, 20)
				copied = append(copied, take(20)...)
				copied = append(copied, distinct(next-n, next)...)
			default:
				copied = append(copied, distinct(1e6+len(copied), 1e6+len(copied)+n)...)
			}
			want[kind] += int64(n)
			copied = append(copied, take(1+random.IntN(50))...)
		}
		stored := next
		want[Pending] = int64(len(take(random.IntN(2) * random.IntN(30))))
		source, sourceEnd := spaced(random, distinct(0, next))
		target, targetEnd := spaced(random, copied)
		sourceTrim, targetTrim := random.IntN(2)*random.IntN(10), random.IntN(2)*random.IntN(10)
		want[SourceExpired], want[Trimmed] = int64(max(sourceTrim-targetTrim, 0)), int64(max(targetTrim-sourceTrim, 0))

		in := inputOf(randomLog(random, source, source[sourceTrim].Offset, sourceEnd), randomLog(random, target, target[targetTrim].Offset, targetEnd))
		in.Position, in.Window = source[random.IntN(stored)].Offset+1, []int{16, 0}[random.IntN(2)]
		someMap(random, &in, source, target)
		if result, err := Compare(in); err != nil || result.Counts != want {
			return errors.Join(err, fmt.Errorf("counted %v, want %v: %s", result.Counts, want, spell(result)))
		}
		return nil
	})
}

func TestAWholeCopyOfRepeatedRecordsIsNeverBroken(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) error {
		records := repetitive(random, 50+random.IntN(200))
		source, sourceEnd := spaced(random, records)
		target, targetEnd := spaced(random, records)
		sourceStart, targetStart := source[random.IntN(2)*random.IntN(40)].Offset, target[random.IntN(2)*random.IntN(40)].Offset
		in := inputOf(randomLog(random, source, sourceStart, sourceEnd), randomLog(random, target, targetStart, targetEnd))
		in.Window = []int{16, 0}[random.IntN(2)]
		someMap(random, &in, source, target)
		if result, err := Compare(in); err != nil || result.Faults()+result.Counts[Pending] > 0 {
			return errors.Join(err, fmt.Errorf("found %s", spell(result)))
		}
		return nil
	})
}

func equalRecords(a, b []record) bool {
	return slices.EqualFunc(a, b, func(a, b record) bool { return new(comparison).same(&a, &b) })
}

// mangle cuts, repeats, inserts, changes and swaps records anywhere.
func mangle(random *rand.Rand, records []record) []record {
	records = slices.Clone(records)
	for range 1 + random.IntN(4) {
		from := random.IntN(len(records))
		until := min(from+1+random.IntN(2)*random.IntN(30), len(records), from+len(records)/2)
		switch to := random.IntN(len(records)); random.IntN(5) {
		case 0:
			records = slices.Delete(records, from, until)
		case 1:
			records = slices.Insert(records, to, slices.Clone(records[from:until])...)
		case 2:
			records = slices.Insert(records, to, distinct(1e6+from, 1e6+until)...)
		case 3:
			records[to].Value = nil
		default:
			records[from], records[to] = records[to], records[from]
		}
	}
	return records
}

func TestACopyIsWholeOnlyIfItEqualsItsSource(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) error {
		records := distinct(0, 50+random.IntN(200))
		if random.IntN(2) == 0 {
			records = repetitive(random, len(records))
		}
		source, sourceEnd := spaced(random, records)
		target, targetEnd := spaced(random, mangle(random, records))
		in := inputOf(randomLog(random, source, 0, sourceEnd), randomLog(random, target, 0, targetEnd))
		in.Window, in.Compacted = []int{16, 0}[random.IntN(2)], random.IntN(2) == 0
		someMap(random, &in, source, target)
		result, err := Compare(in)
		if err != nil || (result.Faults() == 0) != equalRecords(source, target) {
			return errors.Join(err, fmt.Errorf("found %q", spell(result)))
		}
		// Every record of either log is accounted for, once.
		both := result.Matched + result.Counts[Changed]
		if both+result.Counts[Missing] != int64(len(source)) || both+result.Counts[Doubled]+result.Counts[Foreign] != int64(len(target)) {
			return fmt.Errorf("%d and %d records gave %+v", len(source), len(target), result)
		}
		return nil
	})
}

// compact removes superseded records up to some point, and tombstones up to an
// earlier one. It spares at least the last intact records.
func compact(random *rand.Rand, records []record, end int64, intact int) *fakeLog {
	point := min(random.IntN(len(records)*5/4), len(records)-intact)
	horizon, last := random.IntN(point+1), map[string]int{}
	for i, r := range records[:point] {
		last[string(r.Key)] = i
	}
	var kept []record
	var cleaned []int64
	for i, r := range records {
		if i < point && (last[string(r.Key)] != i || r.Value == nil && i < horizon) {
			cleaned = append(cleaned, r.Offset)
		} else {
			kept = append(kept, r)
		}
	}
	log := randomLog(random, kept, 0, end)
	log.cleaned = cleaned
	return log
}

// updates returns records of a few keys, some of them tombstones.
func updates(random *rand.Rand) []record {
	records, keys := distinct(0, 50+random.IntN(200)), 1+random.IntN(60)
	for i := range records {
		if records[i].Key = fmt.Appendf(nil, "k%d", random.IntN(keys)); random.IntN(6) == 0 {
			records[i].Value = nil
		}
	}
	return records
}

func compareCompacted(random *rand.Rand, original, copied []record, stored, intact int) (Result, error) {
	source, sourceEnd := spaced(random, original)
	target, targetEnd := spaced(random, copied)
	in := inputOf(compact(random, source, sourceEnd, 0), compact(random, target, targetEnd, intact))
	in.Compacted, in.Keys, in.Position = true, []int{4, 0}[random.IntN(2)], source[stored-1].Offset+1
	return Compare(in)
}

func TestCopiesThatAreCompactedDifferentlyAreWhole(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) error {
		records := updates(random)
		stored, intact := 1+random.IntN(len(records)), 0
		if random.IntN(4) == 0 {
			// Only the stored offset tells that such a copy is not behind, and only
			// several records that its second equal one is not doubled.
			records, stored, intact = repetitive(random, len(records)), len(records), 10
		}
		result, err := compareCompacted(random, records, records, stored, intact)
		if err != nil || len(result.Findings) > 0 {
			return errors.Join(err, fmt.Errorf("found %s", spell(result)))
		}
		return nil
	})
}

func state(records []record) map[string]string {
	values := map[string]string{}
	for _, r := range records {
		if values[string(r.Key)] = string(r.Value); r.Value == nil {
			delete(values, string(r.Key))
		}
	}
	return values
}

func TestACompactedCopyWithAnotherStateIsNeverWhole(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) error {
		records := updates(random)
		copied := mangle(random, records)
		result, err := compareCompacted(random, records, copied, len(records), 0)
		if err != nil || result.Faults() == 0 && fmt.Sprint(state(records)) != fmt.Sprint(state(copied)) {
			return errors.Join(err, fmt.Errorf("found only %q", spell(result)))
		}
		return nil
	})
}

func TestACompactedCopyThatIsBehindHasLostNothing(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) error {
		records := updates(random)
		stored := 10 + random.IntN(len(records)-10)
		for i := stored; i < len(records); i++ {
			records[i].Value = []byte("new") // a tombstone that expires before it is copied is a loss
		}
		result, err := compareCompacted(random, records, records[:stored], stored, 0)
		if err != nil || result.Faults() > 0 || result.Counts[Pending] == 0 {
			return errors.Join(err, fmt.Errorf("found %q", spell(result)))
		}
		return nil
	})
}
