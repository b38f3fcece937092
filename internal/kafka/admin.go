package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	maxTopicName  = 249
	brokerDefault = -1
)

// TopicSpec describes a topic to create. -1 asks for the broker's default.
type TopicSpec struct {
	Name        string
	Partitions  int32
	Replication int16
	Config      map[string]string
}

// CheckTopicName says why Kafka would refuse a topic name, or returns nil.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	if name == "" || name == "." || name == ".." || len(name) > maxTopicName || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("a topic's name is 1 to %d of the characters a-z, A-Z, 0-9, '.', '_' and '-'", maxTopicName)
	}
	return nil
}

// errIncomplete is for an answer that leaves out what was asked about.
var errIncomplete = fromCode(sarama.ErrUnknown, new("the broker's answer is incomplete"))

// CreateTopic creates a topic unless it exists, and returns once its leaders
// are known. An existing topic needs no permission to create. It fails with
// [ErrTooFewBrokers] or [ErrSettingRefused] if the cluster does not take spec.
func (c *Client) CreateTopic(ctx context.Context, spec TopicSpec) (created bool, err error) {
	if _, err := c.Topic(ctx, spec.Name); !errors.Is(err, ErrUnknownTopic) && codeOf(err) != sarama.ErrLeaderNotAvailable {
		return false, err
	}
	if spec, err = c.withBrokerDefaults(ctx, spec); err != nil {
		return false, err
	}
	detail := &sarama.TopicDetail{NumPartitions: spec.Partitions, ReplicationFactor: spec.Replication, ConfigEntries: map[string]*string{}}
	for name, value := range spec.Config {
		detail.ConfigEntries[name] = &value
	}
	err = c.askController(ctx, func(cn *conn) error {
		reply, err := cn.CreateTopics(&sarama.CreateTopicsRequest{
			Version: 5, Timeout: c.settings.RequestTimeout, TopicDetails: map[string]*sarama.TopicDetail{spec.Name: detail},
		})
		if err != nil {
			return err
		}
		if result := reply.TopicErrors[spec.Name]; result != nil {
			return changeResult(result.Err, result.ErrMsg)
		}
		return errIncomplete
	})
	switch code := codeOf(err); {
	case err == nil || code == sarama.ErrTopicAlreadyExists:
		return err == nil, c.awaitPartitions(ctx, spec.Name, 1)
	case code == sarama.ErrInvalidReplicationFactor && (spec.Replication > 0 || spec.Replication == brokerDefault):
		err = connect.Retriable(fmt.Errorf("%w: start more brokers, or lower the factor: %w", ErrTooFewBrokers, err))
	}
	return false, fmt.Errorf("create topic %q: %w", spec.Name, needsRight(err, "Create", "topic", spec.Name))
}

// withBrokerDefaults puts real numbers in place of -1 for brokers before 2.4,
// which refuse it. If the broker does not tell its defaults, they are one
// partition and up to three replicas.
func (c *Client) withBrokerDefaults(ctx context.Context, spec TopicSpec) (TopicSpec, error) {
	if spec.Partitions != brokerDefault && spec.Replication != brokerDefault {
		return spec, nil
	}
	reply, err := c.describe(ctx, []string{})
	if err != nil || reply.Version >= metadataOfKafka24 {
		return spec, err
	}
	config, err := c.BrokerConfig(ctx)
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
func (c *Client) GrowTopic(ctx context.Context, name string, partitions int32) error {
	if topic, err := c.Topic(ctx, name); err != nil || len(topic.Partitions) >= int(partitions) {
		return err
	}
	err := c.askController(ctx, func(cn *conn) error {
		reply, err := cn.CreatePartitions(&sarama.CreatePartitionsRequest{
			Version: 2, Timeout: c.settings.RequestTimeout, TopicPartitions: map[string]*sarama.TopicPartition{name: {Count: partitions}},
		})
		if err != nil {
			return err
		}
		if result := reply.TopicPartitionErrors[name]; result != nil {
			return fromCode(result.Err, result.ErrMsg)
		}
		return errIncomplete
	})
	// "Invalid partitions" means that someone else has just grown it.
	if err != nil && codeOf(err) != sarama.ErrInvalidPartitions {
		return fmt.Errorf("grow topic %q to %d partitions: %w", name, partitions, needsRight(err, "Alter", "topic", name))
	}
	return c.awaitPartitions(ctx, name, int(partitions))
}

// awaitPartitions waits until a topic has that many partitions, and each
// leader knows that it leads.
func (c *Client) awaitPartitions(ctx context.Context, name string, least int) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.RequestTimeout)
	defer cancel()
	backoff := signal.Backoff{First: 5 * time.Millisecond, Longest: 200 * time.Millisecond}
	for {
		topic, err := c.Topic(ctx, name)
		if err == nil {
			_, err = topic.leaderOf(int32(least - 1))
		}
		if err == nil {
			err = c.probeLeaders(ctx, topic)
		}
		if !connect.IsRetriable(err) {
			return err
		}
		if !backoff.Wait(ctx) {
			return gaveUp(ctx, err)
		}
	}
}

// askController sends a change to the broker that just answered, which passes
// it on under KRaft. A cluster on ZooKeeper refuses that and names its controller.
func (c *Client) askController(ctx context.Context, request func(*conn) error) error {
	return briefly(ctx, func() error {
		reply, err := c.describe(ctx, []string{})
		if err != nil {
			return err
		}
		if err := c.ask(ctx, c.candidates()[0], request); codeOf(err) != sarama.ErrNotController {
			return err
		}
		return c.askBroker(ctx, reply.ControllerID, request)
	})
}
