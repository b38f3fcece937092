package main

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheTallyFindsEachKindOfHarm(t *testing.T) {
	const streams, fed = 2, 6
	for name, c := range map[string]struct {
		records []int64
		edit    func(last *kgo.Record)
		want    verdict
		broken  []mode
	}{
		"streams may overtake each other": {records: []int64{1, 3, 0, 5, 2, 4}},
		"a hole":                          {records: []int64{0, 1, 3, 4, 5}, want: verdict{lost: 1}, broken: []mode{atLeastOnce, exactlyOnce}},
		"a missing end":                   {records: []int64{0, 1, 2}, want: verdict{lost: 3}, broken: []mode{atLeastOnce, exactlyOnce}},
		"a replay":                        {records: []int64{0, 1, 2, 3, 0, 2, 4, 5}, want: verdict{doubled: 2}, broken: []mode{exactlyOnce}},
		"a swap":                          {records: []int64{2, 0, 1, 3, 4, 5}, want: verdict{reordered: 1}, broken: []mode{atLeastOnce, exactlyOnce}},
		"a stranger":                      {records: []int64{0, 1, 2, 3, 4, 5, 6}, want: verdict{damaged: 1}, broken: []mode{atLeastOnce, exactlyOnce}},
		"another partition": {
			records: []int64{0, 1, 2, 3, 4, 5}, edit: func(r *kgo.Record) { r.Partition++ },
			want: verdict{reordered: 1}, broken: []mode{atLeastOnce, exactlyOnce},
		},
		"a changed byte": {
			records: []int64{0, 1, 2, 3, 4, 5}, edit: func(r *kgo.Record) { r.Value[50]++ },
			want: verdict{lost: 1, damaged: 1}, broken: []mode{atLeastOnce, exactlyOnce},
		},
	} {
		tally := newTally(streams)
		for at, i := range c.records {
			key, value := numbered(i, streams)
			r := &kgo.Record{Key: []byte(key), Value: value}
			if c.edit != nil && at == len(c.records)-1 {
				c.edit(r)
			}
			tally.add(r, time.Now())
		}
		got := tally.verdict(fed)
		if c.want.fed = fed; got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		for _, m := range []mode{atLeastOnce, exactlyOnce} {
			if err := got.broken(m); (err != nil) != slices.Contains(c.broken, m) {
				t.Errorf("%s, %s: %v", name, m, err)
			}
		}
		got.mayDouble = true
		if err := got.broken(exactlyOnce); (err != nil) != slices.Contains(c.broken, atLeastOnce) {
			t.Errorf("%s, for a sink: %v", name, err)
		}
	}
}

func TestOnlyAFaultThatCanDoubleARecordIsBlamed(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	kill := kinds[0]
	r := result{events: []event{
		{step: step{kind: kill}, touched: []bool{true, false}, began: at(100)},
		{step: step{kind: restart}, touched: []bool{true, true}, began: at(110)},
	}}
	for _, c := range []struct {
		flow         int
		first, again int64
		want         *kind
	}{
		{kafkaFlow, 99, 105, kill},
		{kafkaFlow, 99, 115, kill},
		{pubsubFlow, 99, 105, nil}, // not touched
		{kafkaFlow, 50, 105, nil},  // long since stored
		{kafkaFlow, 95, 96, nil},   // before any fault
		{kafkaFlow, 111, 112, nil}, // a restart must double nothing
	} {
		if got := r.blame(c.flow, duplicate{at(c.first), at(c.again)}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestASeedReplaysItsScheduleWithEveryKind(t *testing.T) {
	steps := schedule(7, exactlyOnce, kinds, 100)
	if !reflect.DeepEqual(steps[:30], schedule(7, exactlyOnce, kinds, 30)) || reflect.DeepEqual(steps, schedule(8, exactlyOnce, kinds, 100)) {
		t.Error("the seed alone must decide the schedule")
	}
	for _, k := range kinds {
		if !slices.ContainsFunc(steps, func(s step) bool { return s.kind == k }) {
			t.Errorf("no %v in a full round", k)
		}
	}
}

func TestGrowthIsNotFlat(t *testing.T) {
	for leaking := -1; leaking < len(gauges); leaking++ {
		var samples []sample
		for i := range 100 {
			s := sample(slices.Repeat([]float64{float64(100 + i%3)}, len(gauges)))
			if leaking >= 0 {
				s[leaking] += float64(i) / 2
			}
			samples = append(samples, s)
		}
		if err := flat(samples); (err != nil) != (leaking >= 0) {
			t.Errorf("with gauge %d leaking: %v", leaking, err)
		}
	}
}
