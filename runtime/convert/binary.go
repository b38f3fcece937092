package convert

import (
	"context"
	"encoding/binary"
	"fmt"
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

func (byteArray) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	return connect.Bytes(b), nil
}

// fixedWidth converts one type of number, or a boolean, big-endian.
type fixedWidth struct {
	out    model.Arena
	name   string
	kind   connect.Type
	schema *connect.Schema // of what it reads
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
	b, err := binary.Append(f.out.Draft, binary.BigEndian, value)
	return f.out.Keep(b), err
}

func (f *fixedWidth) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	d := connect.Data{Schema: f.schema}
	switch kind, size := f.kind, len(b); {
	case b == nil:
	case kind == connect.TypeBoolean && size == 1 && b[0] <= 1:
		d.Value = b[0] == 1
	case kind == connect.TypeInt16 && size == 2:
		d.Value = int16(binary.BigEndian.Uint16(b))
	case kind == connect.TypeInt32 && size == 4:
		d.Value = int32(binary.BigEndian.Uint32(b))
	case kind == connect.TypeInt64 && size == 8:
		d.Value = int64(binary.BigEndian.Uint64(b))
	case kind == connect.TypeFloat32 && size == 4:
		d.Value = math.Float32frombits(binary.BigEndian.Uint32(b))
	case kind == connect.TypeFloat64 && size == 8:
		d.Value = math.Float64frombits(binary.BigEndian.Uint64(b))
	default:
		return connect.Data{}, fmt.Errorf("%s reads only %s in binary, which this data of %d bytes is not: "+
			"use the converter that it was written with, or ByteArrayConverter", f.name, model.DescribeType(kind), size)
	}
	return d, nil
}
