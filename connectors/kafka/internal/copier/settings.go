package copier

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
)

// Settings say what a connector copies, and how. A class's declaration fills
// them in, and nothing changes them afterwards.
type Settings struct {
	// Disabled keeps the connector from doing anything, and from asking either cluster.
	Disabled bool
	// Client reaches the source cluster.
	Client fetch.Settings
	// SourceAdmin, if set, reads the source's ACLs and creates the offset syncs topic there.
	SourceAdmin *kafka.Settings
	// Reader lacks what depends on the task; see [Settings.ReaderConfig].
	Reader      microbatch.Config
	PollRecords int

	Selection   Selection
	Start       Start
	Format      Format
	Destination Destination

	// Group, if set, is a group on the source that stored offsets are also committed to.
	Group string
	// FailOnLoss fails a task whose unread records are gone, and LossAdvice says how to go on.
	FailOnLoss bool
	LossAdvice string
	// MirrorTarget, if set, turns MirrorMaker's metrics on. They are labelled with both aliases.
	MirrorSource, MirrorTarget string

	Map   OffsetMap
	Syncs OffsetSyncs
	// Groups selects the source's consumer groups that follow the copy; nil is all.
	Groups func(name string) (bool, error)
	// CheckpointsTopic is on the target, and "" for a class that has none.
	CheckpointsTopic string
	// IsHeartbeats, if set, tells MirrorMaker's heartbeat topics by their source name.
	IsHeartbeats func(topic string) bool
	// Jobs run beside the tasks.
	Jobs []Job

	task         map[string]string // what Plan gave this task, without taskPrefix
	transformed  bool              // the connector has transforms
	workerTopics []string          // those that the worker writes for this connector

	prefetchBytesSet bool
}

// Destination says which topics the records go to.
type Destination struct {
	// Name gives a source topic's destination, before transforms.
	Name func(topic string) string
	// SourceOf gives the only topic that could have this destination, or "" if any could.
	SourceOf func(name string) string
	Policy   destination.Policy
	// CheckEvery is how often the topics are checked while all is in order.
	CheckEvery time.Duration
	// AwaitTransforms creates no topic before its first record if the connector
	// has transforms, since they may give it another name.
	AwaitTransforms bool
	// Admin, if set, manages the topics instead of the worker's client.
	Admin *kafka.Settings
	// ChangedBy answers [Settings.ChangedBy].
	ChangedBy string
}

// OffsetMap says where tasks record the target offset of each source record.
type OffsetMap struct {
	// Enabled is false if tasks write none. Topic may still hold an older one.
	Enabled bool
	// Topic is on the target.
	Topic string
	// Replication is as in [connect.Topic].
	Replication int
	// MaxBytes bounds each task's part.
	MaxBytes int
}

// OffsetSyncs says where MirrorMaker's offset syncs are, and how they are written.
type OffsetSyncs struct {
	// Enabled is false if tasks write none. Topic may still hold older ones.
	Enabled bool
	// Topic is "" for a class that has none. It is on the source, unless OnTarget.
	Topic    string
	OnTarget bool

	MaxLag int64
	// Replication is as in [connect.Topic].
	Replication int
	// Producer writes to the source, unless its settings are Unusable.
	Producer producer.Settings
	Unusable error
}

// DeclareCommon declares the keys that both classes have.
func (s *Settings) DeclareCommon(c *connect.Config) {
	s.task = c.Prefixed(taskPrefix)
	// Below the library's default, since a worker runs many readers.
	c.Int64(&s.Reader.Prefetch.Bytes, "consumer.prefetch.maxBytes", "Memory for all the prefetch queues of a task, within its share of the worker's. "+
		"Unless it is set, a long link may use more of that share.").Default("8388608").AtLeast(1)
	_, s.prefetchBytesSet = c.Lookup("consumer.prefetch.maxBytes")
	transforms, _ := c.Lookup("transforms")
	s.transformed = transforms != ""
	s.Destination.Policy.GrownBy = grownBy(c)
	s.Destination.ChangedBy = firstSet(c, changingKeys()...)
	for _, key := range []string{"errors.deadletterqueue.topic.name", "offsets.storage.topic"} {
		if topic, _ := c.Lookup(key); topic != "" {
			s.workerTopics = append(s.workerTopics, topic)
		}
	}
}

// changingKeys are the settings that may change a record's key, value or headers.
func changingKeys() []string {
	return []string{"transforms", "key.converter", "value.converter", "header.converter", "key.decoder", "value.decoder", "header.decoder"}
}

// grownBy names a setting that changes the bytes of a copy, or returns "". It
// leaves the worker's converters to the class that follows them.
func grownBy(c *connect.Config) string {
	if key := firstSet(c, append(changingKeys(), "producer.override.compression.type")...); key != "" {
		return key
	}
	if codec, _ := c.LookupWorker("producer.compression.type"); codec != "" {
		return "the worker's producer.compression.type"
	}
	return ""
}

// firstSet returns the first key whose value is neither empty nor the converter that changes nothing.
func firstSet(c *connect.Config, keys ...string) string {
	for _, key := range keys {
		if value, _ := c.Lookup(key); value != "" && !strings.HasSuffix(value, "ByteArrayConverter") {
			return key
		}
	}
	return ""
}

// IgnorePlannedStarts is for a class that plans no starting offsets, where any
// in a task's settings were written by the user.
func (s *Settings) IgnorePlannedStarts(c *connect.Config) {
	if _, set := s.task[startsKey]; set {
		delete(s.task, startsKey)
		c.WarnOn(taskPrefix+startsKey, "%s%s has no effect: change the connector's offsets instead", taskPrefix, startsKey)
	}
}

// DeclareClient declares the source client's keys, under Kafka's names.
func (s *Settings) DeclareClient(c *connect.Config) {
	s.Client.Declare(c)
	c.Int(&s.PollRecords, "max.poll.records", "The most records handed to the worker at once. A forwarded batch counts as one.").Default("500").AtLeast(1)
}

// DeclareReplication declares the key for the replicas of new destination topics.
func (s *Settings) DeclareReplication(c *connect.Config, key string) *connect.Key {
	s.Destination.Policy.ReplicationKey = key
	return DeclareReplicas(c, &s.Destination.Policy.Replication, key, "Replicas of each destination topic that the connector creates; -1 is the broker's default.")
}

// DeclareReplicas declares a replication factor.
func DeclareReplicas(c *connect.Config, dst *int, key, doc string) *connect.Key {
	return c.Int(dst, key, doc).
		Validate(func(text string) error {
			if n, _ := strconv.Atoi(text); n != -1 && (n < 1 || n > math.MaxInt16) {
				return errors.New("use 1 to 32767, or -1 for the broker's default")
			}
			return nil
		})
}

// Transformed reports whether the connector has transforms.
func (s *Settings) Transformed() bool { return s.transformed }

// ChangedBy names a setting under which a copy's keys, values or headers may
// differ from the source's, or returns "".
func (s *Settings) ChangedBy() string { return s.Destination.ChangedBy }

// namedByTransforms reports whether only tasks know the destinations' names.
func (s *Settings) namedByTransforms() bool { return s.transformed && s.Destination.AwaitTransforms }

// ReaderConfig completes the reader's settings for one task.
func (s *Settings) ReaderConfig(env connect.Env, partitions []kafka.TopicPartition, starts map[kafka.TopicPartition]int64) microbatch.Config {
	config := s.Reader
	config.Log, config.OnTrouble, config.OnNotice = env.Log, env.Trouble, env.Notice
	config.EndLateBatches, config.KeepEncoded = true, env.AcceptsEncoded
	if config.PrefetchLimit = env.ReadAhead; s.prefetchBytesSet {
		config.PrefetchLimit = func() int64 { return min(env.ReadAhead(), s.Reader.Prefetch.Bytes) }
	}
	config.SkipLostData = !s.FailOnLoss
	if s.Selection.Refresh > 0 {
		config.RefreshInterval = min(s.Selection.Refresh, 10*time.Second)
	}
	config.Prefetch.Records = cmp.Or(config.Prefetch.Records, 3*s.PollRecords)
	assigned := make([]microbatch.TopicPartition, len(partitions))
	for i, tp := range partitions {
		assigned[i] = microbatch.TopicPartition(tp)
	}
	config.Subscription = microbatch.Assign(assigned...)
	config.Start.Offsets = map[microbatch.TopicPartition]int64{}
	for tp, offset := range starts {
		config.Start.Offsets[microbatch.TopicPartition(tp)] = offset
	}
	if tasks, _ := strconv.Atoi(s.task[taskCountKey]); tasks > 1 && config.Backpressure != nil {
		share := *config.Backpressure
		share.InitialRate, share.MinRate = share.InitialRate/float64(tasks), share.MinRate/float64(tasks)
		config.Backpressure = &share
	}
	return config
}
