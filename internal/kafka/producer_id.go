package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
)

// FenceProducer takes a transactional id from whoever holds it, and returns
// once that producer's open transaction is aborted.
func (c *Client) FenceProducer(ctx context.Context, transactionalID string) error {
	// The timeout also bounds the coordinator's own writes, so it cannot be tiny.
	_, err := c.coordinator(sarama.CoordinatorTransaction, transactionalID).claim(ctx, min(c.settings.RequestTimeout, time.Minute))
	return err
}

// claim starts a new epoch of the coordinator's transactional id.
func (co *coordinator) claim(ctx context.Context, timeout time.Duration) (p producerID, err error) {
	err = co.ask(ctx, func(cn *conn) (err error) { p, err = initProducer(cn, &co.key, timeout); return err })
	switch {
	case codeOf(err) == sarama.ErrInvalidTransactionTimeout:
		return p, fmt.Errorf("transaction.timeout.ms is %d, above the brokers' transaction.max.timeout.ms: lower it", timeout.Milliseconds())
	case errors.Is(err, ErrFenced):
		// A claim carries no epoch, so this only says that another claim raced it.
		return p, connect.Retriable(fmt.Errorf("transactional id %q is being claimed by another producer", co.key))
	case err != nil:
		return p, fmt.Errorf("claim transactional id %q: %w", co.key, err)
	}
	return p, nil
}

func initProducer(cn *conn, transactionalID *string, timeout time.Duration) (producerID, error) {
	reply, err := cn.InitProducerID(&sarama.InitProducerIDRequest{
		Version: 4, TransactionalID: transactionalID, TransactionTimeout: timeout, ProducerID: -1, ProducerEpoch: -1,
	})
	if err != nil {
		return producerID{}, err
	}
	return producerID{reply.ProducerID, reply.ProducerEpoch}, fromCode(reply.Err, nil)
}
