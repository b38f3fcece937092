package copier

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Settings that Plan gives a task, under taskPrefix. The first two are MirrorMaker's.
const (
	taskPrefix      = "task."
	partitionsKey   = "assigned.partitions"
	indexKey        = "index"
	startsKey       = "starting.offsets"
	taskCountKey    = "count"
	storesMarkerKey = "marks.first.start"
)

// plan is what a connector's tasks read, and where they begin.
type plan struct {
	partitions []kafka.TopicPartition
	firstStart *firstStart // nil until the first plan
}

// Plan deals the partitions out to the tasks in turn.
func (s *source) Plan(ctx context.Context, env connect.Env, maxTasks int) ([]map[string]string, error) {
	if s.settings.Disabled {
		return nil, nil
	}
	c, err := openClusters(&s.settings, env)
	if err != nil {
		return nil, err
	}
	defer c.close()
	topics, err := c.discover(ctx)
	if err != nil {
		return nil, err
	}
	if s.plan.firstStart == nil && len(env.Planned) > 0 {
		s.plan = restorePlan(c, env.Planned)
	}
	next := plan{s.partitionsToRead(topics), s.plan.firstStart}
	if next.firstStart == nil {
		if next.firstStart, err = resolveFirstStart(ctx, c, next.partitions, partitionsOf(topics)); err != nil {
			return nil, err
		}
	}
	s.plan = next
	count := min(maxTasks, len(next.partitions))
	if next.firstStart.needsMarker {
		count = max(count, 1)
	}
	tasks := make([]map[string]string, count)
	for i := range tasks {
		if tasks[i] = next.taskSettings(i, count); s.settings.Reader.Backpressure != nil {
			tasks[i][taskPrefix+taskCountKey] = strconv.Itoa(count)
		}
	}
	return tasks, nil
}

// partitionsToRead includes partitions that do not exist, so that a task can
// tell whether records were deleted with them.
func (s *source) partitionsToRead(topics []cluster.Topic) []kafka.TopicPartition {
	if s.settings.Selection.Assigned != nil {
		return s.settings.Selection.Assigned
	}
	all := partitionsOf(topics)
	for _, name := range s.settings.Selection.Names {
		all = append(all, kafka.TopicPartition{Topic: name})
	}
	if s.settings.FailOnLoss {
		all = append(all, s.plan.partitions...)
	}
	return sortPartitions(all)
}

func partitionsOf(topics []cluster.Topic) (partitions []kafka.TopicPartition) {
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Name, Partition: p.ID})
		}
	}
	return partitions
}

// restorePlan reads an earlier run's plan from its tasks' settings. Those tasks
// may not have stored their starts yet, nor reported a topic that was deleted.
func restorePlan(c *clusters, tasks []map[string]string) plan {
	p := plan{firstStart: &firstStart{offsets: map[kafka.TopicPartition]int64{}}}
	for _, task := range tasks {
		starts, _ := parseOffsets(task[taskPrefix+startsKey]) // a task reports its own unreadable settings
		maps.Copy(p.firstStart.offsets, starts)
		p.firstStart.needsMarker = p.firstStart.needsMarker || task[taskPrefix+storesMarkerKey] != ""
	}
	// A placeholder in the config may select other topics by now.
	p.partitions = slices.DeleteFunc(plannedPartitions(tasks), func(tp kafka.TopicPartition) bool {
		selected, _ := c.reads(tp.Topic)
		return !selected
	})
	return p
}

func plannedPartitions(tasks []map[string]string) (all []kafka.TopicPartition) {
	for _, task := range tasks {
		partitions, _ := parsePartitions(task[taskPrefix+partitionsKey]) // a task reports its own unreadable settings
		all = append(all, partitions...)
	}
	return all
}

func (p plan) taskSettings(task, count int) map[string]string {
	var own []kafka.TopicPartition
	starts := map[kafka.TopicPartition]int64{}
	for i := task; i < len(p.partitions); i += count {
		tp := p.partitions[i]
		if offset, ok := p.firstStart.offsets[tp]; ok {
			starts[tp] = offset
		}
		own = append(own, tp)
	}
	settings := map[string]string{taskPrefix + partitionsKey: formatPartitions(own), taskPrefix + indexKey: strconv.Itoa(task)}
	if len(starts) > 0 {
		settings[taskPrefix+startsKey] = formatOffsets(starts)
	}
	if task == 0 && p.firstStart.needsMarker {
		settings[taskPrefix+storesMarkerKey] = "true"
	}
	return settings
}

// AwaitChange returns once there are other partitions to read.
func (s *source) AwaitChange(ctx context.Context, env connect.Env) error {
	selection := &s.settings.Selection
	if s.settings.Disabled || selection.Assigned != nil || selection.Refresh <= 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	c, err := openClusters(&s.settings, env)
	if err != nil {
		return err
	}
	defer c.close()
	c.shareRequests = true
	for reported := ""; ; {
		if !signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), s.settings.Client.RefreshInterval(selection.Refresh)))) {
			return ctx.Err()
		}
		switch topics, err := c.discover(ctx); {
		case err == nil && !slices.Equal(s.partitionsToRead(topics), s.plan.partitions):
			return nil
		case err == nil:
			reported = ""
		case !connect.IsRetriable(err):
			return err
		case err.Error() != reported:
			reported = err.Error()
			env.Log.Warn("Cannot look for new topics and partitions; retrying", "cause", err)
		}
	}
}
