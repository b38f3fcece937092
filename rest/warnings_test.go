package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/runtime"
)

func TestWarningsReachCallers(t *testing.T) {
	t.Parallel()
	broker := startKafka(t)
	leader := startNode(t, broker, nil)
	follower := startNode(t, broker, nil)
	const config = `{"name":"c","connector.class":"OneRecord","task.max":"2","errors.retry.timeout":"5","db.password":"hunter2"}`

	got := leader.expect("PUT /connector-plugins/OneRecord/config/validate", config, http.StatusOK, `"error_count":0`)
	var verdict runtime.Validation
	strict := json.NewDecoder(strings.NewReader(got.body))
	strict.DisallowUnknownFields()
	check(t, strict.Decode(&verdict))
	docs := map[string]string{}
	for _, entry := range verdict.Configs {
		docs[entry.Value.Name] = entry.Definition.Documentation
	}
	for key, want := range (props{"task.max": "did you mean tasks.max?", "errors.retry.timeout": "has no effect", "db.password": "not a setting"}) {
		if !strings.HasPrefix(docs[key], "Warning: ") || !strings.Contains(docs[key], want) {
			t.Errorf("%s is documented as %q", key, docs[key])
		}
	}
	if strings.Contains(got.body, "hunter2") || strings.Contains(got.body, `"errors":null`) {
		t.Errorf("got %s", got.body)
	}

	for _, got := range []response{
		got,
		follower.expect("POST /connectors", `{"name":"c","config":`+config+`}`, http.StatusCreated),
		follower.expect("PUT /connectors/c/config", config, http.StatusOK),
		leader.expect("PATCH /connectors/c/config", `{"phrase":"x"}`, http.StatusOK),
	} {
		if lines := got.header.Values("Warning"); len(lines) != 3 ||
			!strings.Contains(fmt.Sprint(lines), `299 - "\"task.max\" is not a setting and has no effect: did you mean tasks.max?"`) {
			t.Errorf("got %q with %.80s", lines, got.body)
		}
	}
	if lines := leader.expect("PUT /connectors/c/config", oneConfig, http.StatusOK).header.Values("Warning"); lines != nil {
		t.Errorf("a clean config got %q", lines)
	}
}

func TestManyWarningsStayWithinBounds(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	config := props{"name": "c", "connector.class": "OneRecord"}
	for i := range 1000 {
		config[fmt.Sprintf("é\r\nX-Injected: %d", i)] = "x"
	}
	body, err := json.Marshal(config)
	check(t, err)
	got := n.expect("PUT /connector-plugins/OneRecord/config/validate", string(body), http.StatusOK)
	lines := strings.Join(got.header.Values("Warning"), "")
	if len(lines) > 3000 || !strings.Contains(lines, " more: ") || got.header.Get("X-Injected") != "" {
		t.Errorf("got %d bytes: %.300s", len(lines), lines)
	}
	if listed := strings.Count(got.body, "Warning: "); listed != maxStrayWarnings {
		t.Errorf("%d warnings are listed", listed)
	}
}
