package spec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

const (
	creationPrefix = "topic.creation."
	defaultGroup   = "default"
	maxReplication = math.MaxInt16
)

// TopicCreation holds a connector's topic.creation.* rules. The zero value
// creates nothing.
type TopicCreation struct {
	groups   []*topicGroup
	fallback *topicGroup
}

type topicGroup struct {
	include, exclude        java.Patterns
	partitions, replication int
	config                  map[string]string
}

// Spec returns how to create a missing topic, or nil if that is left to the
// broker. The error is a pattern that took too long.
func (t *TopicCreation) Spec(topic string) (*admin.TopicSpec, error) {
	if t.fallback == nil {
		return nil, nil
	}
	chosen := t.fallback
	for _, g := range t.groups {
		included, includeErr := g.include.Matches(topic)
		excluded, excludeErr := g.exclude.Matches(topic)
		if err := cmp.Or(includeErr, excludeErr); err != nil {
			return nil, fmt.Errorf("matching topic %q against topic.creation.groups: %w", topic, err)
		}
		if included && !excluded {
			chosen = g
			break
		}
	}
	return &admin.TopicSpec{
		Name:        topic,
		Partitions:  int32(cmp.Or(chosen.partitions, t.fallback.partitions)),
		Replication: int16(cmp.Or(chosen.replication, t.fallback.replication)),
		Config:      chosen.config,
	}, nil
}

func (t *TopicCreation) declare(c *connect.Config, enabled bool) {
	const groupsKey = creationPrefix + "groups"
	c.List(nil, groupsKey, "Groups of topics that are created with settings of their own, in order. "+
		"Each has topic.creation.<group>.include, .exclude, .partitions, .replication.factor and any topic setting. "+
		"Topics in no group follow topic.creation.default.*.").Default("")
	list, _ := c.Lookup(groupsKey)
	if list == "" && len(c.Prefixed(creationPrefix+defaultGroup+".")) == 0 {
		return
	}
	if !enabled {
		c.Prefixed(creationPrefix)
		c.WarnOn(groupsKey, "%s* has no effect: the worker's topic.creation.enable is false", creationPrefix)
		return
	}
	t.fallback = declareGroup(c, defaultGroup)
	seen := map[string]bool{defaultGroup: true, "": true}
	for _, name := range connect.SplitList(list) {
		if !seen[name] {
			seen[name] = true
			t.groups = append(t.groups, declareGroup(c, name))
		}
	}
}

func declareGroup(c *connect.Config, name string) *topicGroup {
	prefix := creationPrefix + name + "."
	g := &topicGroup{config: c.Prefixed(prefix)}
	for _, own := range []string{"include", "exclude", "partitions", "replication.factor"} {
		delete(g.config, own)
	}
	replication := c.Int(&g.replication, prefix+"replication.factor",
		"Replication of new topics; -1 is the broker's default.").Validate(CountOrDefault).AtMost(maxReplication)
	partitions := c.Int(&g.partitions, prefix+"partitions",
		"Partitions of new topics; -1 is the broker's default.").Validate(CountOrDefault)
	if name == defaultGroup {
		replication.Required()
		partitions.Required()
		c.NoEffect(prefix+"include", "the default group takes every other topic")
		c.NoEffect(prefix+"exclude", "the default group takes every other topic")
		return g
	}
	c.List(nil, prefix+"include", "Patterns for the topics in this group.").Parse(connect.Into(&g.include, compilePatterns))
	c.List(nil, prefix+"exclude", "Patterns for topics to leave out of it.").Parse(connect.Into(&g.exclude, compilePatterns))
	return g
}

func compilePatterns(list string) (java.Patterns, error) {
	return java.CompilePatterns(connect.SplitList(list))
}

// CountOrDefault validates a number of partitions or replicas.
func CountOrDefault(text string) error {
	if n, _ := strconv.Atoi(text); n < 1 && n != -1 {
		return errors.New("use 1 or more, or -1 for the broker's default")
	}
	return nil
}
