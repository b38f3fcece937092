package producer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

// writeRig adds writers, and the trouble that they report, to the shared rig.
type writeRig struct {
	*kafkatest.Rig
	trouble atomic.Pointer[error]
}

func newWriteRig(t *testing.T, o standin.KafkaOptions, properties ...string) *writeRig {
	return &writeRig{Rig: kafkatest.New(t, o, properties...)}
}

// writer makes a writer from name=value properties.
func (r *writeRig) writer(o Options, properties ...string) *Writer {
	values := map[string]string{"retry.backoff.ms": "2", "retry.backoff.max.ms": "20"}
	maps.Copy(values, kafkatest.Properties(properties...))
	var p Settings
	r.Must(connect.Parse(p.Declare, values, nil).Err())
	o.Trouble = func(err error) { r.trouble.Store(&err) }
	if o.CreateTopic == nil {
		o.CreateTopic = func(ctx context.Context, topic string) error { return admin.AutoCreateTopic(ctx, r.Client, topic) }
	}
	w := NewWriter(r.Client, &p, o)
	r.Cleanup(w.Close)
	return w
}

// numbered returns messages for partition 0 of topic t, with the values from up to to.
func numbered(from, to int) []Message {
	var msgs []Message
	for i := from; i < to; i++ {
		msgs = append(msgs, Message{Topic: "t", Value: []byte(strconv.Itoa(i))})
	}
	return msgs
}

// start writes msgs and returns a function that waits for them.
func (r *writeRig) start(w *Writer, msgs []Message) (wait func()) {
	done := make(chan struct{})
	w.Write(msgs, func() { close(done) })
	return func() {
		r.Helper()
		select {
		case <-done:
		case <-r.Ctx.Done():
			r.Fatal("the write was never settled")
		}
	}
}

// results checks each message's result, spelt W(ritten), R(ejected), U(nsent) or ? (unknown).
func (r *writeRig) results(msgs []Message, want string) {
	r.Helper()
	got := ""
	for _, m := range msgs {
		switch {
		case (m.Err == nil) != (m.Result == connect.Written):
			r.Fatalf("result %v with error %v", m.Result, m.Err)
		case m.Result == connect.Written:
			got += "W"
		case m.Result == connect.Unknown:
			got += "?"
		case IsRejected(m.Err):
			got += "R"
		default:
			got += "U"
		}
	}
	if got != want {
		r.Fatalf("results are %s, want %s; the last error is %v", got, want, msgs[len(msgs)-1].Err)
	}
}

// read returns what topic t holds, by an independent client.
func (r *writeRig) read(options ...kgo.Opt) []*kgo.Record {
	r.Helper()
	reader, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.Kafka.Addr()), kgo.ConsumeTopics("t"), kgo.KeepControlRecords())...)
	r.Must(err)
	defer reader.Close()
	ends := map[int32]int64{}
	for _, p := range r.Kafka.PartitionInfos("t") {
		if p.HighWatermark > 0 {
			ends[p.Partition] = p.HighWatermark
		}
	}
	var records []*kgo.Record
	for len(ends) > 0 {
		fetches := reader.PollFetches(r.Ctx)
		r.Must(fetches.Err())
		for record := range fetches.RecordsAll() {
			if record.Offset+1 == ends[record.Partition] {
				delete(ends, record.Partition)
			}
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}

// holds checks the committed values of topic t.
func (r *writeRig) holds(want ...Message) {
	r.Helper()
	got := r.read(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if !slices.EqualFunc(got, want, func(g *kgo.Record, w Message) bool { return string(g.Value) == string(w.Value) }) {
		var values []string
		for _, g := range got {
			values = append(values, fmt.Sprintf("%.8s", g.Value))
		}
		r.Fatalf("want %d records, and the topic holds %d: %.500s", len(want), len(got), fmt.Sprint(values))
	}
}

// awaitTrouble waits for trouble that holds text, or for none if text is empty.
func (r *writeRig) awaitTrouble(text string) {
	r.Helper()
	r.Until("the trouble "+strconv.Quote(text), func() bool {
		told := r.trouble.Load()
		return told != nil && (*told == nil) == (text == "") && (text == "" || strings.Contains((*told).Error(), text))
	})
}
