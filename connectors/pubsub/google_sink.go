package pubsub

import (
	"context"
	"math"
	"strconv"

	"cloud.google.com/go/auth/credentials"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/publisher"
)

// GoogleSink returns the class com.google.pubsub.kafka.sink.CloudPubSubSinkConnector,
// with that connector's settings and messages.
func GoogleSink() connect.Plugin {
	return connect.Plugin{
		Class: "com.google.pubsub.kafka.sink.CloudPubSubSinkConnector", TaskClass: "com.google.pubsub.kafka.sink.CloudPubSubSinkTask",
		Metrics: publisher.Metrics, NewSink: func() connect.Sink { return &googleSink{} },
	}
}

type googleSink struct {
	config sinkConfig
	shape  googleShape
}

func (s *googleSink) Declare(c *connect.Config) {
	s.config.declare(c, "cps.project", "cps.topic", "orderingKeySource")
	c.String(&s.shape.bodyName, "messageBodyName",
		"Field of a struct, or key of a map, that becomes the data. The others become attributes.").Default("cps_message_body")
	c.Bool(&s.shape.metadata, "metadata.publish",
		"Whether to add the attributes kafka.topic, kafka.partition, kafka.offset and kafka.timestamp.").Default("false")
	c.Bool(&s.shape.headers, "headers.publish", "Whether headers become attributes. Those past Pub/Sub's limits are left out.").Default("false")
	s.config.connection.PreferVariable = true
	s.config.connection.Declare(c, "cps.endpoint", "cps.useEmulator")
	s.config.connection.DeclareLogin(c, "gcp.sa.credentials", credentials.ServiceAccount)

	publish := &s.config.publish
	c.Int(&publish.BatchMessages, "maxBufferSize", "Most messages in a request. Over 1000 counts as 1000, which is Pub/Sub's limit.").
		Default("100").AtLeast(1)
	var batchBytes int64
	c.Int64(&batchBytes, "maxBufferBytes", "Most bytes in a request. A larger message goes alone.").
		Default("9500000").AtLeast(1).AtMost(9_500_000).Parse(func(string) error {
		publish.BatchBytes = int(batchBytes)
		return nil
	})
	c.Millis(&publish.Linger, "delayThresholdMs", "Milliseconds that a request that is not full waits for more messages.").Default("100").AtLeast(1)
	declareOutstanding(c, &publish.MaxMessages, "maxOutstandingMessages", "messages", defaultUnconfirmedMessages)
	declareOutstanding(c, &publish.MaxBytes, "maxOutstandingRequestBytes", "bytes", defaultUnconfirmedBytes)
	c.Millis(&publish.RequestTimeout, "maxRequestTimeoutMs", "Milliseconds after which an unanswered request is sent again.").
		Default("10000").AtLeast(10000)
	c.Millis(&publish.CloseTimeout, "maxShutdownTimeoutMs",
		"Most milliseconds that a closing task waits for Pub/Sub. The worker's task.shutdown.graceful.timeout.ms applies too.").
		Default("60000").AtLeast(10000)
	c.NoEffect("maxTotalTimeoutMs", "a request is retried for as long as an outage lasts, with the cause in the status")
	c.Bool(&publish.Compress, "enableCompression", "Whether requests are sent with gzip. Subscribers do not see it.").Default("false")
	c.Int64(&publish.CompressFrom, "compressionBytesThreshold", "Least bytes in a request that is compressed.").Default("240")
}

// declareOutstanding declares a limit whose default, which in Java is no limit, stands for bound.
func declareOutstanding(c *connect.Config, limit *int64, key, unit string, bound int64) {
	c.Int64(limit, key, "Most "+unit+" that one task has queued or sent, and Pub/Sub has not confirmed. "+
		"The default stands for "+strconv.FormatInt(bound, 10)+".").
		Default(strconv.FormatInt(math.MaxInt64, 10)).AtLeast(1).Parse(func(string) error {
		if *limit == math.MaxInt64 {
			*limit = bound
		}
		return nil
	})
}

func (s *googleSink) Open(ctx context.Context, env connect.Env) (connect.SinkTask, error) {
	shape := s.shape
	shape.ordering, shape.env = s.config.ordering, env
	config := s.config
	config.publish.Build = shape.message
	return config.openTask(ctx, env)
}
