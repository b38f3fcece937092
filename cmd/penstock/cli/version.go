package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
)

type build struct{ version, commit string }

// currentBuild prefers the given version to the one that Go recorded.
func currentBuild(version string) build {
	b := build{version: version, commit: "unknown"}
	if info, ok := debug.ReadBuildInfo(); ok {
		if info.Main.Version != "(devel)" {
			b.version = cmp.Or(b.version, info.Main.Version)
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.commit = setting.Value[:min(len(setting.Value), 16)]
			}
		}
	}
	b.version = strings.TrimPrefix(cmp.Or(b.version, "0.0.0-dev"), "v")
	return b
}

func versionCommand(b build) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			console.PrintLine(command.OutOrStdout(), "penstock %s (commit %s, %s, %s/%s)", b.version, b.commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
