package rig

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
)

// StartPair starts two clusters side by side, to copy from one to the other.
//
// If PENSTOCK_RIG_CLUSTERS holds two addresses with a comma between them, it
// uses the clusters that run there instead. Those have no Brokers, options do
// not apply to them, and Stop leaves them running.
func StartPair(options KafkaOptions) (source, target *Kafka, err error) {
	start := func(int) (*Kafka, error) { return StartKafka(options) }
	if running := os.Getenv("PENSTOCK_RIG_CLUSTERS"); running != "" {
		addrs := strings.Split(running, ",")
		if len(addrs) != 2 {
			return nil, nil, fmt.Errorf("PENSTOCK_RIG_CLUSTERS is %q: give two addresses, as in 127.0.0.1:9092,127.0.0.1:9093", running)
		}
		start = func(i int) (*Kafka, error) { return attachKafka(strings.TrimSpace(addrs[i])) }
	}
	var pair [2]*Kafka
	var failures [2]error
	var starting sync.WaitGroup
	for i := range pair {
		starting.Go(func() { pair[i], failures[i] = start(i) })
	}
	starting.Wait()
	if err := errors.Join(failures[:]...); err != nil {
		for _, k := range pair {
			if k != nil {
				k.Stop()
			}
		}
		return nil, nil, err
	}
	return pair[0], pair[1], nil
}

func attachKafka(addr string) (*Kafka, error) {
	k := &Kafka{attached: addr}
	if err := k.openSharedClient(); err != nil {
		return nil, err
	}
	ctx, cancel := patient()
	defer cancel()
	if err := k.client.Ping(ctx); err != nil {
		k.Stop()
		return nil, fmt.Errorf("reach the cluster at %s: %w", addr, err)
	}
	return k, nil
}
