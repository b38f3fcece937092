package pubsub

import (
	"context"
	"runtime"
	"testing"
	"time"
	"weak"
)

func TestAnUnqueuedMessageLetsGoOfItsResponse(t *testing.T) {
	for name, prepare := range map[string]func(*tracker, *message){
		"given back": func(*tracker, *message) {},
		"delivered":  func(shared *tracker, copied *message) { shared.release(copied, true, time.Now()) },
		"in flight":  func(shared *tracker, copied *message) { shared.claim(copied, false) },
	} {
		t.Run(name, func(t *testing.T) {
			ended, end := context.WithCancel(t.Context())
			end()
			e := &engine{maxMessages: 16, maxBytes: 1000}
			shared := newTracker(newWindow(windowLimits{age: time.Hour, ids: 10}), 10)
			s := &session{task: &task{engine: e, tracker: shared, dialer: &dialer{}}, leases: newLeases(e), lines: newLines(), stopping: ended, severed: ended}
			messages := []message{{content: content{ID: "1", Data: make([]byte, 1<<10), PublishTime: time.Now()}}}
			data := weak.Make(&messages[0].Data[0])
			prepare(shared, &message{ref: e.identify(&messages[0].content, false), leases: s.leases})

			s.admit(&response{messages: messages})
			s.lines.running.Wait()
			runtime.GC()
			equal(t, "the response is kept", data.Value() != nil, false)
			due := s.leases.nextRound(time.Now())
			equal(t, "outcomes", len(due.acks)+len(due.nacks), 1)
		})
	}
}
