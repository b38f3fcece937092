package mirror

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/java"
)

// strimziPolicy extends Kafka's identity policy and adds nothing.
const strimziPolicy = "io.strimzi.kafka.connect.mirror.IdentityReplicationPolicy"

// replicationPolicy is MirrorMaker's rule for naming mirrored topics.
type replicationPolicy struct {
	source, target string // aliases
	separator      string
	identity       bool // names are kept, but for heartbeat topics
	// separateInternal puts the separator, not dots, in the names of internal topics.
	separateInternal bool
}

// names gives the flow's internal topics.
func (p *replicationPolicy) names() mm2.Names {
	names := mm2.Names{Source: p.source, Target: p.target, Separator: "."}
	if p.separateInternal {
		names.Separator = p.separator
	}
	return names
}

func (p *replicationPolicy) addsPrefix(topic string) bool {
	return !p.identity || strings.HasSuffix(topic, mm2.HeartbeatsTopic)
}

func (p *replicationPolicy) remoteName(topic string) string {
	if p.addsPrefix(topic) {
		return p.source + p.separator + topic
	}
	return topic
}

func (p *replicationPolicy) upstreamName(name string) string {
	return strings.TrimPrefix(name, p.source+p.separator)
}

// hops splits a name into the aliases of the clusters it has passed, and last
// its original name.
func (p *replicationPolicy) hops(topic string) []string {
	if p.separator == "" || !p.addsPrefix(topic) {
		return []string{topic}
	}
	return strings.Split(topic, p.separator)
}

func (p *replicationPolicy) cameFromTarget(topic string) bool {
	hops := p.hops(topic)
	return slices.Contains(hops[:len(hops)-1], p.target)
}

func (p *replicationPolicy) isHeartbeats(topic string) bool {
	hops := p.hops(topic)
	return hops[len(hops)-1] == mm2.HeartbeatsTopic
}

// isInternal reports whether Kafka or MirrorMaker keeps its own state in a topic.
func (p *replicationPolicy) isInternal(topic string) bool {
	// Another flow may name its topics with the separator although this one does not.
	separated := mm2.Names{Separator: cmp.Or(p.separator, ".")}
	return strings.HasPrefix(topic, ".") || p.names().IsInternal(topic) || separated.IsInternal(topic)
}

// topicFilter decides which topics are mirrored.
type topicFilter struct {
	policy           *replicationPolicy
	enabled          bool
	include, exclude java.Patterns
	heartbeats       bool // heartbeat topics are mirrored whatever the patterns say
}

func (f *topicFilter) matches(topic string) (bool, error) {
	if !f.enabled || f.policy.isInternal(topic) || f.policy.cameFromTarget(topic) {
		return false, nil
	}
	included, includeErr := f.include.Matches(topic)
	excluded, excludeErr := f.exclude.Matches(topic)
	return included && !excluded || f.heartbeats && f.policy.isHeartbeats(topic), errors.Join(includeErr, excludeErr)
}
