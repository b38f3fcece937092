package mirror

import (
	"cmp"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
)

func declareFilterClasses(c *connect.Config) {
	for key, class := range map[string]string{"topic.filter.class": "DefaultTopicFilter", "config.property.filter.class": "DefaultConfigPropertyFilter"} {
		declareBuiltInClass(c, key, javaPackage+class, "only "+javaPackage+class+" is built in")
	}
}

// declareUnsupported says what MirrorMaker does and this connector does not.
func declareUnsupported(c *connect.Config) {
	c.NoEffect("consumer.poll.timeout.ms", "records are handed over as they arrive")
	c.NoEffect("admin.timeout.ms", "retriable errors are retried for as long as they last")
	c.NoEffect("metric.reporters", "metrics are served at /metrics")
	c.NoEffect("metric.names.formats", "metrics are served at /metrics")
	declareForwardingAdmin(c)
}

// warnOfConverters points out converters that change what is mirrored.
func warnOfConverters(c *connect.Config, d *copier.Destination) {
	inherits := false
	for _, key := range []string{"key.converter", "value.converter", "header.converter"} {
		class, _ := c.Lookup(key)
		workers, _ := c.LookupWorker(key)
		inherits = inherits || workers != ""
		if class = cmp.Or(class, workers); class == "" && key == "header.converter" && inherits {
			class = "SimpleHeaderConverter"
		}
		if class != "" && !strings.Contains(class, "ByteArray") {
			d.Policy.GrownBy, d.ChangedBy = cmp.Or(d.Policy.GrownBy, key), cmp.Or(d.ChangedBy, key)
			c.WarnOn(key, "%s is %s, which changes the bytes that are mirrored: for an exact copy set it to "+
				"org.apache.kafka.connect.converters.ByteArrayConverter", key, class)
		}
	}
}

func warnOfRemovedNames(c *connect.Config) {
	for _, name := range []string{"topics", "config.properties"} {
		if _, set := c.Lookup(name + ".blacklist"); set {
			c.WarnOn(name+".blacklist", "%s.blacklist applies here, but Java ignores it since 4.0: write %[1]s.exclude", name)
		}
	}
}
