package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
)

// maxBatchBytes is the most that one fetched record batch may decompress to.
const maxBatchBytes = 64 << 20

const fetchVersion = 12

// Errors of a fetch, for errors.Is.
var (
	// ErrOutOfRange says that the replica's log does not hold the offset.
	ErrOutOfRange = errors.New("the offset is outside the partition's log")
	// ErrUnreadable says that some batch of a reply is damaged or too large.
	ErrUnreadable = errors.New("a record batch cannot be read")
)

// Sarama has this limit only as a package variable.
var limitDecompression = sync.OnceFunc(func() { sarama.MaxDecompressedBatchSize = maxBatchBytes })

// Fetcher reads from one broker on a connection of its own, which it opens
// when needed and drops after a fault. It is for one goroutine at a time.
type Fetcher struct {
	client *Client
	broker int32
	conn   *conn
	topics map[string]bool // fetched since the last Close
}

// FetchRequest asks one broker for records of many partitions.
type FetchRequest struct {
	Wants         []Want
	ReadCommitted bool
	// Rack lets a leader name a nearer replica instead of answering.
	Rack string
	// The broker waits up to MaxWait for MinBytes. Whatever the limits, it
	// returns one whole batch of the first partition that has any.
	MinBytes, MaxBytes int32
	MaxWait            time.Duration
}

// Want is one partition of a [FetchRequest].
type Want struct {
	TopicPartition
	Offset   int64
	MaxBytes int32
	// LeaderEpoch makes the broker refuse if it knows another; -1 does not.
	LeaderEpoch int32
}

// FetchReply answers a [FetchRequest].
type FetchReply struct {
	// Parts are in the order of the Wants.
	Parts []Fetched
	// Wire is the size as sent, and Memory an estimate of the size as decoded.
	// Any one record keeps most of that memory alive.
	Wire, Memory int64
}

// Fetched is what a fetch brought of one partition.
type Fetched struct {
	// Err is [ErrOutOfRange], a passing fault, or one that needs a person.
	Err error
	// Records leaves out markers, aborted records and those before the offset.
	Records Records
	// Next is where to go on. It can advance with no record.
	Next int64
	// End is where the replica's log ends at the request's isolation level.
	End int64
	// Preferred is the replica to read from instead, or -1.
	Preferred int32
	// Epochs marks the first fetched offset of each leader epoch.
	Epochs []EpochStart
	// Size estimates the uncompressed bytes of all the batches, and Largest
	// those of the largest. They cover Span offsets with Count records.
	Size, Largest, Span, Count int64
	// Throttled says that the broker left the partition out of its reply.
	Throttled bool
}

// EpochStart says that a leader epoch wrote an offset, and none fetched before it.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// NewFetcher returns a Fetcher for a broker that the Client's metadata names.
func (c *Client) NewFetcher(broker int32) *Fetcher {
	limitDecompression()
	return &Fetcher{client: c, broker: broker, topics: map[string]bool{}}
}

// Close drops the connection. A later Fetch opens another.
func (f *Fetcher) Close() {
	if f.conn != nil {
		f.conn.cut()
		f.conn = nil
	}
	// Encoding a fetch leaves a meter for each topic in the global registry.
	for topic := range f.topics {
		metrics.Unregister("consumer-fetch-rate-for-topic-" + strings.ReplaceAll(topic, ".", "_"))
	}
	clear(f.topics)
}

// Fetch sends one request. Its error concerns every partition.
func (f *Fetcher) Fetch(ctx context.Context, request FetchRequest) (FetchReply, error) {
	request.MaxWait = min(request.MaxWait, longestPoll)
	ctx, cancel := context.WithTimeout(ctx, request.MaxWait+f.client.settings.RequestTimeout)
	defer cancel()
	for _, want := range request.Wants {
		f.topics[want.Topic] = true
	}
	response, wire, err := f.exchange(ctx, request.encode())
	if err != nil {
		f.Close()
		return FetchReply{}, err
	}
	reply := FetchReply{Parts: make([]Fetched, len(request.Wants)), Wire: wire, Memory: wire}
	for i, want := range request.Wants {
		part := &reply.Parts[i]
		part.Next, part.Preferred = want.Offset, -1
		switch block := response.GetBlock(want.Topic, want.Partition); {
		case response.ErrorCode != 0:
			part.Err = fetchError(want, sarama.KError(response.ErrorCode))
		case block == nil:
			part.Throttled = true
		case block.Err != sarama.ErrNoError:
			part.Err = fetchError(want, block.Err)
		default:
			reply.Memory += part.read(block, request.ReadCommitted)
		}
	}
	return reply, nil
}

func (request FetchRequest) encode() *sarama.FetchRequest {
	encoded := &sarama.FetchRequest{
		Version:      fetchVersion,
		MaxWaitTime:  int32(request.MaxWait.Milliseconds()),
		MinBytes:     request.MinBytes,
		MaxBytes:     request.MaxBytes,
		SessionEpoch: -1,
		RackID:       request.Rack,
	}
	if request.ReadCommitted {
		encoded.Isolation = sarama.ReadCommitted
	}
	for _, want := range request.Wants {
		encoded.AddBlock(want.Topic, want.Partition, want.Offset, want.MaxBytes, want.LeaderEpoch)
	}
	return encoded
}

func (f *Fetcher) exchange(ctx context.Context, request *sarama.FetchRequest) (response *sarama.FetchResponse, wire int64, err error) {
	if f.conn == nil || f.conn.isCut() {
		if f.conn, err = f.client.dial(ctx, f.broker); err != nil {
			return nil, 0, err
		}
	}
	link := f.conn
	before := link.received()
	var reply *sarama.FetchResponse
	var unreadable error
	err = link.call(ctx, func() (err error) {
		reply, err = link.Fetch(request)
		if _, damaged := errors.AsType[sarama.PacketDecodingError](err); damaged {
			unreadable = fmt.Errorf("%w: %w", ErrUnreadable, err)
		} else if errors.Is(err, sarama.ErrDecompressedBatchTooLarge) {
			unreadable = fmt.Errorf("%w: it decompresses to more than the limit of %d MiB", ErrUnreadable, maxBatchBytes>>20)
		}
		return err
	})
	if err != nil {
		return nil, 0, cmp.Or(unreadable, err)
	}
	return reply, link.received() - before, nil
}

func fetchError(want Want, code sarama.KError) error {
	name := fmt.Sprintf("reading %v at offset %d", want.TopicPartition, want.Offset)
	switch code {
	case sarama.ErrOffsetOutOfRange:
		return fmt.Errorf("%s: %w", name, ErrOutOfRange)
	case sarama.ErrTopicAuthorizationFailed:
		return fmt.Errorf("%s: %w: grant Read on the topic", name, ErrDenied)
	default:
		return fmt.Errorf("%s: %w", name, fromCode(code, nil))
	}
}
