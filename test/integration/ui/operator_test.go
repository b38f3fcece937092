//go:build integration

package ui

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	jaasKey     = "source.cluster.sasl.jaas.config"
	loginModule = "org.apache.kafka.common.security.plain.PlainLoginModule required"
)

func login(password string) string {
	return fmt.Sprintf(`%s username="app" password=%q;`, loginModule, password)
}

// operator has one browser on one worker.
type operator struct {
	*browser
	site   *site
	worker *rig.Worker
}

// The steps share a browser and a cluster, since starting them takes longer than the steps.
func TestAnOperatorsWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	o := operator{newBrowser(t), s, s.startWorker()}
	o.do(chromedp.Navigate(o.worker.URL + "/ui/"))
	o.run("secrets are kept, and typed unseen", o.editSecrets)
	o.run("an empty value differs from the default", o.editEmptyValue)
	o.run("a doubtful config is not called sound", o.makeMistakes)
	o.run("a slow check leaves the user's typing alone", o.typeDuringSave)
	o.run("dead letters are shown and replayed", o.replayDeadLetters)
	o.run("figures cover every worker", o.watchCluster)
	o.run("trouble comes first, and Back keeps the filter", o.findTrouble)
	o.run("a double click acts once", o.clickTwice)
	o.run("an outage shows, and ends", o.loseWorker)
	o.checkConduct(o.worker.Addr)
}

func (o operator) createStopped(name string, config map[string]string) {
	o.t.Helper()
	rig.Check(o.t, o.worker.Expect(http.StatusCreated, http.MethodPost, "/connectors", map[string]any{"name": name, "config": config, "initial_state": "STOPPED"}))
}

// save sends the form of the connector mirror, and returns what the worker then has.
func (o operator) save() (stored map[string]string) {
	o.t.Helper()
	o.press("Save changes")
	o.see(".config")
	rig.Check(o.t, o.worker.Get("/connectors/mirror/config", &stored))
	return stored
}

func (o operator) editSecrets(t *testing.T) {
	const urlKey = "notes.url" // masked for its value, and declared by nothing
	o.createStopped("mirror", map[string]string{
		"connector.class": "MirrorSourceConnector", "source.cluster.bootstrap.servers": "127.0.0.1:1", "topics.exclude": "",
		"source.cluster.security.protocol": "SASL_PLAINTEXT", "source.cluster.sasl.mechanism": "PLAIN", jaasKey: login("old-secret"),
		urlKey: "https://ann:url-secret@127.0.0.1/",
	})
	o.open("#/connectors/mirror")
	o.see("#warnings", urlKey, "no effect")
	o.press("Edit")
	o.fill("tasks.max", "2")
	o.see("#verdict", "1 warning")
	o.await(`!document.querySelector('[aria-invalid]') && %v.every(key => (e => e.type === 'password' && e.value === '')(document.getElementsByName(key)[0]))`,
		[]string{jaasKey, urlKey})
	o.look("secrets")

	// Typing and erasing it again leaves the stored secret.
	o.fill(jaasKey, "x")
	o.do(chromedp.KeyEvent(kb.Backspace))
	if stored := o.save(); stored[jaasKey] != login("old-secret") || stored["tasks.max"] != "2" {
		t.Errorf("after an edit of tasks.max: %v", stored)
	}

	o.press("Edit")
	o.fill(jaasKey, "[hidden]new-secret")
	o.press("Save changes")
	o.see(".errors", "only stands for a secret")
	o.see("#verdict", "Not ready")
	o.fill(jaasKey, login("new-secret"))
	o.focus(`[aria-label="Remove: `+urlKey+`"]`, "")
	o.do(chromedp.KeyEvent(kb.Enter))
	o.add("consumer.ssl.key.password", "")
	o.await(`document.activeElement.type === 'password'`)
	if stored := o.save(); stored[jaasKey] != login("new-secret") || stored[urlKey] != "" {
		t.Errorf("after one secret was replaced and one removed: %v", stored)
	}
	o.seeNo("#warnings")
}

func (o operator) editEmptyValue(t *testing.T) {
	o.open("#/connectors/mirror/edit")
	o.await(`document.getElementsByName('topics.exclude')[0]?.placeholder === '(empty)'`)
	o.press("Use default")
	o.await(`document.getElementsByName('topics.exclude')[0].placeholder.includes('replica')`)
	if value, set := o.save()["topics.exclude"]; set {
		t.Errorf("topics.exclude is still %q", value)
	}

	o.see(".title", "Stopped")
	o.await(`document.querySelector('[aria-label="Stop mirror"]').ariaDisabled && !document.querySelector('[aria-label="Resume mirror"]').ariaDisabled`)
	o.eval(`document.querySelector('[aria-label="Restart mirror"]').click()`)
	o.see("#notice", "is stopped", "resume it")
}

func (o operator) makeMistakes(t *testing.T) {
	o.open("#/new")
	o.choose("#class", "KafkaSourceConnector")
	o.see("[data-key=leading]", "topic.format", "topics.regex")
	o.await(`document.querySelectorAll('[data-key=leading] .field').length <= 10`)
	o.fill("source.cluster.bootstrap.servers", o.site.worker.Bootstrap)
	o.fill("topics", feed)
	o.fill("name", "mirror")
	o.see("[data-key=name] .errors", "exists")
	o.fill("name", "copy ")
	o.see("[data-key=name] .errors", "space")
	o.see("#verdict", "Not ready", "name")
	o.fill("name", "copy")
	o.see(`[data-key="topic.format"] .warning`, "own cluster")
	o.see("#verdict", "1 warning")
	o.look("loop")
	o.fill("topic.format", "copy.${topic}")
	o.see("#verdict", sound)
	o.add("topic.fromat", "x")
	o.see(`[data-key="topic.fromat"] .warning`, "not a setting")
	o.refuse("topic.fromat", func() { o.press("Create connector") })
	o.see("#verdict", "1 warning")

	// On a phone, nothing covers the error that a save leads to.
	o.do(chromedp.EmulateViewport(narrow, height/2))
	o.fill("starting.offsets", "soon")
	o.press("Create connector")
	o.await(`document.activeElement.name === 'starting.offsets'`)
	o.seeOnScreen(`[data-key="starting.offsets"] .errors p`)
	o.do(chromedp.EmulateViewport(wide, height))

	// Neither another class nor Back drops the input.
	o.choose("#class", "MirrorSourceConnector")
	o.see("[data-key=leading]", "replication.policy.class")
	o.refuse("not saved", func() { o.eval("history.back()") })
	o.await(`location.hash === '#/new' && document.getElementsByName('topics')[0].value === %s`, feed)
	o.press("Cancel")
	o.see("h1", "Connectors")
	rig.Check(t, o.worker.Expect(http.StatusNotFound, http.MethodGet, "/connectors/copy", nil))
}

// holdAnswers keeps the worker's answers from the page while step runs, and waits for the save to end.
func (o operator) holdAnswers(step func()) {
	o.t.Helper()
	o.eval(`((send, held) => window.fetch = (...request) => send(...request).finally(() => held))(window.realFetch = fetch,
		new Promise(resolve => window.release = resolve))`)
	step()
	o.eval(`window.fetch = realFetch, release()`)
	o.await(`!/Saving|Checking/.test(document.getElementById('verdict')?.innerText)`)
}

func (o operator) typeDuringSave(t *testing.T) {
	o.open("#/connectors/mirror/edit")
	o.fill("tasks.max", "many")
	o.holdAnswers(func() {
		o.press("Save changes")
		o.focus(`[name="source.cluster.bootstrap.servers"]`, "")
	})
	o.await(`document.activeElement.name === 'source.cluster.bootstrap.servers'`)

	o.holdAnswers(func() {
		o.press("Save changes")
		o.fill("tasks.max", "4")
	})
	o.see("#submit", "Not saved")
	var stored map[string]string
	if rig.Check(t, o.worker.Get("/connectors/mirror/config", &stored)); stored["tasks.max"] != "2" {
		t.Errorf("tasks.max was saved as %s while it was being typed", stored["tasks.max"])
	}
	if stored = o.save(); stored["tasks.max"] != "4" {
		t.Errorf("after a second save: %v", stored)
	}
}

func (o operator) replayDeadLetters(t *testing.T) {
	o.site.pubsub.CreateSubscription(project, "invoices", "invoices", pubsubfake.SubscriptionOptions{RetainAcked: true})
	client, err := kgo.NewClient(kgo.SeedBrokers(o.site.worker.Bootstrap), kgo.AllowAutoTopicCreation())
	rig.Check(t, err)
	defer client.Close()
	rig.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "invoices", Value: []byte(markup)}).FirstErr())
	rig.Check(t, o.worker.CreateConnector("invoices", map[string]string{
		"connector.class": "PubSubSinkConnector", "topics": "invoices", "project": project, "pubsub.topic": "invoices",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead",
	}))
	rig.Eventually(t, patience, func() error {
		var page struct{ Letters []struct{} }
		if err := o.worker.Get("/connectors/invoices/dead-letters", &page); err != nil || len(page.Letters) == 0 {
			return fmt.Errorf("no dead letter yet: %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})
	o.open("#/connectors/invoices")
	o.press("Dead letters")
	o.see(".letters li", markup, "VALUE_CONVERTER", "offset 0")
	o.seeNo("main img")
	o.look("dead-letters")
	o.press("Edit")
	o.fill("value.converter", "org.apache.kafka.connect.storage.StringConverter")
	o.press("Save changes")
	o.press("Dead letters")
	o.press("Replay all")
	o.see(".part", "1 delivered", "0 records to replay")
	if got := o.site.pubsub.Retained(project, "invoices"); len(got) != 1 || string(got[0].Data) != markup {
		t.Errorf("Pub/Sub has %v", got)
	}
}

func (o operator) watchCluster(t *testing.T) {
	other := o.site.startWorker()
	config := pullConfig()
	config["tasks.max"] = "4" // so that each worker gets one, whatever else it runs
	rig.Check(t, o.worker.CreateConnector("orders", config))
	o.site.publish()
	o.open("#/connectors/orders")
	o.see(".jobs li", other.Addr, "written", "/s")
	o.see(".jobs li", o.worker.Addr, "written", "/s")
	o.press("All connectors")
	o.see(".connectors li", "Running", "4 tasks on 2 workers", "records/s")
	o.await(`(([rate, lag]) => rate > 0 && lag === 0)([...document.querySelectorAll('.totals b')].slice(2).map(e => parseFloat(e.innerText)))`)
	_, err := other.Term()
	rig.Check(t, err)
}

func (o operator) findTrouble(*testing.T) {
	for i := range 37 {
		o.createStopped(fmt.Sprintf("archive-%02d", i), pullConfig())
	}
	o.site.pubsub.SetFaults(pubsubfake.Faults{Outage: codes.Unavailable})
	defer o.site.pubsub.SetFaults(pubsubfake.Faults{})
	o.see(".connectors li:first-child", "orders", "Stalled", "Unavailable")
	o.see(".totals", "of 40 connectors")
	o.look("many")
	o.press("Need attention")
	o.await(`document.querySelectorAll('.connectors li').length === 1`)
	// Typing that comes between a link and its view does not undo the link.
	o.eval(`document.querySelector('.hint a').click(), (e => { e.value = 'x'; e.dispatchEvent(new Event('input')) })(document.querySelector('[type=search]'))`)
	o.await(`location.hash === '#/' && document.querySelectorAll('.connectors li').length === 40`)

	o.focus("[type=search]", "")
	o.paste("archive-1")
	for _, back := range []func(){func() { o.eval("history.back()") }, func() { o.press("All connectors") }} {
		o.press("archive-12")
		o.see("h1", "archive-12")
		back()
		o.await(`document.querySelector('[type=search]')?.value === 'archive-1' && document.querySelectorAll('.connectors li').length === 10`)
	}
}

func (o operator) clickTwice(t *testing.T) {
	o.open("#/?filter=running")
	o.await(`document.querySelectorAll('.connectors li').length === 2`)
	// The second click is late enough to find Resume, or the next row's Pause, under the pointer.
	o.doubleClick(`[aria-label="Pause invoices"]`, func() {
		o.seeNo(`[aria-label="Pause invoices"]`)
		o.focus(".connectors li:first-child button", "")
	})
	o.open("#/connectors/orders")
	o.doubleClick(`[aria-label="Pause orders"]`, func() { o.focus("button", "Resume") })
	o.press("Restart") // its request follows any that the clicks made
	rig.Eventually(t, patience, func() error {
		if !strings.Contains(o.worker.Log(), "path=/connectors/orders/restart code=202") {
			return errors.New("the worker has not accepted a restart")
		}
		return nil
	})
	if pauses, resumes := o.count("/orders/pause"), o.count("/invoices/resume")+o.count("/orders/resume"); pauses != 1 || resumes != 0 {
		t.Errorf("orders was paused %d times, and there were %d resumes", pauses, resumes)
	}
	o.press("Resume")
	o.see(".title", "Running")
}

func (o operator) loseWorker(t *testing.T) {
	o.open("#/")
	o.see(".connectors li", "orders", "Running", "records/s")
	o.eval("scrollTo(0, document.body.scrollHeight)")
	o.worker.Kill()
	o.see("#banner", "does not answer", "shows what it read at")
	o.await("scrollY > innerHeight")
	o.seeOnScreen("#banner p")
	o.see(".connectors li", "orders", "Was running")
	o.await(`!document.querySelector('.pill.running') && [...document.querySelectorAll('.gauge b, .totals b')].every(e => e.innerText === '–')`)
	o.press("Pause")
	o.see("#notice", "Pause orders: The worker does not answer")
	o.look("unreachable")

	for hash, loaded := range map[string]string{"#/new": "#class optgroup option", "#/connectors/mirror/edit": "[name='tasks.max']"} {
		o.worker.Kill()
		o.open(hash)
		o.see(".submit", "does not answer")
		rig.Check(t, o.worker.Restart())
		o.await(`document.querySelector(%v) && !document.querySelector('.submit .cause, #banner p')`, loaded)
	}
}
