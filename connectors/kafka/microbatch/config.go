package microbatch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"
)

// Config describes a [Reader]. Only Client and Subscription are required.
type Config struct {
	// Client holds Kafka's client properties: bootstrap.servers, the security
	// settings, client.rack, isolation.level (read_committed unless set) and
	// the fetch limits.
	Client       map[string]string
	Subscription Subscription

	// Group keeps offsets in a Kafka group that has no members, and Store keeps
	// them anywhere else. With neither, commits are forgotten.
	Group string
	Store OffsetStore
	Start Start

	// Interval is the time from one batch to the next. Zero is continuous: a
	// batch is whatever has arrived, and no rate can be limited.
	Interval time.Duration
	// MaxRatePerPartition and MinRatePerPartition bound the offsets that a batch
	// takes from a partition. The minimum wins, and zero is no bound.
	MaxRatePerPartition, MinRatePerPartition int64
	// Backpressure, if set, sizes batches by how fast earlier ones were done.
	Backpressure *Backpressure
	// MaxSizeRatio, if set, splits a range above this multiple of the batch's
	// average into pieces that are fetched in parallel. It must be above 1.
	MaxSizeRatio float64
	// EndLateBatches ends a batch that has run past its Interval as soon as new
	// records wait in a partition that it is done with, so that they do not wait
	// for another partition's backlog. The batch then holds less than its Ranges
	// say, and the next one takes up the rest.
	EndLateBatches bool

	// KeepEncoded has [Batch.Read] return whole record batches as Kafka stores them,
	// for a caller that only passes them on. It still decodes a batch that is read
	// in part, has gaps, or means something else in another log.
	KeepEncoded bool

	Prefetch Prefetch
	// PrefetchLimit, if set, says how much memory prefetch may have at the moment. It
	// lowers Prefetch.Bytes, or raises it to keep a long link full. It must not block.
	PrefetchLimit func() int64
	Pool          Pool

	// PollTimeout is the longest wait for planned data; the default is 2 minutes.
	PollTimeout time.Duration
	// Retries is how often an offset discovery is repeated before it counts as
	// trouble. The default is 3, and a negative number means none.
	Retries int
	// RefreshInterval is how often to look for new topics and partitions; the
	// default is 10 seconds.
	RefreshInterval time.Duration
	// SkipLostData logs and counts what would be an [ErrDataLoss], and goes on
	// from the first offset that is safe.
	SkipLostData bool

	// OnTrouble hears of a retriable error that keeps the reader from going on,
	// and gets nil when it is over. It must not block or call the Reader. The
	// default logs the error.
	OnTrouble func(error)
	// OnNotice hears why records wait although nothing has failed: behind an open
	// transaction, a rate limit, a slow source or a slow caller. A text stands
	// until the next on the same subject, and "" withdraws it. It must not block
	// or call the Reader. The default logs the text.
	OnNotice func(subject, text string)
	// NoticeAfter is how long records wait before that; the default is 10 seconds.
	NoticeAfter time.Duration
	// Log defaults to [slog.Default].
	Log *slog.Logger
}

// Subscription says what to read. Partitions that appear later are read from
// their start.
type Subscription struct {
	topics   []string
	match    func(string) bool
	assigned []TopicPartition
}

// Topics subscribes to every partition of the named topics.
func Topics(names ...string) Subscription {
	return Subscription{topics: slices.Compact(slices.Sorted(slices.Values(names)))}
}

// Pattern subscribes to the topics that match, internal ones aside. To use a
// regular expression, anchor it and pass its MatchString method.
func Pattern(match func(topic string) bool) Subscription { return Subscription{match: match} }

// Assign reads these partitions and no others.
func Assign(partitions ...TopicPartition) Subscription {
	assigned := slices.Compact(slices.SortedFunc(slices.Values(partitions), func(a, b TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}))
	var topics []string
	for _, tp := range assigned {
		topics = append(topics, tp.Topic)
	}
	return Subscription{topics: slices.Compact(topics), assigned: assigned}
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Start says where to begin when no partition has a stored offset. The zero
// Start is the earliest record.
type Start struct {
	// Latest begins at the end.
	Latest bool
	// Time, if set, begins at the first record that is no older.
	Time time.Time
	// Offsets wins over both, and applies to any partition with no stored offset.
	Offsets map[TopicPartition]int64
}

// Offset is a place to resume from.
type Offset struct {
	// Next is the offset to read next.
	Next int64
	// TopicID, if kept, shows when the topic has been deleted and made anew.
	TopicID string
	// Fingerprint, if kept, does the same on brokers before Kafka 2.8, which have
	// no topic ids. It identifies a record that was read.
	Fingerprint string
}

// OffsetStore keeps a reader's progress. Load and Save may overlap each other.
type OffsetStore interface {
	// Load returns the offsets of those partitions that have one.
	Load(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]Offset, error)
	// Save stores these offsets and leaves the others.
	Save(ctx context.Context, offsets map[TopicPartition]Offset) error
}

// Backpressure configures a PID controller of the rate over all partitions.
// Start from [DefaultBackpressure].
type Backpressure struct {
	// InitialRate applies until there is an estimate; zero is no limit. MinRate
	// is the lowest estimate. Both are offsets per second.
	InitialRate, MinRate            float64
	Proportional, Integral, Derived float64
}

// DefaultBackpressure returns the gains that Spark uses.
func DefaultBackpressure() *Backpressure {
	return &Backpressure{MinRate: 100, Proportional: 1, Integral: 0.2}
}

const defaultPrefetchBytes = 32 << 20

// Prefetch bounds what is fetched before it is asked for. The fetch that
// crosses a bound is kept whole.
type Prefetch struct {
	// Records bounds each consumer's queue. The default is 1500, and a negative
	// number turns prefetch off.
	Records int
	// Bytes bounds the memory of all queues together. Records wait as they were
	// fetched, compressed or not. The default is 32 MiB, or 64 MiB on a long link.
	// With no Bytes, PrefetchLimit or GOMEMLIMIT, readers that have a backlog also share
	// 32 MiB of heap that only makes garbage collections rarer.
	Bytes int64
}

// Pool bounds a reader's consumers. A consumer is one connection to a broker,
// and serves many partitions.
type Pool struct {
	// MaxSize defaults to 32.
	MaxSize int
	// ExpireAfterAccess closes an idle consumer; the default is 5 minutes.
	ExpireAfterAccess time.Duration
}

func (c Config) check() error {
	limited := c.MaxRatePerPartition > 0 || c.MinRatePerPartition > 0 || c.Backpressure != nil
	switch b := c.Backpressure; {
	case c.Subscription.match == nil && len(c.Subscription.topics) == 0:
		return errors.New("microbatch: Subscription is empty: use Topics, Pattern or Assign")
	case c.Group != "" && c.Store != nil:
		return errors.New("microbatch: Group and Store are both set: choose one")
	case min(c.Interval, c.PollTimeout, c.RefreshInterval, c.NoticeAfter, c.Pool.ExpireAfterAccess) < 0,
		min(c.MaxRatePerPartition, c.MinRatePerPartition, c.Prefetch.Bytes, int64(c.Pool.MaxSize)) < 0:
		return errors.New("microbatch: a duration, a rate, Prefetch.Bytes or Pool.MaxSize is negative")
	case c.Interval == 0 && limited:
		return errors.New("microbatch: a rate limit needs an Interval")
	case c.MaxSizeRatio != 0 && !(c.MaxSizeRatio > 1):
		return errors.New("microbatch: MaxSizeRatio must be above 1")
	case b != nil && (min(b.InitialRate, b.Proportional, b.Integral, b.Derived) < 0 || b.MinRate <= 0):
		return errors.New("microbatch: Backpressure needs a MinRate above 0 and no negative field")
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Prefetch.Records = max(cmp.Or(c.Prefetch.Records, 1500), 0)
	if c.PrefetchLimit == nil {
		limit := cmp.Or(c.Prefetch.Bytes, 2*defaultPrefetchBytes)
		c.PrefetchLimit = func() int64 { return limit }
	}
	c.Prefetch.Bytes = cmp.Or(c.Prefetch.Bytes, defaultPrefetchBytes)
	c.Pool.MaxSize = cmp.Or(c.Pool.MaxSize, 32)
	c.Pool.ExpireAfterAccess = cmp.Or(c.Pool.ExpireAfterAccess, 5*time.Minute)
	c.PollTimeout = cmp.Or(c.PollTimeout, 2*time.Minute)
	c.Retries = max(cmp.Or(c.Retries, 3), 0)
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 10*time.Second)
	c.Log = cmp.Or(c.Log, slog.Default())
	c.NoticeAfter = cmp.Or(c.NoticeAfter, 10*time.Second)
	if c.OnNotice == nil {
		c.OnNotice = func(_, text string) {
			if text != "" {
				c.Log.Info(text)
			}
		}
	}
	if c.OnTrouble == nil {
		c.OnTrouble = func(cause error) {
			if cause != nil {
				c.Log.Warn("Cannot read from Kafka; retrying", "cause", cause)
			}
		}
	}
	return c
}
