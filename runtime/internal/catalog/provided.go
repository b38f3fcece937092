package catalog

import (
	"slices"

	"github.com/penstock-connect/penstock/connect"
)

// AddProvided adds a provider's plugins, less the classes that c has. It must come
// before c is shared.
func (c *Catalog) AddProvided(found connect.Provided) error {
	var provided Catalog
	err := provided.register(Plugins{found.Connectors, found.Converters, found.Transforms, found.Predicates})
	own := c.Classes()
	for _, e := range provided.entries {
		if !slices.Contains(own, e.Class) {
			e.provided, e.unusable = true, found.Unusable
			c.entries = append(c.entries, e)
		}
	}
	c.sort()
	return err
}

// Provided returns the connectors that came from a provider.
func (c *Catalog) Provided() (connectors []connect.Plugin) {
	for _, e := range c.entries {
		if p, ok := e.plugin.(connect.Plugin); ok && e.provided {
			connectors = append(connectors, p)
		}
	}
	return connectors
}

// UsesProvided reports whether a config names a plugin that came from a provider.
func (c *Catalog) UsesProvided(config map[string]string) bool {
	isProvided := func(e Entry) bool { return e.provided }
	return slices.ContainsFunc(c.entries, isProvided) && slices.ContainsFunc(References(config), func(r Reference) bool {
		e, _ := c.Find(r.Kind, r.Name)
		return e.provided
	})
}

// HasOwn reports whether a name stands for a plugin that did not come from a provider.
func (c *Catalog) HasOwn(name string) bool {
	e, found := c.FindAny(name)
	return found && !e.provided
}
