//go:build integration

package restapi

import (
	"encoding/json"
	"net/url"
	"strings"
)

// step is one request of the script.
type step struct {
	// request is a method and a path.
	request string
	body    string
	// header is "Name: value".
	header string
	// until has the request repeated until the reply holds this text.
	until string
	// differs is set where the status codes differ on purpose.
	differs difference
	// same picks what must be equal in the two bodies, beyond their shape.
	same func(body string) string
}

// config is mirrorConfig as JSON, with more members, which win.
func config(more string) string {
	encoded, _ := json.Marshal(mirrorConfig()) // strings always encode
	return strings.TrimSuffix(strings.TrimSuffix(string(encoded), "}")+","+more, ",") + "}"
}

func create(name, more string) string {
	quoted, _ := json.Marshal(name)
	return `{"name":` + string(quoted) + `,"config":` + config(more) + `}`
}

func createIn(state, name string) string {
	return `{"initial_state":"` + state + `",` + create(name, "")[1:]
}

const (
	running   = `"id":0,"state":"RUNNING"`
	oneOffset = `{"offsets":[{"partition":{"cluster":"east","topic":"orders","partition":0},"offset":{"offset":0}}]}`
	validate  = "PUT /connector-plugins/MirrorSourceConnector/config/validate"
)

func workerSteps() []step {
	return []step{
		{request: "GET /"},
		{request: "HEAD /"},
		{request: "GET /health"},
		{request: "GET /connectors"},
		{request: "GET /connectors/"},
		{request: "GET /connectors?expand=status"},
		{request: "GET /nowhere"},
		{request: "DELETE /connectors"},
		{request: "POST /"},
		{request: "GET /admin/loggers"},
		{request: "GET /admin/loggers/root"},
		{request: "GET /admin/loggers/nobody"},
		{request: "PUT /admin/loggers/some.where", body: `{"level":"debug"}`},
		{request: "GET /admin/loggers/some.where"},
		{request: "PUT /admin/loggers/some.where?scope=cluster", body: `{"level":"WARN"}`},
		{request: "PUT /admin/loggers/some.where?scope=other", body: `{"level":"INFO"}`},
		{request: "PUT /admin/loggers/some.where", body: `{}`},
		{request: "PUT /admin/loggers/some.where", body: `{"level":"loud"}`},
	}
}

func pluginSteps() []step {
	return []step{
		{request: "GET /connector-plugins"},
		{request: "GET /connector-plugins/?connectorsOnly=false"},
		{request: "GET /connector-plugins/MirrorSourceConnector/config"},
		{request: "GET /connector-plugins/" + mirrorClass + "/config"},
		{request: "GET /connector-plugins/org.apache.kafka.connect.json.JsonConverter/config"},
		{request: "GET /connector-plugins/org.apache.kafka.connect.transforms.RegexRouter/config"},
		{request: "GET /connector-plugins/Nothing/config"},
		{request: validate, body: config(`"name":"v"`)},
		{request: validate, body: config(`"name":"v","tasks.max":0`)},
		{request: validate, body: config(``)},
		{request: validate, body: `{"connector.class":"MirrorSourceConnector","topics":"t"}`},
		{request: validate, body: config(`"name":"v","transforms":"t"`)},
		{request: validate, body: config(`"name":"v","tasks.max":null`)},
		{request: "PUT /connector-plugins/" + mirrorClass + "/config/validate", body: config(`"name":"v"`)},
		{request: "PUT /connector-plugins/Other/config/validate", body: config(`"name":"v"`)},
		{request: validate, body: `{}`, differs: noClass},
		{request: "PUT /connector-plugins/Nothing/config/validate", body: `{"connector.class":"Nothing"}`, differs: noClass},
	}
}

func unknownConnectorSteps() []step {
	steps := []step{
		{request: "PATCH /connectors/ghost/config", body: `{"topics":"t"}`},
		{request: "PATCH /connectors/ghost/offsets", body: oneOffset},
	}
	for _, request := range []string{
		"GET ", "DELETE ", "GET /config", "GET /status", "GET /tasks", "GET /tasks/0/status", "POST /tasks/0/restart",
		"PUT /pause", "PUT /resume", "PUT /stop", "POST /restart", "POST /restart?includeTasks=true",
		"GET /topics", "PUT /topics/reset", "GET /offsets", "DELETE /offsets",
	} {
		steps = append(steps, step{request: strings.Replace(request, " ", " /connectors/ghost", 1)})
	}
	return steps
}

func badCreateSteps() []step {
	const post = "POST /connectors"
	return []step{
		{request: post, body: `{"name":"x",`, differs: badBody},
		{request: post, body: `[]`, differs: badBody},
		{request: post, body: ` `, differs: badBody},
		{request: post, body: `{"name":"x"}`, differs: badBody},
		{request: post, body: config(`"name":"x"`), differs: badBody},
		{request: post, body: create("x", `"topics":["a"]`), differs: badBody},
		{request: post, body: createIn("ASLEEP", "x"), differs: badBody},
		{request: post, body: create("x", `"connector.class":"Nothing"`)},
		{request: post, body: `{"name":"x","config":{}}`},
		{request: post, body: `{"config":` + config(``) + `}`},
		{request: post, body: create("x", `"name":"y"`)},
		{request: post, body: create("  ", ``)},
		{request: post, body: create("a\nb", ``)},
		{request: post, body: create("x", `"tasks.max":"many"`)},
		{request: post, body: create("x", `"topics":null`)},
		{request: post, body: create("x", `"value.converter":"Nothing"`)},
		{request: post, body: create("x", ``), header: "Content-Type: application/x-www-form-urlencoded"},
		{request: "PUT /connectors/x/config", body: config(`"name":"y"`)},
		{request: "PUT /connectors/x/config", body: create("x", ``), differs: badBody},
		{request: "GET /connectors"},
	}
}

func lifeSteps() []step {
	return []step{
		{request: "POST /connectors", body: create("m", `"tasks.max":1,"ratio":1.50,"on":true`)},
		{request: "POST /connectors", body: create("m", ``)},
		{request: "GET /connectors/m/status", until: running},
		{request: "GET /connectors/m/offsets", until: `"topic":"orders"`},
		{request: "GET /connectors/m/topics", until: "east.orders"},
		{request: "GET /connectors"},
		{request: "GET /connectors?expand=status&expand=info"},
		{request: "GET /connectors?expand=info"},
		{request: "GET /connectors?expand=status,info"},
		{request: "GET /connectors/m"},
		{request: "GET /connectors/m/"},
		{request: "GET /connectors/m/config", until: `"ratio":"1.50"`},
		{request: "GET /connectors/m/tasks"},
		{request: "GET /connectors/m/tasks-config"},
		{request: "GET /connectors/m/tasks/0/status"},
		{request: "GET /connectors/m/tasks/9/status"},
		{request: "GET /connectors/m/tasks/first/status"},
		{request: "GET /connectors/m/pause"},
		{request: "POST /connectors/m/tasks", body: `[{}]`},
		{request: "PUT /connectors/m/fence"},
		{request: "PATCH /connectors/m/offsets", body: oneOffset},
		{request: "DELETE /connectors/m/offsets"},
		{request: "PUT /connectors/m/topics/reset"},
		{request: "POST /connectors/m/tasks/9/restart"},
		{request: "POST /connectors/m/tasks/0/restart"},
		{request: "GET /connectors/m/status", until: running},
		{request: "POST /connectors/m/restart?includeTasks=true&onlyFailed=true"},
		{request: "POST /connectors/m/restart?includeTasks=true"},
		{request: "GET /connectors/m/status", until: running},
		{request: "POST /connectors/m/restart"},
		{request: "PUT /connectors/m/pause"},
		{request: "PUT /connectors/m/pause", header: "Content-Type: application/json"},
		{request: "GET /connectors/m/status", until: `"id":0,"state":"PAUSED"`},
		{request: "PUT /connectors/m/resume"},
		{request: "GET /connectors/m/status", until: running},
		{request: "PUT /connectors/m/stop"},
		{request: "GET /connectors/m/tasks", until: `[]`},
		{request: "GET /connectors/m/status", until: `"tasks":[]`},
		{request: "GET /connectors/m/status", until: `"STOPPED"`},
		{request: "PATCH /connectors/m/offsets", body: oneOffset},
		{request: "PATCH /connectors/m/offsets", body: `{"offsets":[]}`},
		{request: "PATCH /connectors/m/offsets", body: `{"offsets":[{"partition":{"no":"such"},"offset":{"offset":0}}]}`, differs: badOffsets},
		{request: "GET /connectors/m/offsets"},
		{request: "DELETE /connectors/m/offsets"},
		{request: "GET /connectors/m/offsets"},
		{request: "PUT /connectors/m/config", body: config(`"note":"a"`)},
		{request: "PUT /connectors/m/config", body: config(`"tasks.max":0`)},
		{request: "PATCH /connectors/m/config", body: `{"note":null,"other":2}`},
		{request: "PATCH /connectors/m/config", body: `{"tasks.max":"-1"}`},
		{request: "GET /connectors/m/config"},
		{request: "DELETE /connectors/m"},
		{request: "GET /connectors/m/status", until: `"error_code":404`},
		{request: "PUT /connectors/p/config", body: config(`"topics":"absent"`)},
		{request: "DELETE /connectors/p"},
	}
}

func nameSteps() []step {
	const name = "a b é?#+;&=<"
	path := "/connectors/" + url.PathEscape(name)
	return []step{
		{request: "POST /connectors/", body: createIn("stopped", " "+name+" ")},
		{request: "GET " + path + "/status", until: `"STOPPED"`},
		{request: "GET " + path},
		{request: "GET " + path + "/topics"},
		{request: "DELETE " + path},
		{request: "POST /connectors", body: createIn("STOPPED", "a/b")},
		{request: "GET /connectors/a%2Fb", differs: slash},
	}
}
