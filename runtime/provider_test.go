package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/test/counter"
)

// remote is a provider, its connector and that connector's task.
type remote struct {
	host                connect.Host
	opens, polls, stops atomic.Int32
	given               atomic.Pointer[map[string]string]
}

type remoteProvider struct{ *remote }

func (remoteProvider) Declare(*connect.Config) {}
func (remoteProvider) Close() error            { return nil }

func (remoteProvider) ConfigProvider(_ string, params map[string]string) connect.ConfigLookup {
	return func(_, key string) (string, bool, error) { return params["salt"] + key, true, nil }
}

func (p remoteProvider) Plugins(host connect.Host) connect.Provided {
	p.host = host
	var provided connect.Provided
	for _, class := range []string{"far.Remote", counter.Class, "far." + counter.Class} {
		provided.Connectors = append(provided.Connectors,
			connect.Plugin{Class: class, Version: "far", ExactTaskSettings: true, New: func() connect.Source { return p.remote }})
	}
	return provided
}

func (r *remote) Declare(c *connect.Config) {
	settings := c.All()
	c.Verify(func(context.Context) error {
		if settings["host"] == "down" {
			return connect.Fault(errors.New("cannot log in with "+settings["pin"]), "host")
		}
		return nil
	})
}

func (r *remote) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	return []map[string]string{{"pin": "s3cret", "task.class": "far.Task"}}, nil
}

func (r *remote) Open(_ context.Context, env connect.Env) (connect.SourceTask, error) {
	r.opens.Add(1)
	r.given.Store(&env.TaskSettings)
	return r, nil
}

func (r *remote) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	switch r.polls.Add(1) {
	case 1:
		return 0, fmt.Errorf("its process died: %w", connect.ErrRestart)
	case 2:
		spelled := connect.Fields{{Name: "at", Value: connect.Number("1.9999999999999998E23")}}
		dst[0] = connect.Record{Topic: "t", Position: connect.Position{Partition: &connect.Partition{
			Key: spelled, Offset: func(connect.Position) connect.Fields { return spelled },
		}}}
		return 1, nil
	}
	<-ctx.Done()
	return 0, ctx.Err()
}

func (r *remote) Settle([]connect.Outcome)    {}
func (r *remote) Close(context.Context) error { return nil }
func (r *remote) Stop(context.Context) error  { r.stops.Add(1); return nil }

func TestAProvidersPlugins(t *testing.T) {
	b, r, ctx := newBench(t), new(remote), t.Context()
	b.provider = remoteProvider{r}
	w := b.start(map[string]string{"config.providers": "v", "config.providers.v.class": "far.Vault", "config.providers.v.param.salt": "s3"})
	for _, p := range w.Plugins(true) {
		if (p.Version == "far") == (p.Class == counter.Class) {
			t.Errorf("%s has the version %s", p.Class, p.Version)
		}
	}
	if !r.host.Has("CounterSource") || r.host.Has("Remote") {
		t.Error("an alias of the worker's own went to a provided plugin, or the other way")
	}

	w.create("c", map[string]string{"connector.class": "Remote", "pin": "${v:cret}", "host": "up"})
	_, err := w.PatchConfig(ctx, "c", map[string]*string{"host": new("down")})
	wantText(t, fmt.Sprint(err), "host: cannot log in with [hidden]")
	wantText(t, r.host.Redact("the pin is s3cret"), "the pin is [hidden]")
	b.waitCount("t", 1)
	check(t, w.stop())
	if got := fmt.Sprint(*r.given.Load(), r.opens.Load(), r.stops.Load()); got != "map[pin:s3cret task.class:far.Task] 2 3" {
		t.Errorf("the task's settings, its opens, and the stops of both tasks and the connector: %s", got)
	}

	reader := must(kgo.NewClient(kgo.SeedBrokers(b.kafka.Addr()), kgo.ConsumeTopics("penstock-offsets")))
	defer reader.Close()
	stored := reader.PollFetches(ctx).Records()[0]
	wantText(t, string(stored.Key)+string(stored.Value), `["c",{"at":1.9999999999999998E23}]{"at":1.9999999999999998E23}`)
}

// copier plans a task with a copy of its settings, as most Java connectors do.
type copier struct {
	*remote
	settings map[string]string
}

func (c *copier) Declare(cfg *connect.Config) { c.settings = cfg.All() }

func (c *copier) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	task := maps.Clone(c.settings)
	task["task.class"], task["copy"] = "far.postgresql.Task", "u:postgres@h"
	return []map[string]string{task}, nil
}

func TestATasksCopyOfASettingIsStoredAsItWasGiven(t *testing.T) {
	b, r := newBench(t), new(remote)
	b.provider = remoteProvider{r}
	w := b.start(map[string]string{"config.providers": "v", "config.providers.v.class": "far.Vault"},
		connect.Plugin{Class: "far.postgresql.Copier", ExactTaskSettings: true, New: func() connect.Source { return &copier{remote: r} }})
	// Were the prefix stored as the password's placeholder, a new password would rename the topics.
	want := map[string]string{
		"name": "c", "connector.class": "far.postgresql.Copier", "password": "${v:a:postgres}", "user": "${v:b:postgres}", "prefix": "postgres",
	}
	w.create("c", maps.Clone(want))
	w.waitStates("c", "RUNNING RUNNING")
	want["task.class"], want["copy"] = "far.postgresql.Task", "u:${v:a:postgres}@h"
	if got := must(w.Tasks(t.Context(), "c"))[0].Config; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
