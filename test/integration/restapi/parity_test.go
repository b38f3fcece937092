//go:build integration

package restapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// difference is a case in which the status codes differ on purpose.
type difference struct {
	name       string
	java, ours int
}

var (
	badBody    = difference{"Malformed JSON, or a body of the wrong shape", 500, 400}
	noClass    = difference{"Validating with a missing or unknown `connector.class`", 500, 400}
	badOffsets = difference{"Offsets that the connector refuses", 500, 400}
	slash      = difference{"A path with a connector name that holds `/`", 400, 200}

	differences = []difference{badBody, noClass, badOffsets, slash}
)

// answer is what is compared of a reply, and its body for the report.
type answer struct {
	code  int
	shape []string
	body  string
	// untyped is set for a body that is not labelled as JSON, as some of Java's errors are.
	untyped bool
}

func TestAgainstTheJavaWorker(t *testing.T) {
	t.Parallel()
	options := workerOptions()
	options.Plugins = []rig.Plugin{rig.FileConnectors}
	java, ours := rig.NewJavaWorker(t, options), rig.NewPenstock(t, workerOptions())
	// The script lists connectors, so it runs before the others.
	t.Run("replies match", func(t *testing.T) { repliesMatch(t, java, ours) })
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
	run("dead letters match", func(t *testing.T) { lettersMatch(t, java, ours) })
	run("only Java writes a letter before failing", func(t *testing.T) { onlyJavaWritesALetterBeforeFailing(t, java, ours) })
	run("sinks take turns", func(t *testing.T) { sinksTakeTurns(t, java, ours) })
	run("the command line drives Java", func(t *testing.T) { driveJavaWorker(t, java) })
	for _, assignor := range []string{"range", "cooperative-sticky"} {
		run("Java leads under "+assignor, func(t *testing.T) { sinksShareAGroup(t, java, ours, assignor, true) })
		run("Penstock leads under "+assignor, func(t *testing.T) { sinksShareAGroup(t, java, ours, assignor, false) })
	}
}

func repliesMatch(t *testing.T, javaWorker, ourWorker *rig.Worker) {
	sink, _ := newSides(t, javaWorker, ourWorker, sourceTopic, map[string]string{"connector.class": sinkClass})
	script := slices.Concat(workerSteps(), pluginSteps(), unknownConnectorSteps(), badCreateSteps(), lifeSteps(), sinkSteps(sink.config), nameSteps())
	if len(script) < 100 {
		t.Fatalf("the script has only %d requests", len(script))
	}
	java, ours := play(t, javaWorker, javaSinkClass, script), play(t, ourWorker, ourSinkClass, script)

	for i, s := range script {
		want := cmp.Or(s.differs, difference{java: java[i].code, ours: java[i].code})
		// A success has nothing in common with a refusal.
		sameShape := slices.Equal(java[i].shape, ours[i].shape) || want.ours < 400 && want.java >= 400
		if java[i].code != want.java || ours[i].code != want.ours || !sameShape || ours[i].untyped {
			t.Errorf("%s %s: want codes %v\nJava:     %d %.300s\nPenstock: %d %.300s\nonly Java: %v\nonly Penstock: %v",
				s.request, s.body[max(0, len(s.body)-60):], want, java[i].code, java[i].body, ours[i].code, ours[i].body,
				without(java[i].shape, ours[i].shape), without(ours[i].shape, java[i].shape))
		}
		if s.same != nil && s.same(java[i].body) != s.same(ours[i].body) {
			t.Errorf("%s %s:\nJava:     %s\nPenstock: %s", s.request, s.body, s.same(java[i].body), s.same(ours[i].body))
		}
	}
	for _, d := range differences {
		if !slices.ContainsFunc(script, func(s step) bool { return s.differs == d }) {
			t.Errorf("no request shows the difference %v", d)
		}
	}
	t.Logf("compared %d requests", len(script))
}

func TestManualListsTheDifferences(t *testing.T) {
	root, err := rig.ModuleRoot()
	rig.Check(t, err)
	manual, err := os.ReadFile(filepath.Join(root, "docs", "migrating.md"))
	rig.Check(t, err)
	var listed, tested []string
	for _, row := range regexp.MustCompile(`(?m)^\| REST status \| (.*) \|$`).FindAllSubmatch(manual, -1) {
		listed = append(listed, string(row[1]))
	}
	for _, d := range differences {
		tested = append(tested, fmt.Sprintf("%s | %d | %d", d.name, d.java, d.ours))
	}
	if extra, missing := without(listed, tested), without(tested, listed); len(extra)+len(missing) > 0 {
		t.Errorf("the manual lacks %q, and has %q besides", missing, extra)
	}
}

// play sends the script to a worker, whose class takes the place of sinkClass.
func play(t *testing.T, worker *rig.Worker, class string, script []step) []answer {
	answers := make([]answer, len(script))
	for i, s := range script {
		rig.Eventually(t, rig.Patience, func() (err error) {
			answers[i], err = send(worker.URL, class, s)
			// Java turns requests away while it rebalances; they have then done nothing.
			a := answers[i]
			isBusy := (a.code == 409 || a.code == 500) && (strings.Contains(a.body, "rebalance") || strings.Contains(a.body, "momentarily"))
			if err == nil && (isBusy || !strings.Contains(a.body, s.until)) {
				return fmt.Errorf("%s: got %d %s, want %s", s.request, a.code, a.body, s.until)
			}
			return err
		})
	}
	return answers
}

func send(base, class string, s step) (answer, error) {
	method, path, _ := strings.Cut(s.request, " ")
	request, err := http.NewRequest(method, base+strings.ReplaceAll(path, sinkClass, class), strings.NewReader(strings.ReplaceAll(s.body, sinkClass, class)))
	if err != nil {
		return answer{}, err
	}
	if s.body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	if name, value, ok := strings.Cut(s.header, ": "); ok {
		request.Header.Set(name, value)
	}
	response, err := (&http.Client{Timeout: rig.Patience}).Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	shape := map[string]bool{}
	if location, err := response.Location(); err == nil {
		shape["Location: "+location.Path] = true
	}
	if err == nil && len(body) > 0 {
		var value any
		if json.Unmarshal(body, &value) != nil {
			shape["not JSON"] = true
		}
		describe(value, path+" ", shape)
	}
	untyped := len(body) > 0 && response.Header.Get("Content-Type") != "application/json"
	return answer{response.StatusCode, slices.Sorted(maps.Keys(shape)), strings.ReplaceAll(string(body), class, sinkClass), untyped}, err
}

var (
	// ownNames matches objects whose member names each product chooses.
	ownNames = regexp.MustCompile(`^/admin/loggers $|/tasks \[\]\.config$`)
	// nullable matches members that are null or not according to the setting.
	nullable = regexp.MustCompile(`\.(default_value|group|value\.value)$`)
	// hints matches lists that may well be empty for every setting.
	hints = regexp.MustCompile(`\.(dependents|recommended_values)$`)
)

// describe adds the path and type of everything in a JSON value to shape.
func describe(value any, path string, shape map[string]bool) {
	if value == nil && nullable.MatchString(path) {
		value = ""
	}
	shape[fmt.Sprintf("%s: %T", path, value)] = true
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if ownNames.MatchString(path) {
				name = "*"
			}
			describe(member, path+"."+name, shape)
		}
	case []any:
		for _, item := range value {
			if !hints.MatchString(path) {
				describe(item, path+"[]", shape)
			}
		}
	}
}

func without(list, other []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(other, item) })
}
