//go:build integration

package ui

import (
	"net/http"
	"net/url"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	project, feed = "demo", "orders"
	expiryKey     = "cache.expiration.deadline.sec"
	markup        = `<img src=x onerror=alert(1)>`
	secretKey     = "producer.override.ssl.truststore.password"
	secret        = "s3cret-of-the-store"
	sound         = "No faults found"
)

// site is a cluster of workers that ask for a login.
type site struct {
	t      *testing.T
	pubsub *pubsubfake.Server
	worker rig.WorkerOptions
}

func newSite(t *testing.T) *site {
	t.Helper()
	kafka, err := standin.StartKafka(standin.KafkaOptions{})
	rig.Check(t, err)
	t.Cleanup(kafka.Close)
	pubsub, err := pubsubfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(pubsub.Close)
	pubsub.CreateSubscription(project, feed, feed, pubsubfake.SubscriptionOptions{})
	logins := filepath.Join(t.TempDir(), "logins")
	rig.Check(t, rig.WriteProperties(logins, map[string]string{"operator": "open-sesame"}))
	return &site{t, pubsub, rig.WorkerOptions{
		Bootstrap: kafka.Addr(), Group: "connect-cluster", Env: []string{"PUBSUB_EMULATOR_HOST=" + pubsub.Addr()},
		Properties: map[string]string{
			"rest.basic.auth.file": logins, "producer.delivery.timeout.ms": "150000", "heartbeat.interval.ms": "200",
			"rest.records.enable": "true",
		},
	}}
}

func (s *site) startWorker() *rig.Worker {
	s.t.Helper()
	addr, err := rig.FreeAddr()
	rig.Check(s.t, err)
	s.worker.Addr, s.worker.URL = addr, "http://operator:open-sesame@"+addr
	return rig.NewPenstock(s.t, s.worker)
}

// publish feeds the subscription until the test ends.
func (s *site) publish() {
	var feeding sync.WaitGroup
	s.t.Cleanup(feeding.Wait)
	feeding.Go(func() {
		for s.t.Context().Err() == nil {
			if _, err := s.pubsub.Publish(project, feed, pubsubfake.Message{Data: []byte("an order")}); err != nil {
				s.t.Error(err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
}

func pullConfig() map[string]string {
	return map[string]string{"connector.class": "PubSubPullSourceConnector", "project": project, "subscription": feed, "topic": feed}
}

func TestAConnectorsLife(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	worker, b := s.startWorker(), newBrowser(t)
	rig.Check(t, rig.REST{URL: "http://" + worker.Addr}.Expect(http.StatusUnauthorized, http.MethodGet, "/ui", nil))
	b.do(chromedp.Navigate(worker.URL + "/ui"))
	b.see("main", "No connectors yet")
	b.look("empty")

	// The form holds back its complaints about empty fields until it is sent.
	b.press("New connector")
	b.choose("#class", "PubSubPullSourceConnector")
	b.see(".deadlines", "at 150 s", "at 290 s", "at 300 s")
	b.seeNo(".errors p")
	b.press("Create connector")
	b.see(".errors", "subscription")

	name := markup + ` "a/b?c#d%" \`
	for key, value := range map[string]string{"name": name, "project": project, "subscription": feed, "topic": feed, expiryKey: "100"} {
		b.fill(key, value)
	}
	b.see("#deadline-errors", "150000 ms", expiryKey+" is 100 s", "raise")
	b.await(`(([first, second]) => second.x < first.x)([...document.querySelectorAll('.marker text')].map(e => e.getBoundingClientRect()))`)
	b.look("form")
	b.press("Create connector")
	b.await(`document.activeElement.name === %s`, expiryKey)
	b.fill(expiryKey, "200")
	b.see("#verdict", sound)
	b.seeNo("#deadline-errors p")

	b.add(secretKey, secret)
	b.see("#verdict", sound)
	b.await(`document.activeElement.name === %s && document.activeElement.type === 'password'`, secretKey)
	b.look("more-settings")
	b.press("Create connector")
	b.see("h1", name)
	b.see(".title", "Running")
	b.see(".config", "[hidden]", "200")

	s.publish()
	b.await(`parseFloat(document.querySelector('.flow b').innerText) > 0 && document.querySelector('.flow .line')`)
	b.see(".jobs", worker.Addr+" (this worker)", "written")
	b.see(".behind", "oldest unacked")
	b.look("running")

	// Focus outlasts the page's updates, so Enter works the same button again.
	b.press("Pause")
	b.see(".title", "Paused")
	b.see(".jobs li:last-child", "Paused")
	b.await(`document.activeElement.innerText === 'Resume'`)
	b.press("Resume")
	b.see(".title", "Running")

	// A transform that cannot take bytes fails the task, and its alias is in the trace.
	// With no predicate, validation would refuse it.
	b.press("Edit")
	b.press("More settings")
	b.fill("transforms", markup)
	b.fill("transforms."+markup+".type", "org.apache.kafka.connect.transforms.Flatten$Value")
	b.fill("predicates", "all")
	b.fill("predicates.all.type", "org.apache.kafka.connect.transforms.predicates.TopicNameMatches")
	b.fill("predicates.all.pattern", ".*")
	b.fill("transforms."+markup+".predicate", "all")
	b.see("#verdict", "1 warning", "will fail")
	b.press("Save changes")
	b.see(".jobs .cause.failed", markup, "Flatten")
	b.seeNo("main img")
	b.look("failed")
	b.press("All connectors")
	b.see(".connectors li", name, "Failed", "Task 0: ", markup)
	b.seeNo("main img")
	b.look("list")

	var stored map[string]string
	rig.Check(t, worker.Get("/connectors/"+url.PathEscape(name)+"/config", &stored))
	if stored[secretKey] != secret {
		t.Errorf("editing changed the secret: %v", stored)
	}
	b.press(markup)
	b.see(".config", "[hidden]")
	b.await(`!document.documentElement.outerHTML.includes(%s)`, secret)
	b.press("Delete")
	b.see("main", "No connectors yet")
	b.checkConduct(worker.Addr)
}
