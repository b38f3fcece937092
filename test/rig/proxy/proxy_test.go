package proxy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig/proxy"
)

const patience = 30 * time.Second

type rig struct {
	*testing.T
	*proxy.Proxy
	target net.Listener
}

func start(t *testing.T) rig {
	t.Parallel()
	r := rig{T: t}
	var err error
	r.target, err = net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	r.Proxy, err = proxy.Start(r.target.Addr().String())
	r.check(err)
	t.Cleanup(func() { r.Stop(); r.target.Close() })
	return r
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// connect returns both ends of a connection that has carried one byte each way.
func (r rig) connect() (client, server net.Conn) {
	client, err := net.Dial("tcp", r.Addr())
	r.check(err)
	server, err = r.target.Accept()
	r.check(err)
	r.Cleanup(func() { client.Close(); server.Close() })
	r.pass(client, server, ">")
	r.pass(server, client, "<")
	return client, server
}

func (r rig) send(conn net.Conn, text string) {
	r.Helper()
	_, err := io.WriteString(conn, text)
	r.check(err)
}

func (r rig) receive(conn net.Conn, want string) {
	r.Helper()
	r.check(conn.SetReadDeadline(time.Now().Add(patience)))
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		r.Fatalf("received %q, %v; want %q", got, err, want)
	}
}

func (r rig) pass(from, to net.Conn, text string) {
	r.Helper()
	r.send(from, text)
	r.receive(to, text)
}

func (r rig) readError(conn net.Conn, wait time.Duration) error {
	r.check(conn.SetReadDeadline(time.Now().Add(wait)))
	_, err := conn.Read(make([]byte, 1))
	return err
}

func (r rig) wantSilence(conn net.Conn) {
	r.Helper()
	if err := r.readError(conn, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.Fatalf("want silence, got %v", err)
	}
}

func (r rig) wantClosed(conn net.Conn) {
	r.Helper()
	if err := r.readError(conn, patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		r.Fatalf("want a closed connection, got %v", err)
	}
}

func TestForwardsCountsAndPassesOnAClose(t *testing.T) {
	r := start(t)
	client, server := r.connect()
	r.send(client, "last")
	client.Close()
	r.receive(server, "last")
	r.wantClosed(server)
	r.Stop()
	if got, want := r.Stats(), (proxy.Stats{Accepted: 1, RequestBytes: 5, ReplyBytes: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestStallLosesNothing(t *testing.T) {
	r := start(t)
	client, server := r.connect()
	r.Stall()
	r.send(client, "request")
	r.send(server, "reply")
	r.wantSilence(server)
	r.wantSilence(client)
	r.Heal()
	r.receive(server, "request")
	r.receive(client, "reply")
}

func TestStallRepliesLetsRequestsThrough(t *testing.T) {
	r := start(t)
	client, server := r.connect()
	r.StallReplies()
	r.pass(client, server, "request")
	r.send(server, "reply")
	r.wantSilence(client)
	r.Heal()
	r.receive(client, "reply")
}

func TestCutEndsBothSidesOfAStalledConnection(t *testing.T) {
	r := start(t)
	client, server := r.connect()
	r.Stall()
	r.send(client, "lost")
	r.Cut()
	r.Heal()
	r.wantClosed(client)
	r.wantClosed(server)
	r.connect()
}

func TestRefuseSparesOpenConnections(t *testing.T) {
	r := start(t)
	client, server := r.connect()
	r.Refuse()
	if late, err := net.Dial("tcp", r.Addr()); err == nil {
		defer late.Close()
		r.wantClosed(late)
	}
	r.pass(client, server, "still here")
	if stats := r.Stats(); stats.Refused != 1 || stats.Open != 1 {
		t.Errorf("got %+v", stats)
	}
	r.Heal()
	r.connect()
}

func TestHalfOpenKeepsTheClientInTheDark(t *testing.T) {
	r := start(t)
	client, server := r.connect()
	r.HalfOpen()
	r.wantClosed(server)
	r.send(client, "anyone?")
	r.wantSilence(client)
	r.connect()
}

func TestDelayIsPipelined(t *testing.T) {
	r := start(t)
	client, server := r.connect()
	const delay = 500 * time.Millisecond
	r.Delay(delay)
	// Were the delay paid per read, these 128 reads would outlast patience.
	text := strings.Repeat("x", 8<<20)
	began := time.Now()
	go func() { _, _ = io.WriteString(client, text) }()
	r.receive(server, text)
	if took := time.Since(began); took < delay {
		t.Errorf("arrived after %v", took)
	}
}

func TestDelayHoldsMoreThanAClientKeepsInFlight(t *testing.T) {
	r := start(t)
	client, _ := r.connect()
	r.Delay(time.Hour)
	r.check(client.SetWriteDeadline(time.Now().Add(patience)))
	r.send(client, strings.Repeat("x", 64<<20))
}
