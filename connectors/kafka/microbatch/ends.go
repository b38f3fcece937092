package microbatch

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// findEnds learns how far each partition can be read, and where its log ends.
func (m *metadataRefresher) findEnds(ctx context.Context) error {
	var names []kafka.TopicPartition
	var positions []int64
	m.state.mu.Lock()
	for _, p := range m.state.partitions {
		if positions = append(positions, p.position); m.exists(p.name) {
			names = append(names, p.name)
		}
	}
	m.state.mu.Unlock()
	began := time.Now()
	ends, watermarks, err := m.listEnds(ctx, names)
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	if len(ends) > 0 {
		m.state.link.sawRoundTrip(time.Since(began))
	}
	m.idle = err == nil
	for i, p := range m.state.partitions {
		end, listed := ends[p.name]
		if !listed {
			continue
		}
		watermark := max(watermarks[p.name], end)
		if watermark < positions[i] && !p.suspect {
			m.state.markSuspect(p)
		} else if watermark >= positions[i] && !p.suspect {
			p.start = startWithinLog
		}
		if m.idle = m.idle && end == p.end && watermark == p.watermark && !p.suspect; p.suspect {
			p.shorten(end)
			m.state.partitionChanged(p)
		}
		p.end, p.watermark = max(p.end, end), watermark
	}
	return err
}

// listEnds returns the ends at the reader's isolation level, and the high
// watermarks. With an error come those that could be found.
func (m *metadataRefresher) listEnds(ctx context.Context, names []kafka.TopicPartition) (ends, watermarks map[kafka.TopicPartition]int64, err error) {
	if !m.settings.readCommitted {
		ends, err = m.client.EndOffsets(ctx, m.topics, names, false)
		return ends, ends, err
	}
	var listing sync.WaitGroup
	var watermarkErr error
	listing.Go(func() { watermarks, watermarkErr = m.client.EndOffsets(ctx, m.topics, names, false) })
	ends, err = m.client.EndOffsets(ctx, m.topics, names, true)
	listing.Wait()
	return ends, watermarks, cmp.Or(err, watermarkErr)
}
