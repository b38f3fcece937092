package verify

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// described is a topic on one side. It has no partitions if it does not exist.
type described struct {
	cluster.Topic
	settings admin.TopicSettings
}

// describe returns the named topics that exist. A lasting error about their settings is in each.
func (s *side) describe(ctx context.Context, names []string) (map[string]described, error) {
	found := map[string]described{}
	err := s.retry(ctx, func() error {
		topics, err := s.client.TopicsNamed(ctx, names)
		if err != nil || len(topics) == 0 {
			return err
		}
		var present []string
		for _, topic := range topics {
			present = append(present, topic.Name)
		}
		configs, err := admin.TopicConfigs(ctx, s.client, present)
		for _, topic := range topics {
			settings := configs[topic.Name]
			if settings.Err = cmp.Or(err, settings.Err); connect.IsRetriable(settings.Err) {
				return settings.Err
			}
			found[topic.Name] = described{topic, settings}
		}
		return nil
	})
	return found, err
}

// topicPair is a topic, its copy, and the report on them.
type topicPair struct {
	source, target described
	// keeps is what the source's settings do to its records.
	keeps destination.Retention
	// retimed says that the target's brokers replace timestamps.
	retimed bool
	// incomparable says why some or all of the comparison cannot be made, or is "".
	incomparable string

	report     TopicReport
	partitions []*partition
}

func (t *topicPair) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(t.report.Notes, text) {
		t.report.Notes = append(t.report.Notes, text)
	}
}

func (t *topicPair) cannotCompare(format string, args ...any) {
	t.incomparable = cmp.Or(t.incomparable, fmt.Sprintf(format, args...))
	t.note(format, args...)
}

// describeTopics compares all but the records, and lists the partitions to read.
func (v *verifier) describeTopics(ctx context.Context) (pairs []*topicPair, err error) {
	var sourceNames, targetNames []string
	writers := map[string]int{}
	for _, topic := range v.Topics {
		sourceNames, targetNames = append(sourceNames, topic.Source), append(targetNames, topic.Target)
		writers[topic.Target]++
	}
	var sources, targets map[string]described
	if v.Transformed == "" && len(v.Topics) > 0 {
		if sources, err = v.source.describe(ctx, sourceNames); err != nil {
			return nil, err
		}
		if targets, err = v.target.describe(ctx, targetNames); err != nil {
			return nil, err
		}
	}
	for _, topic := range v.Topics {
		t := &topicPair{source: sources[topic.Source], target: targets[topic.Target]}
		t.report = TopicReport{Source: topic.Source, Target: topic.Target, Partitions: []PartitionReport{}}
		switch pairs = append(pairs, t); {
		case v.Transformed != "":
			t.cannotCompare("%s may change, drop or reroute records, so comparing their bytes would say nothing", v.Transformed)
		case len(t.source.Partitions) == 0:
			t.cannotCompare("the source has no topic %q", topic.Source)
		case writers[topic.Target] > 1:
			t.cannotCompare("several topics are copied to %q, so it is not a copy of any one", topic.Target)
		default:
			t.compareSettings()
			t.listPartitions(topic.Partitions)
		}
	}
	return pairs, nil
}

func (t *topicPair) compareSettings() {
	source, target := t.source.settings, t.target.settings
	t.keeps, t.retimed = destination.RetentionOf(source.All), destination.RetentionOf(target.All).AppendTime
	if source.Err != nil {
		t.keeps = destination.Retention{Compacts: true, Millis: math.MaxInt64, Bytes: math.MaxInt64}
		t.cannotCompare("the settings were not compared: on the source cluster: %v", source.Err)
	}
	if target.Err != nil {
		t.cannotCompare("the settings were not compared: on the target cluster: %v", target.Err)
	}
	if t.retimed {
		t.note("timestamps were not compared: the copy has LogAppendTime, which replaces them")
	}
	if source.Err != nil || target.All == nil {
		return
	}
	for _, name := range destination.Shortfalls(source.All, target.All) {
		// The connector warns of some that the source has too. There the copy is no worse.
		if source.All[name] != target.All[name] {
			t.report.Settings = append(t.report.Settings, Setting{name, source.All[name], target.All[name]})
		}
	}
}

// listPartitions takes those that are copied, or nil for all. Then it also takes
// those that only the copy has, since their records are foreign.
func (t *topicPair) listPartitions(copied []int32) {
	sources, targets := len(t.source.Partitions), len(t.target.Partitions)
	needed := 0
	for id := range int32(max(sources, targets)) {
		if copied != nil && len(copied) < sources && !slices.Contains(copied, id) {
			continue
		}
		t.partitions = append(t.partitions, &partition{topic: t, id: id})
		needed = min(int(id)+1, sources)
	}
	switch {
	case targets == 0:
		t.note("the target has no topic %q: see the connector's status for why", t.report.Target)
	case targets > sources:
		t.note("the copy has %d partitions and its source %d, so producers that move to it will place keys differently", targets, sources)
	case targets < needed:
		t.report.Settings = append(t.report.Settings, Setting{"partitions", strconv.Itoa(sources), strconv.Itoa(targets)})
	}
}
