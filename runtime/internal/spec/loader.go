// Package spec turns a connector's config into what is needed to run it. It
// declares the settings that connectors share, and validates without touching
// the network, unless it is asked to verify.
package spec

import (
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

// Loader reads connectors' configs for one worker. It is safe for concurrent use.
type Loader struct {
	// Plugins are the worker's plugins.
	Plugins *catalog.Catalog

	worker         *Worker
	workerValues   map[string]string
	providers      *provider.Set
	internalTopics []string
	// inherited has the clients of a connector that overrides nothing, once one is loaded.
	inherited atomic.Pointer[clients]
	// providedSecrets is for RedactProvided.
	providedSecrets *lru.Cache[string, provider.Secrets]
}

// NewLoader makes a loader. values are the worker's resolved settings, with
// bootstrap.servers filled in.
func NewLoader(plugins *catalog.Catalog, w *Worker, values map[string]string, providers *provider.Set, internalTopics []string) *Loader {
	secrets, _ := lru.New[string, provider.Secrets](maxRememberedSecrets) // fails only for a size below 1
	return &Loader{Plugins: plugins, worker: w, workerValues: values, providers: providers, internalTopics: internalTopics, providedSecrets: secrets}
}

// Definitions returns the settings of a plugin of any kind. A connector's own
// come first, then those that connectors share.
func (l *Loader) Definitions(name string) ([]connect.Definition, bool) {
	entry, found := l.Plugins.FindAny(name)
	if !found {
		return nil, false
	}
	if entry.Kind == catalog.Connector {
		_, report := l.Load(map[string]string{classKey: entry.Class})
		return report.Definitions, true
	}
	report, _ := l.parsePlugin(entry, "", nil) // validating a config that uses it reports a panic
	return report.Definitions, true
}
