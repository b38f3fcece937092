package kafka

import (
	"cmp"
	"slices"
	"strings"
)

const (
	heartbeatsTopic = "heartbeats"
	// strimziPolicy extends Kafka's identity policy and adds nothing.
	strimziPolicy = "io.strimzi.kafka.connect.mirror.IdentityReplicationPolicy"
)

// policy is MirrorMaker's rule for naming mirrored topics.
type policy struct {
	source, target string // aliases
	separator      string
	identity       bool // names are kept, but for heartbeat topics
	heartbeats     bool // heartbeat topics are always mirrored
}

func (p *policy) prefixes(topic string) bool {
	return !p.identity || strings.HasSuffix(topic, heartbeatsTopic)
}

func (p *policy) remoteName(topic string) string {
	if p.prefixes(topic) {
		return p.source + p.separator + topic
	}
	return topic
}

func (p *policy) upstreamName(name string) string {
	return strings.TrimPrefix(name, p.source+p.separator)
}

// hops splits a name into the aliases of the clusters it has passed, and last
// its original name.
func (p *policy) hops(topic string) []string {
	if p.separator == "" || !p.prefixes(topic) {
		return []string{topic}
	}
	return strings.Split(topic, p.separator)
}

func (p *policy) cameFromTarget(topic string) bool {
	hops := p.hops(topic)
	return slices.Contains(hops[:len(hops)-1], p.target)
}

func (p *policy) isHeartbeats(topic string) bool {
	hops := p.hops(topic)
	return hops[len(hops)-1] == heartbeatsTopic
}

// isInternal reports whether Kafka or MirrorMaker keeps its own state in a topic.
func (p *policy) isInternal(topic string) bool {
	suffix := cmp.Or(p.separator, ".") + "internal"
	return strings.HasPrefix(topic, ".") || strings.HasPrefix(topic, "mm2") && strings.HasSuffix(topic, suffix) ||
		strings.HasSuffix(topic, cmp.Or(p.separator, ".")+"checkpoints"+suffix)
}
