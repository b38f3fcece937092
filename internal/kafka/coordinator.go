package kafka

import (
	"context"
	"sync/atomic"

	"github.com/IBM/sarama"
)

// coordinator finds and remembers the broker in charge of one group or
// transactional id.
type coordinator struct {
	client  *Client
	kind    sarama.CoordinatorType
	key     string
	address atomic.Pointer[string]
}

func (c *Client) coordinator(kind sarama.CoordinatorType, key string) *coordinator {
	return &coordinator{client: c, kind: kind, key: key}
}

func (co *coordinator) find(ctx context.Context) (string, error) {
	if address := co.address.Load(); address != nil {
		return *address, nil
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
	co.address.Store(&address)
	return address, nil
}

// visit runs attempt with the coordinator's address, and follows it if it moves.
func (co *coordinator) visit(ctx context.Context, attempt func(address string) error) error {
	return briefly(ctx, func() error {
		address, err := co.find(ctx)
		if err != nil {
			return err
		}
		err = attempt(address)
		code := codeOf(err)
		if err != nil && code == sarama.ErrNoError || code == sarama.ErrNotCoordinatorForConsumer || code == sarama.ErrConsumerCoordinatorNotAvailable {
			co.address.Store(nil)
		}
		return err
	})
}

// ask runs a request on a shared connection to the coordinator.
func (co *coordinator) ask(ctx context.Context, request func(*conn) error) error {
	return co.visit(ctx, func(address string) error { return co.client.ask(ctx, address, request) })
}
