package registry

import (
	"bytes"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/jsonschema"
)

// coreRig tries what all formats share, through JSON Schema, whose bytes are easy to read.
type coreRig struct {
	*registryfake.Server
	t *testing.T
}

func newCoreRig(t *testing.T) coreRig {
	server, err := registryfake.Start(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return coreRig{server, t}
}

func parseCore(url string, settings ...string) (*converter, connect.Report) {
	values := map[string]string{"schema.registry.url": url}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	c := plugin("JsonSchemaConverter", jsonschema.New).New().(*converter)
	return c, connect.Parse(c.Declare, values, nil)
}

func (r coreRig) converter(settings ...string) *converter {
	r.t.Helper()
	c, report := parseCore(r.URL(), settings...)
	if err := report.Err(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { c.Close() })
	return c
}

func (r coreRig) add(subject, text string, references ...registryfake.Reference) int {
	return r.Register(subject, registryfake.Schema{Type: "JSON", Text: text, References: references})
}

func (r coreRig) countRequests() *atomic.Int32 {
	count := new(atomic.Int32)
	r.Intercept(func(http.ResponseWriter, *http.Request) bool { count.Add(1); return false })
	return count
}

func (r coreRig) answer(request string, status int, body string) {
	r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if !strings.HasPrefix(req.Method+" "+req.URL.Path, request) {
			return false
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	})
}

func valueOf(topic string) *connect.Conversion {
	return &connect.Conversion{Topic: topic, Part: connect.PartValue}
}

func (r coreRig) write(c *converter, d connect.Data) error {
	_, err := c.Encode(r.t.Context(), valueOf("t"), d)
	return err
}

func (r coreRig) read(c *converter, b []byte) error {
	_, err := c.Decode(r.t.Context(), valueOf("t"), b)
	return err
}

func (r coreRig) wantBytes(c *converter, d connect.Data, id int, payload string) {
	r.t.Helper()
	if got, err := c.Encode(r.t.Context(), valueOf("t"), d); err != nil || !bytes.Equal(got, withID(id, payload)) {
		r.t.Errorf("got %q, %v; want id %d and %s", got, err, id, payload)
	}
}

func withID(id int, payload string) []byte {
	return append([]byte{0, 0, 0, byte(id >> 8), byte(id)}, payload...)
}

const (
	stalls, badRecord = true, false

	shipText = `{"type":"object","title":"a.Ship","properties":{"n":{"type":"integer","connect.index":0,"connect.type":"int32"}}}`
)

func (r coreRig) wantError(err error, retriable bool, text string) {
	r.t.Helper()
	if err == nil || connect.IsRetriable(err) != retriable || !strings.Contains(err.Error(), text) {
		r.t.Errorf("got %.500v (retriable: %t), want %q (retriable: %t)", err, connect.IsRetriable(err), text, retriable)
	}
}

func ship(n int32) connect.Data {
	s := &connect.Schema{Type: connect.TypeStruct, Name: "a.Ship", Fields: []connect.SchemaField{{Name: "n", Schema: &connect.Schema{Type: connect.TypeInt32}}}}
	return connect.Data{Schema: s, Value: &connect.Struct{Schema: s, Values: []any{n}}}
}

func TestCoreKeepsTheContract(t *testing.T) {
	if err := connecttest.TestConverter(t.Context(), connecttest.ConverterSubject{
		Plugin:  plugin("JsonSchemaConverter", jsonschema.New),
		Config:  map[string]string{"schema.registry.url": newCoreRig(t).URL()},
		Samples: []connect.Data{ship(1), ship(2), connect.Text("text")},
	}); err != nil {
		t.Error(err)
	}
}

func TestCoreRoundTripAsksOnce(t *testing.T) {
	r := newCoreRig(t)
	r.add("t-value", `{"type":"string"}`)
	c, want := r.converter(), ship(7)
	r.wantBytes(c, want, 2, `{"n":7}`)
	got, err := c.Decode(t.Context(), valueOf("t"), withID(2, `{"n":7}`))
	if want.Schema.Version = 2; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	requests := r.countRequests()
	r.wantBytes(c, ship(8), 2, `{"n":8}`) // an equal schema at another address
	if err := r.read(c, withID(2, `{"n":8}`)); err != nil || requests.Load() != 0 {
		t.Errorf("%v after %d requests", err, requests.Load())
	}
	d, to := ship(9), valueOf("t")
	if allocations := testing.AllocsPerRun(1000, func() { _, err = c.Encode(t.Context(), to, d) }); allocations != 0 || err != nil {
		t.Errorf("%v allocations for each record, %v", allocations, err)
	}
	if got, err := c.Decode(t.Context(), valueOf("copy"), withID(2, `{"n":7}`)); err != nil || got.Schema.Version != 0 {
		t.Errorf("in a topic with no subject: %+v, %v", got, err)
	}
}

func TestCoreSubjects(t *testing.T) {
	for strategy, subject := range map[string]string{topicName: "t-key", recordName: "a.Ship", topicRecordName: "t-a.Ship"} {
		r := newCoreRig(t)
		c := r.converter("key.subject.name.strategy=io.confluent.kafka.serializers.subject." + strategy)
		at := &connect.Conversion{Topic: "t", Part: connect.PartKey}
		b, err := c.Encode(t.Context(), at, ship(1))
		if got := r.Versions(subject); err != nil || len(got) != 1 || got[0].Text != shipText {
			t.Fatalf("%s: %v, %v", strategy, got, err)
		}
		if d, err := c.Decode(t.Context(), at, b); err != nil || d.Schema.Version != 1 {
			t.Errorf("%s: %+v, %v", strategy, d, err)
		}
	}
	r := newCoreRig(t)
	c, d := r.converter("value.subject.name.strategy="+recordName), ship(1)
	d.Schema.Name = "../a b?c#d"
	if err := r.write(c, d); err != nil || r.Versions(d.Schema.Name) == nil {
		t.Errorf("a name did not stay text: %v", err)
	}
	for _, name := range []string{"", "..", ":.context:x"} {
		d := ship(1)
		d.Schema.Name = name
		r.wantError(r.write(c, d), badRecord, "needs a record with a name")
	}
}

func TestCoreTakeoverMakesNoVersion(t *testing.T) {
	for _, auto := range []string{"true", "false"} {
		r := newCoreRig(t)
		id := r.add("t-value", `{"properties": {"n": {"connect.type":"int32", "connect.index":0, "type":"integer"}}, "title":"a.Ship", "type":"object"}`)
		r.add("t-value", `{"$ref":"#"}`)
		r.add("t-value", strings.Replace(shipText, "int32", "int16", 1))
		r.wantBytes(r.converter("auto.register.schemas="+auto), ship(1), id, `{"n":1}`)
		r.answer("POST /subjects/t-value", 404, `{"error_code":40401}`)
		r.wantBytes(r.converter("auto.register.schemas="+auto), ship(1), id, `{"n":1}`)
		r.answer("GET /subjects/t-value/versions/", 503, "")
		r.wantError(r.write(r.converter("auto.register.schemas="+auto), ship(1)), stalls, "503")
		if got := r.Versions("t-value"); len(got) != 3 {
			t.Errorf("got %v", got)
		}
	}
}

func TestCoreGivenSchemas(t *testing.T) {
	const off = "auto.register.schemas=false"
	r := newCoreRig(t)
	lookUp, fixed := r.converter(off), r.converter(off, "use.schema.id=1")
	latest, fresh := r.converter(off, "use.latest.version=true"), r.converter(off, "use.latest.version=true", "latest.cache.ttl.sec=0")
	for _, c := range []*converter{lookUp, fixed, latest} {
		r.wantError(r.write(c, ship(1)), stalls, "404")
	}
	r.add("t-value", `{"type":"object","properties":{"n":{"type":"number"}}}`)
	r.wantError(r.write(lookUp, ship(1)), badRecord, "auto.register.schemas=true")
	schemaless := connect.Data{Value: &connect.Map{Entries: []connect.MapEntry{{Key: "n", Value: 1.5}}}}
	for _, c := range []*converter{fixed, latest, fresh} {
		r.wantBytes(c, ship(1), 1, `{"n":1}`)
		r.wantBytes(c, schemaless, 1, `{"n":1.5}`)
		r.wantError(r.write(c, connect.Text("x")), badRecord, "does not fit")
	}
	r.add("t-value", shipText)
	r.wantBytes(latest, ship(1), 1, `{"n":1}`)
	r.wantBytes(fresh, ship(1), 2, `{"n":1}`)
	r.Register("t-value", registryfake.Schema{Text: `"int"`})
	r.wantError(r.write(fresh, ship(1)), stalls, "AVRO")
}

func TestCoreIDInHeader(t *testing.T) {
	r := newCoreRig(t)
	c, at := r.converter("value.schema.id.serializer="+idInHeader), valueOf("t")
	at.Headers = []connect.RawHeader{{Name: "__value_schema_id", Value: []byte("stale")}}
	b, err := c.Encode(t.Context(), at, ship(1))
	if h := at.Headers[len(at.Headers)-1]; err != nil || string(b) != `{"n":1}` || h.Name != "__value_schema_id" || len(h.Value) != 17 || h.Value[0] != 1 {
		t.Fatalf("got %q, %v, %v", b, at.Headers, err)
	}
	if d, err := c.Decode(t.Context(), at, b); err != nil || d.Schema.Name != "a.Ship" {
		t.Errorf("got %+v, %v", d, err)
	}
	_, err = r.converter("value.schema.id.deserializer=PrefixSchemaIdDeserializer").Decode(t.Context(), at, b)
	r.wantError(err, badRecord, "magic byte")
	r.answer("POST", 200, `{"id":1}`)
	r.wantError(r.write(r.converter("value.schema.id.serializer="+idInHeader), ship(1)), stalls, "no GUID")
}

func TestCoreTroubleIsNotTheRecordsFault(t *testing.T) {
	r := newCoreRig(t)
	id := r.add("t-value", shipText)
	writing, reading := r.converter(), r.converter()
	for _, reply := range []struct {
		status     int
		body, want string
	}{
		{500, `{"error_code":50001,"message":"store error"}`, "store error"}, {500, `{"error_code":40403}`, "500"},
		{502, "", "502"}, {429, "", "429"}, {408, "", "408"}, {400, "", "400"}, {302, "", "302"},
		{401, `{"error_code":401}`, "basic.auth"}, {403, `{"error_code":40301}`, "access"},
		{404, "<html>", "schema.registry.url"}, {404, `{"error_code":404}`, "404"}, {409, "<html>", "409"},
		{422, `{"error_code":42205,"message":"read-only mode"}`, "read-only"},
		{200, "<html>", "not a schema registry's"}, {200, "{}", "not a schema registry's"}, {200, strings.Repeat(" ", 8<<20+1), "8 MiB"},
	} {
		r.answer("", reply.status, reply.body)
		r.wantError(r.write(writing, ship(1)), stalls, reply.want)
		r.wantError(r.read(reading, withID(id, `{"n":1}`)), stalls, reply.want)
	}
	r.Intercept(func(_ http.ResponseWriter, req *http.Request) bool { <-req.Context().Done(); return true })
	r.wantError(r.read(r.converter("http.read.timeout.ms=20"), withID(id, "{}")), stalls, "http.read.timeout.ms")
	r.Intercept(nil)
	r.wantBytes(writing, ship(1), id, `{"n":1}`)
	if err := r.read(reading, withID(id, `{"n":1}`)); err != nil {
		t.Error(err)
	}
	r.Close()
	r.wantBytes(writing, ship(2), id, `{"n":2}`)
	r.wantError(r.write(writing, connect.Text("new schema")), stalls, r.URL())
}

func TestCoreBadRecords(t *testing.T) {
	r := newCoreRig(t)
	c := r.converter()
	for b, want := range map[string]string{
		"": "magic byte", "{}": "magic byte", "\x00\x00\x00\x00": "magic byte", "\x00\xff\xff\xff\xff": "magic byte", "\x01short": "magic byte",
		string(withID(99, "{}")): "no such schema", "\x01" + strings.Repeat("g", 16): "no such schema",
		string(withID(r.Register("avro", registryfake.Schema{Text: `"int"`}), "")): "AVRO",
		string(withID(r.add("json", shipText), `{"n":`)):                           "bad JSON",
	} {
		r.wantError(r.read(c, []byte(b)), badRecord, want)
	}
	for _, code := range []string{"409", "40901", "0"} {
		r.answer("POST /subjects/t-value/versions", 409, `{"error_code":`+code+`,"message":"incompatible with version 1"}`)
		r.wantError(r.write(r.converter(), ship(1)), badRecord, "incompatible with version 1")
	}
	requests := r.countRequests()
	for range 200 {
		r.wantError(r.read(c, withID(98, "{}")), badRecord, "no such schema")
	}
	if requests.Load() > 100 {
		t.Errorf("%d requests for one unknown id", requests.Load())
	}
}

func TestCoreRulesStall(t *testing.T) {
	r := newCoreRig(t)
	reply := `{"id":1,"schemaType":"JSON","schema":` + strconv.Quote(shipText) + `,"ruleSet":{"domainRules":[{"name":"encryptPII","mode":"WRITEREAD","disabled":false}]}}`
	r.answer("", 200, reply)
	r.wantError(r.write(r.converter(), ship(1)), stalls, "encryptPII")
	r.wantError(r.write(r.converter("auto.register.schemas=false", "use.latest.version=true"), ship(1)), stalls, "encryptPII")
	r.wantError(r.read(r.converter(), withID(1, `{"n":1}`)), stalls, "encryptPII")
	r.answer("", 200, strings.Replace(reply, "false", "true", 1))
	r.wantBytes(r.converter(), ship(1), 1, `{"n":1}`)
}

func TestCoreReferences(t *testing.T) {
	r := newCoreRig(t)
	c := r.converter()
	refer := func(subject, to string) int {
		return r.add(subject, `{"$ref":"`+to+`"}`, registryfake.Reference{Name: to, Subject: to, Version: 1})
	}
	record := withID(refer("t-value", "a/ship.json"), `{"n":1}`)
	r.wantError(r.read(c, record), stalls, "404")
	r.add("a/ship.json", shipText)
	if d, err := c.Decode(t.Context(), valueOf("t"), record); err != nil || d.Schema.Name != "a.Ship" {
		t.Errorf("got %+v, %v", d, err)
	}
	r.wantError(r.read(c, withID(refer("self", "self"), "{}")), badRecord, "refers to itself")
	var id int
	var wide []registryfake.Reference
	for i := range maxReferences + 1 {
		id = refer(fmt.Sprint("s", i+1), fmt.Sprint("s", i))
		wide = append(wide, registryfake.Reference{Name: strconv.Itoa(i), Subject: "a/ship.json", Version: 1})
	}
	r.wantError(r.read(c, withID(id, "{}")), badRecord, "32 deep")
	r.wantError(r.read(c, withID(r.add("wide", "{}", wide...), "{}")), badRecord, "256 references")
	r.wantError(r.read(c, withID(r.add("long", "{}"+strings.Repeat(" ", maxSchemaText)), "{}")), badRecord, "4 MiB")
}

func TestCoreCachesAreBounded(t *testing.T) {
	r := newCoreRig(t)
	c := r.converter()
	r.wantBytes(c, ship(1), 1, `{"n":1}`)
	c.caches.text = maxCachedText + 1
	if err := r.write(c, connect.Text("x")); err != nil || c.caches.text > 1000 {
		t.Errorf("%v, with %d bytes held", err, c.caches.text)
	}
	requests := r.countRequests()
	if r.wantBytes(c, ship(1), 1, `{"n":1}`); requests.Load() == 0 {
		t.Error("the first schema was kept")
	}
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x01\x00rest"))
	f.Add([]byte("\x00\x00\x00\x00\x01\x04\x02\x80\x01rest"))
	f.Add([]byte("\x00\x00\x00\x00\x01\xfe\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, b []byte) {
		framed, rest, err := cutFrame(b, true)
		if err != nil {
			return
		}
		path, _ := readIndexes(nil, []byte(framed.indexes))
		again, _ := readIndexes(nil, appendIndexes(nil, path))
		if len(path) == 0 || len(path) > maxIndexes || !reflect.DeepEqual(path, again) || !bytes.HasSuffix(b, append([]byte(framed.indexes), rest...)) {
			t.Errorf("%q gave %v, then %v", b, path, again)
		}
	})
}
