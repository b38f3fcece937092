//go:build integration

package packages

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestReadme(t *testing.T) {
	t.Parallel()
	// What `go run` would build, but as a process that the test can end.
	binary, err := rig.Build("./cmd/penstock")
	rig.Check(t, err)
	followReadme(t, binary)
}

// followReadme runs the README's commands as pasted, but on free ports. Its test
// command is left to CI, which would otherwise run within itself.
func followReadme(t *testing.T, binary string) {
	readme := read(t, checkout(t), "README.md")
	var flags string
	for _, port := range []struct{ shown, flag string }{{"8083", "--listen=127.0.0.1:"}, {"9092", "--kafka-port="}, {"8085", "--pubsub-port="}} {
		free, err := rig.FreeAddr()
		rig.Check(t, err)
		readme = strings.ReplaceAll(readme, "127.0.0.1:"+port.shown, free)
		flags += " " + port.flag + strings.TrimPrefix(free, "127.0.0.1:")
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```json\n(.*?)\n```)?").FindAllStringSubmatch(readme, -1)
	first := match(t, blocks[0][1], `^go run (\./cmd/penstock) (dev) +#.*\n(go test \./\.\.\.)\n$`)
	contains(t, read(t, checkout(t), ".ci/run"), "step "+first[3])

	dev := start(t, append([]string{binary, first[2]}, strings.Fields(flags)...)...)
	await(t, dev, `demo\[0\]@0 .*"reading":1,`)
	shell := func(line string) string {
		return run(t, t.TempDir(), "env", "PENSTOCK_URL=http://"+match(t, flags, `--listen=(\S+)`)[1], "sh", "-c", strings.ReplaceAll(line, "go run ./cmd/penstock", binary))
	}
	for _, block := range blocks[1:] {
		var line string
		for line = range strings.Lines(block[1]) {
			if reply := shell(line); strings.Contains(reply, "error") {
				t.Fatalf("%s gave %s", line, reply)
			}
		}
		if want := block[2]; want != "" {
			rig.Eventually(t, rig.Patience, func() error {
				version := regexp.MustCompile(`"version":"[^"]*"`)
				if got := shell(line); !strings.Contains(version.ReplaceAllString(got, ""), version.ReplaceAllString(want, "")) {
					return fmt.Errorf("got %s, but the README shows %s", got, want)
				}
				return nil
			})
		}
	}
	await(t, dev, `orders-copy\[0\]@0 .* value=hello`)
	if code, err := dev.Term(); code != 0 || err != nil {
		t.Errorf("it exited %d (%v)", code, err)
	}
}
