package copier

import (
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// WarnOfLoop warns on namingKey if the settings alone show that each topic would be
// copied onto itself. A running connector compares cluster IDs, and so also finds a
// loop through another address.
func (s *Settings) WarnOfLoop(c *connect.Config, namingKey string) {
	const sourceKey = "source.cluster.bootstrap.servers"
	c.Check(func() error {
		if s.transformed || s.Disabled || s.Destination.Name("topic") != "topic" {
			return nil
		}
		target, set := c.Lookup("producer.override.bootstrap.servers")
		if !set {
			target, set = c.LookupWorker("producer.bootstrap.servers")
		}
		if !set {
			target, _ = c.LookupWorker("bootstrap.servers")
		}
		source, _ := c.Lookup(sourceKey)
		targets := brokersIn(target)
		if slices.ContainsFunc(brokersIn(source), func(broker string) bool { return slices.Contains(targets, broker) }) {
			c.WarnOn(namingKey, "%s keeps each topic's name, and %s is the worker's own cluster, so the connector will fail "+
				"rather than copy a topic onto itself: change one of the two", namingKey, sourceKey)
		}
		return nil
	}, namingKey, sourceKey)
}

func brokersIn(list string) []string {
	return connect.SplitList(strings.ReplaceAll(strings.ToLower(list), "localhost:", "127.0.0.1:"))
}
