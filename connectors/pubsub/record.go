package pubsub

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

var (
	requiredBytes  = &connect.Schema{Type: connect.TypeBytes}
	requiredString = &connect.Schema{Type: connect.TypeString}
)

// body is never null: a message of attributes alone must not become a tombstone.
func body(m *content) connect.Data {
	if m.Data == nil {
		return connect.Data{Schema: requiredBytes, Raw: []byte{}}
	}
	return connect.Data{Schema: requiredBytes, Raw: m.Data}
}

// writable reports whether a record can have that timestamp, which is from 1970 to 2262.
func writable(millis int64) bool {
	return millis >= 0 && millis <= math.MaxInt64/int64(time.Millisecond)
}

// epochMillis reads a timestamp that can be written.
func epochMillis(text string, otherwise time.Time) time.Time {
	if text != "" {
		if millis, err := strconv.ParseInt(text, 10, 64); err == nil && writable(millis) {
			return time.UnixMilli(millis)
		}
	}
	return otherwise
}

// attributeHeaders sorts by name, since attributes have no order.
func attributeHeaders(attributes map[string]string, except string) []connect.Header {
	if len(attributes) == 0 {
		return nil
	}
	headers := make([]connect.Header, 0, len(attributes))
	for name, value := range attributes {
		if name != except {
			headers = append(headers, header(name, value))
		}
	}
	slices.SortFunc(headers, func(a, b connect.Header) int { return strings.Compare(a.Name, b.Name) })
	return headers
}

func header(name, value string) connect.Header {
	return connect.Header{Name: name, Value: connect.Data{Schema: requiredString, Raw: connect.Text(value).Raw}}
}
