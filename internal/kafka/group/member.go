// Package group takes part in Kafka's classic group protocol: join, sync,
// heartbeat and leave. The caller encodes the metadata and the assignments.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/transport"
)

// Options describes a member of a group.
type Options struct {
	ProtocolType, ClientID           string
	SessionTimeout, RebalanceTimeout time.Duration
}

// Protocol is a protocol that a member offers.
type Protocol struct {
	Name     string
	Metadata []byte
}

// Joined is the result of a join. Only the leader gets Members.
type Joined struct {
	MemberID, LeaderID, Protocol string
	Generation                   int32
	Members                      []MemberInfo
}

// Member is one member of a classic group, on its own connection to the
// coordinator. It is for one goroutine, which must end with Leave.
type Member struct {
	options    Options
	group      *Group
	conn       *transport.SaramaConn
	memberID   string
	generation int32
}

// NewMember returns a member that has yet to join.
func (g *Group) NewMember(o Options) *Member {
	o.ClientID = cmp.Or(o.ClientID, g.client.ClientID())
	return &Member{options: o, group: g, generation: -1}
}

// Join waits for the group's next generation. Protocols are in order of preference.
func (m *Member) Join(ctx context.Context, protocols []Protocol) (Joined, error) {
	reply, err := m.join(ctx, protocols)
	if errors.Is(err, kafka.ErrEvicted) {
		reply, err = m.join(ctx, protocols) // as a new member
	}
	switch {
	case kafka.CodeOf(err) == sarama.ErrInvalidSessionTimeout:
		return Joined{}, fmt.Errorf("%w; keep session.timeout.ms within the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms", err)
	case kafka.CodeOf(err) == sarama.ErrInconsistentGroupProtocol:
		return Joined{}, fmt.Errorf("%w; consumers or workers of another kind use this group: choose another group.id", err)
	case err != nil:
		return Joined{}, err
	}
	m.generation = reply.GenerationId
	joined := Joined{MemberID: reply.MemberId, LeaderID: reply.LeaderId, Protocol: reply.GroupProtocol, Generation: reply.GenerationId}
	for _, other := range reply.Members {
		joined.Members = append(joined.Members, MemberInfo{ID: other.MemberId, Metadata: other.Metadata})
	}
	return joined, nil
}

func (m *Member) join(ctx context.Context, protocols []Protocol) (reply *sarama.JoinGroupResponse, err error) {
	request := &sarama.JoinGroupRequest{
		Version: 5, GroupId: m.group.id, ProtocolType: m.options.ProtocolType,
		SessionTimeout:   int32(m.options.SessionTimeout.Milliseconds()),
		RebalanceTimeout: int32(m.options.RebalanceTimeout.Milliseconds()),
	}
	for _, p := range protocols {
		request.AddGroupProtocol(p.Name, p.Metadata)
	}
	err = m.ask(ctx, "join", m.joinTimeout(), func(broker *sarama.Broker) (err error) {
		for range 2 { // a new member is first given its id, and asks again at once
			request.MemberId = m.memberID
			if reply, err = broker.JoinGroup(request); err != nil {
				return err
			}
			if reply.Err == sarama.ErrNoError || reply.Err == sarama.ErrMemberIdRequired {
				m.memberID = reply.MemberId
			}
			if reply.Err != sarama.ErrMemberIdRequired {
				break
			}
		}
		return kafka.FromCode(reply.Err, nil)
	})
	return reply, err
}

// Sync hands in the leader's assignments, by member id, and returns this
// member's own. Other members pass nil.
func (m *Member) Sync(ctx context.Context, assignments map[string][]byte) (own []byte, err error) {
	request := &sarama.SyncGroupRequest{Version: 3, GroupId: m.group.id, GenerationId: m.generation, MemberId: m.memberID}
	for member, assignment := range assignments {
		request.AddGroupAssignment(member, append([]byte{}, assignment...)) // never null
	}
	err = m.ask(ctx, "sync with", m.joinTimeout(), func(broker *sarama.Broker) error {
		reply, err := broker.SyncGroup(request)
		if err != nil {
			return err
		}
		own = reply.MemberAssignment
		return kafka.FromCode(reply.Err, nil)
	})
	return own, err
}

// Heartbeat keeps the membership alive. It returns [kafka.ErrRebalancing] or
// [kafka.ErrEvicted] when the member has to join again.
func (m *Member) Heartbeat(ctx context.Context) error {
	return m.ask(ctx, "heartbeat to", m.group.client.RequestTimeout(), func(broker *sarama.Broker) error {
		reply, err := broker.Heartbeat(&sarama.HeartbeatRequest{Version: 3, GroupId: m.group.id, GenerationId: m.generation, MemberId: m.memberID})
		if err != nil {
			return err
		}
		return kafka.FromCode(reply.Err, nil)
	})
}

// Leave gives up the membership and closes the connection. Join may follow.
func (m *Member) Leave(ctx context.Context) error {
	defer func() {
		m.memberID, m.generation = "", -1
		if m.conn != nil {
			m.conn.Close()
		}
	}()
	if m.memberID == "" {
		return nil
	}
	err := m.ask(ctx, "leave", m.group.client.RequestTimeout(), func(broker *sarama.Broker) error {
		return leaveGroup(broker, m.group.id, m.memberID)
	})
	if errors.Is(err, kafka.ErrEvicted) {
		return nil
	}
	return err
}

// joinTimeout bounds a request that the coordinator holds until all members are in.
func (m *Member) joinTimeout() time.Duration {
	return max(m.options.RebalanceTimeout+5*time.Second, m.group.client.RequestTimeout())
}

func (m *Member) ask(ctx context.Context, verb string, timeout time.Duration, request func(*sarama.Broker) error) error {
	err := m.group.coordinator.Follow(ctx, func(address string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if m.conn != nil && m.conn.Addr() != address {
			m.conn.Close()
		}
		if m.conn == nil || m.conn.IsClosed() {
			if m.conn, err = m.group.client.Dialer().DialSarama(ctx, address, m.options.ClientID, m.joinTimeout()); err != nil {
				return err
			}
		}
		return m.conn.Call(ctx, request)
	})
	if err == nil {
		return nil
	}
	if kafka.CodeOf(err) == sarama.ErrUnknownMemberId {
		m.memberID = ""
	}
	return fmt.Errorf("%s group %q: %w", verb, m.group.id, kafka.NeedsRight(err, "Read", "group", m.group.id))
}
