//go:build integration

package ui

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestACopyOnRealKafkaWithSASL(t *testing.T) {
	t.Parallel()
	kafka := rig.NewKafka(t, rig.KafkaOptions{Listeners: []rig.Listener{{Name: "LOGIN", Protocol: "SASL_PLAINTEXT"}}, Properties: map[string]string{
		"sasl.enabled.mechanisms": "PLAIN", "listener.name.login.plain.sasl.jaas.config": loginModule + ` user_app="` + secret + `";`,
	}})
	brokers := kafka.ListenerBootstrap("LOGIN")
	produce := func(n int) {
		for range n {
			rig.Check(t, kafka.Produce(&kgo.Record{Topic: feed, Value: []byte("an order")}))
		}
	}
	awaitCopies := func(n int) {
		_, err := kafka.WaitRecords("copy."+feed, n, rig.ReadCommitted)
		rig.Check(t, err)
	}
	rig.Check(t, kafka.CreateTopic(feed, 1, nil))
	rig.Check(t, kafka.CreateTopic("copy."+feed, 1, nil))
	produce(3)
	rig.Check(t, kafka.CommitOffsets("billing", feed, map[int32]int64{0: 2}))
	security := map[string]string{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.jaas.config": login(secret)}
	properties := map[string]string{}
	for key, value := range security {
		properties[key], properties["producer."+key], properties["consumer."+key], properties["admin."+key] = value, value, value, value
	}
	worker, b := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: brokers, Properties: properties}), newBrowser(t)

	b.do(chromedp.Navigate("http://" + worker.Addr + "/ui#/new"))
	b.choose("#class", "KafkaSourceConnector")
	for key, value := range map[string]string{"name": "copy", "source.cluster.bootstrap.servers": brokers, "topics": feed, "topic.format": "copy.${topic}"} {
		b.fill(key, value)
	}
	b.add(jaasKey, login(secret))
	b.choose(`[name="source.cluster.security.protocol"]`, "SASL_PLAINTEXT")
	b.fill("source.cluster.sasl.mechanism", "PLAIN")
	b.see("#verdict", sound)
	b.press("Create connector")
	b.see(".title", "Running")
	awaitCopies(3)

	b.press("Edit")
	b.add("batch.interval.ms", "100")
	b.see("#verdict", sound)
	b.press("Save changes")
	b.see(".config", "batch.interval.ms", "[hidden]")
	produce(2)
	awaitCopies(5)

	b.press("Stop")
	b.see(".title", "Stopped")
	rig.Eventually(t, patience, func() error { // the task stores its last offset as it closes
		got, err := worker.Do(http.MethodGet, "/connectors/copy/offsets", nil)
		if err == nil && !strings.Contains(got.String(), `"next_offset":5`) {
			return fmt.Errorf("the offsets are %s", got)
		}
		return err
	})
	b.press("Mirrored topics")
	b.see("tr", "orders\t0\tcopy.orders\t5\t5")
	b.press("Consumer groups")
	b.see("tr", "billing\tnone\torders-0\t2\t2\tnone")
	b.press("Offsets")
	b.see("tr", "topic=orders", "next_offset=5")
	b.look("offsets")
	b.refuse("Delete all offsets", func() { b.press("Reset offsets") })
	if n := b.count("/offsets"); n != 2 { // the groups' and the connector's
		t.Errorf("%d requests for offsets after the reset was declined", n)
	}
	b.press("Reset offsets")
	b.see(".part", "No offsets are stored", "reset successfully")

	// It starts again from the first record, and so logs in with the secret that the edit kept.
	b.press("Resume")
	awaitCopies(10)
	b.press("Delete")
	b.see("main", "No connectors yet")
	rig.Check(t, worker.Expect(http.StatusNotFound, http.MethodGet, "/connectors/copy", nil))
	b.checkConduct(worker.Addr)
}
