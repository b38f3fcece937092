package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

// tally is a sink that counts records, and fails at the value "fatal".
type tally struct{ count *atomic.Int64 }

func (tally) Declare(*connect.Config)                                       {}
func (s tally) Open(context.Context, connect.Env) (connect.SinkTask, error) { return s, nil }
func (tally) Close(context.Context) error                                   { return nil }

func (s tally) Put(_ context.Context, records []connect.SinkRecord, done func()) error {
	for i := range records {
		if string(records[i].Value.Raw) == "fatal" {
			return errors.New("no such table")
		}
		records[i].Result = connect.Written
		s.count.Add(1)
	}
	done()
	return nil
}

func TestASinksOffsetsAreItsGroups(t *testing.T) {
	b, ctx, count := newBench(t), t.Context(), new(atomic.Int64)
	plugin := connect.Plugin{Class: "com.example.TallySink", NewSink: func() connect.Sink { return tally{count} }}
	w := b.start(map[string]string{"exactly.once.source.support": "enabled", "consumer.heartbeat.interval.ms": "50"}, plugin)
	must(b.admin.CreateTopic(ctx, 1, 1, nil, "t"))
	for range 3 {
		b.write("t", "k", "v")
	}
	w.create("c", map[string]string{"connector.class": "TallySink", "topics": "t"})
	const atThree = "[{map[kafka_partition:0 kafka_topic:t] map[kafka_offset:3]}]"
	w.waitOffsets("c", atThree)
	if status := w.waitStates("c", "RUNNING RUNNING"); status.Type != "sink" {
		t.Errorf("its type is %s", status.Type)
	}
	wantText(t, fmt.Sprint(w.Plugins(true)), "com.example.TallySink sink")
	scrape := func(series string) func() string {
		return func() string {
			reply := httptest.NewRecorder()
			w.Metrics().ServeHTTP(reply, httptest.NewRequestWithContext(ctx, "GET", "/", nil))
			_, rest, _ := strings.Cut(reply.Body.String(), "\n"+series+"{")
			line, _, _ := strings.Cut(rest, "\n")
			return line[strings.LastIndex(line, " ")+1:]
		}
	}
	waitFor(t, "3", scrape("kafka_connect_sink_task_sink_record_send_total"))
	waitFor(t, "", scrape("kafka_connect_source_task_source_record_poll_total"))

	at := func(topic string, partition, offset any) []runtime.Offset {
		return []runtime.Offset{{Partition: map[string]any{"kafka_topic": topic, "kafka_partition": partition}, Offset: map[string]any{"kafka_offset": offset}}}
	}
	_, err := w.AlterOffsets(ctx, "c", at("t", 0, 1))
	wantCode(t, err, 400)
	check(t, w.Stop(ctx, "c"))
	for _, wrong := range [][]runtime.Offset{at("", 0, 1), at("t", "x", 1), at("t", 0, 1.5), at("t", 0, nil), at("t", 0, -1), at("t", 7, 1), at("other", 0, 1)} {
		_, err = w.AlterOffsets(ctx, "c", wrong)
		wantCode(t, err, 400)
	}
	must(w.AlterOffsets(ctx, "c", at("t", "0", "1")))
	check(t, w.Resume(ctx, "c"))
	w.waitOffsets("c", atThree)
	waitFor(t, "5", func() string { return fmt.Sprint(count.Load()) })

	b.write("t", "k", "fatal")
	b.write("t", "k", "v")
	wantText(t, w.waitStates("c", "RUNNING FAILED").Tasks[0].Trace, "no such table")
	waitFor(t, "2", scrape("penstock_sink_lag_records"))

	// A worker without the class still knows where a sink's offsets are.
	check(t, w.Stop(ctx, "c"))
	check(t, w.stop())
	w = b.start(nil)
	w.waitOffsets("c", atThree)
	must(w.ResetOffsets(ctx, "c"))
	w.waitOffsets("c", "[]")
}
