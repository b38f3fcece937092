package rest

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
)

func loadOpenAPI(t *testing.T, text []byte) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(text)
	check(t, err)
	check(t, doc.Validate(t.Context()))
	return doc
}

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	t.Parallel()
	described := map[string]*openapi3.Operation{}
	for path, item := range loadOpenAPI(t, openAPI).Paths.Map() {
		for method, operation := range item.Operations() {
			described[method+" "+path] = operation
		}
	}
	for _, rt := range routes() {
		line := rt.method + " " + rt.pattern
		switch operation := described[line]; {
		case operation == nil:
			t.Errorf("openapi.json lacks %s", line)
		case rt.takesJSON != (operation.RequestBody != nil):
			t.Errorf("%s: openapi.json disagrees on whether there is a body", line)
		case (rt.audience == workers) != (operation.Security != nil), (rt.audience == admins) != (operation.Tags[0] == "admin"):
			t.Errorf("%s: openapi.json disagrees on who may call it", line)
		}
		delete(described, line)
	}
	for line := range described {
		t.Errorf("openapi.json has %s, which is no route", line)
	}
}

// conformance checks exchanges against the description that a worker serves.
type conformance struct {
	node
	router routers.Router
	// unseen holds the successes that no reply has shown yet, as "operationId code".
	unseen map[string]bool
}

func newConformance(n node) conformance {
	doc := loadOpenAPI(n.t, []byte(n.expect("GET /openapi.json", "", 200).body))
	n.expect("GET /", "", 200, `"version":"`+doc.Info.Version+`"`)
	doc.Servers, doc.Security = nil, nil
	c := conformance{node: n, unseen: map[string]bool{}}
	for _, schema := range doc.Components.Schemas {
		forbidOtherMembers(schema)
	}
	for _, item := range doc.Paths.Map() {
		for _, operation := range item.Operations() {
			for code := range operation.Responses.Map() {
				if code[0] == '2' && operation.Security == nil { // only a worker can sign a call
					c.unseen[operation.OperationID+" "+code] = true
				}
			}
		}
	}
	var err error
	c.router, err = legacy.NewRouter(doc)
	check(n.t, err)
	return c
}

// forbidOtherMembers makes an undescribed member a failure here, while clients
// stay free to ignore one.
func forbidOtherMembers(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	for _, property := range ref.Value.Properties {
		ref.Value.AdditionalProperties.Has = new(false)
		forbidOtherMembers(property)
	}
	forbidOtherMembers(ref.Value.Items)
}

// call sends a request, and checks it and its reply.
func (c conformance) call(line, body string, code int) {
	c.t.Helper()
	got := c.expect(line, body, code)
	method, path, _ := strings.Cut(line, " ")
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	route, params, err := c.router.FindRoute(request)
	check(c.t, err)
	input := &openapi3filter.RequestValidationInput{Request: request, PathParams: params, Route: route}
	if err := openapi3filter.ValidateRequest(c.t.Context(), input); err != nil && code < http.StatusBadRequest {
		c.t.Errorf("%s: %v", line, err)
	}
	for name := range request.URL.Query() {
		if route.Operation.Parameters.GetByInAndName("query", name) == nil {
			c.t.Errorf("%s: the parameter %s is not described", line, name)
		}
	}
	described := cmp.Or(route.Operation.Responses.Status(code), route.Operation.Responses.Default()).Value
	kind := got.header.Get("Content-Type")
	if (got.body == "") != (len(described.Content) == 0) || got.body != "" && described.Content.Get(kind) == nil {
		c.t.Errorf("%s: a %d reply of type %q is not described", line, code, kind)
	}
	err = openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: code, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)),
		Options: &openapi3filter.Options{ExcludeResponseBody: kind != "application/json"},
	})
	if err != nil {
		c.t.Errorf("%s: %.2000v", line, err)
	}
	delete(c.unseen, route.Operation.OperationID+" "+strconv.Itoa(code))
}

func TestRealRepliesMatchOpenAPI(t *testing.T) {
	t.Parallel()
	c := newConformance(startNode(t, startKafka(t), props{recordsKey: "true"}))
	c.call("POST /connectors", `{"name":"a","config":{"connector.class":"OneRecord","tasks.max":1,"phrase":"x"}}`, 201)
	c.await("/connectors/a/offsets", `"at"`)
	for _, path := range []string{
		"/", "/health", "/metrics?name[]=penstock_worker_info", "/openapi.json", "/ui", "/ui/app.js", "/ui/base.css", "/ui/icon.svg",
		"/connectors", "/connectors?expand=status", "/connectors?expand=status&expand=info&mask=true",
		"/connectors/a", "/connectors/a/config?mask=true", "/connectors/a/status", "/connectors/a/tasks", "/connectors/a/tasks/0/status",
		"/connectors/a/topics", "/connectors/a/offsets", "/connector-plugins?connectorsOnly=false", "/connector-plugins/OneRecord/config",
		"/admin/loggers", "/admin/loggers/root", "/activity", "/activity?scope=worker",
	} {
		c.call("GET "+path, "", 200)
	}
	c.call("PUT /connector-plugins/OneRecord/config/validate", `{"connector.class":"OneRecord","tasks.max":"none"}`, 200)
	c.call("PUT /admin/loggers/root", `{"level":"WARN"}`, 200)
	c.call("GET /admin/loggers/root", "", 200)
	c.call("PUT /admin/loggers/root?scope=cluster", `{"level":"WARN"}`, 204)

	c.call("POST /connectors/a/tasks/0/restart", "", 204)
	c.call("POST /connectors/a/restart", "", 204)
	c.call("POST /connectors/a/restart?includeTasks=true&onlyFailed=false", "", 202)
	c.call("PUT /connectors/a/topics/reset", "", 202)
	c.call("PUT /connectors/a/pause", "", 202)
	c.call("PUT /connectors/a/resume", "", 202)
	c.call("PATCH /connectors/a/config", `{"phrase":null,"tasks.max":2}`, 200)
	c.call("POST /connectors/a/config/compare", oneConfig, 200)
	c.call("PUT /connectors/a/config", oneConfig, 200)
	c.call("PUT /connectors/b/config?forward=false", oneConfig, 201)
	c.call("PUT /connectors/a/stop", "", 204)
	c.await("/connectors/a/status", "STOPPED", `"tasks":[]`)
	c.call("GET /connectors/a/status", "", 200)
	c.call("PATCH /connectors/a/offsets", `{"offsets":[{"partition":{"p":"only"},"offset":null}]}`, 200)
	c.call("DELETE /connectors/a/offsets", "", 200)
	c.call("POST /connectors/a/operations/echo", `{"say":"hi"}`, 200)
	c.call("DELETE /connectors/a", "", 204)

	c.call("PUT /connectors/bad/config", `{"connector.class":"OneRecord","errors.tolerance":"all","errors.deadletterqueue.topic.name":"dead",
		"value.decoder":"JsonConverter","value.converter":"JsonConverter"}`, 201)
	c.await("/connectors/bad/dead-letters", "VALUE_DECODER")
	c.call("GET /connectors/bad/dead-letters?limit=1&from=0:0", "", 200)
	c.call("POST /connectors/bad/dead-letters/replay?until=0:1", "", 200)
	c.call("GET /connectors/bad/tail?duration_ms=1&local=true", "", 200)

	c.call("GET /connectors/a", "", 404)
	c.call("POST /connectors", `{"name":"b","config":`+oneConfig+`}`, 409)
	c.call("POST /connectors/b/tasks", "[{}]", 400)
	c.call("PUT /connectors/b/fence", "", 400)
	for success := range c.unseen {
		t.Errorf("no reply showed %s", success)
	}
}
