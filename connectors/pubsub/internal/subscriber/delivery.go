package subscriber

import (
	"time"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

// Delivery is one copy of a message. Its lease is renewed until Ack or Nack,
// exactly one of which must be called.
type Delivery struct {
	Content  message.Content
	Received time.Time
	// Size is that of the content as received.
	Size int64
	// Token is for the Handler, which gets it back in Acked.
	Token any

	ackID    string
	leases   *leases
	response *response
	buffer   *responseBuffer // nil if none is to be released

	// Guarded by the lock of its leases.
	leased     bool
	calls      int32     // under way, that name it
	ackWanted  bool      // and waiting for its turn in ackQueue
	ackBlocked bool      // since an earlier message of its key was not acked
	ackQueue   *ackQueue // nil unless acks must be in order
	dueAt      instant   // of its next renewal, or of the next try of its ack or nack
	// failingSince is when its ack or nack first failed. Only the call that sends that uses it.
	failingSince instant
}

// instant is the time since a session's leases began, in a third of the bytes of
// a time.Time. Zero is earlier than any real one.
type instant = time.Duration

// Ack queues an ack for the next flush.
func (d *Delivery) Ack() { d.leases.ack(d) }

// AckWritten is Ack for a message whose write was confirmed at that time.
func (d *Delivery) AckWritten(at time.Time) {
	d.leases.roundTrip.written(d.Size, at.Sub(d.Received))
	d.Ack()
}

// Nack queues a nack for the next flush, so that Pub/Sub redelivers the message.
func (d *Delivery) Nack() { d.leases.nack(d) }

// DropContent frees d's share of its response. Call it once the content is no
// longer needed: d lives on until its flush, and no limit counts its bytes meanwhile.
func (d *Delivery) DropContent() { d.Content, d.buffer = message.Content{}, nil }

// RecycleContent is DropContent that also lets a later response overwrite the
// message's data. Call it only if nothing can read that any more.
func (d *Delivery) RecycleContent() {
	if d.buffer != nil {
		d.buffer.release()
	}
	d.DropContent()
}
