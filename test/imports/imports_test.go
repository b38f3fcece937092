package imports

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

func TestImportsRunOneWay(t *testing.T) {
	watchTree(t)
	// Ignored files are those for other systems or build tags.
	const format = `{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .IgnoredGoFiles}}{{$.ImportPath}}/{{.}} {{end}}`
	listing, err := exec.Command("go", "list", "-C", root, "-find", "-f", format, "./...").CombinedOutput()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, listing)
	}
	checked := 0
	for name := range strings.FieldsSeq(string(listing)) {
		file, ours := strings.CutPrefix(name, module+"/")
		if !ours || strings.HasSuffix(file, "_test.go") {
			continue
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, file), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, violation := range violations(file, syntax) {
			t.Error(violation)
		}
		checked++
	}
	if checked == 0 {
		t.Fatalf("go list found no files in %s", module)
	}
}

// watchTree reads every directory, so that a new file ends a cached pass: the
// test cache does not see what go list reads.
func watchTree(t *testing.T) {
	err := filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// A rule about a directory that has moved or gone checks nothing.
func TestEveryDirectoryInARuleExists(t *testing.T) {
	dirs := []string{devCommand, dateFormats}
	for _, l := range layers {
		dirs = slices.Concat(dirs, l.dirs, l.may)
	}
	for part := range kafkaParts {
		dirs = append(dirs, filepath.Join(kafkaRoot, part))
	}
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(root, dir)); err != nil {
			t.Errorf("a rule names %s: %v", dir, err)
		}
	}
}

func TestRules(t *testing.T) {
	ours := func(dir string) string { return `import "` + module + "/" + dir + `"` }
	for _, c := range []struct{ file, source, want string }{
		{"connect/a.go", `import "time"`, ""},
		{"connect/a.go", `import "golang.org/x/sync"`, "standard library"},
		{"connect/a.go", ours("internal/java"), "imports run"},
		{"rest/a.go", ours("runtime"), ""},
		{"rest/a.go", ours("connectors/kafka"), "imports run"},
		{"runtime/a.go", ours("rest"), "imports run"},
		{"runtime/a.go", ours("connectors/pubsub"), "imports run"},
		{"connectors/pubsub/a.go", ours("runtime"), "imports run"},
		{pubsub + "task/a.go", ours(pubsub + "subscriber"), ""},
		{pubsub + "task/a.go", ours("connectors/pubsub"), "imports run"},
		{pubsub + "subscriber/a.go", ours(pubsub + "dedup"), "imports run"},
		{pubsub + "subscriber/a.go", ours("internal/kafka"), "imports run"},
		{pubsub + "dedup/a.go", ours(pubsub + "subscriber"), "imports run"},
		{"connectors/kafka/microbatch/a.go", ours("connectors/kafka"), "imports run"},
		{"internal/kafka/a.go", ours("runtime"), "imports run"},
		{"internal/kafka/a.go", `import "github.com/IBM/sarama"`, ""},
		{"runtime/a.go", `import "github.com/IBM/sarama"`, "sarama"},
		{"cmd/penstock/main.go", ours(devCommand), ""},
		{"cmd/penstock/cli/run.go", ours(devCommand), "stand-ins"},
		{"cmd/penstock/cli/dev/dev.go", ours("internal/standin"), ""},
		{"cmd/penstock/cli/run.go", ours("internal/standin"), "stand-ins"},
		{"internal/kafka/tail/a.go", ours("internal/kafka/fetch"), ""},
		{"internal/kafka/fetch/a.go", ours("internal/kafka/producer"), "-> cluster"},
		{"internal/kafka/transport/a.go", ours("internal/kafka/cluster"), "-> cluster"},
		{"internal/kafka/a.go", ours("internal/kafka/transport"), "-> cluster"},
		{"internal/kafka/fetch/a.go", `import "unsafe"`, "export"},
		{"runtime/a.go", ours(kafkaRig), "stand-ins"},
		{"internal/kafka/transport/a.go", `import "github.com/twmb/franz-go/pkg/kmsg"`, ""},
		{"internal/kafka/a.go", `import "github.com/twmb/franz-go/pkg/kgo"`, "franz-go"},
		{"runtime/a.go", `import "github.com/twmb/franz-go/pkg/kmsg"`, "franz-go"},
		{"runtime/internal/state/a.go", ours("runtime/internal/wire"), ""},
		{"runtime/internal/state/a.go", ours("runtime/internal/store"), "no I/O"},
		{"runtime/internal/state/a.go", ours("runtime/internal/provider"), "no I/O"},
		{"runtime/internal/assign/a.go", ours("internal/signal"), "clock"},
		{"runtime/internal/assign/a.go", `import "golang.org/x/time/rate"`, "clock"},
		{"runtime/internal/assign/a.go", `import "context"; var f = context.WithTimeout`, "clock"},
		{"runtime/internal/wire/a.go", ours("internal/java") + "; var f = java.CompileDateFormat", "clock"},
		{"runtime/internal/assign/a.go", `import . "time"`, "clock"},
		{"runtime/internal/wire/a.go", ours("internal/kafka"), "no I/O"},
		{"runtime/internal/wire/a.go", `import "net/http"`, "no I/O"},
		{"runtime/internal/assign/a.go", `func f() { go f() }`, "goroutine"},
		{"runtime/internal/assign/a.go", `import t "time"; var now = t.Now`, "clock"},
		{"runtime/internal/task/source/a.go", ours("runtime/internal/task"), ""},
		{"runtime/internal/task/source/a.go", ours("runtime/internal/store"), "imports run"},
		{"runtime/internal/task/a.go", ours("runtime/internal/herder"), "imports run"},
		{"runtime/internal/task/a.go", ours("runtime/internal/task/source"), "kind of task"},
		{"runtime/internal/task/sink/a.go", ours("runtime/internal/task/source"), "kind of task"},
		{"runtime/internal/task/source/a.go", ours("runtime/internal/task/sink"), "kind of task"},
		{"runtime/internal/metrics/a.go", ours("runtime/internal/task/source"), "kind of task"},
		{"runtime/internal/herder/a.go", ours("runtime/internal/task/source"), ""},
		{"test/rig/a.go", ours("connect"), "imports run"},
		{"elsewhere/a.go", "", "no layer"},
	} {
		syntax, err := parser.ParseFile(token.NewFileSet(), c.file, "package p; "+c.source, 0)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(violations(c.file, syntax), "\n")
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: got %q, want %q", c.file, c.source, got, c.want)
		}
	}
}
