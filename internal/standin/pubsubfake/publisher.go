package pubsubfake

import (
	"context"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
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
	if err := p.server.checkAdmin(); err != nil {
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

func (p *publisherService) Publish(_ context.Context, request *pb.PublishRequest) (*pb.PublishResponse, error) {
	if n := len(request.Messages); n == 0 || n > maxPublishMessages {
		return nil, invalid("a request has %d messages; use 1 to %d", n, maxPublishMessages)
	}
	size := 0
	for _, m := range request.Messages {
		size += messageSize(m)
	}
	if size > maxPublishBytes {
		return nil, invalid("a request has %d bytes; the limit is %d", size, maxPublishBytes)
	}
	ids, err := p.server.publish(request.Topic, request.Messages)
	return &pb.PublishResponse{MessageIds: ids}, err
}
