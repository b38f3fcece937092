package rig

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// RegistryVersion is the release of Apicurio Registry, the last whose server is on Maven Central.
const RegistryVersion = "2.3.1.Final"

// Registry is a real schema registry, Apicurio's, behind its Confluent-compatible
// API. It keeps schemas in memory, takes all three formats, and has no GUIDs.
type Registry struct {
	*Process
	// REST's URL is the value for schema.registry.url.
	REST
}

// NewRegistry is StartRegistry for the length of a test.
func NewRegistry(t testing.TB) *Registry {
	t.Helper()
	r, err := StartRegistry()
	return adopt(t, r, err)
}

// StartRegistry starts an empty registry and returns when it serves.
func StartRegistry() (*Registry, error) {
	jar, err := registryJar()
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	p, err := StartProcess("registry", nil, slices.Concat([]string{"java"}, JVM{}.flags(),
		[]string{"-Dquarkus.http.host=" + host, "-Dquarkus.http.port=" + port, "-jar", jar})...)
	if err != nil {
		return nil, err
	}
	r := &Registry{Process: p, REST: REST{URL: "http://" + addr + "/apis/ccompat/v6"}}
	err = p.await(func() error {
		reply, err := r.Do(http.MethodGet, "/subjects", nil)
		if err == nil && reply.Code != http.StatusOK {
			return fmt.Errorf("GET /subjects: %v", reply)
		}
		return err
	})
	if err != nil {
		p.Stop()
		return nil, err
	}
	return r, nil
}

func registryJar() (string, error) {
	const name = "apicurio-registry-app-" + RegistryVersion
	const artifact = "io.apicurio:apicurio-registry-app:" + RegistryVersion + ":tar.gz:all"
	dir, err := cachePath("registry", artifact)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name+"-runner.jar"), fill(dir, func(draft string) error {
		if err := copyArtifact(artifact, draft); err != nil {
			return err
		}
		archive := filepath.Join(draft, name+"-all.tar.gz")
		defer os.Remove(archive)
		_, err := Output(exec.Command("tar", "-xzf", archive, "-C", draft))
		return err
	})
}

// ConfluentPrefix is what the build of [ConfluentClassPath] puts before "io.confluent",
// in its classes' names and in the schemas that it writes.
const ConfluentPrefix = "org.apache.pulsar.kafka.shade."

// ConfluentClassPath resolves Kafka and Confluent's own AvroConverter 7.0.1. Maven Central
// has that only as Apache Pulsar repackages it, and not all the dependencies that its pom names.
func ConfluentClassPath() (ClassPath, error) {
	const name, version = "kafka-connect-avro-converter-shaded", "2.10.2"
	const artifact = "org.apache.pulsar:" + name + ":" + version
	jars, err := KafkaClassPath()
	if err != nil {
		return nil, err
	}
	guava, err := Maven("com.google.guava:guava:31.0.1-jre")
	if err != nil {
		return nil, err
	}
	jars = jars.With(guava...)
	dir, err := cachePath("maven", artifact)
	if err != nil {
		return nil, err
	}
	return jars.With(filepath.Join(dir, name+"-"+version+".jar")), fill(dir, func(draft string) error { return copyArtifact(artifact, draft) })
}

// copyArtifact fetches one file, without what it depends on.
func copyArtifact(artifact, dir string) error {
	mvn := exec.Command("mvn", "--batch-mode", "--quiet", dependencyPlugin+":copy", "-Dartifact="+artifact, "-DoutputDirectory="+dir)
	mvn.Dir = filepath.Dir(dir)
	_, err := Output(mvn)
	return err
}
