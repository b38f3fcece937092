//go:build integration

package kafkasource

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestAProgramOutsideTheModuleUsesTheLibrary(t *testing.T) {
	t.Parallel()
	const module = "github.com/penstock-connect/penstock"
	root, err := rig.ModuleRoot()
	rig.Check(t, err)
	dir := t.TempDir()
	rig.Check(t, os.CopyFS(dir, os.DirFS("testdata/outside")))
	// The same versions of everything else, so that the build needs no network.
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(root, name))
		rig.Check(t, err)
		own := fmt.Sprintf("module example.com/outside\nrequire %s v0.0.0\nreplace %[1]s => %q", module, root)
		rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.Replace(string(text), "module "+module, own, 1)), 0o600))
	}
	_, err = rig.Output(exec.Command("go", "build", "-C", dir, "-o", "outside", "."))
	rig.Check(t, err)

	topic := newTopic(t, 1, nil)
	produce(t, newProducer(t), 0, 3, numbered(topic, 1, 1))
	for _, want := range []string{"0 1 ", "2 "} {
		got, err := rig.Output(exec.Command(filepath.Join(dir, "outside"), source.Bootstrap(), topic))
		if rig.Check(t, err); string(got) != want {
			t.Errorf("the program printed %q, want %q", got, want)
		}
	}
}
