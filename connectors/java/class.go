package java

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/discover"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
)

const (
	// askTimeout bounds a call for which the worker gives no context.
	askTimeout = time.Minute
	// A plugin that is told to stop, and then interrupted, has stopTimeout before its JVM
	// is killed. One that may be waiting to connect has connectTimeout: an interrupt does
	// not end that wait, and a host that is down should not cost the others their JVM.
	stopTimeout    = 20 * time.Second
	connectTimeout = 3 * time.Minute
	// rememberFailure keeps each request from starting a JVM that cannot start.
	rememberFailure = 5 * time.Second
)

// class is a Java plugin.
type class struct {
	discover.Class
	provider *Provider

	mu sync.Mutex
	// keys is its ConfigDef, and nil until that is known.
	keys     []connect.Definition
	failure  error
	failedAt time.Time
}

func (c *class) open(ctx context.Context, spec jvm.Spec) (*jvm.Job, error) {
	if err := c.provider.unusable; err != nil {
		return nil, fmt.Errorf("%s is a Java plugin, and %s", c.Name, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	spec.Class, spec.ClassPath = c.Name, c.ClassPath
	return c.provider.supervisor.Open(ctx, spec)
}

// abandon ends a job in the background.
func abandon(job *jvm.Job, timeout time.Duration) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = job.End(ended, timeout)
}

// inspect makes a call on an instance of its own. It outlasts a JVM's death, which
// need not be this plugin's doing.
func (c *class) inspect(ctx context.Context, name string, arguments jvm.Arguments) (*codec.Reader, error) {
	for {
		var result *codec.Reader
		job, err := c.open(ctx, jvm.Spec{Kind: "inspect", Task: -1})
		if err == nil {
			result, err = job.Call(ctx, name, arguments)
			abandon(job, connectTimeout)
		}
		if !errors.Is(err, connect.ErrRestart) || ctx.Err() != nil {
			return result, err
		}
	}
}

func (c *class) definitions() ([]connect.Definition, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keys != nil || time.Since(c.failedAt) < rememberFailure {
		return c.keys, c.failure
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	r, err := c.inspect(ctx, "describe", nil)
	if c.failure = err; err != nil {
		c.failedAt = time.Now()
		return nil, err
	}
	c.keys = make([]connect.Definition, r.Count())
	for i := range c.keys {
		c.keys[i] = connect.Definition{
			Name: r.Text(), Type: r.Text(), Doc: r.Text(), IsRequired: r.Flag(), HasDefault: r.Flag(), DefaultValue: r.Text(), IsImportant: r.Flag(),
		}
	}
	return c.keys, nil
}

// declare declares the plugin's ConfigDef, whose values the plugin checks itself, and
// returns its settings. workersKeys are left out of those.
func (c *class) declare(cfg *connect.Config, workersKeys ...string) map[string]string {
	settings := cfg.All()
	maps.DeleteFunc(settings, func(key, _ string) bool { return slices.Contains(workersKeys, key) })
	keys, err := c.definitions()
	if err != nil {
		c.declareUnknown(cfg, settings, err)
		return settings
	}
	for _, d := range keys {
		key := cfg.String(nil, d.Name, d.Doc)
		key.Type, key.HasDefault, key.DefaultValue = strings.Replace(d.Type, "SHORT", "INT", 1), d.HasDefault, d.DefaultValue
		key.IsImportant = d.IsImportant
		// For Java, an empty value is a value.
		text, given := cfg.Lookup(d.Name)
		key.IsRequired = d.IsRequired && (!given || text != "")
	}
	cfg.Verify(func(ctx context.Context) error { return c.verify(ctx, settings) })
	return settings
}

// declareUnknown reports why the ConfigDef cannot be had. Any setting may then be a secret.
func (c *class) declareUnknown(cfg *connect.Config, settings map[string]string, cause error) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if !c.isConnector() || !isWorkersKey(key) {
			cfg.Password(nil, key, "A setting of a Java plugin that cannot be loaded.")
		}
	}
	if !errors.Is(cause, connect.ErrFatal) && c.provider.unusable == nil {
		cause = fmt.Errorf("%s cannot be loaded: %w", c.Name, withoutStack(cause))
	}
	cfg.Check(func() error { return c.fault(cause) })
}

func isWorkersKey(key string) bool {
	first, _, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"name", "tasks", "topics", "transforms", "predicates", "errors", "key", "value", "header"}, first) ||
		slices.Contains([]string{"connector.class", "task.class", "exactly.once.support", "transaction.boundary"}, key)
}

func (c *class) isConnector() bool { return c.Kind&(discover.Source|discover.Sink) != 0 }

// fault puts an error on the key that names the plugin, if that is among its own.
func (c *class) fault(err error) error {
	switch {
	case c.isConnector():
		return connect.Fault(err, "connector.class")
	case c.Kind&(discover.Transform|discover.Predicate) != 0:
		return connect.Fault(err, "type")
	}
	return connect.Fault(err, "")
}

// verify runs the plugin's own validation, which for a connector may connect.
func (c *class) verify(ctx context.Context, settings map[string]string) error {
	if c.Kind&(discover.Converter|discover.HeaderConverter) != 0 {
		// Their ConfigDefs may require this key, which the worker sets.
		settings = maps.Clone(settings)
		settings["converter.type"] = "value"
	}
	r, err := c.inspect(ctx, "validate", func(w *codec.Writer) { w.Settings(settings) })
	if err != nil {
		return c.fault(fmt.Errorf("%s failed to validate the settings: %w", c.Name, withoutStack(err)))
	}
	var faults []error
	problems := r.Settings()
	for _, key := range slices.Sorted(maps.Keys(problems)) {
		faults = append(faults, connect.Fault(errors.New(problems[key]), key))
	}
	return errors.Join(faults...)
}

// withoutStack keeps of an exception what a user needs: its message and those of its causes.
func withoutStack(err error) error {
	thrown, ok := errors.AsType[*jvm.Exception](err)
	if !ok {
		return err
	}
	lines := slices.DeleteFunc(strings.Split(thrown.Trace, "\n"), func(line string) bool { return strings.HasPrefix(line, "\t") })
	return errors.New(strings.Join(lines, "; "))
}

// retriableIfLost is for a caller that keeps no state in the JVM, and so can just call again.
func retriableIfLost(err error) error {
	if errors.Is(err, connect.ErrRestart) {
		return connect.Retriable(err)
	}
	return err
}
