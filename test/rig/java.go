package rig

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
)

// JVM tunes a Java process. The zero value starts fast and stays small.
type JVM struct {
	// FullJIT leaves compiler and collector at the JVM's defaults: slower to
	// start, faster under load. Benchmarks must set it.
	FullJIT bool
	// Heap is the largest heap, as in "2g". The default is 512m, or 2g with
	// FullJIT.
	Heap string
	// Flags come last, so they win.
	Flags []string
}

func (j JVM) flags() []string {
	// JVM warnings go to standard output unless moved, and would spoil a tool's.
	flags := []string{"-XX:-UsePerfData", "-Xlog:disable", "-Xlog:all=error:stderr", "-Djava.net.preferIPv4Stack=true"}
	if j.FullJIT {
		flags = append(flags, "-Xmx"+cmp.Or(j.Heap, "2g"))
	} else {
		flags = append(flags, "-Xmx"+cmp.Or(j.Heap, "512m"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	return append(flags, j.Flags...)
}

// JavaCommand prepares a main class to run, for example through [Output].
func JavaCommand(classPath ClassPath, mainClass string, args ...string) *exec.Cmd {
	return exec.Command("java", slices.Concat(JVM{}.flags(), []string{"-cp", classPath.String(), mainClass}, args)...)
}

// RunJava runs a main class to its end and returns its standard output.
func RunJava(classPath ClassPath, mainClass string, args ...string) ([]byte, error) {
	return Output(JavaCommand(classPath, mainClass, args...))
}

// CompileJava compiles the sources under dir and returns a directory for a class
// path. Other files, such as META-INF/services, are copied to it. The result is
// cached by content.
func CompileJava(dir string, classPath ClassPath) (string, error) {
	classes, err := compile(os.DirFS(dir), classPath)
	if err != nil {
		return "", fmt.Errorf("compile %s: %w", dir, err)
	}
	return classes, nil
}

func compile(tree fs.FS, classPath ClassPath) (string, error) {
	inputs := []string{classPath.String()}
	var sources []string
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if strings.HasSuffix(path, ".java") {
			sources = append(sources, path)
		}
		content, err := fs.ReadFile(tree, path)
		inputs = append(inputs, path, string(content))
		return err
	})
	if err != nil {
		return "", err
	}
	classes, err := cachePath("classes", inputs...)
	if err != nil {
		return "", err
	}
	return classes, fill(classes, func(draft string) error {
		if err := os.CopyFS(draft, tree); err != nil {
			return err
		}
		javac := exec.Command("javac", append([]string{"-J-XX:TieredStopAtLevel=1", "--release", "17",
			"-encoding", "UTF-8", "-proc:none", "-cp", classPath.String(), "-d", "."}, sources...)...)
		javac.Dir = draft
		_, err := Output(javac)
		return err
	})
}

const logSettings = `rootLogger.level=%s
rootLogger.appenderRef.out.ref=out
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%%d{HH:mm:ss.SSS} %%p %%X{connector.context}%%m (%%c{1})%%n
`

// javaServer is a long-running main class.
type javaServer struct {
	mainClass string
	args      []string
	jars      ClassPath // a release of Kafka, whose classes are archived
	extra     ClassPath
	jvm       JVM
	logLevel  string
}

var javaVersion = sync.OnceValues(func() ([]byte, error) { return Output(exec.Command("java", "--version")) })

// launch starts the server as p. The function it returns is to be called once
// the server is ready: the first time, it archives the classes loaded so far
// (AppCDS), which shortens every later start.
func (s javaServer) launch(p *Process) (archiveClasses func() error, err error) {
	version, err := javaVersion()
	if err != nil {
		return nil, err
	}
	archive, err := cachePath("archive", string(version), s.jars.String(), s.mainClass)
	if err != nil {
		return nil, err
	}
	logFile := filepath.Join(p.dir, "log4j2.properties")
	if err := writeFile(logFile, fmt.Sprintf(logSettings, s.logLevel)); err != nil {
		return nil, err
	}
	p.argv = slices.Concat([]string{"java", "-Dlog4j2.configurationFile=" + logFile}, s.jvm.flags(),
		[]string{"-cp", s.jars.With(s.extra...).String(), s.mainClass}, s.args)
	useArchive := func() { p.argv = slices.Insert(p.argv, 1, "-XX:SharedArchiveFile="+archive) }
	if exists(archive) {
		useArchive()
		return func() error { return nil }, p.launch()
	}
	loaded := filepath.Join(p.dir, "loaded-classes")
	return func() error {
		useArchive()
		return fill(archive, func(draft string) error { return dumpArchive(s.jars, loaded, draft) })
	}, p.launch("-XX:DumpLoadedClassList=" + loaded)
}

func dumpArchive(classPath ClassPath, loaded, archive string) error {
	// The server is still adding to the list, so its last line may be partial.
	list, err := os.ReadFile(loaded)
	if err != nil {
		return err
	}
	whole := loaded + ".whole"
	if err := writeFile(whole, string(list[:strings.LastIndexByte(string(list), '\n')+1])); err != nil {
		return err
	}
	_, err = Output(exec.Command("java", "-Xshare:dump", "-XX:SharedClassListFile="+whole,
		"-XX:SharedArchiveFile="+archive, "-cp", classPath.String()))
	return err
}

// WriteProperties writes a Java properties file.
func WriteProperties(path string, properties map[string]string) error {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", escapeProperty(key, `\ =:#!`), escapeProperty(properties[key], `\`))
	}
	return writeFile(path, text.String())
}

func escapeProperty(text, special string) string {
	var escaped strings.Builder
	for i, unit := range utf16.Encode([]rune(text)) {
		switch r := rune(unit); {
		case r < ' ' || r > '~':
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		case strings.ContainsRune(special, r) || (i == 0 && r == ' '):
			escaped.WriteString(`\` + string(r))
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}
