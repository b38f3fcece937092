package spec

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

const (
	// verifyTimeout leaves a REST request time to store the config.
	verifyTimeout = time.Minute
	// maxRememberedSecrets counts distinct sets of secrets, so about connectors.
	maxRememberedSecrets = 4096
)

// LoadAndVerify is Load, followed by the plugins' checks that do I/O.
func (l *Loader) LoadAndVerify(ctx context.Context, config map[string]string) (*Connector, connect.Report) {
	c, report := l.Load(config)
	if c == nil {
		return nil, report
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	problems, err := plugin.Value(ctx, "Verify", func() ([]connect.Problem, error) { return report.Verify(ctx), nil })
	if err != nil {
		problems = []connect.Problem{{Key: classKey, Message: fmt.Sprintf("%s=%s: %v", classKey, c.Plugin.Class, err)}}
	}
	if len(problems) == 0 {
		return c, report
	}
	v := validation{report: report}
	for _, p := range problems {
		v.define(connect.Definition{Name: p.Key, Type: "STRING"})
		v.report.Problems = append(v.report.Problems, connect.Problem{Key: p.Key, Message: c.Redact(p.Message)})
	}
	return nil, v.report
}

// rememberSecrets keeps a config's secrets for [Loader.RedactProvided].
func (v *validation) rememberSecrets() {
	if l := v.loader; l.Plugins.UsesProvided(l.withDefaultConverters(v.values)) {
		l.providedSecrets.Add(v.connector.secrets.ID(), v.connector.secrets)
	}
}

// RedactProvided hides the secrets of the worker, and of the configs that have used a
// provided plugin. A provider's output cannot always be traced to one connector.
func (l *Loader) RedactProvided(text string) string {
	var all provider.Secrets
	hideSecrets(&all, l.workerValues, nil)
	for _, secrets := range l.providedSecrets.Values() {
		all.AddAll(secrets)
	}
	return all.Redact(text)
}
