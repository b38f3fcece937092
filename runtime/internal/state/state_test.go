package state

import (
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

func connector(version string) wire.ConfigEntry {
	return wire.ConfigEntry{Kind: wire.KindConnector, Name: "a", Properties: map[string]string{"v": version}}
}

func task(n int) wire.ConfigEntry {
	return wire.ConfigEntry{Kind: wire.KindTask, Name: "a", Task: n, Properties: map[string]string{"n": fmt.Sprint(n)}}
}

func commit(n int) wire.ConfigEntry {
	return wire.ConfigEntry{Kind: wire.KindCommit, Name: "a", Count: n}
}

func target(t wire.Target) wire.ConfigEntry {
	return wire.ConfigEntry{Kind: wire.KindTarget, Name: "a", Target: t}
}

func tombstone(kind wire.Kind) wire.ConfigEntry {
	return wire.ConfigEntry{Kind: kind, Name: "a", Tombstone: true}
}

func fold(s Snapshot, entries ...wire.ConfigEntry) Snapshot {
	for i := range entries {
		entries[i].Offset = s.Mark + int64(i)
	}
	return Apply(s, entries...)
}

func TestApply(t *testing.T) {
	type log = []wire.ConfigEntry
	plan := []map[string]string{{"n": "0"}, {"n": "1"}}
	fenced := wire.ConfigEntry{Kind: wire.KindTaskCount, Name: "a", Count: 2}
	for name, c := range map[string]struct {
		log  log
		want string
	}{
		"tasks wait for their commit":    {log{connector("1"), task(0), task(1)}, "[a] STARTED planned=false fence=false"},
		"a complete set":                 {log{connector("1"), task(0), task(1), commit(2)}, "[a a-0 a-1] STARTED planned=true fence=true"},
		"an incomplete set":              {log{connector("1"), task(0), task(1), commit(2), task(1), commit(2)}, "[a] STARTED planned=false fence=true"},
		"a commit before its connector":  {log{task(0), task(1), commit(2), connector("1")}, "[a] STARTED planned=false fence=false"},
		"a new config needs a new plan":  {log{connector("1"), task(0), task(1), commit(2), connector("2")}, "[a a-0 a-1] STARTED planned=false fence=true"},
		"an equal config does not":       {log{connector("1"), task(0), task(1), commit(2), connector("1"), fenced}, "[a a-0 a-1] STARTED planned=true fence=false"},
		"an initial state":               {log{target(wire.Paused), connector("1")}, "[a] PAUSED planned=false fence=false"},
		"deleted and made again":         {log{target(wire.Paused), connector("1"), task(0), commit(1), tombstone(wire.KindConnector), tombstone(wire.KindTarget), connector("1")}, "[a] STARTED planned=false fence=false"},
		"other tombstones mean nothing":  {log{connector("1"), task(0), task(1), commit(2), tombstone(wire.KindCommit)}, "[a a-0 a-1] STARTED planned=true fence=true"},
		"a deleted connector has no job": {log{connector("1"), task(0), commit(1), tombstone(wire.KindConnector)}, "[] STARTED planned=false fence=false"},
	} {
		s := fold(Snapshot{}, c.log...)
		a, _ := s.Connector("a")
		if got := fmt.Sprintf("%v %s planned=%t fence=%t", s.Jobs(), a.Target, a.HasTasks(plan), a.NeedsFencing()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestFencedCountOutlivesItsConnector(t *testing.T) {
	s := fold(Snapshot{}, connector("1"), wire.ConfigEntry{Kind: wire.KindTaskCount, Name: "a", Count: 4},
		tombstone(wire.KindConnector), connector("1"), task(0), commit(1))
	if a, _ := s.Connector("a"); a.FencedCount != 4 || !a.NeedsFencing() {
		t.Errorf("got %+v", a)
	}
}

func TestSnapshotsDoNotChange(t *testing.T) {
	before := fold(Snapshot{}, connector("1"), task(0))
	fold(before, task(1), commit(2), connector("2"))
	after := fold(before, commit(2))
	if a, _ := after.Connector("a"); a.Config["v"] != "1" || len(a.Tasks) != 0 {
		t.Errorf("a later Apply leaked into its input: %+v", a)
	}
}

func TestOnlyChangedJobsMoveJobsMark(t *testing.T) {
	s := fold(Snapshot{}, connector("1"), task(0), commit(1), target(wire.Paused), connector("2"))
	if s.JobsMark != 3 || s.Mark != 5 {
		t.Errorf("JobsMark %d and Mark %d, want 3 and 5", s.JobsMark, s.Mark)
	}
}
