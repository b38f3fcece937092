//go:build integration

package limits

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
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

func TestLargeBodiesAtOnce(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	body := bodyStart + `"` + strings.Repeat("x", 100<<10) + `"}`
	codes := make(chan int, 200)
	var conns []net.Conn
	for range cap(codes) {
		conn := open(t, w, fmt.Sprintf("%sContent-Length: %d\r\n\r\n", head, len(body)))
		conns = append(conns, conn)
		go func() {
			code := 0
			_, _ = io.WriteString(conn, body[:len(body)-1]) // a failure shows as a missing reply
			if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
				code = reply.StatusCode
				reply.Body.Close()
			}
			codes <- code
		}()
	}
	// A refusal is sent once the body is in, so give the waiting ones time to lose their turn.
	time.Sleep(6 * time.Second)
	for _, conn := range conns {
		_, _ = io.WriteString(conn, "}")
	}
	counts := map[int]int{}
	for range cap(codes) {
		counts[<-codes]++
	}
	if counts[http.StatusOK] < 2 || counts[http.StatusTooManyRequests] == 0 || len(counts) != 2 {
		t.Errorf("replies by code: %v; want two or more served and the rest told to try again", counts)
	}
}

func TestSlowAndIdleClients(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	w := startWorker(t, settings{"rest.client.timeout.ms": fmt.Sprint(timeout.Milliseconds())})
	idle, slowHead := open(t, w, ""), open(t, w, head)
	slowBody, inTime := open(t, w, head+"Content-Length: 100\r\n\r\n{"), open(t, w, "GET / HTTP/1.1\r\nHost: %s\r\n")
	time.Sleep(timeout * 3 / 5)
	_, err := io.WriteString(inTime, "\r\n")
	rig.Check(t, err)
	wantCode(t, inTime, http.StatusOK)
	wantCode(t, slowBody, http.StatusRequestTimeout)
	for _, conn := range []net.Conn{idle, slowHead} {
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("the worker did not hang up: %v", err)
		}
	}
}

func TestConnections(t *testing.T) {
	t.Parallel()
	w := startWorker(t, settings{"rest.client.timeout.ms": "600000"})
	const get = "GET / HTTP/1.1\r\nHost: %s\r\n\r\n"
	var held []net.Conn
	hold := func(n int) {
		for len(held) < n {
			held = append(held, open(t, w, ""))
		}
	}
	hold(1020)
	wantCode(t, open(t, w, get), http.StatusOK)
	hold(3000)
	waiting := open(t, w, get)
	rig.Check(t, waiting.SetReadDeadline(time.Now().Add(time.Second)))
	if n, _ := waiting.Read(make([]byte, 1)); n > 0 {
		t.Fatal("connection 3001 was served at once")
	}
	for _, conn := range held {
		conn.Close()
	}
	rig.Check(t, waiting.SetReadDeadline(time.Now().Add(rig.Patience)))
	wantCode(t, waiting, http.StatusOK)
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
