// Package kafka holds what the parts of Penstock's Kafka client share: the
// connection settings, the errors and [TopicPartition]. The parts are beneath it:
//
//	producer     writes records, with or without transactions
//	fetch        reads records from one broker
//	tail         follows a whole topic, using fetch
//	consumer     reads topics in a consumer group, using group and fetch
//	group        joins a group and stays in it
//	admin        topics, their settings, and groups' offsets
//	cluster      the Client that all those take: metadata and coordinators
//	transport    connections, TLS and the SASL exchange
//	login        SASL credentials and tokens
//	recordbatch  the format of records, with no I/O
//
// Produce and Fetch are encoded with kmsg. sarama encodes all other requests. It
// is used one connection at a time, so that every call can be cancelled and an
// idle client costs nothing.
//
// An error that may go away by itself satisfies [connect.IsRetriable]; any other
// needs a person.
package kafka
