// Package wire holds Kafka Connect's encodings: the records of the config,
// offset and status topics, and the messages of its group protocol. It is pure.
package wire

import (
	"cmp"
	"strconv"
	"strings"
)

// ConnectorItself is the task number of the job that plans a connector's tasks.
const ConnectorItself = -1

// Job is a unit of work that one worker owns: a connector, or one of its tasks.
type Job struct {
	Connector string
	Task      int
}

// ConnectorJob returns the job of the connector itself.
func ConnectorJob(name string) Job { return Job{Connector: name, Task: ConnectorItself} }

// IsTask reports whether j is a task and not the connector itself.
func (j Job) IsTask() bool { return j.Task != ConnectorItself }

// String returns the connector's name, followed for a task by its number.
func (j Job) String() string {
	if !j.IsTask() {
		return j.Connector
	}
	return j.Connector + "-" + strconv.Itoa(j.Task)
}

// CompareJobs orders jobs by connector, then task.
func CompareJobs(a, b Job) int {
	return cmp.Or(strings.Compare(a.Connector, b.Connector), cmp.Compare(a.Task, b.Task))
}

// parseTask undoes String for a task. Names may hold "-" themselves.
func parseTask(text string) (Job, bool) {
	dash := strings.LastIndexByte(text, '-')
	if dash < 0 {
		return Job{}, false
	}
	task, err := strconv.ParseUint(text[dash+1:], 10, 31)
	return Job{Connector: text[:dash], Task: int(task)}, err == nil
}
