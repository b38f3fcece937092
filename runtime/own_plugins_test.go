package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/counter"
)

// stamp is a converter, a transform and a predicate. Nothing in the name of its
// secret shows that it is one.
type stamp struct{ pin, mood string }

func (s *stamp) Declare(c *connect.Config) {
	c.Password(&s.pin, "pin", "A secret.")
	c.String(&s.mood, "mood", "How to behave.")
	c.Check(func() error {
		switch s.mood {
		case "panic":
			panic("lost " + s.pin)
		case "refuse":
			return errors.New("cannot use " + s.pin)
		}
		return nil
	}, "mood")
}

func (s *stamp) act() error {
	switch s.mood {
	case "panic later":
		panic("lost " + s.pin)
	case "fail later":
		return errors.New("cannot use " + s.pin)
	}
	return nil
}

func (s *stamp) Encode(_ context.Context, c *connect.Conversion, _ connect.Data) ([]byte, error) {
	return fmt.Appendf(nil, "%s/%s/%s", c.Topic, c.Part, c.Header), s.act()
}

func (s *stamp) Apply(_ context.Context, r *connect.Record) (bool, error) {
	r.Topic, r.Headers = r.Topic+"-stamped", []connect.Header{{Name: "h"}}
	return true, s.act()
}

func (s *stamp) Test(context.Context, *connect.Record) (bool, error) { return true, s.act() }

func withStamps() runtime.Options {
	return runtime.Options{
		Plugins:    []connect.Plugin{counter.Plugin()},
		Converters: []connect.ConverterPlugin{{Class: "test.StampConverter", Version: "7", New: func() connect.Converter { return new(stamp) }}},
		Transforms: []connect.TransformPlugin{{Class: "test.Stamp", New: func() connect.Transform { return new(stamp) }}},
		Predicates: []connect.PredicatePlugin{{Class: "test.Stamped", New: func() connect.Predicate { return new(stamp) }}},
	}
}

var stampPrefixes = []string{"key.converter.", "value.converter.", "header.converter.", "transforms.t.", "predicates.p."}

// stamping returns a config that uses a stamp in every place.
func stamping(more ...string) map[string]string {
	return counting("t", append([]string{
		"key.converter", "Stamp", "value.converter", "test.StampConverter", "header.converter", "StampConverter",
		"transforms", "t", "transforms.t.type", "Stamp", "transforms.t.predicate", "p", "predicates", "p", "predicates.p.type", "Stamped",
	}, more...)...)
}

func TestOwnPluginsAreListed(t *testing.T) {
	w := must(runtime.New(must(runtime.LoadSettings(map[string]string{})), withStamps()))
	wantText(t, fmt.Sprint(w.Plugins(false)), "{test.StampConverter converter 7}", "{test.StampConverter header_converter 7}",
		"{test.Stamp transformation dev}", "{test.Stamped predicate dev}", "JsonConverter converter dev}")
	for _, class := range []string{"test.StampConverter", "test.Stamp", "Stamped"} {
		if got := must(w.PluginConfig(class)); len(got) != 2 || got[0].Type != "PASSWORD" {
			t.Errorf("%s has the settings %v", class, got)
		}
	}
}

func TestOwnPluginsFaultsAreReportedWithoutTheirSecrets(t *testing.T) {
	w := must(runtime.New(must(runtime.LoadSettings(map[string]string{})), withStamps()))
	for _, prefix := range stampPrefixes {
		for mood, want := range map[string]string{"": "", "refuse": "cannot use [hidden]", "panic": "lost [hidden]"} {
			config := stamping("name", "c", prefix+"pin", "swordfish", prefix+"mood", mood)
			if got := w.Mask(config)[prefix+"pin"]; got != "[hidden]" {
				t.Errorf("%s %s: the secret is shown as %q", prefix, mood, got)
			}
			var faults []string
			for _, entry := range must(w.Validate(config["connector.class"], config)).Configs {
				for _, fault := range entry.Value.Errors {
					if faults = append(faults, fault); !strings.HasPrefix(entry.Value.Name+".", prefix) {
						t.Errorf("%s %s: the fault is put on %s", prefix, mood, entry.Value.Name)
					}
				}
			}
			if (faults == nil) != (want == "") || !strings.Contains(fmt.Sprint(faults), want) {
				t.Errorf("%s %s: got %q, want %q", prefix, mood, faults, want)
			}
		}
	}
	if got := w.Mask(counting("t", "transforms.unlisted.type", "Stamp", "transforms.unlisted.pin", "1")); got["transforms.unlisted.pin"] != "[hidden]" {
		t.Errorf("got %v", got)
	}
}

func TestOwnConverterAsTheWorkersDefault(t *testing.T) {
	values := map[string]string{"value.converter": "Stamp", "value.converter.pin": "swordfish", "value.converter.pni": "1", "key.converter": "Thrift"}
	warnings := must(runtime.New(must(runtime.LoadSettings(maps.Clone(values))), withStamps())).Warnings()
	if wantText(t, fmt.Sprint(warnings), "value.converter.pni", "key.converter=Thrift is not available"); len(warnings) != 2 {
		t.Errorf("got %q", warnings)
	}
	for mood, want := range map[string]string{"refuse": "cannot use [hidden]", "panic": "value.converter=Stamp panicked"} {
		values["value.converter.mood"] = mood
		_, err := runtime.New(must(runtime.LoadSettings(maps.Clone(values))), withStamps())
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "swordfish") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOwnPluginsInATask(t *testing.T) {
	b := newBench(t)
	w := b.awaitReady(b.launchWith(nil, withStamps()))
	for _, prefix := range stampPrefixes {
		w.create(prefix+"panics", stamping(prefix+"pin", "swordfish", prefix+"mood", "panic later", "errors.tolerance", "all"))
		w.create(prefix+"fails", stamping(prefix+"pin", "swordfish", prefix+"mood", "fail later"))
	}
	for _, prefix := range stampPrefixes {
		wantText(t, w.waitStates(prefix+"panics", "RUNNING FAILED").Tasks[0].Trace, "lost [hidden]")
		wantText(t, w.waitStates(prefix+"fails", "RUNNING FAILED").Tasks[0].Trace, "cannot use [hidden]")
	}
	if strings.Contains(w.log.String(), "swordfish") {
		t.Error("the log has the secret")
	}

	w.create("sound", stamping())
	b.waitCount("t-stamped", 10)
	reader := must(kgo.NewClient(kgo.SeedBrokers(b.kafka.Addr()), kgo.ConsumeTopics("t-stamped")))
	defer reader.Close()
	r := reader.PollRecords(t.Context(), 1).Records()[0]
	got := []string{string(r.Key), string(r.Value), string(r.Headers[0].Value)}
	if want := []string{"t-stamped/key/", "t-stamped/value/", "t-stamped/header/h"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
