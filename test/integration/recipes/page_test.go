//go:build integration

package recipes

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const root = "../../../"

var (
	examplePattern    = regexp.MustCompile(`\]\(\.\./(examples/[^)]+)\)`)
	propertiesPattern = regexp.MustCompile("(?s)```properties\n(.*?)```")
	schemaPattern     = regexp.MustCompile("(?s)Subject `(\\S+)` at `(\\S+)` has this schema(?:, with id (\\d+))?:\n\n```(\\w+)\n(.*?)```")
	rowPattern        = regexp.MustCompile("(?m)^\\| `(.*?)` \\| (?:None|`(.*?)`) \\|(?: (Unchanged, from )?`(.*)`)? \\|$")
)

// row is a record that goes in, and what becomes of it.
type row struct {
	in, topic string // no topic means that it is filtered
	// out is the value written, or for a dead letter what is blamed.
	out  string
	dead bool
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(root + name)
	rig.Check(t, err)
	return string(text)
}

func TestEveryRecipe(t *testing.T) {
	old, err := registryfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(old.Close)
	for i := range 100 { // so that no id means the same in both registries
		old.Register("other", registryfake.Schema{Text: `{"type":"fixed","name":"f","size":` + strconv.Itoa(i) + `}`})
	}
	moved := strings.NewReplacer("kafka:9092", kafka.Bootstrap(), "http://registry:8081", registry.URL, "http://old-registry:8081", old.URL())
	sections := strings.Split(readFile(t, "docs/recipes.md"), "\n## ")[1:]
	if len(sections) == 0 {
		t.Fatal("the page has no recipe")
	}
	var usingRegistry sync.Mutex // its database times out on writes that overlap
	for _, section := range sections {
		title, _, _ := strings.Cut(section, "\n")
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			if schemaPattern.MatchString(section) {
				usingRegistry.Lock()
				defer usingRegistry.Unlock()
			}
			rows := rowsOf(t, section)
			if example := examplePattern.FindStringSubmatch(section); example != nil {
				runOnPubSub(t, section, readFile(t, example[1]), rows)
			} else {
				runOnKafka(t, moved.Replace(section), rows)
			}
		})
	}
}

func rowsOf(t *testing.T, section string) (rows []row) {
	for _, m := range rowPattern.FindAllStringSubmatch(section, -1) {
		rows = append(rows, row{in: m[1], topic: m[2], dead: m[3] != "", out: m[4]})
	}
	const headingLines = 2
	if want := strings.Count(section, "\n|") - headingLines; len(rows) != want || want < 1 {
		t.Fatalf("%d of the table's %d rows can be read", len(rows), want)
	}
	return rows
}

// runOnPubSub posts an example file as it is.
func runOnPubSub(t *testing.T, section, file string, rows []row) {
	if !strings.Contains(section, "```json\n"+file+"```") {
		t.Error("the page does not show the example file as it is")
	}
	var connector struct {
		Name   string
		Config settings
	}
	rig.Check(t, json.Unmarshal([]byte(file), &connector))
	pubsub, project := rig.REST{URL: "http://" + emulator.Addr + "/v1/"}, "projects/"+connector.Config["project"]
	topic := project + "/topics/events"
	rig.Check(t, pubsub.Expect(http.StatusOK, http.MethodPut, topic, "{}"))
	rig.Check(t, pubsub.Expect(http.StatusOK, http.MethodPut, project+"/subscriptions/"+connector.Config["subscription"], settings{"topic": topic}))
	for _, r := range rows {
		rig.Check(t, pubsub.Expect(http.StatusOK, http.MethodPost, topic+":publish", map[string][]map[string][]byte{"messages": {{"data": []byte(r.in)}}}))
	}
	rig.Check(t, worker.Expect(http.StatusCreated, http.MethodPost, "/connectors", file))
	checkRows(t, connector.Name, connector.Config, rows)
}

func runOnKafka(t *testing.T, section string, rows []row) {
	properties := propertiesPattern.FindStringSubmatch(section)[1]
	var s schema
	if m := schemaPattern.FindStringSubmatch(section); m != nil {
		s = register(t, m[2], m[1], m[4], m[5])
		if m[3] != "" {
			properties = strings.Replace(properties, "use.schema.id="+m[3], "use.schema.id="+strconv.Itoa(s.ID), 1)
		}
	}
	file := filepath.Join(t.TempDir(), "connector.properties")
	rig.Check(t, os.WriteFile(file, []byte(properties), 0o600))
	config, err := conffile.ReadProperties(file)
	rig.Check(t, err)

	rig.Check(t, kafka.CreateTopic(config["topics"], 1, nil))
	for _, r := range rows {
		value := []byte(r.in)
		if config["value.decoder"] != "" && !r.dead {
			value = s.encodeAvro(t, value)
		}
		rig.Check(t, kafka.Produce(&kgo.Record{Topic: config["topics"], Value: value}))
	}
	rig.Check(t, worker.CreateConnector(config["name"], config))
	checkRows(t, config["name"], config, rows)
}

// checkRows compares each topic that the table names with its rows, in any order.
func checkRows(t *testing.T, connector string, config settings, rows []row) {
	byTopic := map[string][]row{}
	for _, r := range rows {
		if r.topic != "" {
			byTopic[r.topic] = append(byTopic[r.topic], r)
		}
	}
	for topic, rows := range byTopic {
		for _, record := range awaitRecords(t, connector, topic, len(rows)) {
			i := slices.IndexFunc(rows, func(r row) bool { return r.matches(t, config, record) })
			if i < 0 {
				t.Fatalf("topic %s has %q with headers %s, and the page shows %+v", topic, record.Value, record.Headers, rows)
			}
			rows = slices.Delete(rows, i, i+1)
		}
	}
}

func (r row) matches(t *testing.T, config settings, record *kgo.Record) bool {
	switch url := config["value.converter.schema.registry.url"]; {
	case r.dead && r.out == "value.converter":
		return string(record.Value) == r.in && contextOf(record, "stage") == "VALUE_CONVERTER"
	case r.dead:
		return string(record.Value) == r.in && strings.HasSuffix(contextOf(record, "class.name"), "."+r.out)
	case url != "":
		return sameJSON(t, decodeFramed(t, url, record), []byte(r.out))
	}
	return string(record.Value) == r.out
}
