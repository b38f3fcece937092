package pubsub

import (
	"context"
	"errors"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/publisher"
)

const (
	defaultKeyAttribute = "key"

	orderByNothing, orderByKey, orderByPartition = "none", "key", "partition"

	defaultUnconfirmedMessages = 20_000
	defaultUnconfirmedBytes    = 16 << 20
)

// sinkConfig holds the settings that both sink classes have, each under its own keys.
type sinkConfig struct {
	project, topic string
	ordering       string
	connection     conn.Settings
	publish        publisher.Settings
}

func (cfg *sinkConfig) declare(c *connect.Config, projectKey, topicKey, orderingKey string) {
	c.String(&cfg.project, projectKey, "ID of the Google Cloud project that holds the topic.").
		Required().Validate(matching(plainName, "use the project's ID alone, such as my-project"))
	c.String(&cfg.topic, topicKey, "Pub/Sub topic to publish to. It must exist.").Required().Validate(checkPubSubTopic)
	c.String(&cfg.ordering, orderingKey,
		"What becomes a message's ordering key: nothing, the record's key, or its partition. Pub/Sub takes 1 MB/s for each ordering key.").Important().
		Default(orderByNothing).OneOf(orderByNothing, orderByKey, orderByPartition).AnyCase()
	tolerance, _ := c.Lookup("errors.tolerance")
	cfg.publish.RefusalFails = !strings.EqualFold(tolerance, "all")
}

func checkPubSubTopic(text string) error {
	name := text
	if parts := strings.Split(text, "/"); len(parts) == 4 && parts[0] == "projects" && plainName.MatchString(parts[1]) && parts[2] == "topics" {
		name = parts[3]
	}
	if text != "" && !plainName.MatchString(name) {
		return errors.New("use the topic's name, or projects/PROJECT/topics/NAME")
	}
	return nil
}

func (cfg *sinkConfig) openTask(ctx context.Context, env connect.Env) (connect.SinkTask, error) {
	dialer, err := cfg.connection.NewDialer(ctx, env.Log)
	if err != nil {
		return nil, err
	}
	settings := cfg.publish
	if settings.Topic = cfg.topic; !strings.Contains(cfg.topic, "/") {
		settings.Topic = "projects/" + cfg.project + "/topics/" + cfg.topic
	}
	task, err := publisher.Start(settings, env, dialer)
	if err != nil {
		return nil, err
	}
	return task, nil
}
