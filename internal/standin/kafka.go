// Package standin runs an in-process Kafka for tests and the dev command. It
// speaks the real protocol on loopback, keeps its data in memory and does not
// replicate, so it proves nothing about a real cluster.
package standin

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// KafkaOptions shapes a [Kafka]. The zero value is one broker on a free port.
type KafkaOptions struct {
	// Port is the first broker's; 0 picks a free one, as the others always do.
	Port    int
	Brokers int
	// Partitions is the size of a topic made with the broker's default; 0 means 1.
	Partitions int
	// NoAutoCreate keeps brokers from creating a topic on first use.
	NoAutoCreate bool
	// Extra options are applied last.
	Extra []kfake.Opt
}

// Kafka is a running stand-in. Close stops it.
type Kafka struct {
	*kfake.Cluster
	addr string
}

// StartKafka starts a stand-in on loopback.
func StartKafka(o KafkaOptions) (*Kafka, error) {
	ports := make([]int, max(o.Brokers, 1))
	ports[0] = o.Port
	opts := []kfake.Opt{
		kfake.Ports(ports...),
		kfake.DefaultNumPartitions(max(o.Partitions, 1)),
		kfake.GroupMinSessionTimeout(100 * time.Millisecond),
	}
	if !o.NoAutoCreate {
		opts = append(opts, kfake.AllowAutoTopicCreation())
	}
	cluster, err := kfake.NewCluster(append(opts, o.Extra...)...)
	if err != nil {
		return nil, fmt.Errorf("start the Kafka stand-in: %w", err)
	}
	return &Kafka{Cluster: cluster, addr: cluster.ListenAddrs()[0]}, nil
}

// Addr returns the first broker's host:port, for bootstrap.servers.
func (k *Kafka) Addr() string { return k.addr }
