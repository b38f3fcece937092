package transform

import (
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type maskField struct {
	structs structRewriter
	fields  []string
	nested  *nestedEditor // nil under V1
	literal literalNames
	mayMiss bool
	// masks holds the mask for each type that has one.
	masks map[connect.Type]any
}

// These stand for the values that have no type of their own.
const (
	kindDecimal  = connect.Type("decimal")
	kindTemporal = connect.Type("temporal")
)

func (t *maskField) Declare(c *connect.Config) {
	t.masks = emptyMasks()
	fields := c.List(nil, "fields", "The fields to mask.").Required().Validate(noEmptyItems)
	c.String(nil, "replacement", "What replaces strings and numbers. By default each field gets its type's empty value.").
		Parse(func(text string) error {
			if t.masks = replacementMasks(text); text == "" {
				return errors.New("remove the setting to mask with empty values")
			}
			return nil
		})
	declareDefaults(c, &t.structs.useDefaults)
	t.nested = declareNested(c, &t.structs.useDefaults)
	required := declareMissing(c, "Whether a record that lacks one of the fields is a bad record. The default is fail with V2, and ignore with V1.", t.nested != nil)
	_, chosen := c.Lookup(missingKey)
	t.mayMiss = !required && !chosen
	fields.Parse(func(text string) error {
		if t.fields = java.HashOrder(distinct(connect.SplitList(text))); t.nested == nil {
			t.literal = checkLiterally(t.fields, required)
			return nil
		}
		return t.nested.edit(t.fields, required, func(_ string, e *fieldEdit) {
			e.change = func(_ *connect.Schema, value any) (any, error) { return t.mask(value) }
		})
	})
}

func emptyMasks() map[connect.Type]any {
	masks := replacementMasks("0")
	masks[connect.TypeString], masks[connect.TypeBoolean] = "", false
	masks[connect.TypeArray], masks[connect.TypeMap] = []any{}, &connect.Map{}
	masks[kindDecimal], masks[kindTemporal] = connect.Decimal{Unscaled: new(big.Int)}, time.UnixMilli(0)
	return masks
}

func replacementMasks(text string) map[connect.Type]any {
	masks := map[connect.Type]any{connect.TypeString: text}
	if number, ok := model.ParseDecimal(text); ok {
		masks[kindDecimal] = number
		for _, kind := range model.NumericTypes {
			masks[kind] = model.FromDecimal(number, kind)
		}
	}
	return masks
}

func (t *maskField) rewrite(r *connect.Record, d connect.Data) (connect.Data, error) {
	if t.nested != nil {
		return t.nested.rewrite(r, d)
	}
	if err := t.literal.check(d); err != nil {
		return d, err
	}
	if d.Schema == nil {
		return updateMap(d, t.fields, func(_ string, value any) (any, error) { return t.mask(value) })
	}
	return t.structs.update(d, t.plan, func(_ connect.SchemaField, value any) (any, error) { return t.mask(value) })
}

func (t *maskField) plan(source *connect.Schema) (*layout, error) {
	l := sameFields(source, t.fields...)
	l.schema = source
	return l, nil
}

func (t *maskField) mask(value any) (any, error) {
	kind := model.TypeOf(value)
	switch value.(type) {
	case connect.Decimal:
		kind = kindDecimal
	case time.Time:
		kind = kindTemporal
	}
	if mask, ok := t.masks[kind]; ok {
		return mask, nil
	}
	if kind == connect.TypeBytes || kind == connect.TypeStruct {
		return nil, fmt.Errorf("%s cannot be masked: drop the field with ReplaceField", model.Describe(value))
	}
	return nil, fmt.Errorf("the replacement does not fit %s: change or remove it", model.Describe(value))
}
