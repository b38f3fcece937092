package service

import (
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka"
	"github.com/penstock-connect/penstock/connectors/kafka/mirror"
	"github.com/penstock-connect/penstock/connectors/pubsub"
)

// BuiltInConnectors are the connector classes of every binary.
func BuiltInConnectors() []connect.Plugin {
	return []connect.Plugin{
		pubsub.PullSource(), pubsub.VideoplazaSource(), pubsub.GoogleSource(),
		kafka.Source(), mirror.Source(), mirror.Checkpoint(), mirror.Heartbeat(),
		pubsub.Sink(), pubsub.GoogleSink(),
	}
}
