package layout_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/layout"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

var names = layout.Names{Key: "key", ID: "id"}

func header(name string, value []byte) connect.Header {
	return connect.Header{Name: name, Value: connect.Bytes(value)}
}

func received(m message.Outgoing) *message.Content {
	return &message.Content{Data: append([]byte(nil), m.Data...), Attributes: message.SortAttributes(m.Attributes)}
}

func TestTheFormat(t *testing.T) {
	var m message.Outgoing
	headers := []connect.Header{header("t", []byte("1")), header("t", []byte("2")), header("s g", []byte{0xff}), header("flag", nil)}
	if err := names.Fill(&m, []byte{0, 1}, nil, headers); err != nil {
		t.Fatal(err)
	}
	const want = "[{key AAE=} {penstock.header.0 1} {t 2} {s g /w==} {penstock.layout v=1&key=base64&value=null&text=t&text=t&base64=s+g&null=flag}]"
	if got := fmt.Sprint(m.Attributes); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAwkwardRecordsComeBackUnchanged(t *testing.T) {
	values := [][]byte{nil, {}, []byte("text"), []byte("zoë"), []byte("AAE="), {0, 1}, {0xff}, bytes.Repeat([]byte{0xff}, 768)}
	headerNames := []string{
		"a", "b", "c", "", "key", "id", "Google", "googclient_x", "penstock.layout", "penstock.header.0", "a&b=c%", "\xff", strings.Repeat("é", 200),
	}
	random := rand.New(rand.NewPCG(1, 2))
	value := func() []byte { return values[random.IntN(len(values))] }
	for range 3000 {
		want := connect.Record{Key: connect.Bytes(value()), Value: connect.Bytes(value())}
		for range random.IntN(5) {
			want.Headers = append(want.Headers, header(headerNames[random.IntN(len(headerNames))], value()))
		}
		var m message.Outgoing
		if err := names.Fill(&m, want.Key.Raw, want.Value.Raw, want.Headers); err != nil || m.Check() != nil {
			t.Fatalf("%v is refused: %v, %v", want, err, m.Check())
		}
		m.Add("id", "orders:0:1:2")
		m.Add("googclient_schemaencoding", "JSON") // as a topic with a schema adds
		count, content := len(m.Attributes), received(m)
		var got connect.Record
		if err := names.Restore(content, &got); err != nil || !reflect.DeepEqual(got, want) || len(content.Attributes) != count {
			t.Fatalf("%v\ncame back as %v\nfrom %q: %v", want, got, content.Attributes, err)
		}
	}
}

func TestAnUnreadableLayoutKeepsTheMessage(t *testing.T) {
	for text, says := range map[string]string{
		"v=2": "reads v=1", "v=1&key=base64": "key.attribute", "v=1&value=null": "has data", "v=1&text=b": "has no attribute",
		"v=1&base64=a": "base64", "v=1&text=%": "escape", "v=1&gzip=a": "not a known member", "v=1" + strings.Repeat("&null=", 101): "over 100",
	} {
		m := message.Outgoing{Data: []byte("data"), Attributes: []message.Attribute{{Name: "a", Value: "!"}, {Name: "penstock.layout", Value: text}}}
		var got connect.Record
		err := names.Restore(received(m), &got)
		kept := []connect.Header{header("a", []byte("!")), header("penstock.layout", []byte(text))}
		if err == nil || !strings.Contains(err.Error(), says) || string(got.Value.Raw) != "data" || !reflect.DeepEqual(got.Headers, kept) {
			t.Errorf("%.30s gives %v and %v; want an error with %q", text, got, err, says)
		}
	}
}

// FuzzRestore checks that any record that is restored survives a second trip.
func FuzzRestore(f *testing.F) {
	f.Add("v=1&key=base64&value=null&text=a&base64=a&null=b", "AAE=")
	f.Fuzz(func(t *testing.T, text, value string) {
		m := message.Outgoing{Attributes: []message.Attribute{{Name: "a", Value: value}, {Name: "key", Value: value}, {Name: "penstock.layout", Value: text}}}
		var first, second connect.Record
		var again message.Outgoing
		if names.Restore(received(m), &first) != nil || names.Fill(&again, first.Key.Raw, first.Value.Raw, first.Headers) != nil {
			return
		}
		if err := names.Restore(received(again), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%v came back as %v: %v", first, second, err)
		}
	})
}
