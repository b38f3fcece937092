package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

var (
	// secretName matches keys that hold a secret, whoever declares them.
	secretName = regexp.MustCompile(`(?i)password|passwd|passphrase|secret|jaas\.config|keystore\.key$|` +
		`(credentials?|token|user\.info|pwd)$|credentials?[._-]?json|(api|access|private|account)[._-]?key`)
	// embeddedSecret finds one inside a login configuration or a URL.
	embeddedSecret = regexp.MustCompile(`(?i)(?:password|secret\w*)\s*=\s*(?:"([^"]+)"|'([^']+)'|([^\s;&"']+))|` +
		`://[^/:@\s]+:([^/@\s]+)@`)
)

const (
	// minCopiedSecret is the shortest secret that is looked for under other keys:
	// a shorter one turns up in them by chance.
	minCopiedSecret = 6
	// maxCopiedSecrets keeps that search linear in the size of a config.
	maxCopiedSecrets = 64
)

// identifies reports whether a key says what a config is for, and so must stay readable.
func identifies(key string) bool { return key == "name" || key == classKey || key == "task.class" }

// Mask returns config with its secrets hidden, also where they are copied under
// another key. A value that is only placeholders stays, since it holds none.
func (l *Loader) Mask(config map[string]string) map[string]string {
	found := l.declarations(config)
	declared := found.secrets
	var secrets []string
	for key, value := range config {
		if value = strings.TrimSpace(value); isSecret(key, declared) && len(value) >= minCopiedSecret && !provider.OnlyPlaceholders(value) {
			secrets = append(secrets, value)
		}
	}
	secrets = secrets[:min(len(secrets), maxCopiedSecrets)]
	masked := maps.Clone(config)
	for key, value := range config {
		secret := isSecret(key, declared) || found.unread[key] || len(embeddedSecrets(value)) > 0 ||
			!identifies(key) && slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(value, secret) })
		if secret && value != "" && !provider.OnlyPlaceholders(value) {
			masked[key] = provider.Hidden
		}
	}
	return masked
}

func isSecret(key string, declared []connect.Definition) bool {
	return hasSecretName(key) || slices.ContainsFunc(declared, func(d connect.Definition) bool {
		return d.IsSecret() && (d.Name == key || slices.Contains(d.Aliases, key))
	})
}

// secretNames remembers secretName's answers: it is slow, and configs share most keys.
var secretNames, _ = lru.New[string, bool](1024)

const longestRememberedKey = 256

func hasSecretName(key string) bool {
	secret, known := secretNames.Peek(key)
	if !known {
		if secret = secretName.MatchString(key); len(key) <= longestRememberedKey {
			secretNames.Add(strings.Clone(key), secret)
		}
	}
	return secret
}

func embeddedSecrets(value string) []string {
	if !strings.ContainsAny(value, "=@") { // every match has one
		return nil
	}
	var found []string
	for _, match := range embeddedSecret.FindAllStringSubmatch(value, -1) {
		for _, text := range match[1:] {
			if text != "" && !provider.OnlyPlaceholders(text) {
				found = append(found, text)
			}
		}
	}
	return found
}

// hideSecrets adds the secrets among settings to the set.
func hideSecrets(secrets *provider.Secrets, settings map[string]string, declared []connect.Definition) {
	for key, value := range settings {
		if isSecret(key, declared) && !provider.OnlyPlaceholders(value) {
			secrets.Add(value)
		}
		for _, text := range embeddedSecrets(value) {
			secrets.Add(text)
		}
	}
}
