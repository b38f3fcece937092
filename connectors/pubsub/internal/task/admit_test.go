package task

import (
	"log/slog"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/subscriber"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

// interceptor runs received in place of its admitter's Received.
type interceptor struct {
	*admitter
	received func(*subscriber.Session, []*subscriber.Delivery)
}

func (i interceptor) Received(s *subscriber.Session, deliveries []*subscriber.Delivery, _ bool) {
	i.received(s, deliveries)
}

func TestAnUnqueuedMessageLetsGoOfItsResponse(t *testing.T) {
	for name, prepare := range map[string]func(*dedup.Filter, *dedup.Copy){
		"given back": func(*dedup.Filter, *dedup.Copy) {},
		"delivered":  func(f *dedup.Filter, earlier *dedup.Copy) { f.Release(earlier, true, time.Now()) },
		"in flight":  func(f *dedup.Filter, earlier *dedup.Copy) { f.Claim(earlier, time.Now()) },
	} {
		t.Run(name, func(t *testing.T) {
			task := taskWithOneMessage(t)
			a := task.newAdmitter()
			var data weak.Pointer[byte]
			var held *subscriber.Delivery
			s, err := task.subscriber.Start(interceptor{a, func(s *subscriber.Session, deliveries []*subscriber.Delivery) {
				held, data = deliveries[0], weak.Make(&deliveries[0].Content.Data[0])
				earlier := task.filter.Identify(&held.Content, false)
				prepare(task.filter, &earlier)
				s.Abort()
				a.Received(s, deliveries, false)
			}})
			must(t, err)
			<-s.Done()

			runtime.GC()
			if data.Value() != nil {
				t.Error("the response is kept")
			}
			if outcomes := task.suppressed.Load() + task.subscriber.Counts().Nacks.Load(); outcomes != 1 {
				t.Errorf("%d acks and nacks, want 1", outcomes)
			}
			runtime.KeepAlive(held)
		})
	}
}

func taskWithOneMessage(t *testing.T) *Task {
	server, err := pubsubfake.Start(0)
	must(t, err)
	t.Cleanup(server.Close)
	server.CreateSubscription("p", "t", "s", pubsubfake.SubscriptionOptions{})
	_, err = server.Publish("p", "t", pubsubfake.Message{Data: make([]byte, 1<<10)})
	must(t, err)

	env := connect.Env{Log: slog.New(slog.DiscardHandler), Trouble: func(error) {}}
	var connection conn.Settings
	declare := func(c *connect.Config) { connection.Declare(c, "endpoint", "emulator") }
	must(t, connect.Parse(declare, map[string]string{"endpoint": server.Addr(), "emulator": "true"}, nil).Err())
	dialer, err := connection.NewDialer(t.Context(), env.Log)
	must(t, err)
	filter := new(dedup.Windows).Open(dedup.Settings{Limits: dedup.Limits{Age: time.Hour, IDs: 10}}, false)
	pull := subscriber.Settings{Subscription: "projects/p/subscriptions/s", Streams: 1, MaxMessages: 16, MaxBytes: 1000, MaxExtension: time.Hour}
	task := Start(Settings{Pull: pull, Expiry: time.Hour}, env, dialer, filter, false)
	t.Cleanup(task.release)
	return task
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
