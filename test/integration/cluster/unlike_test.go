//go:build integration

package cluster

import (
	"net/http"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// The leader here lacks the class, yet must store the config, fence the tasks
// and reset the offsets.
func TestWorkGoesToTheBinaryThatHasItsClass(t *testing.T) {
	t.Parallel()
	custom := options(rig.Name("group"), map[string]string{"exactly.once.source.support": "enabled"})
	plain := custom
	plain.Main = ""
	leader := rig.NewPenstock(t, plain)
	leaderOf(t, []*rig.Worker{leader})
	able := rig.NewPenstock(t, custom)
	leaderOf(t, []*rig.Worker{leader})

	name := counting(t, leader, 2)
	waitSpread(t, name, 2, able)
	path := "/connectors/" + name
	rig.Check(t, able.Expect(http.StatusOK, http.MethodPatch, path+"/config", map[string]int{"tasks.max": 3}))
	waitSpread(t, name, 3, able)
	wantEachOnce(t, name, 3)

	rig.Check(t, leader.Expect(http.StatusNoContent, http.MethodPut, path+"/stop", nil))
	rig.Check(t, leader.WaitState(name, "STOPPED", 0))
	rig.Check(t, leader.Expect(http.StatusOK, http.MethodDelete, path+"/offsets", nil))
	rig.Check(t, able.Expect(http.StatusBadRequest, http.MethodPut, "/connectors/other/config", map[string]string{"connector.class": "NoWorkerHasThis"}))
}
