package runtime_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
	"github.com/penstock-connect/penstock/test/counter"
)

// examine returns the doctor's findings, a line each. settings are key=value.
func examine(t *testing.T, servers string, settings ...string) string {
	values := map[string]string{"bootstrap.servers": servers}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	var lines strings.Builder
	w := must(runtime.New(must(runtime.LoadSettings(values)), runtime.Options{Plugins: []connect.Plugin{counter.Plugin()}}))
	w.Doctor(t.Context(), patience, func(f runtime.Finding) { fmt.Fprintf(&lines, "%s %s: %s\n", f.Verdict, f.Subject, f.Detail) })
	if strings.Contains(lines.String(), "hunter2") {
		t.Errorf("a secret shows:\n%s", &lines)
	}
	return lines.String()
}

// wantLine checks the finding that starts with a verdict and a subject.
func wantLine(t *testing.T, findings, start string, parts ...string) {
	t.Helper()
	for line := range strings.Lines(findings) {
		if strings.HasPrefix(line, start+":") {
			wantText(t, line, parts...)
			return
		}
	}
	t.Errorf("no %q in:\n%s", start, findings)
}

func (b *bench) createStateTopics() {
	must(b.admin.CreateTopics(b.t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")},
		"penstock-configs", "penstock-offsets", "penstock-status"))
}

func (b *bench) storeConnector(name string, config map[string]string) {
	config["name"] = name
	b.write("penstock-configs", "connector-"+name, string(must(json.Marshal(map[string]any{"properties": config}))))
}

// answerGroups has the stand-in describe every group so.
func (b *bench) answerGroups(group kmsg.DescribeGroupsResponseGroup) {
	b.kafka.ControlKey(int16(kmsg.DescribeGroups), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.kafka.KeepControl()
		return &kmsg.DescribeGroupsResponse{Version: r.GetVersion(), Groups: []kmsg.DescribeGroupsResponseGroup{group}}, nil, true
	})
}

// forbidChanges fails the test on any request that could change the cluster.
func (b *bench) forbidChanges(more ...kmsg.Key) {
	reads := map[kmsg.Key]bool{kmsg.ApiVersions: true, kmsg.Metadata: true, kmsg.DescribeConfigs: true, kmsg.ListOffsets: true, kmsg.Fetch: true}
	for _, key := range more {
		reads[key] = true
	}
	b.kafka.Control(func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.kafka.KeepControl()
		if metadata, ok := r.(*kmsg.MetadataRequest); !reads[kmsg.Key(r.Key())] || ok && metadata.AllowAutoTopicCreation {
			b.t.Errorf("the doctor sent %#v", r)
		}
		return nil, nil, false
	})
}

func TestDoctorPassesAGoodClusterAndChangesNothing(t *testing.T) {
	b := newBench(t)
	w := b.start(nil)
	w.create("c", counting("out"))
	b.waitCount("out", 10)
	wantLine(t, examine(t, b.kafka.Addr()), "ok group penstock", "1 live worker")
	check(t, w.stop())
	b.client.Close()

	b.forbidChanges(kmsg.FindCoordinator, kmsg.DescribeGroups)
	found := examine(t, b.kafka.Addr())
	wantLine(t, found, "ok connector c", counter.Class, "1 stored offset")
	wantLine(t, found, "ok topic penstock-offsets", "25 partitions, 1 replica")
	if strings.Count("\n"+found, "\nok ") != 6 {
		t.Errorf("want six checks that pass:\n%s", found)
	}
}

func TestDoctorCreatesNothingOnANewCluster(t *testing.T) {
	b := newBench(t)
	b.client.Close()
	b.forbidChanges()
	found := examine(t, b.kafka.Addr(), "status.storage.replication.factor=3")
	wantLine(t, found, "warn topic penstock-configs", "does not exist", "config.storage.topic")
	wantLine(t, found, "FAIL topic penstock-status", "3 replicas on 1 broker")
	wantLine(t, found, "ok group penstock")
}

func TestDoctorFindsUnfitTopics(t *testing.T) {
	b := newBench(t)
	create := func(topic string, partitions int32, policy string) {
		must(b.admin.CreateTopic(t.Context(), partitions, 1, map[string]*string{"cleanup.policy": &policy}, topic))
	}
	create("penstock-configs", 2, "compact")
	create("penstock-offsets", 1, "delete")
	create("penstock-status", 1, "compact")
	_, _, err := b.kafka.AddNode(-1, 0)
	check(t, err)
	found := examine(t, b.kafka.Addr())
	wantLine(t, found, "FAIL topic penstock-configs", "2 partitions")
	wantLine(t, found, "FAIL topic penstock-offsets", "cleanup.policy=delete", "kafka-configs")
	wantLine(t, found, "warn topic penstock-status", "one replica")
}

func TestDoctorJudgesEachConnector(t *testing.T) {
	b := newBench(t)
	b.createStateTopics()
	secret := filepath.Join(t.TempDir(), "secret.properties")
	check(t, os.WriteFile(secret, []byte("limit=hunter2"), 0o600))
	b.storeConnector("sink", map[string]string{"connector.class": "io.example.JdbcSinkConnector", "connection.password": "hunter2"})
	b.storeConnector("avro", counting("out", "value.converter", "io.example.AvroConverter"))
	b.storeConnector("secret", counting("out", "limit", "${file:"+secret+":limit}"))
	b.storeConnector("typo", counting("out", "limmit", "1"))
	b.storeConnector("producer", counting("out", "producer.override.security.protocol", "SSL", "producer.override.ssl.truststore.location", "absent.jks"))
	b.storeConnector("damaged", counting("out"))
	b.write("penstock-offsets", `["damaged",{"task":"0"}]`, "{")
	b.write("penstock-configs", "connector-broken", "{")

	found := examine(t, b.kafka.Addr(), "config.providers=file", "config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider")
	wantLine(t, found, "FAIL connector sink", "JdbcSinkConnector")
	wantLine(t, found, "FAIL connector avro", "value.converter", "AvroConverter")
	wantLine(t, found, "FAIL connector secret", "limit", "[hidden]")
	wantLine(t, found, "warn connector typo", "can run", "did you mean limit")
	wantLine(t, found, "FAIL connector producer", "producer", "absent.jks")
	wantLine(t, found, "FAIL connector damaged", "unreadable", "reset its offsets")
	wantLine(t, found, "warn topic penstock-configs", "1 unreadable record")
}

func TestDoctorReportsFailedAndStalledTasks(t *testing.T) {
	b := newBench(t)
	w := b.start(nil)
	w.create("c", counting("out", "tasks.max", "3", "db.password", "hunter2"))
	w.waitStates("c", "RUNNING RUNNING RUNNING RUNNING")
	check(t, w.stop())
	for task, status := range map[string]wire.Status{
		"0": {State: wire.StateFailed, Trace: "hunter2 was refused\n\tat a.Frame\nCaused by: no right"},
		"1": {State: wire.StateRunning, Trace: "Stalled since noon, and retrying: no leader"},
	} {
		status.WorkerID = "there:8083"
		b.write("penstock-status", "status-task-c-"+task, string(status.Encode()))
	}
	found := examine(t, b.kafka.Addr())
	wantLine(t, found, "FAIL task c-0", "there:8083", "[hidden] was refused; Caused by: no right")
	wantLine(t, found, "warn task c-1", "no leader")
	if strings.Contains(found, "task c-2") {
		t.Errorf("a sound task is listed:\n%s", found)
	}
}

func TestDoctorJudgesTheGroup(t *testing.T) {
	with := func(protocol, id, url string) kmsg.DescribeGroupsResponseGroup {
		return kmsg.DescribeGroupsResponseGroup{ProtocolType: protocol, Members: []kmsg.DescribeGroupsResponseGroupMember{
			{MemberID: id, ClientID: id, ProtocolMetadata: wire.Metadata{Version: 2, URL: url}.Encode()},
		}}
	}
	for _, c := range []struct {
		group         kmsg.DescribeGroupsResponseGroup
		verdict, text string
	}{
		{with("connect", "connect-1", "http://localhost:8083/"), "warn", "Java workers are live (connect-1"},
		{with("connect", "penstock-worker-1", "http://192.0.2.1:8083/"), "FAIL", "rest.advertised.host.name"},
		{with("consumer", "reader", ""), "FAIL", "in use by consumer clients"},
		{kmsg.DescribeGroupsResponseGroup{ErrorCode: kerr.GroupAuthorizationFailed.Code}, "FAIL", "grant Read on the group"},
	} {
		t.Run(c.text, func(t *testing.T) {
			b := newBench(t)
			b.createStateTopics()
			b.answerGroups(c.group)
			wantLine(t, examine(t, b.kafka.Addr()), c.verdict+" group penstock", c.text)
		})
	}
}

func TestDoctorNamesAMissingRightToATopic(t *testing.T) {
	b := newBench(t)
	b.createStateTopics()
	b.refuseDescribeConfigs(kerr.TopicAuthorizationFailed)
	wantLine(t, examine(t, b.kafka.Addr()), "warn topic penstock-status", "grant DescribeConfigs")
}

func TestDoctorFindsABrokerWithAWrongAddress(t *testing.T) {
	b := newBench(t)
	// This port stays ours, and hangs up on every caller.
	deaf := must(new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"))
	defer deaf.Close()
	go func() {
		for conn, err := deaf.Accept(); err == nil; conn, err = deaf.Accept() {
			conn.Close()
		}
	}()
	b.kafka.ControlKey(int16(kmsg.Metadata), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.kafka.KeepControl()
		broker := kmsg.MetadataResponseBroker{Host: "127.0.0.1", Port: int32(deaf.Addr().(*net.TCPAddr).Port)}
		return &kmsg.MetadataResponse{Version: r.GetVersion(), Brokers: []kmsg.MetadataResponseBroker{broker}}, nil, true
	})
	wantLine(t, examine(t, b.kafka.Addr()), "FAIL brokers", "advertised.listeners", deaf.Addr().String())
}

func TestDoctorChecksTLSAndLogin(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its loopback certificate
	donor.Close()
	kafka := must(standin.StartKafka(standin.KafkaOptions{Extra: []kfake.Opt{
		kfake.TLS(donor.TLS), kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "hunter2"),
	}}))
	defer kafka.Close()
	trust := "ssl.truststore.certificates=" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	login := func(more ...string) string {
		return examine(t, kafka.Addr(), append(more, "security.protocol=SASL_SSL", "sasl.mechanism=PLAIN",
			`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="hunter2";`)...)
	}
	wantLine(t, login(trust), "ok brokers", "1 broker", "SASL_SSL")
	wantLine(t, login(), "FAIL brokers", "not trusted")
	wantLine(t, login("ssl.truststore.location=absent.jks"), "FAIL brokers", "absent.jks")
	wantLine(t, examine(t, kafka.Addr()), "FAIL brokers", "speaks TLS")
	wantLine(t, examine(t, kafka.Addr(), "security.protocol=SSL", trust), "FAIL brokers", "wants a SASL login")

	// A real broker answers a wrong password so; the stand-in would only hang up.
	kafka.ControlKey(int16(kmsg.SASLAuthenticate), func(r kmsg.Request) (kmsg.Response, error, bool) {
		kafka.KeepControl()
		return &kmsg.SASLAuthenticateResponse{Version: r.GetVersion(), ErrorCode: kerr.SaslAuthenticationFailed.Code}, nil, true
	})
	wantLine(t, login(trust), "FAIL brokers", "sasl.jaas.config")
}
