package pubsubfake

import (
	"cmp"
	"context"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // the service takes compressed requests
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

type publisherService struct {
	pb.UnimplementedPublisherServer
	server *Server
}

func (p *publisherService) CreateTopic(_ context.Context, topic *pb.Topic) (*pb.Topic, error) {
	if err := p.server.checkAdmin(); err != nil {
		return nil, err
	}
	return topic, p.server.createTopic(topic.Name)
}

func (p *publisherService) GetTopic(_ context.Context, request *pb.GetTopicRequest) (*pb.Topic, error) {
	if err := cmp.Or(checkPath(request.Topic, "topics"), p.server.checkAdmin()); err != nil {
		return nil, err
	}
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	if _, ok := p.server.topics[request.Topic]; !ok {
		return nil, notFound(request.Topic)
	}
	return &pb.Topic{Name: request.Topic}, nil
}

func (p *publisherService) DeleteTopic(ctx context.Context, request *pb.DeleteTopicRequest) (*emptypb.Empty, error) {
	if _, err := p.GetTopic(ctx, &pb.GetTopicRequest{Topic: request.Topic}); err != nil {
		return nil, err
	}
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	delete(p.server.topics, request.Topic)
	return &emptypb.Empty{}, nil
}

func (p *publisherService) Publish(ctx context.Context, request *pb.PublishRequest) (*pb.PublishResponse, error) {
	if err := checkRequest(request); err != nil {
		return nil, err
	}
	p.server.mu.Lock()
	faults := p.server.faults
	losesReply := faults.LosePublishReplies > 0 && faults.random.Float64() < faults.LosePublishReplies
	p.server.mu.Unlock()
	if err := injected(faults.RefusePublishes); err != nil {
		return nil, err
	}
	if faults.BeforePublish != nil {
		if err := faults.BeforePublish(ctx, plainMessages(request.Messages)); err != nil {
			return nil, err
		}
	}
	ids, err := p.server.publish(request.Topic, request.Messages)
	if err == nil && losesReply {
		return nil, injected(codes.Unavailable)
	}
	return &pb.PublishResponse{MessageIds: ids}, err
}

func checkRequest(request *pb.PublishRequest) error {
	if n := len(request.Messages); n == 0 || n > maxPublishMessages {
		return invalid("a request has %d messages; use 1 to %d", n, maxPublishMessages)
	}
	if size := proto.Size(request); size > maxPublishRequestBytes {
		return invalid("a request has %d bytes; the limit is %d", size, maxPublishRequestBytes)
	}
	for _, m := range request.Messages {
		if m.GetOrderingKey() != request.Messages[0].GetOrderingKey() {
			return status.Error(codes.FailedPrecondition, "all messages of a request must have the same ordering key")
		}
		if err := checkMessage(m); err != nil {
			return err
		}
	}
	return checkPath(request.Topic, "topics")
}

func plainMessages(messages []*pb.PubsubMessage) []Message {
	plain := make([]Message, len(messages))
	for i, m := range messages {
		plain[i] = Message{Data: m.Data, Attributes: m.Attributes, OrderingKey: m.OrderingKey}
	}
	return plain
}
