package wire

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// State is what a connector or task is doing.
type State string

// The states. Java discards a status with any other.
const (
	StateUnassigned State = "UNASSIGNED"
	StateRunning    State = "RUNNING"
	StatePaused     State = "PAUSED"
	StateFailed     State = "FAILED"
	StateRestarting State = "RESTARTING"
	StateStopped    State = "STOPPED"
)

// states lists every state.
var states = []State{StateUnassigned, StateRunning, StatePaused, StateFailed, StateRestarting, StateStopped}

// NoticePrefix starts each line of a trace that tells of something other than a
// failure or a stall.
const NoticePrefix = "Notice: "

// Status is the value of a job's record in the status topic. The zero Status
// is its tombstone.
type Status struct {
	State      State  `json:"state"`
	Trace      string `json:"trace"`
	WorkerID   string `json:"worker_id"`
	Generation int32  `json:"generation"`
	Version    string `json:"version"`
}

// StatusKey is the key of a status topic record: a job's status or, with a
// Topic, the fact that the job's connector wrote there.
type StatusKey struct {
	Job   Job
	Topic string
}

const (
	connectorStatusPrefix = "status-connector-"
	taskStatusPrefix      = "status-task-"
	topicStatusPrefix     = "status-topic-"
	topicStatusSeparator  = ":connector-"
)

// Encode returns the key's bytes.
func (k StatusKey) Encode() []byte {
	switch {
	case k.Topic != "":
		return []byte(topicStatusPrefix + k.Topic + topicStatusSeparator + k.Job.Connector)
	case k.Job.IsTask():
		return []byte(taskStatusPrefix + k.Job.String())
	default:
		return []byte(connectorStatusPrefix + k.Job.Connector)
	}
}

// DecodeStatusKey undoes [StatusKey.Encode].
func DecodeStatusKey(key []byte) (StatusKey, error) {
	if name, ok := strings.CutPrefix(string(key), connectorStatusPrefix); ok {
		return StatusKey{Job: ConnectorJob(name)}, nil
	}
	if rest, ok := strings.CutPrefix(string(key), taskStatusPrefix); ok {
		if job, ok := parseTask(rest); ok {
			return StatusKey{Job: job}, nil
		}
	}
	if rest, ok := strings.CutPrefix(string(key), topicStatusPrefix); ok {
		if topic, name, ok := strings.Cut(rest, topicStatusSeparator); ok && topic != "" {
			return StatusKey{Job: ConnectorJob(name), Topic: topic}, nil
		}
	}
	return StatusKey{}, errors.New("its key names no connector, task or topic")
}

// Encode returns the status's bytes.
func (s Status) Encode() []byte {
	if s.State == "" {
		return nil
	}
	return object(field("state", string(s.State)), field("trace", textOrNull(s.Trace)),
		field("worker_id", s.WorkerID), field("generation", s.Generation), field("version", textOrNull(s.Version)))
}

// DecodeStatus undoes [Status.Encode].
func DecodeStatus(value []byte) (Status, error) {
	if value == nil {
		return Status{}, nil
	}
	var s Status
	if json.Unmarshal(value, &s) != nil {
		return s, errNotJSON
	}
	if !slices.Contains(states, s.State) {
		return s, errors.New("its state is unknown")
	}
	return s, nil
}

// EncodeTopicUse returns the value that records a task's first write to a topic.
func EncodeTopicUse(task Job, topic string, epochMillis int64) []byte {
	return nested("topic", object(field("name", topic), field("connector", task.Connector),
		field("task", task.Task), field("discoverTimestamp", epochMillis)))
}

func textOrNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}
