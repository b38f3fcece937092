package render

import (
	"slices"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
)

func TestATypedHeaderKeepsItsText(t *testing.T) {
	classes := convert.Converters()
	simple := classes[slices.IndexFunc(classes, func(p connect.ConverterPlugin) bool { return len(p.Parts) == 1 })].New().(connect.Decoder)
	for _, text := range []string{"2024-01-02", "03:04:05.006Z", "2024-01-02T03:04:05.006Z", "-7", "1.5", "3.141592653589793", "1.0E-5", "[1,2]", `{"a":"b"}`} {
		d, _ := simple.Decode(t.Context(), new(connect.Conversion), []byte(text))
		if got, err := JSON.Bytes(d); d.Value == nil || string(got) != text {
			t.Errorf("%s, read as %T, became %s, %v", text, d.Value, got, err)
		}
	}
}
