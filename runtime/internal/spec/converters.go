package spec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

var parts = []connect.Part{connect.PartKey, connect.PartValue, connect.PartHeader}

func converterKey(part connect.Part) string { return string(part) + ".converter" }

// declareConverter declares a connector's converter, and returns nil if it names none.
func declareConverter(c *connect.Config, part connect.Part, plugins *catalog.Catalog) connect.Converter {
	key := converterKey(part)
	name, _ := c.Lookup(key)
	class, notFound := plugins.Converter(part, name)
	setting := c.Class(nil, key, fmt.Sprintf("Turns each %s into bytes, or for a sink, reads it. It defaults to the worker's; "+
		"once it is set, only this connector's %s.* settings apply.", part, key))
	switch {
	case name == "":
		warnOfSettingsWithoutClass(c, key)
	case notFound != nil:
		c.Prefixed(key + ".")
		setting.Validate(func(string) error { return notFound })
	default:
		converter := class.New()
		c.Under(key+".", converter.Declare)
		return converter
	}
	return nil
}

// declareDefaultConverter declares the worker's converter. One that is not
// available stops only the connectors that would inherit it.
func declareDefaultConverter(c *connect.Config, part connect.Part, plugins *catalog.Catalog) {
	key := converterKey(part)
	c.Class(nil, key, fmt.Sprintf("The %s converter of connectors that name none. "+
		"Its settings go under %s.*. With no converter set, bytes and strings pass through.", part, key))
	name, _ := c.Lookup(key)
	switch class, notFound := plugins.Converter(part, name); {
	case name == "":
		warnOfSettingsWithoutClass(c, key)
	case notFound != nil:
		c.Prefixed(key + ".")
		c.WarnOn(key, "%s=%.200s is not available, so connectors that would inherit it must set their own %s", key, name, key)
	default:
		if err := registryProblems(c, key, class); err != nil {
			c.Prefixed(key + ".")
			c.WarnOn(key, "%s=%s cannot be used as it is set, so connectors that would inherit it must set their own %s: %v", key, name, key, err)
		} else {
			c.Under(key+".", class.New().Declare)
		}
	}
}

// registryProblems checks a default registry converter apart from the worker's other
// settings. Workers' files often name one with no URL, and Java starts with them.
func registryProblems(c *connect.Config, key string, class connect.ConverterPlugin) error {
	if !strings.HasPrefix(class.Class, "io.confluent.connect.") {
		return nil
	}
	declare := func(c *connect.Config) { c.Under(key+".", class.New().Declare) }
	given := map[string]string{}
	for _, d := range connect.Parse(declare, nil, nil).Definitions {
		for _, name := range append(d.Aliases, d.Name) {
			if value, ok := c.Lookup(name); ok {
				given[name] = value
			}
		}
	}
	return connect.Parse(declare, given, nil).Err()
}

func warnOfSettingsWithoutClass(c *connect.Config, key string) {
	for _, name := range sortedKeys(c.Prefixed(key + ".")) {
		if "."+name != versionSuffix {
			c.WarnOn(key+"."+name, "%s.%s has no effect unless %s is set beside it", key, name, key)
		}
	}
}

// IsConverterKey reports whether a key names a converter or is one's setting.
func IsConverterKey(key string) bool {
	part, rest, _ := strings.Cut(key, ".")
	return (rest == "converter" || strings.HasPrefix(rest, "converter.")) && slices.Contains(parts, connect.Part(part))
}

// CheckDefaultConverters checks the worker's converter settings again, now that
// the program's own converters are known. Its warnings replace the earlier ones
// on those keys.
func (l *Loader) CheckDefaultConverters() ([]connect.Warning, error) {
	values := maps.Clone(l.workerValues)
	maps.DeleteFunc(values, func(key, _ string) bool { return !IsConverterKey(key) })
	var report connect.Report
	err := guard(func() {
		report = connect.Parse(func(c *connect.Config) {
			for _, part := range parts {
				declareDefaultConverter(c, part, l.Plugins)
			}
		}, values, l.workerValues)
	})
	declared := l.declarations(values)
	if err != nil {
		err = fmt.Errorf("%s=%.200s %w", declared.panicked, values[declared.panicked], err)
	}
	var secrets provider.Secrets
	hideSecrets(&secrets, values, declared.secrets)
	if err = cmp.Or(err, report.Err()); err != nil {
		return nil, errors.New(secrets.Redact(err.Error()))
	}
	warnings := AllWarnings(report)
	for i := range warnings {
		warnings[i].Message = secrets.Redact(warnings[i].Message)
	}
	return warnings, nil
}

// inheritConverters gives a converter to each part for which the connector names
// none: the worker's, unless the connector passes bytes through by default.
func (v *validation) inheritConverters(passThrough bool) {
	c := v.connector
	for i, converter := range []*connect.Converter{&c.KeyConverter, &c.ValueConverter, &c.HeaderConverter} {
		if *converter != nil {
			continue
		}
		var err error
		if *converter, err = v.inheritConverter(parts[i], passThrough); err != nil {
			v.problem(converterKey(parts[i]), err)
		}
	}
}

func (v *validation) inheritConverter(part connect.Part, passThrough bool) (connect.Converter, error) {
	worker := v.loader.workerValues
	given := func(part connect.Part) string { return strings.TrimSpace(worker[converterKey(part)]) }
	key, name, rawHeaders := converterKey(part), given(part), false
	if passThrough {
		name = ""
	}
	switch {
	case name == "" && part != connect.PartHeader:
		return convert.PassThrough(), nil
	case name == "":
		// A worker file that sets converters is Java's, and gets Java's default.
		name = "SimpleHeaderConverter"
		rawHeaders = passThrough || given(connect.PartKey) == "" && given(connect.PartValue) == ""
	}
	class, err := v.loader.Plugins.Converter(part, name)
	if err != nil {
		return nil, fmt.Errorf("%s is not set, and the worker's default, %.200s, cannot stand in: %w", key, name, err)
	}
	converter, settings := class.New(), withPrefix(key+".", under(worker, key+"."))
	report := connect.Parse(func(c *connect.Config) { c.Under(key+".", converter.Declare) }, settings, worker)
	hideSecrets(&v.connector.secrets, settings, report.Definitions)
	if err := report.Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("the worker's %s is unusable", key), err)
	}
	if rawHeaders {
		return rawHeaderConverter{otherwise: converter}, nil
	}
	return converter, nil
}

// rawHeaderConverter passes bytes and strings through. It needs another converter
// for the numbers and structures that transforms put in headers.
type rawHeaderConverter struct{ otherwise connect.Converter }

func (rawHeaderConverter) Declare(*connect.Config) {}

// KeepsBytes lets a source's batches be forwarded undecoded.
func (rawHeaderConverter) KeepsBytes() {}

func (h rawHeaderConverter) Encode(ctx context.Context, c *connect.Conversion, d connect.Data) ([]byte, error) {
	if d.Value == nil {
		return d.Raw, nil
	}
	if raw, ok := d.Value.([]byte); ok {
		return raw, nil
	}
	return h.otherwise.Encode(ctx, c, d)
}

func (rawHeaderConverter) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	return connect.Bytes(b), nil
}
