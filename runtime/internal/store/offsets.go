package store

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Offsets is an offset topic.
type Offsets struct {
	*topicLog

	mu          sync.Mutex
	byConnector map[string]map[string]*storedOffset // then by partition ID
}

// storedOffset is one source partition's. Java finds an offset by the bytes of
// its key, and one partition can be spelled in several orders, so every known
// spelling is remembered and written.
type storedOffset struct {
	partition connect.Fields
	spellings map[string]offsetRecord
}

type offsetRecord struct {
	offset connect.Fields
	damage error
	time   time.Time
}

func (r offsetRecord) isTombstone() bool { return r.offset == nil && r.damage == nil }

func (s *storedOffset) newest() offsetRecord {
	return slices.MaxFunc(slices.Collect(maps.Values(s.spellings)), func(a, b offsetRecord) int { return a.time.Compare(b.time) })
}

// NewOffsets returns the store of an offset topic.
func NewOffsets(cluster Cluster, topic string) *Offsets {
	o := &Offsets{byConnector: map[string]map[string]*storedOffset{}}
	o.topicLog = newTopicLog(cluster, topic, o.apply)
	return o
}

func (o *Offsets) apply(r kafka.LogRecord) {
	connector, partition, err := wire.DecodeOffsetKey(r.Key)
	if err != nil {
		_ = o.reportDamage(r, err)
		return
	}
	id, _ := wire.PartitionID(partition) // a decoded partition always encodes
	record := offsetRecord{time: r.Time}
	if record.offset, err = wire.DecodeOffset(r.Value); err != nil {
		record.offset, record.damage = nil, o.reportDamage(r, err)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	partitions := o.byConnector[connector]
	if partitions == nil {
		partitions = map[string]*storedOffset{}
		o.byConnector[connector] = partitions
	}
	stored := partitions[id]
	if stored == nil {
		stored = &storedOffset{partition: partition, spellings: map[string]offsetRecord{}}
		partitions[id] = stored
	}
	stored.spellings[string(r.Key)] = record
	for _, spelling := range stored.spellings {
		if !spelling.isTombstone() {
			return
		}
	}
	if delete(partitions, id); len(partitions) == 0 {
		delete(o.byConnector, connector)
	}
}

// get returns a partition's offset as last read, or nil. An unreadable one is
// an error, since "none" would make the connector start over.
func (o *Offsets) get(connector string, partition connect.Fields) (connect.Fields, error) {
	id, err := wire.PartitionID(partition)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	stored := o.byConnector[connector][id]
	if stored == nil {
		return nil, nil
	}
	record := stored.newest()
	if record.damage != nil {
		return nil, fmt.Errorf("offset of source partition %s: %w; stop the connector, then set or reset its offsets", id, record.damage)
	}
	return record.offset, nil
}

// partitions adds the connector's stored partitions to found, by ID.
func (o *Offsets) partitions(connector string, found map[string]connect.Fields) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, stored := range o.byConnector[connector] {
		found[id] = stored.partition
	}
}

// Count returns how many offsets of a connector have been read. An unreadable
// one is an error.
func (o *Offsets) Count(connector string) (int, error) {
	found := map[string]connect.Fields{}
	o.partitions(connector, found)
	for _, partition := range found {
		if _, err := o.get(connector, partition); err != nil {
			return 0, err
		}
	}
	return len(found), nil
}

func (o *Offsets) messages(connector string, changes []connect.OffsetChange) ([]kafka.Message, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var messages []kafka.Message
	for _, change := range changes {
		value, err := wire.EncodeOffset(change.Offset)
		if err != nil {
			return nil, err
		}
		key, err := wire.EncodeOffsetKey(connector, change.Partition)
		if err != nil {
			return nil, err
		}
		id, _ := wire.PartitionID(change.Partition) // its key encoded
		stored := o.byConnector[connector][id]
		if stored == nil {
			messages = append(messages, o.message(key, value))
			continue
		}
		for spelling := range stored.spellings {
			messages = append(messages, o.message([]byte(spelling), value))
		}
	}
	return messages, nil
}
