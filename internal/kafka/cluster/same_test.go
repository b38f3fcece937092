package cluster_test

import (
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

// listener is what a cluster shows to one client.
type listener struct {
	cluster string
	broker  int32
	topics  map[string]byte // ids by name; 0 is a broker without topic ids
	hidden  string          // a topic that the ACLs hide
}

func (l listener) start(t *testing.T) *kafkatest.Rig {
	r := kafkatest.New(t, standin.KafkaOptions{})
	host, portText, _ := net.SplitHostPort(r.Kafka.Addr())
	port, _ := strconv.Atoi(portText)
	r.Kafka.ControlKey(int16(kmsg.Metadata), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		reply := request.ResponseKind().(*kmsg.MetadataResponse)
		reply.ClusterID, reply.Brokers = &l.cluster, []kmsg.MetadataResponseBroker{{NodeID: l.broker, Host: host, Port: int32(port)}}
		asked := request.(*kmsg.MetadataRequest).Topics
		if asked == nil {
			for name := range l.topics {
				asked = append(asked, kmsg.MetadataRequestTopic{Topic: &name})
			}
		}
		for _, a := range asked {
			topic := kmsg.MetadataResponseTopic{Topic: a.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code}
			if id, exists := l.topics[*a.Topic]; exists {
				topic = kmsg.MetadataResponseTopic{Topic: a.Topic, TopicID: [16]byte{id}, Partitions: make([]kmsg.MetadataResponseTopicPartition, 1)}
			} else if *a.Topic == l.hidden {
				topic.ErrorCode = kerr.TopicAuthorizationFailed.Code
			}
			reply.Topics = append(reply.Topics, topic)
		}
		return reply, nil, true
	})
	return r
}

func TestSameCluster(t *testing.T) {
	type ids = map[string]byte
	for name, c := range map[string]struct {
		a, b listener
		same bool
	}{
		"other cluster ids":              {listener{cluster: "a"}, listener{cluster: "b"}, false},
		"two listeners":                  {listener{topics: ids{"t": 1, "u": 2}}, listener{topics: ids{"t": 1}}, true},
		"a gateway that renumbers":       {listener{topics: ids{"t": 1}}, listener{broker: 100, topics: ids{"t": 1}}, true},
		"one name with two ids":          {listener{topics: ids{"t": 1}}, listener{topics: ids{"t": 2}}, false},
		"a topic that one lacks":         {listener{topics: ids{"t": 1}}, listener{}, false},
		"a topic that ACLs hide":         {listener{topics: ids{"t": 1}}, listener{hidden: "t"}, true},
		"no topic ids and equal names":   {listener{topics: ids{"t": 0}}, listener{topics: ids{"t": 0}}, true},
		"no topic ids and another name":  {listener{topics: ids{"t": 0}}, listener{topics: ids{"t": 0, "u": 0}}, false},
		"no topics and other broker ids": {listener{broker: 1}, listener{broker: 2}, false},
		"nothing that tells them apart":  {listener{}, listener{}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := c.a.start(t), c.b.start(t)
			for _, pair := range [][2]*cluster.Client{{a.Client, b.Client}, {b.Client, a.Client}} {
				if same, err := cluster.Same(a.Ctx, pair[0], pair[1]); err != nil || same != c.same {
					t.Error(same, err)
				}
			}
		})
	}
}

func TestSameClusterIgnoresWhichBrokersAreNamed(t *testing.T) {
	r := kafkatest.New(t, standin.KafkaOptions{Brokers: 3})
	_, port, _ := net.SplitHostPort(r.Kafka.ListenAddrs()[2])
	other, err := cluster.NewClient(&kafka.Settings{Servers: []string{"localhost:" + port, r.Kafka.ListenAddrs()[1]}}, nil)
	r.Must(err)
	defer other.Close()
	if same, err := cluster.Same(r.Ctx, r.Client, other); err != nil || !same {
		t.Error(same, err)
	}
}
