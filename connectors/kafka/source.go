// Package kafka holds KafkaSourceConnector, which copies topics from a Kafka
// cluster to the worker's. Package mirror holds MirrorMaker's class. Both run on
// the reader of package microbatch.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/ops"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/connectors/kafka/mirror"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	sourcePrefix = "source.cluster."
	sparkKafka   = "spark.streaming.kafka."
	spark        = "spark.streaming."

	// refreshesPerCheck makes checks of the destinations rarer than looks for new topics.
	refreshesPerCheck = 6
)

// Source returns io.penstock.KafkaSourceConnector, which copies topics in
// micro-batches, byte for byte.
func Source() connect.Plugin {
	return connect.Plugin{
		Class:   "io.penstock.KafkaSourceConnector",
		New:     copier.Class{Declare: declare, OwnConverters: true, Operations: ops.For}.New,
		Metrics: copier.Metrics(),
	}
}

// MirrorSource returns [mirror.Source].
func MirrorSource() connect.Plugin { return mirror.Source() }

func declare(c *connect.Config, s *copier.Settings) {
	s.Format = copier.Format{
		Schema: connect.OptionalBytes,
		Key: func(tp kafka.TopicPartition) connect.Fields {
			return connect.Fields{{Name: "topic", Value: tp.Topic}, {Name: "partition", Value: int64(tp.Partition)}}
		},
		OffsetField:  "next_offset",
		TopicIDField: "topic_id",
	}
	s.DeclareCommon(c)
	c.List(nil, sourcePrefix+"bootstrap.servers", "Brokers of the cluster to read, as host:port.").Required()
	declareSelection(c, &s.Selection)
	declareDestination(c, s)
	declareBatches(c, &s.Reader)
	declareBackpressure(c, &s.Reader)
	declareConsumers(c, &s.Reader)
	declareOffsets(c, s)
	declareGroupSync(c, s)
	declareClient(c, s)
	name, _ := c.Lookup("name")
	s.DeclareMap(c, "mm2-offset-map.connector.<name>.internal", func() string { return copier.ConnectorMapTopic(name) })
	s.WarnOfLoop(c, "topic.format")
}

func declareClient(c *connect.Config, s *copier.Settings) {
	c.Under(sourcePrefix, s.DeclareClient)
	s.Reader.Client = c.Prefixed(sourcePrefix)
	if _, set := s.Reader.Client["bootstrap.servers"]; set && len(s.Reader.Client) == 1 {
		return // the usual case needs no second parse
	}
	for _, key := range connect.Parse(new(copier.Settings).DeclareClient, s.Reader.Client, nil).Unknown {
		c.WarnOn(sourcePrefix+key, "%q is not a setting of the source client and has no effect", sourcePrefix+key)
	}
}

func declareSelection(c *connect.Config, s *copier.Selection) {
	var regex, assign string
	c.List(&s.Names, "topics", "Topics to read. Give exactly one of topics, topics.regex and assign.").Important().Validate(func(text string) error {
		return copier.CheckTopicNames(connect.SplitList(text)...)
	})
	c.String(&regex, "topics.regex", "Reads every topic whose whole name matches this Java pattern, "+
		"but for internal topics and the connector's own output.").Important().Parse(func(text string) error {
		pattern, err := java.CompilePattern(text)
		if err == nil && text != "" {
			s.Match, s.Patterns, s.PatternsKey = pattern.Matches, java.Patterns{pattern}, "topics.regex"
		}
		return err
	})
	c.String(&assign, "assign", `Partitions to read, as JSON: {"orders":[0,1]}.`).Parse(connect.Into(&s.Assigned, copier.ParseAssign))
	choices := []string{"topics", "topics.regex", "assign"}
	c.Check(func() error {
		if given := min(len(s.Names), 1) + min(len(regex), 1) + min(len(assign), 1); given != 1 {
			return connect.Fault(errors.New("set exactly one of topics, topics.regex and assign"), choices...)
		}
		for _, tp := range s.Assigned {
			s.Names = append(s.Names, tp.Topic)
		}
		s.Names = slices.Compact(slices.Sorted(slices.Values(s.Names)))
		return nil
	}, choices...)
	c.Millis(&s.Refresh, "topics.refresh.interval.ms", "How often to look for new topics and partitions.").Default("10000").AtLeast(10)
}

func declareDestination(c *connect.Config, s *copier.Settings) {
	d := &s.Destination
	d.AwaitTransforms = true
	c.String(nil, "topic.format", "The destination topic; ${topic} stands for the source topic's name.").Important().
		Default(topicVariable).Parse(func(text string) error {
		d.Name, d.SourceOf = nameFormat(text).apply, nameFormat(text).undo
		return copier.CheckTopicNames(d.Name("topic"))
	})
	c.Bool(&d.Policy.Grow, "topic.grow.enabled", "Adds partitions to a destination topic that has fewer than its source.").Default("true")
	s.DeclareReplication(c, "topic.replication.factor").Default("-1")
	c.Check(func() (err error) {
		d.CheckEvery = refreshesPerCheck * min(s.Selection.Refresh, time.Hour)
		d.Policy.Exclude, err = copier.ParsePatterns(destination.DefaultExclude)
		return err
	})
}

func declareBatches(c *connect.Config, r *microbatch.Config) {
	c.Millis(&r.Interval, "batch.interval.ms", "Time from one batch to the next. 0 reads continuously, for the least latency.").
		Default("1000").AtLeast(0).AtMost(float64(365 * 24 * time.Hour / time.Millisecond))
	c.Int64(&r.MaxRatePerPartition, "maxRatePerPartition", "The most offsets that a batch takes from a partition; 0 is no limit.").
		Default("0").AtLeast(0).Alias(sparkKafka + "maxRatePerPartition")
	c.Int64(&r.MinRatePerPartition, "minRatePerPartition", "The fewest offsets that a batch takes from a partition that has as many. It beats the other limits.").
		Default("0").AtLeast(0).Alias(sparkKafka + "minRatePerPartition")
	c.Float(&r.MaxSizeRatio, "offsetRange.maxSizeRatio", "Splits a range above this multiple of the batch's average, to fetch it in parallel. Unset, none is split.").
		Alias(sparkKafka + "offsetRange.maxSizeRatio").Validate(above(1))
	for key, rate := range map[string]*int64{"maxRatePerPartition": &r.MaxRatePerPartition, "minRatePerPartition": &r.MinRatePerPartition} {
		c.Check(func() error { return needsBatches(r, key, *rate > 0) }, key, "batch.interval.ms")
	}
	c.Check(func() error {
		if r.Interval == 0 && r.MaxSizeRatio > 0 {
			c.WarnOn("offsetRange.maxSizeRatio", "offsetRange.maxSizeRatio has no effect: batch.interval.ms=0 plans no ranges ahead")
		}
		return nil
	}, "batch.interval.ms")
}

func needsBatches(r *microbatch.Config, key string, set bool) error {
	if set && r.Interval == 0 {
		return connect.Fault(fmt.Errorf("%s limits batches, and batch.interval.ms=0 has none: remove one of the two", key), key, "batch.interval.ms")
	}
	return nil
}

func declareBackpressure(c *connect.Config, r *microbatch.Config) {
	var enabled bool
	b := new(microbatch.Backpressure)
	c.Bool(&enabled, "backpressure.enabled", "Sizes batches by how fast earlier ones were written.").
		Default("false").Alias(spark + "backpressure.enabled")
	number := func(dst *float64, name, doc string) *connect.Key {
		return c.Float(dst, "backpressure."+name, doc).Alias(spark + "backpressure." + name).AtLeast(0).AtMost(1e15)
	}
	number(&b.InitialRate, "initialRate", "Records per second, over all tasks, until there is an estimate; 0 is no limit.").Default("0")
	number(&b.Proportional, "pid.proportional", "Weight of the gap between the rate and what was achieved.").Default("1.0")
	number(&b.Integral, "pid.integral", "Weight of how late a batch started.").Default("0.2")
	number(&b.Derived, "pid.derived", "Weight of how fast that gap changes.").Default("0.0")
	number(&b.MinRate, "pid.minRate", "The lowest estimate, in records per second over all tasks.").Default("100").Validate(above(0))
	c.Check(func() error {
		if enabled {
			r.Backpressure = b
		} else if b.InitialRate > 0 {
			c.WarnOn("backpressure.initialRate", "backpressure.initialRate has no effect: backpressure.enabled is false")
		}
		return needsBatches(r, "backpressure.enabled", enabled)
	}, "backpressure.enabled", "batch.interval.ms")
}

func declareConsumers(c *connect.Config, r *microbatch.Config) {
	c.Int(&r.Prefetch.Records, "consumer.prefetch.queueCapacity", "Records that a consumer queues ahead before it stops fetching; 0 turns prefetch off. "+
		"The default is 3 x source.cluster.max.poll.records.").AtLeast(0).Alias(sparkKafka + "consumer.prefetch.queueCapacity").
		Parse(zeroMeansNone(&r.Prefetch.Records))
	c.Int(&r.Pool.MaxSize, "consumer.cache.maxSize", "Pooled consumers per task. A consumer is one broker connection, which serves many partitions.").
		Default("32").AtLeast(1).Alias(sparkKafka + "consumer.cache.maxSize")
	c.Seconds(&r.Pool.ExpireAfterAccess, "consumer.cache.expireAfterAccessSec", "How long an idle consumer stays in the pool.").
		Default("300").AtLeast(1).Alias(sparkKafka + "consumer.cache.expireAfterAccessSec")
	c.Millis(&r.PollTimeout, "consumer.poll.ms", "Longest wait for planned data, after which the task reports it and plans again.").
		Default("120000").AtLeast(1).Alias(sparkKafka + "consumer.poll.ms")
}

func declareOffsets(c *connect.Config, s *copier.Settings) {
	c.String(nil, "starting.offsets", `Where the connector's first start begins: earliest, latest, an RFC 3339 time, `+
		`or JSON such as {"orders":{"0":23,"1":-1}}, where -1 is latest and -2 earliest.`).Important().
		Default("earliest").Parse(connect.Into(&s.Start, copier.ParseStart))
	c.Int(&s.Reader.Retries, "offsets.maxRetries", "Retries of one offset discovery before its fault shows in the task's status.").
		Default("3").AtLeast(0).Alias(sparkKafka + "offsets.maxRetries").
		Parse(zeroMeansNone(&s.Reader.Retries))
	c.String(&s.Group, "offsets.group.id", "A group on the source, with no members, that progress is also committed to, for lag tools. "+
		"A first start resumes from its offsets.")
	c.Bool(&s.FailOnLoss, "failOnDataLoss", "Fails the task if unread records are gone. With false, the loss is logged and counted.").Default("true")
	s.LossAdvice = "To go on, set failOnDataLoss=false, or stop the connector and change its offsets"
	c.Check(func() error {
		for tp := range s.Start.Each {
			if selected, _ := s.Selection.Includes(tp.Topic); !selected {
				c.WarnOn("starting.offsets", "starting.offsets has no effect on %q, which the connector does not read", tp.Topic)
			}
		}
		return nil
	}, "starting.offsets", "topics", "topics.regex", "assign")
}

// zeroMeansNone translates to microbatch.Config, where zero is the default.
func zeroMeansNone(n *int) func(string) error {
	return func(string) error {
		*n = cmp.Or(*n, -1)
		return nil
	}
}

func above(least float64) func(string) error {
	return func(text string) error {
		if value, _ := strconv.ParseFloat(text, 64); value <= least {
			return fmt.Errorf("use a number above %v", least)
		}
		return nil
	}
}
