package spec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/chain"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

const (
	versionSuffix = ".plugin.version"
	oneVersion    = "a worker has one version of each plugin"
)

// Load resolves a config's placeholders and validates it, with no network I/O.
// The Connector is nil if the report has a Problem. No message holds a secret
// or a resolved value. A task's config is its own laid over the connector's.
func (l *Loader) Load(config map[string]string) (*Connector, connect.Report) {
	v := l.newValidation(config)
	v.parseWithPlugins()
	if configured := v.checkCommon(); configured {
		check := v.checkSource
		if v.connector.Sink != nil {
			check = v.checkSink
		}
		if err := guard(check); err != nil {
			v.problem(classKey, fmt.Errorf("%s=%s %w", classKey, v.connector.Plugin.Class, err))
		}
	}
	return v.finish()
}

// LoadCommon is Load for a worker that may lack the config's plugins. It checks
// only the shared settings and the clients. The Connector has no Plugin,
// instance, converters or transforms.
func (l *Loader) LoadCommon(config map[string]string) (*Connector, connect.Report) {
	v := l.newValidation(config)
	v.parseWithoutPlugins()
	v.checkCommon()
	return v.finish()
}

// validation carries one call of Load.
type validation struct {
	loader    *Loader
	config    map[string]string // as given
	resolved  provider.Resolved
	values    map[string]string // resolved
	connector *Connector
	report    connect.Report
}

func (l *Loader) newValidation(config map[string]string) *validation {
	resolved, _ := l.providers.Resolve(config) // its error repeats its Problems
	return &validation{loader: l, config: config, resolved: resolved, values: resolved.Values}
}

// parse fills a new Connector. first declares what precedes the shared settings.
func (v *validation) parse(first func(*connect.Config), withPlugins bool) {
	c := &Connector{Name: v.config["name"], Worker: v.loader.worker, secrets: v.resolved.Secrets}
	if v.connector = c; v.loader.IsSink(v.values) {
		c.Sink = new(Sink)
	}
	plugins := v.loader.Plugins
	if !withPlugins {
		plugins = nil
	}
	v.report = connect.Parse(func(cfg *connect.Config) {
		first(cfg)
		c.declare(cfg, plugins)
		if c.Sink != nil {
			c.Sink.declare(cfg, v.loader.internalTopics)
			chain.RefuseDecoders(cfg)
		} else if c.Source.declare(cfg, c.Worker); plugins != nil {
			c.Transforms.DeclareDecoders(cfg, plugins)
		}
		declareUnbound(cfg)
	}, v.values, v.loader.workerValues)
}

// acceptAnyKey stands in for a connector whose own settings are unknown.
func acceptAnyKey(cfg *connect.Config) { cfg.Prefixed("") }

func (v *validation) parseWithoutPlugins() { v.parse(acceptAnyKey, false) }

// parseWithPlugins reads the connector's own settings and the shared ones
// together. Without a usable class it still reads the shared ones.
func (v *validation) parseWithPlugins() {
	class, notFound := v.loader.Plugins.Connector(v.values[classKey])
	panicked := guard(func() {
		if notFound != nil {
			v.parse(acceptAnyKey, true)
			return
		}
		if class.NewSink != nil {
			sink := class.NewSink()
			v.parse(sink.Declare, true)
			v.connector.Plugin, v.connector.Sink.Instance = class, sink
			return
		}
		source := class.New()
		v.parse(source.Declare, true)
		v.connector.Plugin, v.connector.Source.Instance = class, source
	})
	if panicked != nil {
		v.parseWithoutPlugins()
		key := v.loader.declarations(v.values).panicked
		v.problem(key, fmt.Errorf("%s=%.200s %w", key, v.values[key], panicked))
	}
	if notFound != nil && !v.hasProblem(classKey) {
		v.problem(classKey, notFound)
	}
}

// checkCommon checks what needs no plugin. It reports whether the plugins' own
// settings parsed without a problem.
func (v *validation) checkCommon() (configured bool) {
	for _, failed := range v.resolved.Problems {
		// What the parser made of the unresolved text is beside the point.
		v.report.Problems = slices.DeleteFunc(v.report.Problems, func(p connect.Problem) bool { return p.Key == failed.Key })
	}
	v.report.Problems = append(v.report.Problems, v.resolved.Problems...)
	v.report.KeyedWarnings = slices.Concat(v.resolved.Warnings, AllWarnings(v.report))
	configured = len(v.report.Problems) == 0
	v.loadClients()
	v.checkTopics()
	return configured
}

// checkSource applies what only a configured source can tell.
func (v *validation) checkSource() {
	c := v.connector
	s := &c.Source
	if source, ok := s.Instance.(connect.Defaulter); ok {
		s.Defaults = source.Defaults()
	}
	if s.DeliveryTimeout = c.Producer.DeliveryTimeout; s.DeliveryTimeout == 0 {
		s.DeliveryTimeout = s.Defaults.DeliveryTimeout
	}
	v.inheritConverters(s.Defaults.OwnConverters)
	if err := s.checkExactlyOnce(c.Plugin.Class); err != nil {
		v.problem(exactlyOnceKey, err)
	}
	if err := s.checkBoundaries(c.Plugin.Class); err != nil {
		v.problem("transaction.boundary", err)
	}

	// A chain that cannot work is refused whatever errors.tolerance is, since
	// tolerating its errors would drop every record.
	var shapes []connect.Shape
	if source, ok := s.Instance.(connect.Shaper); ok {
		shapes = source.Shapes()
	}
	problems, warnings := c.Transforms.Try(shapes, chain.Converters{Key: c.KeyConverter, Value: c.ValueConverter, Header: c.HeaderConverter})
	v.report.Problems = append(v.report.Problems, problems...)
	v.report.KeyedWarnings = append(v.report.KeyedWarnings, warnings...)
}

// finish gives each problem a definition, which some clients need, and takes
// secrets out of the messages.
func (v *validation) finish() (*Connector, connect.Report) {
	c := v.connector
	declared := append(slices.Clip(v.report.Definitions), v.otherSecrets()...)
	hideSecrets(&c.secrets, v.values, declared)
	for _, r := range catalog.References(v.values) {
		if entry, known := v.loader.Plugins.Find(r.Kind, r.Name); known {
			c.secrets.Spare(entry.Class)
		}
	}
	v.rememberSecrets()
	c.placeholders = placeholdersOf(v.config, v.resolved, declared)
	for i, p := range v.report.Problems {
		v.define(connect.Definition{Name: p.Key, Type: "STRING"})
		v.report.Problems[i].Message = c.Redact(p.Message)
	}
	v.report.Warnings = nil
	for i := range v.report.KeyedWarnings {
		warning := &v.report.KeyedWarnings[i]
		warning.Message = c.Redact(warning.Message)
		v.report.Warnings = append(v.report.Warnings, warning.Message)
	}
	if len(v.report.Problems) > 0 {
		return nil, v.report
	}
	return c, v.report
}

// guard turns a plugin's panic into an error, without its stack.
func guard(call func()) error {
	err := plugin.Guard("Declare", func() error { call(); return nil })
	if panicked, ok := errors.AsType[*plugin.PanicError](err); ok {
		return fmt.Errorf("panicked while reading its settings: %s", panicked.Value)
	}
	return nil
}

func (v *validation) problem(key string, err error) {
	v.report.Problems = append(v.report.Problems, connect.Problem{Key: key, Message: err.Error()})
}

func (v *validation) hasProblem(key string) bool {
	return slices.ContainsFunc(v.report.Problems, func(p connect.Problem) bool { return p.Key == key })
}

func (v *validation) warn(key, message string) {
	v.report.KeyedWarnings = append(v.report.KeyedWarnings, connect.Warning{Key: key, Message: message})
}

func (v *validation) define(d connect.Definition) {
	if !slices.ContainsFunc(v.report.Definitions, func(have connect.Definition) bool { return have.Name == d.Name }) {
		v.report.Definitions = append(v.report.Definitions, d)
	}
}
