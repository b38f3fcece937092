package conffile

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

const cleanProperties = `# Orders
name = café
connector.class: Source
tasks.max 3
ratio=1.50
jaas=Module required \
    password="${file:/s:pw}";
`

const cleanJSON = `{
  "name": "café",
  "config": {
    "name": "café",
    "connector.class": "Source",
    "tasks.max": 3,
    "ratio": 1.50,
    "jaas": "Module required password=\"${file:/s:pw}\";"
  }
}
`

func readBytes(t *testing.T, name, content string) (Connector, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func asUTF16(order binary.AppendByteOrder, mark string) func(string) string {
	return func(text string) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune(mark + text)) {
			out = order.AppendUint16(out, unit)
		}
		return string(out)
	}
}

func TestSavedFormsReadLikeACleanFile(t *testing.T) {
	replace := func(old, with string) func(string) string {
		return func(text string) string { return strings.ReplaceAll(text, old, with) }
	}
	forms := map[string]func(string) string{
		"clean":           func(text string) string { return text },
		"BOM":             func(text string) string { return byteOrderMark + text },
		"CRLF":            replace("\n", "\r\n"),
		"CR":              replace("\n", "\r"),
		"CRCRLF":          replace("\n", "\r\r\n"),
		"trailing spaces": replace("\n", " \t \n"),
		"blank lines":     replace("\n", "\n\n"),
		"indented":        replace("\n", "\n  "),
		"escaped":         replace("é", `\u00e9`),
		"no last newline": strings.TrimSpace,
		"Ctrl-Z":          func(text string) string { return text + "\x1a" },
		"UTF-16LE":        asUTF16(binary.LittleEndian, byteOrderMark),
		"UTF-16BE":        asUTF16(binary.BigEndian, byteOrderMark),
	}
	want := map[string]string{
		"name": "café", "connector.class": "Source", "tasks.max": "3", "ratio": "1.50",
		"jaas": `Module required password="${file:/s:pw}";`,
	}
	for form, save := range forms {
		for _, clean := range []string{cleanProperties, cleanJSON} {
			got, err := readBytes(t, "connector", save(clean))
			if err != nil || got.Name != "café" || !maps.Equal(got.Values, want) || got.Warnings != nil {
				t.Errorf("%s of %.8q: got %q, %v", form, clean, got, err)
			}
		}
	}
}

func TestPropertiesMayBeInLatin1(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.properties")
	if err := os.WriteFile(path, []byte("# \x93quoted\x94\nname=caf\xe9"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path); err != nil || got.Name != "café" {
		t.Errorf("Read gave %q, %v", got, err)
	}
	if got, err := ReadProperties(path); err != nil || got["name"] != "café" {
		t.Errorf("ReadProperties gave %q, %v", got, err)
	}
	if got, err := ReadText(path); err == nil {
		t.Errorf("ReadText gave %q", got)
	}
}

func TestPropertiesSyntax(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"a\nb=\n!c=1":                      {"a": "", "b": ""},
		`a\ b\=c==d`:                       {"a b=c": "=d"},
		`a=1\n2\t\\\q`:                     {"a": "1\n2\t\\q"},
		`a=\ud83d\ude00`:                   {"a": "😀"},
		"a=x\\\\\nb=y":                     {"a": `x\`, "b": "y"},
		"a=x\\\nb=y":                       {"a": "xb=y"},
		"a=x\\\n\nb=y":                     {"a": "x", "b": "y"},
		"a=x,\\\n#y":                       {"a": "x,#y"},
		"#c\\\na=1\\":                      {"a": "1"},
		"a=\\ \nb=y":                       {"a": " ", "b": "y"},
		"a=x\\ \n":                         {"a": "x "},
		`a=x\u0020`:                        {"a": "x "},
		"a=1 # not a comment":              {"a": "1 # not a comment"},
		"pem=\\ \n-----BEGIN X-----\\ \nQ": {"pem": "-----BEGIN X-----Q"},
		"a=1\n\uFEFFb\u00a0=\u00a02":       {"a": "1", "b": "2"},
	} {
		if got, err := parseProperties(text); err != nil || !maps.Equal(got.Values, want) {
			t.Errorf("%q: got %q, %v; want %q", text, got.Values, err, want)
		}
	}
}

func TestRepeatedKeyWinsWithAWarning(t *testing.T) {
	got, err := readBytes(t, "w.properties", "a=secret\nb=1\nb=1\na=2")
	if err != nil || got.Values["a"] != "2" || len(got.Warnings) != 1 ||
		!strings.HasSuffix(got.Warnings[0], `w.properties: line 4: "a" replaces the value it was given on line 1`) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnEmptyFileIsWarnedOf(t *testing.T) {
	got, err := readBytes(t, "w.properties", "# nothing\n")
	if err != nil || len(got.Warnings) != 1 || !strings.HasSuffix(got.Warnings[0], "w.properties: the file holds no settings") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestQuotesAreKeptWithAWarning(t *testing.T) {
	got, err := parseProperties("a=\"x\"\nb=\"x\" or \"y\"")
	if err != nil || got.Values["a"] != `"x"` || len(got.Warnings) != 1 || !strings.HasPrefix(got.Warnings[0], "line 1: the quotes") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{"a=1\npath=C:\\users\\s3cret", `line 2: \u must be followed`},
		{"a=1\njaas=M required \\ \npassword=\"s3cret\";", "line 2: blanks follow the final backslash"},
		{"a=é\nb=s3cret\xe9", "line 2: a byte that is not UTF-8"},
		{"a=1\nb=\x00", "line 2: a NUL byte"},
		{"\xff\xfea\x00=", "line 1: the text ends in the middle of a character"},
		{asUTF16(binary.LittleEndian, "")("a=s3cret"), "line 1: a NUL byte"},
		{asUTF16(binary.BigEndian, "")("{}"), "line 1: a NUL byte"},
		{"\xff\xfe\x00\x00a\x00\x00\x00", "line 1: a NUL byte"},
		{"a=1\nb=s3cret\x80", "line 2: a byte that is neither UTF-8 nor Latin-1"},
		{"{\n\"a\": \"s3cret\xe9\"}", "line 2: a byte that is not UTF-8"},
		{"{\n\"a\": \"s3cret\",\n}", "line 3: not valid JSON: remove the comma"},
		{"{\n“a”: 1}", "line 2: not valid JSON: use straight double quotes"},
		{"{\n// note\n}", "line 2: not valid JSON: JSON has no comments"},
		{"{\"a\": 1}\n{\"b\": 2}", "line 2: not valid JSON"},
		{"{\"a\": 1\n", "line 1: not valid JSON: it ends early"},
		{`{"topics": ["a"]}`, `"topics" holds an array`},
		{`{"a": null}`, `"a" is null`},
		{`{"name": "a", "config": {"name": "b"}}`, `name is "a" but the name in config is "b"`},
		{`{"config": {}, "initial_state": "asleep"}`, `initial_state is "asleep"`},
		{`{"a":` + strings.Repeat("[", 1e6), "line 1: JSON nests deeper"},
	} {
		_, err := readBytes(t, "f.conf", c.content)
		if err == nil || !strings.Contains(err.Error(), "f.conf: "+c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.40q: got %v, want %s", c.content, err, c.want)
		}
	}
}

func TestJSONLimits(t *testing.T) {
	for limit, build := range map[int]func(int) string{
		maxJSONDepth: func(n int) string { return strings.Repeat("[", n) + `"[\"["` + strings.Repeat("]", n) },
		maxJSONItems: func(n int) string { return "[" + strings.Repeat("0,", n-1) + `","]` },
	} {
		at, over := DecodeJSON([]byte(build(limit)), new(any)), DecodeJSON([]byte(build(limit+1)), new(any))
		if at != nil || !strings.Contains(fmt.Sprint(over), fmt.Sprint("limit of ", limit)) {
			t.Errorf("limit %d: got %v at it, and %v over it", limit, at, over)
		}
	}
}

func TestJSONForms(t *testing.T) {
	flat, err := readBytes(t, "c.json", `{"name":" a ","big":12345678901234567890,"e":1e3,"on":false,"d":1,"d":2}`)
	want := map[string]string{"name": " a ", "big": "12345678901234567890", "e": "1e3", "on": "false", "d": "2"}
	if err != nil || flat.Name != "a" || !maps.Equal(flat.Values, want) {
		t.Errorf("got %q, %v", flat, err)
	}
	saved, err := readBytes(t, "c.json", `{"name":"a","config":{},"initial_state":"paused","tasks":[],"type":"source"}`)
	if err != nil || saved.Name != "a" || saved.InitialState != "PAUSED" {
		t.Errorf("got %q, %v", saved, err)
	}
}

func TestEnvironment(t *testing.T) {
	const json = "org.apache.kafka.connect.json.JsonConverter"
	for name, c := range map[string]struct {
		file     map[string]string
		environ  []string
		want     map[string]string
		warnings []string
	}{
		"spelling": {
			environ: []string{"CONNECT_PRODUCER_SASL_MECHANISM=PLAIN ", "CONNECT_A_B__C___D=x=y", "CONNECT_ADMIN_LISTENERS="},
			want:    map[string]string{"producer.sasl.mechanism": "PLAIN", "a.b_c-d": "x=y", "admin.listeners": ""},
		},
		"escapes": {
			environ: []string{"CONNECT_JAAS=M required \\\n   user=\\\"a\\\";\n", "CONNECT_PEM=a\nb\\nc"},
			want:    map[string]string{"jaas": `M required user="a";`, "pem": "a\nb\nc"},
		},
		"noise": {
			environ: []string{
				"CONNECT_LOG4J_LOGGERS=a=ERROR", "KAFKA_HEAP_OPTS=-Xmx1g", "GROUP_ID=1000", "CONNECT_PORT=tcp://10.0.0.1:8083",
				"CONNECT_REST_PORT=tcp://10.0.0.1:8083", "CONNECT_SERVICE_HOST=10.0.0.1", "CONNECT_API_PORT_8083_TCP_PROTO=tcp",
			},
			want: map[string]string{},
		},
		"wins over the file": {
			file:     map[string]string{"group.id": "file", "client.id": "kept"},
			environ:  []string{"CONNECT_GROUP_ID=env"},
			want:     map[string]string{"group.id": "env", "client.id": "kept"},
			warnings: []string{"CONNECT_GROUP_ID replaces the value of group.id from the worker file"},
		},
		"Debezium": {
			file:    map[string]string{"key.converter": "String"},
			environ: []string{"BOOTSTRAP_SERVERS=k:9092", "GROUP_ID=7", "CONNECT_GROUP_ID=8", "CONFIG_STORAGE_TOPIC=c"},
			want: map[string]string{
				"bootstrap.servers": "k:9092", "group.id": "7", "config.storage.topic": "c", "key.converter": "String", "value.converter": json,
			},
			warnings: []string{"GROUP_ID replaces the value of group.id from CONNECT_GROUP_ID"},
		},
	} {
		got, err := File{Values: c.file}.WithEnvironment(c.environ)
		if err != nil || !maps.Equal(got.Values, c.want) || !slices.Equal(got.Warnings, c.warnings) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

// FuzzProperties checks that whatever is read survives being written and read again.
func FuzzProperties(f *testing.F) {
	for _, seed := range []string{cleanProperties, "a=\\ \n b", `\ud83d=\u12`, "\xff\xfea\x00", "a\\\n\n\\"} {
		f.Add([]byte(seed))
	}
	escape := func(text string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(text)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := decode(data)
		if err == nil {
			text, err = propertiesText(text)
		}
		if err != nil || len(text) > 2000 {
			return
		}
		file, _ := parseProperties(text)
		for key, value := range file.Values {
			again, err := parseProperties(escape(key) + "=" + escape(value))
			if err != nil || !maps.Equal(again.Values, map[string]string{key: value}) {
				t.Fatalf("%q=%q came back as %q, %v", key, value, again.Values, err)
			}
		}
	})
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{cleanJSON, `{"a":"\"[["}`, "[", "null", `{"config":{"a":null}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := decode(data); err == nil {
			if c, err := parse(text, ".json"); err == nil && (c.Values == nil || !utf8.ValidString(c.Name)) {
				t.Fatalf("got %q", c)
			}
		}
	})
}

func FuzzEnvironment(f *testing.F) {
	f.Add("A__B", "x\\\n y\\u0041")
	f.Fuzz(func(t *testing.T, name, value string) {
		if file, _ := (File{}).WithEnvironment([]string{variablePrefix + name + "=" + value}); len(file.Values) > 1 {
			t.Fatalf("one variable set %q", file.Values)
		}
	})
}
