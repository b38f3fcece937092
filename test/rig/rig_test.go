package rig_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/magiconair/properties"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestFreeAddrNeverRepeats(t *testing.T) {
	seen := map[string]bool{}
	for range 120 {
		addr, err := rig.FreeAddr()
		rig.Check(t, err)
		if seen[addr] {
			t.Fatalf("%s was given out twice", addr)
		}
		seen[addr] = true
	}
}

func TestTermReachesAFrozenProcess(t *testing.T) {
	t.Setenv("CONNECT_GROUP_ID", "leaked")
	const script = `trap 'exit 7' TERM; echo "$GIVEN$CONNECT_GROUP_ID."; while :; do sleep 0.05; done`
	p, err := rig.StartProcess("shell", []string{"GIVEN=ready"}, "sh", "-c", script)
	rig.Check(t, err)
	defer p.Stop()
	rig.Eventually(t, rig.Patience, func() error {
		if !strings.HasSuffix(p.Log(), "\n") {
			return errors.New("no line yet")
		}
		return nil
	})
	if p.Log() != "ready.\n" {
		t.Errorf("its environment gave %q", p.Log())
	}
	p.Freeze()
	if code, err := p.Term(); code != 7 || p.Running() {
		t.Errorf("exit code %d, %v", code, err)
	}
	p.Stop()
	if _, err := os.Stat(p.Dir()); err == nil && os.Getenv("PENSTOCK_RIG_KEEP") == "" {
		t.Error("Stop left the directory")
	}
}

func TestPropertiesReadBack(t *testing.T) {
	want := map[string]string{"a key:=": " lead", "jaas": `x required password="a\b";`, "pem": "é\n#line"}
	path := filepath.Join(t.TempDir(), "p.properties")
	rig.Check(t, rig.WriteProperties(path, want))
	got, err := properties.LoadFile(path, properties.ISO_8859_1)
	rig.Check(t, err)
	for key, value := range want {
		if read := got.GetString(key, ""); read != value {
			t.Errorf("%q is %q, want %q", key, read, value)
		}
	}
}
