package chain

import (
	"context"
	"maps"
	"math/big"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// sample stands for all of a source's records that have one shape and take one
// way through the predicates.
type sample struct {
	record connect.Record
	// known says, by model.Side, that the record's data is typical of them all.
	known      [3]bool
	moreFields [3]bool
	// objects says that a side that is not known is parsed JSON, and so most likely a map.
	objects [3]bool
	// tombstone says that the source gave no value.
	tombstone bool
	// decided holds what each predicate is taken to say of the record.
	decided map[*condition]bool
}

// samplesOf returns samples that cover every shape, with and without nulls.
func samplesOf(shapes []connect.Shape) []sample {
	if len(shapes) == 0 {
		shapes = []connect.Shape{{}}
	}
	var samples []sample
	for _, shape := range shapes {
		keys, keyKnown := dataOf(shape.Key)
		values, valueKnown := dataOf(shape.Value)
		for _, key := range keys {
			for _, value := range values {
				samples = append(samples, sample{
					record:     connect.Record{Topic: "topic", HasPartition: true, Time: time.UnixMilli(0), Key: key, Value: value},
					known:      [3]bool{model.Neither: true, model.Key: keyKnown, model.Value: valueKnown},
					moreFields: [3]bool{model.Key: shape.Key.MoreFields, model.Value: shape.Value.MoreFields},
					tombstone:  valueKnown && value.IsNull(),
				})
			}
		}
	}
	return samples
}

func dataOf(shape connect.DataShape) (data []connect.Data, known bool) {
	schema := shape.Schema
	if schema == nil || shape.Null == connect.AlwaysNull {
		return []connect.Data{{Schema: schema}}, shape.Null == connect.AlwaysNull
	}
	data = []connect.Data{{Schema: schema, Value: valueOf(schema, true)}}
	if schema.Type == connect.TypeStruct {
		data = append(data, connect.Data{Schema: schema, Value: valueOf(schema, false)})
	}
	if shape.Null == connect.SometimesNull {
		data = append(data, connect.Data{Schema: schema})
	}
	return data, true
}

// valueOf returns a value of the schema. Unless full, optional fields are null.
func valueOf(schema *connect.Schema, full bool) any {
	switch {
	case model.IsTemporal(schema.Name):
		return time.UnixMilli(0)
	case schema.Name == connect.LogicalDecimal:
		text, _ := schema.Parameters.Get("scale").(string)
		scale, _ := strconv.ParseInt(text, 10, 32)
		return connect.Decimal{Unscaled: new(big.Int), Scale: int32(scale)}
	case schema.Type == connect.TypeStruct:
		s := &connect.Struct{Schema: schema, Values: make([]any, len(schema.Fields))}
		for i, field := range schema.Fields {
			if full || !field.Schema.Optional {
				s.Values[i] = valueOf(field.Schema, full)
			}
		}
		return s
	}
	return map[connect.Type]any{
		connect.TypeInt8: int8(0), connect.TypeInt16: int16(0), connect.TypeInt32: int32(0), connect.TypeInt64: int64(0),
		connect.TypeFloat32: float32(0), connect.TypeFloat64: float64(0), connect.TypeBoolean: false,
		connect.TypeString: "0", connect.TypeBytes: []byte{0}, connect.TypeArray: []any{}, connect.TypeMap: &connect.Map{},
	}[schema.Type]
}

func (s *sample) data(side model.Side) connect.Data {
	if side == model.Key {
		return s.record.Key
	}
	return s.record.Value
}

// forget notes that nothing is known of a side any more.
func (s *sample) forget(side model.Side) {
	s.known[side], s.objects[side] = side == model.Neither, false
}

// parsed gives a side the schema that its text is read by. With none, it may be anything.
func (s *sample) parsed(side model.Side, schema *connect.Schema) {
	if schema == nil {
		s.forget(side)
		s.objects[side] = true
		return
	}
	s.set(side, connect.Data{Schema: schema, Value: valueOf(schema, true)})
}

// passUnknown follows a transform whose input is not known. Parsed JSON stays a map
// if the transform works on named fields, or makes a map of an empty one.
func (s *sample) passUnknown(transform connect.Transform, traits model.Traits) {
	stays := s.objects[traits.Reads]
	if stays && len(traits.Fields) == 0 {
		trial := *s
		trial.set(traits.Reads, connect.Data{Value: &connect.Map{}})
		_, err := transform.Apply(context.Background(), &trial.record)
		stays = err == nil && model.TypeOf(trial.data(traits.Writes).Value) == connect.TypeMap
	}
	s.forget(traits.Writes)
	s.objects[traits.Writes] = stays
}

func (s *sample) set(side model.Side, d connect.Data) {
	if side == model.Key {
		s.record.Key = d
	} else {
		s.record.Value = d
	}
}

// assuming returns a copy of s of which the predicate says holds.
func (s sample) assuming(when *condition, holds bool) sample {
	decided := map[*condition]bool{when: holds}
	maps.Copy(decided, s.decided)
	s.decided = decided
	return s
}
