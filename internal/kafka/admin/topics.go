// Package admin creates topics, reads and changes their settings, checks that
// they can be written, and reads and commits the offsets of consumer groups.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	brokerDefault = -1
	// PreferredReplication is what a Replication of 0 stands for, on a cluster with
	// at least that many brokers up.
	PreferredReplication = 3
)

// TopicSpec describes a topic to create. -1 asks for the broker's default. A
// Replication of 0 means [PreferredReplication], or as many as there are brokers.
type TopicSpec struct {
	Name        string
	Partitions  int32
	Replication int16
	Config      map[string]string
}

// CreateTopic creates a topic unless it exists, and returns once its leaders
// are known. An existing topic needs no permission to create. It fails with
// [kafka.ErrTooFewBrokers] or [kafka.ErrSettingRefused] if the cluster does not take spec.
// Concurrent calls share their requests.
func CreateTopic(ctx context.Context, c *cluster.Client, spec TopicSpec) (created bool, err error) {
	if _, err := c.Topic(ctx, spec.Name); !errors.Is(err, kafka.ErrUnknownTopic) && kafka.CodeOf(err) != sarama.ErrLeaderNotAvailable {
		return false, err
	}
	if spec.Replication == 0 {
		info, err := c.Cluster(ctx)
		if err != nil {
			return false, err
		}
		spec.Replication = int16(min(PreferredReplication, info.Brokers))
	}
	if spec, err = withBrokerDefaults(ctx, c, spec); err != nil {
		return false, err
	}
	results, err := cluster.Share(ctx, c, "create", &spec, func(ctx context.Context, specs []*TopicSpec) (map[*TopicSpec]error, error) {
		return createTopics(ctx, c, specs), nil
	})
	err = cmp.Or(err, results[&spec])
	switch code := kafka.CodeOf(err); {
	case err == nil || code == sarama.ErrTopicAlreadyExists:
		return err == nil, awaitPartitions(ctx, c, spec.Name, 1)
	case code == sarama.ErrInvalidReplicationFactor && (spec.Replication > 0 || spec.Replication == brokerDefault):
		err = connect.Retriable(fmt.Errorf("%w: start more brokers, or lower the factor in the setting that ends in replication.factor: %w", kafka.ErrTooFewBrokers, err))
	}
	return false, fmt.Errorf("create topic %q: %w", spec.Name, kafka.NeedsRight(err, "Create", "topic", spec.Name))
}

// createTopics creates topics in one request, and repeats it for those that may
// yet succeed. It returns the error of each.
func createTopics(ctx context.Context, c *cluster.Client, specs []*TopicSpec) map[*TopicSpec]error {
	results, left := map[*TopicSpec]error{}, map[string]*TopicSpec{}
	for _, spec := range specs {
		left[spec.Name] = cmp.Or(left[spec.Name], spec)
	}
	first := maps.Clone(left)
	err := c.AskController(ctx, func(broker *sarama.Broker) (again error) {
		request := &sarama.CreateTopicsRequest{Version: 5, Timeout: c.RequestTimeout(), TopicDetails: map[string]*sarama.TopicDetail{}}
		for name, spec := range left {
			request.TopicDetails[name] = spec.detail()
		}
		reply, err := broker.CreateTopics(request)
		if err != nil {
			return err
		}
		for name, spec := range left {
			err := kafka.ErrIncomplete
			if result := reply.TopicErrors[name]; result != nil {
				err = changeResult(result.Err, result.ErrMsg)
			}
			if connect.IsRetriable(err) {
				again = err
				continue
			}
			results[spec] = err
			delete(left, name)
		}
		return again
	})
	for _, spec := range left {
		results[spec] = err
	}
	for _, spec := range specs {
		if chosen := first[spec.Name]; chosen != spec { // two callers wanted the same topic
			results[spec] = cmp.Or(results[chosen], kafka.FromCode(sarama.ErrTopicAlreadyExists, nil))
		}
	}
	return results
}

func (s *TopicSpec) detail() *sarama.TopicDetail {
	detail := &sarama.TopicDetail{NumPartitions: s.Partitions, ReplicationFactor: s.Replication, ConfigEntries: map[string]*string{}}
	for name, value := range s.Config {
		detail.ConfigEntries[name] = &value
	}
	return detail
}

// withBrokerDefaults puts real numbers in place of -1 for brokers before 2.4,
// which refuse it. If the broker does not tell its defaults, they are one
// partition and up to three replicas.
func withBrokerDefaults(ctx context.Context, c *cluster.Client, spec TopicSpec) (TopicSpec, error) {
	if spec.Partitions != brokerDefault && spec.Replication != brokerDefault {
		return spec, nil
	}
	reply, err := c.Metadata(ctx, []string{})
	if err != nil || reply.Version >= cluster.MetadataOfKafka24 {
		return spec, err
	}
	config, err := BrokerConfig(ctx, c)
	if connect.IsRetriable(err) || ctx.Err() != nil {
		return spec, err
	}
	if spec.Partitions == brokerDefault {
		partitions, _ := strconv.Atoi(config["num.partitions"])
		spec.Partitions = int32(cmp.Or(partitions, 1))
	}
	if spec.Replication == brokerDefault {
		factor, _ := strconv.Atoi(config["default.replication.factor"])
		spec.Replication = int16(cmp.Or(factor, min(3, len(reply.Brokers))))
	}
	return spec, nil
}

// GrowTopic adds partitions to a topic that has fewer.
func GrowTopic(ctx context.Context, c *cluster.Client, name string, partitions int32) error {
	if topic, err := c.Topic(ctx, name); err != nil || len(topic.Partitions) >= int(partitions) {
		return err
	}
	err := c.AskController(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.CreatePartitions(&sarama.CreatePartitionsRequest{
			Version: 2, Timeout: c.RequestTimeout(), TopicPartitions: map[string]*sarama.TopicPartition{name: {Count: partitions}},
		})
		if err != nil {
			return err
		}
		if result := reply.TopicPartitionErrors[name]; result != nil {
			return kafka.FromCode(result.Err, result.ErrMsg)
		}
		return kafka.ErrIncomplete
	})
	// "Invalid partitions" means that someone else has just grown it.
	if err != nil && kafka.CodeOf(err) != sarama.ErrInvalidPartitions {
		return fmt.Errorf("grow topic %q to %d partitions: %w", name, partitions, kafka.NeedsRight(err, "Alter", "topic", name))
	}
	return awaitPartitions(ctx, c, name, int(partitions))
}

// awaitPartitions waits until a topic has that many partitions, and each
// leader knows that it leads.
func awaitPartitions(ctx context.Context, c *cluster.Client, name string, least int) error {
	ctx, cancel := context.WithTimeout(ctx, c.RequestTimeout())
	defer cancel()
	backoff := signal.Backoff{First: 5 * time.Millisecond, Longest: 200 * time.Millisecond}
	for {
		topic, err := c.Topic(ctx, name)
		if err == nil {
			_, err = topic.LeaderOf(int32(least - 1))
		}
		if err == nil {
			err = c.ProbeLeaders(ctx, topic)
		}
		if !connect.IsRetriable(err) {
			return err
		}
		if !backoff.Wait(ctx) {
			return kafka.GaveUp(ctx, err)
		}
	}
}
