// Package provider resolves ${provider:[path:]key} placeholders in settings,
// and keeps the values that it found out of messages.
package provider

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// The path ends at its first colon; the key may hold more.
var placeholder = regexp.MustCompile(`\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}`)

// Set holds a worker's config providers. A nil Set resolves nothing.
type Set struct {
	providers   map[string]lookup
	unavailable []connect.Warning
}

// lookup finds one value. An absentError leaves the placeholder as text; any
// other error is a problem.
type lookup func(path, key string, read fileCache) (string, error)

type absentError string

func (e absentError) Error() string { return string(e) }

// New makes the providers that a worker's config.providers settings name.
func New(worker map[string]string) (*Set, error) { return NewWith(worker, nil) }

// NewWith is New that asks others, unless it is nil, for a class that is not built in.
func NewWith(worker map[string]string, others connect.Provider) (*Set, error) {
	s := &Set{providers: map[string]lookup{}}
	var faults []error
	for _, name := range connect.SplitList(worker["config.providers"]) {
		prefix := "config.providers." + name + "."
		class := strings.TrimSpace(worker[prefix+"class"])
		if class == "" {
			continue // as in Java; its placeholders are warned of where they are used
		}
		find, err := newLookup(class, prefix, worker)
		if errors.Is(err, errUnknownClass) && others != nil {
			if provided := others.ConfigProvider(class, paramsOf(prefix, worker)); provided != nil {
				find, err = adapt(provided), nil
			}
		}
		if errors.Is(err, errUnknownClass) {
			// Worker files often declare providers that no setting uses.
			s.unavailable = append(s.unavailable, connect.Warning{
				Key: prefix + "class", Message: fmt.Sprintf("%v. Until then, a setting with a ${%s:...} placeholder is refused", err, name),
			})
			s.providers[name] = func(string, string, fileCache) (string, error) { return "", err }
			continue
		}
		faults = append(faults, err)
		s.providers[name] = find
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return s, nil
}

func paramsOf(prefix string, worker map[string]string) map[string]string {
	params := map[string]string{}
	for key, value := range worker {
		if name, ok := strings.CutPrefix(key, prefix+"param."); ok {
			params[name] = value
		}
	}
	return params
}

func adapt(provided connect.ConfigLookup) lookup {
	return func(path, key string, _ fileCache) (string, error) {
		value, found, err := provided(path, key)
		if err == nil && !found {
			err = absentError("the provider has no such key")
		}
		return value, err
	}
}

// Unavailable warns of the declared providers whose class Penstock lacks.
func (s *Set) Unavailable() []connect.Warning { return s.unavailable }

// Resolved is a config with its placeholders filled in.
type Resolved struct {
	Values map[string]string
	// Problems are the providers' failures, by key.
	Problems []connect.Problem
	// Warnings name the placeholders that were left as text.
	Warnings []connect.Warning
	// Filled lists the placeholders that were filled in.
	Filled []Filled
	// Secrets holds every value that a provider gave.
	Secrets Secrets
}

// Filled is one placeholder in the setting Key, and the value put in its place.
type Filled struct {
	Key, Placeholder, Value string
}

// Redact hides every resolved value in text.
func (r Resolved) Redact(text string) string { return r.Secrets.Redact(text) }

// Resolve fills in config's placeholders, in one pass. With an error, the
// result still holds all that could be resolved.
func (s *Set) Resolve(config map[string]string) (Resolved, error) {
	r := Resolved{Values: make(map[string]string, len(config))}
	read := fileCache{}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if r.Values[key] = config[key]; !strings.Contains(config[key], "${") {
			continue // replacing would copy the text
		}
		r.Values[key] = placeholder.ReplaceAllStringFunc(config[key], func(text string) string {
			value, err := s.find(placeholder.FindStringSubmatch(text), read)
			switch {
			case err == nil:
				r.Secrets.Add(value)
				r.Filled = append(r.Filled, Filled{key, text, value})
				return value
			case errors.As(err, new(absentError)):
				r.Warnings = append(r.Warnings, connect.Warning{Key: key, Message: unresolvedWarning(key, text, err)})
			default:
				r.Problems = append(r.Problems, connect.Problem{
					Key: key, Message: fmt.Sprintf("%s: cannot resolve %.200q: %v", key, text, err),
				})
			}
			return text
		})
		if r.Values[key] != config[key] {
			r.Secrets.addClipped(r.Values[key])
		}
	}
	return r, connect.Report{Problems: r.Problems}.Err()
}

// errNoProvider names no part of the text, which may be a secret that only
// looks like a placeholder.
const errNoProvider = absentError("the worker's config.providers has no provider of that name with a class")

func unresolvedWarning(key, text string, cause error) string {
	if errors.Is(cause, errNoProvider) {
		return fmt.Sprintf("%s holds a placeholder that stays as text: %v", key, cause)
	}
	return fmt.Sprintf("%s holds the placeholder %.200q, which stays as text: %v", key, text, cause)
}

func (s *Set) find(match []string, read fileCache) (string, error) {
	if s == nil || s.providers[match[1]] == nil {
		return "", errNoProvider
	}
	return s.providers[match[1]](match[2], match[3], read)
}

// OnlyPlaceholders reports whether text is placeholders and nothing else, so
// that showing it gives no secret away.
func OnlyPlaceholders(text string) bool {
	rest := placeholder.ReplaceAllString(text, "")
	return rest != text && strings.TrimSpace(rest) == ""
}
