//go:build integration && plugins

package javaplugins

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

var probePlugin = rig.SourcePlugin("testdata/probe")

// probe is a topic and a folder for the connectors in testdata/probe.
type probe struct {
	// name is the topic's and the source's.
	name, folder string
}

func newProbe(t *testing.T) probe {
	p := probe{rig.Name("probe"), t.TempDir()}
	rig.Check(t, kafka.CreateTopic(p.name, 1, nil))
	return p
}

func (p probe) createSource(t *testing.T, w *rig.Worker, records int, more map[string]string) {
	t.Helper()
	config := map[string]string{"connector.class": "probe.ProbeSource", "folder": p.folder, "topic": p.name, "records": strconv.Itoa(records)}
	maps.Copy(config, more)
	rig.Check(t, w.CreateConnector(p.name, config))
}

// provoke has the source's task do at its next poll what Faults.java does for that name.
func (p probe) provoke(t *testing.T, fault string) {
	rig.Check(t, os.WriteFile(filepath.Join(p.folder, fault), nil, 0o644))
}

type call struct{ thread, text string }

// method is the call without its arguments.
func (c call) method() string {
	method, _, _ := strings.Cut(c.text, " ")
	return method
}

// calls returns what a role, such as "sink-task", has recorded so far.
func (p probe) calls(role string) (calls []call) {
	text, _ := os.ReadFile(filepath.Join(p.folder, role)) // there is no file before the start
	for line := range strings.Lines(strings.ReplaceAll(string(text), p.name, "topic")) {
		thread, text, _ := strings.Cut(strings.TrimSpace(line), "\t")
		calls = append(calls, call{thread, text})
	}
	return calls
}

// await waits until a role has recorded calls with these beginnings, in this order.
func (p probe) await(t *testing.T, role string, beginnings ...string) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		calls := p.calls(role)
		for _, beginning := range beginnings {
			at := slices.IndexFunc(calls, func(c call) bool { return strings.HasPrefix(c.text, beginning) })
			if at < 0 {
				return fmt.Errorf("%s has not had all of %q: %q", role, beginnings, outline(p.calls(role)))
			}
			calls = calls[at+1:]
		}
		return nil
	})
}
