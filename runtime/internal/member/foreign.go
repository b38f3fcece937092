package member

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// marker starts the client ID of our members. The coordinator starts each
// member ID with the client ID, so the leader sees it too.
const marker = "penstock-worker"

func markedClientID(clientID string) string {
	if clientID == "" {
		return marker
	}
	return marker + "-" + clientID
}

func isOurs(id string) bool { return strings.HasPrefix(id, marker) }

// JavaWorkers describes the group's members that are not Penstock workers.
func JavaWorkers(ctx context.Context, client *kafka.Client, groupID string) ([]string, error) {
	group, err := client.DescribeGroup(ctx, groupID)
	if err != nil {
		return nil, fmt.Errorf("cannot describe group %s: %w", groupID, err)
	}
	if len(group.Members) > 0 && group.ProtocolType != wire.ProtocolType {
		return nil, fmt.Errorf("group %s is in use by %s clients: give the workers a group.id of their own", groupID, group.ProtocolType)
	}
	var found []string
	for _, other := range group.Members {
		if !isOurs(other.ID) {
			found = append(found, fmt.Sprintf("%s on %s", other.ClientID, strings.TrimPrefix(other.Host, "/")))
		}
	}
	return found, nil
}

// RefuseJavaWorkers fails if Java workers are live in the group. One that was
// killed stays listed until its session expires, so they get that long to go.
func (m *Member) RefuseJavaWorkers(ctx context.Context) error {
	deadline := time.Now().Add(m.opts.SessionTimeout + m.opts.HeartbeatInterval)
	for first := true; ; first = false {
		workers, err := JavaWorkers(ctx, m.opts.Client, m.opts.GroupID)
		if err != nil || len(workers) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("group %s has live Java workers (%s), and mixed groups are not supported: stop them all, then start Penstock",
				m.opts.GroupID, strings.Join(workers, ", "))
		}
		if first {
			m.opts.Log.Warn("The group has Java workers; waiting one session timeout for them to go", "workers", workers)
		}
		select {
		case <-time.After(retrySoon):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
