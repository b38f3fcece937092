// Package consumer reads topics as a member of a consumer group, which it can
// share with Java's consumers. A [Member] learns which partitions are its own and
// commits offsets. A [Reader] reads a fixed set of partitions.
package consumer

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// refreshInterval is how often topics, partitions and leaders are looked at.
const refreshInterval = 5 * time.Second

// Settings are a consumer's settings.
type Settings struct {
	Fetch fetch.Settings
	// GroupID is "" unless it was set.
	GroupID         string
	MaxPollRecords  int
	MaxPollInterval time.Duration

	reset                             string
	sessionTimeout, heartbeatInterval time.Duration
	strategies                        []string
}

// Declare declares the connection's settings and the consumer's.
func (s *Settings) Declare(c *connect.Config) {
	s.Fetch.Declare(c)
	c.String(&s.GroupID, "group.id", "The consumer group. A sink's defaults to connect-<name>.")
	c.String(&s.reset, "auto.offset.reset", "Where to start in a partition with no committed offset, or one that is outside its log. "+
		"With none, the task fails.").Default("earliest").OneOf("earliest", "latest", "none").AnyCase()
	c.Int(&s.MaxPollRecords, "max.poll.records", "The most records in one call to the sink.").Default("500").AtLeast(1)
	c.Millis(&s.MaxPollInterval, "max.poll.interval.ms", "How long a sink may hold up a rebalance or a pause before its task fails.").
		Default("300000").AtLeast(1)
	c.Millis(&s.sessionTimeout, "session.timeout.ms", "How long the group waits for a silent member before others take its partitions.").
		Default("10000").AtLeast(1).AtMost(math.MaxInt32)
	c.Millis(&s.heartbeatInterval, "heartbeat.interval.ms", "The time between heartbeats, and so how soon a rebalance is noticed.").
		Default("1000").AtLeast(1)
	c.List(nil, "partition.assignment.strategy", "The assignors to offer, best first: RangeAssignor, CooperativeStickyAssignor, "+
		"RoundRobinAssignor or StickyAssignor. With the cooperative one alone, a rebalance stops only for partitions that move.").
		Default("RangeAssignor,CooperativeStickyAssignor").Parse(connect.Into(&s.strategies, parseStrategies))
	c.Check(func() error {
		_, heartbeatSet := c.Lookup("heartbeat.interval.ms")
		if _, sessionSet := c.Lookup("session.timeout.ms"); !heartbeatSet {
			s.heartbeatInterval = max(min(s.heartbeatInterval, s.sessionTimeout/3), time.Millisecond)
		} else if !sessionSet {
			s.sessionTimeout = max(s.sessionTimeout, 3*s.heartbeatInterval)
		}
		if s.heartbeatInterval >= s.sessionTimeout {
			return fmt.Errorf("heartbeat.interval.ms is %d: keep it under session.timeout.ms, which is %d",
				s.heartbeatInterval.Milliseconds(), s.sessionTimeout.Milliseconds())
		}
		return nil
	}, "heartbeat.interval.ms", "session.timeout.ms")

	kafka.DeclareNoEffect(c, "Java interceptors cannot run in this consumer", "interceptor.classes")
	kafka.DeclareNoEffect(c, "an offset is committed only when the sink has confirmed its record", "enable.auto.commit", "auto.commit.interval.ms")
	kafka.DeclareNoEffect(c, "a sink never creates the topics that it reads", "allow.auto.create.topics")
	kafka.DeclareNoEffect(c, "a pattern never matches internal topics: list them in topics", "exclude.internal.topics")
	kafka.DeclareNoEffect(c, "checksums are always verified", "check.crcs")
	kafka.DeclareNoEffect(c, "membership is not static", "group.instance.id")
	kafka.DeclareNoEffect(c, "the classic protocol is used, which any group accepts", "group.protocol", "group.remote.assignor")
	kafka.DeclareNoEffect(c, "converters read the bytes", "key.deserializer", "value.deserializer")
}

var errNoReset = errors.New("auto.offset.reset is none: set the offset, or set that to earliest")

// resetOffset returns where auto.offset.reset starts.
func (s *Settings) resetOffset() (int64, error) {
	switch s.reset {
	case "latest":
		return cluster.Latest, nil
	case "none":
		return 0, errNoReset
	}
	return cluster.Earliest, nil
}

// RefreshInterval is how often to look at metadata.
func (s *Settings) RefreshInterval() time.Duration { return s.Fetch.RefreshInterval(refreshInterval) }
