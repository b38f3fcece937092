package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// hedgeDelay is how long one broker has to answer before the next is asked too.
	hedgeDelay = time.Second
	// briefRetry is how long a call waits out stale metadata or a moving coordinator.
	briefRetry = 5 * time.Second
)

// AskAny returns the first answer to a request that any broker can serve and
// that is harmless to repeat. A dead or stalled broker costs at most hedgeDelay.
func AskAny[T any](ctx context.Context, c *Client, request func(*sarama.Broker) (T, error)) (T, error) {
	value, from, err := askFirst(ctx, c, c.candidates(), request)
	if err == nil {
		c.prefer(from)
	}
	return value, err
}

// askFirst is AskAny among the given addresses, in their order. It also returns
// the address that answered.
func askFirst[T any](ctx context.Context, c *Client, candidates []string, request func(*sarama.Broker) (T, error)) (T, string, error) {
	type answer struct {
		address string
		value   T
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, len(candidates))
	var failure error
	for asked, answered := 0, 0; answered < len(candidates); {
		var hedge <-chan time.Time
		if asked < len(candidates) {
			go func(a answer) {
				a.err = c.pool.Ask(ctx, a.address, func(broker *sarama.Broker) (err error) { a.value, err = request(broker); return err })
				answers <- a
			}(answer{address: candidates[asked]})
			asked++
			hedge = time.After(hedgeDelay)
		}
		select {
		case <-hedge:
		case a := <-answers:
			if a.err == nil {
				return a.value, a.address, nil
			}
			answered++
			failure = kafka.MoreSerious(failure, a.err)
		}
	}
	return *new(T), "", failure
}

// candidates lists the addresses to ask, starting with the one that answered last.
func (c *Client) candidates() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []string
	add := func(address string) {
		if address != "" && !slices.Contains(found, address) {
			found = append(found, address)
		}
	}
	add(c.preferred)
	for _, address := range c.brokers {
		add(address)
	}
	for _, address := range c.settings.Servers {
		add(address)
	}
	return found
}

// prefer sets the address to ask first.
func (c *Client) prefer(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.preferred = address
}

// AskBroker runs one request on a shared connection to a broker.
func (c *Client) AskBroker(ctx context.Context, brokerID int32, request func(*sarama.Broker) error) error {
	address, err := c.addressOf(ctx, brokerID)
	if err != nil {
		return err
	}
	return c.pool.Ask(ctx, address, request)
}

// AskController sends a change to the broker that just answered, which passes
// it on under KRaft. A cluster on ZooKeeper refuses that and names its controller.
func (c *Client) AskController(ctx context.Context, request func(*sarama.Broker) error) error {
	return RetryBriefly(ctx, func() error {
		reply, err := c.Metadata(ctx, []string{})
		if err != nil {
			return err
		}
		if err := c.pool.Ask(ctx, c.candidates()[0], request); kafka.CodeOf(err) != sarama.ErrNotController {
			return err
		}
		return c.AskBroker(ctx, reply.ControllerID, request)
	})
}

func (c *Client) addressOf(ctx context.Context, brokerID int32) (string, error) {
	known := func() string {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.brokers[brokerID]
	}
	if address := known(); address != "" {
		return address, nil
	}
	if _, err := c.Metadata(ctx, []string{}); err != nil {
		return "", err
	}
	if address := known(); address != "" {
		return address, nil
	}
	return "", connect.Retriable(fmt.Errorf("broker %d is down", brokerID))
}

// RetryBriefly retries attempt for up to briefRetry while brokers answer with retriable
// error codes, and once if a broker does not answer.
func RetryBriefly(ctx context.Context, attempt func() error) error {
	giveUp := time.Now().Add(briefRetry)
	unanswered := 0
	backoff := signal.Backoff{First: 2 * time.Millisecond, Longest: 200 * time.Millisecond}
	for {
		err := attempt()
		if kafka.CodeOf(err) == sarama.ErrNoError {
			unanswered++
		}
		// These are retriable, but only after the caller has done something.
		forCaller := errors.Is(err, kafka.ErrUnknownTopic) || errors.Is(err, kafka.ErrRebalancing) || errors.Is(err, kafka.ErrEvicted)
		if !connect.IsRetriable(err) || forCaller || unanswered > 1 || time.Now().After(giveUp) {
			return err
		}
		if !backoff.Wait(ctx) {
			return kafka.GaveUp(ctx, err)
		}
	}
}
