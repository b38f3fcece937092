// Package transform has Apache Kafka's single message transforms and predicates,
// under their Java class names and with their settings and results, and a few of
// Penstock's own. Every worker has them.
//
// A transform of your own can also build on one.
package transform

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

const (
	classPath    = "org.apache.kafka.connect.transforms."
	ownClassPath = "io.penstock.transforms."
)

// Transforms lists the built-in transforms, sorted by class.
func Transforms() []connect.TransformPlugin {
	plugins := []connect.TransformPlugin{
		{Class: classPath + "DropHeaders", New: func() connect.Transform { return &dropHeaders{} }},
		{Class: classPath + "Filter", New: func() connect.Transform { return filter{} }},
		{Class: classPath + "InsertHeader", New: func() connect.Transform { return &insertHeader{} }},
		{Class: classPath + "RegexRouter", New: func() connect.Transform { return &regexRouter{} }},
		{Class: classPath + "TimestampRouter", New: func() connect.Transform { return &timestampRouter{} }},
		{Class: parseJSONClass + "$Key", New: func() connect.Transform { return &keyOrValue{model.Key, &parseJSON{}} }},
		{Class: parseJSONClass + "$Value", New: func() connect.Transform { return &keyOrValue{model.Value, &parseJSON{}} }},
		{Class: ownClassPath + "TemplateRouter", New: func() connect.Transform { return &templateRouter{} }},
		{Class: classPath + "ValueToKey", New: func() connect.Transform { return &valueToKey{} }},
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
		plugins = append(plugins,
			connect.TransformPlugin{Class: classPath + name + "$Key", New: func() connect.Transform { return &keyOrValue{model.Key, build()} }},
			connect.TransformPlugin{Class: classPath + name + "$Value", New: func() connect.Transform { return &keyOrValue{model.Value, build()} }})
	}
	slices.SortFunc(plugins, func(a, b connect.TransformPlugin) int { return strings.Compare(a.Class, b.Class) })
	return plugins
}

// Predicates lists the built-in predicates, sorted by class.
func Predicates() []connect.PredicatePlugin {
	matches := func(name string, side model.Side) connect.PredicatePlugin {
		return connect.PredicatePlugin{Class: ownClassPath + "predicates." + name, New: func() connect.Predicate { return &valueMatches{from: selector{side: side}} }}
	}
	return []connect.PredicatePlugin{
		matches("FieldValueMatches$Key", model.Key),
		matches("FieldValueMatches$Value", model.Value),
		matches("HeaderValueMatches", model.Neither),
		{Class: classPath + "predicates.HasHeaderKey", New: func() connect.Predicate { return &hasHeaderKey{} }},
		{Class: classPath + "predicates.RecordIsTombstone", New: func() connect.Predicate { return recordIsTombstone{} }},
		{Class: classPath + "predicates.TopicNameMatches", New: func() connect.Predicate { return &topicNameMatches{} }},
	}
}

// rewriter is the work of a transform that comes as $Key and as $Value.
type rewriter interface {
	Declare(*connect.Config)
	rewrite(*connect.Record, connect.Data) (connect.Data, error)
}

// keyOrValue applies a rewriter to one side of each record.
type keyOrValue struct {
	side     model.Side
	rewriter rewriter
}

func (t *keyOrValue) Declare(c *connect.Config) { t.rewriter.Declare(c) }

func (t *keyOrValue) Apply(_ context.Context, r *connect.Record) (bool, error) {
	data := &r.Value
	if t.side == model.Key {
		data = &r.Key
	}
	d, err := t.rewriter.rewrite(r, *data)
	if err == nil {
		*data = d
	}
	return true, err
}
