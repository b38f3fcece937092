package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
)

const (
	producerOverride = "producer.override."
	adminOverride    = "admin.override."
	consumerOverride = "consumer.override."
	serversKey       = "bootstrap.servers"
)

// clients are the settings of a connector's producer and admin client.
type clients struct {
	producer                  producer.Settings
	admin                     kafka.Settings
	producerProps, adminProps map[string]string
}

// loadClients builds the producer's and the admin client's settings. Those with
// overrides, TLS or a login are parsed each time; the rest are shared, and only read.
func (v *validation) loadClients() {
	inherits := len(v.report.Problems) == 0 && len(under(v.values, producerOverride))+len(under(v.values, adminOverride)) == 0
	parsed := v.loader.inherited.Load()
	if parsed == nil || !inherits {
		parsed = v.parseClients()
		if inherits && len(v.report.Problems) == 0 && parsed.producer.Connection.Security.IsPlain() && parsed.admin.Security.IsPlain() {
			v.loader.inherited.Store(parsed)
		}
	}
	c := v.connector
	c.Producer, c.Admin, c.Destination = &parsed.producer, &parsed.admin, maps.Clone(parsed.adminProps)

	if c.Sink != nil {
		v.loadConsumer()
	} else {
		for _, name := range sortedKeys(v.overrides(consumerOverride)) {
			v.warn(consumerOverride+name, consumerOverride+name+" has no effect: offsets are read with the settings of admin.override.*")
		}
	}
	hideSecrets(&c.secrets, parsed.producerProps, nil)
	hideSecrets(&c.secrets, parsed.adminProps, nil)
}

func (v *validation) parseClients() *clients {
	worker, c := v.loader.workerValues, new(clients)
	connection := connectionKeys(worker)

	producerOwn := v.overrides(producerOverride)
	producerProps := merge(map[string]string{serversKey: worker[serversKey]}, under(worker, "producer."), producerOwn)
	onWorkersBrokers := sameAddresses(producerProps[serversKey], worker[serversKey])
	if _, secured := producerProps["security.protocol"]; onWorkersBrokers && !secured {
		producerProps = merge(connection, producerProps)
	}
	v.parseClient(producerOverride, c.producer.Declare, producerProps, producerOwn)

	adminOwn := v.overrides(adminOverride)
	adminProps := merge(connection, under(worker, "admin."), adminOwn)
	maps.DeleteFunc(adminProps, func(name, _ string) bool { return strings.HasPrefix(name, "listeners") })
	if !onWorkersBrokers && sameAddresses(adminProps[serversKey], worker[serversKey]) && adminOwn[serversKey] == "" {
		// Topics must be created where the records go.
		adminProps = merge(connectionKeys(producerProps), adminOwn)
	}
	v.parseClient(adminOverride, c.admin.Declare, adminProps, adminOwn)
	c.producerProps, c.adminProps = producerProps, adminProps
	return c
}

// overrides returns the connector's settings under prefix that the worker's
// policy permits. The others are problems.
func (v *validation) overrides(prefix string) map[string]string {
	found := under(v.values, prefix)
	for _, name := range sortedKeys(found) {
		if err := v.loader.worker.permitOverride(name); err != nil {
			v.problem(prefix+name, fmt.Errorf("%s%s may not be set: %w", prefix, name, err))
			delete(found, name)
		}
	}
	return found
}

// parseClient parses a client's merged settings, and reports on the
// connector's own share; the worker has reported on the rest.
func (v *validation) parseClient(prefix string, declare func(*connect.Config), merged, own map[string]string) {
	report := parseUnder(prefix, declare, merged)
	isOwn := func(key string) bool { _, ok := own[strings.TrimPrefix(key, prefix)]; return ok }
	if strings.TrimSpace(merged[serversKey]) == "" && isOwn(serversKey) {
		v.problem(prefix+serversKey, fmt.Errorf("%s%s is empty: list the brokers, or remove it", prefix, serversKey))
	}
	for _, p := range report.Problems {
		if !isOwn(p.Key) {
			p.Message += " (the connector inherits this client's other settings from the worker)"
		}
		v.report.Problems = append(v.report.Problems, p)
	}
	for _, d := range report.Definitions {
		if isOwn(d.Name) || v.hasProblem(d.Name) {
			v.define(d)
		}
	}
	for _, warning := range AllWarnings(report) {
		if isOwn(warning.Key) {
			v.warn(warning.Key, warning.Message)
		}
	}
}

func connectionKeys(settings map[string]string) map[string]string {
	found := maps.Clone(settings)
	maps.DeleteFunc(found, func(name, _ string) bool { return !kafka.IsConnectionKey(name) })
	return found
}

// sameAddresses decides whether a client inherits the worker's login. That goes
// by address, not by cluster: another listener of one cluster takes another login.
func sameAddresses(a, b string) bool {
	sorted := func(list string) []string { return slices.Sorted(slices.Values(connect.SplitList(list))) }
	return slices.Equal(sorted(a), sorted(b))
}

// merge lays each map over those before it.
func merge(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// under returns the settings that start with prefix, with the prefix cut off.
func under(settings map[string]string, prefix string) map[string]string {
	found := map[string]string{}
	for key, value := range settings {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			found[name] = value
		}
	}
	return found
}

// parseUnder parses unprefixed settings, and reports on them under prefix.
func parseUnder(prefix string, declare func(*connect.Config), settings map[string]string) connect.Report {
	return connect.Parse(func(c *connect.Config) { c.Under(prefix, declare) }, withPrefix(prefix, settings), nil)
}

func withPrefix(prefix string, settings map[string]string) map[string]string {
	prefixed := make(map[string]string, len(settings))
	for name, value := range settings {
		prefixed[prefix+name] = value
	}
	return prefixed
}

func sortedKeys(settings map[string]string) []string { return slices.Sorted(maps.Keys(settings)) }
