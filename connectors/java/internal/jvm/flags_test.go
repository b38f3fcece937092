package jvm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDefaultsGiveWayToTheUsersOptionsAndToASmallContainer(t *testing.T) {
	file := filepath.Join(t.TempDir(), "options")
	if err := os.WriteFile(file, []byte("-Da=b\n\"-Xmx128m\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		options, environment string
		memory               uint64
		has, lacks           string
	}{
		{"", "", 2 << 30, "-Xmn200m", "-Xmn120m"},
		{"-Xmx128m", "", 2 << 30, "-XX:+UseSerialGC", "-Xmn200m"},
		{"", "", 1 << 30, "-Xmn120m", "-Xmn64m"},
		{"", "", 512 << 20, "-Xmn64m", "-XX:MinHeapFreeRatio=65"},
		{"@" + file, "", 1 << 30, "-XX:+UseSerialGC", "-Xms144m"},
		{"-XX:VMOptionsFile=" + file, "", 1 << 30, "-XX:+UseSerialGC", "-Xms144m"},
		{"", "-XX:MaxHeapFreeRatio=20", 1 << 30, "-XX:MaxRAMPercentage=35", "-XX:MinHeapFreeRatio=65"},
		{"", "-Da=b -XX:+UseG1GC", 1 << 30, "-XX:Tier4CompileThreshold=400000", "-XX:+UseSerialGC"},
		{"-XX:Tier4BackEdgeThreshold=15000", "", 1 << 30, "-XX:MaxInlineLevel=9", "-XX:Tier4CompileThreshold=400000"},
		{"-XX:TieredStopAtLevel=1", "", 1 << 30, "-XX:+UseSerialGC", "-XX:C1MaxInlineSize=0"},
		{"-XX:CompilationMode=quick-only", "", 1 << 30, "-XX:+UseSerialGC", "-XX:C1MaxInlineSize=0"},
		{"", "-Djava.nio.channels.spi.SelectorProvider=Own", 1 << 30, "-Xmn120m", "-Djava.nio.channels.spi.SelectorProvider=sun.nio.ch.EPollSelectorProvider"},
		{"-XX:InlineSmallCode=2500", "", 1 << 30, "-XX:InlineSmallCode=2500", "-XX:MaxInlineLevel=9"},
	} {
		t.Setenv("JAVA_TOOL_OPTIONS", c.environment)
		if got := flags(strings.Fields(c.options), c.memory); !slices.Contains(got, c.has) || slices.Contains(got, c.lacks) {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}
