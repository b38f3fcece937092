package assign

import (
	"cmp"
	"slices"

	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// loads is the members' shares of one kind of job. Connectors and tasks are
// balanced apart, since a connector costs next to nothing.
type loads struct {
	tasks   bool
	members []*load
}

type load struct {
	member      string
	unable      map[wire.Job]bool
	count       int
	byConnector map[string]int
	movable     []wire.Job // owned before this round
}

func newLoads(members []Member, jobs []wire.Job, owners map[wire.Job]string, tasks bool) loads {
	ls := loads{tasks: tasks}
	byID := map[string]*load{}
	for _, m := range members {
		if !m.Foreign {
			byID[m.ID] = &load{member: m.ID, unable: m.Unable, byConnector: map[string]int{}}
			ls.members = append(ls.members, byID[m.ID])
		}
	}
	for _, job := range jobs {
		if l := byID[owners[job]]; l != nil && job.IsTask() == tasks {
			l.add(job, 1)
			l.movable = append(l.movable, job)
		}
	}
	return ls
}

func (l *load) add(job wire.Job, n int) {
	l.count += n
	l.byConnector[job.Connector] += n
}

func byCount(a, b *load) int { return a.count - b.count }

// able lists the members that can run a job.
func (ls loads) able(job wire.Job) []*load {
	return slices.DeleteFunc(slices.Clone(ls.members), func(l *load) bool { return l.unable[job] })
}

// lightest prefers, among equals, the member with least of the job's connector.
func (ls loads) lightest(job wire.Job) *load {
	return slices.MinFunc(ls.able(job), func(a, b *load) int {
		return cmp.Or(a.count-b.count, a.byConnector[job.Connector]-b.byConnector[job.Connector])
	})
}

// place gives out the free jobs of this kind, first those that fewest can run.
func (ls loads) place(free []wire.Job, owners map[wire.Job]string, assigned map[string][]wire.Job) {
	for _, job := range slices.SortedStableFunc(slices.Values(free), func(a, b wire.Job) int { return len(ls.able(a)) - len(ls.able(b)) }) {
		if job.IsTask() != ls.tasks || len(ls.members) == 0 {
			continue
		}
		l := ls.lightest(job)
		l.add(job, 1)
		owners[job] = l.member
		assigned[l.member] = append(assigned[l.member], job)
	}
}

// level revokes the fewest jobs that let shares differ by at most one, as far as
// the members' classes allow.
func (ls loads) level(owners map[wire.Job]string, revoked map[string][]wire.Job) {
	for {
		// A member stays a candidate while it has a job that has not been looked at.
		candidates := slices.DeleteFunc(slices.Clone(ls.members), func(l *load) bool { return len(l.movable) == 0 })
		if len(candidates) == 0 {
			return
		}
		heavy := slices.MaxFunc(candidates, byCount)
		if heavy.count-slices.MinFunc(ls.members, byCount).count <= 1 {
			return
		}
		// Moving from the connector it has most of spreads each connector out.
		job := slices.MaxFunc(heavy.movable, func(a, b wire.Job) int {
			return cmp.Or(heavy.byConnector[a.Connector]-heavy.byConnector[b.Connector], wire.CompareJobs(a, b))
		})
		light := ls.lightest(job)
		heavy.movable = slices.DeleteFunc(heavy.movable, func(j wire.Job) bool { return j == job })
		if heavy.count-light.count <= 1 {
			continue
		}
		heavy.add(job, -1)
		light.add(job, 1)
		delete(owners, job)
		revoked[heavy.member] = append(revoked[heavy.member], job)
	}
}
