package spec

import (
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/convert"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
	"github.com/penstock-connect/penstock/runtime/internal/transform"
)

const (
	versionSuffix = ".plugin.version"
	oneVersion    = "a worker has one version of each plugin"
)

// loader carries one call of Load.
type loader struct {
	catalog   *Catalog
	config    map[string]string // as given
	resolved  provider.Resolved
	values    map[string]string // resolved
	connector *Connector
	report    connect.Report
}

// Load resolves a config's placeholders and validates it, with no network I/O.
// The Connector is nil if the report has a Problem. No message holds a secret
// or a resolved value. A task's config is its own laid over the connector's.
func (c *Catalog) Load(config map[string]string) (*Connector, connect.Report) {
	resolved, _ := c.providers.Resolve(config) // its error repeats its Problems
	l := &loader{
		catalog:   c,
		config:    config,
		resolved:  resolved,
		values:    resolved.Values,
		connector: &Connector{Name: config["name"], Worker: c.worker, secrets: resolved.Secrets},
	}
	l.parse()
	for _, failed := range resolved.Problems {
		// What the parser made of the unresolved text is beside the point.
		l.report.Problems = slices.DeleteFunc(l.report.Problems, func(p connect.Problem) bool { return p.Key == failed.Key })
	}
	l.report.Problems = append(l.report.Problems, resolved.Problems...)
	l.report.KeyedWarnings = slices.Concat(resolved.Warnings, AllWarnings(l.report))
	configured := len(l.report.Problems) == 0
	l.loadClients()
	l.checkTopics()
	if configured {
		l.guard(l.consultSource)
		l.guard(l.tryChain)
	}
	l.finishReport()
	if len(l.report.Problems) > 0 {
		return nil, l.report
	}
	return l.connector, l.report
}

// parse reads the connector's own settings and the shared ones together.
// Without a usable class it still reads the shared ones.
func (l *loader) parse() {
	c := l.connector
	parse := func(own func(*connect.Config)) {
		l.report = connect.Parse(func(cfg *connect.Config) {
			own(cfg)
			c.declare(cfg)
			for _, prefix := range []string{producerOverride, adminOverride, consumerOverride} {
				cfg.Prefixed(prefix)
			}
		}, l.values, l.catalog.values)
	}
	var err error
	if c.Plugin, err = l.catalog.Find(l.values[classKey]); err == nil {
		err = survive(c.Plugin, func() {
			c.Source = c.Plugin.New()
			parse(c.Source.Declare)
		})
		if err != nil {
			hideSecrets(&c.secrets, l.values, l.catalog.declaredBy(c.Plugin, l.values))
		}
	}
	if err == nil {
		return
	}
	*c = Connector{Name: c.Name, Worker: c.Worker, secrets: c.secrets}
	parse(func(cfg *connect.Config) { cfg.Prefixed("") })
	if !l.hasProblem(classKey) {
		l.problem(classKey, err)
	}
}

// consultSource applies what only a configured Source can tell.
func (l *loader) consultSource() {
	c := l.connector
	if source, ok := c.Source.(connect.Defaulter); ok {
		c.Defaults = source.Defaults()
	}
	if c.DeliveryTimeout = c.Producer.DeliveryTimeout; c.DeliveryTimeout == 0 {
		c.DeliveryTimeout = c.Defaults.DeliveryTimeout
	}
	for i, converter := range []*convert.Converter{&c.KeyConverter, &c.ValueConverter, &c.HeaderConverter} {
		if *converter != nil {
			continue
		}
		var err error
		if *converter, err = roles[i].inherit(l.catalog.values, c.Defaults); err != nil {
			l.problem(roles[i].setting(), err)
		}
	}
	if c.exactlyOnce != "required" {
		return
	}
	if source, ok := c.Source.(connect.ExactlyOnce); !ok {
		l.problem(exactlyOnceKey, fmt.Errorf("%s cannot deliver exactly once: remove %s=required", c.Plugin.Class, exactlyOnceKey))
	} else if err := source.CheckExactlyOnce(); err != nil {
		l.problem(exactlyOnceKey, fmt.Errorf("%s=required cannot be met: %w", exactlyOnceKey, err))
	}
}

// tryChain refuses transforms and converters that cannot work on the source's
// records, whatever errors.tolerance is: tolerating them would drop every one.
func (l *loader) tryChain() {
	c := l.connector
	var shapes []connect.Shape
	if source, ok := c.Source.(connect.Shaper); ok {
		shapes = source.Shapes()
	}
	problems, warnings := c.Transforms.Try(shapes, transform.Converters{Key: c.KeyConverter, Value: c.ValueConverter, Header: c.HeaderConverter})
	l.report.Problems = append(l.report.Problems, problems...)
	l.report.KeyedWarnings = append(l.report.KeyedWarnings, warnings...)
}

// finishReport gives each problem a definition, which some clients need, and
// takes secrets out of the messages.
func (l *loader) finishReport() {
	c := l.connector
	hideSecrets(&c.secrets, l.values, l.report.Definitions)
	c.placeholders = placeholdersOf(l.config, l.resolved, l.report.Definitions)
	for i, p := range l.report.Problems {
		l.define(connect.Definition{Name: p.Key, Type: "STRING"})
		l.report.Problems[i].Message = c.Redact(p.Message)
	}
	l.report.Warnings = nil
	for i := range l.report.KeyedWarnings {
		warning := &l.report.KeyedWarnings[i]
		warning.Message = c.Redact(warning.Message)
		l.report.Warnings = append(l.report.Warnings, warning.Message)
	}
}

func (l *loader) guard(call func()) {
	if err := survive(l.connector.Plugin, call); err != nil {
		l.problem(classKey, err)
	}
}

// survive turns a plugin's panic into an error.
func survive(p connect.Plugin, call func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s %s panicked while reading its settings: %v", classKey, p.Class, cause)
		}
	}()
	call()
	return nil
}

func (l *loader) problem(key string, err error) {
	l.report.Problems = append(l.report.Problems, connect.Problem{Key: key, Message: err.Error()})
}

func (l *loader) hasProblem(key string) bool {
	return slices.ContainsFunc(l.report.Problems, func(p connect.Problem) bool { return p.Key == key })
}

func (l *loader) warn(key, message string) {
	l.report.KeyedWarnings = append(l.report.KeyedWarnings, connect.Warning{Key: key, Message: message})
}

func (l *loader) define(d connect.Definition) {
	if !slices.ContainsFunc(l.report.Definitions, func(have connect.Definition) bool { return have.Name == d.Name }) {
		l.report.Definitions = append(l.report.Definitions, d)
	}
}
