package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// checkWithoutSecrets runs check on copies of the file that have no config provider.
// One fault can hide later checks, so a value that fails for want of a secret is
// taken out, and the rest is checked again.
func (f *checkedFile) checkWithoutSecrets(check func(trial *checkedFile)) {
	given := f.connector.Values
	values := maps.Clone(given)
	maps.DeleteFunc(values, func(key, _ string) bool { return strings.Contains("."+key, ".config.providers") })
	for key, value := range values {
		// Without an address, which is required, little else would be checked.
		if strings.HasSuffix(key, "bootstrap.servers") && needsSecret(value) {
			values[key] = key + ".invalid:9092"
		}
	}
	var removed []string
	for {
		trial := &checkedFile{Path: f.Path, connector: f.connector}
		trial.connector.Values = maps.Clone(values)
		check(trial)
		before, excused := len(removed), map[string]bool{}
		for _, p := range trial.Problems {
			if needsSecret(given[p.Key]) || isSecurityKey(p.Key) && isMissingFile(p.Message) {
				excused[p.Message] = true
				removed = append(removed, removeWithItsLogin(values, p.Key)...)
			}
		}
		problems := slices.DeleteFunc(trial.Problems, func(p problem) bool {
			return excused[p.Message] || slices.Contains(removed[:before], p.Key)
		})
		if len(problems) > 0 || len(removed) == before {
			f.Problems = append(f.Problems, problems...)
			f.Warnings = append(f.Warnings, slices.DeleteFunc(trial.Warnings, func(warning string) bool {
				return strings.Contains(warning, "holds a placeholder that stays as text")
			})...)
			break
		}
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if needsSecret(given[key]) || slices.Contains(removed, key) {
			f.Unchecked = append(f.Unchecked, key)
		}
	}
}

func needsSecret(value string) bool {
	_, providers := cutPlaceholders(value)
	return len(providers) > 0 || strings.TrimSpace(value) == hiddenValue
}

func isMissingFile(message string) bool {
	return strings.Contains(message, "no such file") || strings.Contains(message, "permission denied")
}

func isSecurityKey(key string) bool {
	_, isLogin := loginPrefix(key)
	return isLogin || strings.Contains(key, "credentials")
}

// loginPrefix returns what precedes one of Kafka's security keys.
func loginPrefix(key string) (prefix string, isLogin bool) {
	for _, start := range []string{".ssl.", ".sasl.", ".security.protocol"} {
		if at := strings.Index("."+key, start); at >= 0 {
			return key[:at], true
		}
	}
	return "", false
}

// removeWithItsLogin removes a key. A client's security keys go together, since
// the others are wrong without it.
func removeWithItsLogin(values map[string]string, key string) (removed []string) {
	prefix, isLogin := loginPrefix(key)
	for other := range values {
		if otherPrefix, ok := loginPrefix(other); other == key || isLogin && ok && otherPrefix == prefix {
			delete(values, other)
			removed = append(removed, other)
		}
	}
	return removed
}

// warnOfProviders finds placeholders that the worker would leave as text. It does
// not name the provider, since the text may be a secret that looks like a placeholder.
func (f *checkedFile) warnOfProviders(worker map[string]string) {
	declared := connect.SplitList(worker["config.providers"])
	for _, key := range slices.Sorted(maps.Keys(f.connector.Values)) {
		_, providers := cutPlaceholders(f.connector.Values[key])
		if slices.ContainsFunc(providers, func(name string) bool { return !slices.Contains(declared, name) }) {
			f.Warnings = append(f.Warnings, fmt.Sprintf("%s holds a placeholder whose provider is not in the worker's config.providers, so it stays as text", key))
		}
	}
}
