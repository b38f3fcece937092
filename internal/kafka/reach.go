package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Reach describes the cluster after connecting to every broker at its advertised
// address. An answer from bootstrap.servers does not show that those work.
func (c *Client) Reach(ctx context.Context) (Cluster, error) {
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return cluster, err
	}
	c.mu.Lock()
	addresses := slices.Sorted(maps.Values(c.brokers))
	c.mu.Unlock()
	faults := make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() {
			if err := c.ask(ctx, address, func(*conn) error { return nil }); err != nil {
				faults[i] = fmt.Errorf("a broker advertises %s in its advertised.listeners, and cannot be used there: %w", address, err)
			}
		})
	}
	calls.Wait()
	return cluster, errors.Join(faults...)
}
