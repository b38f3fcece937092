package connect

import "log/slog"

// Provider brings plugins that are not compiled into the program, such as those in
// a folder that the worker's settings name. One Provider serves one worker.
type Provider interface {
	// Declare binds the provider's share of the worker's settings. It is called
	// first with their placeholders unresolved, and again once they are resolved.
	Declare(*Config)
	// ConfigProvider returns the config provider of a class that the worker lacks, or
	// nil. params are its config.providers.<name>.param.* settings. It may be called
	// before Plugins, since the worker's own settings can hold placeholders.
	ConfigProvider(class string, params map[string]string) ConfigLookup
	// Plugins is called once, as the worker is made. It may read files.
	Plugins(Host) Provided
	// Close ends whatever the provider has started. The worker has stopped.
	Close() error
}

// ConfigLookup finds the value of a ${provider:path:key} placeholder. It is safe for
// concurrent use, and bounds its own wait.
type ConfigLookup func(path, key string) (value string, found bool, err error)

// Host is what the worker lends a [Provider].
type Host struct {
	// Logger returns the logger of that name.
	Logger func(name string) *slog.Logger
	// Has reports whether the worker has a plugin of its own by that name or alias.
	Has func(class string) bool
	// Redact hides the worker's secrets in a text, and those of every config that
	// has used a provided plugin.
	Redact func(string) string
}

// Provided is what a [Provider] has found. A class that the worker has already is left out.
type Provided struct {
	Connectors []Plugin
	Converters []ConverterPlugin
	Transforms []TransformPlugin
	Predicates []PredicatePlugin
	// Unusable says that this worker cannot run them, so it does not offer them to
	// its group. Their declarations must say why.
	Unusable bool
	// Warnings are added to those of the worker's settings.
	Warnings []Warning
}
