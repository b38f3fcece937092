package cluster_test

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
	"github.com/penstock-connect/penstock/internal/standin"
)

// view is what one broker believes of the cluster and of topic t.
type view struct {
	brokers       []int32
	topicID       byte
	leader, epoch int32 // the leader is also every group's coordinator
	silent        bool
}

var (
	beforeFence = view{brokers: []int32{0, 1, 2}, topicID: 1, leader: 0, epoch: 4}
	afterFence  = view{brokers: []int32{1, 2}, topicID: 1, leader: 1, epoch: 5}
)

// splitCluster is a stand-in whose brokers each answer from a view of their own.
// Broker 0 is the client's only bootstrap server.
type splitCluster struct {
	*kafkatest.Rig
	mu    sync.Mutex
	views []view
}

func newSplitCluster(t *testing.T, views ...view) *splitCluster {
	s := &splitCluster{Rig: kafkatest.New(t, standin.KafkaOptions{Brokers: len(views)}), views: views}
	addresses := s.Kafka.ListenAddrs()
	hostPort := func(broker int32) (string, int32) {
		host, port, _ := net.SplitHostPort(addresses[broker])
		n, _ := strconv.Atoi(port)
		return host, int32(n)
	}
	s.answer(kmsg.Metadata, func(v view, response kmsg.Response) {
		reply := response.(*kmsg.MetadataResponse)
		for _, id := range v.brokers {
			host, port := hostPort(id)
			reply.Brokers = append(reply.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: host, Port: port})
		}
		reply.Topics = []kmsg.MetadataResponseTopic{{
			Topic: new("t"), TopicID: [16]byte{v.topicID},
			Partitions: []kmsg.MetadataResponseTopicPartition{{Leader: v.leader, LeaderEpoch: v.epoch}},
		}}
	})
	s.answer(kmsg.FindCoordinator, func(v view, response kmsg.Response) {
		reply := response.(*kmsg.FindCoordinatorResponse)
		reply.NodeID = v.leader
		reply.Host, reply.Port = hostPort(v.leader)
	})
	// A heartbeat succeeds at whichever broker believes that it is the coordinator.
	s.answer(kmsg.Heartbeat, func(v view, response kmsg.Response) {
		if v.epoch == afterFence.epoch {
			response.(*kmsg.HeartbeatResponse).ErrorCode = 27 // REBALANCE_IN_PROGRESS
		}
	})
	return s
}

func (s *splitCluster) answer(key kmsg.Key, fill func(view, kmsg.Response)) {
	s.Kafka.ControlKey(int16(key), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.Kafka.KeepControl()
		s.mu.Lock()
		defer s.mu.Unlock()
		v := s.views[s.Kafka.CurrentNode()]
		if v.silent {
			return nil, net.ErrClosed, true
		}
		reply := request.ResponseKind()
		fill(v, reply)
		return reply, nil, true
	})
}

func (s *splitCluster) set(views ...view) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.views = views
}

func (s *splitCluster) leader() [2]int32 {
	s.Helper()
	topic, err := s.Client.Topic(s.Ctx, "t")
	s.Must(err)
	return [2]int32{topic.Partitions[0].Leader, topic.Partitions[0].LeaderEpoch}
}

func TestAFencedBootstrapServerIsNotBelievedEvenOnce(t *testing.T) {
	t.Parallel()
	withoutIDs := func(v view) view { v.topicID = 0; return v }
	for name, c := range map[string]struct {
		stale, current view
		alias          bool
	}{
		"by its epochs":            {beforeFence, afterFence, false},
		"without topic ids":        {withoutIDs(beforeFence), withoutIDs(afterFence), false},
		"under another host name":  {beforeFence, afterFence, true},
		"whose topic was remade":   {view{brokers: beforeFence.brokers, topicID: 9, epoch: 70}, afterFence, false},
		"that is not yet delisted": {beforeFence, view{brokers: beforeFence.brokers, topicID: 1, leader: 1, epoch: 5}, false},
	} {
		s := newSplitCluster(t, c.stale, c.current, c.current)
		if c.alias {
			s.Client = s.NewClient("bootstrap.servers=" + strings.Replace(s.Kafka.Addr(), "127.0.0.1", "localhost", 1))
		}
		if got := s.leader(); got != [2]int32{1, 5} {
			t.Errorf("%s: the leader and epoch are %v", name, got)
		}
	}
}

func TestALeaderEpochNeverGoesBack(t *testing.T) {
	t.Parallel()
	s := newSplitCluster(t, beforeFence, beforeFence, beforeFence)
	s.leader()
	s.set(beforeFence, afterFence, afterFence)
	s.Until("the new leader", func() bool { return s.leader() == [2]int32{1, 5} })

	s.set(beforeFence, view{silent: true}, view{silent: true})
	if got := s.leader(); got != [2]int32{1, 5} {
		t.Errorf("with only the fenced broker left, the leader and epoch are %v", got)
	}
	remade := view{brokers: beforeFence.brokers, topicID: 2, leader: 2}
	s.set(remade, remade, remade)
	if got := s.leader(); got != [2]int32{2, 0} {
		t.Errorf("the leader and epoch of a recreated topic are %v", got)
	}
}

func TestAMemberLeavesAFencedCoordinator(t *testing.T) {
	t.Parallel()
	s := newSplitCluster(t, beforeFence, beforeFence, beforeFence)
	member := group.Named(s.Client, "g").NewMember(group.Options{})
	s.Must(member.Heartbeat(s.Ctx))
	s.set(beforeFence, afterFence, afterFence)
	s.Until("an answer of the new coordinator", func() bool { return member.Heartbeat(s.Ctx) != nil })
	kafkatest.Mentions(t, member.Heartbeat(s.Ctx), "rebalancing")
}

func TestConfirmTopicsHearsEveryBroker(t *testing.T) {
	t.Parallel()
	stale := view{brokers: []int32{0, 1, 2, 3, 4}, topicID: 1, epoch: 4}
	current := view{brokers: []int32{4}, topicID: 1, leader: 4, epoch: 5}
	s := newSplitCluster(t, stale, stale, stale, stale, current)
	if topics, err := s.Client.ConfirmTopics(s.Ctx, []string{"t"}); err != nil || topics[0].Partitions[0].Leader != 4 {
		t.Error(topics, err)
	}

	s = newSplitCluster(t, beforeFence, view{silent: true}, view{silent: true})
	_, err := s.Client.ConfirmTopics(s.Ctx, []string{"t"})
	if kafkatest.Mentions(t, err, "no other broker confirms"); !connect.IsRetriable(err) {
		t.Error(err)
	}
}

func TestReadToEndDoesNotTakeAFencedLeadersEnd(t *testing.T) {
	t.Parallel()
	s := newSplitCluster(t, beforeFence, beforeFence, beforeFence)
	s.answer(kmsg.ListOffsets, func(v view, response kmsg.Response) {
		end := int64(slices.Index([]int32{beforeFence.epoch, afterFence.epoch}, v.epoch))
		response.(*kmsg.ListOffsetsResponse).Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}},
		}
	})
	reader := tail.NewReader(s.Client, "t", true, func(tail.Record) {})
	s.Must(reader.ReadToEnd(s.Ctx))
	s.set(beforeFence, afterFence, afterFence)
	ctx, cancel := context.WithTimeout(s.Ctx, 2*time.Second) // the reader does not run, so it never gets there
	defer cancel()
	kafkatest.Mentions(t, reader.ReadToEnd(ctx), "offset 0 of 1")
}
