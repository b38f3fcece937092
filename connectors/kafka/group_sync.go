package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	syncGroupsKey = "sync.groups"
	groupSyncJob  = "Group sync"
	// longestGroupSync bounds one round. The next goes on where it ended.
	longestGroupSync = time.Minute
)

// declareGroupSync adds the job that keeps chosen groups in step.
func declareGroupSync(c *connect.Config, s *copier.Settings) {
	var patterns java.Patterns
	var every time.Duration
	c.List(nil, syncGroupsKey, "Java patterns of the source's consumer groups to keep in step. Their offsets are translated and "+
		"committed on the worker's cluster while they have no members there.").Important().Parse(connect.Into(&patterns, copier.ParsePatterns))
	c.Millis(&every, "sync.groups.interval.ms", "How often those groups are synced.").Default("5000").AtLeast(100)
	c.Check(func() error {
		if len(patterns) == 0 {
			return nil
		}
		if !s.Map.Enabled {
			return fmt.Errorf("%s needs the offset map: remove offset.map.enabled=false", syncGroupsKey)
		}
		s.Groups = func(group string) (bool, error) {
			if group == s.Group { // that one only shows the connector's own progress
				return false, nil
			}
			return patterns.Matches(group)
		}
		s.Jobs = append(s.Jobs, copier.Job{Name: groupSyncJob, Every: every, Run: func(ctx context.Context, c *copier.Copy) error {
			syncGroups(ctx, c, every)
			return nil
		}})
		return nil
	}, syncGroupsKey, "sync.groups.interval.ms", "offset.map.enabled")
}

// syncGroups lasts until ctx ends, so that the map is read once and then followed.
func syncGroups(ctx context.Context, c *copier.Copy, every time.Duration) {
	s := c.Settings
	service := groups.Open(groups.Config{
		Source: c.Source, Target: c.Target, MapTopic: s.Map.Topic,
		TargetOf: c.TargetOf,
	})
	defer service.Close()
	for {
		err := syncGroupsOnce(ctx, c, service)
		if ctx.Err() != nil {
			return
		}
		notice := ""
		if err != nil {
			notice = fmt.Sprintf("%s failed, and the copy goes on: %v", groupSyncJob, err)
		}
		if c.Env.Notice(groupSyncJob, notice); !signal.Sleep(ctx, every) {
			return
		}
	}
}

func syncGroupsOnce(ctx context.Context, c *copier.Copy, service *groups.Service) error {
	ctx, cancel := context.WithTimeout(ctx, longestGroupSync)
	defer cancel()
	names, err := service.List(ctx, c.Settings.Groups)
	if err != nil {
		return err
	}
	found, err := service.Translate(ctx, names)
	if err == nil {
		err = service.Commit(ctx, found, false)
	}
	if err == nil {
		service.Report(found, c.Env.Notice)
	}
	return err
}
