package runtime

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// accepted is a valid config, with its name added.
type accepted struct {
	config   map[string]string
	warnings []connect.Warning
}

// accept validates a config, with the checks that do I/O.
func (w *Worker) accept(ctx context.Context, name string, given map[string]string) (accepted, error) {
	return w.acceptBy(ctx, name, given, func(config map[string]string) (*spec.Connector, connect.Report) {
		return w.loader.LoadAndVerify(ctx, config)
	})
}

func (w *Worker) acceptBy(ctx context.Context, name string, given map[string]string,
	load func(map[string]string) (*spec.Connector, connect.Report),
) (accepted, error) {
	if inConfig, ok := given["name"]; ok && inConfig != name {
		return accepted{}, failure(http.StatusBadRequest,
			"Connector name configuration (%.200s) doesn't match connector name in the request (%.200s): make them equal", inConfig, name)
	}
	config := map[string]string{"name": name}
	maps.Copy(config, given)
	if missing := catalog.Missing(config, w.loader.Plugins.Classes()); len(missing) > 0 {
		if valid, elsewhere, err := w.acceptForOtherWorkers(ctx, config, missing); elsewhere {
			return valid, err
		}
	}
	_, report := load(config)
	if report.Err() != nil {
		if _, unknown := w.loader.Plugins.Connector(config["connector.class"]); unknown != nil && config["connector.class"] != "" {
			return accepted{}, failure(http.StatusBadRequest, "%v", unknown)
		}
		return accepted{}, invalidConfig(report)
	}
	return accepted{config, report.KeyedWarnings}, nil
}

// acceptForOtherWorkers handles a config that names classes which this worker
// lacks. elsewhere is false if no other worker can have them.
func (w *Worker) acceptForOtherWorkers(ctx context.Context, config map[string]string, missing []string) (valid accepted, elsewhere bool, err error) {
	c, err := w.started(ctx)
	if err != nil {
		return accepted{}, false, nil
	}
	// Only the leader knows what classes the others have.
	if view := c.herder.Member.View(); !view.Leader && view.LeaderURL != "" {
		return accepted{}, true, publicError(config["name"], &herder.ElsewhereError{URL: view.LeaderURL, Role: "leader"})
	}
	workers := c.herder.Member.WorkersWith(config)
	if len(workers) == 0 {
		return accepted{}, false, nil
	}
	if _, report := w.loader.LoadCommon(config); report.Err() != nil {
		return accepted{}, true, invalidConfig(report)
	}
	return accepted{config, []connect.Warning{{Key: "connector.class", Message: fmt.Sprintf(
		"the leader lacks %s, so it checked only the settings that all connectors share; the worker at %s can validate the rest",
		strings.Join(missing, ", "), workers[0])}}}, true, nil
}

// invalidConfig gives the warnings too, since one is often an error's cause: a
// misspelt key, or a password's placeholder that stayed as text.
func invalidConfig(report connect.Report) error {
	problems := report.Err().Error()
	lines := append([]string{problems}, report.Warnings...)
	return failure(http.StatusBadRequest, "Connector configuration is invalid and contains the following %d error(s):\n%v\n"+
		"PUT /connector-plugins/{class}/config/validate lists them by key", strings.Count(problems, "\n")+1, strings.Join(lines, "\nWarning: "))
}
