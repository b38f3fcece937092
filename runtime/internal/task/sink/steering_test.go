package sink

import (
	"context"
	"errors"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

var first = connect.TopicPartition{Topic: "log"}

func TestASinkSeeksPausesAndAsksForACommit(t *testing.T) {
	b, s := newBench(t, 2), new(script)
	b.write(0, "a", "b", "c")
	s.assigned = func() { s.consumer.Seek(map[connect.TopicPartition]int64{first: 2}) }
	r := b.start(s, rareCommits)
	b.await("c", r.inOrder)
	s.consumer.SetPaused([]connect.TopicPartition{first}, true)
	s.consumer.Seek(map[connect.TopicPartition]int64{first: 1})
	b.write(1, "x")
	b.await("c x", r.inOrder)
	b.await("map[log-0:1 log-1:1]", func() string { s.consumer.RequestCommit(); return b.committed() })
	s.consumer.SetPaused([]connect.TopicPartition{first}, false)
	b.await("c x b c", r.inOrder)
	committed, err := s.consumer.Committed(b.Ctx)
	if m := s.consumer.Membership(); err != nil || len(committed) != 2 || m.Group != "connect-c" || m.MemberID == "" || m.Generation < 1 {
		t.Errorf("%+v, %v, %v", m, committed, err)
	}
}

func TestARecordThatIsRefusedLateIsSetAsideOrHoldsItsOffset(t *testing.T) {
	for _, tolerance := range []string{"all", "none"} {
		t.Run(tolerance, func(t *testing.T) {
			b, s := newBench(t, 1), new(script)
			b.write(0, "a", "b", "c")
			s.preCommit = func(offsets map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) {
				if offsets[first] == 3 && len(s.written) == 3 {
					s.written = s.written[:1]
					_ = s.consumer.Refuse(context.Background(), connect.Record{Topic: "log", Offset: 1, Value: connect.Text("b")}, errors.New("a duplicate key"))
				}
				return offsets, nil
			}
			r := b.start(s, "errors.tolerance="+tolerance, "errors.deadletterqueue.topic.name=dead")
			if tolerance == "none" {
				r.failsWith("a duplicate key")
				b.await("map[log-0:1]", b.committed)
				return
			}
			b.await("map[log-0:3]", b.committed)
			b.await("b", func() string { return string(b.read("dead", 1)[0].Value) })
		})
	}
}
