package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Settings that Plan gives a task, under "task.". The first two are MirrorMaker's.
const (
	assignedGroupsKey = "assigned.groups"
	taskIndexKey      = "index"
	// escapedGroupsKey has the groups whose names a list would change, URL-encoded.
	escapedGroupsKey = "assigned.groups.escaped"
)

// firstGroupsRefresh is the longest wait between looks for groups while there is none.
const firstGroupsRefresh = 10 * time.Second

// Checkpoint returns MirrorMaker 2's MirrorCheckpointConnector. It translates the
// offsets of the source's consumer groups, writes them to the checkpoints topic
// and, if asked to, commits them on the target.
func Checkpoint() connect.Plugin {
	return connect.Plugin{
		Class:     javaPackage + "MirrorCheckpointConnector",
		TaskClass: javaPackage + "MirrorCheckpointTask",
		New:       func() connect.Source { return new(checkpointSource) },
		Metrics:   latencyMetrics[:],
	}
}

type checkpointSource struct {
	settings checkpointSettings
	planned  []string // the groups that had offsets at the latest plan
}

var _ interface {
	connect.Source
	connect.Defaulter
	connect.ExactlyOnce
	connect.OffsetAlterer
	connect.Replanner
	connect.Shaper
} = (*checkpointSource)(nil)

func (s *checkpointSource) Declare(c *connect.Config) { s.settings.declare(c) }

func (s *checkpointSource) Defaults() connect.Defaults { return connect.Defaults{OwnConverters: true} }

func (s *checkpointSource) Shapes() []connect.Shape { return rawShapes() }

func (s *checkpointSource) CheckExactlyOnce() error { return nil }

func (s *checkpointSource) AlterOffsets(_ context.Context, _ connect.Env, changes []connect.OffsetChange) error {
	return checkUnusedOffsets(changes, checkpointPartition(groups.CheckpointKey{}))
}

// Plan deals out, in turn, the groups that have an offset on a mirrored topic, and
// those whose checkpoints a task must reset if their topic is deleted.
func (s *checkpointSource) Plan(ctx context.Context, env connect.Env, maxTasks int) ([]map[string]string, error) {
	if s.settings.isOff() {
		return nil, nil
	}
	// Clients look for the topic before there is any group.
	if err := s.settings.topic.create(ctx, env); err != nil {
		return nil, err
	}
	f, err := s.settings.connect(env)
	if err != nil {
		return nil, err
	}
	defer f.close()
	if s.planned, err = s.findGroups(ctx, f.groups); err != nil {
		return nil, err
	}
	earlier, err := groups.ReadCheckpoints(ctx, f.target, s.settings.topic.name, s.settings.groups.matches)
	if err != nil && !errors.Is(err, kafka.ErrDenied) { // a task reports a denial
		return nil, err
	}
	names := slices.Clone(s.planned)
	for key, checkpoint := range earlier {
		if checkpoint.CanOutlive() {
			names = append(names, key.Group)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	shares := make([][]string, min(maxTasks, len(names)))
	for i, group := range names {
		shares[i%len(shares)] = append(shares[i%len(shares)], group)
	}
	tasks := make([]map[string]string, len(shares))
	for i, share := range shares {
		tasks[i] = assignGroups(i, share)
	}
	return tasks, nil
}

// findGroups includes those that cannot be read, so that a task tries again and says why.
func (s *checkpointSource) findGroups(ctx context.Context, service *groups.Service) (names []string, err error) {
	err = s.settings.withinTimeout(ctx, func(ctx context.Context) error {
		listed, err := service.List(ctx, s.settings.groups.matches)
		if err != nil {
			return err
		}
		found, err := service.Read(ctx, listed)
		for _, g := range found {
			if g.Err != nil || len(g.Partitions) > 0 {
				names = append(names, g.Name)
			}
		}
		return cmp.Or(err, ctx.Err())
	})
	return names, err
}

// AwaitChange returns once there are other groups.
func (s *checkpointSource) AwaitChange(ctx context.Context, env connect.Env) error {
	every := s.settings.refreshEvery
	if s.settings.isOff() || every == 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	if len(s.planned) == 0 {
		every = min(every, firstGroupsRefresh)
	}
	f, err := s.settings.connect(env)
	if err != nil {
		return err
	}
	defer f.close()
	for signal.Sleep(ctx, every) {
		switch names, err := s.findGroups(ctx, f.groups); {
		case ctx.Err() != nil:
		case err == nil && !slices.Equal(names, s.planned):
			return nil
		case err == nil:
			env.Notice("new groups", "")
		default:
			env.Notice("new groups", fmt.Sprintf("Cannot look for new groups: %v", err))
		}
	}
	return ctx.Err()
}

func assignGroups(index int, names []string) map[string]string {
	var plain, escaped []string
	for _, name := range names {
		// "${" would be read as a placeholder, and filled in from the worker's secrets.
		if slices.Equal(connect.SplitList(name), []string{name}) && !strings.Contains(name, "${") && strings.ToValidUTF8(name, "") == name {
			plain = append(plain, name)
		} else {
			escaped = append(escaped, url.QueryEscape(name))
		}
	}
	task := map[string]string{"task." + assignedGroupsKey: strings.Join(plain, ","), "task." + taskIndexKey: strconv.Itoa(index)}
	if escaped != nil {
		task["task."+escapedGroupsKey] = strings.Join(escaped, ",")
	}
	return task
}

// assignedGroups reads what assignGroups, or Java, wrote.
func assignedGroups(task map[string]string) ([]string, error) {
	names := map[string]bool{}
	for _, name := range connect.SplitList(task[assignedGroupsKey]) {
		names[name] = true
	}
	if list, set := task[escapedGroupsKey]; set {
		for escaped := range strings.SplitSeq(list, ",") {
			name, err := url.QueryUnescape(escaped)
			if err != nil {
				return nil, fmt.Errorf("task.%s: %w", escapedGroupsKey, err)
			}
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}
