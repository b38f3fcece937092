package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

const maxTopicName = 249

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
// are known. An existing topic needs no permission to create.
func (c *Client) CreateTopic(ctx context.Context, spec TopicSpec) (created bool, err error) {
	if _, err := c.Topic(ctx, spec.Name); !errors.Is(err, ErrUnknownTopic) && codeOf(err) != sarama.ErrLeaderNotAvailable {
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
			return fromCode(result.Err, result.ErrMsg)
		}
		return errIncomplete
	})
	if err != nil && codeOf(err) != sarama.ErrTopicAlreadyExists {
		return false, fmt.Errorf("create topic %q: %w", spec.Name, err)
	}
	return err == nil, c.awaitPartitions(ctx, spec.Name, 1)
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
		return fmt.Errorf("grow topic %q to %d partitions: %w", name, partitions, err)
	}
	return c.awaitPartitions(ctx, name, int(partitions))
}

// awaitPartitions waits until a topic has that many partitions, and each
// leader knows that it leads.
func (c *Client) awaitPartitions(ctx context.Context, name string, least int) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.RequestTimeout)
	defer cancel()
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 200*time.Millisecond) {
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
		if !signal.Sleep(ctx, delay) {
			return gaveUp(ctx, err)
		}
	}
}

// TopicConfig returns a topic's settings: all of them, and those set on the
// topic itself. Secrets are left out.
func (c *Client) TopicConfig(ctx context.Context, name string) (all, overridden map[string]string, err error) {
	reply, err := askAny(ctx, c, func(cn *conn) (*sarama.DescribeConfigsResponse, error) {
		return cn.DescribeConfigs(&sarama.DescribeConfigsRequest{
			Version: 2, Resources: []*sarama.ConfigResource{{Type: sarama.TopicResource, Name: name}},
		})
	})
	switch {
	case err != nil:
	case len(reply.Resources) != 1:
		err = errIncomplete
	default:
		err = fromCode(sarama.KError(reply.Resources[0].ErrorCode), &reply.Resources[0].ErrorMsg)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the settings of topic %q: %w", name, err)
	}
	all, overridden = map[string]string{}, map[string]string{}
	for _, entry := range reply.Resources[0].Configs {
		if entry.Sensitive {
			continue
		}
		all[entry.Name] = entry.Value
		if entry.Source == sarama.SourceTopic {
			overridden[entry.Name] = entry.Value
		}
	}
	return all, overridden, nil
}

// SetTopicConfig changes the given settings of a topic and leaves the others.
func (c *Client) SetTopicConfig(ctx context.Context, name string, set map[string]string) error {
	entries := map[string]sarama.IncrementalAlterConfigsEntry{}
	for key, value := range set {
		entries[key] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &value}
	}
	err := c.askController(ctx, func(cn *conn) error {
		reply, err := cn.IncrementalAlterConfigs(&sarama.IncrementalAlterConfigsRequest{
			Resources: []*sarama.IncrementalAlterConfigsResource{{Type: sarama.TopicResource, Name: name, ConfigEntries: entries}},
		})
		if err != nil {
			return err
		}
		if len(reply.Resources) != 1 {
			return errIncomplete
		}
		return fromCode(sarama.KError(reply.Resources[0].ErrorCode), &reply.Resources[0].ErrorMsg)
	})
	if err != nil {
		return fmt.Errorf("change the settings of topic %q: %w", name, err)
	}
	return nil
}

// askController sends a change to the broker that just answered, which passes
// it on under KRaft. A cluster on ZooKeeper refuses that and names its controller.
func (c *Client) askController(ctx context.Context, request func(*conn) error) error {
	return briefly(ctx, func() error {
		reply, err := c.metadata(ctx, []string{}, false)
		if err != nil {
			return err
		}
		if err := c.ask(ctx, c.candidates()[0], request); codeOf(err) != sarama.ErrNotController {
			return err
		}
		return c.askBroker(ctx, reply.ControllerID, request)
	})
}
