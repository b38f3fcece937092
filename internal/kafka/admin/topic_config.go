package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// configsPerRequest bounds the topics in one DescribeConfigs request.
const configsPerRequest = 200

// TopicSettings are a topic's settings, but for secrets.
type TopicSettings struct {
	// All has every value that applies, whether from the topic, the broker or Kafka's defaults.
	All map[string]string
	// Overridden has those that are set on the topic itself.
	Overridden map[string]string
	// Broker has those that are set on the broker or the cluster. A broker may leave out
	// one that it derives from a setting in other units, such as log.retention.hours.
	Broker map[string]string
	// Err says why this topic's settings could not be read.
	Err error

	secret string // the name of a secret that is set on the topic, if there is one
}

// TopicConfigs returns the settings of each of the named topics. It fails with
// [kafka.ErrUnsupported] on a service that does not describe settings.
// Concurrent calls for one topic each share their requests.
func TopicConfigs(ctx context.Context, c *cluster.Client, names []string) (map[string]TopicSettings, error) {
	if len(names) != 1 {
		return describeTopics(ctx, c, names)
	}
	found, err := cluster.Share(ctx, c, "configs", names[0], func(ctx context.Context, names []string) (map[string]TopicSettings, error) {
		return describeTopics(ctx, c, names)
	})
	if err != nil {
		return nil, err
	}
	own := found[names[0]]
	own.All, own.Overridden, own.Broker = maps.Clone(own.All), maps.Clone(own.Overridden), maps.Clone(own.Broker)
	return map[string]TopicSettings{names[0]: own}, nil
}

func describeTopics(ctx context.Context, c *cluster.Client, names []string) (map[string]TopicSettings, error) {
	found := make(map[string]TopicSettings, len(names))
	for some := range slices.Chunk(names, configsPerRequest) {
		var resources []*sarama.ConfigResource
		for _, name := range some {
			resources = append(resources, &sarama.ConfigResource{Type: sarama.TopicResource, Name: name})
			found[name] = TopicSettings{Err: kafka.ErrIncomplete}
		}
		reply, err := cluster.AskAny(ctx, c, func(broker *sarama.Broker) (*sarama.DescribeConfigsResponse, error) {
			return broker.DescribeConfigs(&sarama.DescribeConfigsRequest{Version: 2, Resources: resources})
		})
		if err != nil {
			return nil, fmt.Errorf("read the settings of topic %q: %w", some[0], err)
		}
		for _, result := range reply.Resources {
			found[result.Name] = topicSettings(result)
		}
	}
	return found, nil
}

// TopicConfig is [TopicConfigs] for one topic.
func TopicConfig(ctx context.Context, c *cluster.Client, name string) (all, overridden map[string]string, err error) {
	found, err := TopicConfigs(ctx, c, []string{name})
	return found[name].All, found[name].Overridden, cmp.Or(err, found[name].Err)
}

func topicSettings(result *sarama.ResourceResponse) TopicSettings {
	if err := describeResult(result); err != nil {
		return TopicSettings{Err: fmt.Errorf("read the settings of topic %q: %w", result.Name, kafka.NeedsRight(err, "DescribeConfigs", "topic", result.Name))}
	}
	s := TopicSettings{All: map[string]string{}, Overridden: map[string]string{}, Broker: map[string]string{}}
	for _, entry := range result.Configs {
		if entry.Sensitive {
			if entry.Source == sarama.SourceTopic {
				s.secret = entry.Name
			}
			continue
		}
		s.All[entry.Name] = entry.Value
		switch entry.Source {
		case sarama.SourceTopic:
			s.Overridden[entry.Name] = entry.Value
		case sarama.SourceDynamicBroker, sarama.SourceDynamicDefaultBroker, sarama.SourceStaticBroker:
			s.Broker[entry.Name] = entry.Value
		}
	}
	return s
}

func describeResult(result *sarama.ResourceResponse) error {
	code := sarama.KError(result.ErrorCode)
	if code == sarama.ErrInvalidRequest || code == sarama.ErrPolicyViolation {
		// The request is valid, so the service refuses all of its kind.
		return fmt.Errorf("%w: %s (Kafka error %d)", kafka.ErrUnsupported, result.ErrorMsg, result.ErrorCode)
	}
	return kafka.FromCode(code, &result.ErrorMsg)
}

// BrokerConfig returns the settings of one live broker, but for secrets and
// those that have no value.
func BrokerConfig(ctx context.Context, c *cluster.Client) (map[string]string, error) {
	config := map[string]string{}
	err := cluster.RetryBriefly(ctx, func() error {
		metadata, err := c.Metadata(ctx, []string{})
		if err != nil {
			return err
		}
		id := metadata.Brokers[rand.IntN(len(metadata.Brokers))].ID()
		resource := &sarama.ConfigResource{Type: sarama.BrokerResource, Name: strconv.Itoa(int(id))}
		return c.AskBroker(ctx, id, func(broker *sarama.Broker) error {
			reply, err := broker.DescribeConfigs(&sarama.DescribeConfigsRequest{Version: 2, Resources: []*sarama.ConfigResource{resource}})
			if err != nil {
				return err
			}
			if len(reply.Resources) != 1 {
				return kafka.ErrIncomplete
			}
			for _, entry := range reply.Resources[0].Configs {
				if !entry.Sensitive && entry.Value != "" {
					config[entry.Name] = entry.Value
				}
			}
			return describeResult(reply.Resources[0])
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read a broker's settings: %w", kafka.NeedsRight(err, "DescribeConfigs", "cluster", "kafka-cluster"))
	}
	return config, nil
}

// SetTopicConfig sets some settings of a topic, removes others so that the
// broker's values apply, and leaves the rest. A value that the cluster does not
// take gives [kafka.ErrSettingRefused].
func SetTopicConfig(ctx context.Context, c *cluster.Client, name string, set map[string]string, remove ...string) error {
	entries := map[string]sarama.IncrementalAlterConfigsEntry{}
	for _, key := range remove {
		entries[key] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationDelete}
	}
	for key, value := range set {
		entries[key] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &value}
	}
	err := c.AskController(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.IncrementalAlterConfigs(&sarama.IncrementalAlterConfigsRequest{
			Resources: []*sarama.IncrementalAlterConfigsResource{{Type: sarama.TopicResource, Name: name, ConfigEntries: entries}},
		})
		if err != nil {
			return err
		}
		return alterResult(reply.Resources)
	})
	if errors.Is(err, kafka.ErrUnsupported) {
		err = replaceTopicConfig(ctx, c, name, set, remove)
	}
	if err != nil {
		return fmt.Errorf("change the settings of topic %q: %w", name, err)
	}
	return nil
}

// replaceTopicConfig is for brokers before 2.3, which can only replace all of a
// topic's settings at once.
func replaceTopicConfig(ctx context.Context, c *cluster.Client, name string, set map[string]string, remove []string) error {
	found, err := TopicConfigs(ctx, c, []string{name})
	present := found[name]
	if err := cmp.Or(err, present.Err); err != nil {
		return err
	}
	if present.secret != "" {
		return fmt.Errorf("%w: it can only replace all of a topic's settings, which would drop the secret %s", kafka.ErrUnsupported, present.secret)
	}
	entries := map[string]*string{}
	for key, value := range present.Overridden {
		if !slices.Contains(remove, key) {
			entries[key] = &value
		}
	}
	for key, value := range set {
		entries[key] = &value
	}
	return c.AskController(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.AlterConfigs(&sarama.AlterConfigsRequest{
			Version: 1, Resources: []*sarama.AlterConfigsResource{{Type: sarama.TopicResource, Name: name, ConfigEntries: entries}},
		})
		if err != nil {
			return err
		}
		return alterResult(reply.Resources)
	})
}

func alterResult(results []*sarama.AlterConfigsResourceResponse) error {
	if len(results) != 1 {
		return kafka.ErrIncomplete
	}
	result := results[0]
	return kafka.NeedsRight(changeResult(sarama.KError(result.ErrorCode), &result.ErrorMsg), "AlterConfigs", "topic", result.Name)
}

// changeResult is FromCode for a request that carries a topic's settings. Some
// brokers and services call a setting that they refuse an invalid request.
func changeResult(code sarama.KError, detail *string) error {
	err := kafka.FromCode(code, detail)
	if code == sarama.ErrInvalidRequest {
		return fmt.Errorf("%w: %w", kafka.ErrSettingRefused, err)
	}
	return err
}
