package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// AllWarnings returns a report's warnings, with one for each unknown key that
// has none yet.
func AllWarnings(report connect.Report) []connect.Warning {
	warnings := slices.Clone(report.KeyedWarnings)
	warned := map[string]bool{}
	for _, warning := range warnings {
		warned[warning.Key] = true
	}
	for _, key := range report.Unknown {
		switch {
		case warned[key]:
		case strings.HasSuffix(key, versionSuffix):
			warnings = append(warnings, connect.Warning{Key: key, Message: fmt.Sprintf("%.200q has no effect: %s", key, oneVersion)})
		default:
			warnings = append(warnings, connect.Warning{Key: key, Message: fmt.Sprintf("%.200q is not a setting here and has no effect", key)})
		}
	}
	return warnings
}

func warnIfSet(cfg *connect.Config, key, reason string) {
	if text, _ := cfg.Lookup(key); text != "" {
		cfg.WarnOn(key, "%s has no effect: %s", key, reason)
	}
}
