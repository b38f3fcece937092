package jsondata

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// standard gives a value the form that encoding/json does, with each number as JsonConverter writes it.
func standard(value any) any {
	switch v := value.(type) {
	case int64:
		return json.Number(strconv.FormatInt(v, 10))
	case float64:
		return json.Number(java.FormatDouble(v))
	case connect.Decimal:
		return json.Number(AppendDecimal(nil, v))
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = standard(item)
		}
		return items
	case *connect.Map:
		object := map[string]any{}
		for _, entry := range v.Entries {
			object[entry.Key.(string)] = standard(entry.Value)
		}
		if len(object) != len(v.Entries) {
			return "a key is repeated"
		}
		return object
	}
	return value
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{
		`{"a":[1,-2.5,1.50,1e2,-0,-0.0,1E+400,0.0000001,9223372036854775808],"b":{"a":null,"a":true},"":false}`,
		` [ "\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00" , "é😀\ufffd a longer run of plain text" , {} , [] ] `,
		`"\ud800"`, `"\ud800\u0041"`, `"\u+123"`, "\"\xff\"", "\"\x01\"", "1\x00", `007`, `1.`, `-`, `.5`, `1e`, `[1,]`, `{"a":1,}`, `{"a"}`, `nul`, `1 2`, ``,
		`1e9999999999`, `{"\u0061":1,"a":2}`,
	} {
		f.Add([]byte(text))
	}
	surrogate, longExponent := regexp.MustCompile(`(?i)\\ud[89a-f]`), regexp.MustCompile(`[eE][+-]?\d{10}`)
	var p, lenient Parser // shared, so that one text's leftovers would show in the next
	lenient.AsJava = true
	p.Reuse()
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := p.Parse(text)
		if _, alsoErr := lenient.Parse(text); alsoErr != nil && err == nil {
			t.Fatalf("only AsJava refuses it: %v", alsoErr)
		}
		if !json.Valid(text) {
			if err == nil {
				t.Fatalf("accepted as %v", got)
			}
			return
		}
		if err != nil {
			// The standard library puts U+FFFD in place of the first two, and does not read numbers.
			for reason, applies := range map[string]bool{
				"not UTF-8": !utf8.Valid(text), "surrogate": surrogate.Match(text), "exponent": longExponent.Match(text), "limit": len(text) > MaxDepth,
			} {
				if applies && strings.Contains(err.Error(), reason) {
					return
				}
			}
			t.Fatalf("refused: %v", err)
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil || !utf8.Valid(text) || !reflect.DeepEqual(standard(got), want) {
			t.Fatalf("got %#v, want %#v, %v", standard(got), want, err)
		}
	})
}

func TestEveryNumberKeepsItsSpellingOrAsJavaItsValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func() (text string) {
		for range 1 + random.IntN(1+random.IntN(22)) {
			text += string("0000123456789"[random.IntN(13)])
		}
		return text
	}
	floats := 0
	for range 4000 {
		text := []string{"", "-"}[random.IntN(2)] + []string{"0", "1" + digits(), "7", "99"}[random.IntN(4)] +
			[]string{"", "." + digits(), ".000" + digits()}[random.IntN(3)] + []string{"", "", "", "e2", "E-7", "E12", "e+330", "e-330"}[random.IntN(8)]
		if got, err := new(Parser).Parse([]byte(text)); err != nil || standard(got) != json.Number(text) {
			t.Fatalf("%s became %#v, %v", text, got, err)
		}
		got, err := (&Parser{AsJava: true}).Parse([]byte(text))
		unscaled, scale, _ := java.ParseDecimal(text)
		d, _ := asDecimal(got)
		if d, exact := rescale(d, scale); err != nil || !exact || d.Unscaled.Cmp(unscaled) != 0 {
			t.Fatalf("as Java, %s became %#v, %v", text, got, err)
		}
		if _, ok := got.(float64); ok {
			floats++
		}
	}
	if floats < 1000 {
		t.Errorf("only %d numbers were floats", floats)
	}
}

func TestADecimalsTextCountsOnlyWhileItIsTrue(t *testing.T) {
	value, _ := new(Parser).Parse([]byte("1e2"))
	for text, want := range map[string]string{"1e2": "1e2", "2e2": "1E+2", "1e3": "1E+2", `1e2,"x":1`: "1E+2", "x": "1E+2"} {
		d := value.(connect.Decimal)
		if d.Text = text; string(AppendDecimal(nil, d)) != want {
			t.Errorf("with the text %s, got %s", text, AppendDecimal(nil, d))
		}
	}
}

func TestARepeatedKeyKeepsItsFirstPlaceAndLastValue(t *testing.T) {
	for _, size := range []int{1, 20, 200, 5000} {
		text := []byte(`{"email":"first"`)
		for i := range size {
			text = fmt.Appendf(text, `,"%d":0`, i)
		}
		value, err := new(Parser).Parse(append(text, `,"em\u0061il":"last"}`...))
		if err != nil {
			t.Fatal(err)
		}
		if e := value.(*connect.Map).Entries; len(e) != size+1 || e[0].Value != "last" || e[size].Key != strconv.Itoa(size-1) {
			t.Errorf("with %d other keys, got %d entries from %v to %v", size, len(e), e[0], e[len(e)-1])
		}
	}
}

func TestValuesOutliveLaterTextsAndCollections(t *testing.T) {
	var p Parser
	var values []any
	for i := range 120 {
		value, _ := p.Parse(fmt.Appendf(nil, `[%s{"k\n":%d.5},"%d",%d]`, strings.Repeat(`{"a":"b"},`, i%7*i), i, i, i))
		if values = append(values, value); i%50 == 0 {
			runtime.GC()
		}
	}
	for i, value := range values {
		last := value.([]any)[i%7*i:]
		entry := last[0].(*connect.Map).Entries[0]
		if entry.Key != "k\n" || entry.Value != float64(i)+0.5 || last[1] != strconv.Itoa(i) || last[2] != int64(i) {
			t.Fatalf("text %d now ends in %v", i, last)
		}
	}
}

func TestAReusingParserAllocatesNothingAndLetsTheTextGo(t *testing.T) {
	var p Parser
	release, text := p.Reuse(), []byte(`{"a":[1000,2.5,"x",{"b":[]}],"c":{},"d":"y","e":null}`)
	var value any
	parse := func() { value, _ = p.Parse(text) }
	parse()
	if n := testing.AllocsPerRun(100, parse); n != 0 {
		t.Errorf("%v allocations a text", n)
	}
	entries := value.(*connect.Map).Entries
	if release(); entries[2].Value != nil || slices.ContainsFunc(p.slabs.strings.chunk, func(s string) bool { return s != "" }) {
		t.Errorf("the parser still holds %v and %q", entries, p.slabs.strings.chunk)
	}
}

func TestErrorsGiveThePlaceAndNoContent(t *testing.T) {
	for text, want := range map[string]string{
		``:                        "line 1, column 1 (byte 1): expected a value, but the text ends",
		`secret`:                  "line 1, column 1 (byte 1): expected a value",
		"{\n \"secret\" 1}":       "line 2, column 11 (byte 13): expected a colon",
		`{"a":"secret`:            "line 1, column 13 (byte 13): expected a closing quote, but the text ends",
		`{"a":1 "secret":2}`:      "line 1, column 8 (byte 8): expected a comma or }",
		`{secret:1}`:              "line 1, column 2 (byte 2): expected a key in double quotes",
		`[1,007]`:                 "line 1, column 4 (byte 4): a number must not have leading zeros",
		`{} secret`:               "line 1, column 4 (byte 4): expected the end of the text",
		"[\"secret\xc3\"]":        "line 1, column 9 (byte 9): the text is not UTF-8",
		`"secret\udc00 and more"`: "line 1, column 8 (byte 8): an escape is half of a surrogate pair, which UTF-8 cannot hold",
	} {
		if _, err := new(Parser).Parse([]byte(text)); fmt.Sprint(err) != "bad JSON at "+want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

// allocated returns how many bytes work takes from the heap.
func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLimits(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, c := range []struct {
		text, want string
		mostBytes  uint64
	}{
		{nested(MaxDepth), "", 1 << 20},
		{nested(MaxDepth + 1), "column 1001 (byte 1001): it nests deeper than the limit of 1000 levels", 1 << 20},
		{strings.Repeat(`{"a":`, 1<<20), "nests deeper", 1 << 20},
		{strings.Repeat("9", MaxNumberLength), "", 1 << 20},
		{strings.Repeat("9", MaxNumberLength+1), "limit of 10000 characters", 1 << 10},
		{"1e+100000000", "", 1 << 12},
		{"1e+10000000000", "exponent", 1 << 12},
		{"[" + strings.Repeat("0,", 2*MaxValues), "limit of 1000000 values", 128 << 20},
		{strings.Repeat(" ", MaxBytes) + "1", "the limit is 33554432", 1 << 10},
	} {
		var p Parser
		var err error
		text := []byte(c.text)
		used := allocated(func() { _, err = p.Parse(text) })
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) || used > c.mostBytes+64<<10 {
			t.Errorf("%.20s: got %v with %d bytes, want %q", c.text, err, used, c.want)
		}
	}
}
