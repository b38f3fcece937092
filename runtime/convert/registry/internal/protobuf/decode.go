package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

type decoder struct {
	message protoreflect.MessageDescriptor
	root    reader
	plan    *planner
}

func (s *schema) Decoder(indexes []int, version int) (format.Decoder, error) {
	message, err := s.messageAt(indexes)
	if err != nil {
		return nil, err
	}
	p := &planner{settings: s.settings, hints: s.hints, open: map[protoreflect.FullName]members{}, slots: map[protoreflect.FullName]int{}}
	d := &decoder{message: message, plan: p}
	if p.unwrapRoot && wrapped(message) != nil {
		d.root = unwrap(message, hints{})
	} else if d.root, err = p.message(message); err != nil {
		return nil, err
	}
	d.root.schema.Version = version
	return d, nil
}

func (d *decoder) Decode(payload []byte) (connect.Data, error) {
	room := maxDecodeBytes
	if err := d.measure(d.message, payload, &room, 0); err != nil {
		return connect.Data{}, err
	}
	if room < 0 {
		return connect.Data{}, fmt.Errorf("the record holds so many values that they would take over the limit of %d MiB", maxDecodeBytes>>20)
	}
	message := dynamicpb.NewMessage(d.message)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(payload, message); err != nil {
		return connect.Data{}, fmt.Errorf("the record is not a %.200s: %w", d.message.FullName(), err)
	}
	d.plan.repeated = 0
	value, err := d.root.read(protoreflect.ValueOfMessage(message))
	if err != nil {
		return connect.Data{}, err
	}
	if d.plan.repeated > format.MaxRepeatedText {
		return connect.Data{}, format.ErrRepeatedText
	}
	return connect.Data{Schema: d.root.schema, Value: value}, nil
}

// About how many bytes decoding takes for a message, for each of its fields whether
// set or not, and for each value that the record holds.
const messageCost, slotCost, valueCost = 512, 64, 96

// measure takes from room what b will need once it is decoded. Two bytes can stand for a
// message of any size, so a record's length is no bound. It stops at malformed bytes,
// as Unmarshal will.
func (d *decoder) measure(m protoreflect.MessageDescriptor, b []byte, room *int, depth int) error {
	if depth > maxDepth {
		return errDeepValue
	}
	*room -= messageCost + slotCost*d.plan.slots[m.FullName()]
	for len(b) > 0 && *room >= 0 {
		number, wireType, tagSize := protowire.ConsumeTag(b)
		if tagSize < 0 {
			break
		}
		size := protowire.ConsumeFieldValue(number, wireType, b[tagSize:])
		if size < 0 {
			break
		}
		value := b[tagSize : tagSize+size]
		b = b[tagSize+size:]
		field := m.Fields().ByNumber(number)
		if field == nil {
			continue
		}
		if *room -= valueCost; wireType == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		if field.Message() != nil {
			if err := d.measure(field.Message(), value, room, depth+1); err != nil {
				return err
			}
		} else if field.IsList() && wireType == protowire.BytesType {
			*room -= valueCost * packedCount(field.Kind(), value)
		}
	}
	return nil
}

func packedCount(kind protoreflect.Kind, b []byte) (count int) {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return 0
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return len(b) / 4
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return len(b) / 8
	}
	for _, c := range b {
		if c < 0x80 { // the last byte of a varint
			count++
		}
	}
	return count
}
