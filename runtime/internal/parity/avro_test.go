//go:build integration

package parity

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/avro"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry"
	"github.com/penstock-connect/penstock/test/rig"
)

var avroCases = flag.Int("avro-cases", 100, "how many random cases go through the Avro converters")

// avroCase has Penstock's bytes for a value, or bytes of a foreign schema and no value.
type avroCase struct {
	Config    map[string]string `json:"config"`
	Topic     string            `json:"topic"`
	Value     *data             `json:"value,omitempty"`
	Ours      []byte            `json:"ours"`
	Recursive bool              `json:"recursive,omitempty"`
}

// avroOutcome is what Java wrote for the value, what it read from Penstock's bytes
// (as JsonConverter shows it), and what it wrote for that in turn.
type avroOutcome struct {
	Written, Read, Rewritten []byte
	Failed                   string
}

// unnamedBranch is how Java fails to read even its own bytes, if a union holds a
// struct with no name and enhanced.avro.schema.support is on.
const unnamedBranch = "null is not a valid field name"

// registryTap passes requests on to the registry, and notes the first schema that is
// posted to each subject. It can keep a prefix of Confluent's names from the registry.
type registryTap struct {
	registry, prefix string
	posted           sync.Map
}

func (p *registryTap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	body = []byte(withoutPrefix(string(body)))
	var posted struct{ Schema string }
	if json.Unmarshal(body, &posted) == nil {
		p.posted.LoadOrStore(strings.Split(r.URL.Path, "/")[2], posted.Schema)
	}
	request, _ := http.NewRequestWithContext(r.Context(), r.Method, p.registry+r.URL.RequestURI(), bytes.NewReader(body))
	request.Header["Content-Type"] = r.Header["Content-Type"]
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer reply.Body.Close()
	body, _ = io.ReadAll(reply.Body)
	w.Header().Set("Content-Type", reply.Header.Get("Content-Type"))
	w.WriteHeader(reply.StatusCode)
	_, _ = io.WriteString(w, strings.ReplaceAll(string(body), "io.confluent", p.prefix+"io.confluent"))
}

func withoutPrefix(text string) string { return strings.ReplaceAll(text, rig.ConfluentPrefix, "") }

func (p *registryTap) schemaOf(topic string) any {
	text, _ := p.posted.Load(topic + "-value")
	return text
}

func (p *registryTap) start(t *testing.T) string {
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	return server.URL
}

type avroConverter struct {
	t *testing.T
	connect.Converter
}

func newAvroConverter(t *testing.T, url string, config map[string]string) avroConverter {
	classes := registry.Converters()
	c := classes[slices.IndexFunc(classes, func(p connect.ConverterPlugin) bool { return p.Class == confluent+"AvroConverter" })].New()
	settings := map[string]string{"schema.registry.url": url}
	maps.Copy(settings, config)
	rig.Check(t, connect.Parse(c.Declare, settings, nil).Err())
	t.Cleanup(func() { _ = c.(io.Closer).Close() })
	return avroConverter{t, c}
}

func (c avroConverter) write(topic string, d connect.Data) ([]byte, error) {
	return c.Encode(c.t.Context(), &connect.Conversion{Topic: topic, Part: connect.PartValue}, d)
}

func (c avroConverter) read(topic string, b []byte) connect.Data {
	d, err := c.Converter.(connect.Decoder).Decode(c.t.Context(), &connect.Conversion{Topic: topic, Part: connect.PartValue}, b)
	rig.Check(c.t, err)
	return d
}

func TestAvroAgainstConfluent(t *testing.T) {
	server := rig.NewRegistry(t)
	ours, theirs := &registryTap{registry: server.URL}, &registryTap{registry: server.URL, prefix: rig.ConfluentPrefix}
	url := ours.start(t)
	cases := registerForeignCases(t, server)
	foreign, g := len(cases), generator{rand.New(rand.NewPCG(*seed, 1))}
	for i := range *avroCases {
		c := g.avroCase()
		c.Topic = fmt.Sprint("random", i)
		// A case that Penstock refuses goes with no bytes, and Java must not write it either.
		var err error
		if c.Ours, err = newAvroConverter(t, url, c.Config).write(c.Topic, c.Value.build(i%2 == 0)); err != nil {
			t.Logf("%s: %v", c.Topic, err)
		}
		cases = append(cases, c)
	}
	whole := 0
	for i, java := range askConfluent(t, theirs.start(t), cases) {
		t.Run(cases[i].Topic, func(t *testing.T) {
			compareAvro(t, cases[i], java, newAvroConverter(t, url, cases[i].Config), ours, theirs)
			if java.Failed == "" {
				whole++
			} else if t.Logf("Java: %.400s", java.Failed); i < foreign || java.Written != nil && java.Read == nil && !strings.Contains(java.Failed, unnamedBranch) {
				t.Error("Java could not read these bytes")
			}
			if t.Failed() {
				t.Logf("case: %s", encodeLine(cases[i]))
			}
		})
	}
	if t.Logf("Java wrote, read and wrote again %d of %d cases", whole, len(cases)); whole < len(cases)*9/10 {
		t.Error("too few cases were compared in full")
	}
}

func compareAvro(t *testing.T, c avroCase, java avroOutcome, converter avroConverter, ours, theirs *registryTap) {
	const framing = 5
	sameSchema := func(ourTopic, javaTopic string) {
		if got, want := ours.schemaOf(ourTopic), theirs.schemaOf(javaTopic); got != want || want == nil {
			t.Fatalf("the schema for %s is\n%v, and Java's\n%v", ourTopic, got, want)
		}
	}
	topic, input := c.Topic, c.Ours
	if c.Value != nil {
		if theirs.schemaOf(c.Topic+"-java") != nil { // even if the registry then refused it
			sameSchema(c.Topic, c.Topic+"-java")
		}
		if java.Written == nil {
			return
		}
		if c.Ours == nil || !bytes.Equal(c.Ours[framing:], java.Written[framing:]) {
			t.Fatalf("wrote\n%x, and Java\n%x", c.Ours, java.Written)
		}
		topic, input = c.Topic+"-java", java.Written
		if takenOver, err := converter.write(topic, c.Value.build(false)); err != nil || !bytes.Equal(takenOver, java.Written) {
			t.Fatalf("in Java's subject, wrote %x (%v), and Java %x", takenOver, err, java.Written)
		}
	}
	read := converter.read(topic, input)
	if java.Read != nil {
		shower := convert.JSON()
		rig.Check(t, connect.Parse(shower.Declare, map[string]string{"replace.null.with.default": "false"}, nil).Err())
		shown, err := shower.Encode(t.Context(), &connect.Conversion{}, read)
		rig.Check(t, err)
		if got, want := unordered(t, string(shown)), unordered(t, withoutPrefix(string(java.Read))); got != want {
			t.Fatalf("read\n%s, and Java\n%s", got, want)
		}
	}
	rewritten, err := converter.write(c.Topic+"-again", read)
	rig.Check(t, err)
	if java.Rewritten != nil {
		sameSchema(c.Topic+"-again", c.Topic+"-java-again")
		// Java reads a map into an order of its own.
		hasMap := strings.Contains(string(java.Read), `"map"`) || read.Schema == nil
		got, want := rewritten[framing:], java.Rewritten[framing:]
		if hasMap {
			got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("wrote again\n%x, and Java\n%x", rewritten, java.Rewritten)
		}
	}
}

// unordered sorts the maps in JsonConverter's output, which are objects or lists of pairs.
// It narrows floats, since Java 17 prints some with other digits. The bytes that are written again hold their every bit.
func unordered(t *testing.T, text string) string {
	var sorted func(any) any
	sorted = func(value any) any {
		switch v := value.(type) {
		case json.Number:
			if strings.Contains(string(v), ".") {
				f, _ := v.Float64()
				value = float32(f)
			}
		case map[string]any:
			for key, member := range v {
				v[key] = sorted(member)
			}
		case []any:
			allPairs := true
			for i, item := range v {
				pair, _ := item.([]any)
				v[i], allPairs = sorted(item), allPairs && len(pair) == 2
			}
			if allPairs {
				slices.SortFunc(v, func(a, b any) int { return strings.Compare(encodeLine(a), encodeLine(b)) })
			}
		}
		return value
	}
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	rig.Check(t, decoder.Decode(&value))
	return encodeLine(sorted(value))
}

func registerForeignCases(t *testing.T, server *rig.Registry) (cases []avroCase) {
	for _, f := range foreignCases {
		// Java looks a schema up by its own spelling of it, and this registry matches only the same text.
		var text bytes.Buffer
		rig.Check(t, json.Compact(&text, []byte(f.schema)))
		parsed := avro.MustParse(f.schema)
		var value any
		rig.Check(t, parsed.DecodeJSON([]byte(f.value), &value, avro.TaggedUnions()))
		for _, key := range []string{"", "enhanced.avro.schema.support", "discard.type.doc.default"} {
			c := avroCase{Topic: fmt.Sprint("foreign", len(cases)), Config: map[string]string{}, Recursive: f.recursive}
			if key != "" {
				c.Config[key] = "true"
			}
			reply, err := server.Do(http.MethodPost, "/subjects/"+c.Topic+"-value/versions", map[string]string{"schema": text.String()})
			rig.Check(t, err)
			var registered struct{ ID uint32 }
			rig.Check(t, reply.JSON(&registered))
			c.Ours, err = parsed.AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, registered.ID), value)
			rig.Check(t, err)
			cases = append(cases, c)
		}
	}
	return cases
}

func askConfluent(t *testing.T, url string, cases []avroCase) []avroOutcome {
	jars, err := rig.ConfluentClassPath()
	rig.Check(t, err)
	driver, err := rig.CompileJava("testdata/driver", jars)
	rig.Check(t, err)
	var lines strings.Builder
	for _, c := range cases {
		lines.WriteString(strings.ReplaceAll(encodeLine(c), confluent, rig.ConfluentPrefix+confluent))
	}
	input := filepath.Join(t.TempDir(), "cases.jsonl")
	rig.Check(t, os.WriteFile(input, []byte(lines.String()), 0o600))
	output, err := rig.RunJava(jars.With(driver), "AvroDriver", input, rig.ConfluentPrefix+confluent+"AvroConverter", url)
	rig.Check(t, err)
	outcomes := decodeLines[avroOutcome](t, output)
	if len(outcomes) != len(cases) {
		t.Fatalf("Java answered %d of %d cases", len(outcomes), len(cases))
	}
	return outcomes
}
