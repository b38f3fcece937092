package mirror

import (
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/internal/java"
)

// groupFilter decides which consumer groups are translated.
type groupFilter struct {
	include, exclude java.Patterns
	invalid          error
}

// declare hands a pattern that does not compile to onInvalid, whose error refuses the config.
func (f *groupFilter) declare(c *connect.Config, purpose string, onInvalid func(key string, err error) error) {
	patterns := func(dst *java.Patterns, key, doc string) *connect.Key {
		return c.List(nil, key, doc).Parse(func(text string) (err error) {
			if *dst, err = copier.ParsePatterns(text); err == nil {
				return nil
			}
			f.invalid = fmt.Errorf("%s: %w", key, err)
			return onInvalid(key, err)
		})
	}
	patterns(&f.include, "groups", "Java patterns of the consumer groups "+purpose+".").Important().Default(".*")
	patterns(&f.exclude, "groups.exclude", "Java patterns of groups to leave out.").Default(groups.DefaultExclude).Alias("groups.blacklist")
}

func (f *groupFilter) matches(group string) (bool, error) {
	included, includeErr := f.include.Matches(group)
	excluded, excludeErr := f.exclude.Matches(group)
	return included && !excluded, errors.Join(f.invalid, includeErr, excludeErr)
}

// declareGroupFilter is for the source class, whose copy does not depend on it.
func declareGroupFilter(c *connect.Config) func(group string) (bool, error) {
	f := new(groupFilter)
	f.declare(c, "that `penstock mirror` moves", func(key string, err error) error {
		c.WarnOn(key, "%s cannot be used, so `penstock mirror` must be told its groups: %v", key, err)
		return nil
	})
	// Dedicated mode gives this name, and runs the checkpoint class beside it.
	const syncKey = "sync.group.offsets.enabled"
	name, _ := c.Lookup("name")
	if value, _ := c.Lookup(syncKey); strings.EqualFold(value, "true") && name != "MirrorSourceConnector" {
		c.WarnOn(syncKey, "%s has no effect on this connector: a MirrorCheckpointConnector syncs groups", syncKey)
	}
	return f.matches
}
