package connect

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Config collects a declaration of settings. Each key is written once, bound
// to its field; that drives parsing, validation, masking and the reference
// pages. Fields are filled after the declaring function returns, and keep
// their value if the key is neither set nor has a default. The field of a
// string, password, class or list may be nil, for a key with a [Key.Parse].
type Config struct {
	*declaration
	prefix string
}

type declaration struct {
	values, worker map[string]string
	keys           []*Key
	spare          []Key // allocated together: a Kafka client alone declares dozens
	checks         []check
	claimed        []string // prefixes that account for every key under them
	report         Report
}

const keysPerAllocation = 16

type check struct {
	run    func() error
	prefix string
	needs  []string
}

// String declares a text setting. Like every value, it is trimmed.
func (c *Config) String(dst *string, name, doc string) *Key {
	return c.key(name, "STRING", doc, func(text string) error { store(dst, text); return nil })
}

// Password declares a secret, which is masked wherever settings are shown.
func (c *Config) Password(dst *string, name, doc string) *Key {
	k := c.String(dst, name, doc)
	k.Type = typePassword
	return k
}

// Class declares the name of a plugin.
func (c *Config) Class(dst *string, name, doc string) *Key {
	k := c.String(dst, name, doc)
	k.Type = "CLASS"
	return k
}

// Bool declares a setting that is true or false, in any case.
func (c *Config) Bool(dst *bool, name, doc string) *Key {
	return c.key(name, "BOOLEAN", doc, func(text string) error {
		if *dst = strings.EqualFold(text, "true"); !*dst && !strings.EqualFold(text, "false") {
			return errors.New("use true or false")
		}
		return nil
	})
}

// Int declares a whole number of at most 32 bits.
func (c *Config) Int(dst *int, name, doc string) *Key {
	return c.integer(name, "INT", doc, 32, func(n int64) { *dst = int(n) })
}

// Int64 declares a whole number.
func (c *Config) Int64(dst *int64, name, doc string) *Key {
	return c.integer(name, "LONG", doc, 64, func(n int64) { *dst = n })
}

// Millis declares a duration in whole milliseconds. One too long for a
// time.Duration becomes the longest there is.
func (c *Config) Millis(dst *time.Duration, name, doc string) *Key {
	return c.integer(name, "LONG", doc, 64, func(n int64) { *dst = saturate(n, time.Millisecond) })
}

// Seconds is like [Config.Millis], in whole seconds.
func (c *Config) Seconds(dst *time.Duration, name, doc string) *Key {
	return c.integer(name, "LONG", doc, 64, func(n int64) { *dst = saturate(n, time.Second) })
}

// Float declares a decimal number.
func (c *Config) Float(dst *float64, name, doc string) *Key {
	return c.key(name, "DOUBLE", doc, func(text string) (err error) {
		if *dst, err = strconv.ParseFloat(text, 64); err != nil || math.IsNaN(*dst) {
			return errors.New("use a number such as 1.5")
		}
		return nil
	})
}

// List declares a comma-separated list.
func (c *Config) List(dst *[]string, name, doc string) *Key {
	return c.key(name, "LIST", doc, func(text string) error { store(dst, SplitList(text)); return nil })
}

// NoEffect declares a setting that is accepted for compatibility. Setting it
// gives a warning with the reason.
func (c *Config) NoEffect(name, reason string) *Key {
	return c.inert(name, "Has no effect: "+reason+".", func(string) error {
		c.WarnOn(name, "%s%s has no effect: %s", c.prefix, name, reason)
		return nil
	})
}

// Refuse declares a setting that must not be ignored and cannot be honoured.
// Any value but an empty one is a problem; fix says why, and what to do.
func (c *Config) Refuse(name, fix string) *Key {
	return c.inert(name, "Refused: "+fix+".", func(text string) error {
		if text == "" {
			return nil
		}
		return errors.New(fix)
	})
}

// Under makes a nested declaration whose keys all start with prefix.
func (c *Config) Under(prefix string, declare func(*Config)) {
	declare(&Config{declaration: c.declaration, prefix: c.prefix + prefix})
}

// Prefixed returns the settings under prefix, with the prefix cut off, and
// keeps them from being reported as unknown.
func (c *Config) Prefixed(prefix string) map[string]string {
	prefix = c.prefix + prefix
	c.claimed = append(c.claimed, prefix)
	found := map[string]string{}
	for name, value := range c.values {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = trim(value)
		}
	}
	return found
}

// All returns every setting of this declaration as it was given, untrimmed, and keeps
// them from being reported as unknown. It is for a plugin that passes them on.
func (c *Config) All() map[string]string {
	all := c.Prefixed("")
	for name := range all {
		all[name] = c.values[c.prefix+name]
	}
	return all
}

// Lookup returns a setting's trimmed text, for declarations and checks that
// depend on whether and how it was given.
func (c *Config) Lookup(name string) (string, bool) {
	value, ok := c.values[c.prefix+name]
	return trim(value), ok
}

// LookupWorker is [Config.Lookup] for the settings of the hosting worker.
func (c *Config) LookupWorker(name string) (string, bool) {
	value, ok := c.worker[name]
	return trim(value), ok
}

// Check adds a rule that spans settings. It runs after parsing, unless one of
// the keys it needs has a problem. Its error is put on the keys named by
// [Fault], else on the first key it needs; joined errors are put separately.
func (c *Config) Check(rule func() error, needs ...string) {
	c.checks = append(c.checks, check{run: rule, prefix: c.prefix, needs: needs})
}

// Warn adds a warning about the settings as a whole, from a declaration or a
// check. Prefer [Config.WarnOn], which lets a form show it beside its key.
func (c *Config) Warn(format string, args ...any) {
	c.warn("", fmt.Sprintf(format, args...))
}

// WarnOn adds a warning about the setting name. The text should name it too.
func (c *Config) WarnOn(name, format string, args ...any) {
	c.warn(c.prefix+name, fmt.Sprintf(format, args...))
}

// Fault returns an error for [Config.Check] that is put on each of keys.
func Fault(err error, keys ...string) error { return faultError{err, keys} }

type faultError struct {
	error
	keys []string
}

func (e faultError) Unwrap() error { return e.error }

// SplitList splits a comma-separated setting as [Config.List] does.
func SplitList(text string) []string {
	if trim(text) == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = trim(item)
	}
	return items
}

func (c *Config) key(name, kind, doc string, set func(string) error) *Key {
	if len(c.spare) == 0 {
		c.spare = make([]Key, keysPerAllocation)
	}
	k := &c.spare[0]
	c.spare = c.spare[1:]
	k.Name, k.Type, k.Doc, k.prefix, k.set = c.prefix+name, kind, doc, c.prefix, set
	c.keys = append(c.keys, k)
	return k
}

func (c *Config) inert(name, doc string, set func(string) error) *Key {
	k := c.key(name, "STRING", doc, set)
	k.IsInert = true
	return k
}

func (c *Config) integer(name, kind, doc string, bits int, set func(int64)) *Key {
	return c.key(name, kind, doc, func(text string) error {
		n, err := strconv.ParseInt(text, 10, bits)
		switch {
		case errors.Is(err, strconv.ErrRange):
			return fmt.Errorf("use a whole number that fits in %d bits", bits)
		case err != nil:
			return errors.New("use a whole number, with no unit or separator")
		}
		set(n)
		return nil
	})
}

func store[T any](dst *T, value T) {
	if dst != nil {
		*dst = value
	}
}

func saturate(n int64, unit time.Duration) time.Duration {
	limit := int64(math.MaxInt64 / unit)
	return time.Duration(min(max(n, -limit), limit)) * unit
}

// trim drops spaces and control characters, as Java does.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}
