package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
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
	groups     groupsVerdict
	lag        lagVerdict
	forwarding forwarding
	took       time.Duration
}

func (r result) broken() error {
	var failures []error
	for _, v := range r.verdicts {
		failures = append(failures, v.broken(r.mode))
	}
	if err := r.groups.broken(); err != nil {
		failures = append(failures, fmt.Errorf("%s does not hold for the groups: %w", r.mode, err))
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

// tooFewFaults asks a full round to touch each connector 40 times, and to
// compare the lag under a backlog.
func (r result) tooFewFaults() error {
	if n := min(r.faultsOn(kafkaFlow), r.faultsOn(pubsubFlow), r.faultsOn(sinkFlow)); len(r.events) >= 100 && n < 40 {
		return fmt.Errorf("%s: only %d faults touched one of the connectors", r.mode, n)
	}
	if len(r.events) >= 100 && r.lag.withBacklog == 0 {
		return fmt.Errorf("%s: the lag was never compared while records waited", r.mode)
	}
	return nil
}

// print writes the result as Markdown.
func (r result) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s: %d faults in %v.\n\n", r.mode, len(r.events), r.took.Round(time.Second))
	fmt.Fprintln(out, "| Connector | Faults that touched it | Records | Lost | Reordered | Damaged | Doubled | Of those, unexplained |")
	fmt.Fprintln(out, "|---|--:|--:|--:|--:|--:|--:|--:|")
	for flow, v := range r.verdicts {
		fmt.Fprintf(out, "| %s | %d | %d | %d | %d | %d | %d | %d |\n",
			v.flow, r.faultsOn(flow), v.fed, v.lost, v.reordered, v.damaged, v.doubled, r.blames(flow)[nil])
	}
	r.groups.print(out)
	fmt.Fprintf(out, "\n%v\n%v\n", r.lag, r.forwarding)
	fmt.Fprintln(out, "\n| Fault | Times | Median recovery | Longest | Doubled: kafka | pubsub | sink | Why |")
	fmt.Fprintln(out, "|---|--:|--:|--:|--:|--:|--:|---|")
	kafka, pubsub, sink := r.blames(kafkaFlow), r.blames(pubsubFlow), r.blames(sinkFlow)
	for _, k := range kinds {
		var times []time.Duration
		for _, e := range r.events {
			if e.kind == k {
				times = append(times, e.recovery)
			}
		}
		if len(times) == 0 {
			continue
		}
		why := ""
		if kafka[k]+pubsub[k]+sink[k] > 0 {
			why = k.doubles
		}
		fmt.Fprintf(out, "| %s | %d | %.1f s | %.1f s | %d | %d | %d | %s |\n",
			k, len(times), median(times).Seconds(), slices.Max(times).Seconds(), kafka[k], pubsub[k], sink[k], why)
	}
	fmt.Fprintln(out)
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
