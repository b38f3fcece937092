package jvm

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/internal/signal"
)

// hostJar is built from ../../host by `make java-host`.
//
//go:embed host.jar
var hostJar string

const (
	startTimeout = time.Minute
	pingInterval = 2 * time.Second
	// frozenAfter is longer than a full collection of a large heap.
	frozenAfter = 20 * time.Second
	// exitWait is how long a JVM's end may take to show, once its sockets have closed.
	exitWait     = 5 * time.Second
	folderPrefix = "penstock-java-"
	socketName   = "socket"
	jarName      = "host.jar"
)

// verdict is why the worker ends a JVM.
type verdict struct {
	reason string
	// culprit is nil if any job may be at fault.
	culprit *Owner
	// blameless says that none is, and planned that there is nothing to report either.
	blameless, planned bool
}

// process is one run of a JVM.
type process struct {
	supervisor *Supervisor
	name       string // "" for the shared one
	folder     string
	control    *Lane
	output     output
	verdict    atomic.Pointer[verdict]
	archiver   sync.WaitGroup

	// running ends when the JVM is to be killed, or has ended.
	running context.Context
	cancel  context.CancelFunc
	// ready is closed once it takes jobs, and dead once cause is set.
	ready, dead chan struct{}
	cause       error

	// The supervisor's lock guards these.
	jobs map[*Job]bool
	idle *time.Timer
}

// run starts the JVM after a delay, and returns once it has ended.
func (p *process) run(delay time.Duration) {
	// The kernel kills the JVM when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var state *os.ProcessState
	var err error
	if signal.Sleep(p.running, delay) {
		state, err = p.executeWithArchive()
	}
	p.cancel()
	p.supervisor.bury(p, state, err)
}

// executeWithArchive falls back on a plain start, so that a damaged cache stops no plugin.
func (p *process) executeWithArchive() (*os.ProcessState, error) {
	a, err := findArchive(p.supervisor.Runtime)
	if err != nil {
		p.supervisor.log().Debug("No archive of Java classes is kept", "cause", err)
	}
	var archived bool
	if a != nil {
		if archived, err = a.use(); err != nil {
			p.supervisor.log().Warn("The archive of Java classes is damaged, so the JVM starts without it", "folder", a.folder, "cause", err)
		}
	}
	state, err := p.execute(a, archived)
	if archived && state != nil && p.running.Err() == nil && !p.output.listened.Load() {
		os.RemoveAll(a.folder)
		return p.execute(nil, false)
	}
	return state, err
}

// execute runs the JVM. If a is not nil it is kept up to date, and archived says to start from it.
func (p *process) execute(a *archive, archived bool) (_ *os.ProcessState, err error) {
	removeStaleFolders()
	if p.folder, err = os.MkdirTemp("", folderPrefix); err != nil {
		return nil, fmt.Errorf("%w: set TMPDIR to a folder that the worker can write to", err)
	}
	defer os.RemoveAll(p.folder)
	lock, err := lockFolder(p.folder)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	jar := filepath.Join(p.folder, jarName)
	if err := os.WriteFile(jar, []byte(hostJar), 0o600); err != nil {
		return nil, err
	}
	r := p.supervisor.Runtime
	options, err := r.writeFlags(filepath.Join(p.folder, "options"))
	if err != nil {
		return nil, err
	}
	// An isolated JVM has only some of the classes.
	maintains := a != nil && p.name == ""
	// Listing its classes slows a JVM's start, so only one that is to make the archive does.
	listsClasses := maintains && (!archived || a.isDue())
	if listsClasses {
		options = append(options, "-XX:DumpLoadedClassList="+filepath.Join(p.folder, loadedName))
	}
	if archived {
		jar = a.path(jarName)
		options = append(options, "-XX:SharedArchiveFile="+a.path(archiveName), "-Dpenstock.host.preload="+a.path(pluginsName))
	}
	command := exec.CommandContext(p.running, r.Java, slices.Concat(
		[]string{"-XX:ErrorFile=" + filepath.Join(p.folder, "crash.log")}, options,
		[]string{"-cp", r.classPath(jar), "io.penstock.host.Host", filepath.Join(p.folder, socketName)})...)
	command.Env = environment()
	command.SysProcAttr, command.WaitDelay = childAttributes(), time.Second
	listening := make(chan struct{}, 1)
	p.output = output{supervisor: p.supervisor, listening: listening}
	stdout, stderr := &lineWriter{onLine: p.output.add}, &lineWriter{onLine: p.output.add}
	command.Stdout, command.Stderr = stdout, stderr
	var stdin io.Closer // the host halts when it closes
	if stdin, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	defer stdin.Close()
	if err := command.Start(); err != nil {
		return nil, err
	}
	p.supervisor.log().Info("Started a JVM for Java plugins", "pid", command.Process.Pid, "only_for", p.name)
	exited := make(chan struct{})
	go p.watch(listening, exited)
	if maintains {
		p.archiver.Go(func() { p.archiveClasses(a, listsClasses, exited) })
	}
	_ = command.Wait() // the state says more
	stdout.flush()
	stderr.flush()
	close(exited)
	return command.ProcessState, nil
}

// watch makes the JVM ready, and kills it if it stops answering.
func (p *process) watch(listening, exited <-chan struct{}) {
	select {
	case <-listening:
	case <-exited:
		return
	case <-time.After(startTimeout):
		p.kill(verdict{reason: fmt.Sprintf("it did not start in %v", startTimeout), blameless: true})
		return
	}
	control, err := p.dial()
	if err != nil {
		return
	}
	defer control.conn.Close()
	p.control, control.Linger = control, time.Second // the worker itself may have been frozen
	for first := true; first || signal.Sleep(p.running, pingInterval); first = false {
		ctx, cancel := context.WithTimeout(p.running, frozenAfter)
		_, err := control.Call(ctx, "ping", func(w *codec.Writer) { w.Count(int(p.supervisor.logLevel())) })
		if cancel(); err != nil {
			p.kill(verdict{reason: fmt.Sprintf("it was frozen, and gave no answer for %v", frozenAfter)})
			return
		}
		if first {
			close(p.ready)
		}
	}
}

func (p *process) kill(v verdict) {
	if p.running.Err() == nil {
		p.verdict.CompareAndSwap(nil, &v)
	}
	p.cancel()
}

func (p *process) dial() (*Lane, error) {
	conn, err := net.DialTimeout("unix", filepath.Join(p.folder, socketName), exitWait)
	if err != nil {
		if !p.endsSoon() { // as when a cleaner of old files has removed the socket
			p.kill(verdict{reason: "it cannot be reached: " + err.Error(), blameless: true})
		}
		return nil, p.explain(err)
	}
	return &Lane{process: p, conn: conn, in: bufio.NewReader(conn), turn: make(chan struct{}, 1)}, nil
}

func (p *process) endsSoon() bool {
	select {
	case <-p.dead:
		return true
	case <-time.After(exitWait):
		return false
	}
}

// explain returns the cause of a connection's failure.
func (p *process) explain(err error) error {
	if !errors.Is(err, net.ErrClosed) && p.endsSoon() || isClosed(p.dead) {
		return p.cause
	}
	return &deathError{message: "the connection to the JVM of the Java plugins broke: " + err.Error()}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// removeStaleFolders removes those of workers that were killed. A worker holds a lock
// on its folder, from before it puts the jar there.
func removeStaleFolders() {
	jars, _ := filepath.Glob(filepath.Join(os.TempDir(), folderPrefix+"*", jarName))
	for _, jar := range jars {
		if lock, err := lockFolder(filepath.Dir(jar)); err == nil {
			os.RemoveAll(filepath.Dir(jar))
			_ = lock.Close()
		}
	}
}
