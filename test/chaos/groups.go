package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	// trimmed is the offset at which each partition of the input starts, so that
	// no record has the same offset in the copy.
	trimmed = 1000
	// A member stays for up to memberStay, and the next joins about memberGap later.
	memberStay = 4 * time.Second
	memberGap  = time.Second
	// headGroup reads the input as it comes, and so is often ahead of the copy.
	headGroup = "head"
)

// paces say how many of the records fed so far each group wants to have read.
var paces = map[string]func(fed, rate int64) int64{
	headGroup:    func(fed, _ int64) int64 { return fed },
	"2-s-behind": func(fed, rate int64) int64 { return fed - 2*rate },
	"half":       func(fed, _ int64) int64 { return fed / 2 },
	"tenth":      func(fed, _ int64) int64 { return fed / 10 },
}

// keepGroups trims the empty input, and has the connector keep the groups in step.
func (f *flow) keepGroups(source *rig.Kafka) error {
	f.config["sync.groups"], f.config["sync.groups.interval.ms"] = f.name+"-.*", "500"
	filler := make([]*kgo.Record, trimmed*partitions)
	for i := range filler {
		filler[i] = &kgo.Record{Topic: f.input, Partition: int32(i % partitions), Value: []byte("trimmed")}
	}
	err := source.Produce(filler...)
	for partition := range int32(partitions) {
		err = errors.Join(err, source.Trim(f.input, partition, trimmed))
	}
	return err
}

// consumers are the groups that read the Kafka source's input while a round runs.
// The input and the copy share a cluster, and a group with a member must not be
// touched. So each member reads for a moment, commits and leaves.
type consumers struct {
	kafka *rig.Kafka
	flow  *flow
	rate  int64
	began time.Time
	stop  func()
}

func startConsumers(b *bed) *consumers {
	c := &consumers{kafka: b.kafka, flow: b.flows[kafkaFlow], rate: int64(b.rate), began: time.Now()}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	c.stop = func() { cancel(); running.Wait() }
	for pace := range paces {
		running.Go(func() {
			for ctx.Err() == nil {
				_ = c.consume(ctx, pace) // faults make it fail; the verdict counts what got through
				select {
				case <-ctx.Done():
				case <-time.After(memberGap/2 + rand.N(memberGap)):
				}
			}
		})
	}
	return c
}

func (c *consumers) groupID(pace string) string { return c.flow.name + "-" + pace }

// consume joins a group, reads as far as its pace asks, commits and leaves.
func (c *consumers) consume(ctx context.Context, pace string) error {
	goal := paces[pace](c.flow.stored.Load(), c.rate)
	client, err := eagerClient(c.kafka, kgo.ConsumerGroup(c.groupID(pace)), kgo.ConsumeTopics(c.flow.input), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(3*time.Second), kgo.HeartbeatInterval(500*time.Millisecond), kgo.RebalanceTimeout(3*time.Second),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.FetchMaxPartitionBytes(64<<10), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	reading, stopReading := context.WithTimeout(ctx, memberStay)
	defer stopReading()
	var read []*kgo.Record
	for done := map[int32]bool{}; len(done) < partitions && reading.Err() == nil; {
		client.PollFetches(reading).EachRecord(func(r *kgo.Record) {
			number := (r.Offset-trimmed)*partitions + int64(r.Partition)
			if number < goal {
				read = append(read, r)
			}
			if number+partitions >= goal && !done[r.Partition] {
				done[r.Partition] = true
				client.PauseFetchPartitions(map[string][]int32{r.Topic: {r.Partition}})
			}
		})
	}
	committing, stopCommitting := context.WithTimeout(ctx, memberStay)
	defer stopCommitting()
	return client.CommitRecords(committing, read...)
}

// finish is called once the copy is whole. It stops the groups, waits up to limit
// for their last offsets to be translated, and judges every translation of the round.
func (c *consumers) finish(m mode, limit time.Duration) (v groupsVerdict, err error) {
	ends, err := c.kafka.EndOffsets(c.flow.input, rig.ReadCommitted)
	if err == nil {
		err = c.kafka.WaitGroupOffsets(c.groupID(headGroup), c.flow.input, ends)
	}
	c.stop()
	if err != nil {
		return v, err
	}
	took := time.Since(c.began)
	copied, err := c.readCopy()
	if err != nil {
		return v, err
	}
	_ = rig.Wait(limit, func() error { // v and err hold the outcome
		var commits []commit
		commits, err = c.readCommits()
		v = judgeGroups(m, copied, commits, took)
		return errors.Join(err, v.unfinished())
	})
	return v, err
}

func (c *consumers) readCopy() ([]copiedPartition, error) {
	ends, err := c.kafka.EndOffsets(c.flow.name, rig.ReadUncommitted)
	if err != nil {
		return nil, err
	}
	copied := make([]copiedPartition, partitions)
	err = c.kafka.Scan(c.flow.name, rig.ReadCommitted, func(r *kgo.Record) {
		if number, ok := numberOf(r, partitions); ok {
			p := &copied[r.Partition]
			p.records = append(p.records, copiedRecord{offset: r.Offset, index: number / partitions, arrived: c.flow.checker.arrival(number)})
		}
	})
	for partition := range copied {
		copied[partition].end = ends[int32(partition)]
	}
	return copied, err
}

// readCommits returns every commit that the groups have had, from Kafka's own log
// of them. No round is long enough for that log to be compacted.
func (c *consumers) readCommits() (commits []commit, err error) {
	paceOf := map[string]string{}
	for pace := range paces {
		paceOf[c.groupID(pace)] = pace
	}
	var unreadable error
	err = c.kafka.Scan("__consumer_offsets", rig.ReadCommitted, func(r *kgo.Record) {
		var key kmsg.OffsetCommitKey
		var value kmsg.OffsetCommitValue
		// Later versions of the key describe members, and not offsets.
		if key.ReadFrom(r.Key) != nil || key.Version > 1 || paceOf[key.Group] == "" {
			return
		}
		if err := value.ReadFrom(r.Value); err != nil {
			unreadable = fmt.Errorf("the commit of %s for %s-%d: %w", key.Group, key.Topic, key.Partition, err)
			return
		}
		commits = append(commits, commit{
			group: paceOf[key.Group], partition: key.Partition, offset: value.Offset,
			translated: key.Topic == c.flow.name, at: time.UnixMilli(value.CommitTimestamp),
		})
	})
	return commits, errors.Join(err, unreadable)
}
