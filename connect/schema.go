package connect

import "math/big"

// Type is the type of a schema.
type Type string

// The types of Connect's data model.
const (
	TypeInt8    Type = "INT8"
	TypeInt16   Type = "INT16"
	TypeInt32   Type = "INT32"
	TypeInt64   Type = "INT64"
	TypeFloat32 Type = "FLOAT32"
	TypeFloat64 Type = "FLOAT64"
	TypeBoolean Type = "BOOLEAN"
	TypeString  Type = "STRING"
	TypeBytes   Type = "BYTES"
	TypeArray   Type = "ARRAY"
	TypeMap     Type = "MAP"
	TypeStruct  Type = "STRUCT"
)

// Names of the logical types. A decimal's value is a [Decimal] and its schema
// has the parameter "scale"; the others' values are a time.Time.
const (
	LogicalDecimal   = "org.apache.kafka.connect.data.Decimal"
	LogicalDate      = "org.apache.kafka.connect.data.Date"
	LogicalTime      = "org.apache.kafka.connect.data.Time"
	LogicalTimestamp = "org.apache.kafka.connect.data.Timestamp"
)

// Schema describes a value. It must not change once a record uses it, and
// sharing one pointer between records lets the worker cache work by schema.
//
// A struct may hold itself, as one read from Avro can. Its uses then share one Fields slice.
type Schema struct {
	Type     Type
	Optional bool
	Default  any
	Name     string
	Version  int // 0 means none
	Doc      string
	// Parameters have string values.
	Parameters Fields
	Fields     []SchemaField // of a struct
	Keys       *Schema       // of a map
	Values     *Schema       // of a map or an array
}

// SchemaField is a member of a struct schema.
type SchemaField struct {
	Name   string
	Schema *Schema
}

// Shared schemas of unboxed data.
var (
	OptionalBytes  = &Schema{Type: TypeBytes, Optional: true}
	OptionalString = &Schema{Type: TypeString, Optional: true}
)

// Struct is a value of [TypeStruct]; Values[i] belongs to Schema.Fields[i].
type Struct struct {
	Schema *Schema
	Values []any
}

// Map is a value of [TypeMap], or a schemaless object. Converters write its
// entries in order.
type Map struct {
	Entries []MapEntry
	// KeepOrder marks a map whose order came with the data. Built-in transforms
	// keep that order, and give other maps the order that Java's would.
	KeepOrder bool
}

// MapEntry is a member of a [Map].
type MapEntry struct {
	Key, Value any
}

// Decimal is the number Unscaled x 10^-Scale. JSON gives one with no schema, for a
// number that an int64 or a float64 would change. Scale may then be in the billions.
type Decimal struct {
	Unscaled *big.Int
	Scale    int32
	// Text, if not empty, is how JSON spelled the number, such as 1e2. JsonConverter
	// writes it so again, unless Unscaled or Scale has changed.
	Text string
}
