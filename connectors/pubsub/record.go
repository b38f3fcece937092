package pubsub

import (
	"math"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

var (
	requiredBytes  = &connect.Schema{Type: connect.TypeBytes}
	requiredString = &connect.Schema{Type: connect.TypeString}

	stringKey  = connect.DataShape{Schema: connect.OptionalString, Null: connect.NeverNull}
	bytesValue = connect.DataShape{Schema: requiredBytes, Null: connect.NeverNull}
)

// body is never null: a message of attributes alone must not become a tombstone.
func body(m *message.Content) connect.Data {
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

func attributeHeaders(list message.Attributes, except string) []connect.Header {
	if len(list) == 0 {
		return nil
	}
	headers := make([]connect.Header, 0, len(list))
	for _, a := range list {
		if a.Name != except {
			headers = append(headers, header(a.Name, a.Value))
		}
	}
	return headers
}

func header(name, value string) connect.Header {
	return connect.Header{Name: name, Value: connect.Data{Schema: requiredString, Raw: connect.Text(value).Raw}}
}
