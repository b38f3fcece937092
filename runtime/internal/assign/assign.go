// Package assign decides which worker runs what. It is pure: the leader
// passes in the members, their work and the time, and keeps the history as a
// value.
//
// Rebalancing is incremental and cooperative. A job that must move is only
// revoked; it is placed in a later round, once no member claims it.
package assign

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Member is a worker in a round.
type Member struct {
	ID   string
	Owns []wire.Job
	// Foreign members are given nothing: Java workers, and those with other topics.
	Foreign bool
	// Unable has the jobs that need a class which the member lacks.
	Unable map[wire.Job]bool
}

// Round is one generation of the group.
type Round struct {
	Generation int32
	Members    []Member
	// Jobs is all that should run, sorted.
	Jobs []wire.Job
	// MaxDelay is how long a departed member's jobs wait for it to return.
	MaxDelay time.Duration
}

// Memory is what a leader knows of its last round. The zero Memory is a new
// leader's.
type Memory struct {
	generation int32
	owners     map[wire.Job]string // also of held jobs, whose owner has left
	holdUntil  time.Time
}

// Decision is the outcome of a round, by member ID.
type Decision struct {
	Assigned, Revoked map[string][]wire.Job
	// Delay is when to hold the next round, if jobs are being held back.
	Delay time.Duration
}

// Next decides a round.
func Next(memory Memory, round Round, now time.Time) (Memory, Decision) {
	if memory.generation != round.Generation-1 {
		memory = Memory{} // someone else led in between
	}
	d := Decision{Assigned: map[string][]wire.Job{}, Revoked: map[string][]wire.Job{}}
	members := slices.SortedFunc(slices.Values(round.Members), func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	shareUnrunnable(members)
	owners, claimed := d.settleClaims(members, round.Jobs)
	next := Memory{generation: round.Generation, owners: owners}

	var free, lost []wire.Job
	for _, job := range round.Jobs {
		last, wasOwned := memory.owners[job]
		switch {
		case claimed[job]:
		case wasOwned && !slices.ContainsFunc(members, func(m Member) bool { return m.ID == last }):
			lost = append(lost, job)
		default:
			free = append(free, job)
		}
	}
	holdUntil := memory.holdUntil
	if holdUntil.IsZero() {
		holdUntil = now.Add(round.MaxDelay)
	}
	if len(lost) > 0 && holdUntil.After(now) {
		next.holdUntil, d.Delay = holdUntil, holdUntil.Sub(now)
		for _, job := range lost {
			owners[job] = memory.owners[job]
		}
	} else {
		free = append(free, lost...)
	}

	for _, tasks := range []bool{false, true} {
		loads := newLoads(members, round.Jobs, owners, tasks)
		loads.place(free, owners, d.Assigned)
		if d.Delay == 0 {
			loads.level(owners, d.Revoked)
		}
	}
	return next, d
}

// shareUnrunnable lets any member have the jobs that none can run, so that they
// fail with the cause in their status.
func shareUnrunnable(members []Member) {
	given := slices.Clone(members)
	for i, m := range given {
		members[i].Unable = maps.Clone(m.Unable)
		maps.DeleteFunc(members[i].Unable, func(job wire.Job, _ bool) bool {
			return !slices.ContainsFunc(given, func(other Member) bool { return !other.Foreign && !other.Unable[job] })
		})
	}
}

// settleClaims revokes what no longer exists, what has two owners and what a
// member may not hold. It returns the claims that stand, and all that were made.
func (d Decision) settleClaims(members []Member, jobs []wire.Job) (owners map[wire.Job]string, claimed map[wire.Job]bool) {
	claims := map[wire.Job]int{}
	for _, m := range members {
		for _, job := range m.Owns {
			claims[job]++
		}
	}
	owners, claimed = map[wire.Job]string{}, map[wire.Job]bool{}
	for _, m := range members {
		for _, job := range m.Owns {
			claimed[job] = true
			if _, exists := slices.BinarySearchFunc(jobs, job, wire.CompareJobs); exists && claims[job] == 1 && !m.Foreign && !m.Unable[job] {
				owners[job] = m.ID
			} else {
				d.Revoked[m.ID] = append(d.Revoked[m.ID], job)
			}
		}
	}
	return owners, claimed
}
