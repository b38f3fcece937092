package convert

import (
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// appendPlain is appendValue with no schema, and with a short way for what parsed JSON holds.
func (j *jsonConverter) appendPlain(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case string:
		return java.AppendJSONString(dst, v), nil
	case int64:
		return strconv.AppendInt(dst, v, 10), nil
	case float64:
		return appendJSONFloat(dst, v, 64), nil
	case bool:
		return strconv.AppendBool(dst, v), nil
	}
	return j.appendValue(dst, schemaless, value)
}

func hasTextKeys(m *connect.Map) bool {
	for i := range m.Entries {
		if _, ok := m.Entries[i].Key.(string); !ok {
			return false
		}
	}
	return true
}

// appendObject writes a map that has no schema, and only text for keys.
func (j *jsonConverter) appendObject(dst []byte, m *connect.Map) (_ []byte, err error) {
	dst = append(dst, '{')
	for i, entry := range m.Entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(java.AppendJSONString(dst, entry.Key.(string)), ':')
		if dst, err = j.appendPlain(dst, entry.Value); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}
