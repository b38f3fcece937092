package main

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/connect"
	javaplugins "github.com/penstock-connect/penstock/connectors/java"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/runtime/convert/registry"
)

var update = flag.Bool("update", false, "rewrite the reference pages")

func TestReferencePages(t *testing.T) {
	settings, err := runtime.LoadSettingsWith(new(javaplugins.Provider), map[string]string{})
	check(t, err)
	blank := connect.Plugin{Class: "Blank", New: func() connect.Source { return blankSource{} }}
	sink := connect.Plugin{Class: "BlankSink", NewSink: func() connect.Sink { return blankSink{} }}
	worker, err := runtime.New(settings, runtime.Options{Plugins: append(service.BuiltInConnectors(), blank, sink)})
	check(t, err)
	for path, text := range map[string]string{
		"../../docs/settings.md": settingsPage(t, settings, worker),
		"../../docs/metrics.md":  metricsPage(worker),
	} {
		if *update {
			check(t, os.WriteFile(path, []byte(text), 0o644))
		}
		if stored, err := os.ReadFile(path); err != nil || string(stored) != text {
			t.Errorf("%s does not match the declarations: run make docs", path)
		}
	}
}

// blankSource has no settings of its own, so its are those that all connectors have.
type blankSource struct{ connect.Source }

func (blankSource) Declare(*connect.Config) {}

type blankSink struct{ connect.Sink }

func (blankSink) Declare(*connect.Config) {}

type definitions = []connect.Definition

func declaredBy(declare func(*connect.Config)) definitions {
	return connect.Parse(declare, nil, nil).Definitions
}

// declaredUnder returns the keys under prefix that a connector with this config has.
func declaredUnder(t *testing.T, worker *runtime.Worker, prefix string, config map[string]string) (found definitions) {
	config["connector.class"] = cmp.Or(config["connector.class"], "Blank")
	validation, err := worker.Validate(config["connector.class"], config)
	check(t, err)
	for _, c := range validation.Configs {
		name, isUnder := strings.CutPrefix(c.Definition.Name, prefix)
		d := connect.Definition{
			Name: name, Type: c.Definition.Type, Doc: c.Definition.Documentation, Choices: c.Value.RecommendedValues,
			IsRequired: c.Definition.Required, IsInert: c.Definition.Importance == "LOW", HasDefault: c.Definition.DefaultValue != nil,
		}
		if d.HasDefault {
			d.DefaultValue = *c.Definition.DefaultValue
		}
		if isUnder {
			found = append(found, d)
		}
	}
	return found
}

func without(all, some definitions) definitions {
	return slices.DeleteFunc(slices.Clone(all), func(d connect.Definition) bool {
		return slices.ContainsFunc(some, func(other connect.Definition) bool { return other.Name == d.Name })
	})
}

func settingsPage(t *testing.T, settings *runtime.Settings, worker *runtime.Worker) string {
	client := declaredBy(new(kafka.Settings).Declare)
	p := &page{client: client}
	p.line("# Settings\n\n%s", generated)
	p.line("\n[Worker](#worker) · [REST](#rest) · [Kafka client](#kafka-client) · [Producer](#producer) · [Consumer](#consumer) · [Every connector](#every-connector) · [Every sink](#every-sink) · " +
		"[Connectors](#connectors) · [Converters](#converters) · [Transforms and predicates](#transforms-and-predicates)")
	p.line("\nA key with no effect is accepted with a warning that says why. A refused key is an error, since ignoring it would be unsafe.")

	p.line("\n## Worker\n\nThese go in the worker's file, or in the environment: `CONNECT_GROUP_ID` sets `group.id`.")
	p.settings(without(settings.Definitions(), client))
	p.line("\n## REST\n\nThese are worker settings too. See [REST API](rest-api.md).")
	p.settingsBesideClient(declaredBy(new(rest.Settings).Declare))
	p.line("\n## Kafka client\n\nBare in the worker's file, these are for its own topics and group. For connectors' clients they go " +
		"under `producer.` and `admin.` there, or under `producer.override.` and `admin.override.` in a connector's config.")
	p.settings(without(settings.Definitions(), without(settings.Definitions(), client)))
	p.line("\n## Producer\n\nThese go under `producer.` or `producer.override.`, beside the client's keys.")
	p.settings(without(declaredBy(new(producer.Settings).Declare), client))

	p.line("\n## Consumer\n\nThese are for [sinks](sinks.md). They go under `consumer.` or `consumer.override.`, beside the client's keys.")
	p.settings(without(declaredBy(new(consumer.Settings).Declare), client))

	p.line("\n## Every connector\n\nThe keys of `topic.creation.default.` are required only once a `topic.creation.` key is set.")
	p.settings(declaredUnder(t, worker, "", map[string]string{"topic.creation.groups": "<group>"}))
	p.line("\n## Every sink\n\nA sink has the keys above, but for those about decoders, topic creation, transactions and the offsets topic.")
	p.settings(without(declaredUnder(t, worker, "", map[string]string{"connector.class": "BlankSink"}), declaredUnder(t, worker, "", map[string]string{})))
	p.connectors()
	p.recordPlugins(t, worker)
	return p.String()
}

func declaredByConnector(plugin connect.Plugin) definitions {
	if plugin.NewSink != nil {
		return declaredBy(plugin.NewSink().Declare)
	}
	return declaredBy(plugin.New().Declare)
}

func (p *page) connectors() {
	p.line("\n## Connectors\n\nSee [Pub/Sub source](pubsub-source.md), [Pub/Sub sink](pubsub-sink.md) and [the Kafka source](kafka-source.md).")
	var earlier []connect.Plugin
	for _, plugin := range service.BuiltInConnectors() {
		p.line("\n### %s\n\n`connector.class=%s`", java.SimpleName(plugin.Class), plugin.Class)
		own := declaredByConnector(plugin)
		for _, other := range earlier {
			others, shared := declaredByConnector(other), []string{}
			own = slices.DeleteFunc(own, func(d connect.Definition) bool {
				_, isClients := p.clientPrefix(d)
				same := !isClients && slices.ContainsFunc(others, func(o connect.Definition) bool { return reflect.DeepEqual(o, d) })
				if same {
					shared = append(shared, d.Name)
				}
				return same
			})
			p.list("As in "+java.SimpleName(other.Class), shared)
		}
		p.settingsBesideClient(own)
		earlier = append(earlier, plugin)
	}
}

func (p *page) recordPlugins(t *testing.T, worker *runtime.Worker) {
	section := func(kind, prefix string, configFor func(class string) map[string]string, shown definitions) {
		var plain []string
		for _, plugin := range worker.Plugins(false) {
			if plugin.Type != kind || strings.HasSuffix(plugin.Class, "$Value") {
				continue
			}
			name := strings.Replace(java.SimpleName(plugin.Class), "$Key", "$Key and $Value", 1)
			if own := without(declaredUnder(t, worker, prefix, configFor(plugin.Class)), shown); len(own) == 0 {
				plain = append(plain, name)
			} else {
				p.line("\n### %s", strings.ReplaceAll(name, "$", `\$`))
				p.settings(own)
			}
		}
		p.list("With no keys of their own", plain)
	}
	p.line("\n## Converters\n\nThese go under `key.converter.`, `value.converter.` or `header.converter.`. See [records](records.md).")
	section("header_converter", "header.converter.", func(class string) map[string]string { return map[string]string{"header.converter": class} },
		declaredUnder(t, worker, "header.converter.", map[string]string{}))
	p.registryConverters()

	p.line("\n## Transforms and predicates\n\nThese go under `transforms.<alias>.` or `predicates.<alias>.`.")
	for _, kind := range []struct{ name, key string }{{"transformation", "transforms"}, {"predicate", "predicates"}} {
		prefix := kind.key + ".x."
		shared := declaredUnder(t, worker, prefix, map[string]string{kind.key: "x"})
		p.line("\n### All %s", kind.key)
		p.settings(shared)
		section(kind.name, prefix, func(class string) map[string]string { return map[string]string{kind.key: "x", prefix + "type": class} }, shared)
	}
}

func (p *page) registryConverters() {
	classes := registry.Converters()
	shared := declaredBy(classes[0].New().Declare)
	for _, class := range classes {
		own := declaredBy(class.New().Declare)
		shared = slices.DeleteFunc(shared, func(d connect.Definition) bool {
			return !slices.ContainsFunc(own, func(o connect.Definition) bool { return reflect.DeepEqual(o, d) })
		})
	}
	p.line("\n### All schema registry converters\n\nThese are for keys and values only. See [schema registry converters](schema-registry.md).")
	p.settingsBesideClient(slices.Clone(shared))
	for _, class := range classes {
		p.line("\n### %s", java.SimpleName(class.Class))
		p.settings(without(declaredBy(class.New().Declare), shared))
	}
}

func metricsPage(worker *runtime.Worker) string {
	p := new(page)
	p.line("# Metrics\n\n%s [Monitoring](monitoring.md) says how to use them. The usual `go_` and `process_` metrics are served too.", generated)
	var owners []string
	byOwner := map[string][]runtime.MetricDefinition{}
	for _, m := range worker.MetricDefinitions() {
		var classes []string
		for _, class := range m.Classes {
			classes = append(classes, java.SimpleName(class))
		}
		if i := slices.Index(classes, "BlankSink"); i >= 0 {
			classes = append(slices.DeleteFunc(classes, func(class string) bool { return strings.Contains(class, "Sink") }), "Every sink")
		}
		owner := cmp.Or(strings.Join(classes, ", "), "Worker and tasks")
		if byOwner[owner] == nil {
			owners = append(owners, owner)
		}
		byOwner[owner] = append(byOwner[owner], m)
	}
	for _, owner := range owners {
		p.line("\n## %s\n\n| Metric | Kind | Labels | Meaning |\n|---|---|---|---|", owner)
		for _, m := range byOwner[owner] {
			p.line("| `%s` | %s | %s | %s |", m.Name, m.Kind, strings.Join(m.Labels, ", "), prose(m.Help))
		}
	}
	return p.String()
}

const generated = "`make docs` writes this page from the declarations in the code."

// page is a Markdown page being written.
type page struct {
	strings.Builder
	client definitions
}

func (p *page) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *page) list(title string, names []string) {
	if len(names) > 0 {
		p.line("\n**%s:** %s.", title, codes(names))
	}
}

// clientPrefix reports whether d is one of the Kafka client's keys, and under what.
func (p *page) clientPrefix(d connect.Definition) (string, bool) {
	for _, c := range p.client {
		if prefix, ok := strings.CutSuffix(d.Name, c.Name); ok && prefix != "" && c.Doc == d.Doc && !d.IsRequired {
			return prefix, true
		}
	}
	return "", false
}

// settingsBesideClient is settings, with a pointer in place of the Kafka client's keys.
func (p *page) settingsBesideClient(all definitions) {
	names := map[string][]string{}
	p.settings(slices.DeleteFunc(all, func(d connect.Definition) bool {
		prefix, isClients := p.clientPrefix(d)
		if isClients {
			names[prefix] = append(names[prefix], strings.TrimPrefix(d.Name, prefix))
		}
		return isClients
	}))
	for _, prefix := range slices.Sorted(maps.Keys(names)) {
		which := "keys"
		if !slices.Contains(names[prefix], "security.protocol") {
			which = "`ssl.` keys"
		}
		p.line("\nThe [Kafka client](#kafka-client)'s %s go under `%s`.", which, prefix)
	}
}

func (p *page) settings(all definitions) {
	var rows, ignored, refused []string
	for _, d := range all {
		switch {
		case d.IsInert && strings.HasPrefix(d.Doc, "Refused"):
			refused = append(refused, d.Name)
		case d.IsInert || strings.HasPrefix(d.Doc, "Has no effect"):
			ignored = append(ignored, d.Name)
		default:
			rows = append(rows, row(d))
		}
	}
	if len(rows) > 0 {
		p.line("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n%s", strings.Join(rows, "\n"))
	}
	p.list("No effect", ignored)
	p.list("Refused", refused)
}

func row(d connect.Definition) string {
	byDefault, meaning := "", prose(d.Doc)
	if d.IsRequired {
		byDefault = "required"
	} else if d.DefaultValue != "" {
		byDefault = codes([]string{d.DefaultValue})
	}
	if len(d.Choices) > 0 {
		meaning += " One of " + codes(d.Choices) + "."
	}
	if len(d.Aliases) > 0 {
		meaning += " Also spelled " + codes(d.Aliases) + "."
	}
	return fmt.Sprintf("| `%s` | %s | %s | %s |", d.Name, strings.ToLower(d.Type), byDefault, meaning)
}

func codes(texts []string) string {
	return strings.NewReplacer("|", `\|`, "``", `""`).Replace("`" + strings.Join(texts, "`, `") + "`")
}

func prose(text string) string {
	return strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "$", `\$`, "__", `\_\_`, "\n", " ").Replace(text)
}
