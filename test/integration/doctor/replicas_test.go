//go:build integration

package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

// Only one broker of the three stops, since each is also a controller.
func TestFirstStartWithABrokerDownIsTold(t *testing.T) {
	t.Parallel()
	kafka := rig.NewKafka(t, rig.KafkaOptions{Brokers: 3, Properties: map[string]string{"offsets.topic.replication.factor": "2"}})
	client, err := kafka.Client()
	rig.Check(t, err)
	defer client.Close()
	waitForBrokers := func(want int) {
		rig.Eventually(t, rig.Patience, func() error {
			metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client.Broker(0)) // kadm would answer from its cache
			if err == nil && len(metadata.Brokers) != want {
				err = fmt.Errorf("%d brokers are up, want %d", len(metadata.Brokers), want)
			}
			return err
		})
	}
	down := kafka.Brokers[2]
	rig.Check(t, down.Stop())
	waitForBrokers(2)
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.Bootstrap(), Group: "short", Omit: []string{"offset.storage.replication.factor"},
		Properties: map[string]string{"config.storage.replication.factor": "2", "status.storage.replication.factor": "2"}})
	wantLogged := func(text string) {
		t.Helper()
		if !strings.Contains(worker.Log(), text) {
			t.Errorf("the log lacks %q", text)
		}
	}
	wantLogged(`once they are back" topic=short-offsets replicas=2`)

	rig.Check(t, down.Start())
	waitForBrokers(3)
	rig.Check(t, worker.Restart())
	wantLogged("topic=short-offsets replicas=2 brokers=3")
	examine(t, worker.Properties, 0, "warn  topic short-offsets: it has only 2 replicas on 3 brokers", "ok    topic short-configs")
}
