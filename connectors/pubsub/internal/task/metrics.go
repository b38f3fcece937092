package task

import (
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

	// Metrics lists what Measure reports.
	Metrics = []*connect.Metric{
		oldestMetric, messagesMetric, bytesMetric, windowMetric,
		receivedMetric, suppressedMetric, acksMetric, failedAcksMetric, nacksMetric, expiriesMetric,
	}
)

// Measure reports the task's metrics.
func (t *Task) Measure(report func(*connect.Metric, float64, ...string)) {
	now := time.Now()
	held, counts := t.buffer.stats(now), t.subscriber.Counts()
	report(oldestMetric, held.oldest.Seconds())
	report(messagesMetric, float64(held.messages))
	report(bytesMetric, float64(held.bytes))
	report(windowMetric, float64(t.filter.Trim(now)))
	report(receivedMetric, float64(counts.Received.Load()))
	report(suppressedMetric, float64(t.suppressed.Load()))
	report(acksMetric, float64(counts.Acks.Load()))
	report(failedAcksMetric, float64(counts.FailedAcks.Load()))
	report(nacksMetric, float64(counts.Nacks.Load()))
	report(expiriesMetric, float64(held.expiries))
}
