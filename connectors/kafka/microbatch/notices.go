package microbatch

import (
	"fmt"
	"strings"
	"time"
)

// The subjects that Config.OnNotice is given.
const (
	transactionSubject = "open transaction"
	backlogSubject     = "backlog"
	throttleSubject    = "source quota"
)

// namedTransactions is how many open transactions a notice lists.
const namedTransactions = 3

// activity is what the goroutine that reads is doing.
type activity int

const (
	elsewhere activity = iota // with its records, or paused
	awaitingSource
	awaitingInterval
	activities
)

// waits is what [notices] remembers of one partition.
type waits struct {
	// The last stable offset has stayed here, below the high watermark, since then.
	stable      int64
	stableSince time.Time
	// The records below end were there at endSince.
	end      int64
	endSince time.Time
	delayed  bool
}

// notices says why records wait when nothing has failed. The state's lock guards it.
type notices struct {
	report   func(subject, text string)
	after    time.Duration
	interval time.Duration
	shown    map[string]string

	limited bool // a rate limit cut the latest batch short

	doing        activity
	doingSince   time.Time
	spent        [activities]time.Duration // since sampledSince
	sampledSince time.Time
	mostly       activity // in the last whole sample
}

func newNotices(report func(subject, text string), after, interval time.Duration) *notices {
	now := time.Now()
	return &notices{report: report, after: after, interval: interval, shown: map[string]string{}, doingSince: now, sampledSince: now}
}

// enter notes that the goroutine that reads turns to something else.
func (n *notices) enter(next activity, now time.Time) {
	n.spent[n.doing] += now.Sub(n.doingSince)
	n.doing, n.doingSince = next, now
}

// update is called when the partitions' ends are fresh.
func (n *notices) update(partitions []*partition, now time.Time) {
	if now.Sub(n.sampledSince) >= n.after {
		n.enter(n.doing, now)
		for a, spent := range n.spent {
			if spent > n.spent[n.mostly] {
				n.mostly = activity(a)
			}
		}
		n.spent, n.sampledSince = [activities]time.Duration{}, now
	}
	var blocked []*partition
	var delayed bool
	for _, p := range partitions {
		if n.isBlocked(p, now) {
			blocked = append(blocked, p)
		}
		delayed = n.isDelayed(p, now) || delayed
	}
	n.set(transactionSubject, n.describeTransactions(blocked))
	if delayed {
		n.set(backlogSubject, fmt.Sprintf("Records have waited in the source for over %v: %s.", n.after, n.causeOfDelay()))
	} else {
		n.set(backlogSubject, "")
	}
}

// updateThrottle names a quota until the brokers have not throttled for a while.
func (n *notices) updateThrottle(throttledUntil, now time.Time) {
	text := ""
	if now.Sub(throttledUntil) < n.after {
		text = "The source cluster throttles fetches: this client has used up a quota, such as consumer_byte_rate."
	}
	n.set(throttleSubject, text)
}

// isBlocked reports whether one transaction has held p back for long.
func (n *notices) isBlocked(p *partition, now time.Time) bool {
	w := &p.waits
	if p.end >= p.watermark || p.suspect {
		w.stableSince = time.Time{}
		return false
	}
	if w.stableSince.IsZero() || w.stable != p.end {
		w.stable, w.stableSince = p.end, now
	}
	return now.Sub(w.stableSince) >= n.after
}

// isDelayed reports whether p's readable records wait for long.
func (n *notices) isDelayed(p *partition, now time.Time) bool {
	w := &p.waits
	long := !w.endSince.IsZero() && now.Sub(w.endSince) >= n.after
	switch {
	case p.position >= p.end:
		w.endSince, w.delayed = time.Time{}, false
	case w.endSince.IsZero() || p.position >= w.end:
		// If those records were late, the next ones count as late until they prove not to be.
		w.end, w.endSince, w.delayed = p.end, now, long
	default:
		w.delayed = w.delayed || long
	}
	return w.delayed
}

func (n *notices) causeOfDelay() string {
	switch {
	case n.mostly == elsewhere:
		return "they are not taken as fast as they can be read, so the destination is slow or blocked, or reading is paused"
	case n.mostly == awaitingInterval && n.limited:
		return "maxRatePerPartition or backpressure limits each batch"
	case n.mostly == awaitingInterval && n.interval >= n.after:
		return fmt.Sprintf("a batch is planned only every %v", n.interval)
	}
	return "the source cluster, or the link to it, delivers them no faster"
}

func (n *notices) describeTransactions(blocked []*partition) string {
	if len(blocked) == 0 {
		return ""
	}
	var places []string
	for _, p := range blocked[:min(len(blocked), namedTransactions)] {
		places = append(places, fmt.Sprintf("%v at offset %d", p.name, p.end))
	}
	if more := len(blocked) - len(places); more > 0 {
		places = append(places, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("A transaction has been open for over %v in %s. Under read_committed, no later record of its partition "+
		"can be read until it is committed or aborted; kafka-transactions.sh shows its producer.", n.after, strings.Join(places, ", "))
}

func (n *notices) set(subject, text string) {
	if n.shown[subject] != text {
		n.shown[subject] = text
		n.report(subject, text)
	}
}

func (n *notices) withdraw() {
	n.set(transactionSubject, "")
	n.set(backlogSubject, "")
	n.set(throttleSubject, "")
}
