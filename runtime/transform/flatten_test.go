package transform

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func TestFlattenRefusesToRepeatALongNameVeryOften(t *testing.T) {
	long := strings.Repeat("a", 100_000)
	for leaves, want := range map[int]error{2: nil, 400: errLongNames} {
		var members, fields []string
		for i := range leaves {
			members, fields = append(members, fmt.Sprintf(`"%d":0`, i)), append(fields, fmt.Sprintf(`{"field":"%d","type":"int8"}`, i))
		}
		text := connect.Text(`{"` + long + `":{` + strings.Join(members, ",") + `}}`)
		schema := `{"type":"struct","fields":[{"field":"` + long + `","type":"struct","fields":[` + strings.Join(fields, ",") + `]}]}`
		for _, content := range []string{"", schema} {
			if out, err := throughJSON(t, text, "ParseJson$Value schema.content="+content, "Flatten$Value"); !errors.Is(err, want) {
				t.Errorf("%d leaves: got %d bytes and the error %.200v, want %v", leaves, len(out), err, want)
			}
		}
	}
}
