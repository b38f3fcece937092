package microbatch_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

// fenced makes broker 0 act as one that has lost its controller: it answers from
// the metadata and the log that it had, while the others no longer list it.
type fenced struct {
	source       *source
	old, current atomic.Pointer[kmsg.MetadataResponse]
	log          string
	othersDown   atomic.Bool // to Metadata requests
	staleAnswers atomic.Int32
}

// newFenced freezes what broker 0 knows. Nothing changes until cutOff.
func newFenced(s *source, log string) *fenced {
	f := &fenced{source: s, log: log}
	f.old.Store(f.metadata())
	s.cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.cluster.KeepControl()
		_, isMetadata := request.(*kmsg.MetadataRequest)
		switch current := f.current.Load(); {
		case current == nil:
		case s.cluster.CurrentNode() == 0:
			response := f.answer(request)
			return response, nil, response != nil
		case isMetadata && f.othersDown.Load():
			return request.ResponseKind(), nil, true // as from a broker that is still starting
		case isMetadata:
			return inVersion(current, request), nil, true
		}
		return nil, nil, false
	})
	return f
}

func (f *fenced) metadata() *kmsg.MetadataResponse {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(f.source.t.Context(), f.source.client())
	must(f.source.t, err)
	return response
}

func (f *fenced) cutOff() {
	current := f.metadata()
	current.ControllerID = 1
	current.Brokers = slices.DeleteFunc(current.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == 0 })
	f.current.Store(current)
}

func inVersion(response *kmsg.MetadataResponse, request kmsg.Request) kmsg.Response {
	answer := *response
	answer.Version = request.GetVersion()
	return &answer
}

func (f *fenced) answer(request kmsg.Request) kmsg.Response {
	end := int64(len(f.log))
	switch request := request.(type) {
	case *kmsg.MetadataRequest:
		f.staleAnswers.Add(1)
		return inVersion(f.old.Load(), request)
	case *kmsg.ListOffsetsRequest:
		p := kmsg.NewListOffsetsResponseTopicPartition()
		if p.Offset = end; request.Topics[0].Partitions[0].Timestamp == -2 {
			p.Offset = 0
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "in", Partitions: []kmsg.ListOffsetsResponseTopicPartition{p}}}
		return response
	case *kmsg.FetchRequest:
		p := kmsg.NewFetchResponseTopicPartition()
		p.HighWatermark, p.LastStableOffset, p.RecordBatches = end, end, []byte{}
		switch offset := request.Topics[0].Partitions[0].FetchOffset; {
		case offset > end:
			p.ErrorCode = kerr.OffsetOutOfRange.Code
		case offset == end: // a long poll
			f.source.cluster.SleepControl(func() { time.Sleep(20 * time.Millisecond) })
		default:
			p.RecordBatches = oneRecordBatch(offset, f.old.Load().Topics[0].Partitions[0].LeaderEpoch, f.log[offset])
		}
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: "in", Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return response
	}
	return nil
}

func oneRecordBatch(offset int64, epoch int32, letter byte) []byte {
	record := kmsg.Record{Value: []byte{letter}}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: epoch, Magic: 2, NumRecords: 1, Records: record.AppendTo(nil)}
	batch.Length = int32(49 + len(batch.Records))
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// loseLeadership has broker 0 lead while "abc" is written, and broker 1 while "def" is.
func loseLeadership(s *source) *fenced {
	must(s.t, s.cluster.MoveTopicPartition("in", 0, 0))
	s.put(0, "abc")
	f := newFenced(s, "abc")
	must(s.t, s.cluster.MoveTopicPartition("in", 0, 1))
	s.put(0, "def")
	return f
}

func TestAStaleLeadersShorterLogIsNoLoss(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]kfake.Opt{
		"topic ids": nil, "no topic ids": {kfake.MaxVersions(kversion.V2_7_0())}, "no epochs": {kfake.MaxVersions(kversion.V2_3_0())},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSource(t, 3, 1, options...)
			loseLeadership(s).cutOff()
			wantRead(t, s.open(microbatch.Config{Store: storeAt(5), SkipLostData: true, Interval: 10 * time.Millisecond}), "f")
			s.wantNoLoss()
		})
	}
}

func TestALossWaitsForASecondBroker(t *testing.T) {
	s := newSource(t, 3, 1)
	f := loseLeadership(s)
	f.othersDown.Store(true)
	f.cutOff()
	reader := s.open(microbatch.Config{Store: storeAt(5)})
	s.awaitTrouble("confirm")
	f.othersDown.Store(false)
	wantRead(t, reader, "f")
	s.awaitTrouble("<nil>")
}

func TestAStaleLeaderIsNotFollowedForEver(t *testing.T) {
	bothModes(t, func(t *testing.T, interval time.Duration) {
		s := newSource(t, 3, 1)
		loseLeadership(s).cutOff()
		wantRead(t, s.open(microbatch.Config{Interval: interval, RefreshInterval: 20 * time.Millisecond}), "abcdef")
	})
}

// onlyStaleAnswers reads "abcdef", and then has the fenced broker alone give metadata for a while.
func onlyStaleAnswers(t *testing.T, s *source, f *fenced, interval time.Duration) {
	reader := s.open(microbatch.Config{Interval: interval, RefreshInterval: 20 * time.Millisecond, SkipLostData: true})
	wantRead(t, reader, "abcdef")
	producer := s.client()
	s.send(producer, 0, "g")
	wantRead(t, reader, "g")
	f.othersDown.Store(true)
	f.cutOff()
	awaitText(t, "enough", func() string { return map[bool]string{true: "enough"}[f.staleAnswers.Load() >= 14] })
	f.othersDown.Store(false)
	s.send(producer, 0, "h")
	wantRead(t, reader, "h")
	s.wantNoLoss()
}

func TestAnOlderLeaderEpochIsNeverTaken(t *testing.T) {
	bothModes(t, func(t *testing.T, interval time.Duration) {
		s := newSource(t, 3, 1)
		onlyStaleAnswers(t, s, loseLeadership(s), interval)
	})
}

func TestAStaleBrokerCannotDeleteOrReplaceATopic(t *testing.T) {
	t.Parallel()
	for name, knowsAnOlderTopic := range map[string]bool{"it lacks the topic": false, "it has a deleted one": true} {
		t.Run(name, func(t *testing.T) {
			s := newSource(t, 3, 1)
			must(t, s.cluster.MoveTopicPartition("in", 0, 0))
			f := newFenced(s, "xy")
			if !knowsAnOlderTopic {
				f.old.Load().Topics[0] = kmsg.MetadataResponseTopic{Topic: new("in"), ErrorCode: kerr.UnknownTopicOrPartition.Code}
			}
			must(t, errors.Join(s.cluster.DeleteTopic("in"), s.cluster.CreateTopic("in", 1, nil), s.cluster.MoveTopicPartition("in", 0, 1)))
			s.put(0, "abcdef")
			onlyStaleAnswers(t, s, f, 10*time.Millisecond)
		})
	}
}

// Brokers before Kafka 2.4 give epochs that are out of date while a partition is reassigned.
func TestNoEpochIsTakenFromOldMetadata(t *testing.T) {
	s := newSource(t, 2, 1, kfake.MaxVersions(kversion.V2_3_0()))
	must(t, s.cluster.MoveTopicPartition("in", 0, 0))
	s.put(0, "abc")
	outdated := (&fenced{source: s}).metadata()
	must(t, errors.Join(s.cluster.MoveTopicPartition("in", 0, 1), s.cluster.MoveTopicPartition("in", 0, 0)))
	s.cluster.ControlKey(int16(kmsg.Metadata), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.cluster.KeepControl()
		return inVersion(outdated, request), nil, true
	})
	wantRead(t, s.open(microbatch.Config{}), "abc")
}
