package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// KafkaVersion is the release of the brokers and of the Java worker.
const KafkaVersion = "4.4.0"

// MirrorVersion is the release of MirrorMaker, the nearest to KafkaVersion for
// which connect-mirror resolves.
const MirrorVersion = "4.3.1"

const (
	log4jVersion     = "2.25.5"
	dependencyPlugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
)

// ClassPath lists jars and directories of classes.
type ClassPath []string

// String is the form that java's -cp takes.
func (c ClassPath) String() string { return strings.Join(c, string(os.PathListSeparator)) }

// With returns c followed by more.
func (c ClassPath) With(more ...string) ClassPath { return slices.Concat(c, more) }

// KafkaClassPath resolves the broker, its tools, the Connect runtime with its
// converters and transforms, and a logger.
func KafkaClassPath() (ClassPath, error) {
	return kafkaRelease(KafkaVersion, "kafka_2.13", "kafka-tools")
}

// MirrorClassPath resolves MirrorMaker's connectors, with the Connect runtime of
// their own release.
func MirrorClassPath() (ClassPath, error) { return kafkaRelease(MirrorVersion, "connect-mirror") }

func kafkaRelease(version string, names ...string) (ClassPath, error) {
	return Maven(releaseArtifacts(version, names...)...)
}

func releaseArtifacts(version string, names ...string) []string {
	var artifacts []string
	for _, name := range append(names, "connect-runtime", "connect-json", "connect-transforms") {
		artifacts = append(artifacts, "org.apache.kafka:"+name+":"+version)
	}
	for _, name := range []string{"log4j-slf4j-impl", "log4j-core"} {
		artifacts = append(artifacts, "org.apache.logging.log4j:"+name+":"+log4jVersion)
	}
	return artifacts
}

// Maven resolves artifacts ("group:name:version") and all they need at run
// time. It runs mvn only the first time.
func Maven(artifacts ...string) (ClassPath, error) {
	pom, err := pomFor(artifacts)
	if err != nil {
		return nil, err
	}
	dir, err := cachePath("maven", pom)
	if err != nil {
		return nil, err
	}
	if err := fill(dir, func(draft string) error { return copyJars(pom, draft, "-Dmdep.prependGroupId=true") }); err != nil {
		return nil, fmt.Errorf("resolve %v: %w", artifacts, err)
	}
	return filepath.Glob(filepath.Join(dir, "*.jar"))
}

func pomFor(artifacts []string) (string, error) {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		part := strings.Split(artifact, ":")
		if len(part) != 3 {
			return "", fmt.Errorf("artifact %q: want group:name:version", artifact)
		}
		fmt.Fprintf(&dependencies,
			"<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			part[0], part[1], part[2])
	}
	return "<project><modelVersion>4.0.0</modelVersion>\n" +
		"<groupId>io.penstock</groupId><artifactId>rig</artifactId><version>1</version>\n" +
		"<dependencies>\n" + dependencies.String() + "</dependencies></project>\n", nil
}

// centralOnly blocks the other repositories that some artifacts' POMs name.
const centralOnly = `<settings><mirrors><mirror>
<id>central-only</id><mirrorOf>*,!central</mirrorOf><url>file:///blocked</url><blocked>true</blocked>
</mirror></mirrors></settings>`

// RunMaven runs mvn with the central repository alone.
func RunMaven(args ...string) error {
	settings, err := cachePath("settings", centralOnly)
	if err == nil {
		err = fill(settings, func(draft string) error { return writeFile(draft, centralOnly) })
	}
	if err == nil {
		_, err = Output(exec.Command("mvn", append([]string{"--global-settings", settings}, args...)...))
	}
	return err
}

func copyJars(pom, dir string, flags ...string) error {
	pomPath := filepath.Join(dir, "pom.xml")
	if err := writeFile(pomPath, pom); err != nil {
		return err
	}
	return RunMaven(append([]string{"--batch-mode", "--quiet", "--file", pomPath,
		dependencyPlugin + ":copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=" + dir}, flags...)...)
}
