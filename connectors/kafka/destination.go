package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// provide sees to it that a destination topic has as many partitions as its source.
func (l *link) provide(ctx context.Context, source kafka.Topic, name string) error {
	partitions := int32(len(source.Partitions))
	topic, err := l.destination.Topic(ctx, name)
	if errors.Is(err, kafka.ErrUnknownTopic) {
		spec := kafka.TopicSpec{Name: name, Partitions: partitions, Replication: int16(l.replication)}
		if l.topicConfig != nil {
			if spec.Config, err = l.topicConfig(ctx, l.source, source.Name); err != nil {
				return err
			}
		}
		if _, err = l.destination.CreateTopic(ctx, spec); err == nil {
			topic, err = l.destination.Topic(ctx, name)
		}
	}
	switch {
	case err != nil || len(topic.Partitions) >= int(partitions):
		return err
	case l.grow:
		return l.destination.GrowTopic(ctx, name, partitions)
	}
	return &tooSmallError{source.Name, name, len(topic.Partitions)}
}

// tooSmallError is about a destination topic that may not be grown.
type tooSmallError struct {
	source, destination string
	partitions          int
}

func (e *tooSmallError) Error() string {
	return fmt.Sprintf("records keep their partition number, but topic %q has %d partitions, fewer than its source %q: "+
		"add partitions, or set topic.grow.enabled=true", e.destination, e.partitions, e.source)
}

// PrepareTopic refuses a loop, and creates or grows the destination.
func (t *task) PrepareTopic(ctx context.Context, polled, final string) error {
	local, err := t.link.local(ctx)
	if err != nil {
		return err
	}
	if err := t.refuseLoop(final, local); err != nil {
		return err
	}
	var names []string
	needed := 0
	for _, s := range t.streams {
		if s.destination == polled {
			names, needed = append(names, s.name.Topic), max(needed, int(s.name.Partition)+1)
		}
	}
	topics, err := t.link.source.TopicsNamed(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	for _, topic := range topics {
		err = t.link.provide(ctx, topic, final)
		if small, ok := errors.AsType[*tooSmallError](err); ok && small.partitions >= needed {
			err = nil
		} else if errors.Is(err, kafka.ErrDenied) {
			// The producer may have rights that the admin client lacks.
			t.link.env.Log.Warn("Cannot check, create or grow a destination topic", "topic", final, "cause", err)
			err = nil
		} else if err != nil {
			break
		}
	}
	return err
}
