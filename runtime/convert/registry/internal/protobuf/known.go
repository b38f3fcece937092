package protobuf

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	// These register the files that schemas may import. gRPC links them anyway.
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/durationpb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"

	"github.com/penstock-connect/penstock/connect"
)

// The messages of Connect's logical types, and the files that Print imports.
const (
	decimalMessage   = "confluent.type.Decimal"
	dateMessage      = "google.type.Date"
	timeMessage      = "google.type.TimeOfDay"
	timestampMessage = "google.protobuf.Timestamp"

	decimalFile   = "confluent/type/decimal.proto"
	dateFile      = "google/type/date.proto"
	timeFile      = "google/type/timeofday.proto"
	timestampFile = "google/protobuf/timestamp.proto"
	wrappersFile  = "google/protobuf/wrappers.proto"
)

// knownFile returns the text of a file that clients import without registering
// it, or "". Generated packages would cost every worker time at its start.
func knownFile(path string) string {
	types := knownTypes(path)
	if types == "" {
		return ""
	}
	pkg := strings.ReplaceAll(path[:strings.LastIndexByte(path, '/')], "/", ".")
	return "syntax = \"proto3\";\npackage " + pkg + ";\n\n" + types + "\n"
}

func knownTypes(path string) string {
	switch path {
	case decimalFile:
		return `message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`
	case "confluent/types/decimal.proto": // its path in Python's client
		return `import public "` + decimalFile + `";`
	case "confluent/type/variant.proto":
		return `message Variant { bytes metadata = 1; bytes value = 2; }`
	case dateFile:
		return `message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`
	case timeFile:
		return `message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`
	case timestampFile:
		return `message Timestamp { int64 seconds = 1; int32 nanos = 2; }`
	case wrappersFile: // Records point into it by index, so the order matters.
		return `message DoubleValue { double value = 1; }
message FloatValue { float value = 1; }
message Int64Value { int64 value = 1; }
message UInt64Value { uint64 value = 1; }
message Int32Value { int32 value = 1; }
message UInt32Value { uint32 value = 1; }
message BoolValue { bool value = 1; }
message StringValue { string value = 1; }
message BytesValue { bytes value = 1; }`
	case "google/type/calendar_period.proto":
		return `enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; FORTNIGHT = 3; MONTH = 4;
			QUARTER = 5; HALF = 6; YEAR = 7; }`
	case "google/type/color.proto":
		return `import "google/protobuf/wrappers.proto";
			message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }`
	case "google/type/datetime.proto":
		return `import "google/protobuf/duration.proto";
			message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5;
				int32 seconds = 6; int32 nanos = 7;
				oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
			message TimeZone { string id = 1; string version = 2; }`
	case "google/type/dayofweek.proto":
		return `enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4;
			FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }`
	case "google/type/decimal.proto":
		return `message Decimal { string value = 1; }`
	case "google/type/expr.proto":
		return `message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }`
	case "google/type/fraction.proto":
		return `message Fraction { int64 numerator = 1; int64 denominator = 2; }`
	case "google/type/interval.proto":
		return `import "google/protobuf/timestamp.proto";
			message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }`
	case "google/type/latlng.proto":
		return `message LatLng { double latitude = 1; double longitude = 2; }`
	case "google/type/localized_text.proto":
		return `message LocalizedText { string text = 1; string language_code = 2; }`
	case "google/type/money.proto":
		return `message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`
	case "google/type/month.proto":
		return `enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6;
			JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }`
	case "google/type/phone_number.proto":
		return `message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }
			oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }`
	case "google/type/postal_address.proto":
		return `message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;
			string postal_code = 4; string sorting_code = 5; string administrative_area = 6; string locality = 7;
			string sublocality = 8; repeated string address_lines = 9; repeated string recipients = 10;
			string organization = 11; }`
	case "google/type/quaternion.proto":
		return `message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }`
	}
	return ""
}

// wrapperFor returns the full name of the message that wraps a scalar type, or "".
func wrapperFor(scalar string) protoreflect.FullName {
	switch scalar {
	case "double", "float", "bool", "string", "bytes", "int32", "int64":
		return protoreflect.FullName("google.protobuf." + strings.ToUpper(scalar[:1]) + scalar[1:] + "Value")
	case "sint32", "sfixed32":
		return "google.protobuf.Int32Value"
	case "sint64", "sfixed64":
		return "google.protobuf.Int64Value"
	case "uint32", "fixed32":
		return "google.protobuf.UInt32Value"
	case "uint64", "fixed64":
		return "google.protobuf.UInt64Value"
	}
	return ""
}

// wrapped returns the one field of a wrapper message, or nil for any other message.
func wrapped(m protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	if m.ParentFile().Package() != "google.protobuf" || m.Fields().Len() != 1 {
		return nil
	}
	if field := m.Fields().Get(0); !field.IsList() && wrapperFor(field.Kind().String()) == m.FullName() {
		return field
	}
	return nil
}

// logicalName returns the name of the logical type that m stands for, or "". A
// registry's file may use a known name for something else, so the fields count too.
func logicalName(m protoreflect.MessageDescriptor) string {
	const i32 = protoreflect.Int32Kind
	is := func(name protoreflect.FullName, kinds ...protoreflect.Kind) bool {
		if m.FullName() != name || m.Fields().Len() != len(kinds) {
			return false
		}
		for i, kind := range kinds {
			if f := m.Fields().Get(i); f.Kind() != kind || f.IsList() || int(f.Number()) != i+1 {
				return false
			}
		}
		return true
	}
	switch {
	case is(decimalMessage, protoreflect.BytesKind, protoreflect.Uint32Kind, i32):
		return connect.LogicalDecimal
	case is(dateMessage, i32, i32, i32):
		return connect.LogicalDate
	case is(timeMessage, i32, i32, i32, i32):
		return connect.LogicalTime
	case is(timestampMessage, protoreflect.Int64Kind, i32):
		return connect.LogicalTimestamp
	}
	return ""
}
