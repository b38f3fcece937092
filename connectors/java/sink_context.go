package java

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
)

// answer serves the task's SinkTaskContext.
func (t *sinkTask) answer(ctx context.Context, name string, in *codec.Reader, out *codec.Writer) error {
	consumer := t.env.Consumer
	switch name {
	case "seek":
		consumer.Seek(readOffsets(in))
	case "pause", "resume":
		consumer.SetPaused(readPartitions(in), name == "pause")
	case "requestCommit":
		consumer.RequestCommit()
	case "timeout":
		t.timeout.Store(min(max(in.Number(), 0), math.MaxInt32))
		t.timeoutSet.Notify()
	case "membership":
		m := consumer.Membership()
		out.Text(m.Group)
		out.Number(int64(m.Generation))
		out.Text(m.MemberID)
	case "committed":
		offsets, err := consumer.Committed(ctx)
		writeOffsets(out, offsets)
		return err
	case "refuse":
		r, cause := readRefused(in)
		return consumer.Refuse(ctx, r, cause)
	default:
		return fmt.Errorf("the worker has no call %q", name)
	}
	return nil
}

// packConsumed makes the bytes that come back if the task reports the record. The JVM
// keeps them for just as long as the task keeps the record.
func packConsumed(r connect.Record) []byte {
	var w codec.Writer
	w.Begin()
	w.Record(&r)
	frame, _ := w.Finish(codec.OK) // it holds only bytes, and Kafka bounds those
	return frame
}

func readRefused(in *codec.Reader) (r connect.Record, cause error) {
	topic, partition, offset := in.Text(), int32(in.Number()), in.Number()
	cause = errors.New(in.Text())
	if packed := in.Bytes(); packed != nil {
		_, consumed := new(codec.Schemas).Open(packed)
		consumed.Record(&r)
	} else {
		r.Key, r.Value, r.Time = connect.Bytes(in.Bytes()), connect.Bytes(in.Bytes()), time.Now()
	}
	r.Topic, r.Partition, r.HasPartition, r.Offset, r.HasOffset = topic, partition, true, offset, true
	return r, cause
}

func writePartitions(w *codec.Writer, partitions []connect.TopicPartition) {
	w.Count(len(partitions))
	for _, tp := range partitions {
		w.Text(tp.Topic)
		w.Number(int64(tp.Partition))
	}
}

func readPartitions(r *codec.Reader) []connect.TopicPartition {
	partitions := make([]connect.TopicPartition, r.Count())
	for i := range partitions {
		partitions[i] = connect.TopicPartition{Topic: r.Text(), Partition: int32(r.Number())}
	}
	return partitions
}

func writeOffsets(w *codec.Writer, offsets map[connect.TopicPartition]int64) {
	partitions := slices.Collect(maps.Keys(offsets))
	writePartitions(w, partitions)
	for _, tp := range partitions {
		w.Number(offsets[tp])
	}
}

func readOffsets(r *codec.Reader) map[connect.TopicPartition]int64 {
	offsets := map[connect.TopicPartition]int64{}
	for _, tp := range readPartitions(r) {
		offsets[tp] = r.Number()
	}
	return offsets
}
