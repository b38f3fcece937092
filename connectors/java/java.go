// Package java runs unmodified Kafka Connect plugins from plugin.path, in a child JVM.
//
// Each Java class becomes an ordinary plugin of package connect, so the worker keeps
// Kafka, offsets, the group and the status, and chains mix Java and Go freely. Records
// cross as Connect values. The JVM runs the program in host/, and starts only when a
// plugin's settings are needed or it is run.
package java

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/discover"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
)

const pathKey = "plugin.path"

// Provider is the [connect.Provider] of Java plugins. Its zero value is ready, and
// serves one worker.
type Provider struct {
	path                []string
	home, libs, options string
	flushInterval       time.Duration
	grace               time.Duration

	scan     sync.Once
	classes  map[string]*class
	warnings []connect.Warning
	// unusable says what must be installed.
	unusable   error
	supervisor jvm.Supervisor
	// isBuiltIn is set by Plugins.
	isBuiltIn func(class string) bool
}

// Declare implements [connect.Provider].
func (p *Provider) Declare(c *connect.Config) {
	c.List(&p.path, pathKey, "Folders whose children are Java plugins. They are read once, at start.")
	c.NoEffect("plugin.discovery", "plugins are found by their classes, with or without a service manifest")
	c.String(&p.home, "java.home", "The Java, 17 or later, that runs the plugins. By default JAVA_HOME, or else java on the PATH.")
	c.String(&p.libs, "java.kafka.libs", "The folder with Kafka's jars, for Java plugins. "+
		"By default $KAFKA_HOME/libs, or else one of the usual places, such as /opt/kafka/libs.")
	c.String(&p.options, "java.options", "Options for the plugins' JVM, with spaces between them, such as -Xmx2g.")
	p.flushInterval, p.grace = workerMillis(c, "offset.flush.interval.ms"), workerMillis(c, "task.shutdown.graceful.timeout.ms")
}

// workerMillis reads a setting that the worker checks, and that defaults to 5 s.
func workerMillis(c *connect.Config, key string) time.Duration {
	const least = 100 * time.Millisecond
	text, _ := c.LookupWorker(key)
	if d, err := time.ParseDuration(text + "ms"); err == nil {
		return max(d, least)
	}
	return 5 * time.Second
}

func (p *Provider) find() {
	p.scan.Do(func() {
		found, faults := discover.Scan(p.path, p.indexFile())
		for _, fault := range faults {
			p.warn("plugin.path cannot be read in full: %v", fault)
		}
		if len(found) == 0 {
			return
		}
		p.classes = map[string]*class{}
		for name, c := range found {
			p.classes[name] = &class{Class: c, provider: p}
		}
		p.supervisor.Grace = p.grace
		if p.supervisor.Runtime, p.unusable = jvm.Find(p.home, p.libs, strings.Fields(p.options), p.path); p.unusable != nil {
			p.warn("the plugins in plugin.path cannot run here: %v", p.unusable)
		}
		jars := map[string]bool{}
		for _, c := range found {
			for _, jar := range c.ClassPath {
				jars[jar] = true
			}
		}
		p.supervisor.Runtime.PluginJars = slices.Sorted(maps.Keys(jars))
	})
}

// indexFile is "" if there is nothing to scan, or no cache to keep the result in.
func (p *Provider) indexFile() string {
	if len(p.path) == 0 {
		return ""
	}
	folder, err := jvm.CacheFolder()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, "java-plugins.json")
}

func (p *Provider) warn(format string, err error) {
	p.warnings = append(p.warnings, connect.Warning{Key: pathKey, Message: strings.ReplaceAll(fmt.Sprintf(format, err), "\n", "; ")})
}

// MayStartJVM reports whether there are plugins and a Java to run them, so that the
// worker can leave memory for it.
func (p *Provider) MayStartJVM() bool {
	p.find()
	return len(p.classes) > 0 && p.unusable == nil
}

// Plugins implements [connect.Provider]. It reads the jars, and starts no JVM.
func (p *Provider) Plugins(host connect.Host) connect.Provided {
	p.find()
	p.supervisor.SetHost(host)
	p.isBuiltIn = host.Has
	provided := connect.Provided{Unusable: p.unusable != nil, Warnings: p.warnings}
	for _, c := range p.classes {
		if c.Kind&(discover.Source|discover.Sink) != 0 {
			provided.Connectors = append(provided.Connectors, connectorPlugin(c))
		}
		if c.Kind&discover.Transform != 0 {
			provided.Transforms = append(provided.Transforms, connect.TransformPlugin{
				Class: c.Name, Version: c.Version, New: func() connect.Transform { return &transform{step{class: c}} },
			})
		}
		if c.Kind&discover.Predicate != 0 {
			provided.Predicates = append(provided.Predicates, connect.PredicatePlugin{
				Class: c.Name, Version: c.Version, New: func() connect.Predicate { return &predicate{step{class: c}} },
			})
		}
		if c.Kind&(discover.Converter|discover.HeaderConverter) != 0 {
			provided.Converters = append(provided.Converters, converterPlugin(c))
		}
	}
	return provided
}

// ConfigProvider implements [connect.Provider].
func (p *Provider) ConfigProvider(name string, params map[string]string) connect.ConfigLookup {
	p.find()
	c := p.classes[name]
	if c == nil || c.Kind&discover.ConfigProvider == 0 {
		return nil
	}
	return (&configProvider{step: step{class: c, settings: params}}).lookUp
}

// Close implements [connect.Provider]. It ends the JVMs.
func (p *Provider) Close() error {
	p.supervisor.Close()
	return nil
}
