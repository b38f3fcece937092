package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// Coordinator finds and remembers the broker in charge of one group or
// transactional id. It is safe for concurrent use.
type Coordinator struct {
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

// GroupCoordinator returns a group's coordinator, which is looked up on first use.
func (c *Client) GroupCoordinator(groupID string) *Coordinator {
	return &Coordinator{client: c, kind: sarama.CoordinatorGroup, key: groupID}
}

// TransactionCoordinator is [Client.GroupCoordinator] for a transactional id.
func (c *Client) TransactionCoordinator(transactionalID string) *Coordinator {
	return &Coordinator{client: c, kind: sarama.CoordinatorTransaction, key: transactionalID}
}

func (co *Coordinator) find(ctx context.Context) (string, error) {
	// A fenced coordinator keeps answering heartbeats, while the group moves on
	// without it. So one that the metadata does not list is looked up again.
	if found := co.found.Load(); found != nil && (co.client.IsLive(found.id) || time.Since(found.at) < trustPeriod) {
		co.client.watchBrokers()
		return found.address, nil
	}
	// This turns the client away from a fenced broker, which would name itself.
	if _, err := co.client.Metadata(ctx, []string{}); err != nil {
		return "", err
	}
	reply, err := AskAny(ctx, co.client, func(broker *sarama.Broker) (*sarama.FindCoordinatorResponse, error) {
		return broker.FindCoordinator(&sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: co.key, CoordinatorType: co.kind})
	})
	switch {
	case err != nil:
		return "", err
	case reply.Err != sarama.ErrNoError:
		return "", kafka.FromCode(reply.Err, nil)
	case reply.Coordinator == nil:
		return "", kafka.ErrIncomplete
	}
	address := reply.Coordinator.Addr()
	co.found.Store(&foundCoordinator{reply.Coordinator.ID(), address, time.Now()})
	return address, nil
}

// Follow runs attempt with the coordinator's address, and follows it if it moves.
func (co *Coordinator) Follow(ctx context.Context, attempt func(address string) error) error {
	err := RetryBriefly(ctx, func() error {
		address, err := co.find(ctx)
		if err != nil {
			return err
		}
		err = attempt(address)
		code := kafka.CodeOf(err)
		if err != nil && code == sarama.ErrNoError || code == sarama.ErrNotCoordinatorForConsumer || code == sarama.ErrConsumerCoordinatorNotAvailable {
			co.found.Store(nil)
		}
		return err
	})
	if kafka.CodeOf(err) == sarama.ErrTransactionalIDAuthorizationFailed {
		return kafka.NeedsRight(err, "Write", "transactional id", co.key)
	}
	return err
}

// Ask runs a request on a shared connection to the coordinator.
func (co *Coordinator) Ask(ctx context.Context, request func(*sarama.Broker) error) error {
	return co.Follow(ctx, func(address string) error { return co.client.pool.Ask(ctx, address, request) })
}
