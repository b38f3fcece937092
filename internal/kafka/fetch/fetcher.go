// Package fetch reads records from one broker with Fetch requests. It hides
// aborted records and transaction markers, and says where to go on. The caller
// chooses the broker, the offsets and when to retry.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/kafka/transport"
	"github.com/penstock-connect/penstock/internal/signal"
)

// requestVersion is the last that names topics and not their ids.
const requestVersion = 12

// longestPoll is the longest that a broker is asked to hold a fetch.
const longestPoll = 30 * time.Second

// Errors of a fetch, for errors.Is.
var (
	// ErrOutOfRange says that the replica's log does not hold the offset.
	ErrOutOfRange = errors.New("the offset is outside the partition's log")
	// ErrUnreadable says that the next batch is damaged or too large. It needs a person.
	ErrUnreadable = errors.New("a record batch cannot be read")
)

// Fetcher reads from one broker on a connection of its own, which it opens
// when needed and closes after an error. It is for one goroutine at a time.
type Fetcher struct {
	client *cluster.Client
	broker int32
	conn   *transport.Conn
	turn   int // counts requests, so that each partition in turn is named first

	throttledUntil time.Time // kept here, so that a new connection does not escape it
}

// batchMemory is what a [recordbatch.Batch] takes, without its bytes.
const batchMemory = 72

// Request asks one broker for records of many partitions.
type Request struct {
	Partitions    []PartitionRequest
	ReadCommitted bool
	// Rack lets a leader name a nearer replica instead of answering.
	Rack string
	// The broker waits up to MaxWait for MinBytes. Whatever the limits, it
	// returns one whole batch of the first partition that has any.
	MinBytes, MaxBytes int32
	MaxWait            time.Duration
	// Encoded asks for each partition's Batches in place of its Records.
	Encoded bool
	// Reuse, with Encoded, reads the reply into a [Buffer].
	Reuse bool
}

// PartitionRequest is one partition of a [Request].
type PartitionRequest struct {
	kafka.TopicPartition
	Offset   int64
	MaxBytes int32
	// LeaderEpoch makes the broker refuse if it knows another; -1 does not.
	LeaderEpoch int32
	// LastEpoch, if set, is the leader epoch of the record before Offset. Brokers from 2.7
	// on then say whether their log has that record.
	LastEpoch *int32
}

// Reply answers a [Request].
type Reply struct {
	// Partitions are in the order of the request's.
	Partitions []PartitionReply
	// Wire is the size as sent, and Memory an estimate of the size as returned.
	// Any one record or batch keeps most of that memory alive.
	Wire, Memory int64
	// Buffer, unless it is nil, holds the batches and has the caller as its one user.
	Buffer *Buffer
	// Took is the time from the request to the end of the reply, on an open connection.
	Took time.Duration
	// RoundTrip is Took, or less if the broker answered sooner when the connection was made.
	RoundTrip time.Duration
	// Throttle is how long the broker's quota has the client wait before its next fetch.
	Throttle time.Duration
}

// PartitionReply is one partition of a [Reply].
type PartitionReply struct {
	// Err is [ErrOutOfRange], [ErrUnreadable], or the broker's error. It comes
	// with no records: those before an unreadable batch are returned first.
	Err error
	// Records leaves out markers, aborted records and those before the offset.
	Records Records
	// Batches have their checksums verified. They leave out markers, and aborted
	// and empty batches. The first may start before the offset.
	Batches []recordbatch.Batch
	// Next is where to go on. It can advance with no record.
	Next int64
	// Cleaned is an offset before which compaction has removed some of those that the
	// reply covers, and from which it has removed none. It is 0 if there is none.
	Cleaned int64
	// End is where the replica's log ends at the request's isolation level.
	End int64
	// Preferred is the replica to read from instead, or -1.
	Preferred int32
	// Epochs marks the first fetched offset of each leader epoch.
	Epochs []EpochStart
	// Size is the bytes of all the batches as sent, hidden ones too, and Largest
	// those of the largest. They cover Span offsets.
	Size, Largest, Span int64
	// DivergesAt is set, with no records, if the log does not match the request's
	// LastEpoch. It is the first offset that may differ from what was read.
	DivergesAt *int64
	// Throttled says that the broker left the partition out of its reply.
	Throttled bool
}

// EpochStart says that a leader epoch wrote an offset, and none fetched before it.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// NewFetcher returns a Fetcher for a broker that the Client's metadata names.
func NewFetcher(c *cluster.Client, broker int32) *Fetcher {
	return &Fetcher{client: c, broker: broker}
}

// Close closes the connection. A later Fetch opens another.
func (f *Fetcher) Close() {
	if f.conn != nil {
		f.conn.Close()
		f.conn = nil
	}
}

// Fetch sends one request, after waiting out the last reply's throttle. Its error
// concerns every partition.
func (f *Fetcher) Fetch(ctx context.Context, request Request) (Reply, error) {
	if wait := time.Until(f.throttledUntil); wait > 0 {
		signal.Sleep(ctx, wait)
	}
	request.MaxWait = min(request.MaxWait, longestPoll)
	ctx, cancel := context.WithTimeout(ctx, request.MaxWait+f.client.RequestTimeout())
	defer cancel()
	var response kmsg.FetchResponse
	reply, err := f.roundTrip(ctx, request, &response)
	if f.turn++; err != nil {
		f.Close()
		return Reply{}, err
	}
	answers := make(map[kafka.TopicPartition]*kmsg.FetchResponseTopicPartition, len(request.Partitions))
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answers[kafka.TopicPartition{Topic: topic.Topic, Partition: topic.Partitions[i].Partition}] = &topic.Partitions[i]
		}
	}
	var decoder *recordbatch.Decoder
	if !request.Encoded {
		decoder = new(recordbatch.Decoder)
	}
	parts := make([]PartitionReply, len(request.Partitions))
	for i, want := range request.Partitions {
		part := &parts[i]
		part.Next, part.Preferred = want.Offset, -1
		switch answer := answers[want.TopicPartition]; {
		case response.ErrorCode != 0:
			part.Err = fetchError(want, sarama.KError(response.ErrorCode))
		case answer == nil:
			part.Throttled = true
		case answer.ErrorCode != 0:
			part.Err = fetchError(want, sarama.KError(answer.ErrorCode))
		case want.LastEpoch != nil && answer.DivergingEpoch.EndOffset >= 0:
			part.DivergesAt = &answer.DivergingEpoch.EndOffset
		default:
			if err := part.read(answer, request.ReadCommitted, decoder); err != nil && part.Next == want.Offset {
				part.Err = fmt.Errorf("reading %v at offset %d: %w: %w", want.TopicPartition, want.Offset, ErrUnreadable, err)
			}
		}
		reply.Memory += batchMemory * int64(cap(part.Batches))
	}
	if reply.Partitions = parts; decoder != nil {
		reply.Memory += decoder.Memory
	}
	return reply, nil
}

// encode starts with another partition each turn, since a broker fills its reply
// in the request's order and the last ones could starve.
func (request Request) encode(turn int) *kmsg.FetchRequest {
	encoded := kmsg.NewPtrFetchRequest()
	encoded.Version, encoded.ReplicaID, encoded.SessionEpoch, encoded.Rack = requestVersion, -1, -1, request.Rack
	encoded.MaxWaitMillis, encoded.MinBytes, encoded.MaxBytes = int32(request.MaxWait.Milliseconds()), request.MinBytes, request.MaxBytes
	if request.ReadCommitted {
		encoded.IsolationLevel = int8(sarama.ReadCommitted)
	}
	topicAt := map[string]int{}
	for i := range request.Partitions {
		want := request.Partitions[(turn+i)%len(request.Partitions)]
		at, listed := topicAt[want.Topic]
		if !listed {
			at, topicAt[want.Topic] = len(encoded.Topics), len(encoded.Topics)
			encoded.Topics = append(encoded.Topics, kmsg.FetchRequestTopic{Topic: want.Topic})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes, p.CurrentLeaderEpoch = want.Partition, want.Offset, want.MaxBytes, want.LeaderEpoch
		if want.LastEpoch != nil {
			p.LastFetchedEpoch = *want.LastEpoch
		}
		encoded.Topics[at].Partitions = append(encoded.Topics[at].Partitions, p)
	}
	return encoded
}

// roundTrip returns what is known of a reply before its partitions are read.
func (f *Fetcher) roundTrip(ctx context.Context, request Request, response *kmsg.FetchResponse) (reply Reply, err error) {
	if f.conn == nil || f.conn.IsClosed() {
		if f.conn, err = f.client.DialBroker(ctx, f.broker, f.client.ClientID()); err != nil {
			return reply, err
		}
	}
	var buffer *Buffer
	f.conn.Allocate = func(size int) []byte {
		if !request.Encoded || !request.Reuse || size < smallestReused {
			return make([]byte, size)
		}
		buffer = newBuffer(size)
		return buffer.bytes[:size]
	}
	sent := time.Now()
	size, err := f.conn.RoundTrip(ctx, request.encode(f.turn), response)
	f.conn.Allocate = nil
	reply = Reply{Wire: int64(size), Memory: int64(size), Buffer: buffer, Took: time.Since(sent)}
	reply.RoundTrip = min(reply.Took, f.conn.SetupRoundTrip())
	if buffer != nil {
		reply.Memory = int64(len(buffer.bytes))
	}
	// An old broker has already held the reply back for that long.
	if millis, clientWaits := response.Throttle(); err == nil && millis > 0 && clientWaits {
		reply.Throttle = time.Duration(millis) * time.Millisecond
		f.throttledUntil = time.Now().Add(reply.Throttle)
	}
	return reply, err
}

func fetchError(want PartitionRequest, code sarama.KError) error {
	name := fmt.Sprintf("reading %v at offset %d", want.TopicPartition, want.Offset)
	switch code {
	case sarama.ErrOffsetOutOfRange:
		return fmt.Errorf("%s: %w", name, ErrOutOfRange)
	case sarama.ErrTopicAuthorizationFailed:
		return fmt.Errorf("%s: %w: grant Read on the topic", name, kafka.ErrDenied)
	default:
		return fmt.Errorf("%s: %w", name, kafka.FromCode(code, nil))
	}
}
