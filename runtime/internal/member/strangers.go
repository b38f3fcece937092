package member

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// marker starts the client ID of our members. The coordinator starts each
// member ID with the client ID, so the leader sees it too.
const marker = "penstock-worker"

// markFor adds a digest of the internal topics' names to the marker, since the
// protocol has no field for them.
func markFor(topics []string) string {
	return fmt.Sprintf("%s-%08x", marker, crc32.ChecksumIEEE([]byte(strings.Join(topics, ","))))
}

func markedClientID(mark, clientID string) string {
	if clientID == "" {
		return mark
	}
	return mark + "-" + clientID
}

func isOurs(id string) bool { return strings.HasPrefix(id, marker) }

// isPeer reports whether a member is ours and has this worker's internal topics.
func (m *Member) isPeer(id string) bool { return strings.HasPrefix(id, m.mark) }

// JavaWorkers describes the group's members that are not Penstock workers.
func JavaWorkers(ctx context.Context, client *cluster.Client, groupID string) ([]string, error) {
	return membersOtherThan(ctx, OnKafka(client, groupID), groupID, isOurs)
}

func membersOtherThan(ctx context.Context, coordinator Coordinator, groupID string, welcome func(id string) bool) ([]string, error) {
	group, err := coordinator.Describe(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot describe group %s: %w", groupID, err)
	}
	if len(group.Members) > 0 && group.ProtocolType != wire.ProtocolType {
		return nil, fmt.Errorf("group %s is in use by %s clients: give the workers a group.id of their own", groupID, group.ProtocolType)
	}
	var found []string
	for _, other := range group.Members {
		if !welcome(other.ID) {
			found = append(found, fmt.Sprintf("%s on %s", other.ClientID, strings.TrimPrefix(other.Host, "/")))
		}
	}
	return found, nil
}

// RefuseStrangers fails if the group has live Java workers, or workers with
// other internal topics. One that was killed stays listed until its session
// expires, so they get that long to go.
func (m *Member) RefuseStrangers(ctx context.Context) error {
	deadline := time.Now().Add(m.opts.SessionTimeout + m.opts.HeartbeatInterval)
	for first := true; ; first = false {
		workers, err := membersOtherThan(ctx, m.opts.Coordinator, m.opts.GroupID, m.isPeer)
		if err != nil || len(workers) == 0 {
			return err
		}
		kind, advice := "Java workers", "mixed groups are not supported: stop them all, then start Penstock"
		if !slices.ContainsFunc(workers, func(clientID string) bool { return !isOurs(clientID) }) {
			kind, advice = "workers with other internal topics", fmt.Sprintf("this one has %s: give it their config.storage.topic, "+
				"offset.storage.topic and status.storage.topic, or a group.id of its own", strings.Join(m.opts.Topics, ", "))
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("group %s has live %s (%s), and %s", m.opts.GroupID, kind, strings.Join(workers, ", "), advice)
		}
		if first {
			m.opts.Log.Warn("The group has "+kind+"; waiting one session timeout for them to go", "workers", workers)
		}
		if !signal.Sleep(ctx, retrySoon) {
			return ctx.Err()
		}
	}
}
