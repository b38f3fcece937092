package kafka

import (
	"maps"
	"slices"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func TestACopyOntoItselfIsWarnedOf(t *testing.T) {
	t.Parallel()
	type config = map[string]string
	for name, test := range map[string]struct {
		plugin connect.Plugin
		given  config
		warned string
	}{
		"the same names":     {Source(), nil, "topic.format"},
		"localhost":          {Source(), config{"source.cluster.bootstrap.servers": "LocalHost:2"}, "topic.format"},
		"identity policy":    {MirrorSource(), config{"replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy"}, "replication.policy.class"},
		"default policy":     {MirrorSource(), nil, ""},
		"other names":        {Source(), config{"topic.format": "copy.${topic}"}, ""},
		"another source":     {Source(), config{"source.cluster.bootstrap.servers": "127.0.0.1:3"}, ""},
		"another target":     {Source(), config{"producer.override.bootstrap.servers": "127.0.0.1:3"}, ""},
		"a transform routes": {Source(), config{"transforms": "route"}, ""},
	} {
		values := config{"name": "a", "topics": "orders", "source.cluster.bootstrap.servers": "127.0.0.1:1"}
		maps.Copy(values, test.given)
		report := connect.Parse(test.plugin.New().Declare, values, config{"bootstrap.servers": "127.0.0.1:1, 127.0.0.1:2"})
		var keys []string
		for _, warning := range report.KeyedWarnings {
			keys = append(keys, warning.Key)
		}
		if report.Err() != nil || !slices.Equal(keys, connect.SplitList(test.warned)) {
			t.Errorf("%s: got the warnings %v and the error %v", name, report.KeyedWarnings, report.Err())
		}
	}
}
