package cli

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/rig"
)

// move is a worker that copies the topic "orders" between two stand-ins, with the
// connector "copy". The source has the offsets 10 to 109, so the copy's are 10 lower.
// The group "billing" is at 60.
type move struct {
	t              *testing.T
	source, target *rig.Kafka
	loseSource     func()
	api            rig.REST
}

const (
	kafkaClass  = "KafkaSourceConnector"
	mirrorClass = "MirrorSourceConnector"
)

func startStandIn(t *testing.T) (client *rig.Kafka, stop func()) {
	t.Helper()
	kafka, err := standin.StartKafka(standin.KafkaOptions{NoAutoCreate: true, Extra: []kfake.Opt{kfake.ClusterID(rand.Text())}})
	rig.Check(t, err)
	stop = sync.OnceFunc(kafka.Close)
	t.Cleanup(stop)
	return rig.AttachKafka(t, kafka.Addr()), stop
}

func startMove(t *testing.T, class string, more map[string]string) *move {
	t.Helper()
	m := &move{t: t}
	m.source, m.loseSource = startStandIn(t)
	m.target, _ = startStandIn(t)
	rig.Check(t, m.source.CreateTopic("orders", 1, nil))
	rig.Check(t, m.source.Produce(newOrders(10)...))
	rig.Check(t, m.source.Produce(newOrders(100)...))
	rig.Check(t, m.source.Trim("orders", 0, 10))
	m.commit(m.source, "billing", 60)
	m.startWorker()
	m.create("copy", class, more)
	return m
}

func (m *move) startWorker() {
	t, api := m.t, new(rest.Settings)
	settings, err := runtime.LoadSettings(map[string]string{
		"bootstrap.servers": m.target.Bootstrap(), "listeners": "http://127.0.0.1:0", "heartbeat.interval.ms": "50",
		"offset.flush.interval.ms": "50", "offset.storage.partitions": "1", "status.storage.partitions": "1", "rest.records.enable": "true",
		"key.converter": "ByteArrayConverter", "value.converter": "ByteArrayConverter", "header.converter": "ByteArrayConverter",
	}, api.Declare)
	rig.Check(t, err)
	server, err := rest.Listen(api)
	rig.Check(t, err)
	options := Options{}.forWorker(build{})
	options.AdvertisedURL, options.PeerClient = server.AdvertisedURL(), server.PeerClient()
	options.Log, options.Level = slog.New(slog.NewTextHandler(t.Output(), nil)), slog.LevelError
	worker, err := runtime.New(settings, options)
	rig.Check(t, err)
	done := make(chan error, 1)
	go func() { done <- server.Run(t.Context(), worker) }()
	t.Cleanup(func() { rig.Check(t, <-done) })
	m.api = rig.REST{URL: server.AdvertisedURL()}
	rig.Eventually(t, rig.Patience, m.api.Healthy)
}

func (m *move) create(name, class string, more map[string]string) {
	m.t.Helper()
	config := map[string]string{"connector.class": class, "source.cluster.bootstrap.servers": m.source.Bootstrap(), "topics": "orders"}
	if class == kafkaClass {
		config["batch.interval.ms"] = "0"
	} else {
		config["replication.policy.class"] = "org.apache.kafka.connect.mirror.IdentityReplicationPolicy"
		config["target.cluster.bootstrap.servers"], config["replication.factor"] = m.target.Bootstrap(), "1"
	}
	maps.Copy(config, more)
	rig.Check(m.t, m.api.CreateConnector(name, config))
	rig.Check(m.t, m.api.WaitState(name, "RUNNING", 1))
}

func newOrders(n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: "orders", Value: []byte(rand.Text())}
	}
	return records
}

func (m *move) commit(on *rig.Kafka, group string, offset int64) {
	m.t.Helper()
	rig.Check(m.t, on.CommitOffsets(group, "orders", map[int32]int64{0: offset}))
}

// setState takes pause, resume or stop.
func (m *move) setState(action string) {
	m.t.Helper()
	_, err := m.api.Do("PUT", "/connectors/copy/"+action, nil)
	rig.Check(m.t, err)
	state, tasks := map[string]string{"pause": "PAUSED", "resume": "RUNNING", "stop": "STOPPED"}[action], 1
	if action == "stop" {
		tasks = 0
	}
	rig.Check(m.t, m.api.WaitState("copy", state, tasks))
}

// setPosition makes a KafkaSourceConnector that has caught up go on elsewhere.
func (m *move) setPosition(next int, meanwhile func()) {
	m.t.Helper()
	m.mirror("verify copy", 0)
	m.setState("stop")
	meanwhile()
	rig.Check(m.t, m.api.Expect(200, "PATCH", "/connectors/copy/offsets",
		fmt.Sprintf(`{"offsets":[{"partition":{"topic":"orders","partition":0},"offset":{"next_offset":%d}}]}`, next)))
	m.setState("resume")
}

// mirror runs a mirror command, and checks its exit code and that it says each text.
func (m *move) mirror(line string, code int, texts ...string) (stdout string) {
	m.t.Helper()
	words := strings.Fields(line)
	args := append([]string{"mirror", words[0], "--url", m.api.URL}, words[1:]...)
	if words[0] == "cutover" && !strings.Contains(line, "--quiet-for") {
		args = append(args, "--quiet-for", "1ms")
	}
	var out, errs strings.Builder
	got := execute(m.t.Context(), rootCommand(Options{}), args, &out, &errs)
	output := out.String() + errs.String()
	if m.t.Logf("mirror %s\n%s", line, output); got != code {
		m.t.Fatalf("it exited %d, not %d", got, code)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			m.t.Fatalf("the output lacks %q", text)
		}
	}
	return out.String()
}

func (m *move) mirrorJSON(line string, code int, result any) {
	m.t.Helper()
	rig.Check(m.t, json.Unmarshal([]byte(m.mirror(line+" --json", code)), result))
}

// expect checks the connector's state, and where a group is on the target; -1 is nowhere.
func (m *move) expect(state, group string, offset int64) {
	m.t.Helper()
	status, err := m.api.Status("copy")
	rig.Check(m.t, err)
	offsets, err := m.target.GroupOffsets(group, "orders")
	rig.Check(m.t, err)
	got, committed := offsets[0]
	if !committed {
		got = -1
	}
	if status.Connector.State != state || got != offset {
		m.t.Fatalf("the connector is %s with %s at %d; want %s and %d", status.Connector.State, group, got, state, offset)
	}
}

// refuses checks that a cutover fails, says why and changes nothing.
func (m *move) refuses(flags string, texts ...string) {
	m.t.Helper()
	m.mirror("cutover copy "+flags, 1, append(texts, "Not cut over. Nothing was changed.")...)
	m.expect("RUNNING", "billing", -1)
}

func forBothClasses(t *testing.T, test func(*testing.T, *move)) {
	t.Parallel()
	for _, class := range []string{kafkaClass, mirrorClass} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			test(t, startMove(t, class, nil))
		})
	}
}
