package main

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

const ordersFile = "name=orders\nconnector.class=PubSubPullSourceConnector\nproject=p\nsubscription=s\ntopic=orders\n"

// awaitReply repeats a request until its reply holds a text.
func awaitReply(t *testing.T, method, url, body, text string) {
	t.Helper()
	eventually(t, func() (string, bool) {
		request, err := http.NewRequest(method, url, strings.NewReader(body))
		check(t, err)
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		check(t, err)
		got := "status " + response.Status + " " + string(reply)
		return url + ": got " + got + ", want " + text, strings.Contains(got, text)
	})
}

// standIns returns the environment that leads a worker to them.
func standIns(t *testing.T) ([]string, *pubsubfake.Server) {
	t.Helper()
	kafka, err := standin.StartKafka(standin.KafkaOptions{})
	check(t, err)
	t.Cleanup(kafka.Close)
	pubsub, err := pubsubfake.Start(0)
	check(t, err)
	t.Cleanup(pubsub.Close)
	pubsub.CreateSubscription("p", "t", "s", pubsubfake.SubscriptionOptions{})
	return []string{
		"CONNECT_BOOTSTRAP_SERVERS=" + kafka.Addr(), "CONNECT_LISTENERS=http://127.0.0.1:0", "PUBSUB_EMULATOR_HOST=" + pubsub.Addr(),
	}, pubsub
}

func TestRunAppliesFilesAndStopsCleanly(t *testing.T) {
	t.Parallel()
	env, pubsub := standIns(t)
	ids, err := pubsub.Publish("p", "t", pubsubfake.Message{Data: []byte("hi")})
	check(t, err)
	worker := writeFile(t, "worker.properties", "bootstrap.servers=127.0.0.1:"+takenPort(t)+"\nplugin.path=/x\n")
	first := start(t, env, "run", "--log-format=json", worker, writeFile(t, "c.properties", ordersFile+"a\\nb=1\n"))
	api := first.await(`"listener":"(.*?)"`)[1]
	first.await("Applied a connector file")
	eventually(t, func() (string, bool) { return first.text(), pubsub.Stats("p", "s").Acked == 1 })
	start(t, []string{"CONNECT_LISTENERS=" + api}, "health").exits(0, "healthy")
	log := first.terminate()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	first.exits(0, "CONNECT_BOOTSTRAP_SERVERS replaces", "plugin.path cannot be read")

	// With no worker file, the first file is a connector's.
	second := start(t, env, "run", writeFile(t, "c.properties", ordersFile+"tasks.max=2"))
	api = second.await(`listener=(\S+)`)[1]
	awaitReply(t, "GET", api+"/connectors/orders/status", "", `"id":1,"state":"RUNNING"`)
	awaitReply(t, "GET", api+"/connectors/orders/offsets", "", `"`+ids[0]+`"`)
	second.terminate()
}

func TestRunRefusals(t *testing.T) {
	t.Parallel()
	env, _ := standIns(t)
	start(t, env, "run", writeFile(t, "c.properties", ordersFile+"tasks.max=0")).exits(exitRejected, "c.properties: tasks.max: ")
	start(t, env, "run", writeFile(t, "c.json", "{\n,}")).exits(exitRejected, "c.json: line 2")
	start(t, env, "run", "absent.properties").exits(exitFailure, "absent.properties")
	start(t, env, "run", "--log-format=json", writeFile(t, "w", "rest.extension.classes=a.Guard")).exits(exitFailure, `"level":"ERROR"`, "a.Guard")
	// Only Kafka can find this one too large.
	huge := writeFile(t, "c.properties", ordersFile+"note="+strings.Repeat("x", 5000))
	start(t, append(env, "CONNECT_CONFIG_STORAGE_MAX_MESSAGE_BYTES=2000"), "run", huge).exits(exitRejected, `connector "orders" was rejected`)
	taken := "127.0.0.1:" + takenPort(t)
	start(t, append(env, "CONNECT_LISTENERS=http://"+taken), "run").exits(exitFailure, "cannot listen on http://"+taken)
}

func TestWorkerWithoutKafkaIsUnhealthyAndStillStops(t *testing.T) {
	t.Parallel()
	env := []string{"CONNECT_BOOTSTRAP_SERVERS=127.0.0.1:" + takenPort(t), "CONNECT_REST_HOST_NAME=127.0.0.1"}
	worker := start(t, append(env, "CONNECT_REST_PORT=0"), "run")
	port := worker.await(`listener=http://127.0.0.1:(\d+)`)[1]
	start(t, append(env, "CONNECT_REST_PORT="+port), "health").exits(exitFailure, "not healthy", "starting")
	worker.terminate()
}
