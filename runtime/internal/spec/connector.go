package spec

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/chain"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

// Limits on what a config may ask for.
const (
	maxNameBytes = 1024
	maxTasks     = 1000
)

const (
	classKey       = "connector.class"
	offsetsKey     = "offsets.storage.topic"
	deadLetterKey  = "errors.deadletterqueue.topic.name"
	exactlyOnceKey = "exactly.once.support"
)

// Connector is a valid config, ready to run. It has what any connector has, and
// in Source or Sink what only that kind has. Its plugins serve one plan or one task.
type Connector struct {
	Name            string
	Plugin          connect.Plugin
	Worker          *Worker
	MaxTasks        int
	EnforceMaxTasks bool

	Producer *producer.Settings
	// Admin and Destination are the admin client's settings, parsed and as
	// properties.
	Admin       *kafka.Settings
	Destination map[string]string

	Transforms                                    chain.Chain
	KeyConverter, ValueConverter, HeaderConverter connect.Converter
	Errors                                        ErrorPolicy

	Source Source
	// Sink is nil for a source.
	Sink *Sink

	secrets      provider.Secrets
	placeholders placeholders
}

// Instance returns the configured source or sink, to ask it for an optional interface.
// It is nil after [Loader.LoadCommon].
func (c *Connector) Instance() interface{ Declare(*connect.Config) } {
	if c.Sink != nil {
		return c.Sink.Instance
	}
	return c.Source.Instance
}

// ClosePlugins closes the transforms, predicates and converters that ask for it.
// A panic in one is its error, and the others are still closed.
func (c *Connector) ClosePlugins() error {
	closers := c.Transforms.Closers()
	for _, converter := range []connect.Converter{c.KeyConverter, c.ValueConverter, c.HeaderConverter} {
		if closer, ok := converter.(io.Closer); ok {
			closers = append(closers, closer)
		}
	}
	var errs []error
	for _, closer := range closers {
		errs = append(errs, plugin.Guard("Close", closer.Close))
	}
	return errors.Join(errs...)
}

// Redact hides the connector's secrets and resolved values in text.
func (c *Connector) Redact(text string) string { return c.secrets.Redact(text) }

// declare binds the settings that every connector has. With no plugins, it leaves
// out the converters and transforms.
func (c *Connector) declare(cfg *connect.Config, plugins *catalog.Catalog) {
	cfg.String(nil, "name", "The connector's name, unique in the cluster.").Required()
	cfg.Check(func() error { return checkName(c.Name) }, "name")
	cfg.Class(nil, classKey, "The connector's class, in full or by its last part.").Required()
	cfg.Int(&c.MaxTasks, "tasks.max", "Most tasks to run.").Important().Default("1").AtLeast(1).AtMost(maxTasks)
	cfg.Bool(&c.EnforceMaxTasks, "tasks.max.enforce",
		"Whether a connector that plans more than tasks.max tasks fails.").Default("true")
	if plugins != nil {
		c.KeyConverter = declareConverter(cfg, connect.PartKey, plugins)
		c.ValueConverter = declareConverter(cfg, connect.PartValue, plugins)
		c.HeaderConverter = declareConverter(cfg, connect.PartHeader, plugins)
	}
	cfg.String(nil, "config.action.reload", "What to do when a provider's value expires. "+
		"File, directory and environment values never do: restart the connector to read them again.").
		Default("restart").OneOf("none", "restart").AnyCase()
	if plugins != nil {
		c.Transforms.Declare(cfg, plugins)
	}
	c.Errors.declare(cfg)
}

// declareUnbound declares the keys of every connector that fill no field here.
func declareUnbound(cfg *connect.Config) {
	cfg.String(nil, "task.class", "Set by the worker in each task's config.")
	for _, plugin := range []string{"connector", "key.converter", "value.converter", "header.converter"} {
		cfg.NoEffect(plugin+versionSuffix, oneVersion)
	}
	for _, prefix := range []string{producerOverride, adminOverride, consumerOverride} {
		cfg.Prefixed(prefix)
	}
}

// checkName says why a connector cannot have this name, or returns nil.
func checkName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("the connector's name must not be blank")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the connector's name has %d bytes: use at most %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the connector's name %q must be text without control characters", name)
	}
	return nil
}

func optionalTopic(name string) error {
	if name == "" {
		return nil
	}
	return kafka.CheckTopicName(name)
}
