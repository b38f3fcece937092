//go:build integration

package compat

import (
	"fmt"
	"net/http"
	"reflect"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/penstock-connect/penstock/test/rig"
)

// upgrade runs a released build until store returns, and then today's build in the same group.
func upgrade(t *testing.T, commit string, once bool, store func(released *rig.Worker)) *rig.Worker {
	options := rig.WorkerOptions{
		Bootstrap: kafka.Bootstrap(), Group: rig.Name("group"), Env: []string{emulator.Env()}, Properties: exactlyOnce(once), Commit: commit,
	}
	released := rig.NewPenstock(t, options)
	store(released)
	before := configs(t, released)
	terminate(t, released)

	options.Commit = ""
	today := rig.NewPenstock(t, options)
	if after := configs(t, today); len(before) == 0 || !reflect.DeepEqual(before, after) {
		t.Errorf("the configs were %v, and are now %v", before, after)
	}
	return today
}

func configs(t *testing.T, worker *rig.Worker) (byName map[string]struct{ Info struct{ Config settings } }) {
	rig.Check(t, worker.Get("/connectors?expand=info", &byName))
	return byName
}

func TestCopiesCarryOnFromWhatAReleaseStored(t *testing.T) {
	t.Parallel()
	for _, commit := range rig.Releases {
		for name, once := range guarantees {
			t.Run(fmt.Sprintf("%.7s, %s", commit, name), func(t *testing.T) {
				t.Parallel()
				copiesCarryOn(t, commit, once)
			})
		}
	}
}

func copiesCarryOn(t *testing.T, commit string, once bool) {
	connectors := map[string]settings{}
	add := func(name string, class func(string, string) settings, more settings) {
		connectors[name] = merged(class(kafka.Bootstrap(), newTopic(t, kafka, 2)), settings{"tasks.max": "2"}, more)
	}
	add("native", nativeCopy, nil)
	add("mirror", mirrorCopy, nil)
	add("own-offsets", nativeCopy, settings{"offsets.storage.topic": rig.Name("offsets")})
	add("paused", nativeCopy, nil)
	add("stopped", mirrorCopy, nil)
	produceAll := func(values []string) {
		for _, config := range connectors {
			produce(t, kafka, config["topics"], 2, values)
		}
	}
	awaitAll := func(values []string) {
		for _, config := range connectors {
			awaitValues(t, kafka, "copy."+config["topics"], values)
		}
	}

	produceAll(numbers(0, 10))
	today := upgrade(t, commit, once, func(released *rig.Worker) {
		for name, config := range connectors {
			rig.Check(t, released.CreateConnector(name, config))
		}
		awaitAll(numbers(0, 10))
		rig.Check(t, released.Expect(http.StatusAccepted, http.MethodPut, "/connectors/paused/pause", nil))
		rig.Check(t, released.Expect(http.StatusNoContent, http.MethodPut, "/connectors/stopped/stop", nil))
		rig.Check(t, released.WaitState("paused", "PAUSED", 2))
		rig.Check(t, released.WaitState("stopped", "STOPPED", 0))
	})
	produceAll(numbers(10, 20))
	rig.Check(t, today.WaitState("native", "RUNNING", 2))
	rig.Check(t, today.WaitState("paused", "PAUSED", 2))
	rig.Check(t, today.WaitState("stopped", "STOPPED", 0))
	for _, name := range []string{"paused", "stopped"} {
		rig.Check(t, today.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+name+"/resume", nil))
	}
	// A lost offset would bring the first records again, ahead of these.
	awaitAll(numbers(0, 20))
}

func TestAReleasesLedgerStillKeepsRedeliveriesOut(t *testing.T) {
	t.Parallel()
	for _, commit := range rig.Releases {
		topic, start := rig.Name("events"), timestamppb.New(time.Now().Add(-time.Minute))
		rig.Check(t, emulator.CreateTopic(topic))
		rig.Check(t, emulator.CreateSubscription(topic, topic, func(s *pubsubpb.Subscription) { s.RetainAckedMessages = true }))
		publish(t, topic, numbers(0, 10))
		upgrade(t, commit, true, func(released *rig.Worker) {
			rig.Check(t, released.CreateConnector(topic, merged(pubsubSource(topic), settings{"exactly.once.support": "required"})))
			awaitValues(t, kafka, topic, numbers(0, 10))
			rig.Check(t, emulator.WaitEmpty(topic))
		})

		// The seek delivers the first messages again, to a worker that knows them only from the ledger.
		_, err := emulator.Subscriber.Seek(t.Context(), &pubsubpb.SeekRequest{
			Subscription: rig.SubscriptionPath(topic), Target: &pubsubpb.SeekRequest_Time{Time: start},
		})
		rig.Check(t, err)
		publish(t, topic, numbers(10, 20))
		rig.Check(t, emulator.WaitEmpty(topic))
		awaitValues(t, kafka, topic, numbers(0, 20))
	}
}

func pubsubSource(topic string) settings {
	return settings{"connector.class": "PubSubPullSourceConnector", "project": rig.Project, "subscription": topic, "topic": topic}
}
