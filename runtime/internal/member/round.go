package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// round joins the group and takes on its assignment. It reports whether jobs
// were revoked, which calls for another round once they have stopped.
func (m *Member) round(ctx context.Context, actedOn int64) (revoked bool, err error) {
	_, stop := alongside(ctx, m.watchRound)
	defer stop()

	joined, err := m.session.Join(ctx, m.protocols(actedOn))
	if err != nil {
		return false, err
	}
	if last := m.id.Swap(&joined.MemberID); last != nil && *last != joined.MemberID && len(m.View().Owned) > 0 {
		return false, fmt.Errorf("the coordinator had dropped this worker: %w", kafka.ErrEvicted)
	}
	var assignments map[string][]byte
	var led leaderView
	if joined.LeaderID == joined.MemberID {
		assignments, led = m.lead(ctx, joined)
	}
	sent := time.Now()
	reply, err := m.session.Sync(ctx, assignments)
	if err != nil {
		return false, err
	}
	m.renew(sent, false)
	assignment, err := wire.DecodeAssignment(reply)
	if err != nil {
		return false, connect.Retriable(fmt.Errorf("the leader's assignment: %w", err))
	}
	if assignment.LeaderBehind {
		return false, connect.Retriable(errors.New("the leader cannot read the config topic"))
	}
	m.accept(joined, assignment, led)
	return len(assignment.Revoked) > 0, nil
}

func (m *Member) protocols(actedOn int64) []group.Protocol {
	metadata := wire.Metadata{URL: m.opts.URL, ConfigOffset: configOffset(actedOn), Classes: m.opts.Classes}
	var protocols []group.Protocol
	for _, protocol := range m.opts.Protocols {
		metadata.Version = protocol.Version
		if view := m.View(); view.Rounds > 0 {
			metadata.Allocation = &wire.Assignment{
				Version: protocol.Version, LeaderURL: view.LeaderURL,
				ConfigOffset: configOffset(view.ConfigMark), Assigned: m.ownedJobs(),
			}
		}
		protocols = append(protocols, group.Protocol{Name: protocol.Name, Metadata: metadata.Encode()})
	}
	return protocols
}

// configOffset is a mark as the protocol has it, with -1 for an empty topic.
func configOffset(mark int64) int64 {
	if mark == 0 {
		return -1
	}
	return mark
}

func (m *Member) accept(joined group.Joined, a wire.Assignment, led leaderView) {
	owned := map[wire.Job]bool{}
	maps.Copy(owned, m.View().Owned)
	for _, job := range a.Revoked {
		delete(owned, job)
	}
	for _, job := range a.Assigned {
		owned[job] = true
	}
	m.rejoinAt = time.Time{}
	if a.DelayMillis > 0 {
		m.rejoinAt = time.Now().Add(time.Duration(a.DelayMillis) * time.Millisecond)
	}
	leader := joined.LeaderID == joined.MemberID
	m.update(func(v *View) {
		if leader && !v.Leader {
			v.Term++
		}
		*v = View{
			Rounds: v.Rounds + 1, Generation: joined.Generation, LeaderURL: a.LeaderURL, Leader: leader, Term: v.Term,
			ConfigMark: max(a.ConfigOffset, 0), Owned: owned, Rebalancing: len(a.Revoked) > 0,
			Owners: led.owners, Unowned: led.unowned, Peers: led.peers,
		}
	})
	m.opts.Log.Info("Joined the group", "generation", joined.Generation, "leader", a.LeaderURL,
		"jobs", len(owned), "added", len(a.Assigned), "revoked", len(a.Revoked))
}
