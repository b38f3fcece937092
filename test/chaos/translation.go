package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sort"
	"time"
)

const (
	// copyAge is how old a worker's knowledge of the copy's end may be. It spans the longest fault.
	copyAge = 30 * time.Second
	// translationDue is how seldom, on average, a group may be moved in each partition.
	translationDue = 15 * time.Second
)

// commit is an offset that a group was given, in the input by a member or in the copy by a worker.
type commit struct {
	group      string
	partition  int32
	offset     int64
	translated bool // it is in the copy
	at         time.Time
}

// copiedRecord is a committed record of the copy.
type copiedRecord struct {
	offset  int64
	index   int64     // how many records come before it in its partition of the input
	arrived time.Time // its first copy
}

// copiedPartition is one partition of the whole copy.
type copiedPartition struct {
	records []copiedRecord // by offset
	end     int64
}

// passed returns, for a reader that starts at each record or at the end, the
// highest index of which it meets no copy, or -1.
func (p copiedPartition) passed() []int64 {
	last := make(map[int64]int, len(p.records))
	for i, r := range p.records {
		last[r.index] = i
	}
	passed := append(make([]int64, 0, len(p.records)+1), -1)
	for i, r := range p.records {
		highest := passed[i]
		if last[r.index] == i {
			highest = max(highest, r.index)
		}
		passed = append(passed, highest)
	}
	return passed
}

// landing is what a translated offset would do to a consumer that started from it.
type landing int

const (
	// exact is on the very record that the group was to read next after one of its commits.
	exact landing = iota
	// atCopysEnd is the best there is for a group that is ahead of the copy.
	atCopysEnd
	rereads
	skips
)

// groupPartition follows one group through one partition.
type groupPartition struct {
	copiedPartition
	passed []int64
	// committed holds the index that the group was to read next after each commit so far, and next the highest.
	committed map[int64]bool
	next      int64
	// inStep says that the latest translation is that of next.
	inStep bool
}

func (g *groupPartition) advance(c commit) {
	index := c.offset - trimmed
	g.committed[index] = true
	if index > g.next {
		g.next, g.inStep = index, false
	}
}

// judge takes a translation. It may be that of any earlier commit, since a worker needs time.
func (g *groupPartition) judge(c commit) landing {
	i := sort.Search(len(g.records), func(i int) bool { return g.records[i].offset >= c.offset })
	// What a reader meets first, and what would follow the record before. They differ where records were copied again.
	meets, follows := int64(-1), int64(0)
	if i < len(g.records) {
		meets = g.records[i].index
	}
	if i > 0 {
		follows = g.records[i-1].index + 1
	}
	g.inStep = meets == g.next || follows == g.next
	switch {
	case c.offset > g.end || g.passed[i] >= g.next:
		return skips
	case g.committed[meets] || g.committed[follows]:
		return exact
	case i < len(g.records) && g.startsTransaction(i) && c.at.Sub(g.records[i].arrived) < copyAge:
		return atCopysEnd
	default:
		return rereads
	}
}

func (p copiedPartition) startsTransaction(i int) bool {
	return i == 0 || p.records[i].offset > p.records[i-1].offset+1
}

// mistake is a translation that breaks the mode's promise.
type mistake struct {
	commit
	landing landing
	next    int64 // the group's offset in the input
}

func (m mistake) String() string {
	harm := map[landing]string{rereads: "reads records again", skips: "skips records"}[m.landing]
	return fmt.Sprintf("at %s, group %s was at %d in partition %d, and was given %d, which %s",
		m.at.UTC().Format("15:04:05.0"), m.group, m.next, m.partition, m.offset, harm)
}

// groupsVerdict is how the groups' offsets were translated in a round.
type groupsVerdict struct {
	landings map[string]map[landing]int // by group
	mistakes []mistake
	// behind lists the partitions whose last commit has no exact translation.
	behind []string
	// due is the fewest translations for each group.
	due int
}

// judgeGroups takes the commits in each group's own order, and how long the groups ran.
func judgeGroups(m mode, copied []copiedPartition, commits []commit, took time.Duration) groupsVerdict {
	v := groupsVerdict{landings: map[string]map[landing]int{}, due: len(copied) * max(int(took/translationDue), 1)}
	followed := map[string][]*groupPartition{}
	for _, p := range copied {
		passed := p.passed()
		for group := range paces {
			v.landings[group] = map[landing]int{}
			followed[group] = append(followed[group], &groupPartition{copiedPartition: p, passed: passed, committed: map[int64]bool{}})
		}
	}
	for _, c := range commits {
		g := followed[c.group][c.partition]
		if !c.translated {
			g.advance(c)
			continue
		}
		l := g.judge(c)
		if v.landings[c.group][l]++; l == skips || l == rereads && m == exactlyOnce {
			v.mistakes = append(v.mistakes, mistake{c, l, g.next + trimmed})
		}
	}
	for group, all := range followed {
		for partition, g := range all {
			if !g.inStep {
				v.behind = append(v.behind, fmt.Sprintf("%s in partition %d", group, partition))
			}
		}
	}
	slices.Sort(v.behind)
	return v
}

func (v groupsVerdict) unfinished() error {
	if len(v.behind) > 0 {
		return fmt.Errorf("the last commit has no exact translation for %q", v.behind)
	}
	return nil
}

// broken returns an error unless the mode's promise was kept, and often enough to mean something.
func (v groupsVerdict) broken() error {
	failures := []error{v.unfinished()}
	if len(v.mistakes) > 0 {
		failures = append(failures, fmt.Errorf("%d translations are wrong; the first: %v", len(v.mistakes), v.mistakes[0]))
	}
	for _, group := range slices.Sorted(maps.Keys(v.landings)) {
		seen := v.landings[group][exact]
		if group == headGroup {
			seen += v.landings[group][atCopysEnd] + v.landings[group][rereads]
		}
		if seen < v.due {
			failures = append(failures, fmt.Errorf("group %s had %d translations that count, and %d were due", group, seen, v.due))
		}
	}
	return errors.Join(failures...)
}

// print writes the verdict as Markdown.
func (v groupsVerdict) print(out io.Writer) {
	if len(v.landings) == 0 {
		return
	}
	fmt.Fprintln(out, "\n| Group | Translations | Exact | At the copy's end | Otherwise early | Skipping |")
	fmt.Fprintln(out, "|---|--:|--:|--:|--:|--:|")
	for _, group := range slices.Sorted(maps.Keys(v.landings)) {
		n := v.landings[group]
		fmt.Fprintf(out, "| %s | %d | %d | %d | %d | %d |\n",
			group, n[exact]+n[atCopysEnd]+n[rereads]+n[skips], n[exact], n[atCopysEnd], n[rereads], n[skips])
	}
}
