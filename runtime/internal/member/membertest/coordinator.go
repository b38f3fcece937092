// Package membertest has a group coordinator and a config topic in memory, for
// tests on a fake clock.
package membertest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Group follows Kafka's classic group protocol. The zero Group is empty.
type Group struct {
	changed signal.Change

	mu          sync.Mutex
	members     []*entry // the oldest leads
	made        int
	generation  int32
	joining     bool
	assignments map[string][]byte // nil until the leader has synced
}

type entry struct {
	id, clientID string
	protocol     group.Protocol
	waiting      bool // in a join, during which its session cannot expire
	joined       group.Joined
	expiry       *time.Timer
}

// MemberIDs lists the members, oldest first.
func (g *Group) MemberIDs() (ids []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range g.members {
		ids = append(ids, e.id)
	}
	return ids
}

// Evict drops a member, as when its session expires.
func (g *Group) Evict(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if e := g.find(id); e != nil {
		e.expiry.Stop()
		g.members = slices.DeleteFunc(g.members, func(other *entry) bool { return other == e })
		g.rebalance()
	}
}

func (g *Group) find(id string) *entry {
	if i := slices.IndexFunc(g.members, func(e *entry) bool { return e.id == id }); i >= 0 {
		return g.members[i]
	}
	return nil
}

// rebalance starts a generation once every member has joined.
func (g *Group) rebalance() {
	defer g.changed.Notify()
	g.joining, g.assignments = true, nil
	if len(g.members) == 0 || slices.ContainsFunc(g.members, func(e *entry) bool { return !e.waiting }) {
		return
	}
	g.generation++
	g.joining = false
	leader := g.members[0]
	for _, e := range g.members {
		e.waiting, e.joined = false, group.Joined{MemberID: e.id, LeaderID: leader.id, Protocol: leader.protocol.Name, Generation: g.generation}
		leader.joined.Members = append(leader.joined.Members, group.MemberInfo{ID: e.id, Metadata: e.protocol.Metadata})
	}
}

// await returns once done, called under the lock, does.
func (g *Group) await(ctx context.Context, done func() bool) error {
	return g.changed.Await(ctx, func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return done()
	})
}

// Link is one worker's connection to a Group.
type Link struct {
	group *Group
	cut   atomic.Bool
}

// Link returns a new connection.
func (g *Group) Link() *Link { return &Link{group: g} }

// SetCut makes requests hang, or lets them through again.
func (l *Link) SetCut(cut bool) {
	l.cut.Store(cut)
	l.group.changed.Notify()
}

// request runs answer under the group's lock once the link is whole.
func (l *Link) request(ctx context.Context, answer func() error) error {
	if err := l.group.await(ctx, func() bool { return !l.cut.Load() }); err != nil {
		return err
	}
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	return answer()
}

// Describe implements [member.Coordinator].
func (l *Link) Describe(ctx context.Context) (described group.Description, err error) {
	err = l.request(ctx, func() error {
		described.ProtocolType = wire.ProtocolType
		for _, e := range l.group.members {
			described.Members = append(described.Members, group.MemberInfo{ID: e.id, ClientID: e.clientID})
		}
		return nil
	})
	return described, err
}

// Remove implements [member.Coordinator].
func (l *Link) Remove(ctx context.Context, memberID string) error {
	err := l.request(ctx, func() error { return nil })
	if err == nil {
		l.group.Evict(memberID)
	}
	return err
}

// NewSession implements [member.Coordinator].
func (l *Link) NewSession(o group.Options) member.Session {
	return &session{link: l, group: l.group, options: o}
}

type session struct {
	link       *Link
	group      *Group
	options    group.Options
	id         string
	generation int32
}

func (s *session) Join(ctx context.Context, protocols []group.Protocol) (joined group.Joined, err error) {
	g := s.group
	var e *entry
	err = s.link.request(ctx, func() error {
		if e = g.find(s.id); e == nil {
			g.made++
			id := fmt.Sprint(s.options.ClientID, "-", g.made)
			e = &entry{id: id, clientID: s.options.ClientID, expiry: time.AfterFunc(s.options.SessionTimeout, func() { g.Evict(id) })}
			s.id, g.members = id, append(g.members, e)
		}
		e.expiry.Stop()
		e.protocol, e.waiting = protocols[0], true
		g.rebalance()
		return nil
	})
	if err != nil {
		return joined, err
	}
	err = g.await(ctx, func() bool { joined = e.joined; return !e.waiting })
	e.expiry.Reset(s.options.SessionTimeout)
	s.generation = joined.Generation
	return joined, err
}

// check answers for the member's generation, and renews its session.
func (s *session) check() error {
	e := s.group.find(s.id)
	if e == nil {
		return kafka.ErrEvicted
	}
	e.expiry.Reset(s.options.SessionTimeout)
	if s.group.joining || s.generation != s.group.generation {
		return kafka.ErrRebalancing
	}
	return nil
}

func (s *session) Sync(ctx context.Context, assignments map[string][]byte) (own []byte, err error) {
	g := s.group
	err = s.link.request(ctx, func() error {
		if s.check() == nil && assignments != nil {
			g.assignments = maps.Clone(assignments)
			g.changed.Notify()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var refusal error
	if err := g.await(ctx, func() bool { own, refusal = g.assignments[s.id], s.check(); return own != nil || refusal != nil }); err != nil {
		return nil, err
	}
	return own, refusal
}

func (s *session) Heartbeat(ctx context.Context) error { return s.link.request(ctx, s.check) }

func (s *session) Leave(ctx context.Context) error { return s.link.Remove(ctx, s.id) }
