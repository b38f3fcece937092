package dedicated

import (
	"slices"
	"strings"
)

const (
	internalRESTKey = "dedicated.mode.enable.internal.rest"
	clientAuthKey   = "ssl.client.auth"
	// offsetMapPrefix starts keys that Java does not have, and so passes on to nothing.
	offsetMapPrefix = "offset.map."
)

var clients = []string{"producer", "consumer", "admin"}

// connectorKeys are the top-level keys that reach the connectors: those that one
// of Java's three classes defines. Any other needs a flow's prefix.
var connectorKeys = strings.Fields(`
	connector.plugin.version tasks.max tasks.max.enforce transforms predicates config.action.reload
	key.converter value.converter header.converter
	key.converter.plugin.version value.converter.plugin.version header.converter.plugin.version
	errors.retry.timeout errors.retry.delay.max.ms errors.tolerance errors.log.enable errors.log.include.messages

	enabled source.cluster.alias target.cluster.alias admin.timeout.ms consumer.poll.timeout.ms
	forwarding.admin.class metric.reporters metric.names.formats

	topics topics.exclude topic.filter.class refresh.topics.enabled refresh.topics.interval.seconds replication.factor
	config.properties.exclude config.property.filter.class heartbeats.replication.enabled
	sync.topic.configs.enabled sync.topic.configs.interval.seconds sync.topic.acls.enabled sync.topic.acls.interval.seconds
	emit.offset-syncs.enabled offset.lag.max offset-syncs.topic.location offset-syncs.topic.replication.factor

	groups groups.exclude group.filter.class refresh.groups.enabled refresh.groups.interval.seconds
	emit.checkpoints.enabled emit.checkpoints.interval.seconds checkpoints.topic.replication.factor
	sync.group.offsets.enabled sync.group.offsets.interval.seconds

	emit.heartbeats.enabled emit.heartbeats.interval.seconds heartbeats.topic.replication.factor`)

// removedKeys were among them before Kafka 4.0. To drop them would copy what a file excludes.
var removedKeys = []string{"topics.blacklist", "groups.blacklist", "config.properties.blacklist"}

func isSecurityKey(key string) bool {
	return key == "security.protocol" || key != clientAuthKey && hasAnyPrefix(key, []string{"ssl.", "sasl."})
}

func isConnectionKey(key string) bool { return key == serversKey || isSecurityKey(key) }

func isConnectorsKey(key string) bool {
	return slices.Contains(connectorKeys, key) || slices.Contains(removedKeys, key) || isSecurityKey(key) ||
		hasAnyPrefix(key, []string{providersKey, "replication.policy", offsetMapPrefix})
}

// isWorkersKey reports whether a top-level key reaches the workers.
func isWorkersKey(key string) bool {
	return hasAnyPrefix(key, []string{
		"offset.storage", "config.storage", "status.storage", "key.converter", "value.converter", "header.converter",
		"task", "worker", "replication.policy", providersKey,
	})
}

// isAPIKey reports whether a top-level key is for the listener.
func isAPIKey(key string) bool {
	return key == clientAuthKey ||
		hasAnyPrefix(key, []string{"listeners", "admin.listeners", "rest.", "access.control.", "response.http.", "java.security."})
}

// isSwitch reports whether a key may say which flows run, or whether the node listens.
func isSwitch(key string) bool {
	return slices.Contains([]string{clustersKey, enabledKey, heartbeatsKey, internalRESTKey}, key) ||
		strings.Contains(key, arrow) && strings.HasSuffix(key, "."+enabledKey)
}

func hasAnyPrefix(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
