package kafka

import (
	"slices"
	"testing"
)

func TestConnectionKeys(t *testing.T) {
	keys := []string{"bootstrap.servers", "ssl.anything", "sasl.jaas.config", "security.protocol", "request.timeout.ms", "client.id", "linger.ms", "ssl"}
	if i := slices.IndexFunc(keys, func(key string) bool { return !IsConnectionKey(key) }); i != 5 || slices.ContainsFunc(keys[i:], IsConnectionKey) {
		t.Error("IsConnectionKey should hold for the first five of", keys)
	}
}
