//go:build integration

package pubsub

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	workerTimeout    = "producer.delivery.timeout.ms"
	connectorTimeout = "producer.override.delivery.timeout.ms"
	expiry           = "cache.expiration.deadline.sec"
	extension        = "max.ack.extension.period.sec"
)

// boundary is a config that just keeps the deadline rule, and a change that makes two of its values equal.
type boundary struct {
	keeps, breach settings
	faulty        []string // sorted
	says          string
}

func TestDeadlineRuleOnEveryRoute(t *testing.T) {
	t.Parallel()
	upper := func(says string) boundary {
		return boundary{settings{expiry: "299"}, settings{expiry: "300"}, []string{expiry, extension}, says}
	}
	const fromWorker, fromConnector = "200000 ms (the worker's " + workerTimeout, "ms (the connector's " + connectorTimeout
	for _, c := range []struct {
		worker     settings
		boundaries []boundary
	}{
		{nil, []boundary{
			{settings{expiry: "121"}, settings{expiry: "120"}, []string{expiry}, "120000 ms (the default)"},
			{settings{extension: "291"}, settings{extension: "290"}, []string{expiry, extension}, "290 s (the default)"},
			upper("120000 ms (the default)"),
		}},
		{settings{workerTimeout: "200000"}, []boundary{
			{settings{expiry: "201"}, settings{expiry: "200"}, []string{expiry}, fromWorker},
			upper(fromWorker),
			{settings{expiry: "100", connectorTimeout: "99999"}, settings{connectorTimeout: "100000"}, []string{expiry, connectorTimeout}, fromConnector},
			{settings{expiry: "299", connectorTimeout: "99999"}, settings{expiry: "300"}, []string{expiry, extension}, fromConnector},
		}},
	} {
		p := newPipeline(t, kafka.DirectBootstrap(), c.worker)
		rig.Check(t, emulator.CreateSubscription(p.topic, p.topic))
		for _, b := range c.boundaries {
			p.tryBoundary(b)
		}
	}
}

func (p *pipeline) tryBoundary(b boundary) {
	t := p.t
	good := p.config(merged(b.keeps, settings{"name": name}))
	bad := merged(good, b.breach)
	refused := func(method, route string, body any) {
		reply, err := p.Do(method, route, body)
		rig.Check(t, err)
		for _, part := range []string{b.says, expiry, extension, "raise"} {
			if reply.Code != http.StatusBadRequest || !strings.Contains(string(reply.Body), part) {
				t.Fatalf("%s %s with %v: want 400 and %q, got %v", method, route, b.breach, part, reply)
			}
		}
	}
	if got, none := p.validate(bad), p.validate(good); !slices.Equal(got, b.faulty) || none != nil {
		t.Errorf("validate blames %v for %v and %v for %v; want %v and nothing", got, b.breach, none, b.keeps, b.faulty)
	}
	refused(http.MethodPost, "/connectors", map[string]any{"name": name, "config": bad})
	refused(http.MethodPut, path+"/config", bad)
	rig.Check(t, p.Expect(http.StatusNotFound, http.MethodGet, path, nil))

	rig.Check(t, p.CreateConnector(name, good))
	rig.Check(t, p.Expect(http.StatusOK, http.MethodPut, path+"/config", good))
	rig.Check(t, p.Expect(http.StatusOK, http.MethodPatch, path+"/config", b.keeps))
	refused(http.MethodPut, path+"/config", bad)
	refused(http.MethodPatch, path+"/config", b.breach)
	var stored settings
	if rig.Check(t, p.Get(path+"/config", &stored)); !maps.Equal(stored, good) {
		t.Errorf("a refused change left the config %v", stored)
	}
	rig.Check(t, p.DeleteConnector(name))
}

// validate returns the keys that have errors, sorted.
func (p *pipeline) validate(config settings) (faulty []string) {
	reply, err := p.Do(http.MethodPut, "/connector-plugins/"+class+"/config/validate", config)
	rig.Check(p.t, err)
	var result struct {
		Configs []struct {
			Value struct {
				Name   string
				Errors []string
			}
		}
	}
	if rig.Check(p.t, reply.JSON(&result)); len(result.Configs) == 0 {
		p.t.Fatalf("validate answered %v", reply)
	}
	for _, each := range result.Configs {
		if len(each.Value.Errors) > 0 {
			faulty = append(faulty, each.Value.Name)
		}
	}
	slices.Sort(faulty)
	return faulty
}

func TestChangedWorkerTimeoutFailsAStoredConnector(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	p.create(settings{expiry: "150"})
	rig.Check(t, p.CreateConnector("own-timeout", p.config(settings{expiry: "150", connectorTimeout: "149999"})))
	rig.Check(t, p.WaitState(name, "RUNNING", 1))

	p.Properties[workerTimeout] = "150000"
	rig.Check(t, p.Restart())
	_, err := p.WaitStatus(name, func(s rig.Status) bool {
		return s.Connector.State == "FAILED" && strings.Contains(s.Connector.Trace, fmt.Sprintf("150000 ms (the worker's %s)", workerTimeout)) &&
			!slices.ContainsFunc(s.Tasks, func(task rig.State) bool { return task.State != "FAILED" })
	})
	rig.Check(t, err)
	rig.Check(t, p.WaitState("own-timeout", "RUNNING", 1))

	p.Properties[workerTimeout] = "149999"
	rig.Check(t, p.Restart())
	rig.Check(t, p.WaitState(name, "RUNNING", 1))
}
