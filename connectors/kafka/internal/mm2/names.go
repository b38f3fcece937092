package mm2

import "strings"

// HeartbeatsTopic is on the target, and has this name under every policy.
const HeartbeatsTopic = "heartbeats"

// Names gives the internal topics of one flow. The default and the identity
// replication policy name them alike.
type Names struct {
	Source, Target string // aliases
	// Separator is replication.policy.separator, or "." with
	// replication.policy.internal.topic.separator.enabled=false.
	Separator string
}

// OffsetSyncs returns the offset-syncs topic. It is named after the cluster that
// it is not on; onTarget is offset-syncs.topic.location=target.
func (n Names) OffsetSyncs(onTarget bool) string {
	if onTarget {
		return n.join("mm2-offset-syncs", n.Source, "internal")
	}
	return n.join("mm2-offset-syncs", n.Target, "internal")
}

// Checkpoints returns the checkpoints topic, which is on the target.
func (n Names) Checkpoints() string { return n.join(n.Source, "checkpoints", "internal") }

// OffsetMap returns the topic of Penstock's offset map, which is on the target.
// Java takes a topic with such a name for its own, and does not mirror it.
func (n Names) OffsetMap() string { return n.join("mm2-offset-map", n.Source, "internal") }

// IsInternal reports whether a topic is named like one in which any flow keeps its state.
func (n Names) IsInternal(topic string) bool {
	return strings.HasPrefix(topic, "mm2") && strings.HasSuffix(topic, n.join("", "internal")) ||
		strings.HasSuffix(topic, n.join("", "checkpoints", "internal"))
}

func (n Names) join(parts ...string) string { return strings.Join(parts, n.Separator) }
