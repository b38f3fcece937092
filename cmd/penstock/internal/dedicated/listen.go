package dedicated

import (
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/rest"
)

// javaListener is where Java's nodes listen for each other by default.
const javaListener = "http://:8083"

// CheckListen checks the value of --listen.
func CheckListen(address string) error {
	for _, scheme := range []string{"http://", "https://"} {
		address = strings.TrimPrefix(address, scheme)
	}
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(address, "/,@ ") {
		return errors.New("use HOST:PORT, as in 127.0.0.1:8083")
	}
	return nil
}

// apiOf returns the listener's settings, or nil if the node does not listen. top
// has the file's top-level keys that may concern it, with placeholders resolved.
func apiOf(top map[string]string, listen string, found *Findings, redact func(string) string) *rest.Settings {
	given := settingsOf(top).only(isAPIKey)
	if listen == "" && !firstSwitch(top, false, internalRESTKey) {
		for _, key := range slices.Sorted(maps.Keys(given)) {
			found.warn(key, key+" has no effect without --listen")
		}
		return nil
	}
	values := settingsOf(top).only(func(key string) bool { return isAPIKey(key) || strings.HasPrefix(key, "ssl.") }).values()
	hasListener := values["listeners"]+values["rest.host.name"]+values["rest.port"] != ""
	switch {
	case listen != "":
		if hasListener {
			found.warn("", "--listen replaces the address that the file gives")
		}
		delete(values, "rest.host.name")
		delete(values, "rest.port")
		values["listeners"] = withScheme(listen, values)
	case !hasListener:
		values["listeners"] = javaListener
	}
	if _, set := values["rest.mask.secrets"]; !set {
		values["rest.mask.secrets"] = "true" // Java shows a dedicated node's configs to nobody
	}
	api := &rest.Settings{PeersOnly: listen == ""}
	report := connect.Parse(api.Declare, values, nil)
	for _, p := range report.Problems {
		found.problem(p.Key, "%s", redact(p.Message))
	}
	for _, w := range report.KeyedWarnings {
		found.warn(w.Key, redact(w.Message))
	}
	for _, key := range report.Unknown {
		isWarnedOf := slices.ContainsFunc(report.KeyedWarnings, func(w connect.Warning) bool { return w.Key == key })
		if isAPIKey(key) && key != clientAuthKey && !isWarnedOf {
			found.warn(key, strconv.Quote(key)+" is not a setting and has no effect")
		}
	}
	return api
}

// withScheme makes a bare address https if the file asks for TLS on a listener.
func withScheme(address string, values map[string]string) string {
	isSecure := strings.Contains(strings.ToLower(values["listeners"]), "https://") ||
		strings.EqualFold(values[clientAuthKey], "required") || len(settingsOf(values).under("listeners.https.")) > 0
	switch {
	case strings.Contains(address, "://"):
		return address
	case isSecure:
		return "https://" + address
	}
	return "http://" + address
}
