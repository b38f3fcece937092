package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// CommitOffsets sets a group's offsets in a topic, by partition. The group must
// have no members.
func (k *Kafka) CommitOffsets(group, topic string, offsets map[int32]int64) error {
	ctx, cancel := patient()
	defer cancel()
	var err error
	_ = Wait(Patience, func() error { // err holds the outcome
		if err = k.Admin.CommitAllOffsets(ctx, group, adminOffsets(topic, offsets)); kerr.IsRetriable(err) {
			return err
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("commit for group %s: %w", group, err)
	}
	return nil
}

func adminOffsets(topic string, offsets map[int32]int64) kadm.Offsets {
	converted := kadm.Offsets{}
	for partition, offset := range offsets {
		converted.AddOffset(topic, partition, offset, -1)
	}
	return converted
}

// GroupOffsets returns a group's offsets in a topic, by partition. It returns an
// empty map for a group that does not exist.
func (k *Kafka) GroupOffsets(group, topic string) (map[int32]int64, error) {
	ctx, cancel := patient()
	defer cancel()
	fetched, err := k.Admin.FetchOffsets(ctx, group)
	if err = cmp.Or(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("offsets of group %s: %w", group, err)
	}
	offsets := map[int32]int64{}
	for partition, o := range fetched[topic] {
		if o.At >= 0 {
			offsets[partition] = o.At
		}
	}
	return offsets, nil
}

// WaitGroupOffsets waits until a group's offsets in a topic are those wanted.
func (k *Kafka) WaitGroupOffsets(group, topic string, want map[int32]int64) error {
	return Wait(Patience, func() error {
		got, err := k.GroupOffsets(group, topic)
		if err == nil && !maps.Equal(got, want) {
			return fmt.Errorf("group %s is at %v in %s, not at %v", group, got, topic, want)
		}
		return err
	})
}

// ReadAsGroup returns what a consumer of the group would read next: the records
// from the group's offsets on, and all of a partition in which it has none. It
// neither joins the group nor commits.
func (k *Kafka) ReadAsGroup(group, topic string, isolation Isolation) ([]*kgo.Record, error) {
	offsets, err := k.GroupOffsets(group, topic)
	if err != nil {
		return nil, err
	}
	records, err := k.Read(topic, isolation)
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset < offsets[r.Partition] }), err
}

// Member is a live member of a consumer group. It reads committed records only
// when asked to, from the group's offsets or else from the start.
type Member struct {
	client *kgo.Client
	stop   func()
}

// NewMember is Join for the length of a test.
func (k *Kafka) NewMember(t testing.TB, group string, topics ...string) *Member {
	t.Helper()
	m, err := k.Join(group, topics...)
	Check(t, err)
	t.Cleanup(m.Stop)
	return m
}

// Join adds a member to a group, and returns when the group has admitted it.
func (k *Kafka) Join(group string, topics ...string) (*Member, error) {
	client, err := k.Client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...), kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(200*time.Millisecond))
	if err != nil {
		return nil, err
	}
	m := &Member{client: client, stop: sync.OnceFunc(client.Close)}
	if err := Wait(Patience, func() error {
		if _, generation := client.GroupMetadata(); generation <= 0 {
			return fmt.Errorf("group %s has not admitted its new member", group)
		}
		return nil
	}); err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

// Consume reads the next n records and commits them.
func (m *Member) Consume(n int) ([]*kgo.Record, error) {
	ctx, cancel := patient()
	defer cancel()
	var records []*kgo.Record
	for len(records) < n {
		fetches := m.client.PollRecords(ctx, n-len(records))
		records = append(records, fetches.Records()...)
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) {
			return records, fmt.Errorf("read %d of %d records: %w", len(records), n, err)
		} else if err != nil {
			return records, err
		}
	}
	return records, m.client.CommitRecords(ctx, records...)
}

// Stop leaves the group. It may be called again.
func (m *Member) Stop() { m.stop() }
