package store

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Offsets is an offset topic.
type Offsets struct {
	*topicLog

	mu          sync.Mutex
	byConnector map[string]map[string]spellings // then by partition ID
}

// spellings are the last records of one source partition. Java finds an offset
// by the bytes of its key, and one partition can be spelled in several orders,
// so every known spelling is remembered and written.
type spellings []offsetRecord

// offsetRecord stays encoded, since deleted connectors' offsets are kept too.
type offsetRecord struct {
	key, value string // a tombstone has no value
	damage     error
	millis     int64
}

func (r offsetRecord) counts() bool { return r.value != "" || r.damage != nil }

func (s spellings) newest() offsetRecord {
	return slices.MaxFunc(s, func(a, b offsetRecord) int { return cmp.Compare(a.millis, b.millis) })
}

// NewOffsets returns the store of an offset topic.
func NewOffsets(cluster Cluster, topic string) *Offsets {
	o := &Offsets{byConnector: map[string]map[string]spellings{}}
	o.topicLog = newTopicLog(cluster, topic, o.apply)
	return o
}

func (o *Offsets) apply(r tail.Record) {
	connector, partition, err := wire.DecodeOffsetKey(r.Key)
	if err != nil {
		_ = o.reportDamage(r, err)
		return
	}
	id, _ := wire.PartitionID(partition) // a decoded partition always encodes
	record := offsetRecord{key: string(r.Key), millis: r.Time.UnixMilli()}
	if offset, err := wire.DecodeOffset(r.Value); err != nil {
		record.damage = o.reportDamage(r, err)
	} else if offset != nil {
		record.value = string(r.Value)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	partitions := o.byConnector[connector]
	if partitions == nil {
		partitions = map[string]spellings{}
		o.byConnector[connector] = partitions
	}
	others := slices.DeleteFunc(partitions[id], func(old offsetRecord) bool { return old.key == record.key })
	if partitions[id] = append(others, record); slices.ContainsFunc(partitions[id], offsetRecord.counts) {
		return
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
	switch record := stored.newest(); {
	case record.damage != nil:
		return nil, fmt.Errorf("offset of source partition %s: %w; stop the connector, then set or reset its offsets", id, record.damage)
	case record.value == "":
		return nil, nil
	default:
		return wire.DecodeOffset([]byte(record.value))
	}
}

// partitions adds the connector's stored partitions to found, by ID.
func (o *Offsets) partitions(connector string, found map[string]connect.Fields) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, stored := range o.byConnector[connector] {
		_, found[id], _ = wire.DecodeOffsetKey([]byte(stored[0].key)) // as it did in apply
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

func (o *Offsets) messages(connector string, changes []connect.OffsetChange) ([]producer.Message, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var messages []producer.Message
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
		for _, spelling := range stored {
			messages = append(messages, o.message([]byte(spelling.key), value))
		}
	}
	return messages, nil
}
