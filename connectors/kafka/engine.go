package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Settings that Plan gives a task, under "task.". The first two are MirrorMaker's.
const (
	taskPrefix     = "task."
	partitionsKey  = "assigned.partitions"
	indexKey       = "index"
	startsKey      = "starting.offsets"
	tasksKey       = "count"
	firstStartsKey = "marks.first.start"
)

// engine is a connector but for its Declare, which fills these fields in.
type engine struct {
	dialect
	client      kafka.FetchSettings
	reader      microbatch.Config // but for what depends on the task
	pollRecords int
	task        map[string]string
	targetAlias string // set for MirrorMaker's metrics

	// What to read: what matches, else the assigned partitions, else the names.
	match    func(topic string) (bool, error)
	assigned []kafka.TopicPartition
	names    []string
	refresh  time.Duration // 0 is never
	// patterns, given under patternsKey, are each expected to match a topic.
	patterns    java.Patterns
	patternsKey string

	start start
	// reset, if set, gives the ListOffsets time at which every partition with no offset starts.
	reset      func(now time.Time) int64
	group      string
	failOnLoss bool
	lossAdvice string

	rename      func(topic string) string
	unrename    func(name string) string // the topic that rename might give this name; "" for any
	transformed bool
	sideTopics  []string // written for the connector by the worker
	topicPolicy destination.Policy
	// namedByTransforms leaves each destination to the task that first writes to it.
	namedByTransforms bool
	maintainEvery     time.Duration
	// admin, if set, manages destination topics instead of the worker's client.
	admin *kafka.Settings

	planned    []kafka.TopicPartition
	firstStart *firstStart                       // nil until the first plan
	lastRanges map[kafka.TopicPartition]logRange // of the latest MeasureBacklog
}

func (e *engine) declareCommon(c *connect.Config) {
	e.task = c.Prefixed(taskPrefix)
	// Below the library's default, since a worker runs many readers.
	c.Int64(&e.reader.Prefetch.Bytes, "consumer.prefetch.maxBytes", "Memory for all the prefetch queues of a task.").Default("8388608").AtLeast(1)
	transforms, _ := c.Lookup("transforms")
	e.transformed = transforms != ""
	for _, key := range []string{"errors.deadletterqueue.topic.name", "offsets.storage.topic"} {
		if topic, _ := c.Lookup(key); topic != "" {
			e.sideTopics = append(e.sideTopics, topic)
		}
	}
}

func (e *engine) declareReaderClient(c *connect.Config) {
	e.client.Declare(c)
	c.Int(&e.pollRecords, "max.poll.records", "The most records handed to the worker at once.").Default("500").AtLeast(1)
}

// Shapes says that keys and values are bytes or null.
func (e *engine) Shapes() []connect.Shape {
	bytes := connect.DataShape{Schema: connect.OptionalBytes}
	return []connect.Shape{{Key: bytes, Value: bytes}}
}

// CheckExactlyOnce refuses to copy records that may yet be aborted.
func (e *engine) CheckExactlyOnce() error {
	if !e.client.ReadCommitted() {
		return errors.New("the source is read uncommitted, which copies aborted records: set its isolation.level to read_committed")
	}
	return nil
}

// selects reports whether the connector reads a topic. local is nil unless the
// source is the worker's own cluster.
func (e *engine) selects(topic string, local *connect.Env) (bool, error) {
	if e.match == nil {
		return slices.Contains(e.names, topic), nil
	}
	if origin.IsInternal(kafka.Topic{Name: topic}) || local != nil && e.isWorkers(topic, local) {
		return false, nil
	}
	if local != nil {
		if from := e.unrename(topic); from != topic && e.rename(from) == topic {
			if output, err := e.match(from); output || from == "" || err != nil {
				return false, err
			}
		}
	}
	return e.match(topic)
}

func (e *engine) isWorkers(topic string, env *connect.Env) bool {
	return slices.Contains(env.InternalTopics, topic) || slices.Contains(e.sideTopics, topic)
}

// refuseLoop fails if the connector would read what it writes to a topic.
func (e *engine) refuseLoop(topic string, local *connect.Env) error {
	if local == nil {
		return nil
	}
	loops, err := e.selects(topic, local)
	if loops {
		return fmt.Errorf("the connector would feed itself: it both reads and writes topic %q, and the source is the worker's own cluster; "+
			"rename the destination, or leave that topic out", topic)
	}
	return err
}

// discover returns the source's topics that the connector reads.
func (e *engine) discover(ctx context.Context, l *link) (topics []kafka.Topic, err error) {
	local, err := l.local(ctx)
	if err != nil {
		return nil, err
	}
	if topics, err = l.candidates(ctx); err != nil {
		return nil, fmt.Errorf("listing the source's topics: %w", err)
	}
	var read []kafka.Topic
	written := slices.Concat(e.sideTopics, l.env.InternalTopics)
	for _, topic := range topics {
		if selected, err := e.selects(topic.Name, local); err != nil {
			return nil, fmt.Errorf("matching topic %q: %w", topic.Name, err)
		} else if selected {
			read = append(read, topic)
			if !e.transformed { // else only PrepareTopic learns the name
				written = append(written, e.rename(topic.Name))
			}
		}
	}
	for _, topic := range written {
		if err := e.refuseLoop(topic, local); err != nil {
			return nil, err
		}
	}
	return read, nil
}

// partitions returns what the tasks are to read. It includes partitions that
// do not exist, so that a task can tell whether records went with them.
func (e *engine) partitions(topics []kafka.Topic) []kafka.TopicPartition {
	if e.assigned != nil {
		return e.assigned
	}
	all := existing(topics)
	for _, name := range e.names {
		all = append(all, kafka.TopicPartition{Topic: name})
	}
	if e.failOnLoss {
		all = append(all, e.planned...)
	}
	return sortPartitions(all)
}

func existing(topics []kafka.Topic) (partitions []kafka.TopicPartition) {
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Name, Partition: p.ID})
		}
	}
	return partitions
}

// Plan deals the partitions out to the tasks in turn.
func (e *engine) Plan(ctx context.Context, env connect.Env, maxTasks int) ([]map[string]string, error) {
	l, err := e.link(env)
	if err != nil {
		return nil, err
	}
	defer l.close()
	topics, err := e.discover(ctx, l)
	if err != nil {
		return nil, err
	}
	if e.firstStart == nil && len(env.Planned) > 0 {
		if err := e.inherit(ctx, l, env.Planned); err != nil {
			return nil, err
		}
	}
	partitions := e.partitions(topics)
	if e.firstStart == nil {
		if e.firstStart, err = e.resolveFirstStart(ctx, l, partitions, existing(topics)); err != nil {
			return nil, err
		}
	}
	e.planned = partitions
	count := min(maxTasks, len(partitions))
	if e.firstStart.marked {
		count = max(count, 1)
	}
	tasks := make([]map[string]string, count)
	for i := range tasks {
		tasks[i] = e.taskSettings(i, count)
	}
	return tasks, nil
}

// inherit takes up an earlier run's plan. Its tasks may not have stored their
// starts yet, nor reported a topic that was deleted.
func (e *engine) inherit(ctx context.Context, l *link, tasks []map[string]string) error {
	local, err := l.local(ctx)
	if err != nil {
		return err
	}
	first := &firstStart{offsets: map[kafka.TopicPartition]int64{}}
	var planned []kafka.TopicPartition
	for _, task := range tasks {
		// A task with unreadable settings fails, and this plan replaces it.
		partitions, _ := parsePartitions(task[taskPrefix+partitionsKey])
		starts, _ := parseOffsets(task[taskPrefix+startsKey])
		maps.Copy(first.offsets, starts)
		first.marked = first.marked || task[taskPrefix+firstStartsKey] != ""
		planned = append(planned, partitions...)
	}
	// A placeholder in the config may select other topics by now.
	e.planned = slices.DeleteFunc(planned, func(tp kafka.TopicPartition) bool {
		selected, _ := e.selects(tp.Topic, local)
		return !selected
	})
	e.firstStart = first
	return nil
}

func (e *engine) taskSettings(task, count int) map[string]string {
	var own []kafka.TopicPartition
	starts := map[kafka.TopicPartition]int64{}
	for i := task; i < len(e.planned); i += count {
		tp := e.planned[i]
		if offset, ok := e.firstStart.offsets[tp]; ok {
			starts[tp] = offset
		}
		own = append(own, tp)
	}
	settings := map[string]string{taskPrefix + partitionsKey: formatPartitions(own), taskPrefix + indexKey: strconv.Itoa(task)}
	if len(starts) > 0 {
		settings[taskPrefix+startsKey] = formatOffsets(starts)
	}
	if e.reader.Backpressure != nil {
		settings[taskPrefix+tasksKey] = strconv.Itoa(count)
	}
	if task == 0 && e.firstStart.marked {
		settings[taskPrefix+firstStartsKey] = "true"
	}
	return settings
}

// AwaitChange returns once there are other partitions to read.
func (e *engine) AwaitChange(ctx context.Context, env connect.Env) error {
	if e.assigned != nil || e.refresh <= 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	l, err := e.link(env)
	if err != nil {
		return err
	}
	defer l.close()
	l.routine = true
	for reported := ""; ; {
		if !signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), e.client.RefreshInterval(e.refresh)))) {
			return ctx.Err()
		}
		switch topics, err := e.discover(ctx, l); {
		case err == nil && !slices.Equal(e.partitions(topics), e.planned):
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

// readerConfig completes the reader's settings for one task.
func (e *engine) readerConfig(env connect.Env, partitions []kafka.TopicPartition, starts map[kafka.TopicPartition]int64) microbatch.Config {
	config := e.reader
	config.Log, config.OnTrouble, config.OnNotice = env.Log, env.Trouble, env.Notice
	config.EndLateBatches = true
	config.SkipLostData = !e.failOnLoss
	if e.refresh > 0 {
		config.RefreshInterval = min(e.refresh, 10*time.Second)
	}
	config.Prefetch.Records = cmp.Or(config.Prefetch.Records, 3*e.pollRecords)
	assigned := make([]microbatch.TopicPartition, len(partitions))
	for i, tp := range partitions {
		assigned[i] = microbatch.TopicPartition(tp)
	}
	config.Subscription = microbatch.Assign(assigned...)
	config.Start.Offsets = map[microbatch.TopicPartition]int64{}
	for tp, offset := range starts {
		config.Start.Offsets[microbatch.TopicPartition(tp)] = offset
	}
	if tasks, _ := strconv.Atoi(e.task[tasksKey]); tasks > 1 && config.Backpressure != nil {
		share := *config.Backpressure
		share.InitialRate, share.MinRate = share.InitialRate/float64(tasks), share.MinRate/float64(tasks)
		config.Backpressure = &share
	}
	return config
}
