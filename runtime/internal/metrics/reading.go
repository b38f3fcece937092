package metrics

import (
	"maps"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Reading is a worker at the moment of a scrape. All but the first lines are
// zero until the worker has reached Kafka.
type Reading struct {
	WorkerID, GroupID, Version, Commit string
	// DeliveryTimeout is zero unless the worker's settings give one.
	DeliveryTimeout time.Duration

	Ready, Connected bool
	Group            member.View
	// Damaged counts unreadable records, by internal topic.
	Damaged map[string]int64
	Jobs    map[wire.Job]Job
	// Backlogs stand in for tasks that are not open.
	Backlogs map[wire.Job]connect.Measurer
}

// Job is a connector or task that the worker answers for.
type Job struct {
	State wire.State
	// StalledSince is zero unless a retriable fault holds the job up. StallCause
	// is then one of a few fixed words.
	StalledSince time.Time
	StallCause   string
	// Task is nil for a connector, and for a task that has not started.
	Task Task
	// TasksMark is that of the task configs with which it started.
	TasksMark int64
}

// Task is the source of a running task's figures.
type Task interface {
	Stats() task.Stats
	connect.Measurer
}

func (s *Set) render(r Reading, out sink) {
	s.renderWorker(r, out)
	s.renderCounts(r, out)
	backlogs := maps.Clone(r.Backlogs)
	for id, job := range r.Jobs {
		if !id.IsTask() {
			out.add(s.connectorStatus, 1, id.Connector, statusLabel(job.State))
			s.connectorStall.render(job, out, id.Connector)
			continue
		}
		number := strconv.Itoa(id.Task)
		out.add(s.taskStatus, 1, id.Connector, number, statusLabel(job.State))
		s.taskStall.render(job, out, id.Connector, number)
		if job.Task != nil {
			s.renderStats(job.Task.Stats(), out, id.Connector, number)
			if s.plugins.render(job.Task, out, id.Connector, number) {
				delete(backlogs, id) // it has opened since
			}
		}
	}
	for id, backlog := range backlogs {
		s.plugins.render(backlog, out, id.Connector, strconv.Itoa(id.Task))
	}
}

func (b *builtin) renderWorker(r Reading, out sink) {
	out.add(b.info, 1, r.WorkerID, r.GroupID, r.Version, r.Commit)
	out.add(b.ready, oneIf(r.Ready))
	out.add(b.connected, oneIf(r.Connected))
	out.add(b.leader, oneIf(r.Group.Leader))
	out.add(b.rebalancing, oneIf(r.Group.Rebalancing))
	out.add(b.rebalances, float64(r.Group.Rounds))
	out.add(b.epoch, float64(r.Group.Generation))
	if r.DeliveryTimeout > 0 {
		out.add(b.deliveryTimeout, r.DeliveryTimeout.Seconds())
	}
	for topic, count := range r.Damaged {
		out.add(b.damaged, float64(count), topic)
	}
}

func (b *builtin) renderCounts(r Reading, out sink) {
	connectors, tasks := countJobs(r.Group.Owned)
	out.add(b.assignedConnectors, connectors)
	out.add(b.assignedTasks, tasks)
	connectors, tasks = countJobs(r.Jobs)
	out.add(b.connectorCount, connectors)
	out.add(b.taskCount, tasks)

	byConnector := map[string]map[wire.State]float64{}
	for id, job := range r.Jobs {
		if byConnector[id.Connector] == nil {
			byConnector[id.Connector] = map[wire.State]float64{}
		}
		byConnector[id.Connector][job.State] += oneIf(id.IsTask())
	}
	for connector, byState := range byConnector {
		var total float64
		for state, f := range b.tasksIn {
			out.add(f, byState[state], connector)
			total += byState[state]
		}
		out.add(b.connectorsTasks, total, connector)
	}
}

func countJobs[V any](jobs map[wire.Job]V) (connectors, tasks float64) {
	for job := range jobs {
		tasks += oneIf(job.IsTask())
	}
	return float64(len(jobs)) - tasks, tasks
}

func (s stall) render(job Job, out sink, labels ...string) {
	out.add(s.stalled, oneIf(!job.StalledSince.IsZero()), labels...)
	if !job.StalledSince.IsZero() {
		out.add(s.since, float64(job.StalledSince.Unix()), append(labels, job.StallCause)...)
	}
}

func (b *builtin) renderStats(stats task.Stats, out sink, labels ...string) {
	for _, each := range b.stats {
		if stats.IsSink && each.forSinks || !stats.IsSink && each.forSources {
			out.add(each.family, float64(each.read(&stats)), labels...)
		}
	}
	if stats.IsSink {
		b.renderPutTimes(&stats.Sink.PutTimes, out, labels...)
	} else {
		out.add(b.throttled, stats.Throttled.Seconds(), labels...)
	}
	buckets := make(map[float64]uint64, len(task.LatencyBounds))
	var below uint64
	for i, bound := range &task.LatencyBounds {
		below += stats.Latency.Buckets[i]
		buckets[bound.Seconds()] = below
	}
	out.addBuilt(b.latency)(prometheus.NewConstHistogram(b.latency.desc, stats.Latency.Count, stats.Latency.Seconds, buckets, labels...))
}
