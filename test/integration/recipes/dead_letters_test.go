//go:build integration

package recipes

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// A source and a sink share one dead-letter topic. Each meets a record that is not
// JSON, which an operator finds and replays with the command line.
func TestAFailedRecordIsFoundMendedAndReplayedOnce(t *testing.T) {
	t.Parallel()
	w := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.Bootstrap(), Env: []string{emulator.Env()}, Properties: settings{"rest.records.enable": "true", "session.timeout.ms": "6000"},
	})
	in, out, dead := rig.Name("in"), rig.Name("out"), rig.Name("dead")
	for _, topic := range []string{in, out} {
		rig.Check(t, kafka.CreateTopic(topic, 8, nil))
		rig.Check(t, emulator.CreateTopic(topic))
		rig.Check(t, emulator.CreateSubscription(topic, topic))
	}
	rig.Check(t, w.CreateConnector("source", settings{
		"connector.class": "PubSubPullSourceConnector", "project": rig.Project, "subscription": in, "topic": in, "key.attribute": "id",
		"value.decoder": "JsonConverter", "value.decoder.schemas.enable": "false", "value.converter": "StringConverter",
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": dead,
	}))
	rig.Check(t, w.CreateConnector("sink", settings{
		"connector.class": "PubSubSinkConnector", "project": rig.Project, "pubsub.topic": out, "topics": out,
		"value.converter": "JsonConverter", "value.converter.schemas.enable": "false",
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": dead,
	}))
	_, err := emulator.Publish(in,
		&rig.Message{Data: []byte("1"), Attributes: settings{"id": "k7"}}, &rig.Message{Data: []byte("<source>"), Attributes: settings{"id": "k7"}})
	rig.Check(t, err)
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: out, Key: []byte("k7"), Value: []byte("<sink>")}))
	_, err = kafka.WaitRecords(dead, 2, rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, emulator.WaitEmpty(in))
	rig.Eventually(t, rig.Patience, func() error {
		offsets, err := kafka.GroupOffsets("connect-sink", out)
		for _, offset := range offsets {
			if offset == 1 {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("the sink is at %v", offsets), err)
	})

	letters := func(line string, code int, texts ...string) {
		t.Helper()
		got, err := rig.RunPenstock(append([]string{"dead-letters", "--url", w.URL}, strings.Fields(line)...)...)
		rig.Check(t, err)
		for _, text := range texts {
			if got.Code != code || !strings.Contains(got.Stdout, text) {
				t.Fatalf("dead-letters %s: want exit code %d and %q, got %v", line, code, text, got)
			}
		}
	}
	for name, mend := range (settings{"source": `{"value.decoder":null}`, "sink": `{"value.converter":"StringConverter"}`}) {
		letters(name, 0, "<"+name+">", "JSON", "1 in "+dead)
		letters(name+" --replay", 1, "0 delivered, 0 filtered, 1 failed")
		rig.Check(t, w.Expect(200, "PATCH", "/connectors/"+name+"/config", mend))
		letters(name+" --replay", 0, "1 delivered")
		letters(name+" --replay", 0, "0 delivered")
	}
	w.Kill()
	rig.Check(t, w.Restart())
	for _, name := range []string{"source", "sink"} {
		letters(name+" --replay", 0, "0 delivered")
		letters(name, 0, "No dead letters")
	}

	written, err := kafka.Read(in, rig.ReadCommitted)
	rig.Check(t, err)
	if len(written) != 2 {
		t.Fatalf("the source wrote %d records", len(written))
	}
	if good, replayed := written[0], written[1]; string(replayed.Value) != "<source>" || string(replayed.Key) != "k7" ||
		replayed.Partition != good.Partition || len(replayed.Headers) != len(good.Headers) {
		t.Errorf("the source wrote %+v, and then %+v", good, replayed)
	}
	published, err := emulator.Unacked(out)
	rig.Check(t, err)
	if len(published) != 1 || string(published[0].Data) != "<sink>" || strings.Contains(fmt.Sprint(published[0].Attributes), "__connect") {
		t.Errorf("the sink published %v", published)
	}
	if n, err := kafka.Count(out); n != 1 {
		t.Errorf("the sink's topic has %d records: %v", n, err)
	}
}
