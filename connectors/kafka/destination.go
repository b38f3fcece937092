package kafka

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

// namesPerNotice bounds the list of what is missing.
const namesPerNotice = 10

// Run creates the planned topics' destinations, empty ones too, and keeps the
// status true about them and about what the source lacks.
func (e *engine) Run(ctx context.Context, env connect.Env) error {
	l, err := e.link(env)
	if err != nil {
		return err
	}
	defer l.close()
	planned := map[string]bool{}
	for _, task := range env.Planned {
		partitions, _ := parsePartitions(task[taskPrefix+partitionsKey]) // that task reports the error
		for _, tp := range partitions {
			planned[tp.Topic] = true
		}
	}
	recheck := signal.Backoff{First: 500 * time.Millisecond, Longest: 30 * time.Second}
	for {
		inOrder, err := e.maintain(ctx, l, planned)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil && !connect.IsRetriable(err) {
			return err
		}
		env.Trouble(err)
		wait := e.maintainEvery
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

func (e *engine) maintain(ctx context.Context, l *link, planned map[string]bool) (inOrder bool, err error) {
	topics, err := e.discover(ctx, l)
	if err != nil {
		return false, err
	}
	missing := e.describeMissing(topics)
	l.env.Notice("missing topics", missing)
	if e.namedByTransforms {
		return missing == "", nil
	}
	topics = slices.DeleteFunc(topics, func(topic kafka.Topic) bool {
		return !planned[topic.Name] || e.isWorkers(e.rename(topic.Name), &l.env)
	})
	inOrder, err = l.destinations.Maintain(ctx, e.routes(topics))
	return inOrder && missing == "", err
}

// routes groups source topics by their destination.
func (e *engine) routes(topics []kafka.Topic) (routes []destination.Route) {
	index := map[string]int{}
	for _, topic := range topics {
		name := e.rename(topic.Name)
		if _, seen := index[name]; !seen {
			index[name], routes = len(routes), append(routes, destination.Route{Name: name})
		}
		route := &routes[index[name]]
		route.Sources = append(route.Sources, topic)
	}
	return routes
}

// describeMissing says what the connector subscribes to and the source lacks, or returns "".
func (e *engine) describeMissing(topics []kafka.Topic) string {
	partitions := map[string]int{}
	for _, topic := range topics {
		partitions[topic.Name] = len(topic.Partitions)
	}
	var missing []string
	for _, name := range e.names {
		if partitions[name] == 0 {
			missing = append(missing, "topic "+strconv.Quote(name))
		}
	}
	for _, tp := range e.assigned {
		if count := partitions[tp.Topic]; count > 0 && int(tp.Partition) >= count {
			missing = append(missing, "partition "+tp.String())
		}
	}
	for _, pattern := range e.patterns {
		if !slices.ContainsFunc(topics, func(topic kafka.Topic) bool {
			matches, _ := pattern.Matches(topic.Name) // discover has reported a timeout
			return matches
		}) {
			missing = append(missing, fmt.Sprintf("topic to copy that matches %.200q in %s", pattern, e.patternsKey))
		}
	}
	if len(missing) == 0 {
		return ""
	}
	text := "the source has no " + strings.Join(missing[:min(len(missing), namesPerNotice)], ", no ")
	if len(missing) > namesPerNotice {
		text += fmt.Sprintf(", and lacks %d more", len(missing)-namesPerNotice)
	}
	if len(e.patterns) > 0 {
		text += " (a pattern finds only topics that the connector has the right to Describe)"
	}
	return text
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
	route := destination.Route{Name: final}
	if t.unrename(polled) == "" { // other tasks' topics go there too
		route.Sources, err = t.discover(ctx, t.link)
	} else {
		route.Sources, err = t.link.source.TopicsNamed(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	}
	if err != nil {
		return err
	}
	if err := t.link.destinations.Prepare(ctx, route, needed); err != nil || final == polled && !t.namedByTransforms {
		return err
	}
	return t.link.destinations.Compare(ctx, route) // Run does not know of this topic
}
