package mirror

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/aclsync"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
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

// declareSourceAdmin gives the source an admin client of its own if a key under
// source.admin. asks for one. The copy does not depend on it, so nothing is refused.
func declareSourceAdmin(c *connect.Config, s *copier.Settings) {
	const prefix = "source.admin."
	if len(c.Prefixed(prefix)) == 0 {
		return
	}
	l := readLayers(c, "source admin", sourcePrefix, "admin.", prefix)
	c.Check(func() error {
		settings := new(kafka.Settings)
		report := connect.Parse(settings.Declare, l.values, nil)
		for _, name := range report.Unknown {
			if key := l.keyOf(name); strings.HasPrefix(key, prefix) {
				c.WarnOn(key, "%s: %q has no effect", l.client, key)
			}
		}
		for _, problem := range report.Problems {
			c.WarnOn(l.keyOf(problem.Key), "the keys under %s have no effect: %s: %s", prefix, l.keyOf(problem.Key), problem.Message)
		}
		if len(report.Problems) == 0 {
			s.SourceAdmin = settings
		}
		return nil
	}, sourcePrefix+"bootstrap.servers")
}

func syncACLs(ctx context.Context, c *copier.Copy) error {
	sync := aclsync.Sync{Source: c.Source, Target: c.Target, Mirrors: c.Reads, Rename: c.Settings.Destination.Name}
	if c.Settings.SourceAdmin != nil {
		client, release, err := origin.Connect(c.Settings.SourceAdmin)
		if err != nil {
			return err
		}
		defer release()
		sync.Source = client
	}
	if err := sync.Once(ctx); err != nil {
		return fmt.Errorf("%w, or set sync.topic.acls.enabled=false", err)
	}
	return nil
}
