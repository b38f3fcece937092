package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// checkTopics refuses destinations that show in the config and hold the worker's
// state or dead letters. Tasks check every record's topic for the former again.
func (v *validation) checkTopics() {
	c := v.connector
	if own := c.Source.OffsetsTopic; !v.loader.isOffsetsTopic(own) && slices.Contains(v.loader.internalTopics, own) {
		v.problem(offsetsKey, holdsState(offsetsKey, own))
	}
	isInternal := func(topic string) bool {
		return topic != "" && (topic == c.Source.OffsetsTopic || slices.Contains(v.loader.internalTopics, topic))
	}
	if topic := strings.TrimSpace(v.values[deadLetterKey]); isInternal(topic) {
		v.problem(deadLetterKey, holdsState(deadLetterKey, topic))
	}
	if c.Sink != nil {
		v.checkDeadLetterLoop()
		return
	}
	c.Transforms.ReserveTopics(v.loader.internalTopics...)
	c.Transforms.ReserveTopics(c.Source.OffsetsTopic, strings.TrimSpace(v.values[deadLetterKey]))
	for _, d := range topicSettings(v.report.Definitions) {
		for _, key := range append([]string{d.Name}, d.Aliases...) {
			for _, topic := range connect.SplitList(v.values[key]) {
				if c.Source.Topics = append(c.Source.Topics, topic); d.IsBookkeeping {
					c.Transforms.ReserveTopics(topic)
				}
				if isInternal(topic) {
					v.problem(d.Name, holdsState(key, topic))
				} else if topic != "" && topic == c.Errors.DeadLetterTopic {
					v.problem(deadLetterKey, fmt.Errorf("%s and %s are both %q: give dead letters a topic of their own", deadLetterKey, key, topic))
				}
			}
		}
	}
}

func holdsState(key, topic string) error {
	return fmt.Errorf("%s=%s names a topic that holds the worker's own state: choose another", key, topic)
}

// topicSettings returns the settings that are marked as Kafka topics. For a
// source that marks none, it guesses by their names.
func topicSettings(declared []connect.Definition) []connect.Definition {
	var marked, guessed []connect.Definition
	for _, d := range declared {
		switch {
		case d.IsKafkaTopic:
			marked = append(marked, d)
		case isShared(d.Name) || strings.HasPrefix(d.Name, "source."):
		case d.Name == "topic" || strings.HasSuffix(d.Name, ".topic"):
			guessed = append(guessed, d)
		}
	}
	if slices.ContainsFunc(marked, func(d connect.Definition) bool { return !isShared(d.Name) }) {
		return marked
	}
	return append(marked, guessed...)
}

// isShared reports whether a key that may end in .topic is not the source's own.
func isShared(key string) bool {
	return key == offsetsKey || IsConverterKey(key) || strings.Contains(key, ".decoder.") ||
		strings.HasPrefix(key, "transforms.") || strings.HasPrefix(key, "predicates.")
}

// isOffsetsTopic reports whether topic is the worker's offsets topic, which a
// connector may name as its own.
func (l *Loader) isOffsetsTopic(topic string) bool {
	if given := strings.TrimSpace(l.workerValues["offset.storage.topic"]); given != "" {
		return topic == given
	}
	return strings.HasSuffix(topic, "-offsets")
}
