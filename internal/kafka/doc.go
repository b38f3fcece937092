// Package kafka is Penstock's Kafka client: settings by Kafka's property
// names, metadata and admin calls, a batch writer, a fetcher and group
// membership. It is the only importer of sarama, and uses it one broker
// connection at a time, so that every call can be cancelled and an idle client
// costs nothing.
//
// An error that may go away by itself satisfies [connect.IsRetriable]; any other
// needs a person.
package kafka
