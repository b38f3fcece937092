package pubsubfake

import (
	"slices"
	"strconv"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/penstock-connect/penstock/internal/signal"
)

// One response holds at most this much, or one larger message.
const (
	responseMessages = 1000
	responseBytes    = 1 << 20
)

// entry is one message in one subscription.
type entry struct {
	message  *pb.PubsubMessage
	size     int
	attempts int
	chain    *chain // nil unless the message is ordered
	acked    bool

	// The current lease; ackID is 0 without one.
	ackID    uint64
	deadline time.Time
	holder   *puller
}

// chain holds an ordering key's messages, from the first that is not acked.
type chain struct {
	key     string
	entries []*entry
	leased  int
	queued  bool
}

// puller is a stream or a unary pull, with its flow control. A limit of 0 is none.
type puller struct {
	lease                 time.Duration
	maxMessages, maxBytes int
	messages, bytes       int
	wake                  signal.Wakeup
	ended                 chan error
}

func (p *puller) full() bool {
	return p.maxMessages > 0 && p.messages >= p.maxMessages || p.maxBytes > 0 && p.bytes >= p.maxBytes
}

func (p *puller) end(err error) {
	select {
	case p.ended <- err:
	default:
	}
}

type subscription struct {
	SubscriptionOptions
	topic, path string

	returned, fresh []*entry // unordered messages that wait; returned ones go first
	chains          map[string]*chain
	readyChains     []*chain
	leases          map[uint64]*entry
	lastAckID       uint64
	streams         map[*puller]bool
	retained        []*pb.PubsubMessage
	stats           Stats
}

func newSubscription(topic, path string, o SubscriptionOptions) *subscription {
	return &subscription{
		SubscriptionOptions: o, topic: topic, path: path,
		chains: map[string]*chain{}, leases: map[uint64]*entry{}, streams: map[*puller]bool{},
	}
}

func (s *subscription) publish(msgs []*pb.PubsubMessage) {
	if s.RetainAcked {
		s.retained = append(s.retained, msgs...)
	}
	s.stats.Published += len(msgs)
	s.enqueue(msgs)
}

func (s *subscription) enqueue(msgs []*pb.PubsubMessage) {
	for _, m := range msgs {
		e := &entry{message: m, size: messageSize(m)}
		if !s.Ordered || m.OrderingKey == "" {
			s.fresh = append(s.fresh, e)
			continue
		}
		if e.chain = s.chains[m.OrderingKey]; e.chain == nil {
			e.chain = &chain{key: m.OrderingKey}
			s.chains[m.OrderingKey] = e.chain
		}
		e.chain.entries = append(e.chain.entries, e)
		s.review(e.chain)
	}
	s.stats.Backlog += len(msgs)
	s.wakeStreams()
}

// review drops a chain's acked start, and queues the chain if its next batch may go.
func (s *subscription) review(c *chain) {
	for len(c.entries) > 0 && c.entries[0].acked {
		pop(&c.entries)
	}
	switch {
	case len(c.entries) == 0:
		delete(s.chains, c.key)
	case c.leased == 0 && !c.queued:
		c.queued = true
		s.readyChains = append(s.readyChains, c)
	}
}

// take leases one response's worth of messages to p.
func (s *subscription) take(p *puller, shift time.Duration) []*pb.ReceivedMessage {
	var taken []*pb.ReceivedMessage
	bytes, deadline := 0, s.deadline(p.lease)
	fits := func(e *entry) bool {
		return !p.full() && len(taken) < responseMessages && (bytes == 0 || bytes+e.size <= responseBytes)
	}
	add := func(e *entry) {
		if shift != 0 && e.attempts > 0 {
			e.message = proto.CloneOf(e.message)
			e.message.PublishTime = timestamppb.New(e.message.PublishTime.AsTime().Add(shift))
		}
		taken, bytes = append(taken, s.lend(e, p, deadline)), bytes+e.size
	}
	for len(s.returned) > 0 && fits(s.returned[0]) {
		add(pop(&s.returned))
	}
	for len(s.readyChains) > 0 && fits(s.readyChains[0].entries[0]) {
		c := pop(&s.readyChains)
		c.queued = false
		for i := 0; i < len(c.entries) && fits(c.entries[i]); i++ {
			add(c.entries[i])
		}
	}
	for len(s.fresh) > 0 && fits(s.fresh[0]) {
		add(pop(&s.fresh))
	}
	return taken
}

func (s *subscription) deadline(lease time.Duration) time.Time {
	if s.MaxLease > 0 {
		lease = min(lease, s.MaxLease)
	}
	return time.Now().Add(lease)
}

func (s *subscription) lend(e *entry, p *puller, deadline time.Time) *pb.ReceivedMessage {
	s.lastAckID++
	e.ackID, e.deadline, e.holder = s.lastAckID, deadline, p
	s.leases[e.ackID] = e
	p.messages++
	p.bytes += e.size
	if e.chain != nil {
		e.chain.leased++
	}
	e.attempts++
	s.stats.Delivered++
	s.stats.MostAttempts = max(s.stats.MostAttempts, e.attempts)
	s.stats.MostOutstanding = max(s.stats.MostOutstanding, len(s.leases))
	return &pb.ReceivedMessage{AckId: strconv.FormatUint(e.ackID, 10), Message: e.message}
}

func (s *subscription) endLease(e *entry) {
	delete(s.leases, e.ackID)
	e.holder.messages--
	e.holder.bytes -= e.size
	e.ackID, e.holder = 0, nil
	if e.chain != nil {
		e.chain.leased--
	}
}

func (s *subscription) ack(e *entry) {
	s.endLease(e)
	e.acked = true
	s.stats.Acked++
	s.stats.Backlog--
	if e.chain != nil {
		s.review(e.chain)
	}
}

// giveBack makes a leased message due again. As in the service, an ordered
// message takes its successors with it, acked ones too.
func (s *subscription) giveBack(e *entry) {
	if e.chain == nil {
		s.endLease(e)
		s.returned = append(s.returned, e)
		return
	}
	for _, next := range e.chain.entries[slices.Index(e.chain.entries, e):] {
		if next.attempts == 0 {
			break
		}
		if next.ackID != 0 {
			s.endLease(next)
		}
		if next.acked {
			next.acked = false
			s.stats.Backlog++
		}
	}
	s.review(e.chain)
}

// expire ends the leases that are due by now, in the order they were given.
func (s *subscription) expire(now time.Time) {
	var due []uint64
	for id, e := range s.leases {
		if !e.deadline.After(now) {
			due = append(due, id)
		}
	}
	if len(due) == 0 {
		return
	}
	slices.Sort(due)
	for _, id := range due {
		if e := s.leases[id]; e != nil {
			s.giveBack(e)
		}
	}
	s.stats.Expired += len(due)
	s.wakeStreams()
}

func (s *subscription) extend(e *entry, lease time.Duration) {
	if lease == 0 {
		s.stats.Nacked++
		s.giveBack(e)
		return
	}
	s.stats.Extended++
	s.stats.Extension = lease
	e.deadline = s.deadline(lease)
}

// replay makes every retained message due again and voids all leases.
func (s *subscription) replay() {
	for _, e := range s.leases {
		s.endLease(e)
	}
	s.returned, s.fresh, s.readyChains, s.stats.Backlog = nil, nil, nil, 0
	clear(s.chains)
	s.enqueue(s.retained)
}

func (s *subscription) wakeStreams() {
	for p := range s.streams {
		p.wake.Notify()
	}
}

func (s *subscription) endStreams(err error) {
	for p := range s.streams {
		p.end(err)
	}
}

func pop[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}
