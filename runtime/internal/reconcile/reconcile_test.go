package reconcile

import (
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

func TestDiff(t *testing.T) {
	type log = []wire.ConfigEntry
	config := wire.ConfigEntry{Kind: wire.KindConnector, Properties: map[string]string{}}
	tasks := log{{Kind: wire.KindTask, Properties: map[string]string{}}, {Kind: wire.KindCommit, Count: 1}}
	connector, task := wire.ConnectorJob("a"), wire.Job{Connector: "a"}
	healthy := Instance{StartMark: 3, Target: wire.Started}
	failed := Instance{StartMark: 3, Target: wire.Started, Failed: true, FailMark: 3}
	failedLater := Instance{StartMark: 3, Target: wire.Started, Failed: true, FailMark: 4}
	paused := Instance{StartMark: 3, Target: wire.Paused}
	onlyFailed := wire.ConfigEntry{Kind: wire.KindRestart, IncludeTasks: true, OnlyFailed: true}

	for name, c := range map[string]struct {
		then    log
		task    *Instance
		revoked bool
		want    string
	}{
		"nothing to do":                     {task: &healthy, want: "[]"},
		"start":                             {want: "[{start a-0}]"},
		"revoked":                           {task: &healthy, revoked: true, want: "[{stop a-0}]"},
		"ending is left to end":             {task: &Instance{Ending: true}, revoked: true, want: "[]"},
		"a new config spares the task":      {then: log{config}, task: &healthy, want: "[{restart a}]"},
		"new tasks replace the old":         {then: tasks, task: &healthy, want: "[{restart a-0}]"},
		"new tasks wait for a round":        {then: tasks, want: "[]"},
		"pause":                             {then: log{{Kind: wire.KindTarget, Target: wire.Paused}}, task: &healthy, want: "[{restart a} {pause a-0}]"},
		"resume":                            {task: &paused, want: "[{resume a-0}]"},
		"pause leaves a failure showing":    {then: log{{Kind: wire.KindTarget, Target: wire.Paused}}, task: &failed, want: "[{restart a}]"},
		"stop":                              {then: log{{Kind: wire.KindTarget, Target: wire.Stopped}}, task: &healthy, want: "[{restart a} {stop a-0}]"},
		"delete":                            {then: log{{Kind: wire.KindConnector, Tombstone: true}}, task: &healthy, want: "[{stop a} {stop a-0}]"},
		"restart all":                       {then: log{{Kind: wire.KindRestart, IncludeTasks: true}}, task: &healthy, want: "[{restart a} {restart a-0}]"},
		"restart failed spares the healthy": {then: log{onlyFailed}, task: &healthy, want: "[]"},
		"restart failed":                    {then: log{onlyFailed}, task: &failed, want: "[{restart a-0}]"},
		"an old request is spent":           {then: log{onlyFailed}, task: &failedLater, want: "[]"},
	} {
		entries := append(append(log{config}, tasks...), c.then...)
		for i := range entries {
			entries[i].Name, entries[i].Offset = "a", int64(i)
		}
		running := map[wire.Job]Instance{connector: healthy}
		if c.task != nil {
			running[task] = *c.task
		}
		owned := map[wire.Job]bool{connector: true}
		if !c.revoked {
			owned[task] = true
		}
		actions := Diff(state.Apply(state.Snapshot{}, entries...), Assignment{Owned: owned, ConfigMark: 3}, running)
		if got := fmt.Sprint(actions); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
