package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mapstore"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/runtime"
)

const copyMapTopic = "mm2-offset-map.connector.copy.internal"

// hostedCopy is a world whose connector, named "copy", runs in a real worker. Only
// an idle partition or a stop has its offsets stored.
type hostedCopy struct {
	*world
	host              *runtime.Worker
	target            *cluster.Client
	mapTopic, written string
}

// underBothGuarantees runs a test under at-least-once and exactly-once.
func underBothGuarantees(t *testing.T, test func(t *testing.T, exactlyOnce string)) {
	t.Parallel()
	t.Run("at least once", func(t *testing.T) { test(t, "disabled") })
	t.Run("exactly once", func(t *testing.T) { test(t, "enabled") })
}

func hostCopy(w *world, exactlyOnce string, transforms ...connect.TransformPlugin) *hostedCopy {
	h := &hostedCopy{world: w, mapTopic: copyMapTopic, written: "in"}
	if w.settings["connector.class"] = w.plugin.Class; w.plugin.Class != Source().Class {
		h.mapTopic, h.written = "mm2-offset-map.a.internal", "a.in"
	}
	loaded, err := runtime.LoadSettings(settings{
		"bootstrap.servers": w.destination.Addr(), "offset.flush.interval.ms": "3600000", "heartbeat.interval.ms": "100",
		"exactly.once.source.support": exactlyOnce, "offset.storage.partitions": "1", "status.storage.partitions": "1",
	})
	must(w.t, err)
	h.host, err = runtime.New(loaded, runtime.Options{Plugins: []connect.Plugin{w.plugin}, Transforms: transforms, Log: slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	must(w.t, err)
	h.target, err = cluster.NewClient(&kafka.Settings{Servers: []string{w.destination.Addr()}}, nil)
	must(w.t, err)
	var running sync.WaitGroup
	running.Go(func() {
		if err := h.host.Run(w.t.Context()); err != nil {
			w.t.Errorf("the worker: %v", err)
		}
	})
	w.t.Cleanup(func() {
		running.Wait()
		if h.target.Close(); w.t.Failed() {
			w.t.Log(w.log.String())
		}
	})
	eventually(w.t, "the worker is ready", func() bool { return h.host.Health(w.t.Context()) == nil })
	return h
}

func (h *hostedCopy) create() *hostedCopy {
	h.t.Helper()
	_, err := h.host.Create(h.t.Context(), "copy", h.settings, "")
	must(h.t, err)
	return h
}

// awaitTask waits until the first task runs, with a trace that has these parts, or with none.
func (h *hostedCopy) awaitTask(parts ...string) {
	h.t.Helper()
	var status runtime.ConnectorStatus
	defer func() {
		if h.t.Failed() {
			h.t.Logf("status: %+v", status)
		}
	}()
	eventually(h.t, fmt.Sprintf("the task runs and says %q", parts), func() bool {
		if status, _ = h.host.Status(h.t.Context(), "copy"); len(status.Tasks) == 0 {
			return false
		}
		task := status.Tasks[0].State
		return task.State == "RUNNING" && (len(parts) > 0 || task.Trace == "") &&
			!slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(task.Trace, part) })
	})
}

func (h *hostedCopy) stopConnector() {
	h.t.Helper()
	must(h.t, h.host.Stop(h.t.Context(), "copy"))
	// The status drops a task before it has closed.
	eventually(h.t, "the task has stopped", func() bool { return h.logged("msg=Stopped connector=copy task=0") })
}

func (h *hostedCopy) awaitStored(offset string) {
	h.t.Helper()
	eventually(h.t, "the stored offset has "+offset, func() bool {
		offsets, _ := h.host.Offsets(h.t.Context(), "copy")
		return strings.Contains(fmt.Sprint(offsets), offset)
	})
}

// committedIn returns a partition's committed records.
func committedIn(t testing.TB, broker *standin.Kafka, topic string, partition int32) (records []*kgo.Record) {
	info := broker.PartitionInfo(topic, partition)
	if info == nil {
		return nil
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for next := info.LogStartOffset; next < info.LastStableOffset; {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}

// translator waits until the map reaches a partition's end, and translates by it.
func (h *hostedCopy) translator(partition int32) func(g int64) offsetmap.Translation {
	h.t.Helper()
	source := h.source.PartitionInfo("in", partition)
	var chain *offsetmap.Chain
	eventually(h.t, "the map reaches the source's end", func() bool {
		m, _ := mapstore.Read(h.t.Context(), h.target, h.mapTopic, nil)
		must(h.t, m.Problem())
		chain = m.Chain(offsetmap.ID{Connector: "copy", Topic: "in", Partition: partition, TargetTopic: h.written})
		return chain != nil && chain.End() == source.HighWatermark
	})
	logs := offsetmap.Logs{SourceStart: source.LogStartOffset, SourceEnd: source.HighWatermark}
	if topic, err := h.target.Topic(h.t.Context(), h.written); err == nil {
		logs.TargetID, logs.TargetEnd = topic.ID, h.destination.PartitionInfo(h.written, partition).HighWatermark
	}
	return func(g int64) offsetmap.Translation { return chain.Translate(g, logs) }
}

// wantExact checks that from each source offset, beginning at from, a group would
// read the same keys in the copy, which has that many records.
func (h *hostedCopy) wantExact(partition int32, from int64, copied int) {
	h.t.Helper()
	translate := h.translator(partition)
	originals, copies := committedIn(h.t, h.source, "in", partition), committedIn(h.t, h.destination, h.written, partition)
	wantEqual(h.t, "records in the copy", len(copies), copied)
	isCopied := map[string]bool{}
	for _, r := range copies {
		isCopied[string(r.Key)] = true
	}
	nextKey := func(records []*kgo.Record, offset int64) string {
		if i := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Offset >= offset && isCopied[string(r.Key)] }); i >= 0 {
			return string(records[i].Key)
		}
		return "the end"
	}
	for g := from; g <= h.source.PartitionInfo("in", partition).HighWatermark; g++ {
		got := translate(g)
		wantEqual(h.t, fmt.Sprintf("offset %d of partition %d, translated as %+v", g, partition, got),
			[]any{got.Quality, nextKey(copies, got.Offset)}, []any{offsetmap.Exact, nextKey(originals, g)})
	}
}

func (h *hostedCopy) transact(end kgo.TransactionEndTry, records ...*kgo.Record) {
	h.t.Helper()
	producer := h.producer(kgo.TransactionalID("source"))
	defer producer.Close()
	must(h.t, producer.BeginTransaction())
	h.send(producer, records...)
	must(h.t, producer.EndTransaction(h.t.Context(), end))
}
