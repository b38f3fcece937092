package kafka

import (
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

// replan plans as a connector that has just moved to another worker.
func (w *world) replan(inForce []settings) []settings {
	w.t.Helper()
	env := w.env()
	env.Planned = inForce
	tasks, err := w.connector(nil).Plan(w.t.Context(), env, len(inForce))
	must(w.t, err)
	return tasks
}

func TestAMovedConnectorKeepsItsFirstStart(t *testing.T) {
	w := newWorld(t, 1, 2, settings{"topics": "", "topics.regex": "in", "starting.offsets": "latest"})
	w.put("in", 0, 0, 5)
	w.put("in", 1, 0, 5)
	tasks := w.plan(w.connector(nil), 2)
	w.open(tasks[0]).copyTo(5) // the other task has stored nothing yet
	w.put("in", 1, 5, 2)

	again := w.replan(tasks)
	wantEqual(t, "the plan", again, tasks)
	wantEqual(t, "the other task's records", keys(w.open(again[1]).copy(2), "in", 1), "5-6")
}

func TestAMovedConnectorDoesNotHideADeletedTopic(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"topics": "", "topics.regex": "in.*"})
	must(t, w.source.CreateTopic("inn", 1, nil))
	tasks := w.plan(w.connector(nil), 1)
	must(t, w.source.DeleteTopic("in"))
	wantEqual(t, "partitions", w.replan(tasks)[0][assignedKey], "in-0,inn-0")

	w.set(settings{"topics.regex": "inn"})
	wantEqual(t, "partitions that are still selected", w.replan(tasks)[0][assignedKey], "inn-0")
}

func TestAStartDoesNotApplyToADeletedTopicsSuccessor(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"starting.offsets": "latest", "failOnDataLoss": "false"})
	w.put("in", 0, 0, 3)
	must(t, w.source.CreateTopic("other", 1, nil))
	w.set(settings{"topics": "in,other"})
	r := w.run()
	r.copyTo(3)
	must(t, w.source.DeleteTopic("in"))
	r.copyUntil("the warning", func([]connect.Record) bool { return w.logged("was deleted") && w.troubled() == nil })

	must(t, w.source.CreateTopic("in", 1, nil))
	w.put("in", 0, 10, 5)
	wantEqual(t, "the successor's first record", keys(r.copy(2)[:1], "in", 0), "10-10")
}
