package main

import (
	"strings"
	"testing"
	"time"
)

// copyOf lays indexes out from offset 0, all arrived at time 0. -1 is a transaction's marker.
func copyOf(indexes ...int64) []copiedPartition {
	p := copiedPartition{end: int64(len(indexes))}
	for offset, index := range indexes {
		if index >= 0 {
			p.records = append(p.records, copiedRecord{offset: int64(offset), index: index, arrived: time.Unix(0, 0)})
		}
	}
	return []copiedPartition{p}
}

// moved has a group commit at each index, and then be given an offset in the copy.
func moved(group string, offset int64, after time.Duration, indexes ...int64) (commits []commit) {
	for _, index := range indexes {
		commits = append(commits, commit{group: group, offset: trimmed + index})
	}
	return append(commits, commit{group: group, offset: offset, translated: true, at: time.Unix(0, 0).Add(after)})
}

func TestEachTranslationIsJudgedByWhatAConsumerWouldRead(t *testing.T) {
	transactions := copyOf(0, 1, 2, -1, 3, 4, 5, 6, -1)
	replayed := copyOf(0, 1, 2, 3, 2, 3, 4, 5)
	for name, c := range map[string]struct {
		copied    []copiedPartition
		committed []int64
		offset    int64
		after     time.Duration
		want      landing
	}{
		"the very record":             {transactions, []int64{5}, 6, 0, exact},
		"one late":                    {transactions, []int64{5}, 7, 0, skips},
		"one early":                   {transactions, []int64{5}, 5, 0, rereads},
		"on the marker before":        {transactions, []int64{3}, 3, 0, exact},
		"at the end":                  {transactions, []int64{7}, 9, 0, exact},
		"past the end":                {transactions, []int64{7}, 10, 0, skips},
		"an earlier commit":           {transactions, []int64{1, 5}, 1, 0, exact},
		"an earlier commit, one late": {transactions, []int64{1, 5}, 2, 0, rereads},
		"before any commit":           {transactions, nil, 1, 0, skips},
		"ahead of the copy":           {transactions, []int64{5}, 4, time.Second, atCopysEnd},
		"long after the copy went on": {transactions, []int64{5}, 4, time.Minute, rereads},
		"the first of two copies":     {replayed, []int64{3}, 3, 0, exact},
		"the second of two copies":    {replayed, []int64{3}, 5, 0, exact},
		"past both copies":            {replayed, []int64{3}, 6, 0, skips},
	} {
		for _, m := range []mode{atLeastOnce, exactlyOnce} {
			v := judgeGroups(m, c.copied, moved("half", c.offset, c.after, c.committed...), 0)
			wrong := c.want == skips || c.want == rereads && m == exactlyOnce
			if v.landings["half"][c.want] != 1 || (len(v.mistakes) > 0) != wrong {
				t.Errorf("%s, %s: got %v and %v, want landing %d", name, m, v.landings["half"], v.mistakes, c.want)
			}
		}
	}
}

func TestTranslationsMustComeOftenAndToTheEnd(t *testing.T) {
	copied := copyOf(0, 1, 2, 3)
	var sound []commit
	for group := range paces {
		sound = append(sound, moved(group, 2, 0, 2)...)
	}
	for _, c := range []struct {
		commits []commit
		took    time.Duration
		want    string
	}{
		{sound, translationDue, ""},
		{sound, 2 * translationDue, "2 were due"},
		{nil, 0, "1 were due"},
		{append(moved("half", 2, 0, 3), sound...), 0, "no exact translation"},
		{append(moved("half", 1, 0), sound...), 0, "skips records"},
	} {
		err := judgeGroups(exactlyOnce, copied, c.commits, c.took).broken()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
