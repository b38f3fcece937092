//go:build integration

package javahost

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestPluginsStartFromTheArchiveAndWithoutADamagedOne(t *testing.T) {
	t.Parallel()
	kafka, cache, dir := rig.NewKafka(t, rig.KafkaOptions{}), t.TempDir(), t.TempDir()
	input, loads := filepath.Join(dir, "in"), filepath.Join(dir, "loads")
	worker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.Bootstrap(), Plugins: []rig.Plugin{rig.FileConnectors}, ArchiveClasses: true, Env: []string{"XDG_CACHE_HOME=" + cache},
		Properties: settings("java.options=-Xlog:class+load:file="+loads, "value.converter="+textClass),
	})
	var lines []string
	copies := func(line string, archived bool) {
		t.Helper()
		lines = append(lines, line)
		rig.Check(t, os.WriteFile(input, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
		wantValues(t, kafka, "lines", lines...)
		if got := strings.Contains(string(must(os.ReadFile(loads))(t)), "FileStreamSourceTask source: shared objects file"); got != archived {
			t.Fatalf("at the %s start, the task's class came from the archive: %v", line, got)
		}
	}
	rig.Check(t, worker.CreateConnector("lines", settings("connector.class=FileStreamSource topic=lines file="+input)))
	copies("first", false)
	rig.Eventually(t, rig.Patience, func() error {
		if !strings.Contains(worker.Log(), "Archived the Java classes") {
			return errors.New("no archive is made")
		}
		return nil
	})
	rig.Check(t, worker.Restart())
	copies("second", true)

	must(worker.Term())(t)
	archive := must(filepath.Glob(filepath.Join(cache, "penstock", "*", "classes.jsa")))(t)[0]
	content := must(os.ReadFile(archive))(t)
	clear(content[1<<16:]) // the JVM checks only the header, and crashes on this
	rig.Check(t, errors.Join(os.Remove(archive), os.WriteFile(archive, content, 0o600)))
	rig.Check(t, worker.Restart())
	copies("third", false)
	if !strings.Contains(worker.Log(), "its checksum is wrong") {
		t.Error("the log does not tell of the damage")
	}
}
