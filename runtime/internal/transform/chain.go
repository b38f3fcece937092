// Package transform holds Apache Kafka's single message transforms and
// predicates, and the chain that a connector's settings make of them.
package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// Chain is a connector's transforms, in order. Each task has its own; it is
// not safe for concurrent use.
type Chain struct {
	stages []*stage
}

type stage struct {
	alias, class string
	transform
	when   *condition // nil: always
	negate bool
}

type condition struct {
	alias, class string
	predicate
}

// StageError is the failure of one transform or predicate on one record.
type StageError struct {
	Alias, Class string
	Err          error
}

func (e *StageError) Error() string {
	return fmt.Sprintf("%s (%s): %v", e.Alias, java.SimpleName(e.Class), e.Err)
}

func (e *StageError) Unwrap() error { return e.Err }

// Empty reports whether there is no transform.
func (ch *Chain) Empty() bool { return len(ch.stages) == 0 }

// MayRoute reports whether a transform may change a record's topic.
func (ch *Chain) MayRoute() bool {
	return slices.ContainsFunc(ch.stages, func(s *stage) bool {
		t, ok := s.transform.(builtIn)
		return !ok || t.Traits().Routes
	})
}

// Apply transforms r and reports whether it is to be written. It changes *r
// but nothing that r pointed to, so a shallow copy keeps the original. An
// error is a [*StageError].
func (ch *Chain) Apply(r *connect.Record) (keep bool, err error) {
	for _, s := range ch.stages {
		if s.when != nil {
			holds, err := s.when.test(r)
			if err != nil {
				return false, &StageError{s.when.alias, s.when.class, err}
			}
			if holds == s.negate {
				continue
			}
		}
		switch err := s.apply(r); {
		case errors.Is(err, errDropped):
			return false, nil
		case err != nil:
			return false, &StageError{s.alias, s.class, err}
		}
	}
	return true, nil
}

// Declare declares transforms, predicates, and the keys of each alias they list.
func (ch *Chain) Declare(c *connect.Config) {
	transforms := declareAliases(c, "transforms", "Aliases of the transforms to apply to each record, in order.")
	conditions := map[string]*condition{}
	for _, alias := range declareAliases(c, "predicates", "Aliases of the predicates that transforms refer to.") {
		c.Under("predicates."+alias+".", func(c *connect.Config) {
			when := &condition{alias: alias}
			when.class, when.predicate = declareClass(c, "predicate", predicateClasses())
			conditions[alias] = when
		})
	}
	ch.stages = nil
	for _, alias := range transforms {
		s := &stage{alias: alias}
		c.Under("transforms."+alias+".", func(c *connect.Config) { s.declareStage(c, conditions) })
		ch.stages = append(ch.stages, s)
	}
}

func declareAliases(c *connect.Config, key, doc string) []string {
	c.List(new([]string), key, doc).Default("").Validate(func(text string) error {
		if aliases := connect.SplitList(text); len(distinct(aliases)) < len(aliases) {
			return errors.New("list each alias once")
		}
		return noEmptyItems(text)
	})
	text, _ := c.Lookup(key)
	return slices.DeleteFunc(distinct(connect.SplitList(text)), func(alias string) bool { return alias == "" })
}

func (s *stage) declareStage(c *connect.Config, conditions map[string]*condition) {
	s.class, s.transform = declareClass(c, "transform", transformClasses())
	var alias string
	c.String(&alias, "predicate", "The alias of a predicate; the transform applies only to records for which it holds.").
		Validate(func(alias string) error {
			if s.when = conditions[alias]; s.when == nil && alias != "" {
				return errors.New("use an alias that is listed in predicates")
			}
			return nil
		})
	c.Bool(&s.negate, "negate", "Apply the transform where the predicate does not hold.").Default("false")
	c.Check(func() error {
		if s.negate && alias == "" {
			return errors.New("there is no predicate to negate: set the transform's predicate too")
		}
		return nil
	}, "negate")
}

// declareClass declares an alias's type, and the keys of the class it names.
func declareClass[T declarer](c *connect.Config, kind string, classes map[string]func() T) (name string, plugin T) {
	given, _ := c.Lookup("type")
	name, err := findClass(given, kind, classes)
	c.Class(new(string), "type", "The class of the "+kind+".").Required().Validate(func(string) error { return err })
	c.NoEffect("plugin.version", "there is one version of each "+kind)
	if err != nil {
		c.Prefixed("") // Its other keys cannot be judged.
		return given, plugin
	}
	plugin = classes[name]()
	plugin.declare(c)
	return name, plugin
}

func findClass[T any](given, kind string, classes map[string]func() T) (string, error) {
	var known []string
	for name := range classes {
		short := java.SimpleName(name)
		if given == name || given == short {
			return name, nil
		}
		if given+"$Value" == name || given+"$Value" == short {
			return "", fmt.Errorf("say which part of the record it works on: use %s$Key or %[1]s$Value", given)
		}
		base, _, _ := strings.Cut(short, "$")
		known = append(known, base)
	}
	slices.Sort(known)
	return "", fmt.Errorf("only Apache Kafka's own %ss are built in, and Java plugins cannot be loaded: use one of %s",
		kind, strings.Join(slices.Compact(known), ", "))
}
