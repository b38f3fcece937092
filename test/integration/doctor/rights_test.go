//go:build integration

package doctor

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	loginListener = "LOGIN"
	loginModule   = "org.apache.kafka.common.security.plain.PlainLoginModule required"
)

// withLogin has ACLs for the user app. Clients of the plaintext listener may do anything.
func withLogin() rig.KafkaOptions {
	return rig.KafkaOptions{Listeners: []rig.Listener{{Name: loginListener, Protocol: "SASL_PLAINTEXT"}}, Properties: map[string]string{
		"authorizer.class.name":                      "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                "User:ANONYMOUS",
		"sasl.enabled.mechanisms":                    "PLAIN",
		"listener.name.login.plain.sasl.jaas.config": loginModule + ` user_app="app-secret";`,
	}}
}

func missingRights(t *testing.T, kafka *rig.Kafka) {
	rig.Check(t, kafka.CreateTopic("source", 1, nil))
	rig.Check(t, kafka.CreateTopic("copy.source", 1, nil))
	rig.Check(t, kafka.CreateTopic("dead", 1, nil))
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: "source", Value: []byte("hello")}))
	_, err := kafka.Admin.CreateACLs(t.Context(),
		kadm.NewACLs().Allow("User:app").Topics("*").Groups("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	rig.Check(t, err)
	login := func(prefix string, settings map[string]string) map[string]string {
		settings = maps.Clone(settings)
		settings[prefix+"bootstrap.servers"] = kafka.ListenerBootstrap(loginListener)
		settings[prefix+"security.protocol"], settings[prefix+"sasl.mechanism"] = "SASL_PLAINTEXT", "PLAIN"
		settings[prefix+"sasl.jaas.config"] = loginModule + ` username="app" password="app-secret";`
		return settings
	}

	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.Bootstrap(), Group: "rights"})
	rig.Check(t, worker.CreateConnector("copy", login("producer.override.", map[string]string{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": kafka.Bootstrap(),
		"topics": "source", "topic.format": "copy.${topic}",
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead",
	})))
	_, err = worker.WaitStatus("copy", func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
	rig.Check(t, err)

	examine(t, worker.Properties, 1, "FAIL  task copy-0: FAILED .*copy.source.*grant Write", `FAIL  connector copy: .*grant Write on topic "dead"`)
	examine(t, login("", worker.Properties), 1, `FAIL  topic rights-offsets: .*grant Write on topic "rights-offsets"`)
}
