package cli

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/test/rig"
)

func TestVerifyExitsZeroOnlyForAWholeCopy(t *testing.T) {
	forBothClasses(t, func(t *testing.T, m *move) {
		m.mirror("verify copy", 0, "TOPIC   COPY    RECORDS  MISSING  CHANGED  DOUBLED  FOREIGN  PENDING\norders  orders  100      0")
		m.mirror("verify copy --topic order", 1, `copies no topic "order"`)
		m.setState("stop")
		m.mirror("verify --topic orders copy", 0)

		rig.Check(t, m.source.Produce(newOrders(3)...))
		m.mirror("verify copy --wait 1h", 1, "3 offsets behind", "PUT /connectors/copy/resume")
		rig.Check(t, m.target.Produce(newOrders(2)...))
		m.setState("resume")
		var got mirrorapi.Verification
		m.mirrorJSON("verify copy", 1, &got)
		want := []mirrorapi.Finding{{Kind: "foreign", Topic: "orders", Side: "target", From: 100, To: 101, Count: 2}}
		if got.Whole || got.Counts != (mirrorapi.Counts{Records: 103, Foreign: 2}) || !slices.Equal(got.Findings, want) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestOffsetsMovesOnlyEmptyGroupsAndOnlyForward(t *testing.T) {
	forBothClasses(t, func(t *testing.T, m *move) {
		m.mirror("verify copy", 0)
		var got mirrorapi.Translation
		m.mirrorJSON("offsets copy", 0, &got)
		want := []mirrorapi.Group{{Group: "billing", Partitions: []mirrorapi.Position{
			{Topic: "orders", TargetTopic: "orders", SourceOffset: 60, TargetOffset: 50, CurrentOffset: -1, Exact: true, Action: "move"},
		}}}
		if got.From != "source" || !reflect.DeepEqual(got.Groups, want) {
			t.Errorf("got %+v", got)
		}
		m.expect("RUNNING", "billing", -1)

		m.commit(m.source, "audit", 30)
		member := m.target.NewMember(t, "billing", "orders")
		m.mirror("offsets copy --apply", 1, "group billing: it has live members on the target", "Committed 1 offset.")
		m.expect("RUNNING", "billing", -1)
		m.expect("RUNNING", "audit", 20)
		member.Stop()
		m.mirror("offsets --apply --group billing copy", 0, "billing  orders-0   60      50      50         moved   yes")

		m.commit(m.source, "billing", 40)
		m.mirror("offsets copy --apply", 0, "ahead", "--rewind", "Committed 0 offsets.")
		m.mirror("offsets copy --group billing --rewind", 0, "--apply would commit 1 offset")
		m.expect("RUNNING", "billing", 50)
		m.mirror("offsets copy --group billing --rewind --apply", 0)
		m.expect("RUNNING", "billing", 30)

		m.mirror("offsets copy --group biling", 1, "group biling: it has no offset")
	})
}

func TestOffsetsUsesCheckpointsWhenTheSourceIsDown(t *testing.T) {
	t.Parallel()
	m := startMove(t, mirrorClass, nil)
	m.mirror("verify copy", 0)
	m.mirror("offsets copy --from-checkpoints", 1, "a MirrorCheckpointConnector writes them")
	m.create("checkpoints", "MirrorCheckpointConnector", map[string]string{"emit.checkpoints.interval.seconds": "1"})
	_, err := m.target.WaitRecords("source.checkpoints.internal", 1, rig.ReadUncommitted)
	rig.Check(t, err)
	m.mirror("offsets checkpoints", 1, "Name the connector that copies")
	m.loseSource()
	m.mirror("offsets copy --group nobody --from-checkpoints", 1, "has no checkpoint of it")
	m.mirror("offsets copy --apply", 0, "the source does not answer", "moved   yes")
	m.expect("RUNNING", "billing", 50)
}

func TestACheckpointOfADeletedTopicSkipsNothing(t *testing.T) {
	t.Parallel()
	m := startMove(t, mirrorClass, nil)
	m.mirror("verify copy", 0)
	m.create("checkpoints", "MirrorCheckpointConnector", map[string]string{"emit.checkpoints.interval.seconds": "1"})
	_, err := m.target.WaitRecords("source.checkpoints.internal", 1, rig.ReadUncommitted)
	rig.Check(t, err)
	rig.Check(t, m.api.Expect(204, "PUT", "/connectors/checkpoints/stop", nil))
	rig.Check(t, m.api.WaitState("checkpoints", "STOPPED", 0))
	m.setState("stop")
	for _, cluster := range []*rig.Kafka{m.source, m.target} {
		client, err := cluster.Client()
		rig.Check(t, err)
		defer client.Close()
		request := kmsg.NewPtrDeleteTopicsRequest()
		request.TopicNames, request.Topics = []string{"orders"}, []kmsg.DeleteTopicsRequestTopic{{Topic: kmsg.StringPtr("orders")}}
		_, err = request.RequestWith(t.Context(), client)
		rig.Check(t, err)
		rig.Check(t, cluster.CreateTopic("orders", 1, nil))
	}
	m.source, m.target = rig.AttachKafka(t, m.source.Bootstrap()), rig.AttachKafka(t, m.target.Bootstrap()) // the old clients know the old ids
	rig.Check(t, m.source.Produce(newOrders(100)...))
	rig.Check(t, m.api.Expect(200, "DELETE", "/connectors/copy/offsets", nil))
	m.setState("resume")
	m.mirror("verify copy", 0)
	m.mirror("offsets copy --from-checkpoints --apply", 0, "made anew since the checkpoint")
	m.expect("RUNNING", "billing", 0)
}

func TestSecretsAreHiddenInMessagesButNamesStay(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, map[string]string{"source.cluster.ssl.key.password": "billing"})
	m.commit(m.target, "billing", 70)
	m.mirror("verify copy", 0)
	m.mirror("offsets copy", 0, "billing  orders-0", "--rewind: [hidden]")
	m.mirror("cutover copy --quiet-for 1ms", 1, "billing  orders-0", "could skip records: [hidden]")
}

func TestMirrorCommandsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	m := startMove(t, kafkaClass, nil)
	for line, want := range map[string]string{
		"verify":                       "name one connector",
		"verify a b":                   "name one connector",
		"verify copy --wait -1s":       "--wait must be",
		"verify copy --url ftp://host": "--url: ",
		"verify copy --cacert none":    "--cacert: ",
		"offsets copy --rewind":        "name each group with --group",
		"cutover copy --quiet-for 0s":  "--quiet-for must be",
	} {
		m.mirror(line, 2, want)
	}
	for _, command := range []string{"verify", "offsets", "cutover"} {
		var failure struct{ Error string }
		if m.mirrorJSON(command+" other", 1, &failure); failure.Error != "Connector other not found: the worker has copy" {
			t.Errorf("%s: the error is %q", command, failure.Error)
		}
	}
	m.mirror("offsets copy --from-checkpoints", 1, "writes no checkpoints")
	m.mirror("verify copy --url "+m.api.URL+"/A/B", 1, "--url does not lead to a worker")
	rig.Check(t, m.api.Expect(400, "POST", "/connectors/copy/operations/cutover", `{"quiet_ms":1,"dryrun":true}`))
	m.expect("RUNNING", "billing", -1)
}

func TestMirrorCommandsLogInOverTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ann" || password != "pw" {
			http.Error(w, `{"message":"no"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintln(w, `{"result":{"notes":["hello\u001b[2J"]}}`)
	}))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	rig.Check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	m := &move{t: t, api: rig.REST{URL: server.URL}}
	t.Setenv(passwordVariable, "")
	m.mirror("offsets copy", 1, "--cacert")
	m.mirror("offsets copy --cacert "+authority, 1, "give --user")
	m.mirror("offsets copy --user ann --cacert "+authority, 2, passwordVariable)
	t.Setenv(passwordVariable, "pw")
	m.mirror("offsets copy --user ann --cacert "+authority, 0, `note: hello\x1b[2J`)
}
