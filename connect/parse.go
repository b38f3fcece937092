package connect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Report is the result of [Parse].
type Report struct {
	// Definitions are in the order of declaration.
	Definitions []Definition
	Problems    []Problem
	// Warnings name settings that have no effect or look like a typo.
	Warnings []string
	// KeyedWarnings are the same warnings, each with its key.
	KeyedWarnings []Warning
	// Unknown lists the given keys that nothing declares, sorted.
	Unknown []string

	verifications []verification
}

// Problem is a fault of one setting. Its message names the key.
type Problem struct {
	Key, Message string
}

// Warning is a remark on settings that are accepted. Key is empty if it is
// about no one setting.
type Warning struct {
	Key, Message string
}

// Err returns all problems as one error, a line each, or nil.
func (r Report) Err() error {
	var lines []string
	for _, p := range r.Problems {
		if !slices.Contains(lines, p.Message) {
			lines = append(lines, p.Message)
		}
	}
	if lines == nil {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// nameSets holds empty maps for Parse, which a worker calls several times for each task.
var nameSets = sync.Pool{New: func() any { return map[string]bool{} }}

// Parse runs a declaration, fills its fields from values, and reports every
// problem at once. worker holds the hosting worker's settings and may be nil.
func Parse(declare func(*Config), values, worker map[string]string) Report {
	d := &declaration{values: values, worker: worker}
	declare(&Config{declaration: d})
	known := nameSets.Get().(map[string]bool)
	defer func() { clear(known); nameSets.Put(known) }()
	d.report.Definitions = slices.Grow(d.report.Definitions, len(d.keys))
	for _, k := range d.keys {
		d.parseKey(k)
		if !known[k.Name] {
			d.report.Definitions = append(d.report.Definitions, k.Definition)
		}
		known[k.Name] = true
		for _, alias := range k.Aliases {
			known[alias] = true
		}
	}
	for _, c := range d.checks {
		d.runCheck(c)
	}
	d.findUnknown(known)
	return d.report
}

func (d *declaration) parseKey(k *Key) {
	var name, text string
	for _, candidate := range append([]string{k.Name}, k.Aliases...) {
		value, ok := d.values[candidate]
		switch {
		case !ok:
		case name == "":
			name, text = candidate, trim(value)
		case trim(value) != text:
			d.problem(k.Name, fmt.Sprintf("%s and %s are the same setting with different values: remove one", name, candidate))
			return
		}
	}
	switch {
	case k.IsRequired && text == "":
		d.problem(k.Name, fmt.Sprintf("Missing required configuration %q. %s", k.Name, k.Doc))
		return
	case name == "" && !k.HasDefault:
		return
	case name == "":
		name, text = k.Name, k.DefaultValue
	}
	if err := k.assign(text); err != nil {
		shown := fmt.Sprintf("%.200q", text)
		if k.IsSecret() {
			shown = "[hidden]"
		}
		d.problem(k.Name, fmt.Sprintf("Invalid value %s for configuration %s: %v", shown, name, err))
	}
}

func (d *declaration) runCheck(c check) {
	for _, name := range c.needs {
		if slices.ContainsFunc(d.report.Problems, func(p Problem) bool { return p.Key == c.prefix+name }) {
			return
		}
	}
	d.placeError(c, c.run())
}

func (d *declaration) placeError(c check, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			d.placeError(c, each)
		}
		return
	}
	if err == nil {
		return
	}
	keys := []string{""}
	if fault, ok := errors.AsType[faultError](err); ok && len(fault.keys) > 0 {
		keys = fault.keys
	} else if len(c.needs) > 0 {
		keys = c.needs[:1]
	}
	// A nested declaration does not know its prefix, so its message may lack it.
	message := err.Error()
	if !slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(message, c.prefix+key) }) {
		message = c.prefix + keys[0] + ": " + message
	}
	for _, key := range keys {
		d.problem(c.prefix+key, message)
	}
}

func (d *declaration) problem(key, message string) {
	if p := (Problem{key, message}); !slices.Contains(d.report.Problems, p) {
		d.report.Problems = append(d.report.Problems, p)
	}
}

func (d *declaration) warn(key, message string) {
	d.report.Warnings = append(d.report.Warnings, message)
	d.report.KeyedWarnings = append(d.report.KeyedWarnings, Warning{key, message})
}

func (d *declaration) findUnknown(known map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(d.values)) {
		claimed := slices.ContainsFunc(d.claimed, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if known[name] || claimed {
			continue
		}
		d.report.Unknown = append(d.report.Unknown, name)
		for _, k := range d.keys {
			if oneTypoApart(name, k.Name) {
				d.warn(name, fmt.Sprintf("%q is not a setting and has no effect: did you mean %s?", name, k.Name))
				break
			}
		}
	}
}

// oneTypoApart reports whether a and b differ only in case, or by one added,
// changed or swapped character.
func oneTypoApart(a, b string) bool {
	if strings.EqualFold(a, b) {
		return true
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}
