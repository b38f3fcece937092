package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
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

// GroupOffsets returns all that a consumer group has committed.
func (c *Client) GroupOffsets(ctx context.Context, group string) (map[TopicPartition]int64, error) {
	offsets := map[TopicPartition]int64{}
	err := c.coordinator(sarama.CoordinatorGroup, group).ask(ctx, func(cn *conn) error {
		reply, err := cn.FetchOffset(&sarama.OffsetFetchRequest{Version: 5, ConsumerGroup: group})
		if err != nil {
			return err
		}
		for topic, blocks := range reply.Blocks {
			for partition, block := range blocks {
				if block.Err != sarama.ErrNoError {
					return block.Err
				}
				if block.Offset >= 0 {
					offsets[TopicPartition{topic, partition}] = block.Offset
				}
			}
		}
		return fromCode(reply.Err, nil)
	})
	if err != nil && codeOf(err) != sarama.ErrGroupIDNotFound {
		return nil, fmt.Errorf("read the offsets of group %q: %w", group, err)
	}
	return offsets, nil
}

// CommitGroupOffsets commits offsets for a group that has no live members.
func (c *Client) CommitGroupOffsets(ctx context.Context, group string, offsets map[TopicPartition]int64) error {
	if len(offsets) == 0 {
		return nil
	}
	request := &sarama.OffsetCommitRequest{Version: 7, ConsumerGroup: group, ConsumerGroupGeneration: -1, RetentionTime: -1}
	for tp, offset := range offsets {
		request.AddBlockWithLeaderEpoch(tp.Topic, tp.Partition, offset, -1, 0, "")
	}
	err := c.coordinator(sarama.CoordinatorGroup, group).ask(ctx, func(cn *conn) error {
		reply, err := cn.CommitOffset(request)
		if err != nil {
			return err
		}
		for tp := range offsets {
			code, answered := reply.Errors[tp.Topic][tp.Partition]
			if !answered {
				return errIncomplete
			}
			if err := fromCode(code, nil); err != nil {
				return fmt.Errorf("%v: %w", tp, err)
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, ErrEvicted), errors.Is(err, ErrRebalancing):
		return fmt.Errorf("cannot commit offsets to group %q while it has live members: stop them, or use another group", group)
	case err != nil:
		return fmt.Errorf("commit offsets to group %q: %w", group, err)
	}
	return nil
}

// GroupMember is a member of a group.
type GroupMember struct {
	ID, ClientID, Host string
	Metadata           []byte
}

// GroupDescription is a group's state. One that does not exist is "Dead".
type GroupDescription struct {
	State, ProtocolType string
	Members             []GroupMember
}

// DescribeGroup asks for a group's state and members.
func (c *Client) DescribeGroup(ctx context.Context, group string) (GroupDescription, error) {
	var found *sarama.GroupDescription
	err := c.coordinator(sarama.CoordinatorGroup, group).ask(ctx, func(cn *conn) error {
		reply, err := cn.DescribeGroups(&sarama.DescribeGroupsRequest{Version: 4, Groups: []string{group}})
		if err != nil {
			return err
		}
		if len(reply.Groups) != 1 {
			return errIncomplete
		}
		found = reply.Groups[0]
		return fromCode(sarama.KError(found.ErrorCode), nil)
	})
	switch {
	case codeOf(err) == sarama.ErrGroupIDNotFound:
		return GroupDescription{State: "Dead"}, nil
	case err != nil:
		return GroupDescription{}, fmt.Errorf("describe group %q: %w", group, err)
	}
	description := GroupDescription{State: found.State, ProtocolType: found.ProtocolType}
	for id, m := range found.Members {
		description.Members = append(description.Members, GroupMember{ID: id, ClientID: m.ClientId, Host: m.ClientHost, Metadata: m.MemberMetadata})
	}
	return description, nil
}

// producer is an identity under which batches are numbered.
type producer struct {
	id    int64
	epoch int16
}

// FenceProducer takes a transactional id from whoever holds it, and returns
// once that producer's open transaction is aborted.
func (c *Client) FenceProducer(ctx context.Context, transactionalID string) error {
	// The timeout also bounds the coordinator's own writes, so it cannot be tiny.
	_, err := c.coordinator(sarama.CoordinatorTransaction, transactionalID).claim(ctx, min(c.settings.RequestTimeout, time.Minute))
	return err
}

// claim starts a new epoch of the coordinator's transactional id.
func (co *coordinator) claim(ctx context.Context, timeout time.Duration) (p producer, err error) {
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

func initProducer(cn *conn, transactionalID *string, timeout time.Duration) (producer, error) {
	reply, err := cn.InitProducerID(&sarama.InitProducerIDRequest{
		Version: 4, TransactionalID: transactionalID, TransactionTimeout: timeout, ProducerID: -1, ProducerEpoch: -1,
	})
	if err != nil {
		return producer{}, err
	}
	return producer{reply.ProducerID, reply.ProducerEpoch}, fromCode(reply.Err, nil)
}
