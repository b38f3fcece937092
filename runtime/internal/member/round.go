package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/assign"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// round joins the group and takes on its assignment. It reports whether jobs
// were revoked, which calls for another round once they have stopped.
func (m *Member) round(ctx context.Context, actedOn int64) (revoked bool, err error) {
	_, stop := alongside(ctx, m.watchRound)
	defer stop()

	joined, err := m.group.Join(ctx, m.protocols(actedOn))
	if err != nil {
		return false, err
	}
	if last := m.id.Swap(&joined.MemberID); last != nil && *last != joined.MemberID && len(m.View().Owned) > 0 {
		return false, fmt.Errorf("the coordinator had dropped this worker: %w", kafka.ErrEvicted)
	}
	var assignments map[string][]byte
	var owners map[wire.Job]string
	if joined.LeaderID == joined.MemberID {
		assignments, owners = m.lead(ctx, joined)
	}
	sent := time.Now()
	reply, err := m.group.Sync(ctx, assignments)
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
	m.accept(joined, assignment, owners)
	return len(assignment.Revoked) > 0, nil
}

func (m *Member) protocols(actedOn int64) []kafka.GroupProtocol {
	metadata := wire.Metadata{URL: m.opts.URL, ConfigOffset: configOffset(actedOn)}
	var protocols []kafka.GroupProtocol
	for _, protocol := range m.opts.Protocols {
		metadata.Version = protocol.Version
		if view := m.View(); view.Rounds > 0 {
			metadata.Allocation = &wire.Assignment{
				Version: protocol.Version, LeaderURL: view.LeaderURL,
				ConfigOffset: configOffset(view.ConfigMark), Assigned: m.ownedJobs(),
			}
		}
		protocols = append(protocols, kafka.GroupProtocol{Name: protocol.Name, Metadata: metadata.Encode()})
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

func (m *Member) accept(joined kafka.Joined, a wire.Assignment, owners map[wire.Job]string) {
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
	var unowned []wire.Job
	if leader {
		unowned = slices.DeleteFunc(m.opts.Configs.Snapshot().Jobs(), func(job wire.Job) bool { return owners[job] != "" })
	}
	m.update(func(v *View) {
		if leader && !v.Leader {
			v.Term++
		}
		*v = View{
			Rounds: v.Rounds + 1, Generation: joined.Generation, LeaderURL: a.LeaderURL, Leader: leader, Term: v.Term,
			ConfigMark: max(a.ConfigOffset, 0), Owned: owned, Owners: owners, Unowned: unowned, Rebalancing: len(a.Revoked) > 0,
		}
	})
	m.opts.Log.Info("Joined the group", "generation", joined.Generation, "leader", a.LeaderURL,
		"jobs", len(owned), "added", len(a.Assigned), "revoked", len(a.Revoked))
}

// lead decides a round. It returns each member's assignment, and who owns what.
func (m *Member) lead(ctx context.Context, joined kafka.Joined) (map[string][]byte, map[wire.Job]string) {
	members, urls, offsets := m.readMembers(joined.Members)
	common := wire.Assignment{Version: wire.Compatible.Version, LeaderID: joined.MemberID, LeaderURL: m.opts.URL}
	if joined.Protocol == wire.Sessioned.Name {
		common.Version = wire.Sessioned.Version
	}
	if slices.Max(offsets) > m.opts.Configs.Snapshot().Mark {
		common.LeaderBehind = m.catchUp(ctx) != nil
	}
	snapshot := m.opts.Configs.Snapshot()
	// A member that is behind gets one more round to act on the config. If it
	// cannot, for a fault or because compaction took the record, we go on.
	common.ConfigOffset = slices.Min(offsets)
	if snapshot.Mark == m.ledOn {
		common.ConfigOffset = max(slices.Max(offsets), configOffset(snapshot.Mark))
	}
	m.ledOn = snapshot.Mark

	var decision assign.Decision
	if !common.LeaderBehind {
		round := assign.Round{Generation: joined.Generation, Members: members, Jobs: snapshot.Jobs(), MaxDelay: m.opts.MaxDelay}
		m.memory, decision = assign.Next(m.memory, round, time.Now())
		common.DelayMillis = int32((decision.Delay + time.Millisecond - 1).Milliseconds())
	}
	assignments, owners := map[string][]byte{}, map[wire.Job]string{}
	for _, member := range members {
		common.Assigned, common.Revoked = decision.Assigned[member.ID], decision.Revoked[member.ID]
		assignments[member.ID] = common.Encode()
		for _, job := range slices.Concat(member.Owns, common.Assigned) {
			owners[job] = urls[member.ID]
		}
	}
	return assignments, owners
}

// readMembers also returns their URLs by ID, and our members' config offsets.
func (m *Member) readMembers(joined []kafka.GroupMember) (members []assign.Member, urls map[string]string, offsets []int64) {
	urls, offsets = map[string]string{}, []int64{configOffset(m.opts.Configs.Snapshot().Mark)}
	for _, other := range joined {
		metadata, err := wire.DecodeMetadata(other.Metadata)
		member := assign.Member{ID: other.ID, Foreign: err != nil || !m.isPeer(other.ID)}
		if err == nil && metadata.Allocation != nil {
			member.Owns = metadata.Allocation.Assigned
		}
		switch {
		case !member.Foreign:
			offsets = append(offsets, metadata.ConfigOffset)
		case isOurs(other.ID):
			m.opts.Log.Warn("A worker with other internal topics has joined the group and is given no work; give it these, or a group.id of its own",
				"member", other.ID, "url", metadata.URL, "topics", m.opts.Topics)
		default:
			m.opts.Log.Warn("A Java worker has joined the group and is given no work; mixed groups are not supported, so stop it",
				"member", other.ID, "url", metadata.URL)
		}
		members, urls[other.ID] = append(members, member), metadata.URL
	}
	return members, urls, offsets
}
