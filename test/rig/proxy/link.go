package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

type direction int

const (
	requests direction = iota
	replies
)

// At most 128 MiB is in transit in each direction of a connection, so that a
// delay does not cap the rate.
const (
	chunkBytes  = 64 << 10
	queueChunks = 2048
)

type chunk struct {
	data []byte
	due  time.Time
}

// link is one client's connection and its twin to the target.
type link struct {
	proxy    *Proxy
	client   *net.TCPConn
	ctx      context.Context // ends when forwarding does
	cancel   context.CancelFunc
	halfOpen atomic.Bool
	opening  []byte // the client's first bytes; set under the proxy's lock
}

func newLink(p *Proxy, client *net.TCPConn) *link {
	ctx, cancel := context.WithCancel(context.Background())
	return &link{proxy: p, client: client, ctx: ctx, cancel: cancel}
}

func (l *link) cut() {
	l.cancel()
	reset(l.client)
}

func (l *link) abandon() {
	l.halfOpen.Store(true)
	l.cancel()
}

// fail passes a broken connection on to the client, unless it is to be kept
// in the dark.
func (l *link) fail() {
	if !l.halfOpen.Load() {
		l.cut()
	}
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // fails only when already closed
	conn.Close()
}

func (l *link) serve() {
	defer l.client.Close()
	defer l.cancel()
	l.forward()
	if l.halfOpen.Load() {
		_, _ = io.Copy(io.Discard, l.client) // until the client gives up
	}
}

func (l *link) forward() {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	conn, err := dialer.DialContext(l.ctx, "tcp", l.proxy.target)
	if err != nil {
		l.fail()
		return
	}
	server := conn.(*net.TCPConn)
	defer server.Close()
	defer context.AfterFunc(l.ctx, func() { reset(server) })()

	var pumps sync.WaitGroup
	pump := func(dir direction, from, to *net.TCPConn) {
		queue := make(chan chunk, queueChunks)
		pumps.Go(func() { l.read(dir, from, queue) })
		pumps.Go(func() { l.write(dir, to, queue) })
	}
	pump(requests, l.client, server)
	pump(replies, server, l.client)
	pumps.Wait()
}

func (l *link) read(dir direction, from *net.TCPConn, queue chan<- chunk) {
	defer close(queue)
	buffer := make([]byte, chunkBytes)
	for l.awaitFlow(dir) {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if dir == requests && l.opening == nil && !l.proxy.opened(l, bytes.Clone(buffer[:n])) {
			l.cut()
			return
		}
		faults, _ := l.proxy.current()
		select {
		case queue <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(faults.delay)}:
		case <-l.ctx.Done():
		}
	}
}

func (l *link) write(dir direction, to *net.TCPConn, queue <-chan chunk) {
	for c := range queue {
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-l.ctx.Done():
			}
		}
		if !l.awaitFlow(dir) {
			return
		}
		n, err := to.Write(c.data)
		l.proxy.count(dir, n)
		if err != nil {
			l.fail()
			return
		}
	}
	if l.awaitFlow(dir) && to.CloseWrite() != nil {
		l.fail()
	}
}

// awaitFlow waits out a stall, and reports whether the link still forwards.
func (l *link) awaitFlow(dir direction) bool {
	for l.ctx.Err() == nil {
		faults, changed := l.proxy.current()
		if !faults.stalled[dir] {
			return true
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
		}
	}
	return false
}
