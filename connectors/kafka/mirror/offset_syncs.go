package mirror

import (
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
)

func declareOffsetSyncs(c *connect.Config, s *copier.OffsetSyncs, policy *replicationPolicy) {
	var location string
	c.Bool(&s.Enabled, "emit.offset-syncs.enabled", "Writes offset syncs, from which Java's checkpoint connector translates offsets. "+
		"Penstock's own translation goes by the offset map.").Default("true")
	c.String(&location, "offset-syncs.topic.location", "The cluster that holds the offset syncs. On the source they are written with the settings under "+
		"source.cluster., producer. and source.producer., and on the target by the worker's producer.").Default("source").OneOf("source", "target")
	copier.DeclareReplicas(c, &s.Replication, "offset-syncs.topic.replication.factor", "Replicas of the offset syncs topic; -1 is the broker's default. "+
		"Unset, it is 3, or as many as there are brokers.")
	c.Int64(&s.MaxLag, "offset.lag.max", "How many records may follow an offset sync before the next is due.").Default("100")
	layers := readLayers(c, "source producer", sourcePrefix, "producer.", "source.producer.")
	c.Check(func() error {
		s.OnTarget, s.MaxLag = location == "target", max(s.MaxLag, 0)
		s.Topic = policy.names().OffsetSyncs(s.OnTarget)
		parseSyncProducer(c, s, layers)
		return nil
	}, sourcePrefix+"bootstrap.servers")
}

// parseSyncProducer refuses nothing, since the copy does not depend on that producer.
func parseSyncProducer(c *connect.Config, s *copier.OffsetSyncs, l layers) {
	own := func(name string) bool { return !strings.HasPrefix(l.keyOf(name), sourcePrefix) } // the rest is the consumer's too
	noEffect := func(name, why string) {
		if own(name) {
			c.WarnOn(l.keyOf(name), "%q has no effect: %s", l.keyOf(name), why)
		}
	}
	if !s.Enabled || s.OnTarget {
		for name := range l.values {
			noEffect(name, "nothing is written to the source; the copy's producer takes settings under producer.override.")
		}
		return
	}
	report := connect.Parse(s.Producer.Declare, l.values, nil)
	for _, name := range report.Unknown {
		noEffect(name, "it is not a setting of the producer of offset syncs")
	}
	for _, warning := range report.KeyedWarnings {
		if own(warning.Key) {
			c.WarnOn(l.keyOf(warning.Key), "%s: %s", l.client, warning.Message)
		}
	}
	for _, problem := range report.Problems {
		s.Unusable = fmt.Errorf("%s, in the %s's settings: %s", l.keyOf(problem.Key), l.client, problem.Message)
		c.WarnOn(l.keyOf(problem.Key), "no offset syncs will be written: %v", s.Unusable)
	}
}
