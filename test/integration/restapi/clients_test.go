//go:build integration

package restapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	client "github.com/go-kafka/connect"

	"github.com/penstock-connect/penstock/test/rig"
)

// Each client takes a connector of its own through its life. The scripts exit
// with an error at the first reply that is not what they expect.
func TestRealClients(t *testing.T) {
	t.Parallel()
	worker := rig.NewPenstock(t, workerOptions())
	// The misspelt key puts a warning in each reply to a validation or a change.
	misspelt := mirrorConfig()
	misspelt["tasks.mxa"] = "1"
	config, err := json.Marshal(misspelt)
	rig.Check(t, err)

	t.Run("go-kafka", func(t *testing.T) {
		t.Parallel()
		driveWithGoKafka(t, client.NewClient(worker.URL))
	})
	t.Run("kafka-connect-py", func(t *testing.T) {
		t.Parallel()
		python, err := rig.Pip("kafka-connect-py==1.0.0")
		rig.Check(t, err)
		expectDone(t)(rig.Output(python.Command("testdata/life.py", worker.URL, string(config))))
	})
	t.Run("sourcelab", func(t *testing.T) {
		t.Parallel()
		jars, err := rig.Maven("org.sourcelab:kafka-connect-client:4.0.3")
		rig.Check(t, err)
		classes, err := rig.CompileJava("testdata/sourcelab", jars)
		rig.Check(t, err)
		expectDone(t)(rig.RunJava(jars.With(classes), "Life", worker.URL, string(config)))
	})
}

func expectDone(t *testing.T) func([]byte, error) {
	return func(output []byte, err error) {
		t.Helper()
		if err != nil || string(output) != "done\n" {
			t.Fatalf("got %q, %v", output, err)
		}
	}
}

//nolint:bodyclose // the client closes the responses that it returns
func driveWithGoKafka(t *testing.T, c *client.Client) {
	const name = "from-go"
	expect := func(code int) func(*http.Response, error) {
		return func(response *http.Response, err error) {
			t.Helper()
			if err != nil || response.StatusCode != code {
				t.Fatalf("got %v, %v; want %d", response, err, code)
			}
		}
	}
	await := func(state string) {
		t.Helper()
		rig.Eventually(t, rig.Patience, func() error {
			status, _, err := c.GetConnectorStatus(name)
			if err == nil && (status.Connector.State != state || len(status.Tasks) != 1 || status.Tasks[0].State != state) {
				return fmt.Errorf("got %+v, want %s", status, state)
			}
			return err
		})
	}
	expect(http.StatusCreated)(c.CreateConnector(&client.Connector{Name: name, Config: mirrorConfig()}))
	await("RUNNING")
	if names, _, err := c.ListConnectors(); err != nil || !slices.Contains(names, name) {
		t.Errorf("list: %v, %v", names, err)
	}
	if tasks, _, err := c.GetConnectorTasks(name); err != nil || len(tasks) != 1 || tasks[0].ID.ConnectorName != name {
		t.Errorf("tasks: %v, %v", tasks, err)
	}
	expect(http.StatusAccepted)(c.PauseConnector(name))
	await("PAUSED")
	expect(http.StatusAccepted)(c.ResumeConnector(name))
	await("RUNNING")
	expect(http.StatusNoContent)(c.RestartConnector(name))

	config, _, err := c.GetConnectorConfig(name)
	rig.Check(t, err)
	config["tasks.max"], config["tasks.mxa"] = "2", "2"
	_, response, err := c.UpdateConnectorConfig(name, config)
	expect(http.StatusOK)(response, err)
	if warnings := fmt.Sprint(response.Header.Values("Warning")); !strings.Contains(warnings, "did you mean tasks.max") {
		t.Errorf("the update's warnings are %s", warnings)
	}
	if stored, _, err := c.GetConnector(name); err != nil || stored.Config["tasks.max"] != "2" {
		t.Errorf("get: %v, %v", stored, err)
	}
	expect(http.StatusNoContent)(c.DeleteConnector(name))
	_, _, err = c.GetConnector(name)
	if refusal, ok := errors.AsType[client.APIError](err); !ok || refusal.Code != http.StatusNotFound {
		t.Errorf("get after delete: %v", err)
	}
}
