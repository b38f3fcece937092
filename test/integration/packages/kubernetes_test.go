//go:build integration

package packages

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// With Kafka silent, the manifest's worker must be alive and not ready.
func TestKubernetesProbes(t *testing.T) {
	t.Parallel()
	manifest := read(t, checkout(t), "examples/kubernetes/penstock.yaml")
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer silent.Close()
	file := filepath.Join(t.TempDir(), "worker.properties")
	settings := match(t, manifest, `worker.properties: \|\n((?:    .*\n)+)`)[1]
	rig.Check(t, os.WriteFile(file, []byte(settings+"bootstrap.servers="+silent.Addr().String()+"\nlisteners=http://127.0.0.1:0\n"), 0o600))

	binary, err := rig.PenstockBinary()
	rig.Check(t, err)
	args := strings.Split(match(t, manifest, `args: \[(.*), /etc/penstock/worker.properties\]`)[1], ", ")
	worker := start(t, append(append([]string{binary}, args...), file)...)
	api := rig.REST{URL: await(t, worker, `"listener":"(.*?)"`)[1]}
	for probe, code := range map[string]int{"liveness": http.StatusOK, "readiness": http.StatusServiceUnavailable} {
		rig.Check(t, api.Expect(code, http.MethodGet, match(t, manifest, probe+`Probe:\s+httpGet: \{path: (\S+),`)[1], nil))
	}
}
