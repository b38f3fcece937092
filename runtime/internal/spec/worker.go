package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

const policyKey = "connector.client.config.override.policy"

// Worker holds the worker settings that shape connectors.
type Worker struct {
	// ExactlyOnce is disabled, preparing or enabled.
	ExactlyOnce                                  string
	FlushInterval, FlushTimeout, ShutdownTimeout time.Duration

	createTopics bool
	policy       string
	allowlist    []string
}

// Declare binds the settings.
func (w *Worker) Declare(c *connect.Config) {
	// The program's own converters are not known yet: see [Loader.CheckDefaultConverters].
	builtIn := catalog.BuiltIn()
	for _, part := range parts {
		declareDefaultConverter(c, part, builtIn)
	}
	c.Millis(&w.FlushInterval, "offset.flush.interval.ms",
		"How often tasks store their offsets.").Default("5000").AtLeast(0)
	c.Millis(&w.FlushTimeout, "offset.flush.timeout.ms",
		"Longest that one attempt to store offsets may take.").Default("5000").AtLeast(1)
	c.Millis(&w.ShutdownTimeout, "task.shutdown.graceful.timeout.ms",
		"Longest that a stopping task waits for its records to be confirmed.").Default("5000").AtLeast(0)
	c.String(&w.ExactlyOnce, "exactly.once.source.support",
		"Whether source tasks write records and offsets in transactions. Roll a running cluster through preparing.").
		Default("disabled").OneOf("disabled", "preparing", "enabled").AnyCase()
	c.Bool(&w.createTopics, "topic.creation.enable",
		"Whether connectors' topic.creation.* settings apply.").Default("true")
	c.Class(&w.policy, policyKey,
		"Which client settings a connector may override: All, None, Principal or Allowlist.").
		Default("All").Validate(checkPolicy)
	c.List(&w.allowlist, "connector.client.config.override.allowlist",
		"The client settings that the Allowlist policy lets a connector override.")
	c.List(nil, "config.providers", "Names of the providers that fill in ${name:path:key} placeholders. "+
		"Each has config.providers.<name>.class, and may have .param.allowed.paths or .param.allowlist.pattern.")
	c.Prefixed("config.providers.")
	checkClient(c, "producer.", new(producer.Settings).Declare)
	checkClient(c, "admin.", new(kafka.Settings).Declare)
	checkWorkersConsumer(c)
}

// checkClient checks the worker's share of a client's settings. A missing one is
// no fault yet, since each connector may add it.
func checkClient(c *connect.Config, prefix string, declare func(*connect.Config)) {
	given := c.Prefixed(prefix)
	if prefix == "admin." {
		// These belong to the REST server.
		for name := range given {
			if strings.HasPrefix(name, "listeners") {
				delete(given, name)
			}
		}
	}
	if len(given) == 0 {
		return
	}
	c.Check(func() error {
		report := parseUnder(prefix, declare, given)
		for _, warning := range AllWarnings(report) {
			c.WarnOn(warning.Key, "%s", warning.Message)
		}
		var faults []error
		for _, p := range report.Problems {
			if _, set := given[strings.TrimPrefix(p.Key, prefix)]; set {
				faults = append(faults, connect.Fault(errors.New(p.Message), p.Key))
			}
		}
		return errors.Join(faults...)
	})
}

// policyName turns a policy's class name into its alias.
func policyName(class string) string {
	name := strings.TrimPrefix(class, "org.apache.kafka.connect.connector.policy.")
	return strings.TrimSuffix(name, "ConnectorClientConfigOverridePolicy")
}

func checkPolicy(class string) error {
	if !slices.Contains([]string{"All", "None", "Principal", "Allowlist"}, policyName(class)) {
		return errors.New("use All, None, Principal or Allowlist")
	}
	return nil
}

// permitOverride says why a connector may not override a client setting, or
// returns nil.
func (w *Worker) permitOverride(name string) error {
	var allowed []string
	switch policyName(w.policy) {
	case "All":
		return nil
	case "Principal":
		allowed = []string{"security.protocol", "sasl.mechanism", "sasl.jaas.config"}
	case "Allowlist":
		allowed = w.allowlist
	}
	if slices.Contains(allowed, name) {
		return nil
	}
	permits := "no overrides"
	if len(allowed) > 0 {
		permits = "only " + strings.Join(allowed, ", ")
	}
	return fmt.Errorf("the worker's %s is %s, which permits %s", policyKey, policyName(w.policy), permits)
}
