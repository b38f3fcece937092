package cli

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// ask runs a client command on the connector "copy", and checks its exit code and that it says each text.
func (m *move) ask(line string, code int, texts ...string) {
	m.t.Helper()
	var out strings.Builder
	got := execute(m.t.Context(), rootCommand(Options{}), append(strings.Fields(line), "--url", m.api.URL, "copy"), &out, &out)
	for _, text := range texts {
		if !strings.Contains(out.String(), text) {
			m.t.Errorf("%s: the output lacks %q:\n%s", line, text, &out)
		}
	}
	if got != code {
		m.t.Fatalf("%s exited %d, not %d:\n%s", line, got, code, &out)
	}
}

func TestTailShowsForwardedBatches(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.mirror("verify copy", 0)
	m.ask("tail --for 1ns --json", 1, `{"error":"`)
	var out strings.Builder
	notices, errOut := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- execute(t.Context(), rootCommand(Options{}), []string{"tail", "--url", m.api.URL, "copy", "-n", "2"}, &out, errOut)
	}()
	_, err := notices.Read(make([]byte, 4096)) // it is watching
	rig.Check(t, err)
	rig.Check(t, notices.Close())
	rig.Check(t, m.source.Produce(
		&kgo.Record{Topic: "orders", Key: []byte{0xff}, Value: []byte("\x1b[2J\n"), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}},
		&kgo.Record{Topic: "orders", Key: []byte("k")},
	))
	const want = `orders-0@100 key=base64:/w== headers={h=v} value=\x1b[2J\n` + "\norders-0@101 key=k value=null\n"
	if got := <-code; got != 0 || out.String() != want {
		t.Errorf("it exited %d:\n%s", got, &out)
	}
}

func TestDeadLettersAreListedAndReplayed(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, map[string]string{
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead", "value.decoder": "IntegerConverter", "value.converter": "StringConverter",
	})
	_, err := m.target.WaitRecords("dead", 100, rig.ReadCommitted)
	rig.Check(t, err)
	m.ask("dead-letters", 0, "dead-0@0  VALUE_DECODER", "IntegerConverter", "offset 10", "The first 20 in dead")
	m.ask("dead-letters --replay --limit 1", 2)
	m.ask("dead-letters --replay", 1, "0 delivered, 0 filtered, 100 failed again")
	m.ask("dead-letters --limit 5000", 0, "dead-0@199", "100 in dead")
	rig.Check(t, m.api.Expect(200, "PATCH", "/connectors/copy/config", `{"value.decoder":null}`))
	m.ask("dead-letters --replay", 0, "100 delivered")
	m.ask("dead-letters --replay --json", 0, `"delivered": 0`)
	m.ask("dead-letters", 0, "No dead letters")
	if n, err := m.target.Count("orders"); n != 100 {
		t.Errorf("the copy has %d records: %v", n, err)
	}
}

func TestTailSaysThatAConnectorIsNotRunning(t *testing.T) {
	t.Parallel()
	o := startOperated(t, map[string]string{"rest.records.enable": "true"})
	o.write("s.properties", noteSinkFile)
	o.run("apply DIR", 0)
	o.run("stop s", 0)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	notices, errOut := io.Pipe()
	go func() {
		execute(ctx, rootCommand(Options{}), []string{"tail", "--url", o.api.URL, "s"}, io.Discard, errOut)
		errOut.Close()
	}()
	found := false
	for lines := bufio.NewScanner(notices); lines.Scan(); {
		if lines.Text() == "s is STOPPED" {
			found = true
			cancel()
		}
	}
	if !found {
		t.Error("the tail did not say that the connector is stopped")
	}
}
