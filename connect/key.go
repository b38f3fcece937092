package connect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const typePassword = "PASSWORD"

// Definition describes a declared setting.
type Definition struct {
	Name string
	// Type is STRING, PASSWORD, CLASS, BOOLEAN, INT, LONG, DOUBLE or LIST.
	Type string
	Doc  string
	// DefaultValue counts only with HasDefault.
	DefaultValue string
	HasDefault   bool
	IsRequired   bool
	// IsImportant says that most users should look at the setting.
	IsImportant bool
	// IsInert says that the setting is only recognised, to be warned of or refused.
	IsInert bool
	// IsKafkaTopic says that the value names a Kafka topic that the connector writes to.
	IsKafkaTopic bool
	// IsBookkeeping says that this topic holds the connector's own state.
	IsBookkeeping bool
	// Choices lists the legal values, if they are few.
	Choices []string
	// Aliases are other names the setting is accepted under.
	Aliases []string
}

// IsSecret reports whether the setting's value must be masked.
func (d Definition) IsSecret() bool { return d.Type == typePassword }

// Key is a setting being declared. Its methods chain.
type Key struct {
	Definition
	prefix   string
	set      func(string) error
	rules    []func(string) error
	parse    func(string) error
	foldCase bool
}

// Required makes a missing or blank value a problem.
func (k *Key) Required() *Key {
	k.IsRequired = true
	return k
}

// Important marks one of the few settings that most users should look at. Forms
// show it with the required ones, before the rest.
func (k *Key) Important() *Key {
	k.IsImportant = true
	return k
}

// Default gives the text that is parsed when the key is not set.
func (k *Key) Default(text string) *Key {
	k.DefaultValue, k.HasDefault = text, true
	return k
}

// KafkaTopic marks the value as the name of a Kafka topic that the connector
// writes to, or a list as several. The worker refuses one of its own topics
// there, and its doctor checks the right to write. For a source that marks no
// key, it takes those named topic or *.topic, unless they start with "source.".
func (k *Key) KafkaTopic() *Key {
	k.IsKafkaTopic = true
	return k
}

// BookkeepingTopic is [Key.KafkaTopic] for a topic that holds the connector's own
// state, to which no record may route itself.
func (k *Key) BookkeepingTopic() *Key {
	k.IsBookkeeping = true
	return k.KafkaTopic()
}

// Alias accepts the setting under other names too. Two names with different
// values are a problem.
func (k *Key) Alias(names ...string) *Key {
	for _, name := range names {
		k.Aliases = append(k.Aliases, k.prefix+name)
	}
	return k
}

// Validate adds a rule for the value's text. Its error should give the fix;
// the key and the value are put in front of it.
func (k *Key) Validate(rule func(text string) error) *Key {
	k.rules = append(k.rules, rule)
	return k
}

// Parse gives the function that stores a value of a type of the plugin's own,
// such as a compiled pattern. It runs once the text has passed every rule, and
// not at all for a key that is unset and has no default. Its error is reported
// as that of [Key.Validate] is. See also [Into].
func (k *Key) Parse(parse func(text string) error) *Key {
	k.parse = parse
	return k
}

// Into returns a function for [Key.Parse] that stores parse's result in dst.
func Into[T any](dst *T, parse func(text string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*dst = value
		}
		return err
	}
}

// AtLeast bounds a number from below.
func (k *Key) AtLeast(least float64) *Key {
	return k.Validate(func(text string) error {
		if n, _ := strconv.ParseFloat(text, 64); n < least {
			return fmt.Errorf("use %s or more", formatNumber(least))
		}
		return nil
	})
}

// AtMost bounds a number from above.
func (k *Key) AtMost(most float64) *Key {
	return k.Validate(func(text string) error {
		if n, _ := strconv.ParseFloat(text, 64); n > most {
			return fmt.Errorf("use %s or less", formatNumber(most))
		}
		return nil
	})
}

// OneOf limits the value to the choices.
func (k *Key) OneOf(choices ...string) *Key {
	k.Choices = choices
	return k.Validate(func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("use one of: %s", strings.Join(choices, ", "))
		}
		return nil
	})
}

// AnyCase lets [Key.OneOf] match in any case; the field gets the choice's
// own spelling.
func (k *Key) AnyCase() *Key {
	k.foldCase = true
	return k
}

// assign parses text into the bound field and applies the rules.
func (k *Key) assign(text string) error {
	if k.foldCase {
		for _, choice := range k.Choices {
			if strings.EqualFold(choice, text) {
				text = choice
			}
		}
	}
	if err := k.set(text); err != nil {
		return err
	}
	for _, rule := range k.rules {
		if err := rule(text); err != nil {
			return err
		}
	}
	if k.parse != nil {
		return k.parse(text)
	}
	return nil
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
