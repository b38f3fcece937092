package transform

import (
	"errors"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Class is a transform or a predicate by its Java name.
type Class struct {
	Name      string
	Predicate bool
	// Declare declares the class's own keys, unprefixed.
	Declare func(*connect.Config)
}

// Classes lists every transform and predicate, sorted by name.
func Classes() []Class {
	var classes []Class
	for name, build := range transformClasses() {
		classes = append(classes, Class{Name: name, Declare: func(c *connect.Config) { build().declare(c) }})
	}
	for name, build := range predicateClasses() {
		classes = append(classes, Class{Name: name, Predicate: true, Declare: func(c *connect.Config) { build().declare(c) }})
	}
	slices.SortFunc(classes, func(a, b Class) int { return strings.Compare(a.Name, b.Name) })
	return classes
}

type declarer interface{ declare(*connect.Config) }

type transform interface {
	declarer
	apply(*connect.Record) error
}

// errDropped is how a transform says that the record is not to be written.
var errDropped = errors.New("dropped")

type predicate interface {
	declarer
	test(*connect.Record) (bool, error)
}

// rewriter is a transform that comes as $Key and as $Value.
type rewriter interface {
	declarer
	rewrite(*connect.Record, connect.Data) (connect.Data, error)
}

type onKey struct{ rewriter }

func (t onKey) apply(r *connect.Record) error { return rewriteInto(&r.Key, t.rewriter, r) }

type onValue struct{ rewriter }

func (t onValue) apply(r *connect.Record) error { return rewriteInto(&r.Value, t.rewriter, r) }

func rewriteInto(part *connect.Data, t rewriter, r *connect.Record) error {
	d, err := t.rewrite(r, *part)
	if err == nil {
		*part = d
	}
	return err
}

const classPath = "org.apache.kafka.connect.transforms."

func transformClasses() map[string]func() transform {
	classes := map[string]func() transform{
		classPath + "DropHeaders":     func() transform { return &dropHeaders{} },
		classPath + "Filter":          func() transform { return filter{} },
		classPath + "InsertHeader":    func() transform { return &insertHeader{} },
		classPath + "RegexRouter":     func() transform { return &regexRouter{} },
		classPath + "TimestampRouter": func() transform { return &timestampRouter{} },
		classPath + "ValueToKey":      func() transform { return &valueToKey{} },
	}
	for name, build := range map[string]func() rewriter{
		"Cast":               func() rewriter { return &cast{} },
		"ExtractField":       func() rewriter { return &extractField{} },
		"Flatten":            func() rewriter { return &flatten{} },
		"HeaderFrom":         func() rewriter { return &headerFrom{} },
		"HoistField":         func() rewriter { return &hoistField{} },
		"InsertField":        func() rewriter { return &insertField{} },
		"MaskField":          func() rewriter { return &maskField{} },
		"ReplaceField":       func() rewriter { return &replaceField{} },
		"SetSchemaMetadata":  func() rewriter { return &setSchemaMetadata{} },
		"TimestampConverter": func() rewriter { return &timestampConverter{} },
	} {
		classes[classPath+name+"$Key"] = func() transform { return onKey{build()} }
		classes[classPath+name+"$Value"] = func() transform { return onValue{build()} }
	}
	return classes
}

func predicateClasses() map[string]func() predicate {
	return map[string]func() predicate{
		classPath + "predicates.HasHeaderKey":      func() predicate { return &hasHeaderKey{} },
		classPath + "predicates.RecordIsTombstone": func() predicate { return recordIsTombstone{} },
		classPath + "predicates.TopicNameMatches":  func() predicate { return &topicNameMatches{} },
	}
}

// requiredText declares a key that must be given but may be empty.
func requiredText(c *connect.Config, dst *string, name, doc string) *connect.Key {
	key := c.String(dst, name, doc)
	if text, given := c.Lookup(name); text != "" || !given {
		key.Required()
	}
	return key
}

// declareNames declares a list of field or header names; repeats count once.
func declareNames(c *connect.Config, dst *[]string, name, doc string) *connect.Key {
	return c.List(dst, name, doc).Validate(func(text string) error {
		*dst = distinct(*dst)
		return noEmptyItems(text)
	})
}

func noEmptyItems(text string) error {
	if slices.Contains(connect.SplitList(text), "") {
		return errors.New("remove the stray comma")
	}
	return nil
}

func distinct(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}
