package groups

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// mapReader follows the topic of an offset map.
type mapReader struct {
	client   *cluster.Client
	topic    string
	follower *mapstore.Follower // nil until needed
}

// attach reads the map to its end, and gives each copy its chain.
func (r *mapReader) attach(ctx context.Context, copies map[kafka.TopicPartition]*partitionCopy) error {
	if r.topic == "" {
		return nil
	}
	err := r.catchUp(ctx)
	if errors.Is(err, mapstore.ErrRemade) {
		err = r.catchUp(ctx)
	}
	if errors.Is(err, mapstore.ErrMissing) {
		return nil
	} else if err != nil {
		return tolerateDenial(fmt.Errorf("the offset map cannot be read: %w", err), copies)
	}
	r.follower.View(func(m *offsetmap.Map) {
		for tp, c := range copies {
			c.chain = m.Chain(offsetmap.ID{Topic: tp.Topic, Partition: tp.Partition, TargetTopic: c.target.Topic})
			if problem := m.Problem(); problem != nil {
				c.unreadable = problem
			}
		}
	})
	return nil
}

func (r *mapReader) catchUp(ctx context.Context) error {
	if r.follower == nil {
		r.follower = mapstore.Follow(r.client, r.topic, nil)
	}
	err := r.follower.CatchUp(ctx)
	if errors.Is(err, mapstore.ErrRemade) || errors.Is(err, mapstore.ErrMissing) || errors.Is(err, kafka.ErrDenied) {
		r.stop()
	}
	return err
}

func (r *mapReader) stop() {
	if r.follower != nil {
		r.follower.Close()
		r.follower = nil
	}
}

// byMap gives no reason either if the map has nothing on the partition.
func (c *partitionCopy) byMap(offset int64) Translation {
	if c.chain == nil {
		return Translation{Offset: None, Limit: c.target.end}
	}
	logs := offsetmap.Logs{
		SourceID: c.source.topicID, SourceStart: -1, SourceEnd: -1,
		TargetID: c.target.topicID, TargetStart: c.target.start, TargetEnd: c.target.end,
	}
	if c.source.known {
		logs.SourceStart, logs.SourceEnd = c.source.start, c.source.end
	}
	found := c.chain.Translate(offset, logs)
	t := Translation{
		Offset: found.Offset, Exact: found.Quality == offsetmap.Exact, Pending: found.Quality == offsetmap.NotYet,
		Why: found.Reason, Limit: c.target.end, Doubled: found.Doubled,
	}
	if t.Exact {
		t.Limit = t.Offset
	} else if found.Limit >= 0 {
		t.Limit = min(t.Limit, found.Limit)
	}
	return t
}
