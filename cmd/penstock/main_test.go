package main

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	exitFailure, exitUsage, exitRejected = 1, 2, 3

	patience = time.Minute
	// asCommand makes the test binary act as penstock, so that tests see real
	// signals, environments and exit codes.
	asCommand = "PENSTOCK_TEST_AS_COMMAND"
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// process is a running penstock, with both of its outputs.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}
	mu     sync.Mutex
	output bytes.Buffer
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), os.Args[0], args...), exited: make(chan struct{})}
	p.cmd.Env = append([]string{asCommand + "=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir()}, env...)
	p.cmd.Stdout, p.cmd.Stderr = p, p
	check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the exit code tells
		close(p.exited)
	}()
	t.Cleanup(func() { <-p.exited })
	return p
}

// await returns the first match of a pattern in the output, with its groups.
func (p *process) await(pattern string) []string {
	p.t.Helper()
	var match []string
	eventually(p.t, func() (string, bool) {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.text())
		return "no " + pattern + " in:\n" + p.text(), match != nil
	})
	return match
}

// exits checks the exit code, and that the output holds each text.
func (p *process) exits(code int, texts ...string) string {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%q still runs:\n%s", p.cmd.Args[1:], p.text())
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%q exited %d, want %d:\n%s", p.cmd.Args[1:], got, code, p.text())
	}
	for _, text := range texts {
		if !strings.Contains(p.text(), text) {
			p.t.Errorf("%q: no %q in:\n%s", p.cmd.Args[1:], text, p.text())
		}
	}
	return p.text()
}

func (p *process) terminate() string {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	return p.exits(0)
}

func eventually(t *testing.T, condition func() (state string, ok bool)) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		state, ok := condition()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(state)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// takenPort returns a loopback port on which nothing answers.
func takenPort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func TestUsage(t *testing.T) {
	t.Parallel()
	start(t, nil, "--help").exits(0, "penstock dev", "validate", "completion")
	start(t, nil, "completion", "bash").exits(0, "__start_penstock")
	start(t, nil, "version").await(`^penstock \d+\.\d+\.\d+\S* \(commit `)
	start(t, nil, "rnu").exits(exitUsage, "Did you mean", "run")
	start(t, nil, "run", "--log-level", "loud").exits(exitUsage, `"loud"`, "penstock run --help")
	start(t, nil, "dev", "--listen", "8083").exits(exitUsage, "HOST:PORT")
	start(t, nil, "validate").exits(exitUsage, "at least one file")
}
