package cli

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/rig"
)

// operated is a cluster on a stand-in, with a sink that only its workers have.
type operated struct {
	t     *testing.T
	kafka *rig.Kafka
	api   rig.REST
	dir   string

	mu        sync.Mutex
	delivered []string
	// verified has the note and phrase of each config that got the sink's network check.
	verified []string
}

func startOperated(t *testing.T, more map[string]string) *operated {
	t.Helper()
	o := &operated{t: t, dir: t.TempDir()}
	o.kafka, _ = startStandIn(t)
	rig.Check(t, o.kafka.CreateTopic("orders", 2, nil))
	o.api = o.startWorker(more)
	return o
}

func (o *operated) startWorker(more map[string]string) rig.REST {
	t, api := o.t, new(rest.Settings)
	values := map[string]string{
		"bootstrap.servers": o.kafka.Bootstrap(), "listeners": "http://127.0.0.1:0", "heartbeat.interval.ms": "50",
		"offset.flush.interval.ms": "50", "offset.storage.partitions": "1", "status.storage.partitions": "1",
		"key.converter": "StringConverter", "value.converter": "ByteArrayConverter", "consumer.heartbeat.interval.ms": "50",
	}
	maps.Copy(values, more)
	settings, err := runtime.LoadSettings(values, api.Declare)
	rig.Check(t, err)
	server, err := rest.Listen(api)
	rig.Check(t, err)
	options := Options{Plugins: []connect.Plugin{{Class: "test.NoteSink", NewSink: func() connect.Sink { return noteSink{o} }}}}.forWorker(build{})
	options.AdvertisedURL, options.PeerClient = server.AdvertisedURL(), server.PeerClient()
	options.Log, options.Level = slog.New(slog.NewTextHandler(t.Output(), nil)), slog.LevelError
	worker, err := runtime.New(settings, options)
	rig.Check(t, err)
	done := make(chan error, 1)
	go func() { done <- server.Run(t.Context(), worker) }()
	t.Cleanup(func() { rig.Check(t, <-done) })
	own := rig.REST{URL: server.AdvertisedURL()}
	rig.Eventually(t, rig.Patience, own.Healthy)
	return own
}

// noteSink notes each value, and refuses "bad". Only its declaration says that "phrase" is a secret.
type noteSink struct{ into *operated }

func (s noteSink) Declare(c *connect.Config) {
	var phrase, note string
	c.Password(&phrase, "phrase", "A secret.")
	c.String(&note, "note", "Any text.")
	c.Verify(func(context.Context) error {
		s.into.mu.Lock()
		defer s.into.mu.Unlock()
		s.into.verified = append(s.into.verified, note+" "+phrase)
		return nil
	})
}

func (s noteSink) Open(context.Context, connect.Env) (connect.SinkTask, error) { return s, nil }
func (noteSink) Close(context.Context) error                                   { return nil }

func (s noteSink) Put(_ context.Context, records []connect.SinkRecord, done func()) error {
	defer done()
	s.into.mu.Lock()
	defer s.into.mu.Unlock()
	for i := range records {
		value := records[i].Value.Raw
		if string(value) == "bad" {
			records[i].Result, records[i].Err = connect.Refused, errors.New("it is bad")
			return nil
		}
		records[i].Result, s.into.delivered = connect.Written, append(s.into.delivered, string(value))
	}
	return nil
}

func (o *operated) awaitDelivered(want ...string) {
	o.t.Helper()
	rig.Eventually(o.t, rig.Patience, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		if !slices.Equal(o.delivered, want) {
			return errors.New("the sink has " + strings.Join(o.delivered, " "))
		}
		return nil
	})
}

const noteSinkFile = "connector.class=NoteSink\ntopics=orders\n"

func (o *operated) write(name, text string) string { return writeIn(o.t, o.dir, name, text) }

func writeIn(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// run runs a command on the worker, with DIR for the folder.
func (o *operated) run(line string, code int, texts ...string) string {
	o.t.Helper()
	return runLine(o.t.Context(), o.t, strings.ReplaceAll(line, "DIR", o.dir)+" --url "+o.api.URL, code, texts...)
}

func (o *operated) runJSON(line string, code int, result any) {
	o.t.Helper()
	rig.Check(o.t, json.Unmarshal([]byte(o.run(line+" --json", code)), result))
}

// runLine checks a command's exit code, that it says each text, and that it shows no secret.
func runLine(ctx context.Context, t *testing.T, line string, code int, texts ...string) (stdout string) {
	t.Helper()
	var out, errs strings.Builder
	root := rootCommand(Options{})
	root.SetIn(strings.NewReader(""))
	got := execute(ctx, root, strings.Fields(line), &out, &errs)
	output := out.String() + errs.String()
	if t.Logf("%s\n%s", line, output); got != code {
		t.Fatalf("it exited %d, not %d", got, code)
	}
	if strings.Contains(output, "s3cret") {
		t.Fatal("the output shows a secret")
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Fatalf("the output lacks %q", text)
		}
	}
	return out.String()
}

func (o *operated) expectNames(want ...string) {
	o.t.Helper()
	var names []string
	if rig.Check(o.t, o.api.Get("/connectors", &names)); !slices.Equal(names, want) {
		o.t.Fatalf("the cluster has %q, not %q", names, want)
	}
}
