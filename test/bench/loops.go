package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	kafkacluster "github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	kafkaproducer "github.com/penstock-connect/penstock/internal/kafka/producer"
)

// spareCollector lets a bare loop's heap grow large, since it is to show the
// least CPU that its work can take. It returns the way back.
func spareCollector() (restore func()) {
	percent, limit := debug.SetGCPercent(-1), debug.SetMemoryLimit(256*mebibyte)
	return func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}
}

// bareCopy hands each fetch straight to the writer, and fetches the next meanwhile.
func bareCopy(ctx context.Context, j job, done *outcome) error {
	defer spareCollector()()
	var producer kafkaproducer.Settings
	if err := connect.Parse(producer.Declare, j.Client, nil).Err(); err != nil {
		return err
	}
	client, err := kafkacluster.NewClient(&producer.Connection, slog.Default())
	if err != nil {
		return err
	}
	defer client.Close()
	topic, err := client.Topic(ctx, j.From)
	if err != nil {
		return err
	}
	fetcher, writer := fetch.NewFetcher(client, topic.Partitions[0].Leader), kafkaproducer.NewWriter(client, &producer, kafkaproducer.Options{})
	defer fetcher.Close()
	defer writer.Close()
	request := fetch.Request{MinBytes: 1, MaxBytes: 4 * mebibyte, MaxWait: time.Second}
	for _, p := range topic.Partitions {
		request.Partitions = append(request.Partitions, fetch.PartitionRequest{
			TopicPartition: kafka.TopicPartition{Topic: j.From, Partition: p.ID}, MaxBytes: mebibyte / 4, LeaderEpoch: -1,
		})
	}
	sent := make(chan error, 1)
	sent <- nil
	var filling, sending []kafkaproducer.Message
	for done.Records < j.Records {
		reply, err := fetcher.Fetch(ctx, request)
		filling = filling[:0]
		for i, part := range reply.Partitions {
			want := &request.Partitions[i]
			want.Offset, err = part.Next, cmp.Or(err, part.Err)
			for ; part.Records.Len() > 0; part.Records.DropFirst() {
				r := part.Records.First()
				filling = append(filling, kafkaproducer.Message{Topic: j.To, Partition: want.Partition, Key: r.Key(), Value: r.Value(), Time: r.Time()})
			}
		}
		if err := errors.Join(err, <-sent); err != nil {
			return err
		}
		done.Records += len(filling)
		go func(messages []kafkaproducer.Message) { sent <- writer.Send(ctx, messages...) }(filling)
		filling, sending = sending, filling
	}
	return <-sent
}

// bareReceive acks each message as Google's Go client hands it over.
func bareReceive(ctx context.Context, j job, done *outcome) error {
	defer spareCollector()()
	conn, err := grpc.NewClient("passthrough:///"+j.From, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := pubsub.NewClient(ctx, pubsubName, option.WithGRPCConn(conn), option.WithoutAuthentication())
	if err != nil {
		return err
	}
	defer client.Close()
	subscriber := client.Subscriber(pubsubName)
	subscriber.ReceiveSettings.MaxOutstandingMessages = 10_000
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var received atomic.Int64
	err = subscriber.Receive(ctx, func(_ context.Context, m *pubsub.Message) {
		if m.Ack(); received.Add(1) == int64(j.Records) {
			stop()
		}
	})
	done.Records = int(received.Load())
	return err
}

// readWithLibrary reads the topic as a program that uses microbatch would, with
// the library's and the collector's defaults.
func readWithLibrary(ctx context.Context, j job, done *outcome) error {
	for range j.Sweeps {
		reader, err := microbatch.Open(ctx, microbatch.Config{Client: j.Client, Subscription: microbatch.Topics(j.From), Interval: time.Second})
		if err != nil {
			return err
		}
		if err := errors.Join(digestBatch(ctx, reader, done), reader.Close()); err != nil {
			return err
		}
	}
	return nil
}

func digestBatch(ctx context.Context, reader *microbatch.Reader, done *outcome) error {
	batch, err := reader.Next(ctx)
	records := make([]microbatch.Record, 500)
	for err == nil {
		var chunk microbatch.Chunk
		chunk, err = batch.Read(ctx, records)
		for i := range chunk.Records {
			r := &chunk.Records[i]
			done.Digest += digest(r.Key, r.Value, r.Offset)
		}
		done.Records += len(chunk.Records)
	}
	if err == io.EOF { //nolint:errorlint // a broken connection wraps EOF
		return nil
	}
	return err
}
