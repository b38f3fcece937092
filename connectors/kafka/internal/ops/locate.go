package ops

import (
	"context"
	"errors"
	"math"
	"sort"
	"sync"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// maxWindow bounds the decoded spans of one partition.
const maxWindow = 4096

// places has the offset map of each source partition.
type places map[kafka.TopicPartition]*window

// window finds offsets in a chain, which can only be read from its start. It keeps
// the spans that follow the last miss, since a comparison moves forward.
type window struct {
	chain *offsetmap.Chain

	mu       sync.Mutex
	from, to int64 // the source offsets that spans answers for
	spans    []offsetmap.Span
}

// readMap leaves out chains of topics that were deleted since.
func (r *run) readMap(ctx context.Context, source sourceState) (places, error) {
	if r.settings.Map.Topic == "" {
		return nil, nil
	}
	m, err := mapstore.Read(ctx, r.copy.Target, r.settings.Map.Topic, func(id offsetmap.ID) bool {
		_, compared := source.ends[kafka.TopicPartition{Topic: id.Topic, Partition: id.Partition}]
		return compared
	})
	if errors.Is(err, mapstore.ErrMissing) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	targets, err := r.targetTopics(ctx, source)
	if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for _, topic := range targets {
		ids[topic.Name] = topic.ID
	}
	found := places{}
	for _, topic := range source.topics {
		for _, p := range topic.Partitions {
			chain := m.Chain(offsetmap.ID{Topic: topic.Source.Name, Partition: p, TargetTopic: topic.Target})
			if chain != nil && chain.Describes(topic.Source.ID, ids[topic.Target]) {
				found[kafka.TopicPartition{Topic: topic.Source.Name, Partition: p}] = &window{chain: chain}
			}
		}
	}
	return found, m.Problem()
}

func (p places) locate(source kafka.TopicPartition, offset int64) (target int64, ok bool) {
	w := p[source]
	if w == nil {
		return 0, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if offset < w.from || offset >= w.to {
		w.moveTo(offset)
	}
	i := sort.Search(len(w.spans), func(i int) bool { return w.spans[i].To > offset })
	if i == len(w.spans) || w.spans[i].From > offset {
		return 0, false
	}
	return w.spans[i].Target + offset - w.spans[i].From, true
}

func (w *window) moveTo(offset int64) {
	w.from, w.to, w.spans = offset, math.MaxInt64, w.spans[:0]
	for span := range w.chain.Spans() {
		if span.Kind != offsetmap.Copied || span.To <= offset {
			continue
		}
		if len(w.spans) == maxWindow {
			w.to = span.From
			return
		}
		w.spans = append(w.spans, span)
	}
}
