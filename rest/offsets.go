package rest

import (
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/runtime"
)

type offsetList struct {
	Offsets []runtime.Offset `json:"offsets"`
}

type message struct {
	Message string `json:"message"`
}

func getOffsets(c *call) (reply, error) {
	offsets, err := c.worker.Offsets(c.Context(), c.name())
	return found(offsetList{orEmpty(offsets)}, err)
}

func alterOffsets(c *call) (reply, error) {
	offsets, err := c.offsets()
	if err != nil {
		return reply{}, err
	}
	text, err := c.worker.AlterOffsets(c.Context(), c.name(), offsets)
	return found(message{text}, err)
}

// offsets refuses unknown members, since a misspelt "offset" would delete one.
func (c *call) offsets() ([]runtime.Offset, error) {
	body, err := c.object()
	if err != nil {
		return nil, err
	}
	if err := onlyMembers(body, `send {"offsets": [...]} alone`, "offsets"); err != nil {
		return nil, err
	}
	entries, isList := body["offsets"].([]any)
	if !isList && body["offsets"] != nil {
		return nil, badBody(errors.New(`"offsets" must be an array`))
	}
	offsets := make([]runtime.Offset, len(entries))
	for i, entry := range entries {
		if offsets[i], err = offsetFrom(entry, fmt.Sprintf("offsets[%d]", i)); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

func offsetFrom(entry any, place string) (offset runtime.Offset, err error) {
	shape := place + ` must be an object with "partition" and "offset"`
	members, isObject := entry.(map[string]any)
	if !isObject {
		return offset, badBody(errors.New(shape))
	}
	if err := onlyMembers(members, shape, "partition", "offset"); err != nil {
		return offset, err
	}
	for _, name := range []string{"partition", "offset"} {
		if _, isObject := members[name].(map[string]any); !isObject && members[name] != nil {
			return offset, badBody(fmt.Errorf("%s.%s must be an object or null", place, name))
		}
	}
	offset.Partition, _ = members["partition"].(map[string]any)
	offset.Offset, _ = members["offset"].(map[string]any)
	return offset, nil
}

func resetOffsets(c *call) (reply, error) {
	text, err := c.worker.ResetOffsets(c.Context(), c.name())
	return found(message{text}, err)
}
