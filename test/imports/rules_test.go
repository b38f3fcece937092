package imports

import (
	"fmt"
	"go/ast"
	"path"
	"slices"
	"strconv"
	"strings"
)

const module = "github.com/penstock-connect/penstock"

// pure packages decide and never act: no I/O, clock or goroutine.
var pure = []string{
	"runtime/internal/state", "runtime/internal/assign", "runtime/internal/reconcile", "runtime/internal/wire",
	"connectors/kafka/internal/plan", "internal/kafka/recordbatch",
}

// A layer lists the directories that its packages may import from, besides its
// own. The first layer to hold a package is the one that counts.
type layer struct {
	dirs, may []string
}

var layers = []layer{
	{[]string{"connect"}, nil},
	{pure, []string{"connect", "internal"}},
	{[]string{"connectors/kafka/microbatch"}, []string{"connectors/kafka/internal", "connect", "internal"}},
	{[]string{"connectors"}, []string{"connect", "internal"}},
	{[]string{"runtime"}, []string{"connect", "internal"}},
	{[]string{"rest"}, []string{"runtime", "connect", "internal"}},
	{[]string{"cmd"}, []string{"rest", "runtime", "connectors", "connect", "internal"}},
	{[]string{"internal"}, []string{"connect"}},
	{[]string{"examples"}, []string{"rest", "runtime", "connectors", "connect"}},
	{[]string{"test/rig"}, nil},
	{[]string{"test"}, []string{"rest", "runtime", "connectors", "connect", "internal"}},
}

var (
	standIns = []string{module + "/internal/standin", "github.com/twmb/franz-go"}
	impure   = []string{
		"os", "net", "syscall", "log", "io/ioutil", "crypto/rand", "math/rand",
		module + "/internal/kafka", module + "/internal/conffile", module + "/internal/provider",
	}
	onlyParsers = []string{"net/url", "net/netip"}
	clocks      = []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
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
	isDev := under(dir, "cmd/penstock") && (strings.HasPrefix(path.Base(file), "dev") || path.Base(dir) == "dev")
	switch {
	case isLocal && !under(local, l.dirs...) && !under(local, l.may...):
		return "imports run cmd -> rest -> runtime -> connect <- connectors <- cmd"
	case under(dir, "connect") && !isLocal && strings.Contains(host, "."):
		return "connect needs only the standard library"
	case under(dir, "test/rig/proxy") && strings.Contains(host, "."):
		return "the proxy needs only the standard library"
	case under(imported, "github.com/IBM/sarama") && !under(dir, "internal/kafka"):
		return "only internal/kafka imports sarama"
	case under(imported, "github.com/twmb/franz-go/pkg/kmsg", "github.com/twmb/franz-go/pkg/kbin") && under(dir, "internal/kafka"):
		return "" // they encode Fetch and Produce
	case under(imported, standIns...) && !isDev && !under(dir, "internal/standin", "test"):
		return "stand-ins and franz-go are for the dev command and tests"
	case under(dir, pure...) && under(imported, impure...) && !under(imported, onlyParsers...):
		return "a pure package does no I/O"
	}
	return ""
}

func effects(file string, syntax *ast.File) []string {
	timeName := "time"
	for _, spec := range syntax.Imports {
		if spec.Path.Value == `"time"` && spec.Name != nil {
			timeName = spec.Name.Name
		}
	}
	var found []string
	for node := range ast.Preorder(syntax) {
		switch node := node.(type) {
		case *ast.GoStmt:
			found = append(found, file+" starts a goroutine in a pure package")
		case *ast.SelectorExpr:
			if owner, ok := node.X.(*ast.Ident); ok && owner.Name == timeName && slices.Contains(clocks, node.Sel.Name) {
				found = append(found, file+" reads the clock in a pure package: time."+node.Sel.Name)
			}
		}
	}
	return found
}
