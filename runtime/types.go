package runtime

import "github.com/penstock-connect/penstock/connect"

// ServerInfo is the reply to GET /.
type ServerInfo struct {
	// Version is the Kafka Connect release whose API the worker serves.
	Version        string `json:"version"`
	Commit         string `json:"commit"`
	KafkaClusterID string `json:"kafka_cluster_id"`
}

// ConnectorInfo is a connector's stored config and its tasks.
type ConnectorInfo struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []TaskID          `json:"tasks"`
	Type   string            `json:"type"`
	// Warnings are those of the config just stored. A read has none.
	Warnings []connect.Warning `json:"-"`
}

// TaskID names a task.
type TaskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

// TaskInfo is a task's stored config.
type TaskInfo struct {
	ID     TaskID            `json:"id"`
	Config map[string]string `json:"config"`
}

// ConnectorStatus is the state of a connector and its tasks.
type ConnectorStatus struct {
	Name      string       `json:"name"`
	Connector State        `json:"connector"`
	Tasks     []TaskStatus `json:"tasks"`
	Type      string       `json:"type"`
}

// State is what a connector or task is doing, and where.
type State struct {
	// State is UNASSIGNED, RUNNING, PAUSED, STOPPED, RESTARTING or FAILED.
	State    string `json:"state"`
	WorkerID string `json:"worker_id"`
	// Trace says why it failed, or why it cannot progress for now.
	Trace string `json:"trace,omitempty"`
	// Version is the plugin's.
	Version string `json:"version,omitempty"`
}

// TaskStatus is the state of one task.
type TaskStatus struct {
	ID int `json:"id"`
	State
}

// Overview is all that GET /connectors can expand for one connector.
type Overview struct {
	Info   ConnectorInfo   `json:"info"`
	Status ConnectorStatus `json:"status"`
}

// RestartOptions selects what [Worker.Restart] restarts.
type RestartOptions struct {
	IncludeTasks, OnlyFailed bool
}

// Offset is one source partition's stored offset. Both maps are flat; decode
// their numbers as json.Number to keep large integers exact.
type Offset struct {
	Partition map[string]any `json:"partition"`
	// Offset is nil to delete the partition's offset.
	Offset map[string]any `json:"offset"`
}

// PluginInfo names an installed plugin.
type PluginInfo struct {
	Class   string `json:"class"`
	Type    string `json:"type"`
	Version string `json:"version,omitempty"`
}

// ConfigDefinition describes a plugin's setting.
type ConfigDefinition struct {
	Name          string   `json:"name"`
	Type          string   `json:"type"`
	Required      bool     `json:"required"`
	DefaultValue  *string  `json:"default_value"`
	Importance    string   `json:"importance"`
	Documentation string   `json:"documentation"`
	Group         *string  `json:"group"`
	Width         string   `json:"width"`
	DisplayName   string   `json:"display_name"`
	Dependents    []string `json:"dependents"`
	Order         int      `json:"order_in_group"`
}

// Validation is the verdict on a connector config.
type Validation struct {
	Name       string            `json:"name"`
	ErrorCount int               `json:"error_count"`
	Groups     []string          `json:"groups"`
	Configs    []ValidatedConfig `json:"configs"`
	// Warnings name settings that have no effect. Java's reply has no place
	// for them, and strict clients refuse unknown members.
	Warnings []string `json:"-"`
	// KeyedWarnings are the same warnings, each with its key.
	KeyedWarnings []connect.Warning `json:"-"`
}

// ValidatedConfig is one setting of a [Validation].
type ValidatedConfig struct {
	Definition ConfigDefinition `json:"definition"`
	Value      ConfigValue      `json:"value"`
}

// ConfigValue is a setting's value and its faults.
type ConfigValue struct {
	Name              string   `json:"name"`
	Value             *string  `json:"value"`
	RecommendedValues []string `json:"recommended_values"`
	Errors            []string `json:"errors"`
	Visible           bool     `json:"visible"`
}

// LoggerLevel is a logger's level, and when it was changed in epoch ms.
type LoggerLevel struct {
	Level        string `json:"level"`
	LastModified *int64 `json:"last_modified"`
}

// SignedCall is a worker-to-worker request.
type SignedCall struct {
	Body []byte
	// Signature and Algorithm are the headers X-Connect-Authorization and
	// X-Connect-Request-Signature-Algorithm.
	Signature, Algorithm string
}
