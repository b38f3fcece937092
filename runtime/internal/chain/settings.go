package chain

import (
	"errors"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

// Declare declares transforms, predicates, and the keys of each alias they list.
func (ch *Chain) Declare(c *connect.Config, plugins *catalog.Catalog) {
	*ch = Chain{}
	transforms := declareAliases(c, "transforms", "Aliases of the transforms to apply to each record, in order.")
	conditions := map[string]*condition{}
	for _, alias := range declareAliases(c, "predicates", "Aliases of the predicates that transforms refer to.") {
		when := &condition{alias: alias}
		c.Under("predicates."+alias+".", func(c *connect.Config) { when.declare(c, plugins) })
		conditions[alias], ch.conditions = when, append(ch.conditions, when)
	}
	for _, alias := range transforms {
		s := &stage{alias: alias}
		c.Under("transforms."+alias+".", func(c *connect.Config) { s.declare(c, plugins, conditions) })
		ch.stages = append(ch.stages, s)
	}
}

// declareAliases returns the usable aliases in a list, so that their settings
// are checked even if the list has a fault.
func declareAliases(c *connect.Config, key, doc string) (aliases []string) {
	var fault error
	text, _ := c.Lookup(key)
	seen := map[string]bool{}
	for _, alias := range connect.SplitList(text) {
		switch {
		case alias == "":
			fault = errors.New("remove the stray comma")
		case seen[alias]:
			fault = errors.New("list each alias once")
		default:
			seen[alias], aliases = true, append(aliases, alias)
		}
	}
	c.List(nil, key, doc).Default("").Validate(func(string) error { return fault })
	return aliases
}

func (when *condition) declare(c *connect.Config, plugins *catalog.Catalog) {
	name, _ := c.Lookup("type")
	class, err := plugins.Predicate(name)
	if declareType(c, "predicate", err) {
		when.class, when.predicate = class.Class, class.New()
		when.predicate.Declare(c)
	}
}

func (s *stage) declare(c *connect.Config, plugins *catalog.Catalog, conditions map[string]*condition) {
	name, _ := c.Lookup("type")
	class, err := plugins.Transform(name)
	if declareType(c, "transform", err) {
		s.class, s.transform = class.Class, class.New()
		s.transform.Declare(c)
	}
	var alias string
	c.String(&alias, "predicate", "The alias of a predicate; the transform applies only to records for which it holds.").
		Parse(func(alias string) error {
			if s.when = conditions[alias]; s.when == nil && alias != "" {
				return errors.New("use an alias that is listed in predicates")
			}
			return nil
		})
	c.Bool(&s.negate, "negate", "Apply the transform where the predicate does not hold.").Default("false")
	c.Check(func() error {
		if t, ok := s.transform.(builtIn); ok { // its settings are parsed by now
			s.routesByContent = t.Traits().Routes && t.Traits().ByContent
		}
		return nil
	})
	c.Check(func() error {
		if s.negate && alias == "" {
			return errors.New("there is no predicate to negate: set the transform's predicate too")
		}
		return nil
	}, "negate")
}

// declareType declares an alias's class, and reports whether it was found.
func declareType(c *connect.Config, kind string, notFound error) bool {
	c.Class(nil, "type", "The class of the "+kind+".").Required().Validate(func(string) error { return notFound })
	c.NoEffect("plugin.version", "there is one version of each "+kind)
	if notFound != nil {
		c.Prefixed("") // its other keys cannot be checked
	}
	return notFound == nil
}
