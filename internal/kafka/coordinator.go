package kafka

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

// coordinator finds and remembers the broker in charge of one group or
// transactional id.
type coordinator struct {
	client *Client
	kind   sarama.CoordinatorType
	key    string
	found  atomic.Pointer[foundCoordinator]
}

type foundCoordinator struct {
	id      int32
	address string
	at      time.Time
}

func (c *Client) coordinator(kind sarama.CoordinatorType, key string) *coordinator {
	return &coordinator{client: c, kind: kind, key: key}
}

func (co *coordinator) find(ctx context.Context) (string, error) {
	// A fenced coordinator keeps answering heartbeats, while the group moves on
	// without it. So one that the metadata does not list is looked up again.
	if found := co.found.Load(); found != nil && (co.client.isLive(found.id) || time.Since(found.at) < trustPeriod) {
		co.client.watchBrokers()
		return found.address, nil
	}
	// This turns the client away from a fenced broker, which would name itself.
	if _, err := co.client.describe(ctx, []string{}); err != nil {
		return "", err
	}
	reply, err := askAny(ctx, co.client, func(cn *conn) (*sarama.FindCoordinatorResponse, error) {
		return cn.FindCoordinator(&sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: co.key, CoordinatorType: co.kind})
	})
	switch {
	case err != nil:
		return "", err
	case reply.Err != sarama.ErrNoError:
		return "", fromCode(reply.Err, nil)
	case reply.Coordinator == nil:
		return "", errIncomplete
	}
	address := reply.Coordinator.Addr()
	co.found.Store(&foundCoordinator{reply.Coordinator.ID(), address, time.Now()})
	return address, nil
}

// follow runs attempt with the coordinator's address, and follows it if it moves.
func (co *coordinator) follow(ctx context.Context, attempt func(address string) error) error {
	err := briefly(ctx, func() error {
		address, err := co.find(ctx)
		if err != nil {
			return err
		}
		err = attempt(address)
		code := codeOf(err)
		if err != nil && code == sarama.ErrNoError || code == sarama.ErrNotCoordinatorForConsumer || code == sarama.ErrConsumerCoordinatorNotAvailable {
			co.found.Store(nil)
		}
		return err
	})
	if codeOf(err) == sarama.ErrTransactionalIDAuthorizationFailed {
		return needsRight(err, "Write", "transactional id", co.key)
	}
	return err
}

// ask runs a request on a shared connection to the coordinator.
func (co *coordinator) ask(ctx context.Context, request func(*conn) error) error {
	return co.follow(ctx, func(address string) error { return co.client.ask(ctx, address, request) })
}
