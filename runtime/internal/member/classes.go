package member

import (
	"slices"

	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Peer is a worker that the leader can give jobs to.
type Peer struct {
	URL string
	// Classes is nil for a worker that does not list them, and so is taken to
	// have them all.
	Classes []string
}

// WorkersWith returns the URLs of the workers that have every class in a config.
// Only the leader knows any.
func (m *Member) WorkersWith(config map[string]string) (urls []string) {
	for _, peer := range m.View().Peers {
		if peer.Classes != nil && m.opts.CanRun(config, peer.Classes) {
			urls = append(urls, peer.URL)
		}
	}
	return urls
}

// unable returns the jobs that a worker with those classes cannot run.
func (m *Member) unable(snapshot state.Snapshot, classes []string) map[wire.Job]bool {
	unable := map[wire.Job]bool{}
	if classes == nil {
		return unable
	}
	for _, name := range snapshot.Names() {
		c, _ := snapshot.Connector(name)
		if !m.opts.CanRun(c.Config, classes) {
			unable[wire.ConnectorJob(name)] = true
		}
		if len(c.Tasks) > 0 && !m.opts.CanRun(c.TasksConfig, classes) {
			for task := range c.Tasks {
				unable[wire.Job{Connector: name, Task: task}] = true
			}
		}
	}
	return unable
}

// ownsChangedClass reports whether a connector here has been given, after mark,
// a class that this worker lacks. No job was added, so only a round can move it.
func (m *Member) ownsChangedClass(snapshot state.Snapshot, mark int64) bool {
	return m.opts.Classes != nil && slices.ContainsFunc(m.ownedJobs(), func(job wire.Job) bool {
		c, _ := snapshot.Connector(job.Connector)
		return !job.IsTask() && c.ConfigMark > mark && !m.opts.CanRun(c.Config, m.opts.Classes)
	})
}
