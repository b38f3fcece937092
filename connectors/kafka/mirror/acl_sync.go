package mirror

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/aclsync"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
)

func declareACLSync(c *connect.Config, s *copier.Settings) {
	var every time.Duration
	declarePeriod(c, &every, "sync.topic.acls", "copy the ACLs of mirrored topics")
	c.Check(func() error {
		if every > 0 {
			s.Jobs = append(s.Jobs, copier.Job{Name: "ACL sync", Every: every, Run: syncACLs})
		}
		return nil
	})
}

func syncACLs(ctx context.Context, c *copier.Copy) error {
	err := aclsync.Sync{Source: c.Source, Target: c.Target, Mirrors: c.Reads, Rename: c.Settings.Destination.Name}.Once(ctx)
	if err != nil {
		return fmt.Errorf("%w, or set sync.topic.acls.enabled=false", err)
	}
	return nil
}
