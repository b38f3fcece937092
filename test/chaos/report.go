package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// reach is how long before a fault a record can have been written and still be
// doubled by it: its offset is stored, or its lease is over, well within that.
const reach = 10 * time.Second

// result is the outcome of a round. Verdicts and duplicates are by flow.
type result struct {
	mode       mode
	events     []event
	verdicts   []verdict
	duplicates [][]duplicate
	took       time.Duration
}

func (r result) broken() error {
	var failures []error
	for _, v := range r.verdicts {
		failures = append(failures, v.broken(r.mode))
	}
	return errors.Join(failures...)
}

// blame returns the latest fault that explains a duplicate, or nil. Such a fault
// can double records, touched the flow and began before the second copy came. The
// first copy came within its reach, and before the next fault.
func (r result) blame(flow int, d duplicate) *kind {
	for i, e := range slices.Backward(r.events) {
		if i+1 < len(r.events) && r.events[i+1].began.Before(d.first) {
			break
		}
		if e.kind.doubles != "" && e.touched[flow] && e.began.Before(d.again) && d.first.After(e.began.Add(-reach)) {
			return e.kind
		}
	}
	return nil
}

// blames counts a flow's duplicates by the kind of fault, nil for none.
func (r result) blames(flow int) map[*kind]int {
	counts := map[*kind]int{}
	if flow < len(r.duplicates) {
		for _, d := range r.duplicates[flow] {
			counts[r.blame(flow, d)]++
		}
	}
	return counts
}

func (r result) unexplained() error {
	var failures []error
	for flow, duplicates := range r.duplicates {
		if i := slices.IndexFunc(duplicates, func(d duplicate) bool { return r.blame(flow, d) == nil }); i >= 0 {
			failures = append(failures, fmt.Errorf("%s, %s: no fault explains %d duplicates, the first of them at %s",
				r.mode, r.verdicts[flow].flow, r.blames(flow)[nil], duplicates[i].again.UTC().Format("15:04:05.0")))
		}
	}
	return errors.Join(failures...)
}

func (r result) faultsOn(flow int) (n int) {
	for _, e := range r.events {
		if e.touched[flow] {
			n++
		}
	}
	return n
}

// tooFewFaults asks a full round to touch each connector 40 times.
func (r result) tooFewFaults() error {
	if n := min(r.faultsOn(kafkaFlow), r.faultsOn(pubsubFlow)); len(r.events) >= 100 && n < 40 {
		return fmt.Errorf("%s: only %d faults touched one of the connectors", r.mode, n)
	}
	return nil
}

func (r result) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s: %d faults in %v\n", r.mode, len(r.events), r.took.Round(time.Second))
	for flow, v := range r.verdicts {
		fmt.Fprintf(out, "%v; touched by %d faults\n", v, r.faultsOn(flow))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault\ttimes\tmedian recovery\tlongest\tdoubled: kafka\tpubsub\twhy")
	kafka, pubsub := r.blames(kafkaFlow), r.blames(pubsubFlow)
	var all []time.Duration
	row := func(name string, times []time.Duration) {
		fmt.Fprintf(table, "%s\t%d\t%.1f s\t%.1f s\t", name, len(times), median(times).Seconds(), slices.Max(times).Seconds())
	}
	for _, k := range kinds {
		var times []time.Duration
		for _, e := range r.events {
			if e.kind == k {
				times = append(times, e.recovery)
			}
		}
		if all = append(all, times...); len(times) == 0 {
			continue
		}
		why := ""
		if kafka[k]+pubsub[k] > 0 {
			why = k.doubles
		}
		row(k.name, times)
		fmt.Fprintf(table, "%d\t%d\t%s\n", kafka[k], pubsub[k], why)
	}
	if len(all) > 0 {
		row("all", all)
		fmt.Fprintf(table, "%d\t%d\tunexplained\n\n", kafka[nil], pubsub[nil])
	}
	_ = table.Flush() // as for any other line of the report
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
