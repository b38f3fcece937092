package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/internal/standin"
)

// writeRig is a stand-in cluster with a client, for tests that write.
type writeRig struct {
	*testing.T
	kafka   *standin.Kafka
	client  *Client
	ctx     context.Context
	trouble atomic.Pointer[error]
}

func newWriteRig(t *testing.T, o standin.KafkaOptions) *writeRig {
	r := &writeRig{T: t}
	var err error
	r.kafka, err = standin.StartKafka(o)
	r.ok(err)
	t.Cleanup(r.kafka.Close)
	r.client, err = NewClient(&Settings{Servers: []string{r.kafka.Addr()}}, nil)
	r.ok(err)
	t.Cleanup(r.client.Close)
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return r
}

func (r *writeRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// writer makes a writer from name=value properties.
func (r *writeRig) writer(o WriterOptions, properties ...string) *Writer {
	values := map[string]string{"retry.backoff.ms": "2", "retry.backoff.max.ms": "20"}
	maps.Copy(values, propertiesOf(properties...))
	var p ProducerSettings
	r.ok(connect.Parse(p.Declare, values, nil).Err())
	o.Trouble = func(err error) { r.trouble.Store(&err) }
	if o.CreateTopic == nil {
		o.CreateTopic = r.client.AutoCreateTopic
	}
	w := r.client.NewWriter(&p, o)
	r.Cleanup(w.Close)
	return w
}

func propertiesOf(properties ...string) map[string]string {
	values := map[string]string{}
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		values[name] = value
	}
	return values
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
		case <-r.ctx.Done():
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
	reader, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.kafka.Addr()), kgo.ConsumeTopics("t"), kgo.KeepControlRecords())...)
	r.ok(err)
	defer reader.Close()
	ends := map[int32]int64{}
	for _, p := range r.kafka.PartitionInfos("t") {
		if p.HighWatermark > 0 {
			ends[p.Partition] = p.HighWatermark
		}
	}
	var records []*kgo.Record
	for len(ends) > 0 {
		fetches := reader.PollFetches(r.ctx)
		r.ok(fetches.Err())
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

func (r *writeRig) fault(key kmsg.Key, err *kerr.Error, count int) *kfake.FaultHandle {
	return r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err, Count: count})
}

// stall holds the next request of a kind. It returns a channel that is closed
// when one has come, and a function that lets it go on.
func (r *writeRig) stall(key kmsg.Key) (arrived chan struct{}, release func()) {
	arrived = make(chan struct{})
	held, release := context.WithCancel(r.ctx)
	r.Cleanup(release)
	r.kafka.ControlKey(int16(key), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.kafka.DropControl()
		select {
		case <-arrived:
		default:
			close(arrived)
			r.kafka.SleepControl(func() { <-held.Done() })
		}
		return nil, nil, false
	})
	return arrived, release
}

func (r *writeRig) until(what string, condition func() bool) {
	r.Helper()
	for !condition() {
		if !signal.Sleep(r.ctx, 5*time.Millisecond) {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

// awaitTrouble waits for trouble that holds text, or for none if text is empty.
func (r *writeRig) awaitTrouble(text string) {
	r.Helper()
	r.until("the trouble "+strconv.Quote(text), func() bool {
		told := r.trouble.Load()
		return told != nil && (*told == nil) == (text == "") && (text == "" || strings.Contains((*told).Error(), text))
	})
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error should mention %q: %v", word, err)
		}
	}
}
