package member

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/runtime/internal/assign"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// leaderView is the part of a [View] that only the leader knows.
type leaderView struct {
	owners  map[wire.Job]string
	unowned []wire.Job
	peers   []Peer
}

// lead decides a round. It returns each member's assignment, and who owns what.
func (m *Member) lead(ctx context.Context, joined group.Joined) (map[string][]byte, leaderView) {
	members, peers, offsets := m.readMembers(joined.Members)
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

	led := leaderView{owners: map[wire.Job]string{}}
	for i, member := range members {
		if peer := peers[member.ID]; !member.Foreign {
			members[i].Unable, led.peers = m.unable(snapshot, peer.Classes), append(led.peers, peer)
			if m.opts.LeaderRunsConnectors && member.ID != joined.MemberID {
				for _, name := range snapshot.Names() {
					members[i].Unable[wire.ConnectorJob(name)] = true
				}
			}
		}
	}
	var decision assign.Decision
	if !common.LeaderBehind {
		round := assign.Round{Generation: joined.Generation, Members: members, Jobs: snapshot.Jobs(), MaxDelay: m.opts.MaxDelay}
		m.memory, decision = assign.Next(m.memory, round, time.Now())
		common.DelayMillis = int32((decision.Delay + time.Millisecond - 1).Milliseconds())
	}
	assignments := map[string][]byte{}
	for _, member := range members {
		common.Assigned, common.Revoked = decision.Assigned[member.ID], decision.Revoked[member.ID]
		assignments[member.ID] = common.Encode()
		for _, job := range slices.Concat(member.Owns, common.Assigned) {
			led.owners[job] = peers[member.ID].URL
		}
	}
	led.unowned = slices.DeleteFunc(snapshot.Jobs(), func(job wire.Job) bool { return led.owners[job] != "" })
	return assignments, led
}

// readMembers also returns what each says of itself, by ID, and our members' config offsets.
func (m *Member) readMembers(joined []group.MemberInfo) (members []assign.Member, peers map[string]Peer, offsets []int64) {
	peers, offsets = map[string]Peer{}, []int64{configOffset(m.opts.Configs.Snapshot().Mark)}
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
		members, peers[other.ID] = append(members, member), Peer{URL: metadata.URL, Classes: metadata.Classes}
	}
	return members, peers, offsets
}
