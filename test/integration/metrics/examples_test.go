//go:build integration

package metrics

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"github.com/penstock-connect/penstock/test/rig"
)

const examples = "../../../examples/monitoring/"

func TestPromtoolAcceptsTheExamples(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(examples + "dashboard.json")
	rig.Check(t, err)
	rig.Check(t, json.Unmarshal(text, &dashboard))
	// As recording rules, the dashboard's queries get parsed too.
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{"record": "query", "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")})
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	text, err = json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	rig.Check(t, err)
	queries := filepath.Join(t.TempDir(), "queries.yml")
	rig.Check(t, os.WriteFile(queries, text, 0o600))

	for _, args := range [][]string{
		{"check", "config", examples + "prometheus.yml"},
		{"check", "rules", examples + "alerts.yml"},
		{"test", "rules", "testdata/alerts_test.yml"},
		{"check", "rules", "--lint=none", queries},
	} {
		if _, err := promtool(nil, args...); err != nil {
			t.Error(err)
		}
	}
}

var metricName = regexp.MustCompile(`\b(penstock|kafka|process|go)_\w+`)

// checkNamesInUse fails for each metric that the examples, the status page or
// the manual name, and that none of the scrapes has.
func checkNamesInUse(t *testing.T, scrapes ...scrape) {
	t.Helper()
	served := map[string]bool{}
	for _, s := range scrapes {
		for _, sample := range s.samples {
			served[string(sample.Metric[model.MetricNameLabel])] = true
		}
	}
	for _, file := range []string{examples + "dashboard.json", examples + "alerts.yml", "../../../rest/ui/worker.js", "../../../docs/monitoring.md"} {
		text, err := os.ReadFile(file)
		rig.Check(t, err)
		names := metricName.FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !served[name] && !strings.HasSuffix(name, "_") {
				t.Errorf("%s names %s, which no scrape had", filepath.Base(file), name)
			}
		}
	}
}
