package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Fence takes a transactional id from whoever holds it, and returns
// once that producer's open transaction is aborted.
func Fence(ctx context.Context, c *cluster.Client, transactionalID string) error {
	// The timeout also bounds the coordinator's own writes, so it cannot be tiny.
	_, err := claim(ctx, c.TransactionCoordinator(transactionalID), transactionalID, min(c.RequestTimeout(), time.Minute))
	return err
}

// claim starts a new epoch of a transactional id.
func claim(ctx context.Context, coordinator *cluster.Coordinator, transactionalID string, timeout time.Duration) (p producerID, err error) {
	err = coordinator.Ask(ctx, func(broker *sarama.Broker) (err error) {
		p, err = initProducer(broker, &transactionalID, timeout)
		return err
	})
	switch {
	case kafka.CodeOf(err) == sarama.ErrInvalidTransactionTimeout:
		return p, fmt.Errorf("transaction.timeout.ms is %d, above the brokers' transaction.max.timeout.ms: lower it", timeout.Milliseconds())
	case errors.Is(err, kafka.ErrFenced):
		// A claim carries no epoch, so this only says that another claim raced it.
		return p, connect.Retriable(fmt.Errorf("transactional id %q is being claimed by another producer", transactionalID))
	case err != nil:
		return p, fmt.Errorf("claim transactional id %q: %w", transactionalID, err)
	}
	return p, nil
}

func initProducer(broker *sarama.Broker, transactionalID *string, timeout time.Duration) (producerID, error) {
	reply, err := broker.InitProducerID(&sarama.InitProducerIDRequest{
		Version: 4, TransactionalID: transactionalID, TransactionTimeout: timeout, ProducerID: -1, ProducerEpoch: -1,
	})
	if err != nil {
		return producerID{}, err
	}
	return producerID{reply.ProducerID, reply.ProducerEpoch}, kafka.FromCode(reply.Err, nil)
}
