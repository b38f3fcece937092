package jvm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Runtime is what a JVM is started with.
type Runtime struct {
	// Java is the program.
	Java      string
	Flags     []string
	Libraries []string
	// PluginJars are those of all plugins. A change to one outdates the archive of classes.
	PluginJars []string
}

func (r Runtime) classPath(host string) string {
	return strings.Join(append([]string{host}, r.Libraries...), string(os.PathListSeparator))
}

// environment leaves out the worker's settings, which include secrets.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "CONNECT_") })
}

// usualLibraries are where Kafka's archive and the common images have their jars.
var usualLibraries = []string{
	"/opt/kafka/libs", "/usr/share/java/kafka", "/kafka/libs", "/opt/bitnami/kafka/libs", "/usr/local/kafka/libs",
}

// Find looks for Java and Kafka's jars. home and libs may be empty. Its error says
// what to install.
func Find(home, libs string, options, pluginPath []string) (Runtime, error) {
	java, noJava := findJava(home)
	libraries, noLibraries := findLibraries(libs, pluginPath)
	return Runtime{Java: java, Flags: flags(options, memory()), Libraries: libraries}, errors.Join(noJava, noLibraries)
}

func findJava(home string) (string, error) {
	if dir := cmp.Or(home, os.Getenv("JAVA_HOME")); dir != "" {
		java, err := exec.LookPath(filepath.Join(dir, "bin", "java"))
		if err == nil {
			return java, nil
		}
		if home != "" {
			return "", fmt.Errorf("java.home=%s has no bin/java: install Java 17 or later, and name its folder there", home)
		}
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return "", errors.New("there is no Java: install Java 17 or later, such as Debian's default-jre-headless, or set java.home")
	}
	return java, nil
}

func findLibraries(libs string, pluginPath []string) ([]string, error) {
	const fix = "set java.kafka.libs to the libs folder of Apache Kafka 3.6 or later"
	if libs != "" {
		if jars := jarsIn(libs); jars != nil {
			return jars, nil
		}
		return nil, fmt.Errorf("java.kafka.libs=%s has no connect-api jar: %s", libs, fix)
	}
	var folders []string
	if home := os.Getenv("KAFKA_HOME"); home != "" {
		folders = append(folders, filepath.Join(home, "libs"))
	}
	for _, entry := range pluginPath {
		folders = append(folders, filepath.Join(entry, "..", "libs"), filepath.Join(entry, "kafka"))
	}
	for _, folder := range append(folders, usualLibraries...) {
		if jars := jarsIn(folder); jars != nil {
			return jars, nil
		}
	}
	return nil, errors.New("the jars of Kafka were not found: " + fix)
}

// jarsIn returns nil for a folder that is not Kafka's.
func jarsIn(folder string) (jars []string) {
	files, _ := os.ReadDir(folder)
	var isKafkas bool
	for _, file := range files {
		name := file.Name()
		has := func(part string) bool { return strings.Contains(name, part) }
		// The host brings its own binding for SLF4J.
		if strings.HasSuffix(name, ".jar") && !slices.ContainsFunc([]string{"log4j-slf4j", "slf4j-log4j", "slf4j-reload4j", "logback-classic"}, has) {
			jars, isKafkas = append(jars, filepath.Join(folder, name)), isKafkas || has("connect-api")
		}
	}
	if !isKafkas {
		return nil
	}
	return jars
}
