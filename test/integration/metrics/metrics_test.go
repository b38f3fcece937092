//go:build integration

package metrics

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	polled  = "kafka_connect_source_task_source_record_poll_total"
	written = "kafka_connect_source_task_source_record_write_total"
	active  = "kafka_connect_source_task_source_record_active_count"
	lag     = "penstock_kafka_source_lag_records"
	stalled = "penstock_task_stalled"
	since   = "penstock_task_stalled_since_timestamp_seconds"
)

func TestMetricsTellWhatHappened(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var scrapes []scrape
	var scenarios sync.WaitGroup
	for name, scenario := range map[string]func(*testing.T) scrape{
		"kafka source": copyATopic, "pubsub source": pullMessages, "mirror": mirrorATopic, "outage": loseKafka, "sink": publishATopic,
	} {
		scenarios.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := scenario(t)
				mu.Lock()
				defer mu.Unlock()
				scrapes = append(scrapes, s)
			})
		})
	}
	if scenarios.Wait(); len(scrapes) == 5 {
		checkNamesInUse(t, scrapes...)
	}
}

// lint takes a scrape, which promtool must accept.
func lint(t *testing.T, worker *rig.Worker) scrape {
	t.Helper()
	s := scrapeOf(t, worker)
	_, err := promtool(s.text, "check", "metrics")
	rig.Check(t, err)
	return s
}

func fillTopic(t *testing.T, partitions, records int) string {
	t.Helper()
	topic := rig.Name("in")
	rig.Check(t, kafka.CreateTopic(topic, partitions, nil))
	batch := make([]*kgo.Record, records)
	for i := range batch {
		batch[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Key: []byte(strconv.Itoa(i)), Value: []byte("a value")}
	}
	// One batch a partition, so that a rate limit has it decoded. Forwarded bytes count otherwise.
	client, err := kafka.Client(kgo.ManualFlushing(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(records+1))
	rig.Check(t, err)
	defer client.Close()
	sent := kgo.AbortingFirstErrPromise(client)
	for _, record := range batch {
		client.Produce(t.Context(), record, sent.Promise())
	}
	rig.Check(t, client.Flush(t.Context()))
	rig.Check(t, sent.Err())
	return topic
}

// contents counts what an independent client reads from a topic.
func contents(t *testing.T, topic string, atLeast int) (records, bytes float64) {
	t.Helper()
	read, err := kafka.WaitRecords(topic, atLeast, rig.ReadCommitted)
	rig.Check(t, err)
	for _, r := range read {
		bytes += float64(len(r.Key) + len(r.Value))
		for _, h := range r.Headers {
			bytes += float64(len(h.Key) + len(h.Value))
		}
	}
	return float64(len(read)), bytes
}

func copyConfig(from, to string) map[string]string {
	return map[string]string{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": kafka.DirectBootstrap(), "topics": from, "topic.format": to,
	}
}

// awaitGone deletes a connector, and waits for its last series to go.
func awaitGone(t *testing.T, worker *rig.Worker, name string) {
	t.Helper()
	rig.Check(t, worker.DeleteConnector(name))
	rig.Eventually(t, rig.Patience, func() error {
		if left := scrapeOf(t, worker).with("connector", name).samples; len(left) > 0 {
			return fmt.Errorf("these series outlive their connector: %v", left)
		}
		return nil
	})
	await(t, worker, "", sums{"kafka_connect_worker_connector_count": 0, "kafka_connect_worker_task_count": 0})
}

func copyATopic(t *testing.T) scrape {
	const total = 3000
	worker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.DirectBootstrap(), Properties: map[string]string{"producer.delivery.timeout.ms": "150000"},
	})
	out := rig.Name("out")
	config := copyConfig(fillTopic(t, 3, total), out)
	// The first batch takes all but one record of each partition; the next is an hour off.
	config["tasks.max"], config["maxRatePerPartition"], config["batch.interval.ms"] = "2", "999", "3600000"
	rig.Check(t, worker.CreateConnector("copy", config))
	records, bytes := contents(t, out, total-3)
	await(t, worker, "copy", sums{
		lag: total - records, polled: records, written: records, active: 0, "penstock_task_written_bytes_total": bytes,
		"penstock_task_record_latency_seconds_count": records, "kafka_connect_worker_connector_running_task_count": 2,
	})
	if records == total {
		t.Fatal("the rate limit left no lag to see")
	}
	await(t, worker, "", sums{"kafka_connect_coordinator_assigned_tasks": 2, "penstock_worker_leader": 1, "penstock_worker_delivery_timeout_seconds": 150})

	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPatch, "/connectors/copy/config", `{"batch.interval.ms":"100"}`))
	records, _ = contents(t, out, total)
	got := await(t, worker, "copy", sums{lag: 0, written: 3, active: 0}) // new tasks count from 0
	if records != total || len(got.named(lag)) != 3 {
		t.Errorf("%v records were copied, and the lags are %v", records, got.named(lag))
	}
	s := lint(t, worker)

	rig.Check(t, worker.Expect(http.StatusAccepted, http.MethodPut, "/connectors/copy/pause", nil))
	await(t, worker, "copy", sums{"kafka_connect_worker_connector_paused_task_count": 2, "kafka_connect_worker_connector_running_task_count": 0})
	awaitGone(t, worker, "copy")
	return s
}

func pullMessages(t *testing.T) scrape {
	const project, feed, good, unwanted, faulty = "demo", "orders", 200, 30, 7
	pubsub, err := pubsubfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(pubsub.Close)
	pubsub.CreateSubscription(project, feed, feed, pubsubfake.SubscriptionOptions{})
	publish := func(count int, attributes map[string]string) {
		for range count {
			_, err := pubsub.Publish(project, feed, pubsubfake.Message{Data: []byte("an order"), Attributes: attributes})
			rig.Check(t, err)
		}
	}
	publish(good, map[string]string{"kind": "order"})
	publish(unwanted, map[string]string{"unwanted": "yes"})
	publish(faulty, map[string]string{"faulty": "yes"})

	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.DirectBootstrap(), Env: []string{"PUBSUB_EMULATOR_HOST=" + pubsub.Addr()}})
	out, dead := rig.Name("out"), rig.Name("dead")
	const apache = "org.apache.kafka.connect.transforms."
	rig.Check(t, worker.CreateConnector("pull", map[string]string{
		"connector.class": "PubSubPullSourceConnector", "project": project, "subscription": feed, "topic": out,
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": dead, "transforms": "drop,choke", "predicates": "unwanted,faulty",
		"transforms.drop.type": apache + "Filter", "transforms.drop.predicate": "unwanted",
		"transforms.choke.type": apache + "Flatten$Value", "transforms.choke.predicate": "faulty",
		"predicates.unwanted.type": apache + "predicates.HasHeaderKey", "predicates.unwanted.name": "unwanted",
		"predicates.faulty.type": apache + "predicates.HasHeaderKey", "predicates.faulty.name": "faulty",
	}))
	records, bytes := contents(t, out, good)
	letters, _ := contents(t, dead, faulty)
	moved := sums{
		polled: good + unwanted + faulty, written: records, "penstock_task_written_bytes_total": bytes,
		"penstock_task_filtered_records_total": unwanted, "penstock_task_dropped_records_total": 0,
		"penstock_task_dead_letters_total": letters, "kafka_connect_task_error_total_record_failures": faulty,
		"penstock_pubsub_outstanding_messages": 0, "penstock_pubsub_oldest_unacked_message_age_seconds": 0, stalled: 0,
	}
	await(t, worker, "pull", moved)
	await(t, worker, "pull", sums{"penstock_pubsub_acks_total": good + unwanted + faulty})

	began := time.Now()
	pubsub.SetFaults(pubsubfake.Faults{Outage: codes.Unavailable})
	checkStall(t, await(t, worker, "pull", sums{stalled: 1}), "source", began)
	s := lint(t, worker)
	pubsub.SetFaults(pubsubfake.Faults{})
	if left := await(t, worker, "pull", moved).named(since); len(left) > 0 {
		t.Errorf("the stall outlives the fault: %v", left)
	}

	// Without tolerance, a faulty record fails the task.
	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPatch, "/connectors/pull/config", `{"errors.tolerance":null,"errors.deadletterqueue.topic.name":null}`))
	await(t, worker, "pull", sums{polled: 0})
	publish(1, map[string]string{"faulty": "yes"})
	failed := await(t, worker, "pull", sums{"kafka_connect_worker_connector_failed_task_count": 1, stalled: 0})
	if failed.with("status", "failed").sum("kafka_connect_connector_task_status") != 1 {
		t.Errorf("the task's status is %v", failed.named("kafka_connect_connector_task_status"))
	}
	awaitGone(t, worker, "pull")
	return s
}

// publishATopic also shows that promtool objects only to the two names that Strimzi's rules give Put's times.
func publishATopic(t *testing.T) scrape {
	const total, sinkTask, sinkLag = 300, "kafka_connect_sink_task_", "penstock_sink_lag_records"
	pubsub, err := pubsubfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(pubsub.Close)
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.DirectBootstrap(), Env: []string{"PUBSUB_EMULATOR_HOST=" + pubsub.Addr()}})
	began := time.Now()
	rig.Check(t, worker.CreateConnector("publish", map[string]string{
		"connector.class": "PubSubSinkConnector", "topics": fillTopic(t, 3, total), "project": "demo", "pubsub.topic": "orders",
	}))
	checkStall(t, await(t, worker, "publish", sums{stalled: 1, sinkLag: total, "penstock_sink_written_records_total": 0}), "sink", began)

	pubsub.CreateSubscription("demo", "orders", "orders", pubsubfake.SubscriptionOptions{})
	await(t, worker, "publish", sums{
		stalled: 0, sinkLag: 0, "penstock_sink_written_records_total": total, sinkTask + "sink_record_read_total": total,
		sinkTask + "sink_record_send_total": total, sinkTask + "sink_record_active_count": 0, sinkTask + "partition_count": 3,
	})
	s := scrapeOf(t, worker)
	objections, err := promtool(s.text, "check", "metrics")
	for _, name := range []string{"put_batch_avg_time_ms", "put_batch_max_time_ms"} {
		objections = strings.Replace(objections, sinkTask+name+" metric names should not contain abbreviated units\n", "", 1)
	}
	if objections != "" {
		t.Error(err)
	}
	awaitGone(t, worker, "publish")
	return s
}

func checkStall(t *testing.T, s scrape, cause string, began time.Time) {
	t.Helper()
	if at := int64(s.with("cause", cause).sum(since)); at < began.Unix() || at > time.Now().Unix() {
		t.Errorf("a fault of %s began at %d, but the metric is %v", cause, began.Unix(), s.named(since))
	}
}

// mirrorATopic shows that promtool's only objection is to the "_ms" in the
// names that MirrorMaker's dashboards need.
func mirrorATopic(t *testing.T) scrape {
	const prefix = "kafka_connect_mirror_mirrorsourceconnector_"
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.DirectBootstrap()})
	in := fillTopic(t, 1, 10)
	rig.Check(t, worker.CreateConnector("mirror", map[string]string{
		"connector.class": "MirrorSourceConnector", "source.cluster.alias": "east", "topics": in, "replication.factor": "1",
		"source.cluster.bootstrap.servers": kafka.DirectBootstrap(), "target.cluster.bootstrap.servers": kafka.DirectBootstrap(),
	}))
	records, _ := contents(t, "east."+in, 10)
	await(t, worker, "mirror", sums{written: records, prefix + "record_count": records, "kafka_consumer_fetch_manager_records_lag": 0})
	s := scrapeOf(t, worker)
	objections, err := promtool(s.text, "check", "metrics")
	const abbreviated = " metric names should not contain abbreviated units\n"
	for _, name := range []string{"record_age_ms", "replication_latency_ms"} {
		for _, suffix := range []string{"", "_min", "_max", "_avg"} {
			objections = strings.Replace(objections, prefix+name+suffix+abbreviated, "", 1)
		}
	}
	if objections != "" {
		t.Error(err)
	}
	return s
}

// loseKafka is the only scenario that goes through the broker's proxy.
func loseKafka(t *testing.T) scrape {
	link := kafka.Brokers[0].Proxy
	link.Refuse()
	worker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.Bootstrap(), NoWait: true, Properties: map[string]string{"session.timeout.ms": "3000", "heartbeat.interval.ms": "300"},
	})
	rig.Eventually(t, rig.Patience, func() error { return worker.Expect(http.StatusServiceUnavailable, http.MethodGet, "/health", nil) })
	await(t, worker, "", sums{"penstock_worker_ready": 0, "penstock_worker_kafka_connected": 0, "penstock_worker_info": 1})
	link.Heal()
	rig.Check(t, worker.WaitHealthy())
	rig.Check(t, worker.CreateConnector("copy", copyConfig(fillTopic(t, 1, 10), rig.Name("out"))))
	healthy := sums{stalled: 0, "penstock_connector_stalled": 0, "kafka_connect_worker_connector_running_task_count": 1, lag: 0}
	await(t, worker, "copy", healthy)

	began := time.Now()
	link.Refuse()
	link.Cut()
	await(t, worker, "", sums{"penstock_worker_ready": 1, "penstock_worker_kafka_connected": 0})
	given := sums{stalled: 1, "penstock_connector_stalled": 1, "kafka_connect_worker_connector_unassigned_task_count": 1}
	checkStall(t, await(t, worker, "copy", given), "kafka", began)
	s := lint(t, worker)

	link.Heal()
	await(t, worker, "copy", healthy)
	await(t, worker, "", sums{"penstock_worker_kafka_connected": 1})
	return s
}
