// Package groups moves consumer groups to a copy of their topics. It reads their
// offsets on the source, translates them, and commits them on the target.
//
// A translation never skips a record. Where it cannot be exact it is too early,
// and says why. A group with live members on the target is never changed.
package groups

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// None stands for an offset that does not exist.
const None = -1

// DefaultExclude is MirrorMaker's list of groups to leave out.
const DefaultExclude = "console-consumer-.*, connect-.*, __.*"

// ErrLive is the error of a group that was left as it is.
var ErrLive = errors.New("the group has live members on the target")

// Config describes a copy.
type Config struct {
	Source, Target *cluster.Client
	// TargetOf names the topic that a source partition is copied to, if it is.
	TargetOf func(kafka.TopicPartition) (topic string, copied bool, err error)
	// MapTopic holds the offset map, on the target.
	MapTopic string
	// SyncsTopic holds MirrorMaker's offset syncs, on the cluster Syncs. It may be "".
	SyncsTopic string
	Syncs      *cluster.Client
}

// Group is a consumer group on both clusters.
type Group struct {
	Name string
	// SourceMembers and TargetMembers count live members, once they were inspected.
	SourceMembers, TargetMembers int
	// Partitions are the copied ones on which it has an offset, in order.
	Partitions []Partition
	// Err is a problem of this group alone. Later steps leave such a group out.
	Err error
}

// Partition is a group's place in one partition and in its copy.
type Partition struct {
	Source, Target kafka.TopicPartition
	SourceOffset   int64
	Metadata       string
	Translation
	// TargetID is the id of the target topic that [Service.Translate] saw, or "".
	TargetID string
	// Current is what the group has committed on the target, or None.
	Current int64
	// Moved says that [Service.Commit] has changed it.
	Moved bool
}

// Translation is where a source offset lies on the target.
type Translation struct {
	// Offset is None if nothing is known.
	Offset int64
	// Exact says that the record at Offset is the one that the group would read
	// next. Otherwise Offset may be earlier, and Why says why.
	Exact bool
	Why   string
	// Pending says that the copy has yet to reach the group, so that asking
	// again may give an exact answer.
	Pending bool
	// Limit is the latest offset that may be right. One beyond it would skip.
	Limit int64
	// Doubled counts the records known to lie after Offset that were copied twice,
	// as after a crash, or that others wrote. The group reads them too.
	Doubled int64
}

// Service translates and moves the groups of one copy. From its first use it
// follows the offset map and the offset syncs. It is for one goroutine at a time.
//
// The error of a method concerns a whole cluster; a group's own is in [Group.Err].
type Service struct {
	config Config
	opened time.Time
	chains mapReader
	syncs  syncsReader
	waits  map[kafka.TopicPartition]wait // by source partition
}

// Open does no I/O. The caller closes the Service, and then its clients.
func Open(config Config) *Service {
	return &Service{
		config: config,
		opened: time.Now(),
		chains: mapReader{client: config.Target, topic: config.MapTopic},
		syncs:  syncsReader{follower: follower{client: config.Syncs, topic: config.SyncsTopic}},
	}
}

// Close stops following.
func (s *Service) Close() {
	s.chains.stop()
	s.syncs.stop()
}

// List returns the source's consumer groups that match, in order. With nil, all do.
func (s *Service) List(ctx context.Context, match func(group string) (bool, error)) ([]string, error) {
	all, err := admin.ConsumerGroups(ctx, s.config.Source)
	if err != nil {
		return nil, onSource(err)
	}
	var names []string
	for _, name := range all {
		if matched, err := matches(match, name); err != nil {
			return nil, err
		} else if matched {
			names = append(names, name)
		}
	}
	return names, nil
}

func matches(match func(string) (bool, error), group string) (bool, error) {
	if match == nil {
		return true, nil
	}
	matched, err := match(group)
	if err != nil {
		return false, fmt.Errorf("matching group %.200q: %w", group, err)
	}
	return matched, nil
}

func onSource(err error) error { return on("source", err) }
func onTarget(err error) error { return on("target", err) }

func on(side string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("on the %s: %w", side, err)
}
