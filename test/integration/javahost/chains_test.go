//go:build integration

package javahost

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	appendClass = "steps.Steps$Append"
	textClass   = "org.apache.kafka.connect.storage.StringConverter"
)

func settings(lines ...string) map[string]string {
	config := map[string]string{}
	for _, line := range lines {
		for pair := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(pair, "=")
			config[key] = value
		}
	}
	return config
}

func wantValues(t *testing.T, kafka *rig.Kafka, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, r := range must(kafka.WaitRecords(topic, len(want), rig.ReadCommitted))(t) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("topic %s has %q, want %q", topic, got, want)
	}
}

func TestJavaAndGoPluginsMix(t *testing.T) {
	t.Parallel()
	kafka := rig.NewKafka(t, rig.KafkaOptions{})
	worker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.Bootstrap(), Group: "mix", Plugins: []rig.Plugin{rig.FileConnectors, rig.SourcePlugin("testdata/steps")},
		Properties: settings("config.providers=vault config.providers.vault.class=steps.Steps$Vault config.providers.vault.param.salt=s3cret",
			"offset.flush.interval.ms=300 key.converter="+textClass, "value.converter="+textClass),
	})
	var plugins []struct{ Class, Type, Version string }
	rig.Check(t, worker.Get("/connector-plugins?connectorsOnly=false", &plugins))
	for _, want := range []string{"FileStreamSinkConnector sink " + rig.PluginKafkaVersion, appendClass + " transformation", "StartsWithA predicate", "Backwards converter"} {
		if !strings.Contains(fmt.Sprint(plugins), want) {
			t.Errorf("%q is not among %v", want, plugins)
		}
	}
	if children := must(worker.Children())(t); len(children) > 0 {
		t.Errorf("a JVM runs before any plugin is used: %v", children)
	}

	input := filepath.Join(t.TempDir(), "in")
	rig.Check(t, os.WriteFile(input, []byte("a1\ndrop\nbad\nb2\n"), 0o644))
	source := "connector.class=FileStreamSource file=" + input + " errors.tolerance=all transforms.j.text=! transforms.j.type=" + appendClass

	t.Run("a Java source with both kinds of transform", func(t *testing.T) {
		rig.Check(t, worker.CreateConnector("both", settings(source, "topic=both transforms=j,k,go transforms.j.pin=${vault:db:pin}",
			"transforms.k.text=? transforms.k.type="+appendClass,
			"transforms.go.type=org.apache.kafka.connect.transforms.HoistField$Value transforms.go.field=line",
			"value.converter=JsonConverter value.converter.schemas.enable=false")))
		wantValues(t, kafka, "both", `{"line":"a1!?"}`, `{"line":"b2!?"}`)
		offset := must(kafka.WaitRecords("mix-offsets", 1, rig.ReadCommitted))(t)[0]
		if got, want := string(offset.Key)+string(offset.Value), `["both",{"filename":"`+input+`"}]{"position":15}`; got != want {
			t.Errorf("the stored offset is %s, want %s", got, want)
		}
		log := worker.Log()
		for _, r := range must(kafka.Read("mix-configs", rig.ReadCommitted))(t) {
			log += string(r.Value)
		}
		if strings.Contains(log, "s3cret") || !strings.Contains(log, "Append has the pin [hidden]") {
			t.Error("the secret is in the log or the config topic, or the plugin's line is not logged")
		}
	})

	t.Run("a Java predicate and converter, there and back", func(t *testing.T) {
		const converter = "value.converter=steps.Steps$Backwards"
		rig.Check(t, worker.CreateConnector("there", settings(source, converter,
			"topic=there transforms=j transforms.j.predicate=p predicates=p predicates.p.type=steps.Steps$StartsWithA")))
		wantValues(t, kafka, "there", "!1a", "pord", "dab", "2b")
		output := filepath.Join(t.TempDir(), "out")
		rig.Check(t, worker.CreateConnector("back", settings(converter, "connector.class=FileStreamSink topics=there file="+output,
			"transforms=j transforms.j.text=. errors.tolerance=all transforms.j.type="+appendClass,
			"errors.deadletterqueue.topic.name=letters errors.deadletterqueue.topic.replication.factor=1")))
		wantValues(t, kafka, "letters", "dab")
		rig.Eventually(t, rig.Patience, func() error {
			if got, _ := os.ReadFile(output); string(got) != "a1!.\nb2.\n" {
				return fmt.Errorf("the file has %q", got)
			}
			return nil
		})
	})

	t.Run("a Java sink that retries, reports records and has a metric", func(t *testing.T) {
		rig.Check(t, worker.CreateConnector("picky", settings("connector.class=Picky topics=there value.converter=steps.Steps$Backwards",
			"errors.tolerance=all errors.deadletterqueue.topic.name=reported errors.deadletterqueue.topic.replication.factor=1")))
		wantValues(t, kafka, "reported", "dab", "2b")
		rig.Eventually(t, rig.Patience, func() error {
			const want = `penstock_java_plugin_metric{connector="picky",name="answer",task="0"} 42`
			if scrape, err := worker.Do(http.MethodGet, "/metrics", nil); err != nil || !strings.Contains(scrape.String(), want) {
				return errors.Join(err, errors.New("the metrics lack "+want))
			}
			return nil
		})
	})

	t.Run("a Go source with a Java transform", func(t *testing.T) {
		rig.Check(t, kafka.CreateTopic("plain", 1, nil))
		rig.Check(t, kafka.Produce(&kgo.Record{Topic: "plain", Value: []byte("x")}))
		rig.Check(t, worker.CreateConnector("go", settings("connector.class=KafkaSourceConnector topics=plain topic.format=copy-${topic} source.cluster.bootstrap.servers="+kafka.Bootstrap(),
			"value.decoder="+textClass, "value.converter="+textClass, "transforms=j transforms.j.text=! transforms.j.type="+appendClass)))
		wantValues(t, kafka, "copy-plain", "x!")
	})

	t.Run("a transform that cannot start fails the task, and drops nothing", func(t *testing.T) {
		rig.Check(t, worker.CreateConnector("refused", settings(source,
			"topic=refused transforms=j transforms.j.text=refused errors.deadletterqueue.topic.name=unused errors.deadletterqueue.topic.replication.factor=1")))
		must(worker.WaitStatus("refused", func(s rig.Status) bool {
			return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" && strings.Contains(s.Tasks[0].Trace, "this text is refused")
		}))(t)
	})

	t.Run("the plugins' own checks and secrets", func(t *testing.T) {
		config := settings(source, "name=checked topic=checked transforms=j transforms.j.pin=4711-4711")
		wrong := maps.Clone(config)
		wrong["transforms.j.times"], wrong["batch.size"] = "0", "many"
		answer := must(worker.Do(http.MethodPut, "/connectors/checked/config", wrong))(t).String()
		if !strings.HasPrefix(answer, "400") || !strings.Contains(answer, "transforms.j.times") || !strings.Contains(answer, "batch.size") {
			t.Errorf("got %s", answer)
		}
		answer = must(worker.Do(http.MethodPut, "/connector-plugins/FileStreamSource/config/validate", config))(t).String()
		if !strings.Contains(answer, `"error_count":0`) || !strings.Contains(answer, "What to append.") || strings.Contains(answer, "4711") {
			t.Errorf("got %s", answer)
		}
		// file has a default, and so is first only by its ConfigDef's importance.
		answer = must(worker.Do(http.MethodPut, "/connector-plugins/FileStreamSource/config/validate?offline=true", wrong))(t).String()
		if !strings.Contains(answer, `"error_count":0`) || !strings.Contains(answer, `"name":"file","type":"STRING","required":false,"default_value":null,"importance":"HIGH"`) {
			t.Errorf("offline, got %s", answer)
		}
	})
}
