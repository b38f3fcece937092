package main

import (
	"testing"
	"time"
)

func TestOnlyALagThatStaysWrongFails(t *testing.T) {
	const rate, stallFrom, stallUntil = 100, 20, 50 // records a second, and seconds
	for name, c := range map[string]struct {
		report func(second, lag int64) int64
		hidden bool // the source is hidden during the stall
		wrong  bool
	}{
		"true":                    {report: func(_, lag int64) int64 { return lag }},
		"three seconds old":       {report: func(_, lag int64) int64 { return max(lag-3*rate, 0) }},
		"missing while it moves":  {report: func(s, lag int64) int64 { return lag * min(s/4%2, 1) }},
		"zero with no way to ask": {report: func(_, _ int64) int64 { return 0 }, hidden: true},
		"zero":                    {report: func(_, _ int64) int64 { return 0 }, wrong: true},
		"one task of three lost":  {report: func(_, lag int64) int64 { return lag * 2 / 3 }, wrong: true},
		"counted twice":           {report: func(_, lag int64) int64 { return 2 * lag }, wrong: true},
		"stuck after the stall":   {report: func(s, lag int64) int64 { return lag + s/stallUntil*3000 }, wrong: true},
	} {
		var samples []lagSample
		for second := range int64(70) {
			s := lagSample{at: time.Unix(second, 0), fed: second * rate, stored: second * rate, arrived: second * rate, comparable: true}
			if second >= stallFrom && second < stallUntil {
				s.arrived, s.comparable = stallFrom*rate, !c.hidden
			}
			s.reported = c.report(second, s.stored-s.arrived)
			samples = append(samples, s)
		}
		if v := judgeLag(samples, rate); (v.err != nil) != c.wrong || (v.withBacklog == 0) != c.hidden {
			t.Errorf("%s: %v", name, v)
		}
	}
}
