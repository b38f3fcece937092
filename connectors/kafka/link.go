package kafka

import (
	"context"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// link holds clients of the two clusters, for one goroutine.
type link struct {
	*engine
	env                 connect.Env
	source, destination *kafka.Client
	releases            []func()
	destinations        *destination.Manager // set by local

	compared, same bool
	routine        bool // its looks at topics can wait to share a request
}

func (e *engine) link(env connect.Env) (*link, error) {
	l := &link{engine: e, env: env}
	target, err := kafka.ParseSettings(env.Destination)
	if err == nil {
		l.destination, err = l.connect(target)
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
		same, err := kafka.SameCluster(ctx, l.source, l.destination)
		if err != nil {
			return nil, fmt.Errorf("comparing the source with the worker's cluster: %w", err)
		}
		ownLogin, err := l.adoptAdmin(ctx)
		if err != nil {
			return nil, fmt.Errorf("comparing target.cluster.* with the worker's cluster: %w", err)
		}
		l.compared, l.same = true, same
		l.destinations = destination.NewManager(&l.topicPolicy, destination.Clusters{Source: l.source, Target: l.destination, OwnLogin: ownLogin}, l.env)
	}
	if l.same {
		return &l.env, nil
	}
	return nil, nil
}

// adoptAdmin switches to the connector's own admin client, if that leads to
// the cluster where records go.
func (l *link) adoptAdmin(ctx context.Context) (adopted bool, err error) {
	if l.admin == nil {
		return false, nil
	}
	admin, release, err := origin.Connect(l.admin)
	if err != nil {
		return false, err
	}
	same, err := kafka.SameCluster(ctx, admin, l.destination)
	if same {
		l.destination, l.releases = admin, append(l.releases, release)
		return true, nil
	}
	if release(); err == nil {
		l.env.Log.Warn("target.cluster.* has no effect: it names another cluster than the one that the worker's producer writes to")
	}
	return false, err
}
