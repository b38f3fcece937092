// Package state folds the config topic's records into a snapshot of what the
// cluster should run. It is pure.
package state

import (
	"maps"
	"slices"

	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Snapshot is the config topic up to some record. It is never changed.
//
// A mark is a record's offset plus one, so zero means "never", and a record is
// in a snapshot if its mark is at most the snapshot's.
type Snapshot struct {
	// Mark is that of the last record.
	Mark int64
	// JobsMark is that of the last record that added, removed or replaced a job.
	JobsMark   int64
	SessionKey wire.SessionKey

	// connectors also has names with no config: a target state comes before
	// its connector, and a fenced task count outlives it.
	connectors map[string]Connector
}

// Connector is what the config topic says of one connector.
type Connector struct {
	Config     map[string]string
	ConfigMark int64
	Target     wire.Target

	Tasks     []map[string]string
	TasksMark int64
	// TasksConfig is the connector's config as it was when Tasks were
	// committed. It is nil if they never were, or the set was incomplete.
	TasksConfig map[string]string

	// FencedCount is how many tasks may have run since producers were last
	// fenced, at FencedMark.
	FencedCount int
	FencedMark  int64

	Restarts Restarts

	uncommitted map[int]map[string]string
}

// Restarts has the marks of the latest restart requests, by what they select.
type Restarts struct {
	Connector, FailedConnector, Tasks, FailedTasks int64
}

// NeedsFencing reports whether producers of earlier tasks may still be writing.
func (c Connector) NeedsFencing() bool { return c.TasksMark > c.FencedMark }

// HasTasks reports whether tasks is the committed plan for the current config.
func (c Connector) HasTasks(tasks []map[string]string) bool {
	return c.TasksConfig != nil && maps.Equal(c.TasksConfig, c.Config) && slices.EqualFunc(c.Tasks, tasks, maps.Equal)
}

// Connector returns a connector and whether it exists. The Target of one that
// does not is the state it would start in.
func (s Snapshot) Connector(name string) (Connector, bool) {
	c := s.connectors[name]
	if c.Target == "" {
		c.Target = wire.Started
	}
	return c, c.Config != nil
}

// Names returns the connectors' names, sorted.
func (s Snapshot) Names() []string {
	names := []string{}
	for name, c := range s.connectors {
		if c.Config != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Jobs returns every connector and task, sorted.
func (s Snapshot) Jobs() []wire.Job {
	var jobs []wire.Job
	for _, name := range s.Names() {
		for task := wire.ConnectorItself; task < len(s.connectors[name].Tasks); task++ {
			jobs = append(jobs, wire.Job{Connector: name, Task: task})
		}
	}
	return jobs
}

// Has reports whether the job exists.
func (s Snapshot) Has(job wire.Job) bool {
	c, exists := s.Connector(job.Connector)
	return exists && job.Task >= wire.ConnectorItself && job.Task < len(c.Tasks)
}

// Apply returns s with the entries folded in.
func Apply(s Snapshot, entries ...wire.ConfigEntry) Snapshot {
	s.connectors = maps.Clone(s.connectors)
	if s.connectors == nil {
		s.connectors = map[string]Connector{}
	}
	ownBuffer := map[string]bool{} // whose uncommitted map is a copy already
	for _, e := range entries {
		s.Mark = e.Offset + 1
		switch {
		case e.Kind == "" || e.Kind == wire.KindLogger:
		case e.Tombstone && e.Kind != wire.KindConnector && e.Kind != wire.KindTarget:
		case e.Kind == wire.KindSessionKey:
			s.SessionKey = e.SessionKey
		default:
			before := s.connectors[e.Name]
			if !ownBuffer[e.Name] {
				before.uncommitted, ownBuffer[e.Name] = maps.Clone(before.uncommitted), true
			}
			s.put(e.Name, before, before.apply(e, s.Mark))
		}
	}
	return s
}

func (s *Snapshot) put(name string, before, after Connector) {
	if (before.Config == nil) != (after.Config == nil) || before.TasksMark != after.TasksMark {
		s.JobsMark = s.Mark
	}
	if after.Config == nil && after.Target == "" && after.FencedMark == 0 && after.uncommitted == nil {
		delete(s.connectors, name)
		return
	}
	s.connectors[name] = after
}

func (c Connector) apply(e wire.ConfigEntry, mark int64) Connector {
	switch e.Kind {
	case wire.KindConnector:
		if e.Tombstone {
			return Connector{Target: c.Target, FencedCount: c.FencedCount, FencedMark: c.FencedMark}
		}
		c.Config, c.ConfigMark = e.Properties, mark
	case wire.KindTarget:
		c.Target = e.Target
	case wire.KindTask:
		if c.uncommitted == nil {
			c.uncommitted = map[int]map[string]string{}
		}
		c.uncommitted[e.Task] = e.Properties
	case wire.KindCommit:
		return c.commit(e.Count, mark)
	case wire.KindTaskCount:
		c.FencedCount, c.FencedMark = e.Count, mark
	case wire.KindRestart:
		c.Restarts = c.Restarts.request(e, mark)
	}
	return c
}

// commit applies the buffered tasks. Compaction can leave a set incomplete or
// ahead of its connector; the connector's owner then writes it again.
func (c Connector) commit(count int, mark int64) Connector {
	buffered := c.uncommitted
	c.uncommitted = nil
	if c.Config == nil {
		return c
	}
	c.Tasks, c.TasksConfig, c.TasksMark = nil, nil, mark
	var tasks []map[string]string
	for task := range count {
		if buffered[task] == nil {
			return c
		}
		tasks = append(tasks, buffered[task])
	}
	c.Tasks, c.TasksConfig = tasks, c.Config
	return c
}

func (r Restarts) request(e wire.ConfigEntry, mark int64) Restarts {
	connector, tasks := &r.Connector, &r.Tasks
	if e.OnlyFailed {
		connector, tasks = &r.FailedConnector, &r.FailedTasks
	}
	*connector = mark
	if e.IncludeTasks {
		*tasks = mark
	}
	return r
}
