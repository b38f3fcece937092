package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// PluginKafkaVersion is the release of the jars that Java plugins run on, in
// either kind of worker. Iceberg and the file connectors need classes that
// KafkaVersion has moved.
const PluginKafkaVersion = MirrorVersion

// DebeziumVersion is the release of Debezium's PostgreSQL connector.
const DebeziumVersion = "3.7.1.Final"

// Plugin installs a Java plugin, and returns an entry for plugin.path.
type Plugin func() (string, error)

// Published plugins, as their makers released them.
var (
	DebeziumPostgres = MavenPlugin("io.debezium:debezium-connector-postgres:" + DebeziumVersion)
	DebeziumJDBC     = MavenPlugin("io.debezium:debezium-connector-jdbc:3.1.2.Final")
	FileConnectors   = MavenPlugin("org.apache.kafka:connect-file:" + PluginKafkaVersion)
	MongoConnectors  = MavenPlugin("org.mongodb.kafka:mongo-kafka-connect:2.0.1")
	IcebergSink      = MavenPlugin("org.apache.iceberg:iceberg-kafka-connect:1.12.0",
		"org.apache.iceberg:iceberg-parquet:1.12.0", "org.apache.iceberg:iceberg-orc:1.12.0",
		"org.apache.hadoop:hadoop-client-api:3.4.3", "org.apache.hadoop:hadoop-client-runtime:3.4.3")
)

// MavenPlugin is a folder with the artifacts and all they need, but for the jars
// that every worker provides.
func MavenPlugin(artifacts ...string) Plugin {
	return func() (string, error) {
		return resolveFolder("plugin", artifacts, "-DexcludeArtifactIds=kafka-clients,connect-api,slf4j-api")
	}
}

// SourcePlugin is a jar made of the Java sources and other files under dir.
func SourcePlugin(dir string) Plugin {
	return func() (string, error) {
		jars, err := MirrorClassPath()
		if err != nil {
			return "", err
		}
		classes, err := CompileJava(dir, jars)
		if err != nil {
			return "", err
		}
		entry := classes + "-plugin"
		return entry, fill(entry, func(draft string) error {
			if err := os.Mkdir(draft, 0o755); err != nil {
				return err
			}
			_, err := Output(exec.Command("jar", "--create", "--file", filepath.Join(draft, "plugin.jar"), "-C", classes, "."))
			return err
		})
	}
}

// KafkaLibs returns a folder that stands for libs/ of Kafka's distribution: the
// Connect runtime and all it needs, under their usual names.
func KafkaLibs() (string, error) {
	dir, err := resolveFolder("libs", releaseArtifacts(PluginKafkaVersion))
	return filepath.Join(dir, "libs"), err
}

// resolveFolder returns a folder whose only child, named kind, holds the jars.
func resolveFolder(kind string, artifacts []string, flags ...string) (string, error) {
	pom, err := pomFor(artifacts)
	if err != nil {
		return "", err
	}
	dir, err := cachePath(kind, slices.Concat(artifacts, flags)...)
	if err != nil {
		return "", err
	}
	err = fill(dir, func(draft string) error {
		jars := filepath.Join(draft, kind)
		defer os.Remove(filepath.Join(jars, "pom.xml"))
		return copyJars(pom, jars, flags...)
	})
	if err != nil {
		return "", fmt.Errorf("resolve %v: %w", artifacts, err)
	}
	return dir, nil
}

// pluginPath installs plugins, and returns the value for plugin.path.
func pluginPath(plugins []Plugin) (string, error) {
	var entries []string
	for _, install := range plugins {
		entry, err := install()
		if err != nil {
			return "", err
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, ","), nil
}

// pluginProperties let Penstock run the plugins. There are none for no plugins.
func pluginProperties(plugins []Plugin) (map[string]string, error) {
	if len(plugins) == 0 {
		return nil, nil
	}
	path, err := pluginPath(plugins)
	if err != nil {
		return nil, err
	}
	libs, err := KafkaLibs()
	return map[string]string{"plugin.path": path, "java.kafka.libs": libs}, err
}
