package pubsubfake

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// The service's documented limits.
const (
	maxPublishBytes        = 10 << 20
	maxPublishRequestBytes = 10_000_000 // as encoded
	maxPublishMessages     = 1000
	maxAttributes          = 100
	maxAttributeName       = 256
	maxAttributeValue      = 1024
	maxOrderingKey         = 1024
	maxAckRequestBytes     = 512 << 10
	shortestAckDeadline    = 10 * time.Second
	longestAckDeadline     = 600 * time.Second
)

// Message is a message to publish. The fake keeps Data and Attributes uncopied.
type Message struct {
	Data        []byte
	Attributes  map[string]string
	OrderingKey string
}

// SubscriptionOptions shape a subscription. The zero value is the service's default.
type SubscriptionOptions struct {
	// AckDeadline is the lease of a unary pull; a stream names its own. Zero means 10 s.
	AckDeadline time.Duration
	// MaxLease cuts every lease and extension short, so that tests need not wait.
	MaxLease time.Duration
	// Ordered delivers each ordering key's messages in order, one batch at a time.
	Ordered bool
	// ExactlyOnce answers an ack ID that is no longer current with an error.
	// With Ordered, it also refuses an ack that comes before an earlier message's.
	ExactlyOnce bool
	// RetainAcked keeps every message for [Server.Replay].
	RetainAcked bool
	// IgnoreFlowControl sends past a stream's limits, as the emulator does.
	IgnoreFlowControl bool
}

// CreateTopic creates a topic, unless it exists.
func (s *Server) CreateTopic(project, topic string) {
	_ = s.createTopic(topicPath(project, topic))
}

// CreateSubscription creates a subscription and its topic, unless they exist.
func (s *Server) CreateSubscription(project, topic, subscription string, o SubscriptionOptions) {
	s.CreateTopic(project, topic)
	_ = s.createSubscription(topicPath(project, topic), subscriptionPath(project, subscription), o)
}

// DeleteSubscription removes a subscription and ends its streams.
func (s *Server) DeleteSubscription(project, subscription string) {
	_ = s.deleteSubscription(subscriptionPath(project, subscription))
}

// Publish publishes any number of messages, or none if one is invalid, and
// returns their IDs.
func (s *Server) Publish(project, topic string, msgs ...Message) ([]string, error) {
	converted := make([]*pb.PubsubMessage, len(msgs))
	for i, m := range msgs {
		converted[i] = &pb.PubsubMessage{Data: m.Data, Attributes: m.Attributes, OrderingKey: m.OrderingKey}
	}
	return s.publish(topicPath(project, topic), converted)
}

func topicPath(project, topic string) string { return "projects/" + project + "/topics/" + topic }

func subscriptionPath(project, subscription string) string {
	return "projects/" + project + "/subscriptions/" + subscription
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func notFound(path string) error {
	return status.Errorf(codes.NotFound, "Resource not found (resource=%s).", path)
}

func alreadyExists(path string) error {
	return status.Errorf(codes.AlreadyExists, "Resource already exists (resource=%s).", path)
}

func checkPath(path, collection string) error {
	parts := strings.Split(path, "/")
	if len(parts) != 4 || parts[0] != "projects" || parts[2] != collection || slices.Contains(parts, "") {
		return invalid("invalid name %q: use projects/PROJECT/%s/NAME", path, collection)
	}
	if strings.HasPrefix(parts[3], "goog") {
		return invalid("invalid name %q: it must not start with goog", path)
	}
	return nil
}

func (s *Server) createTopic(path string) error {
	if err := checkPath(path, "topics"); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.topics[path]; ok {
		return alreadyExists(path)
	}
	s.topics[path] = nil
	return nil
}

func (s *Server) createSubscription(topic, path string, o SubscriptionOptions) error {
	if err := checkPath(path, "subscriptions"); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.topics[topic]; !ok {
		return notFound(topic)
	}
	if s.subscriptions[path] != nil {
		return alreadyExists(path)
	}
	o.AckDeadline = cmp.Or(o.AckDeadline, shortestAckDeadline)
	sub := newSubscription(topic, path, o)
	s.subscriptions[path] = sub
	s.topics[topic] = append(s.topics[topic], sub)
	return nil
}

func (s *Server) deleteSubscription(path string) error {
	return s.with(path, func(sub *subscription) error {
		delete(s.subscriptions, path)
		if subs, ok := s.topics[sub.topic]; ok {
			s.topics[sub.topic] = slices.DeleteFunc(subs, func(each *subscription) bool { return each == sub })
		}
		sub.endStreams(notFound(path))
		return nil
	})
}

// with runs use on a subscription, under the lock.
func (s *Server) with(path string, use func(*subscription) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.subscriptions[path]
	if sub == nil {
		return notFound(path)
	}
	return use(sub)
}

func (s *Server) publish(topic string, msgs []*pb.PubsubMessage) ([]string, error) {
	for _, m := range msgs {
		if err := checkMessage(m); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	subs, ok := s.topics[topic]
	if !ok {
		return nil, notFound(topic)
	}
	ids, now := make([]string, len(msgs)), timestamppb.New(time.Now().Truncate(time.Millisecond))
	for i, m := range msgs {
		s.lastMessageID++
		ids[i] = strconv.FormatUint(s.lastMessageID, 10)
		m.MessageId, m.PublishTime = ids[i], now
	}
	for _, sub := range subs {
		sub.publish(msgs)
	}
	return ids, nil
}

func checkMessage(m *pb.PubsubMessage) error {
	switch {
	case len(m.GetData()) == 0 && len(m.GetAttributes()) == 0:
		return invalid("a message needs data or at least one attribute")
	case len(m.Data) > maxPublishBytes:
		return invalid("a message has %d bytes of data; the limit is %d", len(m.Data), maxPublishBytes)
	case len(m.Attributes) > maxAttributes:
		return invalid("a message has %d attributes; the limit is %d", len(m.Attributes), maxAttributes)
	case len(m.OrderingKey) > maxOrderingKey:
		return invalid("an ordering key has %d bytes; the limit is %d", len(m.OrderingKey), maxOrderingKey)
	}
	for name, value := range m.Attributes {
		if name == "" || len(name) > maxAttributeName {
			return invalid("an attribute's name has %d bytes; use 1 to %d", len(name), maxAttributeName)
		}
		if strings.HasPrefix(strings.ToLower(name), "goog") && !strings.HasPrefix(name, "googclient_") {
			return invalid("attribute %q starts with goog, which is reserved", name)
		}
		if len(value) > maxAttributeValue {
			return invalid("attribute %q has %d bytes; the limit is %d", name, len(value), maxAttributeValue)
		}
	}
	return nil
}

func messageSize(m *pb.PubsubMessage) int {
	size := len(m.GetData()) + len(m.GetOrderingKey())
	for name, value := range m.GetAttributes() {
		size += len(name) + len(value)
	}
	return size
}
