package manual

import (
	"path"
	"slices"
	"strings"
	"testing"
)

// A rule accounts for the shell blocks of a page that start with some text. The
// first rule that matches counts, and it has one of prints, runBy and cannotRun.
type rule struct {
	page, starts string
	prints       string // a pattern for its output in TestShellBlocks
	runBy        string // the file of another test that reads the block and runs it
	cannotRun    string // why no test does
}

const (
	byReadme  = "test/integration/packages/readme_test.go"
	byCustom  = "test/integration/packages/custom_test.go"
	byGuide   = "test/integration/mirroring/guide_page_test.go"
	noEngine  = "it needs a Docker engine"
	moreCases = "it is a longer run of a test that needs a JVM; make integration runs it with fewer cases"
)

var rules = []rule{
	{page: "README.md", runBy: byReadme},

	{page: "docs/command-line.md", starts: "penstock apply", prints: `(?s)1 created.*orders +source +RUNNING.*TOPIC +PARTITION`},
	{page: "docs/command-line.md", starts: "penstock validate", prints: `orders.json: ok`},
	{page: "docs/command-line.md", starts: "$ penstock offsets", cannotRun: "it shows a question at a terminal"},
	{page: "docs/dedicated-mode.md", starts: "penstock validate", prints: `mm2.properties: ok`},
	{page: "docs/evidence.md", starts: "go test ./connectors", cannotRun: "its 20,000 seeds take minutes; go test runs the first 100"},
	{page: "docs/evidence.md", starts: "go test -tags integration", cannotRun: moreCases},
	{page: "docs/evidence.md", starts: "make chaos", cannotRun: "it needs three brokers and an idle machine; test/chaos runs both workers in a shorter round"},
	{page: "docs/looking-at-records.md", starts: "cat > users.properties", prints: `\{"id":7\}`},
	{page: "docs/moving-clusters.md", starts: "penstock run worker.properties", runBy: byGuide},
	{page: "docs/moving-clusters.md", starts: "penstock mirror verify", runBy: byGuide},
	{page: "docs/moving-clusters.md", starts: "penstock mirror cutover", runBy: byGuide},
	{page: "docs/moving-clusters.md", starts: "penstock run mm2.properties", runBy: byGuide},
	{page: "docs/moving-clusters.md", starts: "curl -fsS -X PUT", runBy: byGuide},
	{page: "docs/performance.md", starts: "go test", prints: `(?m)^Benchmark.* 1000\s`},
	{page: "docs/performance.md", starts: "make bench", cannotRun: "it takes up to 30 minutes of an idle machine"},
	{page: "docs/production.md", starts: "penstock doctor", prints: `(?m)^ok `},
	{page: "docs/production.md", starts: "sudo apt install", cannotRun: "it needs root and systemd"},
	{page: "docs/pubsub-sink.md", starts: "curl -X PUT", prints: `"type":"sink"`},
	{page: "docs/pubsub-source.md", starts: "curl -X PUT", prints: `"type":"source"`},
	{page: "docs/rest-api.md", starts: "curl localhost", prints: `"name":"orders","connector":\{"state"`},
	{page: "docs/rest-api.md", starts: "curl -N", prints: `"whole":true`},
	{page: "docs/schema-registry.md", starts: "go test -tags integration", cannotRun: moreCases},
	{page: "docs/sinks.md", starts: "curl -X PUT", prints: `"message":".*altered`},
	{page: "docs/verify.md", starts: "penstock mirror verify", prints: `whole`},
	{page: "docs/writing-a-connector.md", starts: "mkdir my-penstock", runBy: byCustom},
	{page: "docs/writing-a-connector.md", starts: "./my-penstock run", runBy: byCustom},
	{page: "docs/writing-a-connector.md", starts: "echo hello", runBy: byCustom},

	{page: "examples/README.md", starts: "docker compose up", cannotRun: noEngine},
	{page: "examples/README.md", starts: "docker compose down", cannotRun: noEngine},
	{page: "examples/README.md", runBy: "test/integration/compose/compose_test.go"},
	{page: "examples/debezium/README.md", starts: "docker compose up", cannotRun: noEngine},
	{page: "examples/debezium/README.md", starts: "docker compose down", cannotRun: noEngine},
	{page: "examples/debezium/README.md", runBy: "test/integration/compose/debezium_test.go"},
}

// ruleFor returns an index in rules, or -1.
func ruleFor(page, script string) int {
	return slices.IndexFunc(rules, func(r rule) bool { return r.page == page && strings.HasPrefix(script, r.starts) })
}

func TestEveryShellBlockIsRunOrHasAReason(t *testing.T) {
	used := map[int]bool{}
	for name, p := range readPages(t) {
		for _, script := range p.shellBlocks() {
			i := ruleFor(name, script)
			if used[i] = true; i < 0 {
				t.Errorf("no test runs this block of %s; add it to rules:\n%s", name, script)
			}
		}
	}
	for i, r := range rules {
		switch {
		case !used[i]:
			t.Errorf("%s has no block that starts with %q; remove its rule", r.page, r.starts)
		case r.prints+r.runBy+r.cannotRun == "":
			t.Errorf("the rule for %q in %s names no output, test or reason", r.starts, r.page)
		case r.runBy != "" && !strings.Contains(read(t, r.runBy), path.Base(r.page)+`"`):
			t.Errorf("%s does not read %s", r.runBy, r.page)
		}
	}
}
