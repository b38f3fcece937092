package model

import (
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
)

// AppendScalar appends a number or a boolean as Java prints it. It reports
// false for any other value.
func AppendScalar(dst []byte, value any) ([]byte, bool) {
	switch v := value.(type) {
	case float64:
		return java.AppendFloat(dst, v, 64), true
	case float32:
		return java.AppendFloat(dst, float64(v), 32), true
	case bool:
		return strconv.AppendBool(dst, v), true
	case connect.Decimal:
		return jsondata.AppendDecimal(dst, v), true
	}
	if n, ok := Integer(value); ok {
		return strconv.AppendInt(dst, n, 10), true
	}
	return dst, false
}

// Integer widens an integer of any size. It reports false for any other value.
func Integer(value any) (int64, bool) {
	switch v := value.(type) {
	case int64:
		return v, true
	case int32:
		return int64(v), true
	case int16:
		return int64(v), true
	case int8:
		return int64(v), true
	}
	return 0, false
}
