//go:build integration

package security_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// under repeats settings under each prefix.
func under(settings props, prefixes ...string) props {
	all := props{}
	for _, prefix := range prefixes {
		for key, value := range settings {
			all[prefix+key] = value
		}
	}
	return all
}

func TestWorkerAndConnectorOverSASLSSL(t *testing.T) {
	t.Parallel()
	in, out := rig.Name("in"), rig.Name("out")
	rig.Check(t, broker.CreateTopic(in, 1, nil))
	rig.Check(t, broker.Produce(&kgo.Record{Topic: in, Value: []byte("hello")}))
	worker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap:  broker.ListenerBootstrap("LOGIN"),
		Properties: under(on("LOGIN", "SASL_SSL", trusting("trust.jks"), user("SCRAM-SHA-512", password)), "", "producer."),
	})
	config := under(on("LOGIN", "SASL_SSL", trusting("trust.p12"), user("PLAIN", password)), "source.cluster.")
	maps.Copy(config, props{"connector.class": "KafkaSourceConnector", "topics": in, "topic.format": out, "starting.offsets": "earliest"})
	rig.Check(t, worker.CreateConnector("copy", config))
	rig.Check(t, worker.WaitState("copy", "RUNNING", 1))
	records, err := broker.WaitRecords(out, 1, rig.ReadCommitted)
	if rig.Check(t, err); string(records[0].Value) != "hello" {
		t.Errorf("copied %q", records[0].Value)
	}
	if strings.Contains(worker.Log(), password) {
		t.Error("the log holds the password")
	}
}

func TestWorkerExitsOnAWrongPassword(t *testing.T) {
	t.Parallel()
	worker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap:  broker.ListenerBootstrap("LOGIN"),
		Properties: on("LOGIN", "SASL_SSL", trusting("trust.jks"), user("SCRAM-SHA-512", "wrong-s3cret")),
		NoWait:     true,
	})
	code, err := worker.WaitExit()
	rig.Check(t, err)
	if log := worker.Log(); code == 0 || strings.Count(log, "refused the SCRAM-SHA-512 login") != 1 || strings.Contains(log, "s3cret") {
		t.Errorf("exit code %d; the log should give the cause once, and no secret", code)
	}
}
