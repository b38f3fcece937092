package spec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/convert"
)

// role is the part of a record that a converter serves.
type role string

const (
	keyRole    role = "key"
	valueRole  role = "value"
	headerRole role = "header"
)

var roles = []role{keyRole, valueRole, headerRole}

func (r role) setting() string { return string(r) + ".converter" }

// find returns a new converter of that class.
func (r role) find(name string) (convert.Converter, error) {
	serves := func(class convert.Class) bool {
		return r == headerRole && class.Header || r != headerRole && class.Record
	}
	if class, ok := convert.Find(name); ok && serves(class) {
		return class.New(), nil
	}
	var available []string
	for _, class := range convert.Classes() {
		if serves(class) {
			available = append(available, class.Name)
		}
	}
	return nil, fmt.Errorf("there is no such %s converter: use one of %s", r, strings.Join(available, ", "))
}

// declareDefault declares the worker's converter. One that is not available
// stops only the connectors that would inherit it.
func (r role) declareDefault(c *connect.Config) {
	c.Class(new(string), r.setting(), fmt.Sprintf("The %s converter of connectors that name none. "+
		"Its settings go under %s.*. With no converter set, bytes and strings pass through.", r, r.setting()))
	name, _ := c.Lookup(r.setting())
	converter, err := r.find(name)
	switch {
	case name == "":
		r.warnOfOrphans(c)
	case err != nil:
		c.Prefixed(r.setting() + ".")
		c.WarnOn(r.setting(), "%s=%.200s is not available, so connectors that would inherit it must set their own %s",
			r.setting(), name, r.setting())
	default:
		c.Under(r.setting()+".", converter.Declare)
	}
}

// declare declares a connector's converter, and returns nil if it names none.
func (r role) declare(c *connect.Config) convert.Converter {
	name, _ := c.Lookup(r.setting())
	converter, err := r.find(name)
	key := c.Class(new(string), r.setting(), fmt.Sprintf("Turns each %s into bytes. It defaults to the worker's; "+
		"once it is set, only this connector's %s.* settings apply.", r, r.setting()))
	switch {
	case name == "":
		r.warnOfOrphans(c)
	case err != nil:
		c.Prefixed(r.setting() + ".")
		key.Validate(func(string) error { return err })
	default:
		c.Under(r.setting()+".", converter.Declare)
	}
	return converter
}

func (r role) warnOfOrphans(c *connect.Config) {
	for _, name := range sortedKeys(c.Prefixed(r.setting() + ".")) {
		if "."+name != versionSuffix {
			c.WarnOn(r.setting()+"."+name, "%s.%s has no effect unless %s is set beside it", r.setting(), name, r.setting())
		}
	}
}

// inherit returns the converter of a connector that names none.
func (r role) inherit(worker map[string]string, defaults connect.Defaults) (convert.Converter, error) {
	given := func(r role) string { return strings.TrimSpace(worker[r.setting()]) }
	name, passThrough := given(r), false
	if defaults.OwnConverters {
		name = ""
	}
	switch {
	case name == "" && r != headerRole:
		return convert.PassThrough(), nil
	case name == "":
		// A worker file that sets converters is Java's, and gets Java's default.
		name = "SimpleHeaderConverter"
		passThrough = defaults.OwnConverters || given(keyRole) == "" && given(valueRole) == ""
	}
	converter, err := r.find(name)
	if err != nil {
		return nil, fmt.Errorf("%s is not set, and the worker's default, %.200s, cannot stand in: %w", r.setting(), name, err)
	}
	prefix := r.setting() + "."
	if err := parseUnder(prefix, converter.Declare, under(worker, prefix)).Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("the worker's %s is unusable", r.setting()), err)
	}
	if passThrough {
		return rawHeaders{converter}, nil
	}
	return converter, nil
}

// rawHeaders passes bytes and strings through, and leaves to its Converter the
// numbers and structures that transforms put in headers.
type rawHeaders struct{ convert.Converter }

func (h rawHeaders) Convert(d connect.Data) ([]byte, error) {
	if d.Value == nil {
		return d.Raw, nil
	}
	if raw, ok := d.Value.([]byte); ok {
		return raw, nil
	}
	return h.Converter.Convert(d)
}
