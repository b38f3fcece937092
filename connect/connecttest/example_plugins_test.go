package connecttest_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
)

// bytesOf returns the bytes of bytes or text, whether boxed or not.
func bytesOf(d connect.Data) ([]byte, error) {
	switch v := d.Value.(type) {
	case nil:
		return d.Raw, nil
	case []byte:
		return v, nil
	case string:
		return []byte(v), nil
	}
	return nil, errors.New("only bytes and text are supported")
}

// hexConverter writes bytes as hexadecimal text, and reads them back.
type hexConverter struct{ prefix string }

func (h *hexConverter) Declare(c *connect.Config) {
	c.String(&h.prefix, "prefix", "Text to put before the digits.").Default("0x")
}

func (h *hexConverter) Encode(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
	raw, err := bytesOf(d)
	if err != nil || d.IsNull() {
		return nil, err
	}
	return hex.AppendEncode([]byte(h.prefix), raw), nil
}

func (h *hexConverter) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	if b == nil {
		return connect.Data{}, nil // a tombstone stays one
	}
	raw, err := hex.AppendDecode([]byte{}, bytes.TrimPrefix(b, []byte(h.prefix)))
	return connect.Bytes(raw), err
}

func ExampleTestConverter() {
	plugin := connect.ConverterPlugin{Class: "com.example.HexConverter", New: func() connect.Converter { return new(hexConverter) }}
	fmt.Println(connecttest.TestConverter(context.Background(), connecttest.ConverterSubject{
		Plugin:  plugin,
		Samples: []connect.Data{connect.Text("one"), connect.Bytes([]byte{2})},
	}))
	// Output: <nil>
}

// hashKey replaces each key with its HMAC.
type hashKey struct{ secret string }

func (h *hashKey) Declare(c *connect.Config) {
	c.Password(&h.secret, "secret", "The HMAC's key.").Required()
}

func (h *hashKey) Apply(_ context.Context, r *connect.Record) (keep bool, err error) {
	key, err := bytesOf(r.Key)
	if err != nil || r.Key.IsNull() {
		return true, err
	}
	mac := hmac.New(sha256.New, []byte(h.secret))
	mac.Write(key)
	r.Key = connect.Bytes(mac.Sum(nil)) // new bytes: the old key stays as it was
	return true, nil
}

var keyedRecords = []connect.Record{
	{Topic: "orders", Key: connect.Text("ada"), Value: connect.Text("a long value"), Headers: []connect.Header{{Name: "h"}}},
	{Topic: "orders", Key: connect.Text("bob"), Value: connect.Text("short")},
}

func ExampleTestTransform() {
	plugin := connect.TransformPlugin{Class: "com.example.HashKey", New: func() connect.Transform { return new(hashKey) }}
	fmt.Println(connecttest.TestTransform(context.Background(), connecttest.TransformSubject{
		Plugin: plugin, Config: map[string]string{"secret": "s3cret"}, Samples: keyedRecords,
	}))
	// Output: <nil>
}

// largerThan holds for values of more than some bytes.
type largerThan struct{ limit int }

func (l *largerThan) Declare(c *connect.Config) {
	c.Int(&l.limit, "bytes", "The largest size for which the predicate is false.").Required().AtLeast(0)
}

func (l *largerThan) Test(_ context.Context, r *connect.Record) (bool, error) {
	value, err := bytesOf(r.Value)
	return len(value) > l.limit, err
}

func ExampleTestPredicate() {
	plugin := connect.PredicatePlugin{Class: "com.example.LargerThan", New: func() connect.Predicate { return new(largerThan) }}
	fmt.Println(connecttest.TestPredicate(context.Background(), connecttest.PredicateSubject{
		Plugin: plugin, Config: map[string]string{"bytes": "8"}, Samples: keyedRecords,
	}))
	// Output: <nil>
}
