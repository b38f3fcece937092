package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

// checkpointWorld has 100 records in the source's "in" and in the target's "a.in".
type checkpointWorld struct {
	*testing.T
	source, target *kafkatest.Rig
	settings       settings
	notices        map[string]string
	created        []connect.Topic
}

func newCheckpointWorld(t *testing.T, extra settings) *checkpointWorld {
	t.Parallel()
	w := &checkpointWorld{T: t, source: kafkatest.New(t, standin.KafkaOptions{}), target: kafkatest.New(t, standin.KafkaOptions{}), notices: settings{}}
	w.settings = settings{"source.cluster.bootstrap.servers": w.source.Kafka.Addr(), "source.cluster.alias": "a", "target.cluster.alias": "b"}
	maps.Copy(w.settings, extra)
	for rig, topic := range map[*kafkatest.Rig]string{w.source: "in", w.target: "a.in"} {
		var records []*kgo.Record
		for n := range 100 {
			records = append(records, &kgo.Record{Topic: topic, Value: fmt.Append(nil, n)})
		}
		w.put(rig, records...)
	}
	return w
}

func (w *checkpointWorld) put(r *kafkatest.Rig, records ...*kgo.Record) {
	must(w, r.Producer(kgo.AllowAutoTopicCreation()).ProduceSync(r.Ctx, records...).FirstErr())
}

func (w *checkpointWorld) sync(offset int64) {
	s := mm2.OffsetSync{Topic: "in", Upstream: offset, Downstream: offset}
	w.put(w.source, &kgo.Record{Topic: "mm2-offset-syncs.b.internal", Key: s.Key(), Value: s.Value()})
}

func (w *checkpointWorld) commit(group, topic string, offset int64) {
	must(w, admin.CommitToGroup(w.source.Ctx, w.source.Client, group, admin.Commits{{Topic: topic}: {Offset: offset, Metadata: "m"}}))
}

func (w *checkpointWorld) Resolve(topic connect.Topic) (connect.Topic, error) { return topic, nil }

func (w *checkpointWorld) Create(_ context.Context, topic connect.Topic) error {
	w.created = append(w.created, topic)
	return nil
}

func (w *checkpointWorld) env() connect.Env {
	return connect.Env{
		Destination: settings{"bootstrap.servers": w.target.Kafka.Addr()}, Topics: w,
		OnNotice: func(subject, text string) { w.notices[subject] = text },
	}
}

func (w *checkpointWorld) connector(plugin connect.Plugin, overlay settings) connect.Source {
	values, source := maps.Clone(w.settings), plugin.New()
	maps.Copy(values, overlay)
	must(w, connect.Parse(source.Declare, values, nil).Err())
	return source
}

func (w *checkpointWorld) open(overlay settings) *checkpointTask {
	task, err := w.connector(Checkpoint(), overlay).Open(w.source.Ctx, w.env())
	must(w, err)
	w.Cleanup(func() { must(w, task.Close(context.Background())) })
	return task.(*checkpointTask)
}

// round has the task do at once what its next round would, and settles the records.
func (w *checkpointWorld) round(task *checkpointTask, result connect.Result) (written []string) {
	task.lastEmit, task.lastSync = time.Time{}, time.Time{}
	must(w, task.round(w.source.Ctx))
	for len(task.queue) > 0 {
		var one [1]connect.Record
		_, err := task.Poll(w.source.Ctx, one[:])
		must(w, err)
		c, err := mm2.ParseCheckpoint(one[0].Key.Raw, one[0].Value.Raw)
		must(w, err)
		written = append(written, fmt.Sprintf("%s:%d>%d", c.Group, c.Upstream, c.Downstream))
		if result == connect.Written {
			record := &kgo.Record{Topic: one[0].Topic, Key: one[0].Key.Raw, Value: one[0].Value.Raw}
			for _, h := range one[0].Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value.Raw})
			}
			w.put(w.target, record)
		}
		task.Settle([]connect.Outcome{{Token: one[0].Token, Result: result}})
	}
	return written
}

func TestCheckpointPlanIsJavas(t *testing.T) {
	w := newCheckpointWorld(t, settings{"topics": "in", "refresh.groups.interval.seconds": "1"})
	w.put(w.source, &kgo.Record{Topic: "private"})
	for _, group := range []string{"g1", "g2", "g3", "console-consumer-7"} {
		w.commit(group, "in", 1)
	}
	w.commit("elsewhere", "private", 1)
	connector := w.connector(Checkpoint(), nil)
	tasks, err := connector.Plan(w.source.Ctx, w.env(), 2)
	must(t, err)
	wantEqual(t, "tasks", tasks, []settings{{"task.assigned.groups": "g1,g3", "task.index": "0"}, {"task.assigned.groups": "g2", "task.index": "1"}})
	wantEqual(t, "topics", w.created, []connect.Topic{{Name: "a.checkpoints.internal", Partitions: 1, Config: settings{"cleanup.policy": "compact"}, Bookkeeping: true}})

	w.commit("g4", "in", 1)
	must(t, connector.(connect.Replanner).AwaitChange(w.source.Ctx, w.env()))
}

func TestWhatIsOffPlansNothingAndAsksNobody(t *testing.T) {
	w := newCheckpointWorld(t, nil)
	w.source.Kafka.Close()
	for key, plugin := range map[string]connect.Plugin{"enabled": Checkpoint(), "emit.checkpoints.enabled": Checkpoint(), "emit.heartbeats.enabled": Heartbeat()} {
		tasks, err := w.connector(plugin, settings{key: "false"}).Plan(t.Context(), w.env(), 2)
		must(t, err)
		wantEqual(t, key, len(tasks)+len(w.created), 0)
	}
	if _, err := w.connector(Checkpoint(), nil).Plan(t.Context(), w.env(), 2); !connect.IsRetriable(err) {
		t.Errorf("with the source down: %v", err)
	}
}

func FuzzAssignedGroups(f *testing.F) {
	for _, name := range []string{"", "a,b", " a", "${file:x:y}", "%zz", "\xff", "é"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		task := settings{}
		for key, value := range assignGroups(0, []string{name, "plain"}) {
			task[strings.TrimPrefix(key, "task.")] = value
		}
		got, err := assignedGroups(task)
		if err != nil || !slices.Equal(got, slices.Compact(slices.Sorted(slices.Values([]string{name, "plain"})))) || strings.Contains(fmt.Sprint(task), "${") {
			t.Errorf("%q became %q, and then %q, %v", name, task, got, err)
		}
	})
}

func TestCheckpointRecordIsJavas(t *testing.T) {
	w := newCheckpointWorld(t, nil)
	w.sync(10)
	w.commit("g", "in", 11)
	task, dst := w.open(settings{"task.assigned.groups": "g", "task.index": "0"}), make([]connect.Record, 4)
	n, err := task.Poll(w.source.Ctx, dst)
	must(t, err)
	r, want := dst[0], mm2.Checkpoint{Group: "g", Topic: "a.in", Upstream: 11, Downstream: 11, Metadata: "m"}
	wantEqual(t, "record", []any{n, r.Topic, r.HasPartition, r.Partition, r.Key.Raw, r.Value.Raw}, []any{1, "a.checkpoints.internal", true, 0, want.Key(), want.Value()})
	wantEqual(t, "stored", fmt.Sprint(r.Position.Partition.Key, r.Position.Partition.Offset(r.Position)), "[{partition 0} {topic a.in} {group g}] [{offset 0}]")

	task.Settle([]connect.Outcome{{Token: r.Token, Result: connect.Written}})
	var series []string
	task.Measure(func(m *connect.Metric, _ float64, labels ...string) {
		series = append(series, fmt.Sprint(strings.TrimPrefix(m.Name, "kafka_connect_mirror_mirrorcheckpointconnector_checkpoint_"), labels))
	})
	wantEqual(t, "series", series, []string{"latency_ms[a b g a.in 0]", "latency_ms_min[a b g a.in 0]", "latency_ms_max[a b g a.in 0]", "latency_ms_avg[a b g a.in 0]"})
}

func TestACopyThatStartsLateIsNotReportedAndIsSoonCheckpointed(t *testing.T) {
	w := newCheckpointWorld(t, settings{"task.assigned.groups": "g", "emit.checkpoints.interval.seconds": "3600"})
	w.commit("g", "in", 11)
	task := w.open(nil)
	wantEqual(t, "first round", w.round(task, connect.Written), nil)
	wantEqual(t, "notice", w.notices["untranslated offsets"], "")
	w.sync(10)
	n, err := task.Poll(w.source.Ctx, make([]connect.Record, 4))
	must(t, err)
	wantEqual(t, "checkpoints, and whether it still hurries", []any{n, task.starting}, []any{1, false})
}

func TestLatencyCoversItsWindow(t *testing.T) {
	var l latency
	now := time.Now()
	for _, took := range []time.Duration{9, 1, 2} {
		l.observe(took, now)
	}
	wantEqual(t, "values", l.values(), [4]time.Duration{2, 1, 9, 4})
	l.observe(5, now.Add(latencyWindow))
	wantEqual(t, "values", l.values(), [4]time.Duration{5, 5, 5, 5})
}

func TestCheckpointsGoBackOnlyWithTheGroupOrToAvoidSkipping(t *testing.T) {
	w := newCheckpointWorld(t, nil)
	w.sync(10)
	for _, c := range []mm2.Checkpoint{
		{Group: "better", Topic: "a.in", Upstream: 50, Downstream: 41, Metadata: "m"}, // by a sync that is compacted away
		{Group: "same", Topic: "a.in", Upstream: 50, Downstream: 11, Metadata: "m"},
		{Group: "stale", Topic: "a.in", Upstream: 50, Downstream: 77, Metadata: "m"},
	} {
		w.put(w.target, &kgo.Record{Topic: "a.checkpoints.internal", Key: c.Key(), Value: c.Value()})
		w.commit(c.Group, "in", 50)
	}
	task := w.open(settings{"task.assigned.groups": "better, same,stale,gone"})
	withIDs := []string{"better:50>41", "same:50>11", "stale:50>11"}
	wantEqual(t, "first round", w.round(task, connect.Unknown), withIDs)
	wantEqual(t, "after a failed write", w.round(task, connect.Written), withIDs)
	wantEqual(t, "with no change", w.round(task, connect.Written), nil)
	wantError(t, errors.New(w.notices["inexact offsets"]), `"better" on in-0`, "sparse")

	w.sync(50)
	w.commit("better", "in", 10)
	wantEqual(t, "rewound and advanced", w.round(task, connect.Written), []string{"better:10>10", "same:50>50", "stale:50>50"})
	wantEqual(t, "notice", w.notices["inexact offsets"], "")
}

func TestACheckpointOutlivesItsGroupButNotItsTopic(t *testing.T) {
	w := newCheckpointWorld(t, nil)
	w.sync(90)
	w.commit("g", "in", 90)
	plan := func() []settings {
		tasks, err := w.connector(Checkpoint(), nil).Plan(w.source.Ctx, w.env(), 1)
		must(t, err)
		return tasks
	}
	wantEqual(t, "first round", w.round(w.open(plan()[0]), connect.Written), []string{"g:90>90"})
	wantEqual(t, "after a restart", w.round(w.open(plan()[0]), connect.Written), nil)

	w.settings["source.cluster.bootstrap.servers"] = kafkatest.New(t, standin.KafkaOptions{}).Kafka.Addr() // it has no group
	task := w.open(plan()[0])
	wantEqual(t, "with the group gone", w.round(task, connect.Written), nil)

	must(t, w.target.Kafka.DeleteTopic("a.in"))
	must(t, w.target.Kafka.CreateTopic("a.in", 1, nil))
	wantEqual(t, "with the topic made anew", w.round(task, connect.Unknown), []string{"g:0>0"})
	wantEqual(t, "after a failed write", w.round(task, connect.Written), []string{"g:0>0"})
	wantEqual(t, "once it is reset", w.round(task, connect.Written), nil)
	wantEqual(t, "tasks", len(plan()), 0)
}

func TestGroupsAreSyncedOnlyIfAsked(t *testing.T) {
	w := newCheckpointWorld(t, settings{"task.assigned.groups": "g"})
	w.sync(10)
	w.commit("g", "in", 11)
	for _, c := range []struct {
		overlay settings
		want    map[kafka.TopicPartition]int64
	}{{nil, nil}, {settings{"sync.group.offsets.enabled": "true"}, map[kafka.TopicPartition]int64{{Topic: "a.in"}: 11}}} {
		w.round(w.open(c.overlay), connect.Written)
		got, err := admin.GroupOffsets(w.target.Ctx, w.target.Client, "g")
		must(t, err)
		wantEqual(t, "offsets on the target", got, c.want)
	}
}

func TestHeartbeatsAreJavas(t *testing.T) {
	w := newCheckpointWorld(t, settings{"enabled": "false", "heartbeats.topic.replication.factor": "2", "emit.heartbeats.interval.seconds": "3600"})
	connector := w.connector(Heartbeat(), nil)
	tasks, err := connector.Plan(t.Context(), w.env(), 5)
	must(t, err)
	wantEqual(t, "tasks", tasks, []settings{{}})
	task, err := connector.Open(t.Context(), w.env())
	must(t, err)
	wantEqual(t, "topics", w.created, []connect.Topic{{Name: "heartbeats", Partitions: 1, Replication: 2, Config: settings{"cleanup.policy": "compact"}, Bookkeeping: true}})
	dst := make([]connect.Record, 4)
	_, err = task.Poll(t.Context(), dst)
	must(t, err)
	r := dst[0]
	beat, err := mm2.ParseHeartbeat(r.Key.Raw, r.Value.Raw)
	must(t, err)
	wantEqual(t, "heartbeat", beat, mm2.Heartbeat{Source: "a", Target: "b", UnixMilli: r.Time.UnixMilli()})
	wantEqual(t, "stored", fmt.Sprint(r.Position.Partition.Key, r.Position.Partition.Offset(r.Position)), "[{sourceClusterAlias a} {targetClusterAlias b}] [{offset 0}]")

	short, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if n, err := task.Poll(short, dst); n != 0 || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a poll before the next is due gave %d, %v", n, err)
	}
	change := connect.OffsetChange{Partition: r.Position.Partition.Key, Offset: connect.Fields{{Name: "offset", Value: int64(0)}}}
	alter := connector.(connect.OffsetAlterer).AlterOffsets
	must(t, alter(t.Context(), w.env(), []connect.OffsetChange{change, {}}))
	change.Offset[0].Value = int64(1)
	wantError(t, alter(t.Context(), w.env(), []connect.OffsetChange{change}), `{"offset":0}`)
}

func TestOneConfigServesAllThreeClasses(t *testing.T) {
	classes := []connect.Plugin{Source(), Checkpoint(), Heartbeat()}
	values := settings{"source.cluster.bootstrap.servers": "localhost:1", "target.cluster.bootstrap.servers": "localhost:2"}
	for _, class := range classes {
		for _, d := range connect.Parse(class.New().Declare, values, nil).Definitions {
			if !d.IsInert && !strings.Contains(d.Name, ".cluster.") && !slices.Contains(flowKeys, d.Name) {
				t.Errorf("flowKeys lacks %s", d.Name)
			}
			if d.HasDefault {
				values[d.Name] = d.DefaultValue
			}
		}
	}
	delete(values, "admin.timeout.ms") // the source class says that it has no use for it
	for _, client := range []string{"source.consumer", "source.producer", "source.admin", "target.consumer", "target.producer", "target.admin"} {
		values[client+".bootstrap.servers"], values[client+".security.protocol"] = "localhost:3", "PLAINTEXT"
	}
	for _, class := range classes {
		report := connect.Parse(class.New().Declare, values, nil)
		must(t, report.Err())
		wantEqual(t, class.Class, append(report.Warnings, report.Unknown...), nil)
	}
	values["emit.checkpoint.enabled"] = "false"
	for _, class := range classes {
		wantEqual(t, "a typo", connect.Parse(class.New().Declare, values, nil).Unknown, []string{"emit.checkpoint.enabled"})
	}
}

func TestOnlyTheCheckpointClassRefusesGroupsThatItCannotChoose(t *testing.T) {
	for key, value := range (settings{"groups": "*", "group.filter.class": "com.example.Own"}) {
		values := settings{"source.cluster.bootstrap.servers": "localhost:1", key: value}
		wantError(t, connect.Parse(Checkpoint().New().Declare, values, nil).Err(), key, value)
		must(t, connect.Parse(Source().New().Declare, values, nil).Err())
	}
}
