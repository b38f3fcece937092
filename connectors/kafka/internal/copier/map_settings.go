package copier

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
)

// Java's MirrorMaker takes a topic with such a name for its own, and leaves it out.
const mapTopicPrefix, mapTopicSuffix = "mm2-offset-map", "internal"

// DeclareMap declares the offset map's keys. usualTopic gives the topic's default,
// which shown describes, once the other keys are parsed.
func (s *Settings) DeclareMap(c *connect.Config, shown string, usualTopic func() string) {
	c.Bool(&s.Map.Enabled, "offset.map.enabled", "Records where each record was written, so that consumer groups can be moved exactly.").Default("true")
	c.String(&s.Map.Topic, "offset.map.topic", "The offset map's topic, on the worker's cluster. The default is "+shown+".").Validate(func(text string) error {
		if text == "" {
			return nil
		}
		if !isMapTopic(text) {
			return fmt.Errorf("use a name that starts with %q and ends in %q, by which connectors know not to copy it", mapTopicPrefix, mapTopicSuffix)
		}
		return CheckTopicNames(text)
	})
	DeclareReplicas(c, &s.Map.Replication, "offset.map.topic.replication.factor", "Replicas of the offset map's topic; -1 is the broker's default. "+
		"Unset, it is 3, or as many as there are brokers.")
	c.Int(&s.Map.MaxBytes, "offset.map.max.bytes", "The most that a task keeps in the offset map, and so in memory. Beyond it, the oldest offsets are translated inexactly.").
		Default("8388608").AtLeast(offsetmap.MinBytes)
	c.Check(func() error {
		if s.Map.Topic == "" {
			s.Map.Topic = usualTopic()
		}
		return nil
	})
}

func isMapTopic(name string) bool {
	return strings.HasPrefix(name, mapTopicPrefix) && strings.HasSuffix(name, mapTopicSuffix)
}

// ConnectorMapTopic names the offset map of a connector whose source has no alias.
// A name that does not fit in a topic's is told from others by its checksum.
func ConnectorMapTopic(connector string) string {
	const longest = 200
	legal := strings.Map(func(r rune) rune {
		// Kafka refuses two topics that differ only by '.' and '_', so only one of them is kept.
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' {
			return r
		}
		return '-'
	}, connector)
	if legal != connector || len(legal) > longest {
		legal = fmt.Sprintf("%.*s-%08x", longest, legal, crc32.ChecksumIEEE([]byte(connector)))
	}
	return mapTopicPrefix + ".connector." + legal + "." + mapTopicSuffix
}
