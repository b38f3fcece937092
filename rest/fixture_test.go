package rest

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/runtime"
)

const patience = time.Minute

// oneRecord is a source whose tasks each write a record to "out" and then idle.
type oneRecord struct {
	sent   bool
	phrase string
}

func (s *oneRecord) Declare(c *connect.Config) { c.Password(&s.phrase, "phrase", "A secret.") }

func (*oneRecord) Plan(_ context.Context, _ connect.Env, maxTasks int) ([]map[string]string, error) {
	tasks := make([]map[string]string, maxTasks)
	for i := range tasks {
		tasks[i] = map[string]string{"phrase": "task-s3cret"}
	}
	return tasks, nil
}

func (s *oneRecord) Open(context.Context, connect.Env) (connect.SourceTask, error) { return s, nil }
func (*oneRecord) Settle([]connect.Outcome)                                        {}
func (*oneRecord) Close(context.Context) error                                     { return nil }

func (s *oneRecord) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	if s.sent {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	s.sent = true
	dst[0] = connect.Record{Topic: "out", Value: connect.Text("hi"), Position: connect.Position{Partition: &connect.Partition{
		Key:    connect.Fields{{Name: "p", Value: "only"}},
		Offset: func(connect.Position) connect.Fields { return connect.Fields{{Name: "at", Value: 1}} },
	}}}
	return 1, nil
}

const oneConfig = `{"connector.class":"OneRecord"}`

type props = map[string]string

// node is a running worker, and a client of it.
type node struct {
	t      *testing.T
	url    string
	client *http.Client
	header props

	server   *Server
	worker   *runtime.Worker
	settings *Settings
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startKafka(t *testing.T) string {
	t.Helper()
	kafka, err := standin.StartKafka(standin.KafkaOptions{})
	check(t, err)
	t.Cleanup(kafka.Close)
	return kafka.Addr()
}

// startNode returns once the worker has joined. The first on a broker leads.
func startNode(t *testing.T, broker string, more props) node {
	t.Helper()
	values := props{
		"bootstrap.servers": broker, "listeners": "http://127.0.0.1:0", "heartbeat.interval.ms": "50", "offset.flush.interval.ms": "50",
		"offset.storage.partitions": "1", "status.storage.partitions": "1",
	}
	maps.Copy(values, more)
	n := node{t: t, settings: new(Settings)}
	settings, err := runtime.LoadSettings(values, n.settings.Declare)
	check(t, err)
	n.server, err = Listen(n.settings)
	check(t, err)
	n.url, n.client = n.server.bound[0].String(), n.server.PeerClient()
	n.worker, err = runtime.New(settings, runtime.Options{
		Plugins:       []connect.Plugin{{Class: "test.OneRecordConnector", New: func() connect.Source { return new(oneRecord) }}},
		Log:           slog.New(slog.NewTextHandler(t.Output(), nil)),
		Level:         slog.LevelWarn,
		AdvertisedURL: n.server.AdvertisedURL(), PeerClient: n.server.PeerClient(), Version: "1.0.0", Commit: "abc",
	})
	check(t, err)
	done := make(chan error, 1)
	go func() { done <- n.server.Run(t.Context(), n.worker) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	select {
	case <-n.worker.Ready():
	case <-time.After(patience):
		t.Fatal("the worker did not join")
	}
	return n
}

// with returns a client that sends these headers, and no others.
func (n node) with(header props) node {
	n.header = header
	return n
}

type response struct {
	code   int
	header http.Header
	body   string
}

// try sends "METHOD /path".
func (n node) try(line, body string) (response, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, n.url+path, strings.NewReader(body))
	if err != nil {
		return response{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range n.header {
		request.Header.Set(name, value)
	}
	request.Host = n.header["Host"]
	got, err := n.client.Do(request)
	if err != nil {
		return response{}, err
	}
	defer got.Body.Close()
	text, err := io.ReadAll(got.Body)
	return response{got.StatusCode, got.Header, string(text)}, err
}

// expect checks a reply's code, that it holds each text, and that an error is JSON.
func (n node) expect(line, body string, code int, texts ...string) response {
	n.t.Helper()
	got, err := n.try(line, body)
	check(n.t, err)
	if got.code != code || !holdsAll(got.body, texts) {
		n.t.Fatalf("%s: got %d %.2000s, want %d with %q", line, got.code, got.body, code, texts)
	}
	var failure runtime.Error
	if code >= 400 && (json.Unmarshal([]byte(got.body), &failure) != nil || failure.Code != code || failure.Message == "" ||
		got.header.Get("Content-Type") != "application/json") {
		n.t.Fatalf("%s: the error is not in Connect's JSON: %v", line, got)
	}
	return got
}

// await repeats a GET until its reply holds each text.
func (n node) await(path string, texts ...string) string {
	n.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		got, err := n.try("GET "+path, "")
		if err == nil && holdsAll(got.body, texts) {
			return got.body
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("GET %s: got %s, %v; want %q", path, got.body, err, texts)
		}
	}
}

func holdsAll(body string, texts []string) bool {
	for _, text := range texts {
		if !strings.Contains(body, text) {
			return false
		}
	}
	return true
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func listenLoopback(t *testing.T) (listener net.Listener, port string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return listener, port
}
