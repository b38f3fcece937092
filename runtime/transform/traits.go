package transform

import "github.com/penstock-connect/penstock/runtime/internal/model"

// These methods let validation try the built-in classes on sample records.

func (k *keyOrValue) Traits() model.Traits {
	traits := model.Traits{Reads: k.side, Writes: k.side}
	var nested *nestedEditor
	switch t := k.rewriter.(type) {
	case *cast:
		traits.Fields, traits.FieldsKey, nested = t.fields, "spec", t.nested
	case *headerFrom:
		traits.ChangesHeaders = true
	case *insertField:
		if t.needsOffset {
			traits.OffsetKey = "offset.field"
		}
	case *maskField:
		traits.Fields, traits.FieldsKey, traits.Masks, nested = t.fields, "fields", true, t.nested
		traits.MayMiss = t.mayMiss
	case *parseJSON:
		traits.Parses, traits.Parsed = true, t.schema.Connect()
	case *replaceField:
		traits.Fields, traits.FieldsKey, nested = t.exclude, "exclude", t.nested
		if len(t.exclude) == 0 {
			traits.Fields, traits.FieldsKey = t.include, "include"
		}
	case *timestampConverter:
		if t.field != "" {
			traits.Fields, traits.FieldsKey, nested = []string{t.field}, "field", t.nested
		}
	}
	if nested != nil {
		traits.Fields = topLevel(traits.Fields)
	}
	return traits
}

func (*valueToKey) Traits() model.Traits      { return model.Traits{Reads: model.Value, Writes: model.Key} }
func (*dropHeaders) Traits() model.Traits     { return model.Traits{ChangesHeaders: true} }
func (*insertHeader) Traits() model.Traits    { return model.Traits{ChangesHeaders: true} }
func (*regexRouter) Traits() model.Traits     { return model.Traits{Routes: true} }
func (*timestampRouter) Traits() model.Traits { return model.Traits{Routes: true} }
func (filter) Traits() model.Traits           { return model.Traits{} }

func (recordIsTombstone) Traits() model.Traits { return model.Traits{Reads: model.Value} }
func (*hasHeaderKey) Traits() model.Traits     { return model.Traits{} }
func (*topicNameMatches) Traits() model.Traits { return model.Traits{} }

// UseScratch makes the transform's results valid only until scratch is reset.
func (k *keyOrValue) UseScratch(scratch *model.Scratch) {
	switch t := k.rewriter.(type) {
	case *parseJSON:
		scratch.OnReset(k.ReuseParsed())
	case *hoistField:
		t.maker.scratch = scratch
	case *cast:
		t.structs.maker.scratch = scratch
	case *insertField:
		t.structs.maker.scratch = scratch
	case *maskField:
		t.structs.maker.scratch = scratch
	case *replaceField:
		t.structs.maker.scratch = scratch
	case *timestampConverter:
		t.structs.maker.scratch = scratch
	}
}
