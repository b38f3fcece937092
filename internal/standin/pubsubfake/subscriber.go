package pubsubfake

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/penstock-connect/penstock/internal/signal"
)

type subscriberService struct {
	pb.UnimplementedSubscriberServer
	server *Server
}

func (s *subscriberService) CreateSubscription(ctx context.Context, request *pb.Subscription) (*pb.Subscription, error) {
	if err := s.server.checkAdmin(); err != nil {
		return nil, err
	}
	deadline := seconds(request.AckDeadlineSeconds)
	if deadline != 0 {
		if err := checkDeadline(deadline, shortestAckDeadline); err != nil {
			return nil, err
		}
	}
	err := s.server.createSubscription(request.Topic, request.Name, SubscriptionOptions{
		AckDeadline: deadline,
		Ordered:     request.EnableMessageOrdering,
		ExactlyOnce: request.EnableExactlyOnceDelivery,
		RetainAcked: request.RetainAckedMessages,
	})
	if err != nil {
		return nil, err
	}
	return s.GetSubscription(ctx, &pb.GetSubscriptionRequest{Subscription: request.Name})
}

func (s *subscriberService) GetSubscription(_ context.Context, request *pb.GetSubscriptionRequest) (found *pb.Subscription, err error) {
	if err := s.server.checkAdmin(); err != nil {
		return nil, err
	}
	err = s.server.with(request.Subscription, func(sub *subscription) error {
		found = &pb.Subscription{
			Name: sub.path, Topic: sub.topic,
			AckDeadlineSeconds:        int32(sub.AckDeadline / time.Second),
			EnableMessageOrdering:     sub.Ordered,
			EnableExactlyOnceDelivery: sub.ExactlyOnce,
			RetainAckedMessages:       sub.RetainAcked,
		}
		return nil
	})
	return found, err
}

func (s *subscriberService) DeleteSubscription(_ context.Context, request *pb.DeleteSubscriptionRequest) (*emptypb.Empty, error) {
	if err := s.server.checkAdmin(); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.server.deleteSubscription(request.Subscription)
}

// consume is Server.with for calls that an outage fails.
func (s *subscriberService) consume(path string, use func(*subscription) error) error {
	return s.server.with(path, func(sub *subscription) error {
		if err := injected(s.server.faults.Outage); err != nil {
			return err
		}
		return use(sub)
	})
}

// Pull answers at once, also with nothing.
func (s *subscriberService) Pull(_ context.Context, request *pb.PullRequest) (*pb.PullResponse, error) {
	if request.MaxMessages <= 0 {
		return nil, invalid("maxMessages is %d; use 1 or more", request.MaxMessages)
	}
	response := &pb.PullResponse{}
	return response, s.consume(request.Subscription, func(sub *subscription) error {
		response.ReceivedMessages = sub.take(&puller{lease: sub.AckDeadline, maxMessages: int(request.MaxMessages)}, s.server.faults.ShiftPublishTime)
		return nil
	})
}

func (s *subscriberService) Acknowledge(_ context.Context, request *pb.AcknowledgeRequest) (*emptypb.Empty, error) {
	if err := checkAckRequest(request); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.consume(request.Subscription, func(sub *subscription) error {
		faults := &s.server.faults
		if err := injected(faults.RefuseAcks); err != nil {
			sub.stats.RefusedAcks += len(request.AckIds)
			return err
		}
		return sub.eachLease(request.AckIds, func(e *entry) (failure string) {
			switch {
			case sub.ExactlyOnce && e.chain != nil && e.chain.entries[0] != e:
				sub.stats.UnorderedAcks++
				return unorderedAckID
			case faults.losesAck():
				sub.stats.RefusedAcks++
			default:
				sub.ack(e)
			}
			return ""
		})
	})
}

func (s *subscriberService) ModifyAckDeadline(_ context.Context, request *pb.ModifyAckDeadlineRequest) (*emptypb.Empty, error) {
	lease := seconds(request.AckDeadlineSeconds)
	if err := checkDeadline(lease, 0); err != nil {
		return nil, err
	}
	if err := checkAckRequest(request); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.consume(request.Subscription, func(sub *subscription) error {
		faults := &s.server.faults
		if err := injected(faults.RefuseExtensions); err != nil && lease > 0 {
			return err
		}
		return sub.eachLease(request.AckIds, func(e *entry) (failure string) {
			if faults.LateExtensions && lease > 0 {
				sub.stats.Expired++
				sub.giveBack(e)
				return invalidAckID
			}
			sub.extend(e, lease)
			return ""
		})
	})
}

// What a subscription with exactly-once delivery says of an ack ID that failed.
const (
	invalidAckID   = "PERMANENT_FAILURE_INVALID_ACK_ID"
	unorderedAckID = "TRANSIENT_FAILURE_UNORDERED_ACK_ID"
)

// eachLease applies use to the messages whose current ack IDs are given.
// Other IDs have no effect, and are an error only under exactly-once.
func (s *subscription) eachLease(ackIDs []string, use func(*entry) (failure string)) error {
	defer s.wakeStreams()
	failures := map[string]string{}
	for _, text := range ackIDs {
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil || id > s.lastAckID {
			return invalid("ack ID %q was never given out", text)
		}
		if e := s.leases[id]; e != nil {
			if failure := use(e); failure != "" {
				failures[text] = failure
			}
			continue
		}
		s.stats.Stale++
		failures[text] = invalidAckID
	}
	if !s.ExactlyOnce || len(failures) == 0 {
		return nil
	}
	refusal, err := status.New(codes.InvalidArgument, "some ack IDs have expired or are out of order").WithDetails(
		&errdetails.ErrorInfo{Reason: "EXACTLY_ONCE_ACKID_FAILURE", Domain: "pubsub.googleapis.com", Metadata: failures})
	if err != nil {
		return err
	}
	return refusal.Err()
}

func (s *subscriberService) StreamingPull(stream pb.Subscriber_StreamingPullServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	sub, p, err := s.openStream(first)
	if err != nil {
		return err
	}
	defer func() {
		s.server.mu.Lock()
		defer s.server.mu.Unlock()
		delete(sub.streams, p)
	}()
	pings := signal.NewWakeup()
	go func() { p.end(s.readStream(stream, first, p, pings)) }()

	properties := &pb.StreamingPullResponse_SubscriptionProperties{
		MessageOrderingEnabled: sub.Ordered, ExactlyOnceDeliveryEnabled: sub.ExactlyOnce,
	}
	for {
		response := &pb.StreamingPullResponse{SubscriptionProperties: properties}
		s.server.mu.Lock()
		if len(p.ended) == 0 {
			response.ReceivedMessages = sub.take(p, s.server.faults.ShiftPublishTime)
		}
		s.server.mu.Unlock()
		if len(response.ReceivedMessages) == 0 {
			select {
			case err := <-p.ended:
				return err
			case <-p.wake:
				continue
			case <-pings:
			}
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func (s *subscriberService) openStream(first *pb.StreamingPullRequest) (opened *subscription, p *puller, err error) {
	p = &puller{lease: seconds(first.StreamAckDeadlineSeconds), wake: signal.NewWakeup(), ended: make(chan error, 1)}
	if err := checkDeadline(p.lease, shortestAckDeadline); err != nil {
		return nil, nil, err
	}
	err = s.consume(first.Subscription, func(sub *subscription) error {
		if !sub.IgnoreFlowControl {
			p.maxMessages, p.maxBytes = int(first.MaxOutstandingMessages), int(first.MaxOutstandingBytes)
		}
		sub.streams[p] = true
		sub.stats.StreamsOpened++
		opened = sub
		return nil
	})
	return opened, p, err
}

// readStream serves a stream's requests until it ends, with nil for a half-close.
func (s *subscriberService) readStream(stream pb.Subscriber_StreamingPullServer, first *pb.StreamingPullRequest, p *puller, pings signal.Wakeup) error {
	for request := first; ; {
		err := s.serveStreamRequest(stream.Context(), first.Subscription, request, p)
		if err != nil {
			return err
		}
		if request, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if first.ProtocolVersion >= 1 {
			pings.Notify()
		}
	}
}

func (s *subscriberService) serveStreamRequest(ctx context.Context, path string, request *pb.StreamingPullRequest, p *puller) error {
	if len(request.ModifyDeadlineAckIds) != len(request.ModifyDeadlineSeconds) {
		return invalid("modifyDeadlineAckIds and modifyDeadlineSeconds differ in length")
	}
	if lease := seconds(request.StreamAckDeadlineSeconds); lease != 0 {
		if err := checkDeadline(lease, shortestAckDeadline); err != nil {
			return err
		}
		_ = s.server.with(path, func(sub *subscription) error { // a deletion ends the stream
			p.lease, sub.stats.StreamLease = lease, lease
			return nil
		})
	}
	for i, id := range request.ModifyDeadlineAckIds {
		_, err := s.ModifyAckDeadline(ctx, &pb.ModifyAckDeadlineRequest{
			Subscription: path, AckIds: []string{id}, AckDeadlineSeconds: request.ModifyDeadlineSeconds[i],
		})
		if err != nil {
			return err
		}
	}
	if len(request.AckIds) == 0 {
		return nil
	}
	_, err := s.Acknowledge(ctx, &pb.AcknowledgeRequest{Subscription: path, AckIds: request.AckIds})
	return err
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func checkDeadline(deadline, shortest time.Duration) error {
	if deadline < shortest || deadline > longestAckDeadline {
		return invalid("the ack deadline is %v; use %v to %v", deadline, shortest, longestAckDeadline)
	}
	return nil
}

func checkAckRequest(request proto.Message) error {
	if size := proto.Size(request); size > maxAckRequestBytes {
		return invalid("a request has %d bytes; the limit is %d", size, maxAckRequestBytes)
	}
	return nil
}
