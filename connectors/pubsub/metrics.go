package pubsub

import (
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func gauge(name, help string) *connect.Metric {
	return &connect.Metric{Name: "penstock_pubsub_" + name, Help: help}
}

func counter(name, help string) *connect.Metric {
	m := gauge(name+"_total", help)
	m.Counter = true
	return m
}

var (
	oldestMetric     = gauge("oldest_unacked_message_age_seconds", "Time since the task received the oldest message it has not settled.")
	messagesMetric   = gauge("outstanding_messages", "Messages that the task has received and not settled.")
	bytesMetric      = gauge("outstanding_bytes", "Bytes of data and attributes in the outstanding messages.")
	windowMetric     = gauge("delivered_window_ids", "Delivered messages remembered; a connector's tasks on one worker share them.")
	receivedMetric   = counter("messages_received", "Deliveries from Pub/Sub, redeliveries included.")
	suppressedMetric = counter("redeliveries_suppressed", "Redeliveries that were acked without writing a second record.")
	acksMetric       = counter("acks", "Acks that Pub/Sub took.")
	failedAcksMetric = counter("failed_acks", "Acks whose first attempt failed.")
	nacksMetric      = counter("nacks", "Messages given back to Pub/Sub after a failed send, an expiry, a pause or a stop.")
	expiriesMetric   = counter("expiries", "Messages nacked because they were held for the cache expiration deadline.")

	metrics = []*connect.Metric{
		oldestMetric, messagesMetric, bytesMetric, windowMetric,
		receivedMetric, suppressedMetric, acksMetric, failedAcksMetric, nacksMetric, expiriesMetric,
	}
)

type counts struct {
	received, suppressed, acks, failedAcks, nacks, expiries atomic.Int64
}

// Measure reports the task's metrics.
func (t *task) Measure(report func(*connect.Metric, float64, ...string)) {
	now := time.Now()
	t.mu.Lock()
	held, bytes, oldest := t.held, t.bytes, time.Duration(0)
	for _, queue := range [...][]*message{t.polled, t.queued} {
		if len(queue) > 0 {
			oldest = max(oldest, now.Sub(queue[0].received))
		}
	}
	t.mu.Unlock()

	report(oldestMetric, oldest.Seconds())
	report(messagesMetric, float64(held))
	report(bytesMetric, float64(bytes))
	report(windowMetric, float64(t.tracker.trim(now)))
	report(receivedMetric, float64(t.counts.received.Load()))
	report(suppressedMetric, float64(t.counts.suppressed.Load()))
	report(acksMetric, float64(t.counts.acks.Load()))
	report(failedAcksMetric, float64(t.counts.failedAcks.Load()))
	report(nacksMetric, float64(t.counts.nacks.Load()))
	report(expiriesMetric, float64(t.counts.expiries.Load()))
}
