// Package dedicated runs a dedicated MirrorMaker's file, mm2.properties. It makes
// the workers and connectors that Java makes of it, so the two can take turns.
package dedicated

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
)

const (
	javaPackage        = "org.apache.kafka.connect.mirror."
	byteArrayConverter = "org.apache.kafka.connect.converters.ByteArrayConverter"
	sourceConnector    = "MirrorSourceConnector"

	clustersKey, enabledKey, heartbeatsKey = "clusters", "enabled", "emit.heartbeats.enabled"
	serversKey, classKey, providersKey     = "bootstrap.servers", "connector.class", "config.providers"
	arrow                                  = "->"
)

var connectorNames = []string{sourceConnector, "MirrorCheckpointConnector", "MirrorHeartbeatConnector"}

// setting is a value, and the key of the file that gave it. A default has none.
type setting struct{ value, origin string }

type settings map[string]setting

// settingsOf makes each of a file's keys its own origin.
func settingsOf(file map[string]string) settings {
	s := make(settings, len(file))
	for key, value := range file {
		s[key] = setting{value, key}
	}
	return s
}

func (s settings) values() map[string]string {
	values := make(map[string]string, len(s))
	for key, each := range s {
		values[key] = each.value
	}
	return values
}

// under returns the settings that start with prefix, with the prefix cut off.
func (s settings) under(prefix string) settings {
	found := settings{}
	for key, each := range s {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			found[name] = each
		}
	}
	return found
}

func (s settings) only(keep func(key string) bool) settings {
	found := settings{}
	for key, each := range s {
		if keep(key) {
			found[key] = each
		}
	}
	return found
}

func (s settings) fill(key string, with setting) {
	if _, set := s[key]; !set {
		s[key] = with
	}
}

// flow is one worker and its connectors.
type flow struct {
	source, target string
	enabled        bool
	worker         settings
	// shared is what all three connectors are given, beside their name and class.
	shared settings
}

func (f flow) name() string { return f.source + arrow + f.target }

// flowsOf returns the flows that a file runs, in the order of aliases. switches
// has the file's values that turn flows on, with their placeholders resolved; all
// others keep theirs. It stops once there are more than maxFlows.
func flowsOf(file settings, aliases []string, switches map[string]string) []flow {
	var flows []flow
	for _, source := range aliases {
		for _, target := range aliases {
			prefix := source + arrow + target + "."
			heartbeats := firstSwitch(switches, true, prefix+heartbeatsKey, heartbeatsKey)
			if source == target || !heartbeats && !firstSwitch(switches, false, prefix+enabledKey) {
				continue
			}
			flows = append(flows, flow{
				source: source, target: target,
				// A bare enabled starts no worker, but it reaches the connectors of those that run.
				enabled: firstSwitch(switches, false, prefix+enabledKey, enabledKey),
				worker:  workerOf(file, source, target), shared: sharedOf(file, source, target),
			})
			if len(flows) > maxFlows {
				return flows
			}
		}
	}
	return flows
}

func firstSwitch(switches map[string]string, byDefault bool, keys ...string) bool {
	for _, key := range keys {
		if value, set := switches[key]; set {
			return strings.EqualFold(strings.TrimSpace(value), "true")
		}
	}
	return byDefault
}

// clusterOf returns a cluster's settings. Its connection settings also apply to
// each of its clients, and those at the top level to every cluster.
func clusterOf(file settings, alias string) settings {
	cluster := file.under(alias + ".")
	for key, each := range file.only(isConnectionKey) {
		cluster.fill(key, each)
	}
	for key, each := range cluster.only(isConnectionKey) {
		for _, client := range clients {
			cluster.fill(client+"."+key, each)
		}
	}
	return cluster
}

func workerOf(file settings, source, target string) settings {
	worker := clusterOf(file, target)
	maps.Copy(worker, file.only(isWorkersKey))
	for key, value := range map[string]string{
		"client.id":            source + arrow + target,
		"group.id":             source + "-mm2",
		"config.storage.topic": "mm2-configs." + source + ".internal",
		"offset.storage.topic": "mm2-offsets." + source + ".internal",
		"status.storage.topic": "mm2-status." + source + ".internal",
		"key.converter":        byteArrayConverter,
		"value.converter":      byteArrayConverter,
		"header.converter":     byteArrayConverter,
	} {
		worker.fill(key, setting{value: value})
	}
	return worker
}

func sharedOf(file settings, source, target string) settings {
	shared := file.only(isConnectorsKey)
	for side, alias := range map[string]string{"source.": source, "target.": target} {
		for key, each := range clusterOf(file, alias) {
			if !hasAnyPrefix(key, clients) {
				key = "cluster." + key
			}
			shared[side+key] = each
		}
		shared.fill(side+"cluster.alias", setting{value: alias})
	}
	maps.Copy(shared, file.under(source+arrow+target+"."))
	shared.fill(enabledKey, setting{value: "false"})
	// The class names a connector, and with it its offsets, whatever these say.
	delete(shared, "name")
	delete(shared, classKey)
	return shared
}

// connector returns the config of one of connectorNames.
func (f flow) connector(name string) map[string]string {
	config := f.shared.values()
	config["name"], config[classKey] = name, javaPackage+name
	return config
}

// replicas returns the replication factor of new copies, or 0 if the file does not show it.
func (f flow) replicas() int {
	text := cmp.Or(f.shared["topic.creation.default.replication.factor"].value, f.shared["replication.factor"].value, "2")
	n, _ := strconv.Atoi(strings.TrimSpace(text))
	return n
}

// sourceClient returns the settings with which the flow reads its source.
func (f flow) sourceClient() map[string]string {
	client := f.shared.under("source.cluster.")
	maps.Copy(client, f.shared.under("consumer."))
	maps.Copy(client, f.shared.under("source.consumer."))
	return client.values()
}
