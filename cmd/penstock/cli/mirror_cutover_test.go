package cli

import (
	"cmp"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/rig"
)

func TestCutoverMovesGroupsOnceAndStops(t *testing.T) {
	forBothClasses(t, func(t *testing.T, m *move) {
		m.commit(m.source, "connect-sink", 20)
		m.mirror("cutover --dry-run copy", 0, "would commit 1 offset", "would stop copy", "left out: connect-sink", "Ready to cut over.")
		m.expect("RUNNING", "billing", -1)

		var report mirrorapi.CutoverReport
		m.mirrorJSON("cutover copy", 0, &report)
		m.expect("STOPPED", "billing", 50)
		m.expect("STOPPED", "connect-sink", -1)
		ends := []mirrorapi.End{{Topic: "orders", TargetTopic: "orders", SourceEnd: 110, TargetEnd: 100}}
		if !report.OK || !report.Changed || report.Verify.Records != 100 || !slices.Equal(report.Ends, ends) || !slices.Equal(report.Stopped, []string{"copy"}) {
			t.Errorf("the report is %+v", report)
		}

		rig.Check(t, m.target.Produce(newOrders(5)...))
		_, err := m.target.NewMember(t, "billing", "orders").Consume(52)
		rig.Check(t, err)
		m.mirror("cutover copy", 0, "producers on the target have added 5", "left there: billing", "Already cut over.")
		m.expect("STOPPED", "billing", 102)

		rig.Check(t, m.source.Produce(newOrders(2)...)) // a forgotten producer
		m.mirror("cutover copy", 1, "2 offsets behind, in orders-0 from offset 110", "DO NOT resume")
	})
}

// keepDoing repeats an action until the test ends.
func keepDoing(t *testing.T, action func() error) {
	var doing sync.WaitGroup
	t.Cleanup(doing.Wait)
	doing.Go(func() {
		for signal.Sleep(t.Context(), 10*time.Millisecond) {
			if err := action(); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestCutoverRefusesAProducerAndAConsumerWithNoMember(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	var read int64
	keepDoing(t, func() error {
		read++
		return cmp.Or(m.source.Produce(newOrders(1)...), m.source.CommitOffsets("flink", "orders", map[int32]int64{0: read}))
	})
	m.refuses("--quiet-for 2s", "still gets records, in orders-0", "still committed on the source: flink")
}

func TestCutoverRefusesAnOpenTransaction(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	producer, err := m.source.Client(kgo.TransactionalID("shop"))
	rig.Check(t, err)
	defer producer.Close()
	rig.Check(t, producer.BeginTransaction())
	rig.Check(t, producer.ProduceSync(t.Context(), newOrders(3)...).FirstErr())
	m.refuses("", "a transaction is open in orders-0")
	rig.Check(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	m.mirror("cutover copy", 0, "the source's 100 records")
	m.expect("STOPPED", "billing", 50)
}

func TestCutoverRefusesGroupsThatItCannotMoveSafely(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.commit(m.source, "audit", 30)
	m.mirror("verify copy", 0)
	for side, cluster := range map[string]*rig.Kafka{"source": m.source, "target": m.target} {
		member := cluster.NewMember(t, "audit", "orders")
		m.refuses("", "live members on the "+side+": audit")
		member.Stop()
	}
	m.refuses("--group billing --group biling", "group biling: it has no offset")
	m.commit(m.source, "audit", 500)
	m.refuses("", "no translation: audit")
	m.commit(m.source, "audit", 30)
	m.commit(m.target, "audit", 21)
	m.refuses("", "could skip records: audit")
	m.mirror("cutover copy --skip-group audi", 1, `no group "audi" to skip`)
	m.mirror("cutover copy --skip-group audit", 0)
	m.expect("STOPPED", "billing", 50)
	m.expect("STOPPED", "audit", 21)
}

func TestStoppingTheConnectorByHandExcusesNoGroup(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.mirror("verify copy", 0)
	m.setState("stop")
	m.commit(m.source, "audit", 30)
	m.commit(m.target, "audit", 90)
	m.mirror("cutover copy", 1, "could skip records: audit")
	m.commit(m.target, "audit", 20)
	m.target.NewMember(t, "audit", "orders")
	m.mirror("cutover copy", 1, "live members on the target: audit")
	m.expect("STOPPED", "billing", -1)
}

func TestCutoverDoesNotAssumeThatThereAreNoGroups(t *testing.T) {
	t.Parallel()
	m := startMove(t, mirrorClass, map[string]string{"groups": "other"})
	m.refuses("", "found no group to move", "left out: billing", "--no-groups")
	m.mirror("cutover copy --no-groups", 0)
	m.expect("STOPPED", "billing", -1)
}

func TestCutoverRefusesACopyThatLacksRecords(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.setPosition(113, func() { rig.Check(t, m.source.Produce(newOrders(8)...)) })
	m.refuses("--allow-doubled --allow-inexact", "missing", "110-112 on the source", "--skip-verify")
}

func TestCutoverRefusesRecordsOfOthersAmongTheCopies(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.mirror("verify copy", 0)
	rig.Check(t, m.target.Produce(newOrders(2)...))
	rig.Check(t, m.source.Produce(newOrders(5)...))
	m.refuses("", "foreign", "100-101 on the target", "do not delete those topics")
}

func TestCutoverTakesDoubledRecordsOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.setPosition(100, func() {})
	m.refuses("", "the copy has 10 records again", "--allow-doubled")
	m.mirror("cutover copy --allow-doubled", 0, "10 doubled, as allowed")
	m.expect("STOPPED", "billing", 50)
}

func TestCutoverTakesInexactOffsetsOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	m := startMove(t, mirrorClass, map[string]string{"offset.map.enabled": "false"})
	_, err := m.source.WaitRecords("mm2-offset-syncs.target.internal", 1, rig.ReadUncommitted)
	rig.Check(t, err)
	m.refuses("", "not exact: billing", "--allow-inexact")
	m.mirror("cutover copy --allow-inexact", 0)
	m.expect("STOPPED", "billing", 1)
}

func TestCutoverDoesNotWaitForAPausedCopy(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.mirror("verify copy", 0)
	m.setState("pause")
	rig.Check(t, m.source.Produce(newOrders(7)...))
	m.mirror("cutover copy --wait 1h", 1, "7 offsets behind, in orders-0", "Resume the connector")
	m.expect("PAUSED", "billing", -1)
}

func TestCutoverIgnoresHeartbeatsAndStopsCheckpoints(t *testing.T) {
	t.Parallel()
	m := startMove(t, mirrorClass, map[string]string{"refresh.topics.interval.seconds": "1"})
	rig.Check(t, m.source.CreateTopic("heartbeats", 1, nil))
	keepDoing(t, func() error { // from A to B, at time 0
		return m.source.Produce(&kgo.Record{Topic: "heartbeats", Key: []byte("\x00\x01A\x00\x01B"), Value: make([]byte, 10)})
	})
	rig.Check(t, m.source.CreateTopic("device.heartbeats", 1, nil))
	rig.Check(t, m.source.Produce(&kgo.Record{Topic: "device.heartbeats", Value: []byte("a user's own")}))
	_, err := m.target.WaitRecords("source.heartbeats", 1, rig.ReadUncommitted)
	rig.Check(t, err)
	m.create("checkpoints", "MirrorCheckpointConnector", nil)
	m.mirror("cutover copy --quiet-for 300ms", 0, "heartbeats were left out: heartbeats\n", "the source's 101 records", "stopped copy and checkpoints")
	m.expect("STOPPED", "billing", 50)
	rig.Check(t, m.api.WaitState("checkpoints", "STOPPED", 0))
}

// through makes the commands reach the worker by a proxy, which first asks pass.
func (m *move) through(pass func(path string) bool) (restore func()) {
	direct := m.api
	worker, err := url.Parse(direct.URL)
	rig.Check(m.t, err)
	relay := httputil.NewSingleHostReverseProxy(worker)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !pass(r.URL.Path) {
			panic(http.ErrAbortHandler)
		}
		relay.ServeHTTP(w, r)
	}))
	m.t.Cleanup(proxy.Close)
	m.api.URL = proxy.URL
	return func() { m.api = direct }
}

func TestCutoverGoesOnAfterAnInterruption(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	m.commit(m.source, "audit", 30)
	m.mirror("verify copy", 0)
	m.mirror("offsets copy --group audit --apply", 0) // as if the worker had died between two groups
	for _, step := range []struct {
		cutAt, says, state string
		offset             int64
	}{
		{"/cutover", "no answer", "RUNNING", -1},
		{"/stop", "The cutover is not finished.", "RUNNING", 50},
		{"/ends", "The cutover is not finished.", "STOPPED", 50},
	} {
		restore := m.through(func(path string) bool { return !strings.HasSuffix(path, step.cutAt) })
		m.mirror("cutover copy", 1, step.says)
		restore()
		m.expect(step.state, "billing", step.offset)
	}
	m.mirror("cutover copy", 0, "Already cut over.")
	m.expect("STOPPED", "billing", 50)
	m.expect("STOPPED", "audit", 20)
}

func TestCutoverNoticesARecordThatCameTooLate(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	restore := m.through(func(path string) bool {
		return !strings.HasSuffix(path, "/ends") || m.source.Produce(newOrders(1)...) == nil
	})
	m.mirror("cutover copy", 1, "the source got records", "Do not start clients")
	restore()
	m.mirror("cutover copy", 1, "1 offset behind")
	m.setState("resume")
	m.mirror("cutover copy", 0, "the source's 101 records")
}

func TestOnlyTheFlowsOwnCheckpointsAreStopped(t *testing.T) {
	connector := func(class, alias, state string) (o runtime.Overview) {
		o.Info.Config, o.Status.Connector.State = map[string]string{"connector.class": class, "source.cluster.alias": alias}, state
		return o
	}
	all := map[string]runtime.Overview{
		"a": connector(mirrorClass, "", "RUNNING"), "a-old": connector(mirrorClass, "source", "STOPPED"),
		"a-checkpoints": connector("org.apache.kafka.connect.mirror.MirrorCheckpointConnector", "source", "RUNNING"),
		"a-heartbeats":  connector("MirrorHeartbeatConnector", "source", "RUNNING"),
		"b":             connector("MirrorSource", "B", "RUNNING"), "b-more": connector(mirrorClass, "B", "PAUSED"),
		"b-checkpoints": connector("MirrorCheckpoint", "B", "RUNNING"),
		"c":             connector(kafkaClass, "", "RUNNING"),
	}
	for mirror, want := range map[string]string{"a": "a a-checkpoints", "b": "b; b-checkpoints is left running for b-more", "c": "c"} {
		if names, remark := connectorsToStop(mirror, all); strings.Join(names, " ")+remark != want {
			t.Errorf("for %s: got %q and %q, want %q", mirror, names, remark, want)
		}
	}
}

func TestAllCommandsGiveTheCauseOfAStall(t *testing.T) {
	t.Parallel()
	m := startMove(t, mirrorClass, map[string]string{"replication.factor": "5"})
	const cause = "replication.factor is 5"
	rig.Eventually(t, rig.Patience, func() error {
		status, err := m.api.Status("copy")
		for _, task := range status.Tasks {
			if strings.HasPrefix(task.Trace, "Stalled since") {
				return nil
			}
		}
		return cmp.Or(err, errors.New("no task is stalled"))
	})
	m.refuses("--wait 0s", "FAIL  connector     is stalled since", cause)
	m.mirror("verify copy --wait 1h", 1, "the connector is stalled since", cause)
	m.mirror("offsets copy", 1, "the connector is stalled since", cause, "1 offset cannot be translated.")
}

func TestAFailedTaskStopsACutover(t *testing.T) {
	step, _ := checkHealth(runtime.ConnectorStatus{
		Connector: runtime.State{State: "RUNNING"},
		Tasks:     []runtime.TaskStatus{{State: runtime.State{State: "RUNNING"}}, {State: runtime.State{State: "FAILED", Trace: "records are gone\nat ..."}}},
	})
	if step.OK || step.Detail != "has failed: records are gone" {
		t.Errorf("the step is %+v", step)
	}
}
