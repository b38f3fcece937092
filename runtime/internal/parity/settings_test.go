//go:build integration

package parity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/transform"
)

type settings = map[string]string

func (c testCase) set(prefix string, s settings) {
	for key, text := range s {
		c.Config[prefix+key] = text
	}
}

// several joins one to most random pieces.
func (g generator) several(most int, separator string, piece func() string) string {
	pieces := make([]string, 1+g.IntN(most))
	for i := range pieces {
		pieces[i] = piece()
	}
	return strings.Join(pieces, separator)
}

func (g generator) from(pool string) func() string {
	return func() string { return pick(g, strings.Fields(pool)...) }
}

// converterCase puts one value through one converter.
func (g generator) converterCase() testCase {
	c, class := testCase{Config: settings{}}, pick(g, convert.Converters()...)
	name, d := java.SimpleName(class.Class), g.anyData()
	switch {
	case g.oneIn(2):
		name = pick(g, "JsonConverter", "JsonConverter", "StringConverter")
	case len(class.Parts) == 0:
		d = data{Is: g.scalar(g.scalarType())}
		if g.oneIn(3) {
			d = g.anyData()
		}
	}
	if name == "SimpleHeaderConverter" || g.oneIn(4) {
		d.Name, c.Headers = "h", make([]data, 1)
		c.Headers[0] = d
		g.setConverter(c, "header", name)
	} else {
		c.Value = d
		g.setConverter(c, "value", name)
	}
	return c
}

func (g generator) setConverter(c testCase, role, name string) {
	c.Config[role+".converter"] = name
	switch prefix := role + ".converter."; {
	case name == "JsonConverter":
		c.set(prefix, pick(g, nil, settings{"schemas.enable": "false"}))
		c.set(prefix, pick(g, nil, nil, settings{"decimal.format": "numeric"}))
		c.set(prefix, pick(g, nil, nil, settings{"replace.null.with.default": "false"}))
	case name == "StringConverter" && g.oneIn(3):
		c.Config[prefix+"converter.encoding"] = g.from("UTF8 UTF-16 UTF-16LE US-ASCII ISO-8859-1 ISO-8859-15 Cp1252")()
	}
}

// chainCase puts a whole record through one to three transforms.
func (g generator) chainCase() testCase {
	c := testCase{Config: settings{}, Topic: g.from("orders eu.orders abc")(), Value: g.fieldData()}
	if g.oneIn(6) {
		c.Value = g.anyData()
	}
	if !g.oneIn(5) {
		c.Time = new(max(g.millis(), 0))
	}
	if g.oneIn(2) {
		c.Partition = new(g.Int32N(9))
	}
	for range g.IntN(4) - 1 {
		c.Headers = append(c.Headers, data{Name: pick(g, "h", "g"), Is: g.scalar(g.scalarType())})
	}
	aliases := []string{"a", "b", "c"}[:pick(g, 1, 1, 2, 3)]
	c.Config["transforms"] = strings.Join(aliases, ",")
	for _, alias := range aliases {
		g.addTransform(&c, alias)
	}
	g.setConverter(c, "value", pick(g, "JsonConverter", "JsonConverter", "JsonConverter", "StringConverter"))
	if g.oneIn(3) {
		g.setConverter(c, "header", "JsonConverter")
	}
	return c
}

func isKafkas(class string) bool { return strings.HasPrefix(class, "org.apache.kafka.") }

func (g generator) addTransform(c *testCase, alias string) {
	class := pick(g, slices.DeleteFunc(transform.Transforms(), func(p connect.TransformPlugin) bool { return !isKafkas(p.Class) })...)
	base, part, _ := strings.Cut(java.SimpleName(class.Class), "$")
	d, prefix := c.Value, "transforms."+alias+"."
	if part == "Key" {
		if c.Key.Is == nil {
			c.Key = pick(g, g.fieldData, g.fieldData, g.fieldData, g.anyData)()
		}
		d = c.Key
	}
	c.set(prefix, g.transformSettings(base, d))
	c.Config[prefix+"type"] = java.SimpleName(class.Class)
	if g.oneIn(4) && part != "" && base != "Flatten" && base != "HoistField" {
		c.Config[prefix+"replace.null.with.default"] = "false"
	}
	if base == "Filter" || g.oneIn(8) {
		c.Config["predicates"] = strings.TrimPrefix(c.Config["predicates"]+","+alias, ",")
		c.set(prefix, settings{"predicate": alias, "negate": pick(g, "true", "false")})
		c.set("predicates."+alias+".", pick(g, settings{"type": "RecordIsTombstone"},
			settings{"type": "HasHeaderKey", "name": "h"}, settings{"type": "TopicNameMatches", "pattern": `(?!eu\.).*s`}))
	}
}

func (g generator) transformSettings(base string, d data) settings {
	field := func() string { return g.fieldOf(d) }
	path := func() string { return pick(g, field(), field(), "`"+field()+"`", field()+"."+pick(g, fieldNames...)) }
	kind := g.from("int8 int16 INT32 int64 float32 float64 boolean string string")
	switch base {
	case "Cast":
		if d.Is != nil && d.Is[0] != "map" && d.Is[0] != "struct" {
			return settings{"spec": kind()}
		}
		return settings{"spec": g.several(2, ", ", func() string { return field() + ":" + kind() })}
	case "DropHeaders":
		return settings{"headers": pick(g, "h", "g,h", "h,h", "x")}
	case "ExtractField":
		return pick(g, settings{"field": field()}, settings{"field": path(), "field.syntax.version": "v2"})
	case "Flatten":
		return pick(g, nil, settings{"delimiter": "_"})
	case "HeaderFrom":
		s := pick(g, settings{"fields": field(), "headers": "h"}, settings{"fields": field() + "," + field(), "headers": pick(g, "f,f", "f,g")})
		s["operation"] = pick(g, "move", "copy")
		return s
	case "HoistField":
		return settings{"field": field()}
	case "InsertField":
		s := settings{"static.value": pick(g, "v", "")}
		for range 1 + g.IntN(3) {
			s[g.from("topic partition timestamp static")()+".field"] = g.from("p q r s t u v id")() + pick(g, "", "", "?", "!")
		}
		return s
	case "InsertHeader":
		return settings{"header": "h", "value.literal": g.literal(1)}
	case "MaskField":
		s := pick(g, settings{}, settings{}, settings{"replacement": g.from("*** 300 -1.75 1e2")()})
		s["fields"] = g.several(3, ",", field)
		return s
	case "RegexRouter":
		return settings{"regex": g.from(`(.*) (\w+)\.(.*) (a|abc)`)(), "replacement": g.from("$1_copy x-$0 X")()}
	case "ReplaceField":
		s := pick(g, settings{}, settings{"exclude": g.several(2, ",", field)}, settings{"include": g.several(4, ",", field)})
		s["renames"] = pick(g, "", fmt.Sprintf("%s:new%d", field(), g.IntN(1000)))
		if d.Schema == nil && g.oneIn(3) { // In a struct, a name that is taken is a listed difference.
			s["renames"] = field() + ":" + pick(g, fieldNames...)
		}
		return s
	case "SetSchemaMetadata":
		return pick(g, settings{"schema.name": "New"}, settings{"schema.version": "3"}, settings{"schema.name": "N", "schema.version": "2"})
	case "TimestampConverter":
		return settings{
			"field": pick(g, "", field(), field(), field()), "target.type": g.from("string unix Date Time Timestamp")(),
			"format": "yyyy-MM-dd", "unix.precision": g.from("milliseconds milliseconds seconds microseconds nanoseconds")(),
		}
	case "TimestampRouter":
		return pick(g, nil, settings{"topic.format": "${timestamp}.$1${topic}", "timestamp.format": g.datePattern()})
	case "ValueToKey":
		return pick(g, settings{"fields": g.several(4, ",", field)}, settings{"fields": g.several(2, ",", path), "field.syntax.version": "V2"})
	}
	return nil
}

func single(class string, s settings) testCase {
	c := testCase{Config: settings{"transforms": "a", "transforms.a.type": class}}
	c.set("transforms.a.", s)
	return c
}

// scalarCase casts a whole value, or converts it as a time.
func (g generator) scalarCase() testCase {
	s, class := g.schema(0), pick(g, "Cast", "Cast", "TimestampConverter")
	d := data{Schema: pick(g, s, s, nil), Is: g.valueOf(s)}
	c := single(class+"$Value", g.transformSettings(class, d))
	delete(c.Config, "transforms.a.field")
	c.Topic, c.Value = "t", d
	g.setConverter(c, "value", pick(g, "JsonConverter", "StringConverter"))
	return c
}

func (g generator) literalCase() testCase {
	c := single("InsertHeader", settings{"header": "h", "value.literal": g.literal(2)})
	g.setConverter(c, "header", pick(g, "JsonConverter", "SimpleHeaderConverter"))
	return c
}

func (g generator) literal(depth int) string {
	scalar := g.from(`007 1.0 1.50 -129 +40000 3000000000 1e3 1e50 1e400 1e-60 99999999999999999999 0.1234567891 .5 5. 1.2.3 v1
		null true false "a" "a\"b" "2024-03-01" "x:y" 2024-03-01 2024-13-41 10:20:30.400Z 2024-03-01T10:20:30.400Z`)
	item := func() string { return g.literal(depth - 1) }
	switch n := g.IntN(10); {
	case depth == 0 || n < 4:
		return scalar()
	case n < 7:
		return "[" + g.several(3, pick(g, ",", ", "), item) + "]"
	case n < 9:
		return "{" + g.several(2, ",", func() string { return g.from(`"a" "b" "c" 1 300`)() + ": " + item() }) + "}"
	}
	return g.several(4, pick(g, "", " "), pick(g, scalar, g.from(`[ ] { } , : " 1 true [] {}`)))
}

func (g generator) patternCase() testCase {
	c := single("RegexRouter", settings{"regex": g.pattern(2), "replacement": pick(g, "<$0>", `[$0]\$`)})
	if strings.Contains(c.Config["transforms.a.regex"], "(") && g.oneIn(4) {
		c.Config["transforms.a.replacement"] = "$1_x"
	}
	if g.oneIn(2) {
		c.Config["transforms.a.regex"] += `(?s:.*)`
	}
	c.Topic = g.several(4, "", func() string {
		return pick(g, "a", "a", "b", "A", "1", ".", "-", "_", " ", "é", "É", "\n", "\r\n", "😀")
	})
	return c
}

func (g generator) pattern(depth int) string {
	atom := g.from(`a a b A 1 . . - é \. \d \D \w \W \s \S \h \v \x61 \u00e9 \0141 \x{1F600} \Qa.\E \p{Alpha} \p{Lower} \P{Punct} \p{L} \pL \p{Lu}
		\p{IsLatin} [ab] [^a] [a-z] [^\w.] [\d-z] [a-] []a] [a-z&&[^b]] [^a[b]] [\w&&\D] [à-ü] [\Q-]\E] [\s\S]`)
	bare := g.from(`^ $ \A \z \Z \R | | (?i) (?iu) (?s) (?m) (?d) (?-i) (?<=a) (?<![ab]) (a|b)\1 (?<n>.)\k<n>`)
	return g.several(3, "", func() string {
		piece := atom()
		switch n := g.IntN(40); {
		case n == 0:
			return g.from(`( ) [ * {x} \y [z-a] a{2,1} (?P<n>a)`)()
		case n < 8:
			return bare()
		case n < 16 && depth > 0:
			piece = g.from(`( ( (?: (?i: (?> (?= (?!`)() + g.pattern(depth-1) + ")"
		}
		return piece + pick(g, "", g.from(`* + ? *? +? ?? *+ ++ {2} {1,2} {0,}? {1,3}+`)())
	})
}

func (g generator) datePattern() string {
	if g.oneIn(2) {
		return pick(g, "yyyyMMdd", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "dd/MM/yy h:mm a", "EEE, d MMM yyyy HH:mm:ss Z", "YYYY-'W'ww-u",
			"yyyyMMddHHmmssSSS", "yyyy.DDD kk'o''clock'", "MMMM d, y G zzz", "YYYY-MM-dd", "yyyy-MM-dd HH:mm:ss.SSSSSSX", "HH:mm XX")
	}
	return g.several(5, pick(g, "-", " ", ":"), g.from("G y yy yyyy YYYY M MM MMM MMMM LLL w W D d dd F E EEEE u a H HH k K hh m ss S SSS")) +
		pick(g, "", " "+g.from("z zzzz Z X XXX")())
}

// dateCase writes a time, or reads one back after some damage.
func (g generator) dateCase() testCase {
	pattern, millis := g.datePattern(), g.millis()
	c := single("TimestampConverter$Value", settings{"format": pattern, "target.type": "string"})
	c.Config["value.converter"], c.Value.Is = "StringConverter", value{"int64", fmt.Sprint(millis)}
	if g.oneIn(3) {
		return c
	}
	if strings.Contains(pattern, "yy") && !strings.Contains(pattern, "yyyy") {
		millis = 1e12 + g.Int64N(9e11) // Far from where a two-digit year changes its century.
	}
	text := string(java.MustCompileDateFormat(pattern).Append(nil, millis))
	damage := pick(g, []string{}, []string{"2", "7"}, []string{"0", ""}, []string{" ", "  "}, []string{"a", "A", "J", "j"},
		[]string{"Z", "+05:30", "+0000", "-0800", "UTC", "GMT+1:30"}, []string{"Z", "-0330", "+0000", "PDT", "UTC", "GMT"})
	c.Config["transforms.a.target.type"] = "unix"
	c.Value.Is = value{"string", strings.NewReplacer(damage...).Replace(text) + pick(g, "", "", " tail")}
	return c
}
