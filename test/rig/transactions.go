package rig

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Transaction is an open transaction. Commit or Abort must end it.
type Transaction struct {
	kafka  *Kafka
	client *kgo.Client
	id     string
	empty  bool
}

// Begin writes each record to the Topic and Partition it names, in a transaction
// that it leaves open. It sets each record's Offset.
func (k *Kafka) Begin(records ...*kgo.Record) (*Transaction, error) {
	id := Name("rig")
	client, err := k.Client(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	ctx, cancel := patient()
	defer cancel()
	if err = client.BeginTransaction(); err == nil {
		err = client.ProduceSync(ctx, records...).FirstErr()
	}
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("write in a transaction: %w", err)
	}
	return &Transaction{k, client, id, len(records) == 0}, nil
}

// Commit commits the transaction, and returns when its markers are written.
func (t *Transaction) Commit() error { return t.end(kgo.TryCommit) }

// Abort aborts the transaction, and returns when its markers are written.
func (t *Transaction) Abort() error { return t.end(kgo.TryAbort) }

func (t *Transaction) end(how kgo.TransactionEndTry) error {
	defer t.client.Close()
	ctx, cancel := patient()
	defer cancel()
	if err := t.client.EndTransaction(ctx, how); err != nil || t.empty {
		return err
	}
	// Kafka answers before it writes the markers, which take an offset each.
	return Wait(Patience, func() error {
		described, err := t.kafka.Admin.DescribeTransactions(ctx, t.id)
		if state := described[t.id].State; state != "CompleteCommit" && state != "CompleteAbort" {
			return errors.Join(fmt.Errorf("transaction %s is in state %q", t.id, state), err)
		}
		return nil
	})
}

// ProduceCommitted is Produce in one transaction, which it commits.
func (k *Kafka) ProduceCommitted(records ...*kgo.Record) error {
	t, err := k.Begin(records...)
	if err != nil {
		return err
	}
	return t.Commit()
}

// ProduceAborted is Produce in one transaction, which it aborts.
func (k *Kafka) ProduceAborted(records ...*kgo.Record) error {
	t, err := k.Begin(records...)
	if err != nil {
		return err
	}
	return t.Abort()
}
