//go:build integration

package mirroring

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestTheOffsetMapIsExactAfterItsOwnCompaction(t *testing.T) {
	t.Parallel()
	topic, name := rig.Name("map-cleaned"), rig.Name("map-cleaned")
	mapTopic := "mm2-offset-map." + name + ".internal"
	rig.Check(t, source.CreateTopic(topic, 1, nil))
	rig.Check(t, target.CreateTopic(mapTopic, 1, settings{
		"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0.001", "delete.retention.ms": "1",
	}))
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: target.Bootstrap(), Properties: settings{"exactly.once.source.support": "enabled"}})
	rig.Check(t, worker.CreateConnector(name, settings{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": source.Bootstrap(),
		"topics": topic, "batch.interval.ms": "0", "offset.map.topic": mapTopic,
	}))
	const runs, transactions = 3, 4
	for i := range runs * transactions {
		if i > 0 && i%transactions == 0 {
			rig.Check(t, worker.Expect(http.StatusNoContent, http.MethodPost, "/connectors/"+name+"/tasks/0/restart", nil))
		}
		rig.Check(t, source.ProduceCommitted(mapRecords(topic, i*2, 2, time.Now())...))
		mapAwaitCopied(t, topic)
	}
	// What is left is the last run's claim and two snapshots, and the uncompacted end.
	rig.Eventually(t, rig.Patience, func() error {
		records, err := target.Read(mapTopic, rig.ReadCommitted)
		live := 0
		for _, r := range records {
			if r.Value != nil {
				live++
			}
		}
		if err == nil && live > 5 {
			err = fmt.Errorf("compaction has left %d records of the map", live)
		}
		return err
	})
	mapCheckTranslations(t, worker, name, topic)
}
