package microbatch

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// connectionPool keeps consumers' connections between fetches. It holds no
// records, so closing a connection loses none. Its methods need the lock.
type connectionPool struct {
	limits Pool
	client *cluster.Client
	lock   sync.Locker

	idle   *simplelru.LRU[consumerKey, *idleConnection]
	busy   int
	opened int
	closed bool
}

type idleConnection struct {
	fetcher *fetch.Fetcher
	expiry  *time.Timer
}

func (c *idleConnection) close() {
	c.expiry.Stop()
	c.fetcher.Close()
}

func newConnectionPool(client *cluster.Client, limits Pool, lock sync.Locker) *connectionPool {
	// The bound counts busy connections too, so take enforces it. Only a size below 1 is an error.
	idle, _ := simplelru.NewLRU[consumerKey, *idleConnection](math.MaxInt, nil)
	return &connectionPool{limits: limits, client: client, lock: lock, idle: idle}
}

func (p *connectionPool) size() int { return p.busy + p.idle.Len() }

func (p *connectionPool) exhausted() bool { return p.busy >= p.limits.MaxSize }

// take lends the connection for key. The pool must not be exhausted.
func (p *connectionPool) take(key consumerKey) *fetch.Fetcher {
	p.busy++
	if c, ok := p.idle.Peek(key); ok {
		p.idle.Remove(key)
		c.expiry.Stop()
		return c.fetcher
	}
	if p.size() > p.limits.MaxSize {
		p.closeOldest()
	}
	p.opened++
	return fetch.NewFetcher(p.client, key.broker)
}

func (p *connectionPool) put(key consumerKey, fetcher *fetch.Fetcher) {
	if p.busy--; p.closed {
		fetcher.Close()
		return
	}
	c := &idleConnection{fetcher: fetcher}
	c.expiry = time.AfterFunc(p.limits.ExpireAfterAccess, func() {
		p.lock.Lock()
		defer p.lock.Unlock()
		if now, _ := p.idle.Peek(key); now == c {
			p.idle.Remove(key)
			c.close()
		}
	})
	p.idle.Add(key, c)
}

func (p *connectionPool) closeOldest() {
	_, c, _ := p.idle.RemoveOldest()
	c.close()
}

func (p *connectionPool) close() {
	for p.closed = true; p.idle.Len() > 0; {
		p.closeOldest()
	}
}
