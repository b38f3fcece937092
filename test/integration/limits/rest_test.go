//go:build integration

package limits

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	validate  = "/connector-plugins/KafkaSourceConnector/config/validate"
	bodyStart = `{"connector.class":"KafkaSourceConnector","pad":`
	head      = "PUT " + validate + " HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n"
)

func wantReply(t *testing.T, w *rig.Worker, method, path string, body any, code int, text string) {
	t.Helper()
	reply, err := w.Do(method, path, body)
	if err != nil || reply.Code != code || !strings.Contains(string(reply.Body), text) {
		t.Errorf("want %d with %q, got %.300v, %v", code, text, reply, err)
	}
}

// open connects and sends the start of a request.
func open(t *testing.T, w *rig.Worker, format string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", w.Addr)
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = io.WriteString(conn, strings.Replace(format, "%s", w.Addr, 1))
	rig.Check(t, err)
	return conn
}

// pour sends a piece over and over, 1 GiB in all unless the worker hangs up.
func pour(conn net.Conn, piece string) {
	for range 1 << 30 / len(piece) {
		if _, err := io.WriteString(conn, piece); err != nil {
			return
		}
	}
}

func wantCode(t *testing.T, conn net.Conn, code int) {
	t.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Check(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != code {
		t.Errorf("got %s, want %d", reply.Status, code)
	}
}

func TestRequestSizes(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	megabyte := strings.Repeat("x", mebibyte)

	wantReply(t, w, http.MethodPut, validate, bodyStart+`"`+strings.Repeat("x", 4*mebibyte-len(bodyStart)-3)+`"}`, http.StatusOK, "error_count")
	declared := open(t, w, head+"Content-Length: 1073741824\r\n\r\n")
	wantCode(t, declared, http.StatusRequestEntityTooLarge)
	chunked := open(t, w, head+"Transfer-Encoding: chunked\r\n\r\n")
	go pour(chunked, "100000\r\n"+megabyte+"\r\n")
	wantCode(t, chunked, http.StatusRequestEntityTooLarge)

	const get = "GET / HTTP/1.1\r\nHost: %s\r\nPad: "
	wantCode(t, open(t, w, get+megabyte[:63<<10]+"\r\n\r\n"), http.StatusOK)
	endless := open(t, w, get)
	go pour(endless, megabyte)
	wantCode(t, endless, http.StatusRequestHeaderFieldsTooLarge)

	// Within the limits the JSON is decoded, and only then found not to be flat.
	nested := func(depth int) string {
		return bodyStart + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	wantReply(t, w, http.MethodPut, validate, nested(32), http.StatusBadRequest, "settings are flat")
	wantReply(t, w, http.MethodPut, validate, nested(2_000_000), http.StatusBadRequest, "limit of 32 levels")
	items := func(n int) string { return bodyStart + "[" + strings.Repeat("0,", n) + "0]}" }
	wantReply(t, w, http.MethodPut, validate, items(249_900), http.StatusBadRequest, "settings are flat")
	wantReply(t, w, http.MethodPut, validate, items(2_000_000), http.StatusBadRequest, "limit of 250000 items")
}

// awaitCode sends a reply's status code to codes, or 0 if none comes.
func awaitCode(conn net.Conn, codes chan<- int) {
	code := 0
	if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
		code = reply.StatusCode
		reply.Body.Close()
	}
	codes <- code
}

func wantCodes(t *testing.T, codes <-chan int, count, want int) {
	t.Helper()
	for i := range count {
		if code := <-codes; code != want {
			t.Fatalf("reply %d of %d has the code %d, want %d", i+1, count, code, want)
		}
	}
}

func TestLargeBodiesAtOnce(t *testing.T) {
	t.Parallel()
	const clients, limit, large = 200, 2, 64 << 10
	w := startWorker(t, settings{"rest.client.timeout.ms": "600000"})
	// With this much of a body still to come, Go's server sends a refusal without waiting for it.
	body := bodyStart + `"` + strings.Repeat("x", mebibyte) + `"}`
	codes := make(chan int, clients)
	var conns []net.Conn
	for range clients {
		conn := open(t, w, fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, len(body), body[:large]))
		conns = append(conns, conn)
		go awaitCode(conn, codes)
	}
	wantCodes(t, codes, clients-limit, http.StatusTooManyRequests)
	for _, conn := range conns {
		_, _ = io.WriteString(conn, body[large:]) // those that were refused are closed
	}
	wantCodes(t, codes, limit, http.StatusOK)
}

func TestSlowAndIdleClients(t *testing.T) {
	t.Parallel()
	const timeout, defaultTimeout = 5 * time.Second, 30 * time.Second
	w := startWorker(t, settings{"rest.client.timeout.ms": fmt.Sprint(timeout.Milliseconds())})
	var stalled sync.WaitGroup
	defer stalled.Wait()
	for _, c := range []struct{ name, sent, want string }{
		{"an idle client", "", ""},
		{"a slow head", head, ""},
		{"a slow body", head + "Content-Length: 100\r\n\r\n{", "HTTP/1.1 408 "},
	} {
		start := time.Now()
		conn := open(t, w, c.sent)
		// A worker that ignores the setting must not pass by its default.
		rig.Check(t, conn.SetReadDeadline(start.Add(defaultTimeout-time.Second)))
		stalled.Go(func() {
			reply, err := io.ReadAll(conn)
			if took := time.Since(start); err != nil || took < timeout || !strings.HasPrefix(string(reply), c.want) {
				t.Errorf("%s got %q after %v (%v); want %q and a disconnect after %v", c.name, reply, took, err, c.want, timeout)
			}
		})
	}
	inTime := open(t, w, "GET / HTTP/1.1\r\nHost: %s\r\n")
	rig.Check(t, w.Healthy()) // is served while the others stall
	_, err := io.WriteString(inTime, "\r\n")
	rig.Check(t, err)
	wantCode(t, inTime, http.StatusOK)
}

func TestConnections(t *testing.T) {
	t.Parallel()
	const clients, limit = 3000, 1024
	const get = "GET / HTTP/1.1\r\nHost: %s\r\n\r\n"
	w := startWorker(t, settings{"rest.client.timeout.ms": "600000"})
	conns := make([]net.Conn, clients)
	served, later := conns[:limit-3], conns[limit-3:] // the rig's own client may hold a few
	for i := range served {
		served[i] = open(t, w, get)
		wantCode(t, served[i], http.StatusOK)
	}
	codes := make(chan int, len(later))
	holding, release := context.WithCancel(t.Context())
	defer release()
	for i := range later {
		later[i] = open(t, w, get)
		go func() {
			awaitCode(later[i], codes)
			<-holding.Done()
			later[i].Close()
		}()
	}
	// While it answers a thousand newer requests, a worker with no limit would answer those too.
	for _, conn := range served {
		_, err := fmt.Fprintf(conn, get, w.Addr)
		rig.Check(t, err)
		wantCode(t, conn, http.StatusOK)
	}
	if total := len(served) + len(codes); total > limit {
		t.Fatalf("%d connections were served at once", total)
	}
	release()
	for _, conn := range served {
		conn.Close()
	}
	wantCodes(t, codes, len(later), http.StatusOK)
}

// A thousand open Pub/Sub streams keep a core busy, so this test runs alone.
func TestNameAndTasks(t *testing.T) {
	w := startWorker(t, nil)
	sub := subscribe(t, newTopic(t, nil))
	create := func(name, tasks string) map[string]any {
		return map[string]any{"name": name, "config": sub.config(settings{"tasks.max": tasks})}
	}
	wantReply(t, w, http.MethodPost, "/connectors", create(strings.Repeat("n", mebibyte), "1"), http.StatusBadRequest, "at most 1024")
	wantReply(t, w, http.MethodPost, "/connectors", create("many", "1000000000"), http.StatusBadRequest, "tasks.max")

	longest := strings.Repeat("n", 1024)
	wantReply(t, w, http.MethodPost, "/connectors", create(longest, "1000"), http.StatusCreated, longest)
	rig.Eventually(t, rig.Patience, func() error {
		if streams := sub.Stats(rig.Project, sub.name).Streams; streams < 1000 {
			return fmt.Errorf("%d tasks pull", streams)
		}
		return nil
	})
	rig.Check(t, w.WaitState(longest, "RUNNING", 1000))
	sub.send(t, []byte("hello"), nil)
	waitCount(t, sub.name, 1)
}
