// Package mm2 has the names and record formats of the topics in which
// MirrorMaker 2 keeps offset syncs, checkpoints and heartbeats. It does no I/O.
//
// Each of those topics is compacted and has one partition. Never write a
// tombstone to one: Java's readers fail on it.
package mm2

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// version leads the value of a checkpoint and of a heartbeat.
const version = 0

// OffsetSync says that a source partition's record at Upstream was written to the
// target at Downstream.
type OffsetSync struct {
	Topic                string // on the source
	Partition            int32
	Upstream, Downstream int64
}

// Key returns the record's key.
func (s OffsetSync) Key() []byte { return appendInt32(appendString(nil, s.Topic), s.Partition) }

// Value returns the record's value.
func (s OffsetSync) Value() []byte {
	return appendInt64(appendInt64(make([]byte, 0, 16), s.Upstream), s.Downstream)
}

// ParseOffsetSync reads a record of an offset-syncs topic.
func ParseOffsetSync(key, value []byte) (OffsetSync, error) {
	k, v := decoder{rest: key}, decoder{rest: value}
	s := OffsetSync{Topic: k.string(), Partition: k.int32(), Upstream: v.int64(), Downstream: v.int64()}
	if err := errors.Join(k.err, v.err); err != nil {
		return OffsetSync{}, fmt.Errorf("not an offset sync: %w", err)
	}
	return s, nil
}

// Checkpoint says that a group's offset Upstream on the source is Downstream on the target.
type Checkpoint struct {
	Group                string
	Topic                string // on the target
	Partition            int32
	Upstream, Downstream int64
	Metadata             string
}

// Key returns the record's key.
func (c Checkpoint) Key() []byte {
	return appendInt32(appendString(appendString(nil, c.Group), c.Topic), c.Partition)
}

// Value returns the record's value.
func (c Checkpoint) Value() []byte {
	b := binary.BigEndian.AppendUint16(make([]byte, 0, 20+len(c.Metadata)), version)
	return appendString(appendInt64(appendInt64(b, c.Upstream), c.Downstream), c.Metadata)
}

// ParseCheckpoint reads a record of a checkpoints topic.
func ParseCheckpoint(key, value []byte) (Checkpoint, error) {
	k, v := decoder{rest: key}, decoder{rest: value}
	v.version()
	c := Checkpoint{
		Group: k.string(), Topic: k.string(), Partition: k.int32(),
		Upstream: v.int64(), Downstream: v.int64(), Metadata: v.string(),
	}
	if err := errors.Join(k.err, v.err); err != nil {
		return Checkpoint{}, fmt.Errorf("not a checkpoint: %w", err)
	}
	return c, nil
}

// Heartbeat says that the flow between two clusters was running at a time.
type Heartbeat struct {
	Source, Target string // aliases
	UnixMilli      int64
}

// Key returns the record's key.
func (h Heartbeat) Key() []byte { return appendString(appendString(nil, h.Source), h.Target) }

// Value returns the record's value.
func (h Heartbeat) Value() []byte {
	return appendInt64(binary.BigEndian.AppendUint16(make([]byte, 0, 10), version), h.UnixMilli)
}

// ParseHeartbeat reads a record of a heartbeats topic.
func ParseHeartbeat(key, value []byte) (Heartbeat, error) {
	k, v := decoder{rest: key}, decoder{rest: value}
	v.version()
	h := Heartbeat{Source: k.string(), Target: k.string(), UnixMilli: v.int64()}
	if err := errors.Join(k.err, v.err); err != nil {
		return Heartbeat{}, fmt.Errorf("not a heartbeat: %w", err)
	}
	return h, nil
}
