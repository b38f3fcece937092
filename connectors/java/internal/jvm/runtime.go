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
	return Runtime{Java: java, Flags: flags(options), Libraries: libraries}, errors.Join(noJava, noLibraries)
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

// flags puts the defaults before the user's options, less those that would clash.
func flags(options []string) []string {
	given := func(parts ...string) bool {
		return slices.ContainsFunc(options, func(option string) bool {
			return strings.HasPrefix(option, "-X") && slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(option, part) })
		})
	}
	defaults := []string{"-XX:+ExitOnOutOfMemoryError", "-XX:-CreateCoredumpOnCrash", "-XX:-UsePerfData", "-Djava.awt.headless=true"}
	if !given("UseG1GC", "UseParallelGC", "UseZGC", "UseShenandoahGC") {
		defaults = append(defaults, "-XX:+UseSerialGC") // the least memory and CPU time
	}
	if !given("-Xmx", "MaxRAM", "MaxHeapSize") {
		defaults = append(defaults, "-XX:MaxRAMPercentage=35")
	}
	if !given("-Xm", "RAM", "HeapSize", "NewSize", "SurvivorRatio", "HeapFreeRatio", "GC") {
		// Left alone, the young generation is a third of the heap, and all of it gets used.
		// Each collection copies the records in flight. The two ratios make collections rarer.
		defaults = append(defaults, "-Xms144m", "-Xmn120m", "-XX:SurvivorRatio=118", "-XX:MinHeapFreeRatio=65")
	}
	if !given("CompileThreshold", "InvocationThreshold", "TieredCompilation", "TieredStopAtLevel") {
		// Left alone, half of a start's CPU time goes to compiling code that never runs again.
		defaults = append(defaults, "-XX:CompileThresholdScaling=8")
	}
	if !given("Inline") {
		// Plugins' deep call chains otherwise take twice as long to compile, and run no faster.
		defaults = append(defaults, "-XX:InlineSmallCode=1000", "-XX:MaxInlineLevel=9", "-XX:FreqInlineSize=150")
	}
	return append(defaults, options...)
}

// writeFlags puts the flags in a file, and returns the arguments that name it. A flag may
// hold a password, and any user of the machine can read a command line.
func (r Runtime) writeFlags(path string) (arguments []string, err error) {
	arguments = []string{"@" + path}
	var content strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, flag := range r.Flags {
		if strings.HasPrefix(flag, "@") { // one such file cannot name another
			arguments = append(arguments, flag)
		} else {
			content.WriteString(`"` + escape.Replace(flag) + "\"\n")
		}
	}
	return arguments, os.WriteFile(path, []byte(content.String()), 0o600)
}
