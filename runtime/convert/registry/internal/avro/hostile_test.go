package avro

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	twmb "github.com/twmb/avro"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/transform"
)

const tree = `{"type":"record","name":"Node","fields":[{"name":"label","type":"string"},
	{"name":"next","type":["null","Node"],"default":null},{"name":"children","type":{"type":"array","items":"Node"},"default":[]}]}`

// doubling is a record with two of a record with two of a record, and so on.
func doubling(levels int) string {
	text := record("R0")
	for i := range levels {
		text = record(fmt.Sprint("R", i+1), member("a", text), member("b", fmt.Sprintf(`"R%d"`, i)))
	}
	return text
}

func long(v int64) string { return string(appendLong(nil, v)) }

// refusedWithin stands for time too: each step of the work here allocates.
func refusedWithin(t *testing.T, mebibytes uint64, want string, work func() error) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := work()
	runtime.ReadMemStats(&after)
	wantError(t, err, want)
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used >= mebibytes {
		t.Errorf("allocated %d MiB", used)
	}
}

func TestHostileInputIsRefusedInBoundedMemory(t *testing.T) {
	const many, deep, short = "too many values", "nested more than 1000", "ends too soon"
	endless := `{"type":"record","name":"N","fields":[{"name":"n","type":["null","N"]}],"connect.default":{"n":null}}`
	wide := []string{member("e", `{"type":"enum","name":"E","symbols":["A"],"doc":"`+strings.Repeat("x", 100_000)+`"}`)}
	for i := range 200 {
		wide = append(wide, member(fmt.Sprint("e", i), `"E"`))
	}
	for name, c := range map[string][3]string{
		"long string":         {`"string"`, long(1 << 60), short},
		"negative length":     {`["bytes"]`, "\x00" + long(-1), short},
		"long fixed":          {`{"type":"fixed","name":"F","size":2000000000}`, "x", short},
		"long number":         {`"long"`, strings.Repeat("\xff", 11), "more than 64 bits"},
		"wide int":            {`"int"`, long(1 << 31), "more than the 32 bits"},
		"large block":         {arrayOf(`"int"`), long(1 << 40), many},
		"lowest block count":  {arrayOf(`"int"`), long(-1<<63) + "\x00", many},
		"large map":           {`{"type":"map","values":"int"}`, long(900_000), many},
		"blocks of nothing":   {arrayOf(record("Empty")), strings.Repeat(long(5000), 1000), many},
		"nested false counts": {strings.Repeat(`{"type":"array","items":`, 500) + `"int"` + strings.Repeat("}", 500), strings.Repeat(long(900), 5000), many},
		"records of nothing":  {arrayOf(doubling(10)), long(1000) + "\x00", many},
		"no such branch":      {`["null","int"]`, long(2), "no union branch 2"},
		"no such symbol":      {suit, long(-1), "no symbol -1"},
		"bad boolean":         {`"boolean"`, "\x02", "neither 0 nor 1"},
		"long decimal":        {money, strings.Repeat("x", 5000), "1 to 4096"},
		"bytes left over":     {`"int"`, "\x02\x02", "1 bytes follow"},
		"long list":           {tree, strings.Repeat("\x00\x02", 1<<20), deep},
		"record in itself":    {record("N", member("n", `"N"`)), "", deep},
		"deep schema":         {strings.Repeat("[", 1<<20), "", deep},
		"doubling schema":     {doubling(60), "", "more than 100000 types"},
		"one enum many times": {record("R", wide...), "", "more than 100000 types"},
		"long name":           {record("R", member(strings.Repeat("x", 1001), `"int"`)), "", "longer than 1000 bytes"},
		"endless default":     {endless, "\x00", "without end"},
		"default of itself":   {record("N", `{"name":"n","type":"N","default":{}}`), "", deep},
	} {
		t.Run(name, func(t *testing.T) {
			payload := []byte(c[1])
			refusedWithin(t, 8, c[2], func() error {
				_, err := read(New(), c[0], payload)
				return err
			})
		})
	}
}

func TestHostileValuesAreRefusedWhenWritten(t *testing.T) {
	// Both branches take all but the innermost value.
	forks := record("A", member("n", `["A",`+record("B", member("n", `["A","B"]`))+`]`))
	filler := arrayOf(record("R", `{"name":"a","type":"string","default":"`+strings.Repeat("x", 10_000)+`"}`))
	loop := []any{nil}
	loop[0] = loop
	for want, c := range map[string]struct {
		schema string
		data   connect.Data
	}{
		"no union branch fits":  {forks, parsed(t, strings.Repeat(`{"n":`, 100)+"1"+strings.Repeat("}", 100))},
		"more than 16 MiB":      {filler, parsed(t, "["+strings.Repeat("{},", 100_000)+"{}]")},
		"nested more than 1000": {printSchema(anythingSchema(), false), connect.Data{Value: loop}},
	} {
		refusedWithin(t, 128, want, func() error {
			_, err := write(New(), c.schema, c.data)
			return err
		})
	}
}

func TestARecursiveSchemaEndsEverywhere(t *testing.T) {
	const payload = "\x02a\x02\x02b\x00\x00\x02\x02c\x00\x00\x00"
	d, err := read(New(), tree, []byte(payload))
	check(t, err)
	if got := payloadJSON(t, d); got != `{"label":"a","next":{"label":"b","next":null,"children":[]},"children":[{"label":"c","next":null,"children":[]}]}` {
		t.Errorf("read %s", got)
	}
	_, err = asJSON(t, "", d)
	wantError(t, err, "recursive schema cannot be written beside its payload")
	for _, class := range convert.Converters() {
		c := class.New()
		configure(t, c.Declare, "")
		if b, err := c.Encode(t.Context(), &connect.Conversion{}, d); len(b) > 200 || len(b) == 0 && err == nil {
			t.Errorf("%s wrote %d bytes", class.Class, len(b))
		}
	}

	settings := map[string]string{
		"Cast": "spec=label:string", "ExtractField": "field=next", "Flatten": "", "HoistField": "field=root", "InsertField": "topic.field=t",
		"MaskField": "fields=next.next.label field.syntax.version=V2", "ReplaceField": "renames=next:following", "SetSchemaMetadata": "schema.name=Other",
		"HeaderFrom": "fields=label headers=h operation=move", "ValueToKey": "fields=next",
	}
	for _, class := range transform.Transforms() {
		name := strings.TrimSuffix(class.Class[strings.LastIndexByte(class.Class, '.')+1:], "$Value")
		config, ok := settings[name]
		if !ok {
			continue
		}
		delete(settings, name)
		step, r := class.New(), connect.Record{Topic: "t", Value: d}
		configure(t, step.Declare, config)
		if _, err := step.Apply(t.Context(), &r); name == "Flatten" {
			wantError(t, err, "holds itself")
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		printed, err := New().Print(r.Value.Schema)
		check(t, err)
		written, err := write(New(), printed.Schema, r.Value)
		check(t, err)
		back, err := read(New(), printed.Schema, written)
		check(t, err)
		if got, want := payloadJSON(t, back), payloadJSON(t, r.Value); got != want {
			t.Errorf("after %s, read %s, want %s", name, got, want)
		}
	}
	if len(settings) > 0 {
		t.Errorf("not run: %v", settings)
	}
}

// FuzzDecode also shows what it reads as JSON, writes it again, and has another library read that.
func FuzzDecode(f *testing.F) {
	f.Add(tree, []byte("\x02a\x02\x02b\x00\x00\x01\x08\x02c\x00\x00\x00"))
	f.Add(order, []byte("\x02\x02\x02n\x02\x02t\x00"))
	f.Add(events, []byte("\x02\x02w"))
	f.Add(`{"type":"map","values":["null",`+money+`,`+suit+`,"float",`+logical("int", "date")+`]}`, []byte("\x04\x02a\x02\x02\xff\x02b\x08\x01\x00"))
	f.Add(printSchema(anythingSchema(), false), []byte("\x00\x00\x00\x00\x00\x00\x00\x02\x02\x02\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, schema string, payload []byte) {
		avro := &settings{metadata: true, flattenUnions: true, enhanced: true, keepNulls: true}
		d, err := read(avro, schema, payload)
		if err != nil || d.IsNull() {
			return
		}
		_, _ = asJSON(t, "", d)
		if printed, err := avro.Print(d.Schema); err == nil {
			_, _ = avro.Parse(&format.Text{Schema: printed.Schema})
		}
		written, err := write(avro, schema, d)
		if err != nil {
			// Reading allows these, as Java does.
			if !strings.Contains(err.Error(), "UTF-8") && !strings.Contains(err.Error(), "precision") {
				t.Fatal(err)
			}
			return
		}
		if _, err := read(avro, schema, written); err != nil {
			t.Fatalf("%x was written again as %x: %v", payload, written, err)
		}
		if judge, err := twmb.Parse(schema); err == nil && judge.Root().Type != "bytes" {
			var value any
			if rest, err := judge.Decode(written, &value); err == nil && len(rest) > 0 {
				t.Fatalf("%x has %d bytes too many", written, len(rest))
			}
		}
	})
}

// Converters write out a name, a symbol or a default for each byte that stands for it.
func TestShortRecordCannotRepeatLongSchemaText(t *testing.T) {
	text := strings.Repeat("a", 1000)
	for name, c := range map[string][2]string{
		"symbol":  {`{"type":"enum","name":"E","symbols":["` + text + `"]}`, "\x00"},
		"name":    {record("R", member(text, `"int"`)), "\x00"},
		"branch":  {`["int",` + record(text) + `]`, "\x00\x00"},
		"default": {`[{"type":"string","connect.default":"` + text + `"},"null"]`, "\x02"},
	} {
		s, err := New().Parse(&format.Text{Schema: arrayOf(c[0])})
		if err != nil {
			t.Fatal(name, err)
		}
		d, err := s.Decoder(nil, 0)
		if err != nil {
			t.Fatal(name, err)
		}
		for items, refused := range map[int]bool{100: false, 150_000: true} {
			_, err = d.Decode([]byte(long(int64(items)) + strings.Repeat(c[1], items) + "\x00"))
			if refused != errors.Is(err, format.ErrRepeatedText) || !refused && err != nil {
				t.Errorf("%s, %d items: got the error %.200v", name, items, err)
			}
		}
	}
}
