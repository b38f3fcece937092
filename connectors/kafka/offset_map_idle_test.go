package kafka

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
)

// stoppedAtTen returns a stopped connector that has copied ten records.
func stoppedAtTen(t *testing.T, extra settings) *hostedCopy {
	t.Helper()
	h := hostCopy(newWorld(t, 1, 1, extra), "disabled")
	h.put("in", 0, 0, 10)
	h.create().awaitStored(":10")
	h.stopConnector()
	return h
}

// resumeIdle returns once the task has decided to leave the map alone.
func (h *hostedCopy) resumeIdle() *hostedCopy {
	h.t.Helper()
	_, err := h.host.SetLevel("root", "DEBUG")
	must(h.t, err)
	must(h.t, h.host.Resume(h.t.Context(), "copy"))
	eventually(h.t, "the map is found up to date", func() bool { return h.logged("The offset map is up to date") })
	return h
}

func TestAnIdleTaskLeavesAnUpToDateMapAloneUntilARecordComes(t *testing.T) {
	h := stoppedAtTen(t, nil)
	before := len(committedIn(t, h.destination, h.mapTopic, 0))
	h.resumeIdle()
	wantEqual(t, "records in the map", len(committedIn(t, h.destination, h.mapTopic, 0)), before)
	h.put("in", 0, 10, 5)
	h.wantExact(0, 0, 15)
	h.awaitStored(":15")
}

func TestAnIdleTaskWritesAMapThatWasDeleted(t *testing.T) {
	h := stoppedAtTen(t, nil)
	must(t, h.destination.DeleteTopic(h.mapTopic))
	must(t, h.host.Resume(t.Context(), "copy"))
	h.wantExact(0, 10, 10)
}

// storeAsAnotherTask repeats the stored offset's record, with 15 in place of 10.
func (h *hostedCopy) storeAsAnotherTask() {
	h.t.Helper()
	const topic = "penstock-offsets"
	stored := committedIn(h.t, h.destination, topic, 0)
	for _, r := range stored {
		if value := bytes.Replace(r.Value, []byte(":10"), []byte(":15"), 1); !bytes.Equal(value, r.Value) {
			h.send(h.producer(kgo.SeedBrokers(h.destination.Addr())), &kgo.Record{Topic: topic, Key: r.Key, Value: value})
		}
	}
	h.awaitStored(":15")
}

func TestAnIdleTaskWritesAMapThatIsBehindItsOffset(t *testing.T) {
	h := stoppedAtTen(t, nil)
	h.put("in", 0, 10, 5)
	h.storeAsAnotherTask()
	must(t, h.host.Resume(t.Context(), "copy"))
	wantEqual(t, "offset 15", h.translator(0)(15).Quality, offsetmap.Exact)
}

func TestAnIdleTaskThatWasReplacedStartsOverAndClaimsNothingFromItsOldOffset(t *testing.T) {
	h := stoppedAtTen(t, nil).resumeIdle()
	h.storeAsAnotherTask()
	h.put("in", 0, 10, 7)
	h.awaitStored(":17")
	wantEqual(t, "logged", h.logged("another task has stored offsets"), true)
	wantEqual(t, "records in the copy", len(committedIn(t, h.destination, "in", 0)), 12)
}

func TestAnIdleTaskStoresNoFilteredOffsetBeforeTheMapIsOpen(t *testing.T) {
	h := stoppedAtTen(t, settings{
		"transforms": "f", "transforms.f.type": "Filter", "transforms.f.predicate": "p",
		"predicates": "p", "predicates.p.type": "HasHeaderKey", "predicates.p.name": "x",
	}).resumeIdle()
	outage := h.destination.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: h.mapTopic, Err: kerr.NotEnoughReplicas, Count: -1})
	filtered := numbered("in", 0, 10, 5)
	for _, r := range filtered {
		r.Headers = []kgo.RecordHeader{{Key: "x"}}
	}
	h.send(h.producer(), filtered...)
	eventually(t, "the task tries to claim", func() bool { return outage.Hits() > 0 })
	must(t, h.host.RestartTask(t.Context(), "copy", 0))
	eventually(t, "the task gives its offsets up", func() bool { return h.logged("the last offsets were not stored") })
	h.awaitStored(":10")

	outage.Remove()
	h.awaitStored(":15")
	h.wantExact(0, 0, 10)
}
