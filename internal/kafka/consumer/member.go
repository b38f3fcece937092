package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/internal/signal"
)

// leaveTimeout bounds leaving. If it fails, the group waits for the session timeout.
const leaveTimeout = 2 * time.Second

// MemberOptions describe a [Member].
type MemberOptions struct {
	Group, ClientID string
	Subscription    Subscription
	// RebalanceTimeout is the longest that the owner takes over a [Change].
	RebalanceTimeout time.Duration
	// OnTrouble is told what keeps the member out of its group, and the zero Fault
	// when nothing does. OnMissing is told which topics do not exist. Neither may block.
	OnTrouble func(fault.Fault)
	OnMissing func(text string)
}

// Change is a change of the member's partitions.
type Change struct {
	// Revoked are to be given up. Their offsets can still be committed, unless they
	// are Lost: another member may then have them already.
	Revoked []kafka.TopicPartition
	Lost    bool
	// Assigned are new, each with the place to start.
	Assigned map[kafka.TopicPartition]Position
	// Done must be called when the change is made. The rebalance waits for it.
	Done func()
}

// Member keeps a place in a consumer group.
type Member struct {
	client   *cluster.Client
	settings *Settings
	options  MemberOptions
	group    *group.Group
	changes  chan Change
	faults   fault.Tracker[faultSource]
	// generation is nil while the member may not commit.
	generation atomic.Pointer[group.Generation]

	// Run's goroutine owns the rest, and lends member to the heartbeats.
	member     *group.Member
	assignors  *assignors
	owned      []kafka.TopicPartition
	heartbeats *heartbeats
	// answered is when the last request that renewed the session was sent.
	answered time.Time
}

type faultSource int

const (
	joining faultSource = iota
	heartbeating
	watchingTopics
)

// NewMember returns a member that joins in Run.
func NewMember(client *cluster.Client, s *Settings, o MemberOptions) *Member {
	m := &Member{
		client: client, settings: s, options: o, group: group.Named(client, o.Group),
		changes: make(chan Change), assignors: newAssignors(s.strategies),
	}
	m.faults.Report = o.OnTrouble
	m.member = m.group.NewMember(group.Options{
		ProtocolType: "consumer", ClientID: o.ClientID, SessionTimeout: s.sessionTimeout, RebalanceTimeout: o.RebalanceTimeout,
	})
	return m
}

// Changes delivers each change, one at a time.
func (m *Member) Changes() <-chan Change { return m.changes }

// Commit commits offsets as a member. The group refuses them, with a retriable
// error, if it has moved on without this member.
func (m *Member) Commit(ctx context.Context, offsets map[kafka.TopicPartition]int64) error {
	generation := m.generation.Load()
	if generation == nil {
		return connect.Retriable(fmt.Errorf("commit offsets to group %q: %w", m.options.Group, kafka.ErrEvicted))
	}
	return m.group.Commit(ctx, *generation, offsets)
}

// Generation returns the member's id and generation, or "" and -1.
func (m *Member) Generation() group.Generation {
	if generation := m.generation.Load(); generation != nil {
		return *generation
	}
	return group.Generation{Number: -1}
}

// Run stays in the group until ctx ends, and then leaves it and returns nil. It
// retries what can be retried.
func (m *Member) Run(ctx context.Context) error {
	defer m.leave()
	var backoff signal.Backoff
	for {
		err := m.serveGeneration(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			backoff.Reset()
			continue
		case !connect.IsRetriable(err):
			return err
		}
		m.stopHeartbeats()
		if errors.Is(err, kafka.ErrEvicted) || time.Since(m.answered) >= m.settings.sessionTimeout {
			m.loseAll(ctx)
		}
		if !errors.Is(err, kafka.ErrRebalancing) {
			m.faults.Set(joining, err)
		}
		backoff.Wait(ctx)
	}
}

// serveGeneration joins, passes on the new assignment, and returns nil when it is
// time to join again.
func (m *Member) serveGeneration(ctx context.Context) error {
	if !m.assignors.isCooperative() {
		m.revoke(ctx, m.owned, false)
	}
	topics, sizes, err := m.options.Subscription.Resolve(ctx, m.client)
	if err != nil {
		return err
	}
	m.options.OnMissing(m.options.Subscription.describeMissing(sizes))
	m.stopHeartbeats()
	assigned, planned, err := m.join(ctx, topics)
	if err != nil {
		return err
	}
	m.heartbeats = m.startHeartbeats(ctx)
	revoked, added := without(m.owned, assigned), without(assigned, m.owned)
	m.revoke(ctx, revoked, false)
	if err := m.assign(ctx, added); err != nil {
		return err
	}
	m.faults.Set(joining, nil)
	if len(revoked) > 0 {
		return nil // so that the group can give them to their new owners
	}
	if err := m.awaitRebalance(topics, planned); err != nil {
		return err
	}
	if cause := context.Cause(m.heartbeats.stable); errors.Is(cause, kafka.ErrEvicted) {
		m.loseAll(ctx)
	} else if cause != nil && !connect.IsRetriable(cause) {
		return cause
	}
	return nil
}

// join returns the member's partitions and, to a leader, the sizes of the topics that it divided.
func (m *Member) join(ctx context.Context, topics []string) (assigned []kafka.TopicPartition, planned map[string]int, err error) {
	protocols, err := m.assignors.offer(topics, m.owned)
	if err != nil {
		return nil, nil, err
	}
	// A member that died holds a rebalance up for its session timeout, which is no fault.
	defer m.faults.Watch(joining, m.settings.sessionTimeout+5*time.Second, func() error {
		return fmt.Errorf("group %q has not finished its rebalance: it waits for another member, or its coordinator is silent", m.options.Group)
	})()
	joined, err := m.member.Join(ctx, protocols)
	if err != nil {
		return nil, nil, err
	}
	if last := m.generation.Load(); last != nil && last.MemberID != joined.MemberID && len(m.owned) > 0 {
		// The offer claimed partitions that the group had already taken away.
		return nil, nil, connect.Retriable(fmt.Errorf("group %q: %w", m.options.Group, kafka.ErrEvicted))
	}
	m.answered = time.Now()
	var shares map[string][]byte
	if joined.MemberID == joined.LeaderID {
		if shares, planned, err = m.lead(ctx, joined); err != nil {
			return nil, nil, err
		}
	}
	own, err := m.member.Sync(ctx, shares)
	if err != nil {
		return nil, nil, err
	}
	m.answered = time.Now()
	m.generation.Store(&group.Generation{MemberID: joined.MemberID, Number: joined.Generation})
	assigned, err = m.assignors.accept(own, joined.Generation)
	return assigned, planned, err
}

func (m *Member) lead(ctx context.Context, joined group.Joined) (shares map[string][]byte, sizes map[string]int, err error) {
	members, err := subscriptionsIn(joined)
	if err != nil {
		return nil, nil, err
	}
	sizes = map[string]int{}
	if topics := members.topics(); len(topics) > 0 {
		if _, sizes, err = (Subscription{Topics: topics}).Resolve(ctx, m.client); err != nil {
			return nil, nil, err
		}
	}
	shares, err = m.assignors.assign(joined, members, sizes)
	return shares, sizes, err
}

// awaitRebalance returns when the heartbeats ask for it, when the subscribed topics
// change, or for a leader, when their sizes do.
func (m *Member) awaitRebalance(subscribed []string, planned map[string]int) error {
	ctx := m.heartbeats.stable
	defer m.faults.Set(watchingTopics, nil)
	for signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), m.settings.RefreshInterval()))) {
		topics, sizes, err := m.options.Subscription.resolve(ctx, m.client.RecheckTopics)
		if ctx.Err() != nil {
			return nil
		}
		if m.faults.Set(watchingTopics, err); connect.IsRetriable(err) {
			continue
		} else if err != nil {
			return err
		}
		m.options.OnMissing(m.options.Subscription.describeMissing(sizes))
		resized := func(topic string) bool { return sizes[topic] != planned[topic] }
		if !slices.Equal(topics, subscribed) || planned != nil && slices.ContainsFunc(topics, resized) {
			return nil
		}
	}
	return nil
}

// assign hands partitions over with their committed offsets.
func (m *Member) assign(ctx context.Context, added []kafka.TopicPartition) error {
	if len(added) == 0 {
		return nil
	}
	// The IDs come first, so that a topic made anew in between is noticed.
	topicIDs, err := topicIDsOf(ctx, m.client, added)
	if err != nil {
		return err
	}
	committed, err := admin.GroupOffsets(ctx, m.client, m.options.Group)
	if err != nil {
		return err
	}
	starts := map[kafka.TopicPartition]Position{}
	for _, tp := range added {
		offset, found := committed[tp]
		if !found {
			if offset, err = m.settings.resetOffset(); err != nil {
				return fmt.Errorf("group %q has no offset for %v, and %w", m.options.Group, tp, err)
			}
		}
		starts[tp] = Position{Offset: offset, topicID: topicIDs[tp.Topic], epoch: -1}
	}
	m.owned = slices.SortedFunc(slices.Values(slices.AppendSeq(m.owned, maps.Keys(starts))), kafka.TopicPartition.Compare)
	m.tell(ctx, Change{Assigned: starts})
	return nil
}

func (m *Member) revoke(ctx context.Context, partitions []kafka.TopicPartition, lost bool) {
	if len(partitions) > 0 {
		m.owned = without(m.owned, partitions)
		m.tell(ctx, Change{Revoked: partitions, Lost: lost})
	}
}

func (m *Member) loseAll(ctx context.Context) {
	m.generation.Store(nil)
	m.revoke(ctx, m.owned, true)
}

func (m *Member) tell(ctx context.Context, change Change) {
	made := make(chan struct{})
	change.Done = func() { close(made) }
	select {
	case m.changes <- change:
		signal.Wait(ctx, made)
	case <-ctx.Done():
	}
}

func (m *Member) leave() {
	m.stopHeartbeats()
	m.generation.Store(nil)
	m.faults.Close()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = m.member.Leave(ctx)
}

// without returns a copy of all, less those in the sorted list others.
func without(all, others []kafka.TopicPartition) []kafka.TopicPartition {
	return slices.DeleteFunc(slices.Clone(all), func(tp kafka.TopicPartition) bool {
		_, found := slices.BinarySearchFunc(others, tp, kafka.TopicPartition.Compare)
		return found
	})
}
