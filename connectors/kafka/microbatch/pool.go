package microbatch

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// pool keeps consumers between fetches. It owns only the idle ones, and no
// records: what a consumer fetched outlives it. The reader's lock guards it.
type pool struct {
	Pool
	client *kafka.Client
	lock   sync.Locker
	idle   *simplelru.LRU[routeKey, *idleConsumer]
	busy   int
	opened int
	closed bool
}

type idleConsumer struct {
	*kafka.Fetcher
	expiry *time.Timer
}

func (p *pool) init(client *kafka.Client, limits Pool, lock sync.Locker) {
	p.Pool, p.client, p.lock = limits, client, lock
	// The bound counts busy consumers too, so take enforces it. Only a size below 1 is an error.
	p.idle, _ = simplelru.NewLRU[routeKey, *idleConsumer](math.MaxInt, nil)
}

func (p *pool) size() int { return p.busy + p.idle.Len() }

func (p *pool) exhausted() bool { return p.busy >= p.MaxSize }

// take lends the consumer for key, of a pool that is not exhausted.
func (p *pool) take(key routeKey) *kafka.Fetcher {
	p.busy++
	if c, ok := p.idle.Peek(key); ok {
		p.idle.Remove(key)
		c.expiry.Stop()
		return c.Fetcher
	}
	if p.size() > p.MaxSize {
		p.closeOldest()
	}
	p.opened++
	return p.client.NewFetcher(key.broker)
}

func (p *pool) put(key routeKey, fetcher *kafka.Fetcher) {
	if p.busy--; p.closed {
		fetcher.Close()
		return
	}
	c := &idleConsumer{Fetcher: fetcher}
	c.expiry = time.AfterFunc(p.ExpireAfterAccess, func() {
		p.lock.Lock()
		defer p.lock.Unlock()
		if now, _ := p.idle.Peek(key); now == c {
			p.idle.Remove(key)
			c.Close()
		}
	})
	p.idle.Add(key, c)
}

func (p *pool) closeOldest() {
	_, c, _ := p.idle.RemoveOldest()
	c.expiry.Stop()
	c.Close()
}

func (p *pool) close() {
	for p.closed = true; p.idle.Len() > 0; {
		p.closeOldest()
	}
}
