package consumer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
)

const firstLeader, follower, secondLeader = 0, 1, 2

// replicas is one partition on three brokers. It adds what the stand-in lacks: a leader
// names the follower to a client with a rack, before it looks at anything else, and it
// compares the epoch of the client's last record with its log.
type replicas struct {
	*kafkatest.Rig
	reader *Reader
	// divergesAt is the leader's answer to that comparison, or -1 if the log matches.
	divergesAt atomic.Int64
	// followerError, unless it is 0, is the follower's answer to the next fetch.
	followerError atomic.Int32

	mu      sync.Mutex
	leader  int32
	fetches []string // broker@offset
	gaps    []string
}

func newReplicas(t *testing.T, rack string) *replicas {
	r := &replicas{Rig: kafkatest.NewWithLog(t, 3, 1)}
	r.divergesAt.Store(-1)
	r.elect(firstLeader)
	r.Kafka.SetFollowers("log", 0, []int32{follower})
	r.Kafka.ControlKey(int16(kmsg.Fetch), r.answer)
	r.write(5)

	var settings Settings
	values := map[string]string{"bootstrap.servers": r.Kafka.Addr(), "client.rack": rack, "fetch.max.wait.ms": "20", "retry.backoff.ms": "5"}
	r.Must(connect.Parse(settings.Declare, values, nil).Err())
	r.reader = NewReader(r.Client, &settings, map[kafka.TopicPartition]Position{{Topic: "log"}: At(0)}, ReaderOptions{
		ReadAhead: func() int64 { return 1 << 20 }, OnTrouble: func(fault.Fault) {}, OnFetch: func(int64, int) {},
		OnGap: func(_ kafka.TopicPartition, text string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.gaps = append(r.gaps, text)
		},
	})
	t.Cleanup(r.reader.Close)
	r.expect("0 1 2 3 4")
	return r
}

func (r *replicas) answer(request kmsg.Request) (kmsg.Response, error, bool) {
	r.Kafka.KeepControl()
	r.mu.Lock()
	defer r.mu.Unlock()
	fetch, broker := request.(*kmsg.FetchRequest), r.Kafka.CurrentNode()
	want, reply := fetch.Topics[0].Partitions[0], kmsg.NewFetchResponseTopicPartition()
	r.fetches = append(r.fetches, fmt.Sprint(broker, "@", want.FetchOffset))
	switch {
	case broker == follower && r.followerError.Load() != 0:
		reply.ErrorCode = int16(r.followerError.Swap(0))
	case broker == r.leader && fetch.Rack != "":
		reply.PreferredReadReplica = follower
	case broker == r.leader && want.LastFetchedEpoch >= 0 && r.divergesAt.Load() >= 0:
		reply.DivergingEpoch.Epoch, reply.DivergingEpoch.EndOffset = want.LastFetchedEpoch, r.divergesAt.Swap(-1)
	default:
		return nil, nil, false
	}
	response := request.ResponseKind().(*kmsg.FetchResponse)
	response.Topics = []kmsg.FetchResponseTopic{{Topic: "log", Partitions: []kmsg.FetchResponseTopicPartition{reply}}}
	return response, nil, true
}

func (r *replicas) elect(broker int32) {
	r.mu.Lock()
	r.leader = broker
	r.mu.Unlock()
	r.Must(r.Kafka.MoveTopicPartition("log", 0, broker))
}

func (r *replicas) write(n int) {
	producer := r.Producer()
	for range n {
		r.Put(producer, 0, "value")
	}
}

// expect takes as many records and resets as are wanted, and compares their offsets.
func (r *replicas) expect(want string) {
	r.Helper()
	var got []string
	for len(got) < len(strings.Fields(want)) && r.Ctx.Err() == nil && strings.HasPrefix(want, strings.Join(got, " ")) {
		chunk, ok, err := r.reader.Next()
		if r.Must(err); !ok {
			r.reader.Wait(r.Ctx)
		}
		if chunk.Reset {
			got = append(got, fmt.Sprint("reset:", chunk.Next.Offset))
		}
		for ; chunk.Records.Len() > 0; chunk.Records.DropFirst() {
			got = append(got, strconv.FormatInt(chunk.Records.First().Offset(), 10))
		}
	}
	if strings.Join(got, " ") != want {
		r.Fatalf("got %v, want %s", got, want)
	}
}

func (r *replicas) awaitFetch(broker int32, offset int64) {
	r.Helper()
	want := fmt.Sprint(broker, "@", offset)
	r.Until("the fetch "+want, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return slices.Contains(r.fetches, want)
	})
}

func (r *replicas) expectGaps(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(r.gaps, want, strings.Contains) {
		r.Errorf("the gaps are %q, want %q", r.gaps, want)
	}
}

func TestAfterAnElectionOnlyReplacedOffsetsAreReadAgain(t *testing.T) {
	for name, c := range map[string]struct {
		divergesAt int64
		read       string
		gaps       []string
	}{
		"clean":                     {-1, "5 6", nil},
		"unclean":                   {3, "reset:3 3 4 5 6", []string{"lost offsets 3 to 4 to an unclean leader election"}},
		"unclean, past the records": {5, "5 6", nil},
	} {
		for rack, servedBy := range map[string]int32{"": secondLeader, "near": follower} {
			t.Run(name+", rack "+rack, func(t *testing.T) {
				t.Parallel()
				r := newReplicas(t, rack)
				r.divergesAt.Store(c.divergesAt)
				r.elect(secondLeader)
				r.write(2)
				r.expect(c.read)
				r.expectGaps(c.gaps...)
				r.awaitFetch(servedBy, 7)
			})
		}
	}
}

func TestAnIdlePartitionGoesBackToItsFollowerAfterAnElection(t *testing.T) {
	t.Parallel()
	r := newReplicas(t, "near")
	r.elect(secondLeader)
	r.awaitFetch(secondLeader, 5)
	r.mu.Lock()
	r.fetches = nil
	r.mu.Unlock()
	r.awaitFetch(follower, 5)
}

func TestAFollowersErrorSendsTheReaderBackToTheLeader(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.OffsetOutOfRange, kerr.ReplicaNotAvailable, kerr.NotLeaderForPartition} {
		t.Run(refusal.Message, func(t *testing.T) {
			t.Parallel()
			r := newReplicas(t, "near")
			r.awaitFetch(follower, 0)
			r.followerError.Store(int32(refusal.Code))
			r.awaitFetch(firstLeader, 5)
			r.write(2)
			r.expect("5 6") // with no reset, since a follower may only lag
			r.expectGaps()
		})
	}
}
