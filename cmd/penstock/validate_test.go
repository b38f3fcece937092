package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	t.Parallel()
	good := writeFile(t, "good.properties", ordersFile+"key.atribute=k")
	start(t, nil, "validate", good).exits(0, "good.properties: ok", "did you mean key.attribute")

	start(t, nil, "validate", good, "absent.json",
		writeFile(t, "twin.properties", ordersFile),
		writeFile(t, "two.json", `{"name":"b","config":{"connector.class":"PubSubPullSourceConnector","project":"p","topic":"t","tasks.max":"x"}}`),
		writeFile(t, "class.json", `{"name":"c","connector.class":"FileStreamSink"}`),
		writeFile(t, "bare.json", `{}`),
		writeFile(t, "worker.properties", "bootstrap.servers=127.0.0.1:1"),
		writeFile(t, "syntax.json", "{\n'a':1}"),
	).exits(exitFailure, "good.properties: ok", "absent.json", `twin.properties: name: the name "orders" is also used`,
		"two.json: subscription: ", "two.json: tasks.max: ", "class.json: connector.class: Failed to find", "bare.json: connector.class: ", "syntax.json: line 2",
		"goes after --worker", "must be in the plugin.path")

	start(t, nil, "validate", "--worker", writeFile(t, "w.properties", "session.timeout.ms=10s\nlisteners=x"), good).
		exits(exitFailure, `w.properties: Invalid value "10s"`, `w.properties: Invalid value "x"`)
}

func TestValidateAppliesTheDeadlineRuleWithTheWorkersTimeout(t *testing.T) {
	t.Parallel()
	connector, worker := writeFile(t, "c.properties", ordersFile), writeFile(t, "w.properties", "producer.delivery.timeout.ms=290000")
	output := start(t, nil, "validate", "--json", "--worker", worker, connector).exits(exitFailure)
	type problem struct{ Key, Message string }
	var report struct {
		Valid bool
		Files []struct {
			Path     string `json:"file"`
			Problems []problem
		}
	}
	check(t, json.Unmarshal([]byte(output), &report))
	isBreach := func(p problem) bool {
		return p.Key == "cache.expiration.deadline.sec" && strings.Contains(p.Message, "290000")
	}
	if report.Valid || len(report.Files) != 2 || report.Files[1].Path != connector || !slices.ContainsFunc(report.Files[1].Problems, isBreach) {
		t.Errorf("got %s", output)
	}
	start(t, []string{"CONNECT_PRODUCER_DELIVERY_TIMEOUT_MS=289999"}, "validate", "--json", "--worker", worker, connector).exits(0, `"valid": true`)
}

func TestValidateAcceptsAJavaClustersFilesAsTheyAre(t *testing.T) {
	t.Parallel()
	worker := writeFile(t, "w.properties", `bootstrap.servers = 127.0.0.1:1,\
    127.0.0.1:2
group.id = connect-cluster
value.converter=org.apache.kafka.connect.json.JsonConverter
offset.storage.replication.factor=-1
listeners=HTTP://127.0.0.1:8083
rest.port=8083
rest.advertised.host.name=
config.providers=vault
config.providers.vault.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.vault.param.allowlist.pattern=^LOGIN_.*
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
    username="$ConnectionString" password="${vault:LOGIN_PASSWORD}";
ssl.endpoint.identification.algorithm=HTTPS
producer.security.protocol=SASL_SSL
producer.sasl.mechanism=SCRAM-SHA-512
producer.sasl.jaas.config= org.apache.kafka.common.security.scram.ScramLoginModule  required username='a' password='b' serviceName=kafka ;
producer.ssl.endpoint.identification.algorithm=
consumer.security.protocol=SSL
admin.security.protocol=PLAINTEXT
admin.ssl.keystore.type=PEM`)
	google := writeFile(t, "google.json", `{"name":"g","config":{
		"connector.class":"CloudPubSubSourceConnector", "tasks.max":10, "cps.project":"p", "cps.subscription":"s", "kafka.topic":"t",
		"kafka.record.headers":true, "key.converter":" org.apache.kafka.connect.storage.StringConverter",
		"cps.topic":"t", "metadata.publish":false, "value.converter.class":"x", "producer.override.max.poll.records":3,
		"transforms":"wrap, stamp",
		"transforms.wrap.type":"org.apache.kafka.connect.transforms.HoistField$Value", "transforms.wrap.field":"body",
		"transforms.stamp.type":"org.apache.kafka.connect.transforms.InsertField$Value", "transforms.stamp.timestamp.field":"at"}}`)
	mirror := writeFile(t, "mirror.properties", `name=m
connector.class=org.apache.kafka.connect.mirror.MirrorSourceConnector
source.cluster.bootstrap.servers=127.0.0.1:3
target.cluster.bootstrap.servers=127.0.0.1:1
topics=(?!tmp).*, orders
topics.exclude=.*[\\-\\.]internal,__.*
offset-syncs.topic.location=target
refresh.groups.enabled=true
replication.factor=-1
replication.policy.separator=`)
	output := start(t, []string{"LOGIN_PASSWORD=hunter2"}, "validate", "--worker", worker, google, mirror).exits(0,
		`"cps.topic"`, `"metadata.publish"`, "value.converter.class", "producer.override.max.poll.records", "changes the bytes that are mirrored")
	if strings.Contains(output, "hunter2") || strings.Contains(output, "placeholder") {
		t.Errorf("want the password resolved and not shown: %s", output)
	}
}

func TestValidateReadsAFileAsWhatItIsOrRefusesIt(t *testing.T) {
	t.Parallel()
	const connector = "name: orders\nconfig:\n  connector.class: PubSubPullSourceConnector\n  project: p\n  subscription: s\n  topic: t\n  tasks.max: "
	start(t, nil, "validate", writeFile(t, "c.yaml", connector+`"2" # two`)).exits(0, "c.yaml: ok")
	start(t, nil, "validate", writeFile(t, "c.yaml", connector+"none")).exits(exitFailure, "c.yaml: tasks.max: ")
	start(t, nil, "validate", writeFile(t, "c.conf", connector+"2")).exits(exitFailure, "line 2: this is nested YAML")
	start(t, nil, "validate", "--worker", writeFile(t, "w.yaml", `session.timeout.ms: "9000"`)).exits(0, "w.yaml: ok")
	for content, want := range map[string]string{
		"services:\n  connect:\n    image: x": "nested YAML",
		"CONNECT_GROUP_ID=g":                  "not a worker's file",
		"export group.id=g":                   "not a worker's file",
		"key,value\ngroup.id,g":               "not a worker's file",
		"Group notes\ngroup one is late":      "not a worker's file",
		ordersFile:                            "it is a connector's file",
	} {
		start(t, nil, "validate", "--worker", writeFile(t, "w", content)).exits(exitFailure, want)
	}
}
