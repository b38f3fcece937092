package pubsub

import (
	"slices"
	"strings"
	"time"
)

// content is what a record is made from: a message, or an entry of a batch message.
type content struct {
	ID          string
	Data        []byte
	Attributes  attributes
	PublishTime time.Time
	OrderingKey string
}

// message is one delivery, from its receipt until it is settled.
type message struct {
	content
	ref      ref
	received time.Time
	size     int64
	ackID    string
	leases   *leases
	// settled is made, under the tracker's lock, once another copy waits for this one.
	settled chan struct{}
	// rewrite marks a delivered message that is written again, to follow an older one of its key.
	rewrite bool

	// Guarded by the lock of its leases.
	leased     bool
	ackWanted  bool      // and waiting for its turn in ackQueue
	ackBlocked bool      // since an earlier message of its key was not acked
	ackQueue   *ackQueue // nil unless acks must be in order
	dueAt      time.Time // of its next renewal, or of the next try of its ack or nack
	// failingSince is when its ack or nack first failed. Only its session's rounds use it.
	failingSince time.Time

	// Guarded by the task's lock.
	unsettled                 int // records
	failed, expired, finished bool
}

// dropContent frees m's share of its response. m itself lives on until Pub/Sub
// has its outcome, and no limit counts its bytes meanwhile.
func (m *message) dropContent() { m.content = content{} }

// receive completes the messages of a response.
func (s *session) receive(r *response) {
	now, messages := time.Now(), r.messages
	for i := range messages {
		m := &messages[i]
		m.ref, m.received, m.leases, m.size = s.task.identify(&m.content, r.ordered), now, s.leases, int64(len(m.Data))
		for _, a := range m.Attributes {
			m.size += int64(len(a.name) + len(a.value))
		}
	}
}

type attribute struct{ name, value string }

// attributes are sorted by name, and have each name once.
type attributes []attribute

// tidied makes attributes of a list in any order. Of equal names, the last counts.
func (list attributes) tidied() attributes {
	slices.Reverse(list)
	slices.SortStableFunc(list, func(a, b attribute) int { return strings.Compare(a.name, b.name) })
	return slices.CompactFunc(list, func(a, b attribute) bool { return a.name == b.name })
}

func (list attributes) lookup(name string) (value string, ok bool) {
	for _, a := range list {
		if a.name == name {
			return a.value, true
		}
	}
	return "", false
}

func (list attributes) get(name string) string {
	value, _ := list.lookup(name)
	return value
}
