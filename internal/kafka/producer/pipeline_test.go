package producer

import (
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/standin"
)

func (r *writeRig) awaitInFlight(w *Writer, want int) {
	r.Helper()
	r.Until(strconv.Itoa(want)+" requests in flight", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		s := w.senders[0]
		return s != nil && s.inFlight == want && (len(s.ready) == 0 || want == w.settings.maxInFlight)
	})
}

func TestSeveralRequestsFollowTheFirstAnswer(t *testing.T) {
	for property, want := range map[string]int{"linger.ms=0": 5, "max.in.flight.requests.per.connection=2": 2, "max.in.flight.requests.per.connection=9": 5} {
		t.Run(property, func(t *testing.T) { checkRequestsInFlight(t, property, want) })
	}
}

func checkRequestsInFlight(t *testing.T, property string, want int) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(Options{}, "batch.size=0", property), numbered(0, 20)
	var requests atomic.Int32
	next := make(chan struct{})
	r.Kafka.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		if requests.Add(1) <= 2 {
			r.Kafka.SleepControl(func() { <-next })
		}
		return nil, nil, false
	})
	wait := r.start(w, msgs)
	r.awaitInFlight(w, 1)
	next <- struct{}{}
	r.awaitInFlight(w, want)
	close(next)
	wait()
	r.holds(msgs...)
}

func TestPipelinedBatchesSurviveMixedFaults(t *testing.T) {
	codes := []*kerr.Error{kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend}
	for name, id := range map[string]string{"plain": "", "transactional": "id"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newWriteRig(t, standin.KafkaOptions{Brokers: 2, Partitions: 3})
			w, records := r.writer(Options{TransactionalID: id}, "batch.size=3000"), padded(0, 3000, 200)
			if id != "" {
				r.Must(w.InitTransactions(r.Ctx))
			}
			var requests atomic.Int32
			r.Kafka.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
				if requests.Add(1)%23 != 0 {
					return nil, nil, false
				}
				r.Kafka.KeepControl()
				return nil, io.EOF, true
			})
			random, previous := rand.New(rand.NewPCG(3, 4)), func() {}
			for chunk := range slices.Chunk(records, 200) {
				var msgs []Message
				for len(chunk) > 0 {
					run, codec := chunk[:min(len(chunk), 1+random.IntN(12))], recordbatch.Codec(random.IntN(2)*3)
					partition := random.Int32N(3)
					for i := range run {
						run[i].Partition, run[i].Codec = partition, codec
					}
					if chunk = chunk[len(run):]; random.IntN(4) == 0 {
						msgs = append(msgs, run...)
					} else {
						msgs = append(msgs, encoded(t, codec, run...))
					}
				}
				wait := r.start(w, msgs)
				r.Fault(kmsg.Produce, codes[random.IntN(len(codes))], 1)
				if random.IntN(3) == 0 {
					r.Kafka.ShufflePartitionLeaders()
				}
				previous()
				previous = wait
			}
			if previous(); id != "" {
				r.Must(w.Commit(r.Ctx))
			}
			got, last := r.read(kgo.FetchIsolationLevel(kgo.ReadCommitted())), map[int32]int{}
			for _, record := range got {
				n, _ := strconv.Atoi(string(record.Value))
				if before, seen := last[record.Partition]; seen && n <= before || records[n].Partition != record.Partition {
					t.Fatalf("record %d follows %d in partition %d", n, before, record.Partition)
				}
				last[record.Partition] = n
			}
			if len(got) != len(records) {
				t.Errorf("%d records, want %d", len(got), len(records))
			}
		})
	}
}

// The first answer imposes a pause of more than request.timeout.ms.
func TestAThrottleIsWaitedOutEvenOnANewConnection(t *testing.T) {
	t.Parallel()
	const pause = 3 * time.Second
	for _, reconnect := range []bool{false, true} {
		t.Run("reconnect="+strconv.FormatBool(reconnect), func(t *testing.T) {
			t.Parallel()
			r := newWriteRig(t, standin.KafkaOptions{})
			var told atomic.Int64
			w := r.writer(Options{Throttled: func(d time.Duration) { told.Add(int64(d)) }}, "request.timeout.ms=2000")
			r.Must(w.Send(r.Ctx, Message{Topic: "t"}))
			r.Kafka.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
				return &kmsg.ProduceResponse{Version: request.GetVersion(), ThrottleMillis: int32(pause.Milliseconds()), Topics: []kmsg.ProduceResponseTopic{
					{Topic: "t", Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.NotEnoughReplicas.Code}}},
				}}, nil, true
			})
			began, msgs := time.Now(), numbered(0, 1)
			wait := r.start(w, msgs)
			r.Until("the throttle", func() bool {
				w.mu.Lock()
				defer w.mu.Unlock()
				s := w.senders[0]
				if reconnect && s.lastThrottle > 0 {
					s.interrupt()
				}
				return s.lastThrottle > 0 || time.Since(began) > pause
			})
			wait()
			r.results(msgs, "W")
			if took := time.Since(began); took < pause || told.Load() != int64(pause) {
				t.Errorf("the write took %v, and the owner was told %v", took, time.Duration(told.Load()))
			}
		})
	}
}

func TestRequestsWidenOverALongLinkUntilOneFails(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Partitions: 4})
	w, msgs := r.writer(Options{}), slices.Repeat([]Message{{Topic: "t", Value: make([]byte, 600_000)}}, 60)
	for i := range msgs {
		msgs[i].Partition = int32(i % 4)
	}
	var wide atomic.Int32
	r.Kafka.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		time.Sleep(2 * longRoundTrip)
		if produce, ok := request.(*kmsg.ProduceRequest); !ok || len(produce.Topics[0].Partitions) == 1 {
			return nil, nil, false
		}
		wide.Add(1)
		r.Kafka.KeepControl()
		return nil, io.EOF, true
	})
	r.Must(w.Send(r.Ctx, msgs...))
	if n := wide.Load(); n == 0 || n > maxInFlight {
		t.Errorf("%d requests were above max.request.size", n)
	}
}

func TestEveryBatchInFlightIsUnknownAtAClose(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	w, msgs := r.writer(Options{}, "batch.size=0"), numbered(0, 8)
	var requests atomic.Int32
	r.Kafka.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		if requests.Add(1) == 2 {
			r.Kafka.SleepControl(func() { <-t.Context().Done() })
		}
		return nil, nil, false
	})
	wait := r.start(w, msgs)
	r.awaitInFlight(w, maxInFlight)
	w.Close()
	wait()
	r.results(slices.Delete(msgs, 5, 6), "W????UU") // the fifth in flight may not have been written yet
}
