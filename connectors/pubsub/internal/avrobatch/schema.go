package avrobatch

import (
	"errors"
	"slices"

	"github.com/twmb/avro"
)

func (r *Reader) useSchema(text []byte) error {
	if r.fields != nil && r.schemaText == string(text) {
		return nil
	}
	wrong := errors.New("its schema is not a record of data (bytes) and attributes (a nullable map of strings)")
	if len(text) > maxSchemaBytes {
		return wrong
	}
	schema, err := avro.Parse(string(text))
	if err != nil {
		return wrong
	}
	record := schema.Root()
	if record.Type != "record" {
		return wrong
	}
	var fields []field
	for _, each := range record.Fields {
		f, ok := readField(each)
		if !ok {
			return wrong
		}
		fields = append(fields, f)
	}
	if !slices.ContainsFunc(fields, func(f field) bool { return f.isData }) {
		return wrong
	}
	r.schemaText, r.fields = string(text), fields
	return nil
}

func readField(declared avro.SchemaField) (f field, ok bool) {
	f.isData = declared.Name == "data"
	fits := func(schema avro.SchemaNode) bool {
		if f.isData {
			return schema.Type == "bytes"
		}
		return declared.Name == "attributes" && schema.Type == "map" && schema.Values.Type == "string"
	}
	if declared.Type.Type != "union" {
		return f, fits(declared.Type)
	}
	for _, branch := range declared.Type.Branches {
		if branch.Type != "null" && !fits(branch) {
			return f, false
		}
		f.isNull = append(f.isNull, branch.Type == "null")
	}
	return f, f.isNull != nil
}
