package cluster

import (
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// Pool shares Clients among users whose connection settings are equal,
// client.id aside. The zero Pool is ready for use.
type Pool struct {
	mu      sync.Mutex
	clients []*pooledClient
}

type pooledClient struct {
	settings kafka.Settings // without a client.id
	client   *Client
	users    int
}

// Get returns a client for s, which is closed when its last user has called
// release. Its admin calls carry its first user's client.id.
func (p *Pool) Get(s *kafka.Settings, log *slog.Logger) (c *Client, release func(), err error) {
	anonymous := s.WithDefaults()
	anonymous.ClientID = ""

	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.clients, func(c *pooledClient) bool { return reflect.DeepEqual(&c.settings, &anonymous) })
	if at < 0 {
		if c, err = NewClient(s, log); err != nil {
			return nil, nil, err
		}
		at, p.clients = len(p.clients), append(p.clients, &pooledClient{settings: anonymous, client: c})
	}
	shared := p.clients[at]
	shared.users++
	return shared.client, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if shared.users--; shared.users == 0 {
			p.clients = slices.DeleteFunc(p.clients, func(c *pooledClient) bool { return c == shared })
			shared.client.Close()
		}
	}), nil
}
