package publisher

import "github.com/penstock-connect/penstock/connect"

var (
	messagesMetric = &connect.Metric{
		Name: "penstock_pubsub_unconfirmed_messages", Help: "Messages that a sink task has queued or sent, and Pub/Sub has not confirmed.",
	}
	bytesMetric     = &connect.Metric{Name: "penstock_pubsub_unconfirmed_bytes", Help: "Encoded size of the unconfirmed messages."}
	publishedMetric = &connect.Metric{Name: "penstock_pubsub_messages_published_total", Help: "Messages that Pub/Sub confirmed.", Counter: true}
	requestsMetric  = &connect.Metric{Name: "penstock_pubsub_publish_requests_total", Help: "Publish requests, retries included.", Counter: true}
	failedMetric    = &connect.Metric{Name: "penstock_pubsub_failed_publish_requests_total", Help: "Publish requests that failed.", Counter: true}

	// Metrics lists what Measure reports.
	Metrics = []*connect.Metric{messagesMetric, bytesMetric, publishedMetric, requestsMetric, failedMetric}
)

// Measure reports the task's metrics.
func (p *Publisher) Measure(report func(*connect.Metric, float64, ...string)) {
	p.mu.Lock()
	messages, bytes := p.messages, p.bytes
	p.mu.Unlock()
	report(messagesMetric, float64(messages))
	report(bytesMetric, float64(bytes))
	report(publishedMetric, float64(p.client.published.Load()))
	report(requestsMetric, float64(p.client.requests.Load()))
	report(failedMetric, float64(p.client.failedRequests.Load()))
}
