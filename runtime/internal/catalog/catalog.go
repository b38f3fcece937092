// Package catalog knows a worker's plugins of every kind, and finds one by the
// name that a config gives it.
package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry"
	"github.com/penstock-connect/penstock/runtime/transform"
)

// Kind is a kind of plugin.
type Kind string

// A converter that serves keys or values and also headers is of two kinds.
const (
	Connector       Kind = "connector"
	Converter       Kind = "converter"
	HeaderConverter Kind = "header_converter"
	Transform       Kind = "transformation"
	Predicate       Kind = "predicate"
)

// Plugins are the plugins that a program brings.
type Plugins struct {
	Connectors []connect.Plugin
	Converters []connect.ConverterPlugin
	Transforms []connect.TransformPlugin
	Predicates []connect.PredicatePlugin
}

// Entry describes a plugin of any kind.
type Entry struct {
	Class string
	Kind  Kind
	// Version is empty unless the plugin has one of its own.
	Version string
	// Declare declares the settings of a new instance. It runs the plugin's code.
	Declare func(*connect.Config)

	// provided says that it came from a [connect.Provider], and unusable that it cannot run here.
	builtIn, provided, unusable bool
	// plugin is the connect.Plugin, connect.ConverterPlugin and so on.
	plugin any
}

// Type is the plugin's type in the REST API.
func (e Entry) Type() string {
	switch p, isConnector := e.plugin.(connect.Plugin); {
	case !isConnector:
		return string(e.Kind)
	case p.NewSink != nil:
		return "sink"
	}
	return "source"
}

// Catalog is a set of plugins. It never changes, so it is safe for concurrent use.
type Catalog struct {
	entries []Entry
}

// New returns a catalog of the built-in converters, transforms and predicates,
// and the program's own plugins.
func New(own Plugins) (*Catalog, error) {
	c := BuiltIn()
	if err := c.register(own); err != nil {
		return nil, err
	}
	return c, nil
}

// BuiltIn returns a catalog of the plugins that every worker has.
func BuiltIn() *Catalog {
	c := new(Catalog)
	converters := append(convert.Converters(), registry.Converters()...)
	if err := c.register(Plugins{Converters: converters, Transforms: transform.Transforms(), Predicates: transform.Predicates()}); err != nil {
		panic(err) // the lists are fixed, and every test loads them
	}
	for i := range c.entries {
		c.entries[i].builtIn = true
	}
	return c
}

func (c *Catalog) register(plugins Plugins) error {
	var errs []error
	for _, p := range plugins.Connectors {
		p.TaskClass = cmp.Or(p.TaskClass, p.Class)
		switch entry := (Entry{Class: p.Class, Kind: Connector, Version: p.Version, plugin: p}); {
		case p.NewSink == nil:
			errs = append(errs, add(c, entry, p.New))
		case p.New == nil:
			errs = append(errs, add(c, entry, p.NewSink))
		default:
			errs = append(errs, fmt.Errorf("connector plugin %q has both New and NewSink: give each a class of its own", p.Class))
		}
	}
	for _, p := range plugins.Transforms {
		errs = append(errs, add(c, Entry{Class: p.Class, Kind: Transform, Version: p.Version, plugin: p}, p.New))
	}
	for _, p := range plugins.Predicates {
		errs = append(errs, add(c, Entry{Class: p.Class, Kind: Predicate, Version: p.Version, plugin: p}, p.New))
	}
	for _, p := range plugins.Converters {
		for _, part := range p.Parts {
			if part != connect.PartKey && part != connect.PartValue && part != connect.PartHeader {
				errs = append(errs, fmt.Errorf("converter plugin %q lists the part %q: use key, value or header", p.Class, part))
			}
		}
		if serves(p, connect.PartKey) || serves(p, connect.PartValue) {
			errs = append(errs, add(c, Entry{Class: p.Class, Kind: Converter, Version: p.Version, plugin: p}, p.New))
		}
		if serves(p, connect.PartHeader) {
			errs = append(errs, add(c, Entry{Class: p.Class, Kind: HeaderConverter, Version: p.Version, plugin: p}, p.New))
		}
	}
	c.sort()
	return cmp.Or(errs...)
}

func (c *Catalog) sort() {
	slices.SortStableFunc(c.entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(listOrder[a.Kind], listOrder[b.Kind]), strings.Compare(a.Class, b.Class))
	})
}

var listOrder = map[Kind]int{Connector: 0, Transform: 1, Predicate: 1, Converter: 2, HeaderConverter: 2}

func add[T interface{ Declare(*connect.Config) }](c *Catalog, e Entry, build func() T) error {
	if e.Class == "" || build == nil {
		return fmt.Errorf("%s plugin %q needs both Class and New", e.Kind.noun(), e.Class)
	}
	if slices.ContainsFunc(c.entries, func(other Entry) bool { return other.Class == e.Class && other.Kind == e.Kind }) {
		return fmt.Errorf("two %s plugins have the class %s", e.Kind.noun(), e.Class)
	}
	e.Declare = func(cfg *connect.Config) { build().Declare(cfg) }
	c.entries = append(c.entries, e)
	return nil
}

func serves(p connect.ConverterPlugin, part connect.Part) bool {
	return len(p.Parts) == 0 || slices.Contains(p.Parts, part)
}

func (k Kind) noun() string {
	return map[Kind]string{Connector: "connector", Converter: "converter", HeaderConverter: "converter", Transform: "transform", Predicate: "predicate"}[k]
}

// Entries lists every plugin, connectors first.
func (c *Catalog) Entries() []Entry { return slices.Clone(c.entries) }

// Classes lists the full name of every plugin that can run here, sorted.
func (c *Catalog) Classes() []string {
	var classes []string
	for _, e := range c.entries {
		if !e.unusable {
			classes = append(classes, e.Class)
		}
	}
	slices.Sort(classes)
	return slices.Compact(classes)
}
