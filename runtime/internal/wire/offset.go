package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// EncodeOffsetKey returns the offset topic key of a connector's source
// partition. Java compares these bytes, so the partition's order matters.
func EncodeOffsetKey(connector string, partition connect.Fields) ([]byte, error) {
	key := append(java.AppendJSONString([]byte("["), connector), ',')
	if partition == nil {
		return append(key, "null]"...), nil
	}
	key, err := appendObject(key, partition)
	if err != nil {
		return nil, fmt.Errorf("source partition: %w", err)
	}
	return append(key, ']'), nil
}

// DecodeOffsetKey undoes [EncodeOffsetKey], but for the order of the partition.
func DecodeOffsetKey(key []byte) (connector string, partition connect.Fields, err error) {
	errShape := errors.New(`its key is not ["connector",{partition}]`)
	pair, err := decodeExact[[]any](key)
	if err != nil || len(pair) != 2 {
		return "", nil, errShape
	}
	connector, named := pair[0].(string)
	members, isObject := pair[1].(map[string]any)
	if !named || !isObject && pair[1] != nil {
		return "", nil, errShape
	}
	partition, err = FieldsOf(members)
	return connector, partition, err
}

// PartitionID returns a text that is equal for equal source partitions,
// whatever the order of their members.
func PartitionID(partition connect.Fields) (string, error) {
	if partition == nil {
		return "null", nil
	}
	sorted := slices.SortedFunc(slices.Values(partition), func(a, b connect.Field) int {
		return strings.Compare(a.Name, b.Name)
	})
	for i, f := range sorted {
		if number, ok := f.Value.(connect.Number); ok { // as it is read back
			sorted[i].Value = parseNumber(json.Number(number))
		}
	}
	id, err := appendObject(nil, sorted)
	if err != nil {
		return "", fmt.Errorf("source partition: %w", err)
	}
	return string(id), nil
}

// EncodeOffset returns an offset's value, or a tombstone for nil.
func EncodeOffset(offset connect.Fields) ([]byte, error) {
	if offset == nil {
		return nil, nil
	}
	value, err := appendObject(nil, offset)
	if err != nil {
		return nil, fmt.Errorf("offset: %w", err)
	}
	return value, nil
}

// DecodeOffset undoes [EncodeOffset].
func DecodeOffset(value []byte) (connect.Fields, error) {
	if value == nil {
		return nil, nil
	}
	members, err := decodeExact[map[string]any](value)
	if err != nil {
		return nil, err
	}
	return FieldsOf(members)
}
