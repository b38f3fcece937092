package assign

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// group plays the coordinator, and workers that do as they are told.
type group struct {
	memory Memory
	round  Round
	tasks  map[string]int
	lacks  map[[2]string]bool // by member and connector
	now    time.Time
}

func newGroup() *group {
	return &group{tasks: map[string]int{}, lacks: map[[2]string]bool{}, now: time.Unix(1e9, 0)}
}

func (g *group) member(id string) *Member {
	return &g.round.Members[slices.IndexFunc(g.round.Members, func(m Member) bool { return m.ID == id })]
}

func (g *group) do(command string, args ...string) {
	switch command {
	case "join", "join-java":
		for _, id := range args {
			g.round.Members = append(g.round.Members, Member{ID: id, Foreign: command == "join-java"})
		}
	case "leave":
		g.round.Members = slices.DeleteFunc(g.round.Members, func(m Member) bool { return m.ID == args[0] })
	case "connector":
		g.tasks[args[0]], _ = strconv.Atoi(args[1])
	case "delete":
		delete(g.tasks, args[0])
	case "claim":
		task, _ := strconv.Atoi(args[2])
		if m, job := g.member(args[0]), (wire.Job{Connector: args[1], Task: task}); !slices.Contains(m.Owns, job) {
			m.Owns = append(m.Owns, job)
		}
	case "lacks":
		g.lacks[[2]string(args)] = true
	case "max-delay":
		g.round.MaxDelay, _ = time.ParseDuration(args[0])
	case "wait":
		d, _ := time.ParseDuration(args[0])
		g.now = g.now.Add(d)
	case "new-leader":
		g.memory = Memory{}
	default:
		panic("unknown command " + command)
	}
}

// next holds a round, and checks what must hold after any.
func (g *group) next(t *testing.T) Decision {
	t.Helper()
	g.round.Generation++
	g.round.Jobs = nil
	for _, name := range slices.Sorted(maps.Keys(g.tasks)) {
		for task := wire.ConnectorItself; task < g.tasks[name]; task++ {
			g.round.Jobs = append(g.round.Jobs, wire.Job{Connector: name, Task: task})
		}
	}
	for i, m := range g.round.Members {
		g.round.Members[i].Unable = map[wire.Job]bool{}
		for _, job := range g.round.Jobs {
			if g.lacks[[2]string{m.ID, job.Connector}] {
				g.round.Members[i].Unable[job] = true
			}
		}
	}
	claimed := g.owners()
	var d Decision
	g.memory, d = Next(g.memory, g.round, g.now)
	for i := range g.round.Members {
		m := &g.round.Members[i]
		for _, job := range d.Assigned[m.ID] {
			if claimed[job] > 0 {
				t.Fatalf("%s was given to %s before its owner let go", job, m.ID)
			}
		}
		m.Owns = append(slices.DeleteFunc(m.Owns, func(j wire.Job) bool { return slices.Contains(d.Revoked[m.ID], j) }), d.Assigned[m.ID]...)
		if m.Foreign && len(m.Owns) > 0 {
			t.Fatalf("Java worker %s has %v", m.ID, m.Owns)
		}
	}
	for job, owners := range g.owners() {
		if owners > 1 || !slices.Contains(g.round.Jobs, job) {
			t.Fatalf("%s has %d owners, and the jobs are %v", job, owners, g.round.Jobs)
		}
	}
	return d
}

func (g *group) owners() map[wire.Job]int {
	owners := map[wire.Job]int{}
	for _, m := range g.round.Members {
		for _, job := range m.Owns {
			owners[job]++
		}
	}
	return owners
}

func (g *group) describe(d Decision) string {
	var parts []string
	for _, m := range g.round.Members {
		line := m.ID
		for _, job := range slices.SortedFunc(slices.Values(d.Assigned[m.ID]), wire.CompareJobs) {
			line += " +" + job.String()
		}
		for _, job := range slices.SortedFunc(slices.Values(d.Revoked[m.ID]), wire.CompareJobs) {
			line += " -" + job.String()
		}
		if line != m.ID {
			parts = append(parts, line)
		}
	}
	if d.Delay > 0 {
		parts = append(parts, "delay "+d.Delay.String())
	}
	return strings.Join(parts, "; ")
}

func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no scenarios")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		g := newGroup()
		for n, line := range strings.Split(strings.TrimSpace(string(text)), "\n") {
			if want, isRound := strings.CutPrefix(line, "round =>"); isRound {
				if got := g.describe(g.next(t)); got != strings.TrimSpace(want) {
					t.Errorf("%s:%d: got %q, want %q", file, n+1, got, strings.TrimSpace(want))
				}
			} else if words := strings.Fields(line); words[0] != "#" {
				g.do(words[0], words[1:]...)
			}
		}
	}
}

func (g *group) disturb(random *rand.Rand, step int) {
	name := fmt.Sprint("c", random.IntN(5))
	anyone := g.round.Members[random.IntN(len(g.round.Members))].ID
	switch random.IntN(9) {
	case 0, 1:
		g.do("join", fmt.Sprint("w", step))
	case 2:
		if anyone != "first" {
			g.do("leave", anyone)
		}
	case 3, 4:
		g.do("connector", name, strconv.Itoa(random.IntN(12)))
	case 5:
		g.do("delete", name)
	case 6:
		g.do("claim", anyone, name, strconv.Itoa(random.IntN(12)))
	case 7:
		g.do("join-java", fmt.Sprint("j", step))
	default:
		g.do("new-leader")
	}
	g.do("wait", fmt.Sprint(random.IntN(20), "s"))
}

func TestRandomHistoriesConverge(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			g := newGroup()
			g.do("join", "first")
			g.do("max-delay", []string{"0s", "30s"}[seed%2])
			for step := range 40 {
				if g.disturb(random, step); random.IntN(3) > 0 {
					g.next(t)
				}
			}
			g.now = g.now.Add(g.next(t).Delay)
			g.next(t)
			g.next(t)
			if last := g.describe(g.next(t)); last != "" {
				t.Fatalf("still moving after three quiet rounds: %s", last)
			}
			if owned := len(g.owners()); owned != len(g.round.Jobs) {
				t.Fatalf("%d of %d jobs have an owner", owned, len(g.round.Jobs))
			}
			for _, tasks := range []bool{false, true} {
				var shares []int
				for _, m := range g.round.Members {
					if !m.Foreign {
						shares = append(shares, len(slices.DeleteFunc(slices.Clone(m.Owns), func(j wire.Job) bool { return j.IsTask() != tasks })))
					}
				}
				if slices.Max(shares)-slices.Min(shares) > 1 {
					t.Fatalf("uneven shares %v", shares)
				}
			}
		})
	}
}

func TestUnlikeMembersConvergeOnJobsThatTheyCanRun(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 2))
		g := newGroup()
		g.do("join", "first")
		for step := range 20 {
			g.disturb(random, step)
			g.do("lacks", g.round.Members[random.IntN(len(g.round.Members))].ID, fmt.Sprint("c", random.IntN(5)))
			g.next(t)
		}
		for round := 0; g.describe(g.next(t)) != ""; round++ {
			if round == 10 {
				t.Fatalf("seed %d: still moving after %d quiet rounds", seed, round)
			}
		}
		if owned := len(g.owners()); owned != len(g.round.Jobs) {
			t.Fatalf("seed %d: %d of %d jobs have an owner", seed, owned, len(g.round.Jobs))
		}
		for _, owner := range g.round.Members {
			for _, job := range owner.Owns {
				if owner.Unable[job] && slices.ContainsFunc(g.round.Members, func(m Member) bool { return !m.Foreign && !m.Unable[job] }) {
					t.Fatalf("seed %d: %s has %s, which only others can run", seed, owner.ID, job)
				}
			}
		}
	}
}
