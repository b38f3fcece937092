// Package verify compares topics with their copies on another cluster, record by
// record. It only reads. Package align has the comparison itself; this one
// fetches for it, and compares the topics' settings.
package verify

import (
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Request says what [Run] compares.
type Request struct {
	// Both clients need Read and DescribeConfigs on their topics.
	Source, Target *cluster.Client
	// ReadCommitted is the isolation at which the connector reads the source. The
	// target is always read committed.
	ReadCommitted bool
	Topics        []Topic

	// Ends has, by source partition, the offset up to which the copy must be whole.
	// By default that is the present end. Later records are compared if they have
	// been copied, but are never pending.
	Ends map[kafka.TopicPartition]int64
	// Positions has, by source partition, the next offset that the connector has
	// stored. A record before it that the copy lacks is missing. Any other, after
	// the copy's last record, is pending.
	Positions map[kafka.TopicPartition]int64
	// Locate, if set, returns the target offset at which the offset map puts the
	// very record at a source offset, or false. Calls may overlap, and there may
	// be one for each record. The bytes overrule it.
	Locate func(source kafka.TopicPartition, offset int64) (target int64, ok bool)

	// Transformed names the setting, if any, through which records may be changed,
	// dropped or rerouted. Nothing is compared then.
	Transformed string
	// Converted names the setting, if any, through which bytes may be re-encoded or
	// headers added. Changed records then make the verdict Incomparable.
	Converted string
	// StartsLate names the setting, if any, that began the copy after the source's
	// first record. What precedes the copy is then skipped, and not missing.
	StartsLate string

	// Progress, if set, is called a few times a second, by one goroutine at a time.
	Progress func(Progress)
}

// Topic is a source topic and its copy.
type Topic struct {
	Source, Target string
	// Partitions are those that the connector copies, or nil for all.
	Partitions []int32
}

// Progress says how far a comparison has come.
type Progress struct {
	// Done never falls, and reaches Total at the end. Both count offsets of both clusters.
	Done, Total int64
}
