//go:build integration

package api

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// names holds what a script, a config file or a dashboard can name in one build.
type names map[string]bool

func (n names) add(format string, args ...any) { n[fmt.Sprintf(format, args...)] = true }

func (n names) missingFrom(later names) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n)), func(name string) bool { return later[name] })
}

// namesOf asks the binary where it can. The rest comes from the reference
// pages, which a unit test holds to the declarations.
func namesOf(t *testing.T, binary, tree string) names {
	n := names{}
	n.addCommand(t, binary)
	worker := startDev(t, binary)
	n.addRoutes(t, worker)
	n.addPlugins(t, worker)
	n.addSettings(page(t, tree, "settings.md"))
	n.addMetrics(page(t, tree, "metrics.md"))
	return n
}

func page(t *testing.T, tree, name string) string {
	text, err := os.ReadFile(filepath.Join(tree, "docs", name))
	rig.Check(t, err)
	return string(text)
}

func startDev(t *testing.T, binary string) rig.REST {
	addr, err := rig.FreeAddr()
	rig.Check(t, err)
	dev, err := rig.StartProcess("dev", nil, binary, "dev", "--no-demo", "--listen="+addr, "--kafka-port=0", "--pubsub-port=0")
	rig.Check(t, err)
	rig.Cleanup(t, dev)
	worker := rig.REST{URL: "http://" + addr}
	rig.Eventually(t, rig.Patience, worker.Healthy)
	return worker
}

var (
	commandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	inCode      = regexp.MustCompile("`([^`]+)`")
	parameter   = regexp.MustCompile(`\{\w+\}`)
)

func (n names) addCommand(t *testing.T, binary string, words ...string) {
	command := strings.Join(append([]string{"penstock"}, words...), " ")
	help := run(t, "", slices.Concat([]string{binary}, words, []string{"--help"})...)
	n.add("command %s", command)
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		n.add("flag %s %s", command, match[2])
		if match[1] != "" {
			n.add("flag %s %s", command, match[1])
		}
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			n.addCommand(t, binary, append(slices.Clone(words), strings.Fields(line)[0])...)
		}
	}
}

func (n names) addRoutes(t *testing.T, worker rig.REST) {
	var api struct{ Paths map[string]map[string]any }
	rig.Check(t, worker.Get("/openapi.json", &api))
	for path, operations := range api.Paths {
		for _, method := range []string{"get", "post", "put", "patch", "delete"} {
			if operations[method] != nil {
				n.add("route %s %s", strings.ToUpper(method), parameter.ReplaceAllString(path, "{}"))
			}
		}
	}
}

func (n names) addPlugins(t *testing.T, worker rig.REST) {
	var plugins []struct{ Class, Type string }
	rig.Check(t, worker.Get("/connector-plugins?connectorsOnly=false", &plugins))
	for _, plugin := range plugins {
		n.add("%s %s", plugin.Type, plugin.Class)
		var keys []struct{ Name string }
		rig.Check(t, worker.Get("/connector-plugins/"+url.PathEscape(plugin.Class)+"/config", &keys))
		for _, key := range keys {
			n.add("key %s of %s", key.Name, plugin.Class)
		}
	}
}

// addSettings tells a key that works from one that is only accepted, so that
// taking a key's effect away is a break too.
func (n names) addSettings(page string) {
	var section string
	add := func(text string, kinds ...string) {
		for _, key := range inCode.FindAllStringSubmatch(text, -1) {
			for _, kind := range kinds {
				n.add("%s key %s under %s", kind, key[1], section)
			}
		}
	}
	for line := range strings.Lines(page) {
		if title, ok := strings.CutPrefix(line, "## "); ok {
			section = strings.TrimSpace(title)
		} else if strings.HasPrefix(line, "**No effect:**") {
			add(line, "accepted")
		} else if strings.HasPrefix(line, "| `") {
			_, aliases, _ := strings.Cut(line, " Also spelled ")
			add(strings.Split(line, "|")[1]+aliases, "accepted", "working")
		}
	}
}

func (n names) addMetrics(page string) {
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		cells := strings.Split(line, "|")
		metric := strings.Trim(cells[1], " `")
		n.add("%s %s", strings.TrimSpace(cells[2]), metric)
		for label := range strings.FieldsSeq(strings.ReplaceAll(cells[3], ",", " ")) {
			n.add("label %s of %s", label, metric)
		}
	}
}

func TestReleasedFlagsKeysRoutesAndMetricsRemain(t *testing.T) {
	t.Parallel()
	binary, err := rig.PenstockBinary()
	rig.Check(t, err)
	today := namesOf(t, binary, checkout(t))
	for _, commit := range rig.Releases {
		binary, err := rig.BuildCommit(commit, "./cmd/penstock")
		rig.Check(t, err)
		released := namesOf(t, binary, releaseSource(t, commit))
		for _, name := range released.missingFrom(today) {
			t.Errorf("since %.7s, this is gone: %s", commit, name)
		}

		// The comparison must notice the loss of a name of each kind.
		for _, name := range []string{
			"command penstock doctor",
			"flag penstock validate --worker",
			"flag penstock -v",
			"route PATCH /connectors/{}/offsets",
			"source io.penstock.PubSubPullSourceConnector",
			"key subscription of io.penstock.PubSubPullSourceConnector",
			"working key group.id under Worker",
			"working key spark.streaming.kafka.maxRatePerPartition under Connectors",
			"accepted key plugin.path under Worker",
			"gauge penstock_worker_ready",
			"label topic of penstock_worker_damaged_records_total",
		} {
			without := maps.Clone(today)
			delete(without, name)
			if !slices.Contains(released.missingFrom(without), name) {
				t.Errorf("the comparison with %.7s would not notice the loss of: %s", commit, name)
			}
		}
	}
}
