package main

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin"
)

// site is one of a dedicated MirrorMaker's clusters.
type site struct {
	t      *testing.T
	kafka  *standin.Kafka
	client *kgo.Client
}

func newSite(t *testing.T) site {
	t.Helper()
	kafka, err := standin.StartKafka(standin.KafkaOptions{})
	check(t, err)
	t.Cleanup(kafka.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addr()), kgo.AllowAutoTopicCreation(), kgo.MetadataMinAge(10*time.Millisecond))
	check(t, err)
	t.Cleanup(client.Close)
	return site{t, kafka, client}
}

func (s site) write(topic string) {
	s.t.Helper()
	check(s.t, s.client.ProduceSync(s.t.Context(), &kgo.Record{Topic: topic, Value: []byte("v")}).FirstErr())
}

func (s site) awaitRecords(topic string) {
	s.t.Helper()
	eventually(s.t, func() (string, bool) {
		ends, err := kadm.NewClient(s.client).ListEndOffsets(s.t.Context(), topic)
		return fmt.Sprintf("%s is empty: %v", topic, err), ends[topic][0].Offset > 0
	})
}

func mm2File(t *testing.T, a, b string, more ...string) string {
	t.Helper()
	return writeFile(t, "mm2.properties", strings.Join(append([]string{
		"clusters = A, B", "A.bootstrap.servers = " + a, "B.bootstrap.servers = " + b, "A->B.enabled = true",
		"replication.factor=1", "refresh.topics.interval.seconds=1",
	}, more...), "\n"))
}

// ask returns a reply's status, location and body as one text.
func ask(t *testing.T, method, url, body string, headers ...string) string {
	t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	check(t, err)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	check(t, err)
	return fmt.Sprint(response.StatusCode, " ", response.Header.Get("Location"), " ", string(reply))
}

func wantAll(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("no %q in %.3000s", text, got)
		}
	}
}

func TestADedicatedNodeMirrorsBothWaysAndServesEachFlow(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.write("orders")
	b.write("orders")
	file := mm2File(t, a.kafka.Addr(), b.kafka.Addr(), "B->A.enabled = true", "A.ssl.truststore.password=hunter2")
	node := start(t, []string{"CONNECT_GROUP_ID=ignored"}, "run", file, "--listen", "127.0.0.1:0")
	root := node.await(`listener=(\S+)`)[1]
	for _, topic := range []string{"orders", "heartbeats"} {
		b.awaitRecords("A." + topic)
		a.awaitRecords("B." + topic)
	}

	wantAll(t, ask(t, "GET", root, ""), `"path":"/A/B"`, `"path":"/B/A"`, `"healthy"`)
	wantAll(t, ask(t, "GET", root, "", "Accept", "text/html"), "302 ui")
	wantAll(t, ask(t, "GET", root+"/ui", ""), `href="./B/A/ui"`, "MirrorCheckpointConnector")
	wantAll(t, ask(t, "GET", root+"/A/B/ui/", ""), "302 ../ui")
	wantAll(t, ask(t, "GET", root+"/connectors/MirrorSourceConnector", ""), "404", "/A/B, /B/A")
	wantAll(t, ask(t, "GET", root+"/A/B/connectors/MirrorSourceConnector/config", ""), `"source.cluster.ssl.truststore.password":"[hidden]"`)
	wantAll(t, ask(t, "GET", root+"/A/B/connectors/a%2Fb%25", ""), "Connector a/b% not found")
	metrics := ask(t, "GET", root+"/metrics", "")
	wantAll(t, metrics, `penstock_worker_ready{flow="A->B"} 1`, `penstock_worker_ready{flow="B->A"} 1`, `group="A-mm2"`, "go_goroutines")
	if own := ask(t, "GET", root+"/A/B/metrics", ""); !strings.Contains(own, `flow="A->B"`) || strings.Contains(own, `flow="B->A"`) {
		t.Errorf("a flow's own metrics are %s", own)
	}
	for _, path := range []string{"/health", "/A/B/health"} {
		wantAll(t, ask(t, "GET", root+path, "", "Host", "evil.example"), "403")
	}
	wantAll(t, ask(t, "PUT", root+"/A/B/connectors/MirrorSourceConnector/stop", "", "Origin", "http://evil.example"), "403")
	start(t, nil, "health", file, "--listen", root).exits(0, "healthy")
	start(t, nil, "doctor", file).exits(0, "A->B source", "B->A group B-mm2", "its stored config is as in the file")

	// A changed file replaces the configs, and starts nothing that was stopped.
	wantAll(t, ask(t, "PUT", root+"/A/B/connectors/MirrorSourceConnector/stop", ""), "204")
	if log := node.terminate(); strings.Contains(log, "hunter2") || strings.Contains(log, "not a setting") {
		t.Errorf("the log is %s", log)
	}
	file = mm2File(t, a.kafka.Addr(), b.kafka.Addr(), "topics=orders")
	start(t, nil, "doctor", file, "--clusters", "B").exits(0, "this file changes", "topics=orders matches 1 of")
	start(t, nil, "doctor", mm2File(t, a.kafka.Addr(), b.kafka.Addr(), "topics=ord*", "replication.factor=2")).
		exits(exitFailure, "topics=ord* matches none", "FAIL  A->B copies: a new topic needs 2 replicas")
	node = start(t, nil, "run", file, "--listen", "127.0.0.1:0", "--clusters", "B")
	root = node.await(`listener=(\S+)`)[1]
	awaitReply(t, "GET", root+"/A/B/connectors/MirrorSourceConnector/config", "", `"topics":"orders"`)
	awaitReply(t, "GET", root+"/A/B/connectors/MirrorSourceConnector/status", "", "STOPPED")
	wantAll(t, ask(t, "GET", root+"/B/A/health", ""), "404", "This node runs /A/B")
	node.terminate()
}

func TestAClusterThatIsDownHoldsUpOnlyItsOwnFlows(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.write("orders")
	users := writeFile(t, "users", "ann=secret")
	node := start(t, nil, "run", "--listen=127.0.0.1:0", mm2File(t, a.kafka.Addr(), b.kafka.Addr(),
		"clusters=A,B,C", "C.bootstrap.servers=127.0.0.1:"+takenPort(t), "A->C.enabled=true", "C->B.enabled=true", "rest.basic.auth.file="+users))
	address := node.await(`listener=http://(\S+)`)[1]
	b.awaitRecords("A.orders")
	for _, path := range []string{"/", "/metrics", "/ui", "/health", "/A/B/connectors", "/absent"} {
		wantAll(t, ask(t, "GET", "http://"+address+path, ""), "401")
	}
	root := "http://ann:secret@" + address
	awaitReply(t, "GET", root+"/A/B/health", "", "200 OK")
	wantAll(t, ask(t, "GET", root+"/health", ""), "503", `A-\u003eC: Worker is still starting`)
	wantAll(t, ask(t, "GET", root+"/ui", ""), "Starting")
	node.terminate()
}

func TestNodesForwardWritesOrSayWhyTheyCannot(t *testing.T) {
	t.Parallel()
	const create = `{"name":"extra","config":{"connector.class":"MirrorHeartbeatConnector","source.cluster.alias":"A","target.cluster.alias":"B"}}`
	for name, c := range map[string]struct {
		leadersFlag, line, want string
	}{
		"listens":  {"--listen=127.0.0.1:0", "", "201 ROOT/A/B/connectors/extra "},
		"silent":   {"--log-level=info", "", "does not listen"},
		"internal": {"--log-level=info", "dedicated.mode.enable.internal.rest=true\nlisteners=http://127.0.0.1:0", "serves only calls between nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := newSite(t), newSite(t)
			file := mm2File(t, a.kafka.Addr(), b.kafka.Addr(), "emit.heartbeats.enabled=false", c.line)
			leader := start(t, nil, "run", file, c.leadersFlag)
			leader.await("Stored the file's connectors")
			follower := start(t, nil, "run", file, "--listen=127.0.0.1:0")
			root := follower.await(`listener=(\S+)`)[1]
			follower.await("Worker is ready")
			wantAll(t, ask(t, "POST", root+"/A/B/connectors", create), strings.Replace(c.want, "ROOT", root, 1))
			a.write("later")
			b.awaitRecords("A.later")
			follower.terminate()
			if log := leader.terminate(); name == "silent" && strings.Contains(log, "listener=") {
				t.Errorf("it listened unasked: %s", log)
			}
		})
	}
}

func TestDedicatedMistakes(t *testing.T) {
	t.Parallel()
	good, bad := mm2File(t, "127.0.0.1:1", "127.0.0.1:2", "topcs=x"), mm2File(t, "127.0.0.1:1", "127.0.0.1:2", "A->B.tasks.max=0")
	start(t, nil, "validate", good).exits(0, "did you mean topics?", "mm2.properties: ok")
	start(t, nil, "validate", "--worker", good).exits(0, "mm2.properties: ok")
	start(t, nil, "validate", good, "--clusters", "A", "B").exits(0, "mm2.properties: ok")
	start(t, nil, "validate", "--json", bad).exits(exitFailure, `"key": "A->B.tasks.max"`)
	for _, command := range []string{"run", "validate", "doctor"} {
		start(t, nil, command, bad).exits(exitFailure, "mm2.properties: A->B.tasks.max: ")
		start(t, nil, command, good, "--clusters", "B", "C").exits(exitFailure, `--clusters names "C"`)
		start(t, nil, command, good, "--listen", "8083").exits(exitUsage, "HOST:PORT")
		start(t, nil, command, "absent.properties", "--clusters", "B").exits(exitFailure, "absent.properties")
		start(t, nil, command, writeFile(t, "w", "group.id=g"), "--clusters", "B").exits(exitUsage, "dedicated")
	}
	start(t, nil, "run", good, writeFile(t, "c.properties", ordersFile)).exits(exitUsage, "no other file")
}
