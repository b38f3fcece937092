package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// ErrUnknownConnector is wrapped by errors about a connector class that the
// worker lacks. Clients recognise its words, which are Java's.
var ErrUnknownConnector = errors.New("Failed to find any class that implements Connector") //nolint:staticcheck // see above

// isAlias reports whether name is a short name of a class: its last dotted part,
// with or without the suffix of its kind.
func isAlias(name, class string, kind Kind) bool {
	suffix, ok := strings.CutPrefix(java.SimpleName(class), name)
	if !ok || name == "" {
		return false
	}
	switch kind {
	case Connector:
		return suffix == "" || suffix == "Connector"
	case Converter, HeaderConverter:
		return suffix == "" || suffix == "Converter" || suffix == "HeaderConverter"
	}
	return suffix == ""
}

// Find returns the plugin of that kind with that full name, or with that alias
// if only one has it. A built-in plugin keeps its alias, so that adding a plugin
// changes no stored config.
func (c *Catalog) Find(kind Kind, name string) (Entry, bool) {
	name = strings.TrimSpace(name)
	var aliased []Entry
	for _, e := range c.entries {
		if e.Kind == kind && e.Class == name {
			return e, true
		}
		if e.Kind == kind && isAlias(name, e.Class, kind) {
			aliased = append(aliased, e)
		}
	}
	if slices.ContainsFunc(aliased, func(e Entry) bool { return !e.provided }) {
		aliased = slices.DeleteFunc(aliased, func(e Entry) bool { return e.provided })
	}
	for _, e := range aliased {
		if e.builtIn || len(aliased) == 1 {
			return e, true
		}
	}
	return Entry{}, false
}

// FindAny is Find for a plugin of any kind.
func (c *Catalog) FindAny(name string) (Entry, bool) {
	for _, kind := range []Kind{Connector, Converter, HeaderConverter, Transform, Predicate} {
		if e, ok := c.Find(kind, name); ok {
			return e, true
		}
	}
	return Entry{}, false
}

func (c *Catalog) classesOf(kind Kind) (classes []string) {
	for _, e := range c.entries {
		if e.Kind == kind {
			classes = append(classes, e.Class)
		}
	}
	return classes
}

// Connector finds a connector class.
func (c *Catalog) Connector(name string) (connect.Plugin, error) {
	if e, ok := c.Find(Connector, name); ok {
		return e.plugin.(connect.Plugin), nil
	}
	return connect.Plugin{}, fmt.Errorf("%w and which name matches %.200s, available connectors are: %s. "+
		"A Java plugin must be in the plugin.path of the worker's file",
		ErrUnknownConnector, strings.TrimSpace(name), strings.Join(c.classesOf(Connector), ", "))
}

// Converter finds a converter class that serves a part of a record.
func (c *Catalog) Converter(part connect.Part, name string) (connect.ConverterPlugin, error) {
	kind := converterKind(part)
	e, ok := c.Find(kind, name)
	if !ok {
		return connect.ConverterPlugin{}, fmt.Errorf("there is no such %s converter: add its plugin to plugin.path, or use one of %s",
			part, strings.Join(c.classesOf(kind), ", "))
	}
	p := e.plugin.(connect.ConverterPlugin)
	if !serves(p, part) {
		return connect.ConverterPlugin{}, fmt.Errorf("%s cannot convert a %s: use another converter", p.Class, part)
	}
	return p, nil
}

func converterKind(part connect.Part) Kind {
	if part == connect.PartHeader {
		return HeaderConverter
	}
	return Converter
}

// Transform finds a transform class.
func (c *Catalog) Transform(name string) (connect.TransformPlugin, error) {
	if e, ok := c.Find(Transform, name); ok {
		return e.plugin.(connect.TransformPlugin), nil
	}
	return connect.TransformPlugin{}, c.unknown(Transform, name)
}

// Predicate finds a predicate class.
func (c *Catalog) Predicate(name string) (connect.PredicatePlugin, error) {
	if e, ok := c.Find(Predicate, name); ok {
		return e.plugin.(connect.PredicatePlugin), nil
	}
	return connect.PredicatePlugin{}, c.unknown(Predicate, name)
}

func (c *Catalog) unknown(kind Kind, name string) error {
	if _, ok := c.Find(kind, name+"$Value"); ok {
		return fmt.Errorf("say which part of the record it works on: use %s$Key or %[1]s$Value", name)
	}
	var known []string
	for _, class := range c.classesOf(kind) {
		if isAlias(name, class, kind) {
			return fmt.Errorf("several %ss have that short name: use a full one, such as %s", kind.noun(), class)
		}
		base, _, _ := strings.Cut(java.SimpleName(class), "$")
		known = append(known, base)
	}
	slices.Sort(known)
	return fmt.Errorf("this worker has no such %s: add its plugin to plugin.path, or use one of %s",
		kind.noun(), strings.Join(slices.Compact(known), ", "))
}
