package herder_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

var (
	orders    = wire.ConnectorJob("orders")
	firstTask = wire.Job{Connector: "orders", Task: 0}
)

func TestAConnectorsTasksRunUntilItIsDeleted(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.start("a")
		c.put("orders", "Common", 2)
		c.wantTasks(map[string]int{"a": 2})
		c.wantStatus(orders, wire.StateRunning, "")
		c.wantStatus(firstTask, wire.StateRunning, "")

		c.configs.Write(wire.ConfigEntry{Kind: wire.KindConnector, Name: "orders", Tombstone: true})
		pass(settling)
		c.wantTasks(nil)
		c.wantStatus(orders, "", "")
		c.wantStatus(firstTask, "", "")
	})
}

// The fake task fails the test if two runs of it overlap.
func TestATaskStartsOnlyAfterItsLastRunHasStopped(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.stopTime = 7 * time.Second
		a := c.start("a")
		c.put("orders", "Common", 4)
		c.start("b")
		pass(settling)
		c.wantTasks(map[string]int{"a": 2, "b": 2})

		c.put("orders", "Common", 6)
		pass(settling)
		c.wantTasks(map[string]int{"a": 3, "b": 3})

		a.stop()
		pass(settling)
		c.wantTasks(map[string]int{"b": 6})
	})
}

func TestAPauseKeepsTheTasksAndStopsTheConnectorsOwnWork(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.start("a")
		c.put("orders", "Common", 1)
		for _, step := range []struct {
			target  wire.Target
			state   wire.State
			ownWork int
		}{{wire.Started, wire.StateRunning, 1}, {wire.Paused, wire.StatePaused, 0}, {wire.Started, wire.StateRunning, 1}} {
			c.setTarget("orders", step.target)
			c.wantStatus(orders, step.state, "")
			c.wantStatus(firstTask, step.state, "")
			c.locked(func() {
				if c.ownWork != step.ownWork {
					t.Errorf("%s: %d calls of Run, want %d", step.state, c.ownWork, step.ownWork)
				}
			})
		}
		c.wantStarts(firstTask, 1)
	})
}

func TestAFailedTaskStaysFailedUntilItIsRestarted(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		a := c.start("a")
		c.put("orders", "Common", 1)
		c.endTask(firstTask, errors.New("a bad record"))
		pass(time.Hour)
		c.wantStatus(firstTask, wire.StateFailed, "a bad record")
		c.wantStarts(firstTask, 1)

		if err := a.Restart(t.Context(), firstTask); err != nil {
			t.Fatal(err)
		}
		pass(settling)
		c.wantStatus(firstTask, wire.StateRunning, "")
		c.wantStarts(firstTask, 2)
	})
}

func TestAFailedTasksBacklogIsMeasuredSeldomWhileTheSourceRefuses(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.start("a")
		c.put("orders", "Common", 1)
		c.endTask(firstTask, errors.New("the login was refused"))
		for _, step := range []struct {
			err         error
			least, most int // calls in 20 minutes
		}{
			{errors.New("the login was refused"), 3, 6},
			{nil, 599, 601},
			{connect.Retriable(errors.New("the source is down")), 599, 601},
		} {
			c.locked(func() { c.backlogErr = step.err })
			pass(10 * time.Minute)
			c.locked(func() { c.measurements = 0 })
			pass(20 * time.Minute)
			c.locked(func() {
				if c.measurements < step.least || c.measurements > step.most {
					t.Errorf("with error %v: %d measurements, want %d to %d", step.err, c.measurements, step.least, step.most)
				}
			})
		}
	})
}

func TestAFencedTaskThatIsStillOursStartsAgain(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.start("a")
		c.put("orders", "Common", 1)
		c.endTask(firstTask, kafka.ErrFenced)
		c.wantStatus(firstTask, wire.StateRunning, "")
		c.wantStarts(firstTask, 2)
	})
}

func TestARetriableErrorFromPlanIsShownUntilItEnds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.planErr = connect.Retriable(errors.New("the source is down"))
		c.start("a")
		c.put("orders", "Common", 1)
		pass(time.Hour)
		c.wantStatus(orders, wire.StateRunning, "the source is down")
		c.wantTasks(nil)

		c.locked(func() { c.planErr = nil })
		pass(time.Minute)
		c.wantStatus(orders, wire.StateRunning, "")
		c.wantTasks(map[string]int{"a": 1})
	})
}

func TestAnyOtherErrorFromPlanFailsTheConnector(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.planErr = errors.New("no such table")
		c.start("a")
		c.put("orders", "Common", 1)
		c.wantStatus(orders, wire.StateFailed, "no such table")
	})
}

func TestAWorkerThatLosesKafkaStopsItsTasksAndSaysWhy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		a := c.start("a")
		c.put("orders", "Common", 1)
		a.link.SetCut(true)
		pass(session - heartbeat - time.Millisecond)
		c.wantTasks(map[string]int{"a": 1})
		pass(heartbeat + time.Millisecond)
		c.wantTasks(nil)
		c.wantStatus(firstTask, wire.StateUnassigned, "cannot reach Kafka")

		a.link.SetCut(false)
		pass(time.Minute)
		c.wantStatus(firstTask, wire.StateRunning, "")
	})
}

func TestAFollowerNamesTheLeaderForAWrite(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.start("a")
		b := c.start("b")
		c.put("orders", "Common", 1)
		err := b.CommitTasks(t.Context(), "orders", nil)
		if elsewhere, ok := errors.AsType[*herder.ElsewhereError](err); !ok || elsewhere.URL != "http://a" {
			t.Fatalf("got %v, want the leader's address", err)
		}
	})
}

func TestWorkGoesToTheWorkerThatHasItsClass(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.start("a")
		c.start("b", "Special")
		c.put("orders", "Special", 3)
		c.wantTasks(map[string]int{"b": 3})
		c.wantStatus(orders, wire.StateRunning, "")
	})
}

func TestTheLeaderReplacesTheSessionKeyEachHour(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *cluster) {
		c.start("a")
		first := c.configs.Snapshot().SessionKey.Secret
		pass(time.Hour - 2*settling)
		if len(first) == 0 || !bytes.Equal(c.configs.Snapshot().SessionKey.Secret, first) {
			t.Fatal("there is no key, or it was replaced early")
		}
		pass(2 * settling)
		if bytes.Equal(c.configs.Snapshot().SessionKey.Secret, first) {
			t.Fatal("the key was not replaced")
		}
	})
}
