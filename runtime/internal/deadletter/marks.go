package deadletter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

const (
	// MarksOwner stands where a connector's name does in the keys of the offset topic.
	// So marks are not among a connector's offsets, and outlast a reset of those.
	MarksOwner = "__penstock.dead-letters"

	markVersion = 1
)

// Marks is the part of the offset topic that belongs to [MarksOwner].
type Marks interface {
	connect.OffsetReader
	Store(context.Context, []connect.OffsetChange) error
}

// mark says which of a partition's letters are dealt with: all before next, and those in done.
type mark struct {
	next int64
	// done is empty unless a batch was cut short. It holds no more than that batch did.
	done []int64
}

func (t *Topic) markKey(partition int32) connect.Fields {
	return connect.Fields{{Name: "connector", Value: t.connector.Name}, {Name: "topic", Value: t.name}, {Name: "partition", Value: int64(partition)}}
}

// parseMark returns the zero mark for one of an earlier topic of the same name.
func parseMark(stored connect.Fields, topicID string) (m mark, err error) {
	if stored == nil {
		return m, nil
	}
	if version := stored.Get("version"); version != int64(markVersion) {
		return m, fmt.Errorf("the record of what was replayed has version %v, and this Penstock reads version %d: upgrade it", version, markVersion)
	}
	if id, _ := stored.Get("topic_id").(string); id != "" && topicID != "" && id != topicID {
		return m, nil
	}
	m.next, _ = stored.Get("next").(int64)
	done, _ := stored.Get("done").(string)
	for text := range strings.FieldsSeq(done) {
		offset, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return m, fmt.Errorf("the record of what was replayed is damaged: %w", err)
		}
		m.done = append(m.done, offset)
	}
	return m, nil
}

func (t *Topic) storeMark(ctx context.Context, partition int32, m mark) error {
	return t.marks.Store(ctx, []connect.OffsetChange{{Partition: t.markKey(partition), Offset: connect.Fields{
		{Name: "version", Value: int64(markVersion)}, {Name: "topic_id", Value: t.id},
		{Name: "next", Value: m.next}, {Name: "done", Value: strings.Trim(fmt.Sprint(m.done), "[]")},
	}}})
}

// after returns the mark once a batch, which was read up to end, has had its turn.
func (m mark) after(batch []attempt, end int64) mark {
	next := mark{next: end, done: slices.Clone(m.done)}
	for _, a := range batch {
		if a.outcome == unfinished {
			next.next = min(next.next, a.Offset)
		} else {
			next.done = append(next.done, a.Offset)
		}
	}
	next.done = slices.DeleteFunc(next.done, func(offset int64) bool { return offset < next.next })
	return next
}

// Cursor is an offset for each partition of the dead-letter topic.
type Cursor map[int32]int64

// String returns the form that ParseCursor reads, such as "0:12,1:40".
func (c Cursor) String() string {
	var parts []string
	for _, partition := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%d:%d", partition, c[partition]))
	}
	return strings.Join(parts, ",")
}

// ParseCursor returns nil for "".
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return nil, nil
	}
	c := Cursor{}
	for part := range strings.SplitSeq(text, ",") {
		before, after, _ := strings.Cut(part, ":")
		partition, err := strconv.ParseUint(before, 10, 31)
		offset, err2 := strconv.ParseUint(after, 10, 63)
		if err != nil || err2 != nil {
			return nil, fmt.Errorf("%.100q is not PARTITION:OFFSET", part)
		}
		c[int32(partition)] = int64(offset)
	}
	return c, nil
}
