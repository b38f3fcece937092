package imports

import (
	"fmt"
	"go/ast"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	module     = "github.com/penstock-connect/penstock"
	kafkaRoot  = "internal/kafka"
	kafkaRig   = kafkaRoot + "/kafkatest"
	devCommand = "cmd/penstock/cli/dev"
	// taskParts has what every kind of task shares. Each directory below it is a kind.
	taskParts = "runtime/internal/task"
	pubsub    = "connectors/pubsub/internal/"
	// formats has the schema formats, which never call a registry, and the client that does.
	formats = "runtime/convert/registry/internal/"
	// dateFormats needs today's date for two-digit years, so its functions count as clocks.
	dateFormats = "internal/java/dateformat.go"
)

// pure packages decide and never act: no I/O, clock or goroutine. Outside the
// standard library they import only each other, connect and pureLibraries, so
// that no effect comes in through another package.
var pure = []string{
	"runtime/internal/state", "runtime/internal/assign", "runtime/internal/reconcile", "runtime/internal/wire",
	"connectors/kafka/internal/plan", "connectors/kafka/internal/offsetmap", "connectors/kafka/internal/mm2",
	"connectors/kafka/internal/verify/align", "internal/java", "runtime/internal/jsondata", "internal/kafka/recordbatch",
}

// A layer lists the directories that its packages may import from, besides its
// own. The first layer to hold a package is the one that counts.
type layer struct {
	dirs, may []string
}

var layers = []layer{
	{[]string{"connect"}, nil},
	{pure, []string{"connect"}},
	{[]string{"connectors/kafka/microbatch"}, []string{"connectors/kafka/internal", "connect", "internal"}},
	{[]string{pubsub + "message"}, nil},
	{[]string{pubsub + "conn"}, []string{"connect"}},
	{[]string{pubsub + "avrobatch"}, []string{pubsub + "message"}},
	{[]string{pubsub + "dedup"}, []string{pubsub + "message", "connect", "internal"}},
	{[]string{pubsub + "subscriber"}, []string{pubsub + "message", pubsub + "conn", "internal/fault", "internal/signal"}},
	{[]string{pubsub + "publisher"}, []string{pubsub + "message", pubsub + "conn", "connect", "internal/fault", "internal/signal"}},
	{[]string{pubsub + "render"}, []string{"connect", "internal/java"}},
	{[]string{pubsub + "layout"}, []string{pubsub + "message", pubsub + "render", "connect"}},
	{[]string{pubsub + "task"}, []string{"connectors/pubsub/internal", "connect", "internal/fault", "internal/signal"}},
	{[]string{"connectors"}, []string{"connect", "internal"}},
	{[]string{taskParts}, []string{
		"runtime/internal/spec", "runtime/internal/chain", "runtime/internal/plugin", "runtime/internal/topics",
		"runtime/convert", "connect", "internal",
	}},
	{[]string{formats + "client"}, []string{"connect", "internal"}},
	{[]string{formats + "format", formats + "avro", formats + "protobuf", formats + "jsonschema"}, []string{
		"runtime/internal/model", "runtime/internal/jsondata", "connect", "internal/java",
	}},
	{[]string{"runtime"}, []string{"connect", "internal"}},
	{[]string{"rest"}, []string{"runtime", "connect", "internal"}},
	{[]string{"cmd"}, []string{"rest", "runtime", "connectors", "connect", "internal"}},
	{[]string{"internal"}, []string{"connect"}},
	{[]string{"examples"}, []string{"cmd/penstock/cli", "rest", "runtime", "connectors", "connect"}},
	{[]string{"test/rig", "packaging"}, nil},
	{[]string{"test"}, []string{"cmd/penstock/cli", "rest", "runtime", "connectors", "connect", "internal"}},
}

// kafkaParts lists what each package beneath internal/kafka may import of the
// others. All may import internal/kafka itself, which imports only login.
var kafkaParts = map[string][]string{
	".":           {"login"},
	"login":       nil,
	"recordbatch": nil,
	"transport":   {"login"},
	"cluster":     {"transport"},
	"admin":       {"cluster"},
	"group":       {"cluster", "transport"},
	"producer":    {"cluster", "transport", "recordbatch"},
	"fetch":       {"cluster", "transport", "recordbatch"},
	"tail":        {"cluster", "fetch"},
	"consumer":    {"cluster", "admin", "group", "fetch", "recordbatch"},
	"kafkatest":   {"cluster"},
}

var (
	standIns      = []string{module + "/internal/standin", module + "/" + kafkaRig, "github.com/twmb/franz-go"}
	impure        = []string{"os", "net", "syscall", "log", "io/ioutil", "crypto/rand", "math/rand"}
	pureLibraries = []string{
		"github.com/klauspost/compress", "github.com/pierrec/lz4", "github.com/dlclark/regexp2", "github.com/twmb/franz-go/pkg/kbin",
	}
	onlyParsers = []string{"net/url", "net/netip"}
	// clocks are the functions that read the time or wait for it.
	clocks = map[string][]string{
		"time":    {"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"},
		"context": {"WithTimeout", "WithTimeoutCause", "WithDeadline", "WithDeadlineCause"},

		module + "/internal/java": {"CompileDateFormat", "MustCompileDateFormat"},
	}
)

func under(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

// violations checks one non-test file, named by its path from the module's root.
func violations(file string, syntax *ast.File) []string {
	dir := path.Dir(file)
	i := slices.IndexFunc(layers, func(l layer) bool { return under(dir, l.dirs...) })
	if i < 0 {
		return []string{file + " is in no layer"}
	}
	var found []string
	for _, spec := range syntax.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if reason := forbidden(file, layers[i], imported); reason != "" {
			found = append(found, fmt.Sprintf("%s imports %s: %s", file, imported, reason))
		}
	}
	if under(dir, pure...) {
		found = append(found, effects(file, syntax)...)
	}
	return found
}

func forbidden(file string, l layer, imported string) string {
	dir := path.Dir(file)
	local, isLocal := strings.CutPrefix(imported, module+"/")
	host, _, _ := strings.Cut(imported, "/")
	switch {
	case under(dir, pure...) && !isPure(imported):
		return "a pure package does no I/O and reads no clock, and imports nothing that may"
	case isLocal && !under(local, l.dirs...) && !under(local, l.may...):
		return "imports run cmd -> rest -> runtime -> connect <- connectors <- cmd"
	case strings.HasPrefix(local, taskParts+"/") && !under(dir, local, "runtime/internal/herder"):
		return "only the herder imports a kind of task: the others know it as a task.Task"
	case under(dir, kafkaRoot) && under(local, kafkaRoot) && !isKafkaPartAllowed(dir, local):
		return "in internal/kafka, imports run {producer, fetch, tail, group, admin} -> cluster -> transport"
	case under(dir, kafkaRoot) && (imported == "unsafe" || imported == "reflect"):
		return "the Kafka client uses only what its libraries export"
	case under(dir, "connect") && !isLocal && strings.Contains(host, "."):
		return "connect needs only the standard library"
	case under(dir, "test/rig/proxy") && strings.Contains(host, "."):
		return "the proxy needs only the standard library"
	case under(imported, "github.com/IBM/sarama") && !under(dir, "internal/kafka"):
		return "only internal/kafka imports sarama"
	case under(imported, "github.com/twmb/franz-go/pkg/kmsg", "github.com/twmb/franz-go/pkg/kbin") && under(dir, "internal/kafka"):
		return "" // they encode Fetch and Produce
	case under(imported, standIns...) && !under(dir, devCommand, kafkaRig, "internal/standin", "test"):
		return "stand-ins and franz-go are for the dev command and tests"
	case local == devCommand && dir != "cmd/penstock" && !under(dir, "examples", "test"):
		return "only a main package asks for the dev command and its stand-ins"
	}
	return ""
}

func isKafkaPartAllowed(dir, imported string) bool {
	part := func(dir string) string { return path.Clean("." + strings.TrimPrefix(dir, kafkaRoot)) }
	return imported == kafkaRoot || slices.Contains(kafkaParts[part(dir)], part(imported))
}

func isPure(imported string) bool {
	if local, isLocal := strings.CutPrefix(imported, module+"/"); isLocal {
		return local == "connect" || under(local, pure...)
	}
	if host, _, _ := strings.Cut(imported, "/"); strings.Contains(host, ".") {
		return under(imported, pureLibraries...)
	}
	return !under(imported, impure...) || under(imported, onlyParsers...)
}

func effects(file string, syntax *ast.File) []string {
	var found []string
	pathOf := map[string]string{}
	for _, spec := range syntax.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		name := path.Base(imported)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		if pathOf[name] = imported; name == "." && clocks[imported] != nil {
			found = append(found, file+" hides a clock behind a dot import of "+imported)
		}
	}
	for node := range ast.Preorder(syntax) {
		switch node := node.(type) {
		case *ast.GoStmt:
			found = append(found, file+" starts a goroutine in a pure package")
		case *ast.SelectorExpr:
			if owner, ok := node.X.(*ast.Ident); ok && file != dateFormats && slices.Contains(clocks[pathOf[owner.Name]], node.Sel.Name) {
				found = append(found, file+" reads the clock in a pure package: "+owner.Name+"."+node.Sel.Name)
			}
		}
	}
	return found
}
