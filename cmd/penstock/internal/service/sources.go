package service

import (
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka"
	"github.com/penstock-connect/penstock/connectors/kafka/mirror"
	"github.com/penstock-connect/penstock/connectors/pubsub"
)

// BuiltInSources are the connector classes of every binary.
func BuiltInSources() []connect.Plugin {
	return []connect.Plugin{
		pubsub.PullSource(), pubsub.VideoplazaSource(), pubsub.GoogleSource(),
		kafka.Source(), mirror.Source(), mirror.Checkpoint(), mirror.Heartbeat(),
	}
}
