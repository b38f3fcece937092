package wire

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Target is the state that the user wants a connector in.
type Target string

// The target states. A connector with none is Started.
const (
	Started Target = "STARTED"
	Paused  Target = "PAUSED"
	Stopped Target = "STOPPED"
)

// Kind is the kind of a config topic record, and the start of its key.
type Kind string

// The kinds of config record.
const (
	KindConnector  Kind = "connector-"
	KindTask       Kind = "task-"
	KindCommit     Kind = "commit-"
	KindTarget     Kind = "target-state-"
	KindTaskCount  Kind = "tasks-fencing-"
	KindSessionKey Kind = "session-key"
	KindRestart    Kind = "restart-connector-"
	KindLogger     Kind = "logger-cluster-"
)

var kinds = []Kind{KindConnector, KindTask, KindCommit, KindTarget, KindTaskCount, KindSessionKey, KindRestart, KindLogger}

// SessionKey signs calls between workers.
type SessionKey struct {
	Secret    []byte
	Algorithm string
	// Created is in epoch milliseconds.
	Created int64
}

// ConfigEntry is a record of the config topic. Its Kind says which of the
// other fields count, and is empty for a record that means nothing to us.
type ConfigEntry struct {
	Kind Kind
	// Name is a connector's, or a logger's.
	Name      string
	Tombstone bool
	// Offset is set by the reader.
	Offset int64

	Properties               map[string]string // connector, task
	Task                     int               // task
	Count                    int               // commit, task count
	Target                   Target            // target
	SessionKey               SessionKey        // session key
	IncludeTasks, OnlyFailed bool              // restart
	Level                    string            // logger
}

// Encode returns the entry's record.
func (e ConfigEntry) Encode() (key, value []byte) {
	name := e.Name
	if e.Kind == KindTask {
		name = Job{e.Name, e.Task}.String()
	}
	key = []byte(string(e.Kind) + name)
	if e.Tombstone {
		return key, nil
	}
	return key, e.encodeValue()
}

func (e ConfigEntry) encodeValue() []byte {
	switch e.Kind {
	case KindCommit:
		return object(field("tasks", e.Count))
	case KindTaskCount:
		return object(field("task-count", e.Count))
	case KindTarget:
		// Workers that predate STOPPED read only the first member.
		old := e.Target
		if old == Stopped {
			old = Paused
		}
		return object(field("state", string(old)), field("state.v2", string(e.Target)))
	case KindSessionKey:
		return object(
			field("key", base64.StdEncoding.EncodeToString(e.SessionKey.Secret)),
			field("algorithm", e.SessionKey.Algorithm),
			field("creation-timestamp", e.SessionKey.Created))
	case KindRestart:
		return object(field("include-tasks", e.IncludeTasks), field("only-failed", e.OnlyFailed))
	case KindLogger:
		return object(field("level", e.Level))
	default:
		var properties connect.Fields
		for _, name := range slices.Sorted(maps.Keys(e.Properties)) {
			properties = append(properties, field(name, e.Properties[name]))
		}
		return nested("properties", object(properties...))
	}
}

// configValue has the members of every kind of value.
type configValue struct {
	Properties   map[string]*string `json:"properties"`
	Tasks        *uint16            `json:"tasks"`
	TaskCount    *uint16            `json:"task-count"`
	State        Target             `json:"state"`
	StateV2      Target             `json:"state.v2"`
	Key          []byte             `json:"key"`
	Algorithm    string             `json:"algorithm"`
	Created      int64              `json:"creation-timestamp"`
	IncludeTasks bool               `json:"include-tasks"`
	OnlyFailed   bool               `json:"only-failed"`
	Level        string             `json:"level"`
}

var errIncomplete = errors.New("its value lacks a member that it needs")

// DecodeConfig reads a config topic record. An unknown key is no error, since
// later Kafka releases may add kinds.
func DecodeConfig(key, value []byte) (ConfigEntry, error) {
	var e ConfigEntry
	for _, kind := range kinds {
		if name, ok := strings.CutPrefix(string(key), string(kind)); ok {
			e = ConfigEntry{Kind: kind, Name: name, Tombstone: value == nil}
		}
	}
	if e.Kind == KindTask {
		job, ok := parseTask(e.Name)
		if !ok {
			return ConfigEntry{}, errors.New("its key does not end in a task number")
		}
		e.Name, e.Task = job.Connector, job.Task
	}
	if value == nil {
		return e, nil
	}
	v, err := decodeExact[configValue](value)
	if err != nil {
		return e, err
	}
	if !e.fill(v) {
		return e, errIncomplete
	}
	return e, nil
}

// fill takes the members that e's kind has, and reports whether all were there.
func (e *ConfigEntry) fill(v configValue) bool {
	switch e.Kind {
	case KindConnector, KindTask:
		e.Properties = make(map[string]string, len(v.Properties))
		for name, value := range v.Properties {
			if value != nil { // null means unset
				e.Properties[name] = *value
			}
		}
		return v.Properties != nil
	case KindCommit:
		return e.fillCount(v.Tasks)
	case KindTaskCount:
		return e.fillCount(v.TaskCount)
	case KindTarget:
		e.Target = cmp.Or(v.StateV2, v.State)
		return e.Target == Started || e.Target == Paused || e.Target == Stopped
	case KindSessionKey:
		e.SessionKey = SessionKey{Secret: v.Key, Algorithm: v.Algorithm, Created: v.Created}
		return len(v.Key) > 0
	case KindRestart:
		e.IncludeTasks, e.OnlyFailed = v.IncludeTasks, v.OnlyFailed
	case KindLogger:
		e.Level = v.Level
		return v.Level != ""
	}
	return true
}

func (e *ConfigEntry) fillCount(count *uint16) bool {
	if count != nil {
		e.Count = int(*count)
	}
	return count != nil
}
