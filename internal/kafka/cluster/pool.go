package cluster

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// Pool shares Clients among users whose connection settings are equal,
// client.id aside. The zero Pool is ready for use.
type Pool struct {
	mu      sync.Mutex
	clients map[[sha256.Size]byte]*pooledClient
}

type pooledClient struct {
	client *Client
	users  int
}

// Get returns a client for s, which is closed when its last user has called
// release. Its admin calls carry its first user's client.id.
func (p *Pool) Get(s *kafka.Settings, log *slog.Logger) (c *Client, release func(), err error) {
	anonymous := s.WithDefaults()
	anonymous.ClientID = ""
	hash := sha256.New()
	fmt.Fprintf(hash, "%#v", anonymous)
	key := [sha256.Size]byte(hash.Sum(nil))

	p.mu.Lock()
	defer p.mu.Unlock()
	shared := p.clients[key]
	if shared == nil {
		if c, err = NewClient(s, log); err != nil {
			return nil, nil, err
		}
		if p.clients == nil {
			p.clients = map[[sha256.Size]byte]*pooledClient{}
		}
		shared = &pooledClient{client: c}
		p.clients[key] = shared
	}
	shared.users++
	return shared.client, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(p.clients, key)
			shared.client.Close()
		}
	}), nil
}
