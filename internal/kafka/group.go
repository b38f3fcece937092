package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// GroupOptions describes a member of a group.
type GroupOptions struct {
	ID, ProtocolType, ClientID       string
	SessionTimeout, RebalanceTimeout time.Duration
}

// GroupProtocol is a protocol that a member offers.
type GroupProtocol struct {
	Name     string
	Metadata []byte
}

// Joined is the result of a join. Only the leader gets Members.
type Joined struct {
	MemberID, LeaderID, Protocol string
	Generation                   int32
	Members                      []GroupMember
}

// Group is one member of a classic group, on its own connection to the
// coordinator. It is for one goroutine, which must end with Leave.
type Group struct {
	options     GroupOptions
	client      *Client
	coordinator *coordinator
	conn        *conn
	memberID    string
	generation  int32
}

// Group returns a member that has yet to join.
func (c *Client) Group(o GroupOptions) *Group {
	o.ClientID = cmp.Or(o.ClientID, c.settings.ClientID)
	return &Group{options: o, client: c, coordinator: c.coordinator(sarama.CoordinatorGroup, o.ID), generation: -1}
}

// Join waits for the group's next generation. Protocols are in order of preference.
func (g *Group) Join(ctx context.Context, protocols []GroupProtocol) (Joined, error) {
	reply, err := g.join(ctx, protocols)
	if errors.Is(err, ErrEvicted) {
		reply, err = g.join(ctx, protocols) // as a new member
	}
	switch {
	case codeOf(err) == sarama.ErrInvalidSessionTimeout:
		return Joined{}, fmt.Errorf("%w; keep session.timeout.ms within the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms", err)
	case codeOf(err) == sarama.ErrInconsistentGroupProtocol:
		return Joined{}, fmt.Errorf("%w; consumers or workers of another kind use this group: choose another group.id", err)
	case err != nil:
		return Joined{}, err
	}
	g.generation = reply.GenerationId
	joined := Joined{MemberID: reply.MemberId, LeaderID: reply.LeaderId, Protocol: reply.GroupProtocol, Generation: reply.GenerationId}
	for _, m := range reply.Members {
		joined.Members = append(joined.Members, GroupMember{ID: m.MemberId, Metadata: m.Metadata})
	}
	return joined, nil
}

func (g *Group) join(ctx context.Context, protocols []GroupProtocol) (reply *sarama.JoinGroupResponse, err error) {
	request := &sarama.JoinGroupRequest{
		Version: 5, GroupId: g.options.ID, ProtocolType: g.options.ProtocolType,
		SessionTimeout:   int32(g.options.SessionTimeout.Milliseconds()),
		RebalanceTimeout: int32(g.options.RebalanceTimeout.Milliseconds()),
	}
	for _, p := range protocols {
		request.AddGroupProtocol(p.Name, p.Metadata)
	}
	err = g.ask(ctx, "join", g.joinTimeout(), func(cn *conn) (err error) {
		request.MemberId = g.memberID
		if reply, err = cn.JoinGroup(request); err != nil {
			return err
		}
		if reply.Err == sarama.ErrNoError || reply.Err == sarama.ErrMemberIdRequired {
			g.memberID = reply.MemberId
		}
		return fromCode(reply.Err, nil)
	})
	return reply, err
}

// Sync hands in the leader's assignments, by member id, and returns this
// member's own. Other members pass nil.
func (g *Group) Sync(ctx context.Context, assignments map[string][]byte) (own []byte, err error) {
	request := &sarama.SyncGroupRequest{Version: 3, GroupId: g.options.ID, GenerationId: g.generation, MemberId: g.memberID}
	for member, assignment := range assignments {
		request.AddGroupAssignment(member, append([]byte{}, assignment...)) // never null
	}
	err = g.ask(ctx, "sync with", g.joinTimeout(), func(cn *conn) error {
		reply, err := cn.SyncGroup(request)
		if err != nil {
			return err
		}
		own = reply.MemberAssignment
		return fromCode(reply.Err, nil)
	})
	return own, err
}

// Heartbeat keeps the membership alive. It returns [ErrRebalancing] or
// [ErrEvicted] when the member has to join again.
func (g *Group) Heartbeat(ctx context.Context) error {
	return g.ask(ctx, "heartbeat to", g.client.settings.RequestTimeout, func(cn *conn) error {
		reply, err := cn.Heartbeat(&sarama.HeartbeatRequest{Version: 3, GroupId: g.options.ID, GenerationId: g.generation, MemberId: g.memberID})
		if err != nil {
			return err
		}
		return fromCode(reply.Err, nil)
	})
}

// Leave gives up the membership and closes the connection. Join may follow.
func (g *Group) Leave(ctx context.Context) error {
	defer func() {
		g.memberID, g.generation = "", -1
		if g.conn != nil {
			g.conn.cut()
		}
	}()
	if g.memberID == "" {
		return nil
	}
	err := g.ask(ctx, "leave", g.client.settings.RequestTimeout, func(cn *conn) error {
		return leaveGroup(cn, g.options.ID, g.memberID)
	})
	if errors.Is(err, ErrEvicted) {
		return nil
	}
	return err
}

// joinTimeout bounds a request that the coordinator holds until all members are in.
func (g *Group) joinTimeout() time.Duration {
	return max(g.options.RebalanceTimeout+5*time.Second, g.client.settings.RequestTimeout)
}

func (g *Group) ask(ctx context.Context, verb string, timeout time.Duration, request func(*conn) error) error {
	err := g.coordinator.follow(ctx, func(address string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if g.conn != nil && g.conn.Addr() != address {
			g.conn.cut()
		}
		if g.conn == nil || g.conn.isCut() {
			if g.conn, err = g.client.open(ctx, address, g.options.ClientID, g.joinTimeout()); err != nil {
				return err
			}
		}
		return g.conn.call(ctx, func() error { return request(g.conn) })
	})
	if err == nil {
		return nil
	}
	if codeOf(err) == sarama.ErrUnknownMemberId {
		g.memberID = ""
	}
	return fmt.Errorf("%s group %q: %w", verb, g.options.ID, needsRight(err, "Read", "group", g.options.ID))
}
