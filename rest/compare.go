package rest

import (
	"maps"
	"slices"
)

// compareConfig lets a deploy tell whether a secret has changed, when replies
// mask it. A hidden value stands for the stored one, as in a write.
func compareConfig(c *call) (reply, error) {
	object, err := c.flatObject()
	if err != nil {
		return reply{}, err
	}
	given, err := object.Settings()
	if err != nil {
		return reply{}, badBody(err)
	}
	stored, err := c.worker.Connector(c.Context(), c.name())
	if err != nil {
		return reply{}, err
	}
	both := map[string]string{}
	maps.Copy(both, stored.Config)
	maps.Copy(both, given)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool {
		old, wasSet := stored.Config[key]
		value, isSet := given[key]
		return key == "name" && !isSet || wasSet && isSet && (value == old || value == hidden && c.masks())
	})
	return found(map[string][]string{"keys": orEmpty(keys)}, nil)
}
