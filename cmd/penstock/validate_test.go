package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	t.Parallel()
	good := writeFile(t, "good.properties", ordersFile+"key.atribute=k")
	start(t, nil, "validate", good).exits(0, "good.properties: ok", "did you mean key.attribute")

	start(t, nil, "validate", good, "absent.json",
		writeFile(t, "twin.properties", ordersFile),
		writeFile(t, "two.json", `{"name":"b","config":{"connector.class":"PubSubPullSourceConnector","project":"p","topic":"t","tasks.max":"x"}}`),
		writeFile(t, "class.json", `{"name":"c","connector.class":"FileStreamSink"}`),
		writeFile(t, "bare.json", `{}`),
		writeFile(t, "syntax.json", "{\n'a':1}"),
	).exits(exitFailure, "good.properties: ok", "absent.json", `twin.properties: name: the name "orders" is also used`,
		"two.json: subscription: ", "two.json: tasks.max: ", "class.json: connector.class: Failed to find", "bare.json: connector.class: ", "syntax.json: line 2")

	start(t, nil, "validate", "--worker", writeFile(t, "w.properties", "session.timeout.ms=10s\nlisteners=x"), good).
		exits(exitFailure, `w.properties: Invalid value "10s"`, `w.properties: Invalid value "x"`)
}

func TestValidateAppliesTheDeadlineRuleWithTheWorkersTimeout(t *testing.T) {
	t.Parallel()
	connector, worker := writeFile(t, "c.properties", ordersFile), writeFile(t, "w.properties", "producer.delivery.timeout.ms=290000")
	output := start(t, nil, "validate", "--json", "--worker", worker, connector).exits(exitFailure)
	var report struct {
		Valid bool
		Files []checkedFile
	}
	check(t, json.Unmarshal([]byte(output), &report))
	isBreach := func(p problem) bool {
		return p.Key == "cache.expiration.deadline.sec" && strings.Contains(p.Message, "290000")
	}
	if report.Valid || len(report.Files) != 2 || report.Files[1].Path != connector || !slices.ContainsFunc(report.Files[1].Problems, isBreach) {
		t.Errorf("got %s", output)
	}
	start(t, []string{"CONNECT_PRODUCER_DELIVERY_TIMEOUT_MS=289999"}, "validate", "--json", "--worker", worker, connector).exits(0, `"valid": true`)
}
