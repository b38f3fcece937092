//go:build integration

package mirroring

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/test/rig"
)

// groupsFlow is one topic, with an alias and groups of its own.
type groupsFlow struct {
	*testing.T
	alias, topic, copy string
	// committed are the source's records that a consumer sees.
	committed []*kgo.Record
}

// newGroupsFlow fills a topic whose offsets differ from those of any copy: it is
// trimmed, and has markers and aborted records.
func newGroupsFlow(t *testing.T) *groupsFlow {
	t.Parallel()
	f := &groupsFlow{T: t, alias: rig.Name("a"), topic: rig.Name("orders")}
	f.copy = f.alias + "." + f.topic
	rig.Check(t, source.CreateTopic(f.topic, 1, nil))
	rig.Check(t, source.Produce(f.records("trimmed", 17)...))
	rig.Check(t, source.Trim(f.topic, 0, 17))
	for range 3 {
		f.add(200)
		rig.Check(t, source.ProduceAborted(f.records("aborted", 7)...))
	}
	return f
}

func (f *groupsFlow) records(kind string, n int) (records []*kgo.Record) {
	for i := range n {
		records = append(records, &kgo.Record{Topic: f.topic, Value: fmt.Append(nil, kind, len(f.committed)+i)})
	}
	return records
}

func (f *groupsFlow) add(n int) {
	records := f.records("record", n)
	rig.Check(f, source.ProduceCommitted(records...))
	f.committed = append(f.committed, records...)
}

// place commits a group on the source just after the records that it has read.
func (f *groupsFlow) place(group string, read int) {
	rig.Check(f, source.CommitOffsets(group, f.topic, map[int32]int64{0: f.committed[read-1].Offset + 1}))
}

// awaitLanding waits until a group on the target would read just what it has not read on the source.
func (f *groupsFlow) awaitLanding(group string, read int) {
	f.Helper()
	rig.Eventually(f, rig.Patience, func() error {
		left, err := target.ReadAsGroup(group, f.copy, rig.ReadCommitted)
		if err == nil && !slices.EqualFunc(left, f.committed[read:], func(a, b *kgo.Record) bool { return bytes.Equal(a.Value, b.Value) }) {
			return fmt.Errorf("group %s would read %d records, not the %d that it has left", group, len(left), len(f.committed)-read)
		}
		return err
	})
}

// config is the same for all three classes.
func (f *groupsFlow) config(class string, more settings) settings {
	const raw = "org.apache.kafka.connect.converters.ByteArrayConverter"
	config := settings{
		"connector.class": "org.apache.kafka.connect.mirror." + class, "key.converter": raw, "value.converter": raw, "header.converter": raw,
		"source.cluster.alias": f.alias, "source.cluster.bootstrap.servers": source.Bootstrap(),
		"target.cluster.alias": f.alias + "-b", "target.cluster.bootstrap.servers": target.Bootstrap(),
		"topics": f.topic, "groups": f.alias + ".*", "consumer.isolation.level": "read_committed", "heartbeats.replication.enabled": "false",
		"emit.checkpoints.interval.seconds": "1", "sync.group.offsets.interval.seconds": "1", "refresh.groups.interval.seconds": "1",
	}
	for _, topic := range []string{"", "checkpoints.topic.", "heartbeats.topic.", "offset-syncs.topic."} {
		config[topic+"replication.factor"] = "1"
	}
	maps.Copy(config, more)
	return config
}

func TestJavasClientReadsOurCheckpointsAndHeartbeats(t *testing.T) {
	f := newGroupsFlow(t)
	group := f.alias + "-billing"
	f.place(group, 333)
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: target.Bootstrap(), Properties: settings{"exactly.once.source.support": "enabled"}})
	rig.Check(t, worker.CreateConnector("source", f.config("MirrorSourceConnector", settings{"heartbeats.replication.enabled": "true", "refresh.topics.interval.seconds": "1"})))
	rig.Check(t, worker.CreateConnector("checkpoints", f.config("MirrorCheckpointConnector", nil)))
	rig.Check(t, worker.CreateConnector("beats", f.config("MirrorHeartbeatConnector", nil)))
	// Heartbeats that are written to the source and mirrored show the way between the clusters.
	other := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: source.Bootstrap()})
	rig.Check(t, other.CreateConnector("beats", settings{"connector.class": "MirrorHeartbeatConnector", "source.cluster.alias": f.alias + "-b", "target.cluster.alias": f.alias}))

	copies, err := target.WaitRecords(f.copy, len(f.committed), rig.ReadCommitted)
	rig.Check(t, err)
	_, err = target.WaitRecords(f.alias+".heartbeats", 1, rig.ReadCommitted)
	rig.Check(t, err)
	var beat *kgo.Record
	rig.Eventually(t, rig.Patience, func() error {
		beats, err := target.Read("heartbeats", rig.ReadUncommitted)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(beats, func(r *kgo.Record) bool { return bytes.HasSuffix(r.Key, []byte(f.alias+"-b")) })
		if i < 0 {
			return fmt.Errorf("none of %d heartbeats is of this flow", len(beats))
		}
		beat = beats[i]
		return nil
	})

	jars, err := rig.MirrorClassPath()
	rig.Check(t, err)
	classes, err := rig.CompileJava("testdata/remote", jars)
	rig.Check(t, err)
	want := fmt.Sprintf("offsets [%s-0=%d]\ncheckpoints true\nupstream true\nhops 1\nheartbeat %s %[3]s-b %d\n",
		f.copy, copies[333].Offset, f.alias, beat.Timestamp.UnixMilli())
	rig.Eventually(t, rig.Patience, func() error {
		got, err := rig.RunJava(jars.With(classes), "AskRemoteCluster", target.Bootstrap(), f.alias, group,
			base64.StdEncoding.EncodeToString(beat.Key), base64.StdEncoding.EncodeToString(beat.Value))
		if err == nil && !strings.HasSuffix(string(got), want) {
			return fmt.Errorf("the client library says\n%swant\n%s", got, want)
		}
		return err
	})

	metrics, err := worker.Do(http.MethodGet, "/metrics", nil)
	rig.Check(t, err)
	for _, suffix := range []string{"", "_min", "_max", "_avg"} {
		if name := "kafka_connect_mirror_mirrorcheckpointconnector_checkpoint_latency_ms" + suffix + `{connector="checkpoints",group="` + group; !strings.Contains(string(metrics.Body), name) {
			t.Errorf("there is no series %s", name)
		}
	}
	if offsets, err := target.GroupOffsets(group, f.copy); len(offsets) > 0 || err != nil {
		t.Errorf("group sync is off, but the target has %v, %v", offsets, err)
	}
}

func TestSyncedGroupsLandOnTheVeryRecordUnlessTheyAreLive(t *testing.T) {
	for _, class := range []string{"mirror", "own"} {
		t.Run(class, func(t *testing.T) {
			f := newGroupsFlow(t)
			rig.Check(t, target.CreateTopic(f.copy, 1, nil))
			classic, modern := f.alias+"-classic", f.alias+"-modern"
			member := target.NewMember(t, classic, f.copy)
			modernMember, err := target.Client(kgo.ConsumerGroup(modern), kgo.ConsumeTopics(f.copy), kgo.DisableAutoCommit(), kgo.ServerSideBalancer())
			rig.Check(t, err)
			defer modernMember.Close()
			rig.Eventually(t, rig.Patience, func() error {
				described, err := target.Admin.DescribeConsumerGroups(t.Context(), modern)
				if err == nil && len(described[modern].Members) == 0 {
					return fmt.Errorf("group %s has no member under the consumer protocol", modern)
				}
				return err
			})
			// 200 is before a marker and aborted records, and the comma would split Java's list.
			places := map[string]int{f.alias + "-first": 1, f.alias + "-gap": 200, f.alias + "-with, comma": 457, f.alias + "-end": 600}
			for group, read := range places {
				f.place(group, read)
			}
			f.place(classic, 300)
			f.place(modern, 300)

			worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: target.Bootstrap()})
			if class == "mirror" {
				rig.Check(t, worker.CreateConnector(f.alias, f.config("MirrorSourceConnector", nil)))
				rig.Check(t, worker.CreateConnector("sync", f.config("MirrorCheckpointConnector", settings{"sync.group.offsets.enabled": "true", "tasks.max": "2"})))
			} else {
				rig.Check(t, worker.CreateConnector(f.alias, settings{
					"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": source.Bootstrap(), "topics": f.topic,
					"topic.format": f.copy, "sync.groups": f.alias + ".*", "sync.groups.interval.ms": "200",
				}))
			}
			_, err = target.WaitRecords(f.copy, len(f.committed), rig.ReadCommitted)
			rig.Check(t, err)
			for group, read := range places {
				f.awaitLanding(group, read)
			}

			// Once these have moved again, every task has had its chance to touch the live ones.
			f.add(50)
			for group := range places {
				f.place(group, 625)
			}
			for group := range places {
				f.awaitLanding(group, 625)
			}
			for _, group := range []string{classic, modern} {
				if offsets, err := target.GroupOffsets(group, f.copy); len(offsets) > 0 || err != nil {
					t.Fatalf("the live group %s has %v, %v", group, offsets, err)
				}
			}
			// The broker would refuse a commit too, so see that they are known to be live.
			out, err := rig.RunPenstock("mirror", "offsets", f.alias, "--url", worker.URL, "--json", "--group", classic, "--group", modern)
			rig.Check(t, err)
			var shown mirrorapi.Translation
			rig.Check(t, out.JSON(&shown))
			if len(shown.Groups) != 2 || !shown.Groups[0].LiveOnTarget || !shown.Groups[1].LiveOnTarget {
				t.Fatalf("both groups are live, but: %s", out.Stdout)
			}

			// One that has read further on the target than on the source is not sent back.
			_, err = member.Consume(400)
			rig.Check(t, err)
			member.Stop()
			modernMember.Close()
			f.awaitLanding(modern, 300)
			f.awaitLanding(classic, 400)
			f.place(classic, 401)
			f.awaitLanding(classic, 401)
		})
	}
}

func TestJavaRunsOurCheckpointAndHeartbeatTasks(t *testing.T) {
	f := newGroupsFlow(t)
	group := f.alias + "-billing"
	f.place(group, 1)
	options := rig.WorkerOptions{Bootstrap: target.Bootstrap(), Group: rig.Name("workers"), Properties: settings{"offset.flush.interval.ms": "200"}}
	worker := rig.NewPenstock(t, options)
	rig.Check(t, worker.CreateConnector("source", f.config("MirrorSourceConnector", nil)))
	rig.Check(t, worker.CreateConnector("checkpoints", f.config("MirrorCheckpointConnector", nil)))
	rig.Check(t, worker.CreateConnector("beats", f.config("MirrorHeartbeatConnector", nil)))
	_, err := target.WaitRecords(f.copy, len(f.committed), rig.ReadCommitted)
	rig.Check(t, err)

	// storedFrom waits for both connectors' offsets at or after an offset of the offsets topic.
	storedFrom := func(from int64) (stored map[string]string, next int64) {
		rig.Eventually(t, rig.Patience, func() error {
			records, err := target.Read(options.Group+"-offsets", rig.ReadUncommitted)
			stored = map[string]string{}
			for _, r := range records {
				if next = r.Offset + 1; r.Offset >= from && !bytes.HasPrefix(r.Key, []byte(`["source"`)) {
					stored[string(r.Key)] = string(r.Value)
				}
			}
			if err == nil && len(stored) < 2 {
				return fmt.Errorf("stored so far: %v", stored)
			}
			return err
		})
		return stored, next
	}
	storedFrom(0)
	taskConfigs := func(w *rig.Worker) (all [2][]struct{ Config settings }) {
		rig.Check(t, w.Get("/connectors/checkpoints/tasks", &all[0]))
		rig.Check(t, w.Get("/connectors/beats/tasks", &all[1]))
		return all
	}
	planned := taskConfigs(worker)
	_, err = worker.Term()
	rig.Check(t, err)
	ours, next := storedFrom(0)

	f.place(group, 600)
	options.Mirror = true
	java := rig.NewJavaWorker(t, options)
	if javas, _ := storedFrom(next); !maps.Equal(javas, ours) {
		t.Errorf("Java stores %v, and we %v", javas, ours)
	}
	for _, name := range []string{"checkpoints", "beats"} {
		rig.Check(t, java.WaitState(name, "RUNNING", 1))
	}
	if javas := taskConfigs(java); !reflect.DeepEqual(javas, planned) {
		t.Errorf("Java runs the tasks %v, and we planned %v", javas, planned)
	}
}
