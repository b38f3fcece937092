//go:build integration

package mirroring

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const dedicatedPartitions = 2

// dedicatedFile returns a file with new aliases whose flow from a to b copies the
// topics that hold stem, and writes no heartbeats where other tests would mirror them.
func dedicatedFile(stem string, more settings) (file settings, a, b string) {
	a, b = rig.Name("a"), rig.Name("b")
	file = rig.MirrorMakerFile(a, source.Bootstrap(), b, target.Bootstrap())
	names := strings.NewReplacer("A", a, "B", b)
	for _, layer := range []settings{{
		"topics": ".*" + stem + ".*", "groups": stem + ".*", "tasks.max": "2",
		"heartbeats.replication.enabled": "false", "B->A.emit.heartbeats.enabled": "false",
		"refresh.topics.interval.seconds": "1", "emit.checkpoints.interval.seconds": "1",
		"sync.group.offsets.enabled": "true", "sync.group.offsets.interval.seconds": "1",
	}, more} {
		for key, value := range layer {
			file[names.Replace(key)] = value
		}
	}
	return file, a, b
}

// dedicatedAdd writes the records numbered [from, to) to each partition.
func dedicatedAdd(t *testing.T, k *rig.Kafka, topic string, from, to int) {
	t.Helper()
	var records []*kgo.Record
	for partition := range int32(dedicatedPartitions) {
		for i := from; i < to; i++ {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: fmt.Append(nil, i)})
		}
	}
	rig.Check(t, k.Produce(records...))
}

func dedicatedTopic(t *testing.T, k *rig.Kafka, topic string, records int) {
	t.Helper()
	rig.Check(t, k.CreateTopic(topic, dedicatedPartitions, nil))
	dedicatedAdd(t, k, topic, 0, records)
}

// dedicatedHolds waits until each partition has the records [from, to), and checks
// that it has each once, in order.
func dedicatedHolds(t *testing.T, k *rig.Kafka, topic string, from, to int) {
	t.Helper()
	records, err := k.WaitRecords(topic, dedicatedPartitions*(to-from), rig.ReadCommitted)
	rig.Check(t, err)
	if len(records) != dedicatedPartitions*(to-from) {
		t.Fatalf("%s holds %d records, want %d", topic, len(records), dedicatedPartitions*(to-from))
	}
	for i, r := range records {
		if want := fmt.Sprint(from + i%(to-from)); string(r.Value) != want || int(r.Partition) != i/(to-from) {
			t.Fatalf("%s-%d has %s at offset %d, want %s", topic, r.Partition, r.Value, r.Offset, want)
		}
	}
}

func dedicatedStop(t *testing.T, node *rig.MirrorMaker) {
	t.Helper()
	code, err := node.Term()
	if rig.Check(t, err); code != 0 && code != 143 {
		t.Fatalf("it exited %d", code)
	}
}

func TestJavaAndPenstockTakeTurnsOnOneFile(t *testing.T) {
	t.Parallel()
	// The trimmed records make every offset on the target differ from the source's.
	const trimmed, turn = 70, 1000
	topic := rig.Name("turns")
	file, a, b := dedicatedFile(topic, settings{
		"B.offset.flush.interval.ms": "500", "B.offset.flush.timeout.ms": "60000", "task.shutdown.graceful.timeout.ms": "60000",
		"B.scheduled.rebalance.max.delay.ms": "0", "plugin.discovery": "service_load", "B.plugin.discovery": "service_load",
		// These take each way into the config maps, or none.
		"security.protocol": "PLAINTEXT", "A.ssl.protocol": "TLSv1.3", "A.consumer.fetch.max.bytes": "1000000",
		"replication.policy.separator": ".", "A->B.offset.lag.max": "50", "offset.lag.max": "7", "not.a.setting": "x",
	})
	mirror, options := a+"."+topic, rig.MirrorMakerOptions{Properties: file}
	at := func(offset int64) map[int32]int64 { return map[int32]int64{0: offset, 1: offset} }
	moves := func(group string, to int64) {
		t.Helper()
		rig.Check(t, source.CommitOffsets(topic+group, topic, at(trimmed+to)))
	}
	follows := func(group string, to int64) {
		t.Helper()
		rig.Check(t, target.WaitGroupOffsets(topic+group, mirror, at(to)))
	}
	dedicatedTopic(t, source, topic, trimmed+turn)
	for partition := range int32(dedicatedPartitions) {
		rig.Check(t, source.Trim(topic, partition, trimmed))
	}

	moves("-reader", turn)
	java := rig.NewJavaMirrorMaker(t, options)
	follows("-reader", turn)
	dedicatedStop(t, java)
	dedicatedHolds(t, target, mirror, trimmed, trimmed+turn)

	dedicatedAdd(t, source, topic, trimmed+turn, trimmed+2*turn)
	moves("-reader", turn+333)
	moves("-laggard", 500)
	penstock := rig.NewPenstockMirrorMaker(t, options)
	follows("-reader", turn+333)
	// Of Java's turn there are only its syncs, so this one may be early, and never late.
	rig.Eventually(t, rig.Patience, func() error {
		got, err := target.GroupOffsets(topic+"-laggard", mirror)
		if err == nil && len(got) != dedicatedPartitions {
			return fmt.Errorf("the lagging group is at %v", got)
		}
		for partition, offset := range got {
			if offset > 500 {
				t.Fatalf("the lagging group skips to %d in partition %d", offset, partition)
			}
		}
		return err
	})
	dedicatedHolds(t, target, mirror, trimmed, trimmed+2*turn)
	rig.Check(t, penstock.Flow(a, b).WaitState("MirrorSourceConnector", "RUNNING", 2))
	// Half of what it compares is Java's, of which there is no map.
	verified, err := rig.RunPenstock("mirror", "verify", "MirrorSourceConnector", "--url", penstock.Flow(a, b).URL, "--json")
	rig.Check(t, err)
	var report struct {
		Whole   bool
		Records int
	}
	if rig.Check(t, verified.JSON(&report)); verified.Code != 0 || !report.Whole || report.Records != dedicatedPartitions*2*turn {
		t.Errorf("verify exited %d: %s%s", verified.Code, verified.Stdout, verified.Stderr)
	}
	dedicatedStop(t, penstock)
	if !strings.Contains(penstock.Log(), "The stored connectors are as in the file") {
		t.Error("Penstock's config maps are not Java's")
	}

	// Java can place this group only by the syncs that Penstock wrote.
	moves("-reader", 2*turn)
	rig.Check(t, java.Restart())
	follows("-reader", 2*turn)
	dedicatedAdd(t, source, topic, trimmed+2*turn, trimmed+3*turn)
	moves("-reader", 3*turn)
	follows("-reader", 3*turn)
	dedicatedStop(t, java)
	dedicatedHolds(t, target, mirror, trimmed, trimmed+3*turn)
}

func TestAnActiveActivePairDoesNotLoop(t *testing.T) {
	t.Parallel()
	topic := rig.Name("active")
	file, a, b := dedicatedFile(topic, settings{"B->A.enabled": "true"})
	dedicatedTopic(t, source, topic, 100)
	dedicatedTopic(t, target, topic, 50)
	rig.NewPenstockMirrorMaker(t, rig.MirrorMakerOptions{Properties: file})
	dedicatedHolds(t, target, a+"."+topic, 0, 100)
	dedicatedHolds(t, source, b+"."+topic, 0, 50)

	// Once these are copied, each flow has seen the other's output and planned again.
	later := topic + "-later"
	dedicatedTopic(t, source, later, 1)
	dedicatedTopic(t, target, later, 1)
	dedicatedHolds(t, target, a+"."+later, 0, 1)
	dedicatedHolds(t, source, b+"."+later, 0, 1)
	for k, remote := range map[*rig.Kafka]string{source: b, target: a} {
		all, err := k.Admin.ListTopics(t.Context())
		rig.Check(t, err)
		got := slices.DeleteFunc(all.Names(), func(name string) bool { return !strings.Contains(name, topic) })
		if want := slices.Sorted(slices.Values([]string{topic, later, remote + "." + topic, remote + "." + later})); !slices.Equal(got, want) {
			t.Errorf("the topics are %v, want %v", got, want)
		}
	}
	dedicatedHolds(t, source, topic, 0, 100)
	dedicatedHolds(t, target, topic, 0, 50)
}

// Exactly-once adds the other thing that a follower needs of its leader: fencing.
func TestNodesThatCannotReachEachOtherShareAFlow(t *testing.T) {
	t.Parallel()
	topic := rig.Name("shared")
	file, a, b := dedicatedFile(topic, settings{"B.exactly.once.source.support": "enabled", "emit.heartbeats.enabled": "false"})
	dedicatedTopic(t, source, topic, 100)
	leader := rig.NewPenstockMirrorMaker(t, rig.MirrorMakerOptions{Properties: file, NoListen: true})
	dedicatedHolds(t, target, a+"."+topic, 0, 100)

	// The follower listens only so that the test can see the status.
	flow := rig.NewPenstockMirrorMaker(t, rig.MirrorMakerOptions{Properties: file}).Flow(a, b)
	runsOn := func(nodes int) {
		t.Helper()
		_, err := flow.WaitStatus("MirrorSourceConnector", func(s rig.Status) bool {
			running := map[string]int{}
			for _, task := range s.Tasks {
				if task.State == "RUNNING" {
					running[task.WorkerID]++
				}
			}
			return slices.Equal(slices.Collect(maps.Values(running)), slices.Repeat([]int{2 / nodes}, nodes))
		})
		rig.Check(t, err)
	}
	runsOn(2)
	dedicatedTopic(t, source, topic+"-second", 10)
	dedicatedAdd(t, source, topic, 100, 200)
	dedicatedHolds(t, target, a+"."+topic+"-second", 0, 10)
	runsOn(2)

	dedicatedStop(t, leader)
	dedicatedTopic(t, source, topic+"-third", 10)
	dedicatedAdd(t, source, topic, 200, 300)
	dedicatedHolds(t, target, a+"."+topic+"-third", 0, 10)
	dedicatedHolds(t, target, a+"."+topic, 0, 300)
	runsOn(1)
}
