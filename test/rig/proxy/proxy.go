// Package proxy is a loopback TCP proxy that injects network faults. It needs
// only the standard library, so unit tests can put it before a stand-in.
//
//	p, err := proxy.Start(server.Addr())
//	defer p.Stop()
//	// ... connect the client to p.Addr() ...
//	p.Stall()
//	// ... the client times out ...
//	p.Heal()
package proxy

import (
	"fmt"
	"net"
	"sync"
	"time"
)

// Stats counts a proxy's traffic since it started.
type Stats struct {
	Accepted     int   // connections let through
	Refused      int   // connections reset by Refuse
	Open         int   // client connections open now
	RequestBytes int64 // delivered to the target
	ReplyBytes   int64 // delivered to clients
}

// Proxy forwards connections to one target. Its methods are safe for
// concurrent use.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when faults change
	faults  faults
	links   map[*link]struct{}
	stats   Stats
	stopped bool
}

type faults struct {
	stalled [2]bool // by direction
	refuse  bool
	delay   time.Duration
	bar     func(opening []byte) bool
}

// Start forwards a loopback port of the system's choice to target.
func Start(target string) (*Proxy, error) { return StartAt("127.0.0.1:0", target) }

// StartAt forwards addr to target.
func StartAt(addr, target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("proxy for %s: %w", target, err)
	}
	p := &Proxy{listener: listener, target: target, changed: make(chan struct{}), links: map[*link]struct{}{}}
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the host:port for clients to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Stall holds back all bytes, on open and new connections, until Heal.
// Nothing is lost, as with a paused server.
func (p *Proxy) Stall() { p.change(func(f *faults) { f.stalled = [2]bool{true, true} }) }

// StallReplies lets requests through and holds back replies until Heal, so a
// client cannot know whether its request took effect.
func (p *Proxy) StallReplies() { p.change(func(f *faults) { f.stalled[replies] = true }) }

// Refuse resets new connections until Heal. Follow it with Cut to end the
// open ones too.
func (p *Proxy) Refuse() { p.change(func(f *faults) { f.refuse = true }) }

// Delay adds d to each direction, so 2d to a round trip, until Heal. Bytes
// stay pipelined, as on a long link.
func (p *Proxy) Delay(d time.Duration) { p.change(func(f *faults) { f.delay = d }) }

// Bar resets the connections, open and new, whose client's first bytes match,
// until Heal. That cuts one client off and leaves the others.
func (p *Proxy) Bar(match func(opening []byte) bool) {
	p.change(func(f *faults) { f.bar = match })
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if l.opening != nil && match(l.opening) {
			l.cut()
		}
	}
}

// Heal ends Stall, StallReplies, Refuse, Delay and Bar.
func (p *Proxy) Heal() { p.change(func(f *faults) { *f = faults{} }) }

// Cut resets every open connection and drops the bytes in transit.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cut()
	}
}

// HalfOpen closes the target's side of every open connection and tells the
// clients nothing: what they send vanishes, as when a firewall forgets a
// connection. New connections work.
func (p *Proxy) HalfOpen() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.abandon()
	}
}

// Stats returns the counts so far.
func (p *Proxy) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	stats.Open = len(p.links)
	return stats
}

// Stop closes the port and every connection, and waits for its goroutines.
func (p *Proxy) Stop() {
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	p.listener.Close()
	p.Cut()
	p.running.Wait()
}

func (p *Proxy) change(edit func(*faults)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.faults)
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Proxy) current() (faults, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults, p.changed
}

// opened records a link's first bytes, and reports whether it may go on.
func (p *Proxy) opened(l *link, opening []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.opening = opening
	return p.faults.bar == nil || !p.faults.bar(opening)
}

func (p *Proxy) count(dir direction, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if dir == requests {
		p.stats.RequestBytes += int64(n)
	} else {
		p.stats.ReplyBytes += int64(n)
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		l := p.admit(client.(*net.TCPConn))
		if l == nil {
			continue
		}
		p.running.Go(func() {
			l.serve()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}

// admit returns nil for a connection that it has refused.
func (p *Proxy) admit(client *net.TCPConn) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped || p.faults.refuse {
		p.stats.Refused++
		reset(client)
		return nil
	}
	l := newLink(p, client)
	p.links[l] = struct{}{}
	p.stats.Accepted++
	return l
}
