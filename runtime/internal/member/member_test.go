package member_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/member/membertest"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

const (
	session   = 10 * time.Second
	heartbeat = 3 * time.Second
	// settling is enough for the rounds that one change causes.
	settling = 3 * heartbeat
)

type cluster struct {
	t       *testing.T
	id      string
	group   membertest.Group
	configs membertest.Configs
}

func onFakeClock(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) { test(&cluster{t: t, id: rand.Text()}) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

type worker struct {
	*member.Member
	link *membertest.Link
	stop func()
}

func (c *cluster) newWorker(url string, change ...func(*member.Options)) *worker {
	w := &worker{link: c.group.Link()}
	o := member.Options{
		Settings: member.Settings{
			GroupID: c.id, Protocols: []wire.Protocol{wire.Sessioned},
			SessionTimeout: session, HeartbeatInterval: heartbeat, RebalanceTimeout: time.Minute, SyncTimeout: time.Second,
		},
		URL: url, Coordinator: w.link, Configs: &c.configs, ConfigChanged: &c.configs.Changed, Log: slog.New(slog.DiscardHandler),
		Classes: []string{"Common"},
		CanRun: func(config map[string]string, classes []string) bool {
			return slices.Contains(classes, config["class"])
		},
		AwaitStopped: func(context.Context) error { return nil },
	}
	for _, f := range change {
		f(&o)
	}
	w.Member = member.New(o)
	return w
}

func (c *cluster) start(url string, change ...func(*member.Options)) *worker {
	w := c.newWorker(url, change...)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := w.Run(ctx); err != nil {
			c.t.Error(err)
		}
	}()
	w.stop = func() { cancel(); <-done }
	c.t.Cleanup(w.stop)
	synctest.Wait()
	return w
}

func (c *cluster) put(name, class string) {
	c.configs.Write(wire.ConfigEntry{Kind: wire.KindConnector, Name: name, Properties: map[string]string{"class": class}})
}

func (c *cluster) wantOwned(w *worker, want string) {
	c.t.Helper()
	if got := fmt.Sprint(slices.SortedFunc(maps.Keys(w.View().Owned), wire.CompareJobs)); got != want {
		c.t.Errorf("owns %s, want %s", got, want)
	}
}

func TestAJobMovesOnlyOnceItsOwnerHasStoppedIt(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		c.put("x", "Common")
		c.put("y", "Common")
		stopped := make(chan struct{})
		var a *worker
		a = c.start("a", func(o *member.Options) {
			o.AwaitStopped = func(ctx context.Context) error {
				if len(c.group.MemberIDs()) == 2 && len(a.View().Owned) == 1 {
					<-stopped
				}
				return nil
			}
		})
		b := c.start("b")
		pass(3 * session) // heartbeats and the watch on the round keep both leases
		c.wantOwned(a, "[x]")
		c.wantOwned(b, "[]")
		close(stopped)
		pass(settling)
		c.wantOwned(a, "[x]")
		c.wantOwned(b, "[y]")
	})
}

func TestAWorkerThatIsCutOffLetsGoBeforeItsJobsMove(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		c.put("x", "Common")
		a := c.start("a")
		b := c.start("b")
		pass(settling)
		if err := a.Confirm(c.t.Context()); err != nil { // its last contact is now
			c.t.Fatal(err)
		}
		a.link.SetCut(true)
		pass(session - time.Millisecond)
		c.wantOwned(a, "[x]")
		c.wantOwned(b, "[]")
		pass(time.Millisecond)
		c.wantOwned(a, "[]")
		if view := a.View(); view.Lost == nil || view.Leader {
			c.t.Errorf("after its lease, the view is %+v", view)
		}
		pass(heartbeat)
		c.wantOwned(b, "[x]")

		a.link.SetCut(false)
		pass(settling)
		if view := a.View(); view.Lost != nil || view.LeaderURL != "b" {
			c.t.Errorf("back in the group, the view is %+v", view)
		}
	})
}

func TestAShortOutageCostsNoRound(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		c.put("x", "Common")
		a := c.start("a")
		rounds := a.View().Rounds
		a.link.SetCut(true)
		pass(session - time.Second)
		a.link.SetCut(false)
		pass(2 * session)
		c.wantOwned(a, "[x]")
		if got := a.View().Rounds; got != rounds {
			c.t.Errorf("%d rounds, want %d", got, rounds)
		}
	})
}

func TestConfirmNeedsAnAnswerFromAfterTheCall(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		a := c.start("a")
		pass(time.Second)
		a.link.SetCut(true)
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		if a.Confirm(ctx) == nil {
			c.t.Error("a worker that is cut off was confirmed")
		}
	})
}

func TestADepartedWorkersJobsAreUnownedForTheDelay(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		c.put("x", "Common")
		c.put("y", "Common")
		delayed := func(o *member.Options) { o.MaxDelay = time.Minute }
		a, b := c.start("a", delayed), c.start("b", delayed)
		pass(settling)
		b.stop()
		pass(time.Minute - time.Second)
		if got := fmt.Sprint(a.View().Unowned); got != "[y]" {
			c.t.Errorf("unowned: %s", got)
		}
		pass(heartbeat + time.Second)
		c.wantOwned(a, "[x y]")
	})
}

func TestAConnectorGoesToTheWorkerWithItsClass(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		c.put("x", "Common")
		a := c.start("a")
		b := c.start("b", func(o *member.Options) { o.Classes = []string{"Common", "Rare"} })
		c.put("y", "Rare")
		pass(settling)
		c.wantOwned(a, "[x]")
		c.put("x", "Rare")
		pass(settling)
		c.wantOwned(a, "[]")
		c.wantOwned(b, "[x y]")
		if got := a.WorkersWith(map[string]string{"class": "Rare"}); !slices.Equal(got, []string{"b"}) {
			c.t.Errorf("the leader finds the class on %v", got)
		}
	})
}

func TestAStartRefusesAJavaWorkerThatOutlastsASession(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		java := c.group.Link().NewSession(group.Options{ClientID: "connect-1", SessionTimeout: 2 * session})
		if _, err := java.Join(c.t.Context(), []group.Protocol{{Name: "sessioned"}}); err != nil {
			c.t.Fatal(err)
		}
		if err := c.newWorker("a").RefuseStrangers(c.t.Context()); err == nil || !strings.Contains(err.Error(), "live Java workers") {
			c.t.Errorf("beside a live Java worker: %v", err)
		}
		if err := c.newWorker("a").RefuseStrangers(c.t.Context()); err != nil {
			c.t.Errorf("beside one whose session expires: %v", err)
		}
	})
}

func TestOnlyAProcessThatIsKnownDeadIsRemovedFromTheGroup(t *testing.T) {
	onFakeClock(t, func(c *cluster) {
		c.put("x", "Common")
		first := c.start("a")
		first.link.SetCut(true)
		twin := c.start("a")
		c.wantOwned(twin, "[]") // the first may be only cut off
		twin.stop()

		first.stop() // it cannot say that it leaves
		want := "[x]"
		if runtime.GOOS != "linux" {
			want = "[]" // nothing proves it dead there
		}
		c.wantOwned(c.start("a"), want)
		pass(2 * session)
	})
}
