package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// Reach describes the cluster after connecting to every broker at its advertised
// address. An answer from bootstrap.servers does not show that those work.
func (c *Client) Reach(ctx context.Context) (Info, error) {
	info, err := c.Cluster(ctx)
	if err != nil {
		return info, err
	}
	c.mu.Lock()
	addresses := slices.Sorted(maps.Values(c.brokers))
	c.mu.Unlock()
	faults := make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() {
			if err := c.pool.Ask(ctx, address, func(*sarama.Broker) error { return nil }); err != nil {
				faults[i] = fmt.Errorf("a broker advertises %s in its advertised.listeners, and cannot be used there: %w", address, err)
			}
		})
	}
	calls.Wait()
	return info, errors.Join(faults...)
}
