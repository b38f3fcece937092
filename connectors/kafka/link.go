package kafka

import (
	"context"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// link holds clients of the two clusters, for one goroutine.
type link struct {
	*engine
	env                 connect.Env
	source, destination *kafka.Client
	releases            []func()

	compared, same bool
	routine        bool // its looks at topics can wait to share a request
}

func (e *engine) link(env connect.Env) (*link, error) {
	l := &link{engine: e, env: env}
	destination, err := kafka.ParseSettings(env.Destination)
	if err == nil {
		l.destination, err = l.connect(destination)
	}
	if err == nil {
		l.source, err = l.connect(&e.client.Settings)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) connect(settings *kafka.Settings) (*kafka.Client, error) {
	client, release, err := origin.Connect(settings)
	if err == nil {
		l.releases = append(l.releases, release)
	}
	return client, err
}

func (l *link) close() {
	for _, release := range l.releases {
		release()
	}
}

// candidates lists the source topics that the connector names, or all if it has a pattern.
func (l *link) candidates(ctx context.Context) ([]kafka.Topic, error) {
	switch {
	case l.routine && l.match != nil:
		return l.source.RecheckTopics(ctx, nil)
	case l.routine:
		return l.source.RecheckTopics(ctx, l.names)
	case l.match != nil:
		return l.source.Topics(ctx)
	}
	return l.source.TopicsNamed(ctx, l.names)
}

// local returns the Env if the source is the worker's own cluster, whatever
// address it is reached by, and otherwise nil.
func (l *link) local(ctx context.Context) (*connect.Env, error) {
	if !l.compared {
		destination, err := l.destination.Cluster(ctx)
		if err != nil {
			return nil, fmt.Errorf("asking the worker's cluster for its id: %w", err)
		}
		source, err := l.source.Cluster(ctx)
		if err != nil {
			return nil, fmt.Errorf("asking the source cluster for its id: %w", err)
		}
		if err := l.adoptAdmin(ctx, destination.ID); err != nil {
			return nil, fmt.Errorf("asking the target cluster for its id: %w", err)
		}
		l.compared, l.same = true, source.ID == destination.ID
	}
	if l.same {
		return &l.env, nil
	}
	return nil, nil
}

// adoptAdmin switches to the connector's own admin client, if that leads to
// the cluster where records go.
func (l *link) adoptAdmin(ctx context.Context, destinationID string) error {
	if l.admin == nil {
		return nil
	}
	admin, release, err := origin.Connect(l.admin)
	if err != nil {
		return err
	}
	target, err := admin.Cluster(ctx)
	if err == nil && target.ID == destinationID {
		l.destination, l.releases = admin, append(l.releases, release)
		return nil
	}
	if release(); err == nil {
		l.env.Log.Warn("target.cluster.* has no effect: it names another cluster than the one that the worker's producer writes to")
	}
	return err
}
