//go:build integration

package restapi

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// lettersMatch has both sinks read one record that fails at each stage before the sink.
func lettersMatch(t *testing.T, java, ours *rig.Worker) {
	const kafkas = "org.apache.kafka.connect."
	topic := rig.Name("bad")
	rig.Check(t, kafka.CreateTopic(topic, 2, nil))
	number, object := []byte{0, 0, 0, 1}, []byte(`{"id":"a"}`)
	record := func(key, value, header []byte) *kgo.Record {
		return &kgo.Record{
			Topic: topic, Partition: 1, Key: key, Value: value, Timestamp: time.Now().Add(-time.Hour), Headers: []kgo.RecordHeader{{Key: "h", Value: header}},
		}
	}
	bad := []*kgo.Record{
		record([]byte("x"), object, number), record(number, []byte("{"), number), record(number, object, []byte("x")), record(number, []byte("7"), number),
	}
	rig.Check(t, kafka.Produce(bad...))
	ofJava, ofOurs := newSides(t, java, ours, topic, map[string]string{
		"key.converter": kafkas + "converters.IntegerConverter", "header.converter": kafkas + "converters.IntegerConverter",
		"value.converter": kafkas + "json.JsonConverter", "value.converter.schemas.enable": "false",
		"transforms": "id", "transforms.id.type": kafkas + "transforms.ExtractField$Value", "transforms.id.field": "id",
		"errors.tolerance": "all", "errors.deadletterqueue.topic.replication.factor": "1",
	})
	ofJava.config["errors.deadletterqueue.context.headers.enable"] = "true"
	var letters [2][]*kgo.Record
	for i, s := range []side{ofJava, ofOurs} {
		own := rig.Name("dead")
		s.config["errors.deadletterqueue.topic.name"], s.config["consumer.override.group.id"] = own, own
		s.start(t)
		defer s.stop(t)
		rig.Eventually(t, rig.Patience, func() (err error) {
			if letters[i], err = kafka.Read(own, rig.ReadCommitted); err == nil && len(letters[i]) != len(bad) {
				err = fmt.Errorf("%s has written %d letters", s.config["connector.class"], len(letters[i]))
			}
			return err
		})
	}
	for i := range bad {
		if got, want := describeLetter(letters[1][i]), describeLetter(letters[0][i]); got != want {
			t.Errorf("letter %d\nPenstock: %s\nJava:     %s", i, got, want)
		}
	}
}

func onlyJavaWritesALetterBeforeFailing(t *testing.T, java, ours *rig.Worker) {
	topic := rig.Name("bad")
	rig.Check(t, kafka.CreateTopic(topic, 1, nil))
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: topic, Value: []byte("x")}))
	ofJava, ofOurs := newSides(t, java, ours, topic, map[string]string{
		"value.converter":                   "org.apache.kafka.connect.converters.IntegerConverter",
		"errors.deadletterqueue.topic.name": topic + "-dead", "errors.deadletterqueue.topic.replication.factor": "1",
	})
	for _, s := range []side{ofJava, ofOurs} {
		s.start(t)
		_, err := s.WaitStatus(topic, func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
		rig.Check(t, err)
		letters, err := kafka.WaitRecords(topic+"-dead", 1, rig.ReadCommitted)
		if rig.Check(t, err); len(letters) != 1 || len(letters[0].Headers) > 0 {
			t.Errorf("after %s, want only Java's letter, with no header: %v", s.config["connector.class"], letters)
		}
		s.stop(t)
	}
}

// describeLetter leaves out the words for the exception, which each worker chooses.
func describeLetter(r *kgo.Record) string {
	text := fmt.Sprintf("%d %q %q", r.Timestamp.UnixMilli(), r.Key, r.Value)
	for _, h := range r.Headers {
		if strings.HasPrefix(h.Key, "__connect.errors.exception.") && len(h.Value) > 0 {
			h.Value = []byte("some text")
		}
		text += fmt.Sprintf(" %s=%q", h.Key, h.Value)
	}
	return text
}
