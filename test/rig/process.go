package rig

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const tailLines = 60

// Process is a child process that can be ended and run again. All its runs
// share a working directory and a log.
type Process struct {
	name string
	dir  string
	argv []string
	env  []string

	mu  sync.Mutex
	run *run // the latest
}

// Usage is what one run of a process has consumed.
type Usage struct {
	Resident int64         // bytes in memory now
	Peak     int64         // most bytes ever in memory
	CPU      time.Duration // user and system time
}

// StartProcess runs any program, with env ("KEY=value") added to the
// environment that the rig gives all its servers.
func StartProcess(name string, env []string, argv ...string) (*Process, error) {
	p, err := newProcess(name)
	if err != nil {
		return nil, err
	}
	p.argv, p.env = argv, append(p.env, env...)
	if err := p.launch(); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func newProcess(name string) (*Process, error) {
	env, err := sealedEnv()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "penstock-rig-"+name+"-")
	return &Process{name: name, dir: dir, env: env}, err
}

var closedAddr = sync.OnceValues(FreeAddr)

// sealedEnv is this program's environment without worker settings or cloud
// identity, and with the cloud clients' metadata look-ups kept on loopback.
func sealedEnv() ([]string, error) {
	nowhere, err := closedAddr()
	var env []string
	for _, entry := range os.Environ() {
		switch prefix, _, _ := strings.Cut(entry, "_"); prefix {
		case "CONNECT", "PUBSUB", "GOOGLE", "AWS":
		default:
			env = append(env, entry)
		}
	}
	return append(env, "GCE_METADATA_HOST="+nowhere, "AWS_EC2_METADATA_DISABLED=true"), err
}

// launch starts a run, with extra arguments ahead of the usual ones.
func (p *Process) launch(extra ...string) error {
	if p.Running() {
		return fmt.Errorf("%s is already running", p.name)
	}
	log, err := os.OpenFile(p.LogPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.argv[0], append(extra, p.argv[1:]...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, p.env, log, log
	r, err := startRun(cmd)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.run = r
	return nil
}

func (p *Process) latest() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run
}

// await waits for ready, for as long as the process lives.
func (p *Process) await(ready func() error) error {
	if err := waitUnless(Patience, p.latest().exited, ready); err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", p.name, err, p.Tail())
	}
	return nil
}

// Pid is the process ID of the latest run.
func (p *Process) Pid() int { return p.latest().cmd.Process.Pid }

// Dir is the working directory, which Stop removes.
func (p *Process) Dir() string { return p.dir }

// Running reports whether the process is alive, frozen or not.
func (p *Process) Running() bool {
	r := p.latest()
	if r == nil {
		return false
	}
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// WaitExit waits for the process to end and returns its exit code, which is -1
// if a signal ended it.
func (p *Process) WaitExit() (int, error) {
	r := p.latest()
	select {
	case <-r.exited:
		return r.cmd.ProcessState.ExitCode(), nil
	case <-time.After(Patience):
		return -1, fmt.Errorf("%s has not exited after %v\n%s", p.name, Patience, p.Tail())
	}
}

// Term sends SIGTERM and returns the exit code. A JVM's clean exit is 143.
func (p *Process) Term() (int, error) {
	p.Signal(syscall.SIGTERM)
	p.Thaw()
	return p.WaitExit()
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	if r := p.latest(); r != nil {
		p.Signal(syscall.SIGKILL)
		<-r.exited
	}
}

// Freeze suspends the process with SIGSTOP. Its connections stay open.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process continue.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	_ = p.latest().cmd.Process.Signal(signal) // a child can only refuse by being gone
}

// Stop kills the process and removes its directory.
func (p *Process) Stop() {
	p.Kill()
	if os.Getenv("PENSTOCK_RIG_KEEP") == "" {
		os.RemoveAll(p.dir)
	}
}

// Usage measures the running process.
func (p *Process) Usage() (Usage, error) {
	if !p.Running() {
		return Usage{}, fmt.Errorf("%s is not running", p.name)
	}
	return readUsage(p.Pid())
}

// Children returns the IDs of the live processes that this one has started.
func (p *Process) Children() ([]int, error) { return childrenOf(p.Pid()) }

// LogPath is the file that takes standard output and standard error.
func (p *Process) LogPath() string { return filepath.Join(p.dir, "output.log") }

// Log returns the output of all runs so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogPath())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Tail returns the last lines of the log, under a heading.
func (p *Process) Tail() string {
	lines := strings.Split(strings.TrimRight(p.Log(), "\n"), "\n")
	lines = lines[max(0, len(lines)-tailLines):]
	return fmt.Sprintf("--- end of the log of %s (%s) ---\n%s", p.name, p.LogPath(), strings.Join(lines, "\n"))
}

// run is one life of a child.
type run struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

var forking sync.RWMutex

func startRun(cmd *exec.Cmd) (*run, error) {
	cmd.SysProcAttr = dieWithParent()
	r := &run{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, not the program.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		forking.RLock()
		err := cmd.Start()
		forking.RUnlock()
		started <- err
		if err == nil {
			r.err = cmd.Wait()
			close(r.exited)
		}
	}()
	return r, <-started
}

// Output runs cmd to its end and returns its standard output. The error of a
// failed command holds everything it printed.
func Output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	r, err := startRun(cmd)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("install %s: %w", cmd.Args[0], err)
	}
	if err == nil {
		<-r.exited
		err = r.err
	}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd.Args[0], err, &stdout, &stderr)
	}
	return stdout.Bytes(), err
}
