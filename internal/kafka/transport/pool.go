package transport

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// callsPerBroker bounds a Pool's connections to one broker.
const callsPerBroker = 8

// Pool shares connections among short requests, and closes those that stay
// idle. It is safe for concurrent use.
type Pool struct {
	dialer *Dialer

	mu        sync.Mutex
	endpoints map[string]*endpoint // by address
}

// NewPool returns an empty Pool.
func NewPool(d *Dialer) *Pool {
	return &Pool{dialer: d, endpoints: map[string]*endpoint{}}
}

// CloseIdle closes the connections that no request is using.
func (p *Pool) CloseIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.endpoints {
		e.dropIdle()
	}
}

// endpoint holds the shared connections to one address while any is open.
type endpoint struct {
	slots chan struct{}
	users int
	idle  []idleConn
}

type idleConn struct {
	conn   *SaramaConn
	expiry *time.Timer
}

// Ask runs one request on a shared connection, within the request timeout.
func (p *Pool) Ask(ctx context.Context, address string, request func(*sarama.Broker) error) error {
	ctx, cancel := context.WithTimeout(ctx, p.dialer.settings.RequestTimeout)
	defer cancel()
	e := p.acquire(address)
	defer p.release(address, e)
	select {
	case e.slots <- struct{}{}:
		defer func() { <-e.slots }()
	case <-ctx.Done():
		return kafka.Interrupted(ctx, "broker "+address)
	}
	if cn := p.takeIdle(e); cn != nil {
		err := p.askOn(ctx, e, cn, request)
		if !cn.IsClosed() || !connect.IsRetriable(err) || ctx.Err() != nil {
			return err
		}
		// The broker may have closed the connection while it lay idle.
	}
	cn, err := p.dialer.DialSarama(ctx, address, p.dialer.settings.ClientID, p.dialer.settings.RequestTimeout)
	if err != nil {
		return err
	}
	if err = p.askOn(ctx, e, cn, request); cn.IsClosed() && !p.dialer.settings.Security.UsesSASL() {
		return p.dialer.diagnose(ctx, address, err) // a listener that wants a login hangs up only now
	}
	return err
}

func (p *Pool) askOn(ctx context.Context, e *endpoint, cn *SaramaConn, request func(*sarama.Broker) error) error {
	err := cn.Call(ctx, request)
	p.mu.Lock()
	defer p.mu.Unlock()
	if cn.IsClosed() {
		e.dropIdle() // the idle ones are probably broken too
		return err
	}
	e.idle = append(e.idle, idleConn{cn, time.AfterFunc(p.dialer.settings.MaxIdle, func() { p.expire(e, cn) })})
	return err
}

func (p *Pool) acquire(address string) *endpoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.endpoints[address]
	if e == nil {
		e = &endpoint{slots: make(chan struct{}, callsPerBroker)}
		p.endpoints[address] = e
	}
	e.users++
	return e
}

func (p *Pool) release(address string, e *endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.users--
	p.forgetIfUnused(address, e)
}

func (p *Pool) forgetIfUnused(address string, e *endpoint) {
	if e.users == 0 && len(e.idle) == 0 {
		delete(p.endpoints, address)
	}
}

func (p *Pool) takeIdle(e *endpoint) *SaramaConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(e.idle)
	if n == 0 {
		return nil
	}
	last := e.idle[n-1]
	last.expiry.Stop()
	e.idle = slices.Delete(e.idle, n-1, n)
	return last.conn
}

func (p *Pool) expire(e *endpoint, cn *SaramaConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(e.idle, func(idle idleConn) bool { return idle.conn == cn }); i >= 0 {
		e.idle = slices.Delete(e.idle, i, i+1)
		cn.Close()
		p.forgetIfUnused(cn.Addr(), e)
	}
}

func (e *endpoint) dropIdle() {
	for _, idle := range e.idle {
		idle.expiry.Stop()
		idle.conn.Close()
	}
	e.idle = nil
}
