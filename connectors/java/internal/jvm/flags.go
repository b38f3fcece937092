package jvm

import (
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Each of these gives a heap of about three times its young generation.
const middlingMemory, roomyMemory = 1 << 30, 2 << 30

// memory returns the container's limit, or else the machine's memory. It is 0 if neither is known.
func memory() uint64 {
	bytes, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	return bytes
}

// flags puts the defaults before the user's options, less those that would clash.
func flags(options []string, memory uint64) []string {
	all := withIndirect(options)
	given := func(parts ...string) bool {
		return slices.ContainsFunc(all, func(option string) bool { return strings.HasPrefix(option, "-X") && containsAny(option, parts...) })
	}
	defaults := []string{"-XX:+ExitOnOutOfMemoryError", "-XX:-CreateCoredumpOnCrash", "-XX:-UsePerfData", "-Djava.awt.headless=true"}
	if runtime.GOOS == "linux" && !containsAny(strings.Join(all, " "), "SelectorProvider") {
		// This is the JVM's own choice, which it otherwise makes only after searching every jar for another.
		defaults = append(defaults, "-Djava.nio.channels.spi.SelectorProvider=sun.nio.ch.EPollSelectorProvider")
	}
	if !given("UseG1GC", "UseParallelGC", "UseZGC", "UseShenandoahGC") {
		defaults = append(defaults, "-XX:+UseSerialGC") // the least memory and CPU time
	}
	if !given("-Xmx", "MaxRAM", "MaxHeapSize") {
		defaults = append(defaults, "-XX:MaxRAMPercentage=35")
	}
	// Left alone, the young generation is a third of the heap, and all of it gets used.
	switch {
	case given("-Xm", "RAM", "HeapSize", "NewSize", "NewRatio", "SurvivorRatio", "HeapFreeRatio", "GC"):
	case memory < middlingMemory:
		defaults = append(defaults, "-Xms128m", "-Xmn64m")
	case memory < roomyMemory: // each collection copies the records in flight, and these make collections rarer
		defaults = append(defaults, "-Xms144m", "-Xmn120m", "-XX:SurvivorRatio=118", "-XX:MinHeapFreeRatio=65")
	default: // a survivor space holds a source's usual queue, so those records never reach the old generation
		defaults = append(defaults, "-Xms232m", "-Xmn200m", "-XX:SurvivorRatio=6", "-XX:MinHeapFreeRatio=20")
	}
	if !given("CompileThreshold", "InvocationThreshold", "BackEdgeThreshold", "TieredCompilation", "TieredStopAtLevel", "CompilationMode", "NeverActAsServer") {
		// Left alone, much of a start's CPU time goes to optimizing code that never runs again.
		defaults = append(defaults, "-XX:Tier4InvocationThreshold=120000", "-XX:Tier4MinInvocationThreshold=15000",
			"-XX:Tier4CompileThreshold=400000", "-XX:Tier4BackEdgeThreshold=1000000")
		if !given("Inline") { // the first compiler's code is replaced once it is hot, so it need only be quick to make
			defaults = append(defaults, "-XX:C1MaxInlineSize=0", "-XX:C1MaxTrivialSize=0")
		}
	}
	if !given("Inline") {
		// Plugins' deep call chains otherwise take longer to compile, and run no faster.
		defaults = append(defaults, "-XX:InlineSmallCode=1000", "-XX:MaxInlineLevel=9", "-XX:FreqInlineSize=150")
	}
	return append(defaults, options...)
}

// withIndirect adds the options that the JVM takes from its environment and from files.
func withIndirect(options []string) (all []string) {
	for _, variable := range []string{"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"} {
		all = append(all, strings.Fields(os.Getenv(variable))...)
	}
	all = append(all, options...)
	for _, option := range all {
		for _, prefix := range []string{"@", "-XX:VMOptionsFile="} {
			if path, ok := strings.CutPrefix(option, prefix); ok {
				content, _ := os.ReadFile(path) // the JVM reports a file that it cannot read
				all = append(all, strings.Fields(strings.ReplaceAll(string(content), `"`, " "))...)
			}
		}
	}
	return all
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
