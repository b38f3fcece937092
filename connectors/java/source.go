package java

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/discover"
)

// source is a Java SourceConnector.
type source struct {
	connector
	opening *sourceTask
}

// CheckExactlyOnce passes, since the plugin is asked when its config is verified.
func (*source) CheckExactlyOnce() error { return nil }

// CheckTransactionBoundaries passes for the same reason.
func (*source) CheckTransactionBoundaries() error { return nil }

// Defaults implements [connect.Defaulter].
func (*source) Defaults() connect.Defaults { return connect.Defaults{MarksBoundaries: true} }

func (s *source) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	leading := s.leadingTransforms()
	if s.opening == nil {
		s.opening = newSourceTask(s.boundaryRule(env), len(leading), max(stopTimeout, s.class.provider.grace))
		s.opening.env = env
	}
	t := s.opening
	answer := func(ctx context.Context, _ string, in *codec.Reader, out *codec.Writer) error {
		return answerOffsets(ctx, env, in, out)
	}
	err := s.startTask(ctx, &t.task, "source", answer, func(w *codec.Writer) {
		w.Flag(t.boundaries.byPlugin)
		w.Count(len(leading))
		for _, l := range leading {
			w.Texts(l.class.ClassPath)
			w.Text(l.class.Name)
			w.Settings(l.settings)
		}
	})
	if err != nil {
		return nil, err
	}
	s.opening = nil
	if t.acks, err = startAcks(ctx, &t.task, s.class.provider.flushInterval); err != nil {
		abandon(t.job, stopTimeout)
		return nil, fmt.Errorf("after the task had started: %w", err)
	}
	return t, nil
}

func (s *source) boundaryRule(env connect.Env) boundaryRule {
	rule := boundaryRule{enabled: env.OwnTransactions}
	switch s.setting("transaction.boundary") {
	case "connector":
		rule.byPlugin = rule.enabled
	case "interval":
		rule.interval = s.class.provider.flushInterval
		if given, err := time.ParseDuration(s.setting("transaction.boundary.interval.ms") + "ms"); err == nil {
			rule.interval = given
		}
	}
	return rule
}

// leadingTransforms returns the Java transforms that every record meets first. The JVM
// applies those as it polls, and each record then tells them so: see [applied].
func (s *source) leadingTransforms() (leading []step) {
	// A dead letter holds the record as it was polled, and decoders come before transforms.
	for _, key := range []string{"errors.deadletterqueue.topic.name", "key.decoder", "value.decoder", "header.decoder"} {
		if s.setting(key) != "" {
			return nil
		}
	}
	p := s.class.provider
	for _, alias := range connect.SplitList(s.settings["transforms"]) {
		settings := map[string]string{}
		for key, value := range s.settings {
			if name, ok := strings.CutPrefix(key, "transforms."+alias+"."); ok {
				settings[name] = value
			}
		}
		c := p.classes[strings.TrimSpace(settings["type"])]
		if c == nil || c.Kind&discover.Transform == 0 || p.isBuiltIn(c.Name) || strings.TrimSpace(settings["predicate"]) != "" {
			break
		}
		for _, key := range transformKeys {
			delete(settings, key)
		}
		leading = append(leading, step{class: c, settings: settings})
	}
	return leading
}
