package groups

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
)

func logOf(start, end int64) partitionLog { return partitionLog{known: true, start: start, end: end} }

func pairOf(upstream, downstream int64) offsetPair {
	return offsetPair{upstream: upstream, downstream: downstream}
}

func syncsOf(pairs ...offsetPair) (s partitionSyncs) {
	for _, pair := range pairs {
		s.add(pair)
	}
	return s
}

func TestTranslationWithoutAMap(t *testing.T) {
	synced := partitionCopy{source: logOf(50, 400), target: logOf(0, 250), syncs: syncsOf(pairOf(100, 10), pairOf(200, 110))}
	trimmed := synced
	trimmed.target.start = 50
	for name, c := range map[string]struct {
		copy        partitionCopy
		offset      int64
		want        int64
		whyNotExact string
	}{
		"at a sync":                   {synced, 100, 10, ""},
		"just after a sync":           {synced, 201, 111, ""},
		"between syncs":               {synced, 199, 11, "sparse"},
		"after the newest sync":       {synced, 400, 111, "sparse"},
		"before the oldest sync":      {synced, 99, 0, "older than"},
		"beyond the source":           {synced, 401, None, "beyond the source's end"},
		"deleted on the target":       {trimmed, 100, 50, "already deleted"},
		"overtaken on the source":     {partitionCopy{source: logOf(100, 400), target: logOf(0, 300), syncs: syncsOf(pairOf(100, 0))}, 7, 0, ""},
		"both empty":                  {partitionCopy{source: logOf(9, 9), target: logOf(4, 4)}, 9, 4, ""},
		"nothing read or copied":      {partitionCopy{source: logOf(0, 9), target: logOf(0, 0)}, 0, 0, ""},
		"nothing copied":              {partitionCopy{source: logOf(0, 9), target: logOf(0, 0)}, 5, 0, "nothing has been copied"},
		"no sign that it is the copy": {partitionCopy{source: logOf(0, 9), target: logOf(0, 9)}, 5, None, "neither"},
	} {
		got := c.copy.translate(c.offset)
		if got.Offset != c.want || got.Exact != (c.whyNotExact == "") || !strings.Contains(got.Why, c.whyNotExact) || got.Limit < got.Offset {
			t.Errorf("%s: %+v, want offset %d and reason %q", name, got, c.want, c.whyNotExact)
		}
	}
}

func TestSyncsStartAfreshWhenEitherSideGoesBack(t *testing.T) {
	for _, next := range []offsetPair{pairOf(150, 300), pairOf(200, 300), pairOf(300, 0), pairOf(300, 200)} {
		if got := syncsOf(pairOf(100, 100), pairOf(200, 200), next).pairs; !slices.Equal(got, []offsetPair{next}) {
			t.Errorf("after %v: %v", next, got)
		}
	}
	if got := syncsOf(pairOf(1, 1), pairOf(2, 2), pairOf(2, 2)).pairs; len(got) != 2 {
		t.Errorf("after a repeated sync: %v", got)
	}
}

func TestKeptSyncsAreBoundedAndCostAShareOfTheLag(t *testing.T) {
	const end = 10_000_000
	c := partitionCopy{source: logOf(0, end), target: logOf(0, end)}
	for offset := int64(0); offset < end; offset += 100 {
		if c.syncs.add(pairOf(offset, offset)); len(c.syncs.pairs) > maxSyncs {
			t.Fatalf("%d syncs are kept", len(c.syncs.pairs))
		}
	}
	for lag := int64(1); lag <= end; lag += lag/7 + 1 {
		if reread := end - lag - c.translate(end-lag).Offset; reread < 0 || reread > 100+lag/4 {
			t.Errorf("a group with a lag of %d re-reads %d records", lag, reread)
		}
	}
}

// The copy drops records, has markers of its own, and goes back after crashes.
func TestSyncsNeverSkip(t *testing.T) {
	const end = 3000
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		dropped := func(offset int64) bool { return rand.New(rand.NewPCG(seed, uint64(offset/3))).IntN(5) == 0 }
		var c partitionCopy
		newestCopy, written, restarted := map[int64]int64{}, int64(0), true
		for offset := int64(0); offset < end; offset++ {
			if random.IntN(1500) == 0 {
				offset, restarted = max(offset-random.Int64N(200), 0), true
			}
			if dropped(offset) {
				continue
			}
			if newestCopy[offset] = written; restarted || random.IntN(5) == 0 {
				c.syncs.add(pairOf(offset, written))
			}
			written, restarted = written+1+random.Int64N(20)/19, false
		}
		c.source, c.target = logOf(0, end), logOf(0, written)
		right := written
		for offset := int64(end); offset >= 0; offset-- {
			if at, copied := newestCopy[offset]; copied {
				right = at
			}
			// A marker may lie between an exact offset and the record.
			if got := c.translate(offset); got.Offset > right || got.Offset == None || got.Exact && got.Offset < right-1 {
				t.Fatalf("seed %d: offset %d gives %+v, and its record is at %d", seed, offset, got, right)
			}
		}
	}
}

func TestCheckpointAloneIsNeverBeyondTheTarget(t *testing.T) {
	c := partitionCopy{target: logOf(10, 100)}
	for downstream, want := range map[int64]int64{5: 10, 50: 50, 100: 100, 101: None} {
		if got := c.fromCheckpoint(Checkpoint{Checkpoint: mm2.Checkpoint{Upstream: 500, Downstream: downstream}}); got.Offset != want || got.Exact || got.Why == "" {
			t.Errorf("downstream %d gives %+v, want %d", downstream, got, want)
		}
	}
}

func TestTopicsCopiedIntoOneGetTheEarliestOffset(t *testing.T) {
	var g Group
	for i, target := range []string{"merged", "own", "merged", "merged"} {
		p := newPartition(logZero, target, 0, "")
		p.Translation = exactly([]int64{7, 8, 3, 9}[i])
		g.Partitions = append(g.Partitions, p)
	}
	g.mergeSharedTargets()
	for _, p := range g.Partitions {
		if own := p.Target.Topic == "own"; p.Exact != own || p.Offset != map[bool]int64{true: 8, false: 3}[own] {
			t.Errorf("%+v", p)
		}
	}
}

func TestReportIsBounded(t *testing.T) {
	found := []Group{{Name: "live", Err: ErrLive, Partitions: []Partition{{Translation: Translation{Pending: true}}}}}
	notices, service := map[string]string{}, Open(Config{})
	report := func() string {
		service.Report(found, func(subject, text string) { notices[subject] = text })
		return notices["failed groups"] + notices["untranslated offsets"] + notices["inexact offsets"]
	}
	if text := report(); text != "" {
		t.Errorf("all is in order, but: %s", text)
	}
	for range 1000 {
		found = append(found, Group{Name: strings.Repeat("g", 5000), Partitions: []Partition{{Translation: untranslated("why")}}})
	}
	service.opened = time.Now()
	if text := report(); text != "" || service.Report(found, func(string, string) {}) {
		t.Errorf("while the copy may be starting: %.200s", text)
	}
	service.opened = time.Now().Add(-startingTime)
	if text := report(); len(text) > 1000 || !strings.Contains(text, "why; and 997 more") {
		t.Errorf("the notice is %.2000s", text)
	}
}
