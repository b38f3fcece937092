package store

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/internal/kafka/tail"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

func TestWhichStatusesOfAClaimedJobAreAnswered(t *testing.T) {
	for name, c := range map[string]struct {
		read             wire.Status
		answered, warned bool
	}{
		"a former owner's release":  {wire.Status{State: wire.StateUnassigned, WorkerID: "other", Generation: 5}, true, false},
		"a deletion":                {wire.Status{}, true, false},
		"a thawed owner's":          {wire.Status{State: wire.StateRunning, WorkerID: "other", Generation: 4}, true, true},
		"another group's, in a tie": {wire.Status{State: wire.StateRunning, WorkerID: "other", Generation: 5}, false, true},
		"a later owner's":           {wire.Status{State: wire.StateRunning, WorkerID: "other", Generation: 6}, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			s := NewStatuses(Cluster{Log: slog.New(slog.NewTextHandler(&log, nil))}, "statuses", "self")
			key := wire.StatusKey{Job: wire.Job{Connector: "c"}}
			read := func(status wire.Status) { s.apply(tail.Record{Key: key.Encode(), Value: status.Encode()}) }
			s.SetGeneration(5)
			s.Claim(key.Job, wire.Status{State: wire.StateRunning})
			writes := s.dueWrites()
			read(writes[key].status)
			s.markWritten(writes)

			read(c.read)
			if answered := len(s.dueWrites()) > 0; answered != c.answered {
				t.Errorf("answered is %v", answered)
			}
			if warned := strings.Contains(log.String(), "worker=other"); warned != c.warned {
				t.Errorf("warned is %v: %s", warned, &log)
			}
		})
	}
}
