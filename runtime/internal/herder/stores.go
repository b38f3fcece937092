package herder

import (
	"context"

	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Configs is the config topic.
type Configs interface {
	member.Configs
	Append(context.Context, ...wire.ConfigEntry) error
}

// LeaderWriter writes to the config topic in transactions, until a later
// leader fences it.
type LeaderWriter interface {
	Append(context.Context, ...wire.ConfigEntry) error
	Close()
}

// Statuses is the status topic.
type Statuses interface {
	Jobs() []wire.Job
	Get(wire.Job) (status wire.Status, own bool)

	Claim(wire.Job, wire.Status)
	Release(wire.Job, wire.Status)
	Put(wire.Job, wire.Status)
	Disown()
	SetGeneration(int32)
	Flush(context.Context) error

	UseTopic(task wire.Job, topic string)
	OnTopicsReset(func(connector string))
}
