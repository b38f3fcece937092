package runtime

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// describeSink checks that a sink's consumer can read its topics, and says where it would go on.
func (d *doctor) describeSink(ctx context.Context, sink *spec.Sink, detail string) (string, error) {
	client, err := d.reach(ctx, &sink.Consumer.Fetch.Connection)
	if err != nil {
		return "", fmt.Errorf("check its consumer settings, and the worker's: %w", err)
	}
	topics, sizes, err := sink.Subscription.Resolve(ctx, client)
	if err != nil {
		return "", fmt.Errorf("its consumer cannot find its topics: %w", err)
	}
	for topic := range sizes {
		if err := admin.RequireTopicRead(ctx, client, topic); err != nil {
			return "", fmt.Errorf("its consumer cannot read: %w", err)
		}
	}
	committed, err := admin.GroupOffsets(ctx, client, sink.Group)
	if err != nil {
		return "", fmt.Errorf("its consumer cannot use its group: %w", err)
	}
	detail += fmt.Sprintf(", reading %s, with %s in group %q", counted(len(sizes), "topic"), counted(len(committed), "committed offset"), sink.Group)
	if missing := slices.DeleteFunc(topics, func(topic string) bool { return sizes[topic] > 0 }); len(missing) > 0 {
		return "", warnf("%s; %.300q: %v", detail, missing, kafka.ErrUnknownTopic)
	}
	if len(sizes) == 0 {
		return "", warnf("%s; topics.regex matches no topic", detail)
	}
	return detail, nil
}
