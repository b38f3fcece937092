package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	trySource = "name=a\nconnector.class=PubSubPullSourceConnector\nproject=demo\nsubscription=s\ntopic=users\n"
	trySink   = "name=a\nconnector.class=PubSubSinkConnector\nproject=demo\npubsub.topic=p\ntopics=users\n"
	tryChain  = `value.converter=JsonConverter
value.converter.schemas.enable=false
transforms=gone,drop
transforms.gone.type=org.apache.kafka.connect.transforms.Filter
transforms.gone.predicate=tombstone
predicates=tombstone
predicates.tombstone.type=org.apache.kafka.connect.transforms.predicates.RecordIsTombstone
transforms.drop.type=org.apache.kafka.connect.transforms.ReplaceField$Value
transforms.drop.exclude=ssn
`
	tryDecoder = "value.decoder=JsonConverter\nvalue.decoder.schemas.enable=false\n"
)

// wantTry runs try, and checks its exit code and that it says the texts in order.
func wantTry(t *testing.T, config, input string, args []string, code int, texts ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.properties")
	rig.Check(t, os.WriteFile(path, []byte(config), 0o600))
	var out strings.Builder
	root := rootCommand(Options{})
	root.SetIn(strings.NewReader(input))
	got := execute(t.Context(), root, append([]string{"try", path}, args...), &out, &out)
	rest := out.String()
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("the output lacks %q:\n%s", text, &out)
		}
	}
	if got != code || strings.ContainsAny(out.String(), "\x1b\u009b\u202e") {
		t.Errorf("it exited %d, not %d, or wrote a control:\n%q", got, code, &out)
	}
}

func TestTryShowsEachStep(t *testing.T) {
	t.Parallel()
	const user = `{"id":7,"ssn":"123"}`
	wantTry(t, trySource+tryDecoder+tryChain, "", []string{user, "--key", "7", "--header", "h=v"}, 0,
		"input", "users", "7  (a string)", user, "h=v", "value.decoder (JsonConverter)", "(a map)",
		"transforms.gone (Filter): skipped by the predicate tombstone", "transforms.drop", `{"id":7}`, "converters", "delivered")
	wantTry(t, trySink+tryChain, `{"value":`+user+"}\n\n"+`{"key":"k"}`+"\n"+`{"value_base64":"/w=="}`, []string{"--records", "-"}, 1,
		"users-0", "converters", "(a map)", "transforms.drop", `{"id":7}`, "delivered",
		"Sample 2", "transforms.gone (Filter): leaves the record out", "filtered",
		"Sample 3", "base64:/w==", "Failed: the record could not be converted by value.converter")
	wantTry(t, trySource+"value.converter=JsonConverter", "", []string{"--parsed", `{"schema":{"type":"int8"},"payload":5}`}, 0,
		`{"schema":{"type":"int8","optional":false},"payload":5}`)
}

func TestTryKeepsBytesText(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b[2J\u009b\u202e\n"
	wantTry(t, trySource, "", []string{hostile}, 0, `\x1b[2J\u009b\u202e\n`)
	wantTry(t, trySource, "", []string{hostile, "--json"}, 0, `\u001b[2J\u009b\u202e\n`)
	wantTry(t, trySource, "", []string{"x" + strings.Repeat("é", 5000)}, 0, "é... (10001 bytes)")
}

func TestTryRefusesBadInput(t *testing.T) {
	t.Parallel()
	wantTry(t, trySource, "", nil, 2, "--records")
	wantTry(t, trySource, "", []string{"v", "--header", "h"}, 2, "NAME=VALUE")
	wantTry(t, trySource, "{}\n"+`{"id":7}`, []string{"--records", "-"}, 1, "line 2", `"id"`, "each line is like")
	wantTry(t, trySource+"transforms=x", "", []string{"v"}, 1, "transforms.x.type")
}

func TestTryReachesARegistryOnlyToReadAndIfAsked(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Method != http.MethodGet && r.URL.Path != "/subjects/users-value" { // that POST only looks up
			t.Errorf("the registry got %s %s", r.Method, r.URL)
		}
		_, _ = w.Write([]byte(`{"id":1,"version":1,"schema":"\"string\""}`))
	}))
	defer registry.Close()
	avro := "value.converter=AvroConverter\nvalue.converter.schema.registry.url=" + registry.URL
	const framed = `{"value_base64":"AAAAAAEEaGk="}`
	wantTry(t, trySource+avro, "", []string{"hi"}, 0, "converters", `\x00\x00\x00\x00\x00`, "delivered")
	wantTry(t, trySource+avro, "", []string{"hi", "--registry"}, 0, "delivered")
	wantTry(t, trySink+avro, framed, []string{"--records", "-"}, 1, "add --registry")
	if requests.Load() > 0 {
		t.Errorf("the registry got %d requests", requests.Load())
	}
	wantTry(t, trySink+avro, framed, []string{"--records", "-", "--registry"}, 0, "hi  (a string)")
}

func TestTryPicksAConnectorByName(t *testing.T) {
	t.Parallel()
	const resource = "---\napiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaConnector\nmetadata: {name: NAME}\n" +
		"spec: {class: PubSubPullSourceConnector, config: {project: demo, subscription: sub, topic: to-NAME}}\n"
	dir := t.TempDir()
	path := writeIn(t, dir, "all.yaml", strings.ReplaceAll(resource, "NAME", "a")+strings.ReplaceAll(resource, "NAME", "b"))
	runLine(t.Context(), t, "try "+path+" x", 2, "holds a, b: choose one with --name")
	runLine(t.Context(), t, "try "+path+" x --name c", 2, "holds a, b")
	runLine(t.Context(), t, "try "+path+" x --name b", 0, "to-b")
	runLine(t.Context(), t, "try "+dir+" x --name a", 0, "to-a")
}
