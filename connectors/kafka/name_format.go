package kafka

import (
	"strings"
)

const topicVariable = "${topic}"

// nameFormat is the value of topic.format.
type nameFormat string

func (f nameFormat) apply(topic string) string {
	return strings.ReplaceAll(string(f), topicVariable, topic)
}

// undo returns the only topic that could be given this name. If the format
// has no variable, any could, and it returns "".
func (f nameFormat) undo(name string) string {
	uses, from := strings.Count(string(f), topicVariable), strings.Index(string(f), topicVariable)
	spare := len(name) - len(f.apply(""))
	if uses == 0 || spare < 0 {
		return ""
	}
	return name[from : from+spare/uses]
}
