package copier

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Run creates the planned topics' destinations, empty ones too, and keeps the
// status true about them and about what the source lacks. It also runs the class's jobs.
func (s *source) Run(ctx context.Context, env connect.Env) error {
	if s.settings.Disabled {
		<-ctx.Done()
		return ctx.Err()
	}
	c, err := openClusters(&s.settings, env)
	if err != nil {
		return err
	}
	defer c.close()
	c.shareRequests = true
	planned := map[string]bool{}
	for _, tp := range plannedPartitions(env.Planned) {
		planned[tp.Topic] = true
	}
	recheck := signal.Backoff{First: 500 * time.Millisecond, Longest: 30 * time.Second}
	for jobsStarted := false; ; {
		inOrder, err := c.maintain(ctx, planned)
		if !jobsStarted && c.destinations != nil {
			jobsStarted = true
			defer c.startJobs(ctx)()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil && !connect.IsRetriable(err) {
			return err
		}
		env.Trouble(err)
		wait := s.settings.Destination.CheckEvery
		if inOrder && err == nil {
			recheck.Reset()
		} else {
			wait = min(wait, recheck.Next())
		}
		if !signal.Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

func (c *clusters) maintain(ctx context.Context, planned map[string]bool) (inOrder bool, err error) {
	topics, err := c.discover(ctx)
	if err != nil {
		return false, err
	}
	missing := c.settings.Selection.describeMissing(topics)
	c.env.Notice("missing topics", missing)
	if c.settings.namedByTransforms() {
		return missing == "", nil
	}
	topics = slices.DeleteFunc(topics, func(topic cluster.Topic) bool {
		return !planned[topic.Name] || c.isWorkerTopic(c.settings.Destination.Name(topic.Name))
	})
	inOrder, err = c.destinations.Maintain(ctx, c.settings.Destination.routes(topics))
	return inOrder && missing == "", err
}

// routes groups source topics by their destination.
func (d *Destination) routes(topics []cluster.Topic) (routes []destination.Route) {
	index := map[string]int{}
	for _, topic := range topics {
		name := d.Name(topic.Name)
		if _, seen := index[name]; !seen {
			index[name], routes = len(routes), append(routes, destination.Route{Name: name})
		}
		route := &routes[index[name]]
		route.Sources = append(route.Sources, topic)
	}
	return routes
}

// PrepareTopic is also how the task learns that a transform reroutes records.
func (t *task) PrepareTopic(ctx context.Context, polled, final string) error {
	t.beginBookkeeping()
	if err := t.prepareTopic(ctx, polled, final); err != nil {
		return err
	}
	if final != polled {
		for _, p := range t.partitions {
			if p.destination == polled {
				p.rerouted.Store(true)
			}
		}
	}
	if t.keeper != nil {
		return t.keeper.prepared(ctx, polled, final)
	}
	return nil
}

// prepareTopic refuses a loop, and creates or grows the destination.
func (t *task) prepareTopic(ctx context.Context, polled, final string) (err error) {
	if ready, err := t.prepareAhead(ctx, final); ready || err != nil {
		return err
	}
	var own []kafka.TopicPartition
	needed := 0
	for _, p := range t.partitions {
		if p.destination == polled {
			own, needed = append(own, p.name), max(needed, int(p.name.Partition)+1)
		}
	}
	route := destination.Route{Name: final}
	if t.settings.Destination.SourceOf(polled) == "" { // other tasks' topics go there too
		route.Sources, err = t.clusters.discover(ctx)
	} else {
		route.Sources, err = t.clusters.source.TopicsNamed(ctx, topicNames(own))
	}
	if err != nil {
		return err
	}
	if err := t.clusters.destinations.Prepare(ctx, route, needed); err != nil || final == polled && !t.settings.namedByTransforms() {
		return err
	}
	return t.clusters.destinations.Compare(ctx, route) // Run does not know of this topic
}

// preparedFor is how long a topic that was prepared ahead needs no second look.
const preparedFor = time.Minute

// preparedAhead has the destinations that were made ready before their first record.
type preparedAhead struct {
	mu     sync.Mutex // also makes the first PrepareTopic the only one to compare the clusters
	at     time.Time
	unused map[string]bool
}

// prepareAhead refuses a loop, and reports whether a topic is ready. The first call
// prepares all the task's topics together, since each would take several round
// trips. A second call for one topic means that it has gone missing.
func (t *task) prepareAhead(ctx context.Context, topic string) (ready bool, err error) {
	ahead := &t.ahead
	ahead.mu.Lock()
	defer ahead.mu.Unlock()
	if err := t.clusters.compare(ctx); err != nil {
		return false, err
	}
	if err := t.clusters.refuseLoop(topic); err != nil {
		return false, err
	}
	if ahead.unused == nil {
		ahead.unused = map[string]bool{}
		for _, name := range t.clusters.destinations.PrepareTogether(ctx, t.knownRoutes(ctx)) {
			ahead.unused[name] = true
		}
		ahead.at = time.Now()
	}
	ready = ahead.unused[topic] && time.Since(ahead.at) < preparedFor
	delete(ahead.unused, topic)
	return ready, nil
}

// knownRoutes returns the task's routes, if there are several, that depend on
// neither transforms nor other tasks' topics.
func (t *task) knownRoutes(ctx context.Context) []destination.Route {
	naming := &t.settings.Destination
	var own []kafka.TopicPartition
	for _, p := range t.partitions {
		if naming.SourceOf(p.destination) != "" && !t.clusters.isWorkerTopic(p.destination) && t.clusters.refuseLoop(p.destination) == nil {
			own = append(own, p.name)
		}
	}
	names := topicNames(own)
	if t.settings.transformed || len(names) < 2 {
		return nil
	}
	topics, _ := t.clusters.source.TopicsNamed(ctx, names) // if the fault lasts, PrepareTopic meets it too
	needed := map[string]int{}
	for _, tp := range own {
		needed[tp.Topic] = max(needed[tp.Topic], int(tp.Partition)+1)
	}
	// A broker with old metadata may not know all the partitions that the task reads.
	return naming.routes(slices.DeleteFunc(topics, func(topic cluster.Topic) bool { return len(topic.Partitions) < needed[topic.Name] }))
}
