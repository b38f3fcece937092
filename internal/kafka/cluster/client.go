// Package cluster finds things in a Kafka cluster: brokers, topics, leaders,
// coordinators and the ends of partitions. It compares the answers of brokers, so
// that one with stale metadata misleads nobody. Producers, fetchers, group
// members and admin calls all take its [Client].
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/transport"
)

// Client knows one cluster's brokers, and makes short calls to them on shared
// connections. It is safe for concurrent use.
type Client struct {
	settings kafka.Settings
	life     context.Context
	end      context.CancelFunc
	dialer   *transport.Dialer
	pool     *transport.Pool

	topicChecks callBatcher[bool, string, *sarama.MetadataResponse] // by whether they ask for all
	endChecks   callBatcher[endCheck, kafka.TopicPartition, *sarama.OffsetResponse]
	bursts      sync.Map // by kind; see [Share]

	leaders newestLeaders

	mu        sync.Mutex
	brokers   map[int32]string // addresses, from the latest metadata
	preferred string           // the address that answered last

	trusted    string // the address whose metadata won the last comparison
	comparedAt time.Time
	silent     map[string]time.Time // when an address last failed to answer in a comparison
	watching   bool                 // watchBrokers has a request in flight
}

// NewClient reads the TLS stores and returns a client that connects on first use.
func NewClient(s *kafka.Settings, log *slog.Logger) (c *Client, err error) {
	c = &Client{settings: s.WithDefaults(), silent: map[string]time.Time{}}
	if len(c.settings.Servers) == 0 {
		return nil, errors.New("bootstrap.servers is empty: give at least one broker as host:port")
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	c.life, c.end = context.WithCancel(context.Background())
	if c.dialer, err = transport.NewDialer(c.life, &c.settings, log); err != nil {
		c.end()
		return nil, err
	}
	c.pool = transport.NewPool(c.dialer)
	return c, nil
}

// Close closes every connection that the client has opened.
func (c *Client) Close() {
	c.end()
	c.pool.CloseIdle()
}

// ClientID returns client.id.
func (c *Client) ClientID() string { return c.settings.ClientID }

// RequestTimeout returns request.timeout.ms.
func (c *Client) RequestTimeout() time.Duration { return c.settings.RequestTimeout }

// Dialer is for a caller that needs a connection of its own to an address.
func (c *Client) Dialer() *transport.Dialer { return c.dialer }

// DialBroker opens a connection for Produce or Fetch, which the caller must close.
func (c *Client) DialBroker(ctx context.Context, brokerID int32, clientID string) (*transport.Conn, error) {
	address, err := c.addressOf(ctx, brokerID)
	if err != nil {
		return nil, err
	}
	return c.dialer.Dial(ctx, address, clientID)
}
