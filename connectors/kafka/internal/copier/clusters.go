package copier

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// clusters holds clients of the source and the target. After compare, it is safe
// for concurrent use.
type clusters struct {
	settings       *Settings
	env            connect.Env
	source, target *cluster.Client
	releases       []func()
	// shareRequests lets a look at the source's topics wait for other connectors' looks.
	shareRequests bool

	// chooseTarget sets these.
	choosing               sync.Mutex
	targetChosen, ownLogin bool

	// compare sets these.
	same         bool // the source is the cluster that records go to
	destinations *destination.Manager
}

// openClusters does no I/O.
func openClusters(settings *Settings, env connect.Env) (*clusters, error) {
	c := &clusters{settings: settings, env: env}
	target, err := kafka.ParseSettings(env.Destination)
	if err == nil {
		c.target, err = c.connect(target)
	}
	if err == nil {
		c.source, err = c.connect(&settings.Client.Connection)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *clusters) connect(settings *kafka.Settings) (*cluster.Client, error) {
	client, release, err := origin.Connect(settings)
	if err == nil {
		c.releases = append(c.releases, release)
	}
	return client, err
}

func (c *clusters) close() {
	for _, release := range c.releases {
		release()
	}
}

// compare finds out, once, whether the source is the worker's own cluster, and
// which client manages destination topics.
func (c *clusters) compare(ctx context.Context) (err error) {
	if c.destinations != nil {
		return nil
	}
	if err := c.chooseTarget(ctx); err != nil {
		return err
	}
	if c.same, err = cluster.Same(ctx, c.source, c.target); err != nil {
		return fmt.Errorf("comparing the source with the worker's cluster: %w", err)
	}
	c.destinations = destination.NewManager(c.settings.Destination.Policy, destination.Clusters{Source: c.source, Target: c.target, OwnLogin: c.ownLogin}, c.env)
	return nil
}

// chooseTarget decides, once, which client manages destination topics. It does
// not ask the source, and is safe for concurrent use.
func (c *clusters) chooseTarget(ctx context.Context) (err error) {
	c.choosing.Lock()
	defer c.choosing.Unlock()
	if c.targetChosen {
		return nil
	}
	if c.ownLogin, err = c.useOwnAdmin(ctx); err != nil {
		return fmt.Errorf("comparing target.cluster.* with the worker's cluster: %w", err)
	}
	c.targetChosen = true
	return nil
}

// useOwnAdmin switches to the connector's own admin client, if that leads to
// the cluster where records go.
func (c *clusters) useOwnAdmin(ctx context.Context) (used bool, err error) {
	if c.settings.Destination.Admin == nil {
		return false, nil
	}
	admin, release, err := origin.Connect(c.settings.Destination.Admin)
	if err != nil {
		return false, err
	}
	same, err := cluster.Same(ctx, admin, c.target)
	if same {
		c.target, c.releases = admin, append(c.releases, release)
		return true, nil
	}
	if release(); err == nil {
		c.env.Log.Warn("target.cluster.* has no effect: it names another cluster than the one that the worker's producer writes to")
	}
	return false, err
}

// discover returns the source's topics that the connector reads.
func (c *clusters) discover(ctx context.Context) ([]cluster.Topic, error) {
	if err := c.compare(ctx); err != nil {
		return nil, err
	}
	topics, err := c.candidates(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the source's topics: %w", err)
	}
	var read []cluster.Topic
	written := slices.Concat(c.settings.workerTopics, c.env.InternalTopics)
	if c.settings.Map.Enabled {
		written = append(written, c.settings.Map.Topic)
	}
	for _, topic := range topics {
		if selected, err := c.reads(topic.Name); err != nil {
			return nil, fmt.Errorf("matching topic %q: %w", topic.Name, err)
		} else if selected {
			read = append(read, topic)
			if !c.settings.transformed { // else only PrepareTopic learns the name
				written = append(written, c.settings.Destination.Name(topic.Name))
			}
		}
	}
	for _, topic := range written {
		if err := c.refuseLoop(topic); err != nil {
			return nil, err
		}
	}
	return read, nil
}

// candidates lists the source topics that the connector names, or all if it has a pattern.
func (c *clusters) candidates(ctx context.Context) ([]cluster.Topic, error) {
	switch selection := &c.settings.Selection; {
	case c.shareRequests && selection.Match != nil:
		return c.source.RecheckTopics(ctx, nil)
	case c.shareRequests:
		return c.source.RecheckTopics(ctx, selection.Names)
	case selection.Match != nil:
		return c.source.Topics(ctx)
	default:
		return c.source.TopicsNamed(ctx, selection.Names)
	}
}

// reads reports whether the connector reads a topic. On the worker's own cluster,
// a pattern leaves out the worker's topics and the connector's output.
func (c *clusters) reads(topic string) (bool, error) {
	selection, naming := &c.settings.Selection, &c.settings.Destination
	if c.same && selection.Match != nil {
		if c.isWorkerTopic(topic) {
			return false, nil
		}
		if from := naming.SourceOf(topic); from != topic && naming.Name(from) == topic {
			if isOutput, err := selection.Match(from); isOutput || from == "" || err != nil {
				return false, err
			}
		}
	}
	return selection.Includes(topic)
}

func (c *clusters) isWorkerTopic(topic string) bool {
	return slices.Contains(c.env.InternalTopics, topic) || slices.Contains(c.settings.workerTopics, topic) || topic == c.settings.Map.Topic
}

// refuseLoop fails if the connector would read what it writes to a topic.
func (c *clusters) refuseLoop(topic string) error {
	if !c.same {
		return nil
	}
	loops, err := c.reads(topic)
	if loops {
		return fmt.Errorf("%w: it both reads and writes topic %q, and the source is the worker's own cluster; "+
			"rename the destination, or leave that topic out", kafka.ErrLoop, topic)
	}
	return err
}
