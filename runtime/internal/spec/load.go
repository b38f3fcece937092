package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/convert"
)

const (
	versionSuffix = ".plugin.version"
	oneVersion    = "a worker has one version of each plugin"
)

// loader carries one call of Load.
type loader struct {
	catalog   *Catalog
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
		values:    resolved.Values,
		connector: &Connector{Name: config["name"], Worker: c.worker, secrets: resolved.Secrets},
	}
	l.parse()
	for _, failed := range resolved.Problems {
		// What the parser made of the unresolved text is beside the point.
		l.report.Problems = slices.DeleteFunc(l.report.Problems, func(p connect.Problem) bool { return p.Key == failed.Key })
	}
	l.report.Problems = append(l.report.Problems, resolved.Problems...)
	l.report.Warnings = slices.Concat(resolved.Warnings, l.report.Warnings, WarnOfUnknown(l.report))
	configured := len(l.report.Problems) == 0
	l.loadClients()
	l.refuseInternalTopics()
	if configured {
		l.guard(l.consultSource)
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
	var defaults connect.Defaults
	if source, ok := c.Source.(connect.Defaulter); ok {
		defaults = source.Defaults()
	}
	if c.DeliveryTimeout = c.Producer.DeliveryTimeout; c.DeliveryTimeout == 0 {
		c.DeliveryTimeout = defaults.DeliveryTimeout
	}
	for i, converter := range []*convert.Converter{&c.KeyConverter, &c.ValueConverter, &c.HeaderConverter} {
		if *converter != nil {
			continue
		}
		var err error
		if *converter, err = roles[i].inherit(l.catalog.values, defaults); err != nil {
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

// refuseInternalTopics catches destinations that show in the config and hold
// the worker's state or dead letters. Tasks check every record's topic for the
// former again.
func (l *loader) refuseInternalTopics() {
	own := l.connector.OffsetsTopic
	for _, d := range l.report.Definitions {
		destination := d.Name == "topic" || d.Name == deadLetterKey ||
			strings.HasSuffix(d.Name, ".topic") && !strings.HasPrefix(d.Name, "source.")
		for _, key := range append([]string{d.Name}, d.Aliases...) {
			topic := strings.TrimSpace(l.values[key])
			if !destination || topic == "" || key == offsetsKey && l.catalog.isOffsetsTopic(topic) {
				continue
			}
			if slices.Contains(l.catalog.internalTopics, topic) || key != offsetsKey && topic == own {
				l.problem(d.Name, fmt.Errorf("%s=%s names a topic that holds the worker's own state: choose another", key, topic))
			} else if key != deadLetterKey && key != offsetsKey && topic == l.connector.Errors.DeadLetterTopic {
				l.problem(deadLetterKey, fmt.Errorf("%s and %s are both %q: give dead letters a topic of their own", deadLetterKey, key, topic))
			}
		}
	}
}

// isOffsetsTopic reports whether topic is the worker's offsets topic, which a
// connector may name as its own.
func (c *Catalog) isOffsetsTopic(topic string) bool {
	if given := strings.TrimSpace(c.values["offset.storage.topic"]); given != "" {
		return topic == given
	}
	return strings.HasSuffix(topic, "-offsets")
}

// finishReport gives each problem a definition, which some clients need, and
// takes secrets out of the messages.
func (l *loader) finishReport() {
	c := l.connector
	hideSecrets(&c.secrets, l.values, l.report.Definitions)
	for i, p := range l.report.Problems {
		l.define(connect.Definition{Name: p.Key, Type: "STRING"})
		l.report.Problems[i].Message = c.Redact(p.Message)
	}
	for i, warning := range l.report.Warnings {
		l.report.Warnings[i] = c.Redact(warning)
	}
}

// WarnOfUnknown returns a warning for each unknown key that has none yet.
func WarnOfUnknown(report connect.Report) []string {
	typos := map[string]bool{}
	for _, warning := range report.Warnings {
		if quoted, err := strconv.QuotedPrefix(warning); err == nil {
			typos[quoted] = true
		}
	}
	var warnings []string
	for _, key := range report.Unknown {
		switch {
		case typos[strconv.Quote(key)]:
		case strings.HasSuffix(key, versionSuffix):
			warnings = append(warnings, fmt.Sprintf("%.200q has no effect: %s", key, oneVersion))
		default:
			warnings = append(warnings, fmt.Sprintf("%.200q is not a setting here and has no effect", key))
		}
	}
	return warnings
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

func (l *loader) warn(format string, args ...any) {
	l.report.Warnings = append(l.report.Warnings, fmt.Sprintf(format, args...))
}

func (l *loader) define(d connect.Definition) {
	if !slices.ContainsFunc(l.report.Definitions, func(have connect.Definition) bool { return have.Name == d.Name }) {
		l.report.Definitions = append(l.report.Definitions, d)
	}
}
