package rest

import (
	"encoding/json"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/runtime"
)

const taskRunning = `"id":0,"state":"RUNNING"`

// The calls and codes are those that Strimzi, kcctl, Redpanda Console and
// Kafka UI rely on.
func TestConnectorLife(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	n.expect("GET /health", "", 200, `"status":"healthy"`)
	n.expect("GET /connectors/", "", 200, "[]")
	created := n.expect("POST /connectors/", `{"name":" a ","config":`+oneConfig+`}`, 201, `"name":"a"`, `"type":"source"`)
	if got := created.header.Get("Location"); got != n.url+"/connectors/a" {
		t.Errorf("Location is %s", got)
	}
	n.expect("POST /connectors", `{"name":"a","config":`+oneConfig+`}`, 409)
	n.await("/connectors/a/status", taskRunning)
	n.expect("GET /connectors", "", 200, `["a"]`)
	n.expect("GET /connectors?expand=status&expand=info", "", 200, `{"a":{"status":{"name":"a"`, `"info":{"name":"a"`)
	n.expect("GET /connectors?expand=status,info", "", 200, `{"a":{}}`)
	n.expect("GET /connectors/a/", "", 200, `"tasks":[{"connector":"a","task":0}]`)
	n.expect("HEAD /connectors/a", "", 200)
	n.expect("GET /connectors/a/tasks", "", 200, `"id":{"connector":"a","task":0}`, "task.class")
	n.expect("GET /connectors/a/tasks/0/status", "", 200, taskRunning)
	n.await("/connectors/a/topics", `{"a":{"topics":["out"]}}`)
	n.await("/connectors/a/offsets", `{"offsets":[{"partition":{"p":"only"},"offset":{"at":1}}]}`)
	n.expect("GET /metrics", "", 200, "# TYPE ")
	n.expect("PUT /connectors/a/topics/reset", "", 202)
	n.await("/connectors/a/topics", `"topics":[]`)

	n.expect("POST /connectors/a/restart", "", 204)
	n.expect("POST /connectors/a/tasks/0/restart", "", 204)
	n.expect("POST /connectors/a/restart?includeTasks=True&onlyFailed=false", "", 202, `"id":0,"state":"RESTARTING"`)
	n.expect("PUT /connectors/a/pause", "", 202)
	n.await("/connectors/a/status", `"id":0,"state":"PAUSED"`)
	n.expect("PUT /connectors/a/resume", "", 202)
	n.await("/connectors/a/status", taskRunning)

	const change = `{"offsets":[{"partition":{"p":"only"},"offset":{"at":9007199254740993}}]}`
	n.expect("PATCH /connectors/a/offsets", change, 400)
	n.expect("PUT /connectors/a/stop", "", 204)
	n.await("/connectors/a/status", "STOPPED", `"tasks":[]`)
	n.expect("PATCH /connectors/a/offsets", change, 200, `"message"`)
	for _, c := range []struct{ body, want string }{
		{`{"offsets":[{"partition":{"p":"only"},"offset":null}],"dry_run":true}`, `unknown member \"dry_run\"`},
		{`{"Offsets":[{"partition":{"p":"only"},"offset":null}]}`, `unknown member \"Offsets\"`},
		{`{"offsets":[{"partition":{"p":"only"},"ofset":{"at":2}}]}`, `unknown member \"ofset\"`},
		{`{"offsets":[{"partition":{"p":"only"},"offset":null,"note":"x"}]}`, `unknown member \"note\"`},
		{`{"offsets":[{"partition":{"p":"only"},"offset":null},{"at":2}]}`, `unknown member \"at\": offsets[1]`},
		{`{"offsets":[{"partition":{"p":"only"},"offset":2}]}`, "offsets[0].offset must be an object"},
		{`{"offsets":[{"partition":"only","offset":null}]}`, "offsets[0].partition must be an object"},
		{`{"offsets":[null]}`, "offsets[0] must be an object"},
		{`{"offsets":{}}`, "must be an array"},
		{`{}`, "need to be provided"},
	} {
		n.expect("PATCH /connectors/a/offsets", c.body, 400, c.want)
	}
	n.expect("GET /connectors/a/offsets", "", 200, change)
	n.expect("DELETE /connectors/a/offsets", "", 200, `"message"`)
	n.expect("GET /connectors/a/offsets", "", 200, `{"offsets":[]}`)

	n.expect("DELETE /connectors/a", "", 204)
	n.await("/connectors/a/status", `"error_code":404`)
}

// Terraform's provider polls until the config is what it sent.
func TestConfigComesBackAsSent(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	n.expect("PUT /connectors/a/config", "\uFEFF"+`{"connector.class":"OneRecord","n":1.50,"on":true,"phrase":"${x:y}"}`, 201)
	n.expect("GET /connectors/a/config", "", 200, `{"connector.class":"OneRecord","n":"1.50","name":"a","on":"true","phrase":"${x:y}"}`)
	n.expect("PATCH /connectors/a/config", `{"n":1e3,"on":null}`, 200)
	n.expect("GET /connectors/a/config", "", 200, `{"connector.class":"OneRecord","n":"1e3","name":"a","phrase":"${x:y}"}`)
	n.expect("PUT /connectors/a/config", oneConfig, 200, `"config":{"connector.class":"OneRecord","name":"a"}`)
}

func TestWhatKcctlAndKafkaUIParse(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	if root := n.expect("GET /", "", 200, "kafka_cluster_id").body; !regexp.MustCompile(`"version":"(3\.[7-9]|[4-9]\.\d+)\.\d`).MatchString(root) {
		t.Errorf("kcctl needs version 3.7 or later: %s", root)
	}
	if plugins := n.expect("GET /connector-plugins", "", 200, `"class":"test.OneRecordConnector","type":"source"`); strings.Contains(plugins.body, "converter") {
		t.Errorf("got more than connectors: %s", plugins.body)
	}
	n.expect("GET /connector-plugins?connectorsOnly=false", "", 200, `"type":"converter"`, `"type":"transformation"`)
	n.expect("GET /connector-plugins/OneRecordConnector/config", "", 200, `"name":"phrase","type":"PASSWORD"`)
	n.expect("POST /connectors", `{"name":"a","config":{"connector.class":"No"}}`, 400, `"message":"Failed to find any class that implements Connector`)

	var validation runtime.Validation
	reply := n.expect("PUT /connector-plugins/OneRecordConnector/config/validate", `{"connector.class":"test.OneRecordConnector","topics":"t"}`, 200)
	check(t, json.Unmarshal([]byte(reply.body), &validation))
	if validation.ErrorCount != 1 || len(validation.Configs) == 0 || regexp.MustCompile(`"(groups|errors|dependents|recommended_values)":null`).MatchString(reply.body) {
		t.Errorf("want the missing name, and no null list: %s", reply.body)
	}
	for _, config := range validation.Configs {
		d := config.Definition
		if d.Group == nil || !slices.Contains(validation.Groups, *d.Group) || d.Order < 1 {
			t.Errorf("a form that goes by groups would leave out %s", d.Name)
		}
		if !slices.Contains([]string{"BOOLEAN", "CLASS", "DOUBLE", "INT", "LIST", "LONG", "PASSWORD", "SHORT", "STRING"}, d.Type) ||
			!slices.Contains([]string{"LOW", "MEDIUM", "HIGH"}, d.Importance) || !slices.Contains([]string{"NONE", "SHORT", "MEDIUM", "LONG"}, d.Width) {
			t.Errorf("outside Kafka UI's enums: %+v", d)
		}
	}

	n.expect("PUT /connector-plugins/OneRecord/config/validate", `{"connector.class":"OneRecord","name":"a","phrase":null,"x":null}`, 200,
		`"error_count":2`, `\"phrase\" is null`, `"definition":{"name":"x"`)

	n.expect("GET /admin/loggers", "", 200, `"root":{"level":"WARN","last_modified":null}`)
	n.expect("PUT /admin/loggers/some", `{"level":"debug"}`, 200, `["some"]`)
	n.expect("GET /admin/loggers/some", "", 200, `"level":"DEBUG"`)
	n.expect("PUT /admin/loggers/some?scope=cluster", `{"level":"ERROR"}`, 204)
	n.await("/admin/loggers/some", `"level":"ERROR"`)
}

func TestMistakesAreJSONAndChangeNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	for body, want := range map[string]string{
		``:                                      "empty",
		`null`:                                  "null",
		`[]`:                                    "array",
		`{"name":"a",}`:                         "comma",
		`{"name":"a"}`:                          "config",
		`{"name":"a","topic":"t"}`:              `unknown member \"topic\"`,
		`{"name":"a","config":{"k":[1]}}`:       "flat",
		`{"name":"a","config":{"k":null}}`:      "null",
		`{"name":"a","config":{}}`:              "connector",
		`{"config":` + oneConfig + `}`:          "name",
		`{"config":{},"initial_state":"awake"}`: "RUNNING, PAUSED or STOPPED",
		strings.Repeat("[", 1e4):                "nests deeper",
	} {
		n.expect("POST /connectors", body, 400, want)
	}
	n.expect("PUT /connectors/a/config", `{"name":"a","config":`+oneConfig+`}`, 400, "settings alone")
	n.with(props{"Content-Type": "application/x-www-form-urlencoded"}).expect("PUT /connectors/a/config", oneConfig, 415, "Content-Type: application/json")
	n.expect("PUT /connectors/%FF/config", oneConfig, 400, "UTF-8")
	n.expect("GET /nowhere", "", 404)
	n.expect("GET /connectors/a/tasks/x/status", "", 404)
	n.expect("GET /admin/loggers/nobody", "", 404)
	n.expect("PUT /admin/loggers/root", "{}", 400)
	n.expect("BREW /connectors", "", 405)
	if allow := n.expect("DELETE /connectors", "", 405).header.Get("Allow"); allow != "GET, HEAD, POST, OPTIONS" {
		t.Errorf("Allow is %q", allow)
	}
	n.expect("GET /connectors", "", 200, "[]")
}

func TestMaskedSecretsSurviveARoundTrip(t *testing.T) {
	t.Parallel()
	broker := startKafka(t)
	open, masking := startNode(t, broker, nil), startNode(t, broker, props{"rest.mask.secrets": "true"})
	open.expect("PUT /connectors/a/config", `{"connector.class":"OneRecord","phrase":"s3cret"}`, 201, "s3cret")
	for _, path := range []string{"/connectors/a?", "/connectors/a/config?", "/connectors/a/tasks?", "/connectors?expand=info"} {
		open.await(path, "s3cret")
		if shown := masking.await(path, hidden) + open.await(path+"&mask=true", hidden); strings.Contains(shown, "s3cret") {
			t.Errorf("%s shows the secret: %s", path, shown)
		}
	}
	// The leader does not mask, so the follower has to ask it to.
	masking.expect("PUT /connectors/a/config", `{"connector.class":"OneRecord","phrase":"[hidden]","n":1}`, 200, hidden)
	masking.expect("PATCH /connectors/a/config", `{"phrase":"[hidden]","n":2}`, 200, hidden)
	open.expect("GET /connectors/a/config", "", 200, `"phrase":"s3cret"`, `"n":"2"`)
	masking.expect("PUT /connectors/b/config", `{"connector.class":"OneRecord","phrase":"[hidden]"}`, 400, "no value is stored")
	for _, method := range []string{"PUT", "PATCH"} {
		masking.expect(method+" /connectors/a/config", `{"connector.class":"OneRecord","phrase":"[hidden]new"}`, 400, "beside other text")
	}
}

func TestAValidationTakesTheMaskForTheStoredSecret(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	const validate, jaas = "PUT /connector-plugins/OneRecord/config/validate", "producer.override.sasl.jaas.config"
	config := func(name, login string) string {
		return `{"connector.class":"OneRecord","name":"` + name + `","producer.override.security.protocol":"SASL_PLAINTEXT",` +
			`"producer.override.sasl.mechanism":"PLAIN","` + jaas + `":"` + login + `"}`
	}
	n.expect("PUT /connectors/a/config", config("a", "org.apache.kafka.common.security.plain.PlainLoginModule required username=ann password=s3cret;"), 201)
	if got := n.expect(validate+"?mask=true", config("a", hidden), 200, `"error_count":0`); strings.Contains(got.body, "s3cret") {
		t.Errorf("the reply shows the secret: %s", got.body)
	}
	n.expect(validate, config("a", hidden), 200, `"error_count":1`)
	n.expect(validate+"?mask=true", config("b", hidden), 200, "no value is stored")
	n.expect(validate+"?mask=true", config("a", hidden+"new"), 200, "beside other text")
}

func TestAValidationNeverQuotesAStoredSecret(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"rest.mask.secrets": "true"})
	n.expect("PUT /connectors/a/config", `{"connector.class":"OneRecord","phrase":"s3cret","transforms.x.spec":"s3cret"}`, 201)
	for _, phrase := range []string{"", hidden} { // without the first copy, nothing marks the second as a secret
		got := n.expect("PUT /connector-plugins/OneRecord/config/validate", `{"connector.class":"OneRecord","name":"a","phrase":"`+phrase+`",`+
			`"transforms":"x","transforms.x.type":"org.apache.kafka.connect.transforms.Cast$Value","transforms.x.spec":"[hidden]"}`, 200)
		if at := strings.Index(got.body, "s3cret"); at >= 0 || strings.Contains(got.body, `"error_count":0`) {
			t.Errorf("with the phrase %q, got %.200s", phrase, got.body[max(at-100, 0):])
		}
	}
}

func TestAdminListeners(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"admin.listeners": "http://127.0.0.1:0"})
	admin := n
	admin.url = n.server.bound[1].String()
	n.expect("GET /admin/loggers", "", 404)
	admin.expect("GET /admin/loggers", "", 200)
	admin.expect("GET /connectors", "", 404)
	startNode(t, startKafka(t), props{"admin.listeners": ""}).expect("GET /admin/loggers", "", 404)
}

func TestHandlerOnTheCallersServer(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"response.http.headers.config": `add X-A: 1, "set Cache-Control: no-cache, no-store",add X-A:2,setDate Expires: 0`})
	handler, err := Handler(n.worker, n.settings)
	check(t, err)
	own := httptest.NewServer(handler)
	defer own.Close()
	n.url = own.URL
	n.expect("GET /connectors", "", 200, "[]")
	h := n.expect("GET /nowhere", "", 404).header
	if !slices.Equal(h["X-A"], []string{"1", "2"}) || h.Get("Cache-Control") != "no-cache, no-store" || !strings.HasSuffix(h.Get("Expires"), "GMT") {
		t.Errorf("got %v", h)
	}
	if _, err := Handler(n.worker, new(Settings)); err == nil {
		t.Error("settings that were never parsed are accepted")
	}
}
