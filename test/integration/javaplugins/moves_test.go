//go:build integration

package javaplugins

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestFileConnectors(t *testing.T) {
	topic, dir := rig.Name("lines"), t.TempDir()
	in, err := os.Create(filepath.Join(dir, "in"))
	rig.Check(t, err)
	defer in.Close()
	out := filepath.Join(dir, "out")
	rig.Check(t, kafka.CreateTopic(topic, 2, nil))
	flow{
		plugin: rig.FileConnectors,
		connectors: []map[string]string{
			{"connector.class": "FileStreamSource", "file": in.Name(), "topic": topic},
			{"connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector", "file": out, "topics": topic},
		},
		send: func(ids []string) error {
			_, err := in.WriteString(strings.Join(ids, "\n") + "\n")
			return err
		},
		check: eachOnce(func() ([]string, error) {
			text, err := os.ReadFile(out)
			return strings.Fields(string(text)), err
		}),
	}.survivesMoves(t)
}

// flow is connectors that carry numbered records from one place to another.
type flow struct {
	plugin     rig.Plugin
	connectors []map[string]string
	send       func(ids []string) error
	// check returns nil if just these records have arrived.
	check func(ids []string) error
}

func eachOnce(read func() ([]string, error)) func([]string) error {
	return func(ids []string) error {
		got, err := read()
		if slices.Sort(got); err == nil && !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
			return fmt.Errorf("%d records have arrived, %d of them distinct; want %d, once each", len(got), len(slices.Compact(got)), len(ids))
		}
		return err
	}
}

// survivesMoves sends records before and after each of these: a second worker joins
// and takes a share, the first leaves, and the second restarts. All of that is in good
// order, so no record may be repeated either.
func (f flow) survivesMoves(t *testing.T) {
	var sent []string
	send := func() {
		var ids []string
		for i := range 100 {
			ids = append(ids, strconv.Itoa(len(sent)+i))
		}
		rig.Check(t, f.send(ids))
		sent = append(sent, ids...)
	}
	flows := func(w *rig.Worker) {
		t.Helper()
		send()
		eventually(t, w, func() error { return f.check(sent) })
	}

	cluster := newCluster(f.plugin)
	first := rig.NewPenstock(t, cluster)
	for _, config := range f.connectors {
		rig.Check(t, first.CreateConnector(rig.Name("connector"), config))
	}
	flows(first)

	second := rig.NewPenstock(t, cluster)
	send()
	awaitTasksOn(t, first, second)
	flows(second)

	send()
	stop(t, first)
	awaitTasksOn(t, second)
	flows(second)

	send()
	stop(t, second)
	rig.Check(t, second.Restart())
	flows(second)
	stop(t, second)
	rig.Check(t, f.check(sent))
}

// awaitTasksOn waits until all tasks run, on these workers and on each of them.
func awaitTasksOn(t *testing.T, workers ...*rig.Worker) {
	t.Helper()
	eventually(t, workers[0], func() error {
		var all map[string]struct{ Status rig.Status }
		if err := workers[0].Get("/connectors?expand=status", &all); err != nil {
			return err
		}
		running, tasks := map[string]int{}, 0
		for _, connector := range all {
			for _, task := range connector.Status.Tasks {
				if tasks++; task.State == "RUNNING" {
					running[task.WorkerID]++
				}
			}
		}
		for _, w := range workers {
			if tasks -= running[w.Addr]; running[w.Addr] == 0 {
				return fmt.Errorf("no task runs on %s: %+v", w.Addr, all)
			}
		}
		if tasks > 0 {
			return fmt.Errorf("%d tasks do not run on these workers: %+v", tasks, all)
		}
		return nil
	})
}
