package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/internal/jaas"
	"github.com/penstock-connect/penstock/rest/client"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	// hiddenValue stands in for a secret, in a worker's replies and in exported files.
	hiddenValue   = "[hidden]"
	hiddenProblem = hiddenValue + " is not a value, and no stored one can be kept in its place: give the secret, or better a placeholder such as ${file:PATH:KEY}"
	// minCopiedSecret is the shortest secret that is looked for in other text.
	minCopiedSecret = 6
)

// secretFinder knows which values are secrets. Java masks no config, so it asks
// both the worker's plugins and this binary's.
type secretFinder struct {
	remote *client.Client
	local  *runtime.Worker
}

func newSecretFinder(remote *client.Client, options runtime.Options) (secretFinder, error) {
	settings, err := runtime.LoadSettings(map[string]string{})
	if err != nil {
		return secretFinder{}, err
	}
	local, err := runtime.New(settings, options)
	return secretFinder{remote, local}, err
}

// secrets are a config's secret values, by key.
type secrets map[string]string

// in returns the secrets of a config, given the worker's validation of it.
func (f secretFinder) in(config map[string]string, validation runtime.Validation) secrets {
	isSecret, declared := map[string]bool{}, map[string]bool{}
	for _, entry := range validation.Configs {
		key := entry.Value.Name
		declared[key] = entry.Definition.Name != ""
		isSecret[key] = isSecret[key] || entry.Definition.Type == "PASSWORD" || entry.Value.Value != nil && *entry.Value.Value == hiddenValue
	}
	found := secrets{}
	for key, shown := range f.local.Mask(config) {
		value := config[key]
		// Mask hides all settings of a transform that this binary lacks, which the worker may know.
		if shown == hiddenValue && declared[key] && !isSecret[key] {
			shown = f.local.Mask(map[string]string{key: value})[key]
		}
		if (shown == hiddenValue || isSecret[key]) && !holdsNoSecret(value) {
			found[key] = value
		}
	}
	for key, value := range config {
		if key != "name" && key != "connector.class" && found.redact(value) != value {
			found[key] = value
		}
	}
	return found
}

// inStored is in for a config that the worker holds. If the worker can no longer
// validate it, as when its plugin is gone, the keys' names decide.
func (f secretFinder) inStored(ctx context.Context, config, masked map[string]string) (secrets, error) {
	validation, err := f.remote.ValidateOffline(ctx, config)
	if err != nil && !isVerdict(err) {
		return nil, err
	}
	found := f.in(config, validation)
	for key, value := range config {
		if masked[key] == hiddenValue && !holdsNoSecret(value) {
			found[key] = value
		}
	}
	return found, nil
}

// isVerdict tells a worker's refusal of a config from a failure to ask it. Java
// answers an unknown class with 500.
func isVerdict(err error) bool {
	refusal, ok := errors.AsType[*runtime.Error](err)
	return ok && (refusal.Code == 400 || refusal.Code == 500)
}

func (s secrets) has(key string) bool { _, found := s[key]; return found }

// redact takes the secrets out of text.
func (s secrets) redact(text string) string {
	var values []string
	for _, value := range s {
		if value = strings.TrimSpace(value); len(value) >= minCopiedSecret {
			values = append(values, value)
		}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may hold another
	for _, value := range values {
		text = strings.ReplaceAll(text, value, hiddenValue)
	}
	return text
}

// holdsNoSecret reports whether a secret setting leaves all its secrets to
// placeholders. A login may name its user.
func holdsNoSecret(value string) bool {
	login, err := jaas.ParseModule(value)
	if err != nil {
		return isOnlyPlaceholders(value)
	}
	rest, providers := cutPlaceholders(value)
	for option, text := range login.Options {
		if option != "username" && option != "clientId" && !isOnlyPlaceholders(text) {
			return false
		}
	}
	// A comment or a repeated option could hold a former password.
	return len(providers) > 0 && !strings.Contains(rest, "/*") && !strings.Contains(rest, "//") && strings.Count(rest, "=") == len(login.Options)
}

// isOnlyPlaceholders reports whether a value is empty but for ${provider:key}s.
func isOnlyPlaceholders(value string) bool {
	rest, _ := cutPlaceholders(value)
	return strings.TrimSpace(rest) == ""
}

// cutPlaceholders returns a value without its placeholders, and their providers' names.
func cutPlaceholders(value string) (rest string, providers []string) {
	for {
		before, after, opened := strings.Cut(value, "${")
		inner, after, closed := strings.Cut(after, "}")
		if !opened || !closed {
			return rest + value, providers
		}
		if provider, _, named := strings.Cut(inner, ":"); named {
			providers = append(providers, provider)
		} else {
			before += "${" + inner + "}"
		}
		rest, value = rest+before, after
	}
}
