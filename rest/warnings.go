package rest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

// Java's replies have no member for warnings, and strict clients refuse one that
// they do not know. So warnings travel in a header, and in the documentation of
// their settings, which UIs show beside each field.

const (
	warningHeader = "Warning"
	// maxWarningHeaderBytes stays under the 4 KiB that proxies allow for all of
	// a reply's headers.
	maxWarningHeaderBytes = 2500
	// maxStrayWarnings keeps a validation's reply in proportion to its request.
	maxStrayWarnings = 100
)

// warningHeaders renders warnings as RFC 7234 has it: 299 is a lasting one, and
// "-" stands for the sender.
func warningHeaders(warnings []connect.Warning) []string {
	var lines []string
	size := 0
	for i, warning := range warnings {
		line := "299 - " + strconv.QuoteToASCII(fmt.Sprintf("%.400s", warning.Message))
		if size += len(line); size > maxWarningHeaderBytes {
			return append(lines, fmt.Sprintf(`299 - "%d more: see the reply to a validation"`, len(warnings)-i))
		}
		lines = append(lines, line)
	}
	return lines
}

// documentWarnings puts each warning in front of its setting's documentation. A
// key that nothing declares gets an entry, with its value from shown.
func documentWarnings(v *runtime.Validation, shown map[string]string) {
	entries := map[string]int{}
	for i, entry := range v.Configs {
		entries[entry.Value.Name] = i
	}
	declared, texts := len(v.Configs), map[int]string{}
	for _, warning := range v.KeyedWarnings {
		key := warning.Key
		if key == "" {
			key = "connector.class"
		}
		at, listed := entries[key]
		if !listed {
			if len(v.Configs)-declared == maxStrayWarnings {
				continue
			}
			at = addUndeclared(v, key)
			entries[key] = at
			if value, given := shown[key]; given {
				v.Configs[at].Value.Value = &value
			}
		}
		texts[at] += "Warning: " + warning.Message + "\n"
	}
	for at, text := range texts {
		doc := &v.Configs[at].Definition.Documentation
		*doc = strings.TrimSpace(text + *doc)
	}
}
