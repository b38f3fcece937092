package convert

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type byteArray struct{}

func (byteArray) Declare(*connect.Config) {}

func (byteArray) Encode(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
	_, isText := d.Value.(string)
	if b, ok := ownBytes(d); ok && !isText && (d.Schema == nil || d.Schema.Type == connect.TypeBytes) {
		return b, nil
	}
	return nil, cannotWrite("ByteArrayConverter writes only bytes", d)
}

// fixedWidth writes one type of number, or a boolean, big-endian.
type fixedWidth struct {
	out  arena
	name string
	kind connect.Type
}

// Java has one NaN of each width; Go's has other bits.
const (
	nan32 = 0x7FC00000
	nan64 = 0x7FF8000000000000
)

func (*fixedWidth) Declare(*connect.Config) {}

func (f *fixedWidth) Encode(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
	// Of these converters, Java lets only the boolean one look at the schema.
	wrongSchema := f.kind == connect.TypeBoolean && d.Schema != nil && d.Schema.Type != f.kind
	if d.IsNull() && !wrongSchema {
		return nil, nil
	}
	if wrongSchema || model.TypeOf(d.Value) != f.kind {
		return nil, cannotWrite(f.name+" writes only "+model.DescribeType(f.kind), d)
	}
	value := d.Value
	if v, ok := value.(float32); ok && math.IsNaN(float64(v)) {
		value = uint32(nan32)
	} else if v, ok := value.(float64); ok && math.IsNaN(v) {
		value = uint64(nan64)
	}
	b, err := binary.Append(f.out.draft, binary.BigEndian, value)
	return f.out.keep(b), err
}
