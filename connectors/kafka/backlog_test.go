package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
)

// backlog returns each lag series that a closed task's connector reports.
func (w *world) backlog(connector connect.Source) map[string]float64 {
	w.t.Helper()
	lags := map[string]float64{}
	must(w.t, connector.(connect.BacklogMeasurer).MeasureBacklog(w.t.Context(), w.env(), func(m *connect.Metric, lag float64, labels ...string) {
		if m == lagMetric {
			lags[labels[0]+"-"+labels[1]] = lag
		}
	}))
	return lags
}

func nextAt(offset int64) connect.Fields { return connect.Fields{{Name: "next_offset", Value: offset}} }

func TestTheBacklogOfAClosedTask(t *testing.T) {
	w := newWorld(t, 1, 7, settings{"topics": "in,nope", "starting.offsets": `{"in":{"2":8}}`})
	for p := range int32(7) {
		w.put("in", p, 0, 10)
	}
	w.store(ownKey("in", 0), nextAt(7))
	w.store(ownKey("in", 3), nextAt(1))
	must(t, w.source.DeleteRecords("in", 3, 4))
	w.store(ownKey("in", 4), nextAt(99))
	w.store(ownKey("in", 5), append(nextAt(9), connect.Field{Name: "topic_id", Value: "earlier"}))
	w.store(ownKey("in", 6), connect.Fields{{Name: "damaged", Value: true}})
	wantEqual(t, "lags", w.backlog(w.connector(w.plan(w.connector(nil), 1)[0])),
		map[string]float64{"in-0": 3, "in-1": 10, "in-2": 2, "in-3": 6, "in-4": 10, "in-5": 10, "in-6": 10})
}

func TestTheBacklogCountsFromThePlannedStart(t *testing.T) {
	w := newWorld(t, 1, 2, settings{"starting.offsets": "latest"})
	w.put("in", 0, 0, 5)
	closed := w.connector(w.plan(w.connector(nil), 1)[0])
	w.put("in", 0, 5, 2)
	wantEqual(t, "lags", w.backlog(closed), map[string]float64{"in-0": 2, "in-1": 0})

	w.source.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Partitions: []int32{0}, Err: kerr.InvalidRequest, Count: -1})
	w.put("in", 1, 0, 4)
	wantEqual(t, "with one partition unanswered", w.backlog(closed), map[string]float64{"in-0": 2, "in-1": 4})
}

func TestTheBacklogOfAMirrorCountsPastTheLastCopiedOffset(t *testing.T) {
	w := newMirrorWorld(t, nil)
	w.put("in", 0, 0, 5)
	w.store(mirrorKey(0), connect.Fields{{Name: "offset", Value: int64(2)}})
	wantEqual(t, "lags", w.backlog(w.connector(settings{assignedKey: "in-0"})), map[string]float64{"in-0": 2})
}

func TestDoubtfulOffsetsAreAcceptedWithAWarning(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	w.put("in", 0, 0, 5)
	must(t, w.source.DeleteRecords("in", 0, 2))
	alter := func(partition, offset connect.Fields) string {
		changes := []connect.OffsetChange{{Partition: partition, Offset: offset}}
		must(t, w.connector(nil).(connect.OffsetAlterer).AlterOffsets(t.Context(), w.env(), changes))
		return w.noticed()
	}
	wantEqual(t, "at the end", alter(ownKey("in", 0), nextAt(5)), "")
	wantEqual(t, "at the start", alter(ownKey("in", 0), nextAt(2)), "")
	for want, change := range map[string][2]connect.Fields{
		"past the end of its log, 5":     {ownKey("in", 0), nextAt(6)},
		"before the start of its log, 2": {ownKey("in", 0), nextAt(1)},
		"does not subscribe to other-0":  {ownKey("other", 0), nextAt(1)},
		"no partition in-1":              {ownKey("in", 1), nextAt(0)},
		"topic_id of in-0":               {ownKey("in", 0), append(nextAt(3), connect.Field{Name: "topic_id", Value: "earlier"})},
	} {
		alter(change[0], change[1])
		w.awaitNotice(want)
	}
	w.source.Close()
	alter(ownKey("in", 0), nextAt(3))
	w.awaitNotice("could be checked against the source")
}
