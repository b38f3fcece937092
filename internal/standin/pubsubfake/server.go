// Package pubsubfake is an in-memory stand-in for Google Pub/Sub. One loopback
// port serves gRPC and the emulator's REST calls. Unlike the emulator it
// enforces flow control and size limits, and it takes injected faults.
package pubsubfake

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

const (
	expiryInterval = 200 * time.Millisecond
	greetingWait   = 10 * time.Second
	// maxRequestBytes is above every limit of the service, so that those give the error.
	maxRequestBytes = 32 << 20

	// Google's front ends take this many calls at once on a connection, and
	// close one that pings more often than this.
	maxCallsPerConnection = 100
	shortestPingInterval  = 30 * time.Second
)

// Server is a running fake. Its methods are safe for concurrent use.
type Server struct {
	listener net.Listener
	grpc     *grpc.Server
	http     *http.Server
	closed   chan struct{}
	close    sync.Once
	running  sync.WaitGroup

	mu            sync.Mutex // also guards every subscription
	topics        map[string][]*subscription
	subscriptions map[string]*subscription
	lastMessageID uint64
	faults        faultState
}

// Start listens on a loopback port; 0 picks a free one.
func Start(port int) (*Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("start the Pub/Sub fake: %w", err)
	}
	return Serve(listener), nil
}

// Serve runs a fake on a listener, which it closes with itself.
func Serve(listener net.Listener) *Server {
	s := &Server{
		listener:      listener,
		closed:        make(chan struct{}),
		topics:        map[string][]*subscription{},
		subscriptions: map[string]*subscription{},
		grpc: grpc.NewServer(
			grpc.MaxRecvMsgSize(maxRequestBytes),
			grpc.WaitForHandlers(true),
			grpc.MaxConcurrentStreams(maxCallsPerConnection),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: shortestPingInterval, PermitWithoutStream: true}),
		),
	}
	s.http = &http.Server{Handler: s.restHandler(), ReadHeaderTimeout: greetingWait}
	pb.RegisterPublisherServer(s.grpc, &publisherService{server: s})
	pb.RegisterSubscriberServer(s.grpc, &subscriberService{server: s})

	grpcConns, httpConns := newConnQueue(listener.Addr()), newConnQueue(listener.Addr())
	s.running.Go(func() { _ = s.grpc.Serve(grpcConns) })
	s.running.Go(func() { _ = s.http.Serve(httpConns) })
	s.running.Go(func() { s.accept(grpcConns, httpConns) })
	s.running.Go(s.expireLeases)
	return s
}

// Addr returns the host:port to connect to.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close cuts every connection and stops the fake.
func (s *Server) Close() {
	s.close.Do(func() {
		close(s.closed)
		_ = s.listener.Close()
		_ = s.http.Close()
		s.grpc.Stop()
		s.running.Wait()
	})
}

func (s *Server) expireLeases() {
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.closed:
			return
		case now := <-ticker.C:
			s.mu.Lock()
			for _, sub := range s.subscriptions {
				sub.expire(now)
			}
			s.mu.Unlock()
		}
	}
}

// accept tells gRPC from REST by the preface that starts HTTP/2.
func (s *Server) accept(grpcConns, httpConns *connQueue) {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		go func() {
			reader := bufio.NewReaderSize(conn, 16)
			_ = conn.SetReadDeadline(time.Now().Add(greetingWait))
			greeting, err := reader.Peek(3)
			_ = conn.SetReadDeadline(time.Time{})
			switch {
			case err != nil:
				_ = conn.Close()
			case string(greeting) == "PRI":
				grpcConns.offer(peekedConn{conn, reader})
			default:
				httpConns.offer(peekedConn{conn, reader})
			}
		}()
	}
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// connQueue is a listener for connections that were accepted elsewhere.
type connQueue struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

func newConnQueue(addr net.Addr) *connQueue {
	return &connQueue{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) offer(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.close.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return q.addr }
