package main

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Where the fields of a record batch's header start. The benchmark shares no
// code with the product here, so that a slow product cannot slow its own yardstick.
const (
	lengthAt        = 8
	leaderEpochAt   = 12
	checksumAt      = 17
	attributesAt    = 21
	producerIDAt    = 43
	producerEpochAt = 51
	sequenceAt      = 53
	countAt         = 57
)

// maxInFlight is the most produce requests that a broker can deduplicate.
const maxInFlight = 5

// rawConn is a plaintext connection to the one broker. Its requests must be of
// versions without tagged fields.
type rawConn struct {
	net.Conn
	formatter kmsg.RequestFormatter
	out, in   []byte
}

// dialRaw returns a connection that is closed when ctx ends.
func dialRaw(ctx context.Context, address string) (*rawConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return &rawConn{Conn: conn}, nil
}

func (c *rawConn) send(request kmsg.Request) error {
	c.out = c.formatter.AppendRequest(c.out[:0], request, 0)
	_, err := c.Write(c.out)
	return err
}

// receive reads the next reply. Its byte slices are valid until the next call.
func (c *rawConn) receive(reply kmsg.Response) error {
	var header [8]byte // size and correlation ID
	if _, err := io.ReadFull(c, header[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(header[:])) - 4
	c.in = slices.Grow(c.in[:0], size)[:size]
	if _, err := io.ReadFull(c, c.in); err != nil {
		return err
	}
	return reply.ReadFrom(c.in)
}

// batchWriter is an idempotent producer of whole batches to one topic.
type batchWriter struct {
	conn      *rawConn
	producer  kmsg.InitProducerIDResponse
	request   kmsg.ProduceRequest
	sequences map[int32]uint32 // by partition
	inFlight  int
}

func newBatchWriter(ctx context.Context, address, topic string) (*batchWriter, error) {
	conn, err := dialRaw(ctx, address)
	if err != nil {
		return nil, err
	}
	w := &batchWriter{conn: conn, sequences: map[int32]uint32{}, request: kmsg.ProduceRequest{
		Version: 8, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}},
	}}
	for {
		if err := errors.Join(conn.send(kmsg.NewPtrInitProducerIDRequest()), conn.receive(&w.producer)); err != nil {
			return nil, err
		}
		if err := kerr.ErrorForCode(w.producer.ErrorCode); !kerr.IsRetriable(err) { // a new broker has no IDs at first
			return w, err
		}
	}
}

// add makes a batch this producer's, in place, and puts it in the next request.
// A request takes one batch for each partition.
func (w *batchWriter) add(partition int32, batch []byte) {
	binary.BigEndian.PutUint64(batch, 0)
	binary.BigEndian.PutUint32(batch[leaderEpochAt:], ^uint32(0))
	binary.BigEndian.PutUint64(batch[producerIDAt:], uint64(w.producer.ProducerID))
	binary.BigEndian.PutUint16(batch[producerEpochAt:], uint16(w.producer.ProducerEpoch))
	binary.BigEndian.PutUint32(batch[sequenceAt:], w.sequences[partition])
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
	w.sequences[partition] += binary.BigEndian.Uint32(batch[countAt:])
	topic := &w.request.Topics[0]
	topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batch})
}

// send sends the batches that were added, and reports whether there were any.
func (w *batchWriter) send() (sent bool, err error) {
	topic := &w.request.Topics[0]
	if len(topic.Partitions) == 0 {
		return false, nil
	}
	if err := w.awaitReplies(maxInFlight - 1); err != nil {
		return false, err
	}
	err = w.conn.send(&w.request)
	w.inFlight, topic.Partitions = w.inFlight+1, topic.Partitions[:0]
	return err == nil, err
}

// awaitReplies returns once at most so many requests are in flight.
func (w *batchWriter) awaitReplies(left int) error {
	for ; w.inFlight > left; w.inFlight-- {
		reply := kmsg.ProduceResponse{Version: w.request.Version}
		if err := w.conn.receive(&reply); err != nil {
			return err
		}
		for _, p := range reply.Topics[0].Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
