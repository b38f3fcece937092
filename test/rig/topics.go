package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Isolation says whether a reader sees open and aborted transactions.
type Isolation bool

// The isolation levels, as in Kafka's isolation.level.
const (
	ReadUncommitted Isolation = false
	ReadCommitted   Isolation = true
)

func patient() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), Patience)
}

// Client returns a franz-go client, which the caller closes.
func (k *Kafka) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(k.DirectBootstrap(), ",")...),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.AlwaysRetryEOF(), // a proxy hangs up where a dead broker would refuse
	}, options...)...)
}

// openSharedClient opens the client behind Admin and Produce.
func (k *Kafka) openSharedClient() (err error) {
	// From version 10 these name topics by id. The client looks ids up in a cache that
	// another test's metadata request may empty meanwhile, and then reports UNKNOWN_TOPIC_ID.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 9)
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9)
	if k.client, err = k.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxVersions(versions)); err != nil {
		return err
	}
	k.Admin = kadm.NewClient(k.client)
	return nil
}

// CreateTopic creates a topic with a replica on each broker, and returns when
// every partition has a leader that serves it.
func (k *Kafka) CreateTopic(topic string, partitions int, configs map[string]string) error {
	ctx, cancel := patient()
	defer cancel()
	values := map[string]*string{}
	for key, value := range configs {
		values[key] = &value
	}
	if _, err := k.Admin.CreateTopic(ctx, int32(partitions), int16(k.replicas()), values, topic); err != nil {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	return Wait(Patience, func() error {
		ends, err := listOffsets(ctx, k.Admin.ListEndOffsets, topic)
		if err == nil && len(ends) != partitions {
			return fmt.Errorf("topic %s has %d of %d partitions", topic, len(ends), partitions)
		}
		return err
	})
}

// Produce writes each record to the Topic and Partition it names, and waits for
// Kafka to confirm them all.
func (k *Kafka) Produce(records ...*kgo.Record) error {
	ctx, cancel := patient()
	defer cancel()
	return k.client.ProduceSync(ctx, records...).FirstErr()
}

// Trim deletes a partition's records before an offset, as retention would.
func (k *Kafka) Trim(topic string, partition int32, before int64) error {
	ctx, cancel := patient()
	defer cancel()
	deleted, err := k.Admin.DeleteRecords(ctx, adminOffsets(topic, map[int32]int64{partition: before}))
	if err = cmp.Or(err, deleted.Error()); err != nil {
		return fmt.Errorf("trim %s: %w", topic, err)
	}
	return nil
}

// EndOffsets returns where each partition ends for a reader of that isolation.
func (k *Kafka) EndOffsets(topic string, isolation Isolation) (map[int32]int64, error) {
	ctx, cancel := patient()
	defer cancel()
	if isolation == ReadCommitted {
		return listOffsets(ctx, k.Admin.ListCommittedOffsets, topic)
	}
	return listOffsets(ctx, k.Admin.ListEndOffsets, topic)
}

// Count adds up a topic's end offsets. That is a cheap count of the records
// ever written, transaction markers and aborted records included.
func (k *Kafka) Count(topic string) (int64, error) {
	ends, err := k.EndOffsets(topic, ReadUncommitted)
	var total int64
	for _, end := range ends {
		total += end
	}
	return total, err
}

type offsetLister func(context.Context, ...string) (kadm.ListedOffsets, error)

// listOffsets waits out a change of leader, but not a missing topic.
func listOffsets(ctx context.Context, list offsetLister, topic string) (map[int32]int64, error) {
	var listed kadm.ListedOffsets
	var err error
	_ = Wait(Patience, func() error { // err holds the outcome
		listed, err = list(ctx, topic)
		if err = cmp.Or(err, listed.Error()); kerr.IsRetriable(err) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("offsets of %s: %w", topic, err)
	}
	offsets := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets, nil
}

// Read returns what a topic holds now, ordered by partition and offset.
func (k *Kafka) Read(topic string, isolation Isolation) ([]*kgo.Record, error) {
	var records []*kgo.Record
	err := k.Scan(topic, isolation, func(r *kgo.Record) { records = append(records, r) })
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records, err
}

// WaitRecords waits for a topic to exist and hold at least n records, and
// returns all that it holds, as Read does.
func (k *Kafka) WaitRecords(topic string, n int, isolation Isolation) ([]*kgo.Record, error) {
	var records []*kgo.Record
	err := Wait(Patience, func() error {
		written, err := k.Count(topic)
		if err == nil && written >= int64(n) {
			records, err = k.Read(topic, isolation)
			written = int64(len(records))
		}
		if err == nil && written < int64(n) {
			return fmt.Errorf("topic %s holds %d of %d records", topic, written, n)
		}
		return err
	})
	return records, err
}

// Scan is Read for topics too large to hold: it passes each record to visit, in
// order within its partition.
func (k *Kafka) Scan(topic string, isolation Isolation, visit func(*kgo.Record)) error {
	ends, err := k.EndOffsets(topic, isolation)
	if err != nil {
		return err
	}
	ctx, cancel := patient()
	defer cancel()
	starts, err := listOffsets(ctx, k.Admin.ListStartOffsets, topic)
	if err != nil {
		return err
	}
	from := map[int32]kgo.Offset{}
	for partition, end := range ends {
		if starts[partition] < end {
			from[partition] = kgo.NewOffset().AtStart()
		} else {
			delete(ends, partition)
		}
	}
	// A transaction's marker may be all that shows a partition's end was reached.
	options := []kgo.Opt{
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100 * time.Millisecond),
	}
	if isolation == ReadCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client, err := k.Client(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := consumeTo(client, ends, visit); err != nil {
		return fmt.Errorf("read %s: %w", topic, err)
	}
	return nil
}

// consumeTo deletes each partition from ends as it reaches that offset.
func consumeTo(client *kgo.Client, ends map[int32]int64, visit func(*kgo.Record)) error {
	for len(ends) > 0 {
		ctx, cancel := patient()
		fetches := client.PollFetches(ctx)
		cancel()
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("did not reach the end offsets %v: %w", ends, err)
		} else if err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			end := ends[r.Partition]
			if r.Offset < end && !r.Attrs.IsControl() {
				visit(r)
			}
			if r.Offset+1 >= end {
				delete(ends, r.Partition)
			}
		})
	}
	return nil
}
