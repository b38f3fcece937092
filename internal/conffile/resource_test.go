package conffile

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const resource = `apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata:
  name: orders
  labels: {strimzi.io/cluster: main}
spec:
  class: X
  tasksMax: 2
  pause: true
  config:
    ratio: 1.50
    url: a/b
`

func readAllOf(t *testing.T, name, text string) ([]Connector, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadAll(path)
}

func TestKafkaConnectorsAreReadHoweverTheyAreWrapped(t *testing.T) {
	want := map[string]string{"name": "orders", "connector.class": "X", "tasks.max": "2", "ratio": "1.50", "url": "a/b"}
	for name, text := range map[string]string{
		"alone.yaml":   resource,
		"windows.YML":  byteOrderMark + strings.ReplaceAll(resource, "\n", "\r\n"),
		"several.yaml": "---\napiVersion: v1\nkind: Secret\ndata: {a: b}\n---\n" + resource + "---\n",
		"list.yaml":    "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(resource, "\n", "\n  "),
		"kubectl.json": `{"apiVersion":"kafka.strimzi.io/v1","kind":"KafkaConnector","metadata":{"name":"orders"},` +
			`"spec":{"class":"X","tasksMax":2,"state":"paused","config":{"ratio":1.50,"url":"a\/b"}}}`,
	} {
		all, err := readAllOf(t, name, text)
		if err != nil || len(all) != 1 || all[0].Name != "orders" || all[0].InitialState != "PAUSED" || all[0].State != "PAUSED" || !maps.Equal(all[0].Values, want) {
			t.Errorf("%s: got %v, %v", name, all, err)
		}
		if one, err := readBytes(t, name, text); err != nil || !maps.Equal(one.Values, want) {
			t.Errorf("%s: Read gave %v, %v", name, one, err)
		}
	}
}

func TestAFaultyKafkaConnectorIsNeverLeftOut(t *testing.T) {
	for _, c := range [][3]string{
		{"kind: KafkaConnector", "kind: KafkaConector", "use KafkaConnector"},
		{"  name: orders\n", "", "needs metadata.name"},
		{"name: orders", "name: null", "needs metadata.name"},
		{"  config:", "  configs:", "has no spec.configs"},
		{"pause: true", "state: of", "use running"},
		{"pause: true", "tasksMax: 3", "given twice"},
		{"a/b", "[a, b]", "holds a list"},
	} {
		if all, err := readAllOf(t, "c.yaml", strings.Replace(resource, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v, %v", c[1], all, err)
		}
	}
}
