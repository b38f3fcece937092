package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/counter"
)

func TestStateSurvivesARestart(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	w := b.start(nil)
	for _, name := range []string{"running", "paused", "stopped"} {
		w.create(name, counting(name))
		b.waitCount(name, 10)
	}
	check(t, w.Pause(ctx, "paused"))
	check(t, w.Stop(ctx, "stopped"))
	check(t, w.stop())

	w = b.start(nil)
	w.waitStates("running", "RUNNING RUNNING")
	w.waitStates("paused", "PAUSED PAUSED")
	w.waitStates("stopped", "STOPPED")
	for _, name := range []string{"running", "paused", "stopped"} {
		must(w.PatchConfig(ctx, name, map[string]*string{"limit": new("15")}))
		check(t, w.Resume(ctx, name))
		w.waitOffsets(name, fmt.Sprintf("[{map[stream:0 topic:%s] map[next:15]}]", name))
		b.waitCount(name, 15)
	}
}

func TestAWorkerWithManyConnectorsComesBackAllAtOnce(t *testing.T) {
	const connectors = 200
	b := newBench(t)
	check(t, b.start(nil).stop())
	var stored []*kgo.Record
	for i := range connectors {
		config := fmt.Sprintf(`{"properties":{"name":"c%d","connector.class":%q,"topic":"t","limit":"0"}}`, i, counter.Class)
		stored = append(stored, &kgo.Record{Topic: "penstock-configs", Key: fmt.Append(nil, "connector-c", i), Value: []byte(config)})
	}
	check(t, b.client.ProduceSync(t.Context(), stored...).FirstErr())
	runAll := func() {
		w := b.start(nil)
		if listed := len(must(w.Connectors(t.Context()))); listed != connectors {
			t.Errorf("%d connectors are listed once the worker is ready", listed)
		}
		for i := range connectors {
			w.waitStates(fmt.Sprint("c", i), "RUNNING RUNNING")
		}
		check(t, w.stop())
	}
	runAll()

	// Coming back is slow if its rounds or writes grow with the connectors.
	var rounds atomic.Int32
	b.kafka.ControlKey(int16(kmsg.SyncGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
		rounds.Add(1)
		return nil, nil, false
	})
	before := b.count("penstock-configs")
	runAll()
	if written := b.count("penstock-configs") - before; rounds.Load() > 10 || written > 1 {
		t.Errorf("coming back took %d rounds and %d config records", rounds.Load(), written)
	}
}

func TestOffsetsOutliveAConnectorUntilReset(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	w := b.start(nil)
	w.create("c", counting("t"))
	b.waitCount("t", 10)
	check(t, w.Delete(ctx, "c"))
	w.create("c", counting("t", "limit", "12"))
	w.waitOffsets("c", "[{map[stream:0 topic:t] map[next:12]}]")
	b.waitCount("t", 12)

	_, err := w.ResetOffsets(ctx, "c")
	wantCode(t, err, 400)
	check(t, w.Stop(ctx, "c"))
	must(w.ResetOffsets(ctx, "c"))
	w.waitOffsets("c", "[]")
	must(w.AlterOffsets(ctx, "c", []runtime.Offset{{Partition: map[string]any{"topic": "t", "stream": 0}, Offset: map[string]any{"next": 7}}}))
	check(t, w.Resume(ctx, "c"))
	b.waitCount("t", 17)
}

func TestADrainingTaskCannotUndoAReset(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	w := b.start(map[string]string{"offset.flush.interval.ms": "600000"})
	w.create("c", counting("t", "limit", "100000000", "tasks.max", "3"))
	w.waitStates("c", "RUNNING RUNNING RUNNING RUNNING")
	waitFor(t, "true", func() string { return fmt.Sprint(b.count("t") > 100) })
	check(t, w.Stop(ctx, "c"))
	must(w.ResetOffsets(ctx, "c"))
	check(t, w.stop())
	if offsets := must(b.start(nil).Offsets(ctx, "c")); len(offsets) > 0 {
		t.Errorf("offsets after the reset: %v", offsets)
	}
}

func TestEverySpellingOfAnOffsetKeyIsKeptCurrent(t *testing.T) {
	b := newBench(t)
	w := b.start(map[string]string{"offset.storage.partitions": "1"})
	const javaKey = `["c",{"topic":"t","stream":0}]`
	b.write("penstock-offsets", javaKey, `{"next":4}`)
	w.create("c", counting("t"))
	w.waitOffsets("c", "[{map[stream:0 topic:t] map[next:10]}]")
	b.waitCount("t", 6)

	reader := must(kgo.NewClient(kgo.SeedBrokers(b.kafka.Addr()), kgo.ConsumeTopics("penstock-offsets")))
	defer reader.Close()
	for _, record := range reader.PollFetches(t.Context()).Records() {
		if string(record.Key) != javaKey {
			t.Errorf("an offset was stored under %s, where Java would not look", record.Key)
		}
	}
}

func TestAConnectorsOwnOffsetsTopic(t *testing.T) {
	for _, mode := range []string{"disabled", "enabled"} {
		t.Run("exactly-once "+mode, func(t *testing.T) {
			b, ctx := newBench(t), t.Context()
			w := b.start(map[string]string{"exactly.once.source.support": mode})
			b.write("penstock-offsets", `["c",{"stream":0,"topic":"t"}]`, `{"next":8}`)
			w.create("c", counting("t", "offsets.storage.topic", "own", "batch", "1"))
			w.waitOffsets("c", "[{map[stream:0 topic:t] map[next:10]}]")
			if own, written := b.count("own"), b.count("t"); own == 0 || written > 4 {
				t.Errorf("%d records in its own topic; %d written, where it should have resumed at 8", own, written)
			}
			// The worker's topic gets a copy, for a connector that goes back to it.
			must(w.PatchConfig(ctx, "c", map[string]*string{"offsets.storage.topic": nil}))
			w.waitOffsets("c", "[{map[stream:0 topic:t] map[next:10]}]")

			must(w.PatchConfig(ctx, "c", map[string]*string{"offsets.storage.topic": new("own")}))
			check(t, w.Stop(ctx, "c"))
			must(w.ResetOffsets(ctx, "c"))
			w.waitOffsets("c", "[]")
		})
	}
}

func TestDamagedRecordsAreReportedAndRestartNothing(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	w := b.start(map[string]string{"offset.storage.partitions": "1"})
	w.create("c", counting("t"))
	b.waitCount("t", 10)
	check(t, w.stop())
	position := fmt.Sprintf("partition 0, offset %d of topic penstock-offsets", b.count("penstock-offsets"))
	b.write("penstock-offsets", `["c",{"stream":0,"topic":"t"}]`, `{"next":`)
	b.write("penstock-offsets", "junk", "junk")
	b.write("penstock-configs", "connector-c", "\x00junk")
	b.write("penstock-status", "status-task-c-0", "junk")

	w = b.start(nil)
	wantText(t, w.waitStates("c", "RUNNING FAILED").Tasks[0].Trace, position, "reset its offsets")
	wantText(t, w.log.String(), "topic=penstock-configs partition=0 offset=", "topic=penstock-status", "key=junk")
	b.waitCount("t", 10)

	check(t, w.Stop(ctx, "c"))
	must(w.ResetOffsets(ctx, "c"))
	check(t, w.Resume(ctx, "c"))
	b.waitCount("t", 20)
}

func TestAMissingClassFailsAndIsLeftUntouched(t *testing.T) {
	b := newBench(t)
	other := counter.Plugin()
	other.Class = "com.example.Other"
	w := b.start(nil, other)
	w.create("c", counting("t", "connector.class", "Other"))
	b.waitCount("t", 10)
	check(t, w.stop())
	configs := b.count("penstock-configs")

	w = b.start(nil)
	status := w.waitStates("c", "FAILED FAILED")
	wantText(t, status.Connector.Trace, "Failed to find any class", "Other")
	w.waitOffsets("c", "[{map[stream:0 topic:t] map[next:10]}]")
	if status.Type != "unknown" || b.count("penstock-configs") != configs {
		t.Errorf("type %s; the config topic went from %d to %d records", status.Type, configs, b.count("penstock-configs"))
	}
}

// scripted is the counter with a say in each call to Plan and Open.
type scripted struct {
	connect.Source
	before func(call string) error
}

func script(before func(call string) error) connect.Plugin {
	return connect.Plugin{Class: "Scripted", New: func() connect.Source { return scripted{counter.Plugin().New(), before} }}
}

func (s scripted) Plan(ctx context.Context, env connect.Env, n int) ([]map[string]string, error) {
	if err := s.before("plan"); err != nil {
		return nil, err
	}
	return s.Source.Plan(ctx, env, n)
}

func (s scripted) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	if err := s.before(fmt.Sprint("open ", env.Task)); err != nil {
		return nil, err
	}
	return s.Source.Open(ctx, env)
}

func TestAPanicFailsOneTaskUntilItIsRestarted(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	var mended atomic.Bool
	var opened atomic.Int32
	w := b.start(nil, script(func(call string) error {
		if call == "open 1" && !mended.Load() {
			panic("boom")
		}
		if call == "open 0" {
			opened.Add(1)
		}
		return nil
	}))
	w.create("c", counting("t", "connector.class", "Scripted", "tasks.max", "2"))
	wantText(t, w.waitStates("c", "RUNNING RUNNING FAILED").Tasks[1].Trace, "boom")
	b.waitCount("t", 10)

	mended.Store(true)
	reply := must(w.Restart(ctx, "c", runtime.RestartOptions{IncludeTasks: true, OnlyFailed: true}))
	if got := reply.Tasks[0].State.State + " " + reply.Tasks[1].State.State; got != "RUNNING RESTARTING" {
		t.Errorf("the reply shows %s", got)
	}
	w.waitStates("c", "RUNNING RUNNING RUNNING")
	b.waitCount("t", 20)
	if opened.Load() != 1 {
		t.Errorf("the healthy task was opened %d times", opened.Load())
	}
	check(t, w.RestartTask(ctx, "c", 0))
	waitFor(t, "2", func() string { return fmt.Sprint(opened.Load()) })
}

func TestAPassingFaultInPlanShowsAndHeals(t *testing.T) {
	b := newBench(t)
	var mended atomic.Bool
	w := b.start(nil, script(func(string) error {
		if !mended.Load() {
			return connect.Retriable(errors.New("the catalogue is down"))
		}
		return nil
	}))
	w.create("c", counting("t", "connector.class", "Scripted"))
	waitFor(t, "true", func() string {
		trace := must(w.Status(t.Context(), "c")).Connector.Trace
		return fmt.Sprint(strings.HasPrefix(trace, "Stalled since 2") && strings.HasSuffix(trace, "the catalogue is down"))
	})
	mended.Store(true)
	if trace := w.waitStates("c", "RUNNING RUNNING").Connector.Trace; trace != "" {
		t.Errorf("the trace stayed: %s", trace)
	}
}

func TestSecretsStayOutOfTheConfigTopicTracesAndLogs(t *testing.T) {
	b := newBench(t)
	file := filepath.Join(t.TempDir(), "s.properties")
	check(t, os.WriteFile(file, []byte("pw=hunter2-topic\n"), 0o600))
	w := b.start(map[string]string{
		"config.providers": "file", "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
	}, script(func(call string) error {
		if call == "plan" {
			return nil
		}
		return errors.New("cannot log in with hunter2-topic")
	}))
	placeholder := "${file:" + file + ":pw}"
	w.create("c", counting(placeholder, "connector.class", "Scripted"))
	status := w.waitStates("c", "RUNNING FAILED")
	shown := fmt.Sprint(status, must(w.Connector(t.Context(), "c")), must(w.Tasks(t.Context(), "c")), w.log)
	if wantText(t, shown, placeholder, "cannot log in with"); strings.Contains(shown, "hunter2") {
		t.Errorf("the secret shows in %s", shown)
	}
}

func TestWithKafkaDownTheWorkerSaysSoAndRecovers(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	var down atomic.Bool
	b.kafka.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		b.kafka.KeepControl()
		return nil, errors.New("down"), down.Load()
	})
	w := b.start(map[string]string{"session.timeout.ms": "2000", "task.shutdown.graceful.timeout.ms": "200", "offset.flush.timeout.ms": "200"})
	w.create("c", counting("t", "limit", "100000000", "interval.ms", "20"))
	w.waitStates("c", "RUNNING RUNNING")

	down.Store(true)
	wantText(t, w.waitStates("c", "UNASSIGNED UNASSIGNED").Tasks[0].Trace, "Stalled since 2", "cannot reach Kafka")
	wantCode(t, w.Health(ctx), 500)
	if names := must(w.Connectors(ctx)); len(names) != 1 {
		t.Errorf("connectors with Kafka down: %v", names)
	}

	down.Store(false)
	if trace := w.waitStates("c", "RUNNING RUNNING").Tasks[0].Trace; trace != "" {
		t.Errorf("the trace stayed: %s", trace)
	}
	before := b.count("t")
	waitFor(t, "true", func() string { return fmt.Sprint(b.count("t") > before && w.Health(ctx) == nil) })
}

func TestUnfitInternalTopicsStopTheStart(t *testing.T) {
	b := newBench(t)
	must(b.admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact,delete")}, "a-offsets"))
	wantText(t, b.refusal(map[string]string{"group.id": "a"}), "a-offsets", "offset.storage.topic", "cleanup.policy=compact,delete", "--add-config")
	must(b.admin.CreateTopic(t.Context(), 2, 1, map[string]*string{"cleanup.policy": new("compact")}, "b-configs"))
	wantText(t, b.refusal(map[string]string{"group.id": "b"}), "b-configs", "2 partitions")
}

func TestInternalTopicsAreCreatedAsSet(t *testing.T) {
	b := newBench(t)
	b.start(map[string]string{"status.storage.topic": "st", "status.storage.partitions": "2", "status.storage.segment.ms": "60000"})
	topics := must(b.admin.ListTopics(t.Context()))
	if got := fmt.Sprint(len(topics["penstock-configs"].Partitions), len(topics["penstock-offsets"].Partitions), len(topics["st"].Partitions)); got != "1 25 2" {
		t.Errorf("partitions: %s", got)
	}
	var settings string
	for _, setting := range must(b.admin.DescribeTopicConfigs(t.Context(), "st"))[0].Configs {
		settings += setting.Key + "=" + setting.MaybeValue() + " "
	}
	wantText(t, settings, "cleanup.policy=compact ", "segment.ms=60000 ")
}

func TestActiveTopicsComeBackAfterAReset(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	w := b.start(nil)
	w.create("c", counting("t", "limit", "100000000", "interval.ms", "20"))
	topics := func() string { return fmt.Sprint(must(w.Topics(ctx, "c"))) }
	waitFor(t, "[t]", topics)
	check(t, w.Pause(ctx, "c"))
	w.waitStates("c", "PAUSED PAUSED")
	check(t, w.ResetTopics(ctx, "c"))
	waitFor(t, "[]", topics)
	check(t, w.Resume(ctx, "c"))
	waitFor(t, "[t]", topics)
}

func TestLogLevels(t *testing.T) {
	w := newBench(t).start(nil)
	log := w.Logger("com.example.Thing")
	log.Debug("unheard")
	check(t, w.SetClusterLevel(t.Context(), "com.example", "debug"))
	log.Debug("heard")
	if text := w.log.String(); strings.Contains(text, "unheard") || !strings.Contains(text, "msg=heard") {
		t.Errorf("log: %s", text)
	}
	if levels := w.Loggers(); levels["com.example.Thing"].Level != "DEBUG" || levels["root"].Level != "INFO" || levels["root"].LastModified != nil {
		t.Errorf("levels: %v", levels)
	}
	_, err := w.SetLevel("root", "loud")
	wantCode(t, err, 404)
}
