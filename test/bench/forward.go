package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// forward is the least that a copy can do: it fetches batches, checks their
// checksums, rewrites their headers and produces them. It reuses its buffers, and
// the broker prepares the next fetch while it writes.
func forward(ctx context.Context, j job, done *outcome) error {
	address := j.Client["bootstrap.servers"]
	source, err := dialRaw(ctx, address)
	if err != nil {
		return err
	}
	w, err := newBatchWriter(ctx, address, j.To)
	if err != nil {
		return err
	}
	request := fetchAll(j.From, j.Partitions)
	if err := source.send(request); err != nil {
		return err
	}
	batches := make([][][]byte, j.Partitions)
	for done.Records < j.Records {
		reply := kmsg.FetchResponse{Version: request.Version}
		if err := source.receive(&reply); err != nil {
			return err
		}
		for _, p := range reply.Topics[0].Partitions {
			batches[p.Partition], err = splitBatches(batches[p.Partition][:0], p.RecordBatches)
			if err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode)); err != nil {
				return err
			}
			for _, batch := range batches[p.Partition] {
				count := binary.BigEndian.Uint32(batch[countAt:]) // the input's offsets have no gaps
				request.Topics[0].Partitions[p.Partition].FetchOffset += int64(count)
				done.Records += int(count)
			}
		}
		if err := errors.Join(source.send(request), w.write(batches)); err != nil {
			return err
		}
	}
	return w.awaitReplies(0)
}

func fetchAll(topic string, partitions int) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.Topics = 11, []kmsg.FetchRequestTopic{{Topic: topic}}
	for partition := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.PartitionMaxBytes = int32(partition), mebibyte
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, p)
	}
	return request
}

// splitBatches appends the whole batches of a fetched log, once their checksums are checked.
func splitBatches(batches [][]byte, log []byte) ([][]byte, error) {
	for len(log) >= leaderEpochAt {
		size := leaderEpochAt + int(binary.BigEndian.Uint32(log[lengthAt:]))
		if size > len(log) {
			break
		}
		if crc32.Checksum(log[attributesAt:size], castagnoli) != binary.BigEndian.Uint32(log[checksumAt:]) {
			return nil, fmt.Errorf("the batch at offset %d has a wrong checksum", binary.BigEndian.Uint64(log))
		}
		batches, log = append(batches, log[:size]), log[size:]
	}
	return batches, nil
}

// write sends each partition's batches in order, in as few requests as it can.
func (w *batchWriter) write(batches [][][]byte) error {
	for i := 0; ; i++ {
		for partition, own := range batches {
			if i < len(own) {
				w.add(int32(partition), own[i])
			}
		}
		if sent, err := w.send(); !sent {
			return err
		}
	}
}
