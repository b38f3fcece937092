// Package spec turns a connector's config into what is needed to run it. It
// declares the settings that all connectors share, finds classes, and
// validates without touching the network.
package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/convert"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
	"github.com/penstock-connect/penstock/runtime/internal/transform"
)

// errUnknownClass is wrapped by errors about a connector class that the worker
// lacks. Clients recognise its words, which are Java's.
var errUnknownClass = errors.New("Failed to find any class that implements Connector") //nolint:staticcheck // see above

// Catalog knows a worker's plugins and settings. It is safe for concurrent use.
type Catalog struct {
	plugins        []connect.Plugin
	worker         *Worker
	values         map[string]string
	providers      *provider.Set
	internalTopics []string
}

// NewCatalog makes a catalog. values are the worker's resolved settings, with
// bootstrap.servers filled in.
func NewCatalog(plugins []connect.Plugin, w *Worker, values map[string]string, providers *provider.Set,
	internalTopics []string,
) (*Catalog, error) {
	c := &Catalog{worker: w, values: values, providers: providers, internalTopics: internalTopics}
	for _, p := range plugins {
		if p.Class == "" || p.New == nil {
			return nil, fmt.Errorf("connector plugin %q needs both Class and New", p.Class)
		}
		if slices.ContainsFunc(c.plugins, func(other connect.Plugin) bool { return other.Class == p.Class }) {
			return nil, fmt.Errorf("two connector plugins have the class %s", p.Class)
		}
		p.TaskClass = cmp.Or(p.TaskClass, p.Class)
		c.plugins = append(c.plugins, p)
	}
	slices.SortFunc(c.plugins, func(a, b connect.Plugin) int { return strings.Compare(a.Class, b.Class) })
	return c, nil
}

// Find returns the connector with that class name, or with that alias if only
// one has it.
func (c *Catalog) Find(class string) (connect.Plugin, error) {
	class = strings.TrimSpace(class)
	var aliased []connect.Plugin
	var available []string
	for _, p := range c.plugins {
		if p.Class == class {
			return p, nil
		}
		if simple := java.SimpleName(p.Class); class != "" && (class == simple || class+"Connector" == simple) {
			aliased = append(aliased, p)
		}
		available = append(available, p.Class)
	}
	if len(aliased) == 1 {
		return aliased[0], nil
	}
	return connect.Plugin{}, fmt.Errorf("%w and which name matches %.200s, available connectors are: %s",
		errUnknownClass, class, strings.Join(available, ", "))
}

// PluginInfo describes a plugin of any kind.
type PluginInfo struct {
	// Type is source, converter, header_converter, transformation or predicate.
	// Version is empty unless a connector has one of its own.
	Class, Type, Version string
}

// Plugins lists the connectors, and unless connectorsOnly the other plugins too.
func (c *Catalog) Plugins(connectorsOnly bool) []PluginInfo {
	var all []PluginInfo
	for _, p := range c.plugins {
		all = append(all, PluginInfo{Class: p.Class, Type: "source", Version: p.Version})
	}
	if connectorsOnly {
		return all
	}
	for _, class := range transform.Classes() {
		kind := "transformation"
		if class.Predicate {
			kind = "predicate"
		}
		all = append(all, PluginInfo{Class: class.Name, Type: kind})
	}
	for _, class := range convert.Classes() {
		if class.Record {
			all = append(all, PluginInfo{Class: class.Name, Type: "converter"})
		}
		if class.Header {
			all = append(all, PluginInfo{Class: class.Name, Type: "header_converter"})
		}
	}
	return all
}

// Definitions returns the settings of a plugin of any kind. A connector's own
// come first, then those that all connectors share.
func (c *Catalog) Definitions(plugin string) ([]connect.Definition, bool) {
	if p, err := c.Find(plugin); err == nil {
		_, report := c.Load(map[string]string{classKey: p.Class})
		return report.Definitions, true
	}
	if class, ok := convert.Find(plugin); ok {
		return connect.Parse(class.New().Declare, nil, nil).Definitions, true
	}
	for _, class := range transform.Classes() {
		if class.Name == plugin || java.SimpleName(class.Name) == plugin {
			return connect.Parse(class.Declare, nil, nil).Definitions, true
		}
	}
	return nil, false
}
