package producer

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// Settings are the settings of a [Writer].
type Settings struct {
	Connection kafka.Settings

	// DeliveryTimeout is 0 if not set. Callers turn it into each message's Deadline.
	DeliveryTimeout time.Duration
	// BufferMemory is for callers too, who bound what is outstanding.
	BufferMemory       int64
	BufferMemorySet    bool
	MaxRequestSize     int
	TransactionTimeout time.Duration

	batchSize            int
	linger, topicMaxIdle time.Duration
	compression          string
	gzipLevel, zstdLevel int
	maxInFlight          int
	ignoreKeys           bool
	maxRequestSizeSet    bool
	declared             bool

	// codec is compression.type, if the user named one.
	codec      recordbatch.Codec
	codecNamed bool
}

// largestRequest stays under the 100 MiB at which brokers drop a connection by default.
const largestRequest = 96 << 20

// Declare declares the connection keys and the producer's own.
func (p *Settings) Declare(c *connect.Config) {
	p.Connection.Declare(c)
	p.declareOwn(c)
	declareFixed(c, "acks", "every write waits for all in-sync replicas", "all", "-1")
	declareFixed(c, "enable.idempotence", "writes are always idempotent", "true")
	kafka.DeclareNoEffect(c, "a task waits for room for as long as it takes", "max.block.ms")
	kafka.DeclareNoEffect(c, "converters make the bytes", "key.serializer", "value.serializer")
	kafka.DeclareNoEffect(c, "Java classes cannot be loaded", "interceptor.classes")
	kafka.DeclareNoEffect(c, "the worker names its own transactions", "transactional.id")
	kafka.DeclareNoEffect(c, "lz4 always uses its fast mode", "compression.lz4.level")
	kafka.DeclareNoEffect(c, "records without a key take turns among the partitions that have a leader",
		"partitioner.adaptive.partitioning.enable", "partitioner.availability.timeout.ms")
	var partitioner string
	c.Class(&partitioner, "partitioner.class", "Only Kafka's default partitioner is accepted.").Validate(func(class string) error {
		if class == "" || class == "org.apache.kafka.clients.producer.internals.DefaultPartitioner" {
			return nil
		}
		return errors.New("no other partitioner can be loaded; remove the key to place records by murmur2 of their key, " +
			"or set partitioner.ignore.keys=true to spread them evenly")
	})
}

func (p *Settings) declareOwn(c *connect.Config) {
	p.declared = true
	c.Millis(&p.DeliveryTimeout, "delivery.timeout.ms", "Longest a record may take to be written.").AtLeast(1)
	c.Int64(&p.BufferMemory, "buffer.memory", "Most bytes of records that a task holds unwritten. "+
		"A task also stops polling at this value / 2048 records (three times that under exactly-once, and at least 1024). "+
		"Unless it is set, a long round trip to Kafka multiplies it, by 8 at most, and a task that forwards batches to a near broker outside transactions uses half. The task's share of the worker's memory wins over it.").Default("8388608").AtLeast(1)
	c.Check(func() error { _, p.BufferMemorySet = c.Lookup("buffer.memory"); return nil })
	c.Int(&p.MaxRequestSize, "max.request.size", "Most bytes in one request, and so in one record. If it is not set, a request for several partitions of a distant broker may have up to 8 MiB.").Default("1048576").AtLeast(1)
	c.Check(func() error { _, p.maxRequestSizeSet = c.Lookup("max.request.size"); return nil })
	c.Int(&p.batchSize, "batch.size", "Most bytes in one partition's batch, before compression. A larger batch that is forwarded from Kafka keeps its size.").Default("1000000").AtLeast(0)
	c.Int(&p.maxInFlight, "max.in.flight.requests.per.connection", "Most unanswered requests to one broker. Order is kept at any value, and more than 5 counts as 5.").
		Default("5").AtLeast(1)
	c.Millis(&p.linger, "linger.ms", "How long a batch that is not full waits for more records. The wait ends with a transaction, or once a task holds half of what buffer.memory allows.").
		Default("0").AtLeast(0).AtMost(math.MaxInt32)
	c.String(&p.compression, "compression.type", "How batches are compressed. If it is not set, a record from Kafka keeps its codec, and others have none.").
		OneOf("none", "gzip", "snappy", "lz4", "zstd").AnyCase()
	c.Int(&p.gzipLevel, "compression.gzip.level", "From 1 (fast) to 9 (small); -1 is gzip's default. A forwarded batch keeps its level.").Default("-1").AtLeast(-1).AtMost(9)
	c.Int(&p.zstdLevel, "compression.zstd.level", "Up to 22; the nearest of four speeds is used. A forwarded batch keeps its level.").Default("3").AtLeast(-131072).AtMost(22)
	c.Millis(&p.TransactionTimeout, "transaction.timeout.ms", "Longest a transaction may stay open before Kafka aborts it.").
		Default("60000").AtLeast(1).AtMost(math.MaxInt32)
	c.Millis(&p.topicMaxIdle, "metadata.max.idle.ms", "How long a task that writes to many topics remembers one that it no longer writes to.").
		Default("300000").AtLeast(0)
	c.Bool(&p.ignoreKeys, "partitioner.ignore.keys", "Spread records as if they had no key.").Default("false")
}

// declareFixed declares a key whose other values would weaken a guarantee.
func declareFixed(c *connect.Config, name, reason string, effective ...string) {
	value, set := c.Lookup(name)
	for _, same := range effective {
		set = set && !strings.EqualFold(value, same)
	}
	if set {
		c.NoEffect(name, reason)
		return
	}
	c.String(new(string), name, "Another value has no effect: "+reason+".").Default(effective[0])
}

// withDefaults returns a copy that is usable even if p was never parsed.
func (p *Settings) withDefaults() Settings {
	f := *p
	if !f.declared {
		connect.Parse(f.declareOwn, nil, nil)
	}
	f.Connection = p.Connection.WithDefaults()
	f.TransactionTimeout = cmp.Or(p.TransactionTimeout, f.TransactionTimeout)
	f.MaxRequestSize = min(cmp.Or(p.MaxRequestSize, f.MaxRequestSize), largestRequest)
	for codec := range recordbatch.Zstd + 1 {
		if f.compression == codec.String() {
			f.codec, f.codecNamed = codec, true
		}
	}
	f.maxInFlight = min(f.maxInFlight, maxInFlight)
	f.batchSize = min(f.batchSize, f.MaxRequestSize)
	return f
}

// compressionOf adds the level to a codec.
func (p *Settings) compressionOf(codec recordbatch.Codec) recordbatch.Compression {
	switch codec {
	case recordbatch.Gzip:
		return recordbatch.Compression{Codec: codec, Level: cmp.Or(p.gzipLevel, -1)}
	case recordbatch.Zstd:
		return recordbatch.Compression{Codec: codec, Level: cmp.Or(p.zstdLevel, 3)}
	default:
		return recordbatch.Compression{Codec: codec}
	}
}
