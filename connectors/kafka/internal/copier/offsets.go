package copier

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

// storedOffsets is what the worker held for a task when it was opened.
type storedOffsets map[microbatch.TopicPartition]microbatch.Offset

func (s storedOffsets) Load(_ context.Context, partitions []microbatch.TopicPartition) (map[microbatch.TopicPartition]microbatch.Offset, error) {
	found := storedOffsets{}
	for _, tp := range partitions {
		if offset, ok := s[tp]; ok {
			found[tp] = offset
		}
	}
	return found, nil
}

func (storedOffsets) Save(context.Context, map[microbatch.TopicPartition]microbatch.Offset) error {
	return errors.New("only the worker stores a task's offsets")
}

func readOffsets(ctx context.Context, env connect.Env, format *Format, partitions []kafka.TopicPartition) (storedOffsets, error) {
	all, err := env.Offsets.Read(ctx, format.keys(partitions)...)
	if err != nil {
		return nil, err
	}
	stored := storedOffsets{}
	for i, fields := range all {
		if fields == nil {
			continue
		}
		offset, err := format.parse(fields)
		if err != nil {
			return nil, fmt.Errorf("the stored offset of %v is unusable: %w; stop the connector and change its offsets", partitions[i], err)
		}
		if offset.Next >= 0 {
			stored[microbatch.TopicPartition(partitions[i])] = offset
		}
	}
	return stored, nil
}

// Committed syncs the latest records, as Java does at a commit, and copies stored
// positions to offsets.group.id.
func (t *task) Committed(ctx context.Context, positions []connect.Position) {
	if t.syncs != nil {
		t.syncs.syncLatest()
	}
	if t.settings.Group == "" {
		return
	}
	for _, at := range positions {
		if p := t.byKey[at.Partition]; p != nil {
			t.uncommitted[p.name] = at.Index
		}
	}
	err := admin.CommitGroupOffsets(ctx, t.clusters.source, t.settings.Group, t.uncommitted)
	if err == nil {
		clear(t.uncommitted)
	} else if !t.commitFailing {
		t.clusters.env.Log.Warn("Cannot commit to offsets.group.id, which must have no members; the copy goes on", "group", t.settings.Group, "cause", err)
	}
	t.commitFailing = err != nil
}
