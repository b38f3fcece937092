package runtime

import (
	"context"
	"net/http"
)

// Topics lists the topics that a connector has written to since the last reset.
func (w *Worker) Topics(ctx context.Context, name string) ([]string, error) {
	c, err := w.tracking(ctx)
	if err != nil {
		return nil, err
	}
	if c.cutOff() == nil {
		ctx, cancel := context.WithTimeout(ctx, readWait)
		defer cancel()
		_ = c.statuses.CatchUp(ctx) // otherwise answer from memory
	}
	return c.statuses.Topics(name), nil
}

// ResetTopics empties the list that Topics returns.
func (w *Worker) ResetTopics(ctx context.Context, name string) error {
	if w.settings.trackTopics && !w.settings.allowTopicReset {
		return failure(http.StatusForbidden, "Topic tracking reset is disabled by topic.tracking.allow.reset=false.")
	}
	if _, err := w.Topics(ctx, name); err != nil {
		return err
	}
	w.cluster.statuses.ResetTopics(name)
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	_ = w.cluster.statuses.Flush(ctx) // otherwise it is written once Kafka is back
	return nil
}

func (w *Worker) tracking(ctx context.Context) (*services, error) {
	if !w.settings.trackTopics {
		return nil, failure(http.StatusForbidden, "Topic tracking is disabled by topic.tracking.enable=false.")
	}
	return w.started(ctx)
}
