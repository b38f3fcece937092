package fetch

import (
	"math"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// Settings are the settings of a client that reads.
type Settings struct {
	Connection kafka.Settings

	Rack                                  string
	MinBytes, MaxBytes, PartitionMaxBytes int
	MaxWait                               time.Duration

	isolation                         string
	maxBytesSet, partitionMaxBytesSet bool
}

// Declare declares the connection's settings and the consumer's.
func (s *Settings) Declare(c *connect.Config) {
	s.Connection.Declare(c)
	c.String(&s.Rack, "client.rack", "The reader's rack, so that brokers with a replica selector can name the nearest replica.")
	c.String(&s.isolation, "isolation.level", "Whether records of open and aborted transactions are hidden.").
		Default("read_committed").OneOf("read_committed", "read_uncommitted").AnyCase()
	c.Int(&s.MinBytes, "fetch.min.bytes", "How much a broker gathers before it answers. A Kafka source uses it in continuous mode.").Default("1").AtLeast(0)
	c.Millis(&s.MaxWait, "fetch.max.wait.ms", "The longest a broker waits for fetch.min.bytes. "+
		"The default is 500, or 5000 where any record ends the wait.").AtLeast(0)
	c.Int(&s.MaxBytes, "fetch.max.bytes", "The most to fetch in one request. One larger batch is still read. "+
		"Unless it is set, a long link may fetch more.").Default("4194304").AtLeast(1)
	c.Int(&s.PartitionMaxBytes, "max.partition.fetch.bytes", "The most to fetch of one partition in one request. One larger batch is still read. "+
		"Unless it is set, a long link may fetch more.").
		Default("1048576").AtLeast(1)
	c.Check(func() error {
		_, s.maxBytesSet = c.Lookup("fetch.max.bytes")
		_, s.partitionMaxBytesSet = c.Lookup("max.partition.fetch.bytes")
		if _, set := c.Lookup("fetch.max.wait.ms"); !set {
			if s.MaxWait = 500 * time.Millisecond; s.MinBytes <= 1 {
				s.MaxWait = 5 * time.Second
			}
		}
		return nil
	})
}

// ReadCommitted reports whether isolation.level is read_committed.
func (s *Settings) ReadCommitted() bool { return s.isolation == "read_committed" }

// LargestFetch is fetch.max.bytes if the user set it, and else no limit.
func (s *Settings) LargestFetch() int64 {
	if s.maxBytesSet {
		return int64(s.MaxBytes)
	}
	return math.MaxInt32
}

// LargestPartitionFetch is max.partition.fetch.bytes if the user set it, and else no limit.
func (s *Settings) LargestPartitionFetch() int64 {
	if s.partitionMaxBytesSet {
		return int64(s.PartitionMaxBytes)
	}
	return math.MaxInt32
}

// RefreshInterval shortens an interval between looks at metadata to metadata.max.age.ms.
func (s *Settings) RefreshInterval(wanted time.Duration) time.Duration {
	return min(wanted, max(s.Connection.MetadataMaxAge, s.Connection.RetryDelay(1)))
}

// RecordsLag is a reader's lag under the name that dashboards for Java's consumer expect.
var RecordsLag = &connect.Metric{
	Name: "kafka_consumer_fetch_manager_records_lag", Labels: []string{"topic", "partition"},
	Help: "The same as penstock_kafka_source_lag_records, or for a sink, penstock_sink_lag_records.",
}
