// Package kafka holds the connectors that copy topics from a Kafka cluster to
// the worker's. Both run on the reader of package microbatch.
package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	sourcePrefix = "source.cluster."
	sparkKafka   = "spark.streaming.kafka."
	spark        = "spark.streaming."
)

// Source returns io.penstock.KafkaSourceConnector, which copies topics in
// micro-batches, byte for byte.
func Source() connect.Plugin {
	return connect.Plugin{
		Class:   "io.penstock.KafkaSourceConnector",
		New:     func() connect.Source { return new(source) },
		Metrics: slices.Clone(readerMetrics),
	}
}

type source struct{ engine }

func (s *source) Defaults() connect.Defaults {
	return connect.Defaults{OwnConverters: true, CreatesTopics: true, LargeRecords: true}
}

func (s *source) Declare(c *connect.Config) {
	s.dialect = ownDialect()
	s.declareCommon(c)
	s.declareSelection(c)
	s.declareBatches(c)
	s.declareBackpressure(c)
	s.declareConsumers(c)
	s.declareOffsets(c)
	s.declareClient(c)
}

func (s *source) declareClient(c *connect.Config) {
	c.Under(sourcePrefix, s.declareReaderClient)
	s.reader.Client = c.Prefixed(sourcePrefix)
	for _, key := range connect.Parse(new(engine).declareReaderClient, s.reader.Client, nil).Unknown {
		c.Warn("%q is not a setting of the source client and has no effect", sourcePrefix+key)
	}
}

func (s *source) declareSelection(c *connect.Config) {
	var regex, assign, format string
	c.List(new([]string), sourcePrefix+"bootstrap.servers", "Brokers of the cluster to read, as host:port.").Required()
	c.List(&s.names, "topics", "Topics to read. Give exactly one of topics, topics.regex and assign.").Validate(func(string) error {
		return checkTopicNames(s.names...)
	})
	c.String(&regex, "topics.regex", "Reads every topic whose whole name matches this Java pattern, "+
		"but for internal topics and the connector's own output.").Validate(func(text string) error {
		pattern, err := java.CompilePattern(text)
		if err == nil && text != "" {
			s.match, s.patterns, s.patternsKey = pattern.Matches, java.Patterns{pattern}, "topics.regex"
		}
		return err
	})
	c.String(&assign, "assign", `Partitions to read, as JSON: {"orders":[0,1]}.`).Validate(func(text string) (err error) {
		s.assigned, err = parseAssign(text)
		return err
	})
	choices := []string{"topics", "topics.regex", "assign"}
	c.Check(func() error {
		if given := min(len(s.names), 1) + min(len(regex), 1) + min(len(assign), 1); given != 1 {
			return connect.Fault(errors.New("set exactly one of topics, topics.regex and assign"), choices...)
		}
		for _, tp := range s.assigned {
			s.names = append(s.names, tp.Topic)
		}
		s.names = slices.Compact(slices.Sorted(slices.Values(s.names)))
		return nil
	}, choices...)
	c.Millis(&s.refresh, "topics.refresh.interval.ms", "How often to look for new topics and partitions.").Default("10000").AtLeast(10)

	c.String(&format, "topic.format", "The destination topic; ${topic} stands for the source topic's name.").
		Default(topicVariable).Validate(func(text string) error {
		s.rename, s.unrename = nameFormat(text).apply, nameFormat(text).undo
		return checkTopicNames(s.rename("topic"))
	})
	c.Bool(&s.topicPolicy.Grow, "topic.grow.enabled", "Adds partitions to a destination topic that has fewer than its source.").Default("true")
	declareReplication(c, &s.topicPolicy.Replication, "topic.replication.factor").Default("-1")
	c.Check(func() (err error) {
		s.maintainEvery, s.namedByTransforms = 6*min(s.refresh, time.Hour), s.transformed
		s.topicPolicy.Exclude, err = java.CompilePatterns(connect.SplitList(destination.DefaultExclude))
		return err
	})
}

func (s *source) declareBatches(c *connect.Config) {
	r := &s.reader
	c.Millis(&r.Interval, "batch.interval.ms", "Time from one batch to the next. 0 reads continuously, for the least latency.").
		Default("1000").AtLeast(0).AtMost(float64(365 * 24 * time.Hour / time.Millisecond))
	c.Int64(&r.MaxRatePerPartition, "maxRatePerPartition", "The most offsets that a batch takes from a partition; 0 is no limit.").
		Default("0").AtLeast(0).Alias(sparkKafka + "maxRatePerPartition")
	c.Int64(&r.MinRatePerPartition, "minRatePerPartition", "The fewest offsets that a batch takes from a partition that has as many. It beats the other limits.").
		Default("0").AtLeast(0).Alias(sparkKafka + "minRatePerPartition")
	c.Float(&r.MaxSizeRatio, "offsetRange.maxSizeRatio", "Splits a range above this multiple of the batch's average, to fetch it in parallel. Unset, none is split.").
		Alias(sparkKafka + "offsetRange.maxSizeRatio").Validate(func(string) error { return above(r.MaxSizeRatio, 1) })
	for key, rate := range map[string]*int64{"maxRatePerPartition": &r.MaxRatePerPartition, "minRatePerPartition": &r.MinRatePerPartition} {
		c.Check(func() error { return s.needsBatches(key, *rate > 0) }, key, "batch.interval.ms")
	}
	c.Check(func() error {
		if r.Interval == 0 && r.MaxSizeRatio > 0 {
			c.Warn("offsetRange.maxSizeRatio has no effect: batch.interval.ms=0 plans no ranges ahead")
		}
		return nil
	}, "batch.interval.ms")
}

func (s *source) needsBatches(key string, set bool) error {
	if set && s.reader.Interval == 0 {
		return connect.Fault(fmt.Errorf("%s limits batches, and batch.interval.ms=0 has none: remove one of the two", key), key, "batch.interval.ms")
	}
	return nil
}

func (s *source) declareBackpressure(c *connect.Config) {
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
	number(&b.MinRate, "pid.minRate", "The lowest estimate, in records per second over all tasks.").Default("100").
		Validate(func(string) error { return above(b.MinRate, 0) })
	c.Check(func() error {
		if enabled {
			s.reader.Backpressure = b
		} else if b.InitialRate > 0 {
			c.Warn("backpressure.initialRate has no effect: backpressure.enabled is false")
		}
		return s.needsBatches("backpressure.enabled", enabled)
	}, "backpressure.enabled", "batch.interval.ms")
}

func (s *source) declareConsumers(c *connect.Config) {
	r := &s.reader
	c.Int(&r.Prefetch.Records, "consumer.prefetch.queueCapacity", "Records that a consumer queues ahead before it stops fetching; 0 turns prefetch off. "+
		"The default is 3 x source.cluster.max.poll.records.").AtLeast(0).Alias(sparkKafka + "consumer.prefetch.queueCapacity").
		Validate(func(string) error { return zeroMeansNone(&r.Prefetch.Records) })
	c.Int(&r.Pool.MaxSize, "consumer.cache.maxSize", "Pooled consumers per task. A consumer is one broker connection, which serves many partitions.").
		Default("32").AtLeast(1).Alias(sparkKafka + "consumer.cache.maxSize")
	c.Seconds(&r.Pool.ExpireAfterAccess, "consumer.cache.expireAfterAccessSec", "How long an idle consumer stays in the pool.").
		Default("300").AtLeast(1).Alias(sparkKafka + "consumer.cache.expireAfterAccessSec")
	c.Millis(&r.PollTimeout, "consumer.poll.ms", "Longest wait for planned data, after which the task reports it and plans again.").
		Default("120000").AtLeast(1).Alias(sparkKafka + "consumer.poll.ms")
}

func (s *source) declareOffsets(c *connect.Config) {
	c.String(new(string), "starting.offsets", `Where the connector's first start begins: earliest, latest, an RFC 3339 time, `+
		`or JSON such as {"orders":{"0":23,"1":-1}}, where -1 is latest and -2 earliest.`).
		Default("earliest").Validate(func(text string) (err error) {
		s.start, err = parseStart(text)
		return err
	})
	c.Int(&s.reader.Retries, "offsets.maxRetries", "Retries of one offset discovery before its fault shows in the task's status.").
		Default("3").AtLeast(0).Alias(sparkKafka + "offsets.maxRetries").
		Validate(func(string) error { return zeroMeansNone(&s.reader.Retries) })
	c.String(&s.group, "offsets.group.id", "A group on the source, with no members, that progress is also committed to, for lag tools. "+
		"A first start resumes from its offsets.")
	c.Bool(&s.failOnLoss, "failOnDataLoss", "Fails the task if unread records are gone. With false, the loss is logged and counted.").Default("true")
	s.lossAdvice = "To go on, set failOnDataLoss=false, or stop the connector and change its offsets"
	c.Check(func() error {
		for tp := range s.start.each {
			if selected, _ := s.selects(tp.Topic, nil); !selected {
				c.Warn("starting.offsets has no effect on %q, which the connector does not read", tp.Topic)
			}
		}
		return nil
	}, "starting.offsets", "topics", "topics.regex", "assign")
}

// zeroMeansNone translates to microbatch.Config, where zero is the default.
func zeroMeansNone(n *int) error {
	if *n == 0 {
		*n = -1
	}
	return nil
}

func above(value, least float64) error {
	if value <= least {
		return fmt.Errorf("use a number above %v", least)
	}
	return nil
}

func declareReplication(c *connect.Config, dst *int, key string) *connect.Key {
	return c.Int(dst, key, "Replicas of each destination topic that the connector creates; -1 is the broker's default.").
		Validate(func(string) error {
			if *dst != -1 && (*dst < 1 || *dst > 1<<15-1) {
				return errors.New("use 1 to 32767, or -1 for the broker's default")
			}
			return nil
		})
}

func checkTopicNames(names ...string) error {
	for _, name := range names {
		if err := kafka.CheckTopicName(name); err != nil {
			return fmt.Errorf("%.80q is not a topic name: %w", name, err)
		}
	}
	return nil
}

func ownDialect() dialect {
	return dialect{
		schema: connect.OptionalBytes,
		key: func(tp kafka.TopicPartition) connect.Fields {
			return connect.Fields{{Name: "topic", Value: tp.Topic}, {Name: "partition", Value: int64(tp.Partition)}}
		},
		offsetField: "next_offset",
		idField:     "topic_id",
	}
}
