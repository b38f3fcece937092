// Package jvm runs the JVMs that hold Java plugins, and carries calls to them. A JVM
// starts with its first job, ends a while after its last, and is replaced if it dies.
package jvm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// idleTimeout spares a form that validates as the user types a JVM start each time.
	idleTimeout = time.Minute
	// Each death within backoffWindow doubles the wait before the next start.
	backoffWindow = 30 * time.Second
	// sinkLinger is for threads that end after their task's stop has returned. Iceberg's
	// coordinator takes a second to leave its group, which otherwise waits out its session.
	sinkLinger = 2 * time.Second
)

// Supervisor owns a worker's JVMs. It is safe for concurrent use.
type Supervisor struct {
	Runtime Runtime
	// Grace is the worker's task.shutdown.graceful.timeout.ms.
	Grace time.Duration

	host atomic.Pointer[connect.Host]

	mu        sync.Mutex
	processes map[string]*process
	history   history
	lastID    int64
	closed    bool
	sinkEnded time.Time
}

// deathError says that a job was lost with its JVM.
type deathError struct {
	message string
	// final says that starting again will not help.
	final bool
}

func (e *deathError) Error() string { return e.message }

func (e *deathError) Unwrap() error {
	if e.final {
		return connect.ErrFatal
	}
	return connect.ErrRestart
}

// IsDeath reports whether err says that a job was lost. It then wraps
// [connect.ErrRestart] or [connect.ErrFatal].
func IsDeath(err error) bool {
	_, is := errors.AsType[*deathError](err)
	return is
}

// SetHost starts the logging. Until then the secrets are not known, so nothing is logged.
func (s *Supervisor) SetHost(host connect.Host) { s.host.Store(&host) }

// Redact hides the secrets that plugins were given.
func (s *Supervisor) Redact(text string) string {
	if host := s.host.Load(); host != nil {
		return host.Redact(text)
	}
	return text
}

func (s *Supervisor) log() *slog.Logger {
	if host := s.host.Load(); host != nil {
		return host.Logger(LoggerName)
	}
	return slog.New(slog.DiscardHandler)
}

// logLevel is the lowest level that is logged, from Java's TRACE on.
func (s *Supervisor) logLevel() slog.Level {
	log, level := s.log(), slog.LevelDebug-4
	for level <= slog.LevelError && !log.Enabled(context.Background(), level) {
		level += 4
	}
	return level
}

// Open makes a job, and starts its JVM if need be. No plugin code runs yet.
func (s *Supervisor) Open(ctx context.Context, spec Spec) (*Job, error) {
	j, err := s.add(spec)
	if err != nil {
		return nil, err
	}
	select {
	case <-j.process.ready:
		err = j.open(ctx)
	case <-j.process.dead:
		err = j.process.cause
	case <-ctx.Done():
		err = fmt.Errorf("waiting for a JVM to start: %w", ctx.Err())
	}
	if err != nil {
		s.remove(j)
		return nil, err
	}
	return j, nil
}

func (s *Supervisor) add(spec Spec) (*Job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, &deathError{"the worker is stopping", true}
	}
	now := time.Now()
	name := s.history.jvmFor(spec.Owner, now)
	p := s.processes[name]
	if p == nil {
		p = &process{supervisor: s, name: name, jobs: map[*Job]bool{}, ready: make(chan struct{}), dead: make(chan struct{})}
		p.running, p.cancel = context.WithCancel(context.Background())
		p.idle = time.AfterFunc(idleTimeout, func() { s.endIfIdle(p) })
		if s.processes == nil {
			s.processes = map[string]*process{}
		}
		s.processes[name] = p
		var delay time.Duration
		if deaths := s.history.countSince(name, now.Add(-backoffWindow)); deaths > 0 {
			delay = signal.Backoff{First: 250 * time.Millisecond, Longest: 8 * time.Second}.Delay(deaths)
		}
		go p.run(delay)
	}
	s.lastID++
	j := &Job{spec: spec, id: s.lastID, process: p, ended: make(chan struct{})}
	j.life, j.release = context.WithCancel(context.Background())
	p.jobs[j] = true
	return j, nil
}

func (s *Supervisor) remove(j *Job) {
	j.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.spec.Kind == "sink" {
		s.sinkEnded = time.Now()
	}
	if delete(j.process.jobs, j); len(j.process.jobs) == 0 {
		j.process.idle.Reset(idleTimeout)
	}
}

func (s *Supervisor) endIfIdle(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(p.jobs) == 0 && s.processes[p.name] == p {
		delete(s.processes, p.name)
		p.kill(verdict{reason: "it had no work", planned: true})
	}
}

// bury tells a JVM's jobs why it ended. err is why it could not be started.
func (s *Supervisor) bury(p *process, state *os.ProcessState, err error) {
	v, started := p.verdict.Load(), isClosed(p.ready)
	cannotStart := false
	if v == nil {
		v = new(verdict)
		if *v = verdictOn(state, err, p.output.lastWords(started)); !started && !v.blameless {
			cannotStart, v.blameless = true, true
		}
	}
	cause := &deathError{message: "the JVM of the Java plugins ended: " + v.reason, final: v.planned}
	if cannotStart {
		cause = &deathError{"the JVM for Java plugins cannot start; it needs Java 17 or later, so check java.home and java.options: " + v.reason, true}
	}

	s.mu.Lock()
	if s.processes[p.name] == p {
		delete(s.processes, p.name)
	}
	d := death{at: time.Now(), jvm: p.name, cause: v.reason}
	var listeners []func(error)
	for j := range p.jobs {
		if !slices.Contains(d.present, j.spec.Owner) {
			d.present = append(d.present, j.spec.Owner)
		}
		if j.spec.OnDeath != nil {
			listeners = append(listeners, j.spec.OnDeath)
		}
	}
	if v.culprit != nil {
		d.suspects = []Owner{*v.culprit}
	} else if !v.blameless {
		d.suspects = d.present
	}
	if !v.planned {
		if culprit := s.history.add(d); culprit != nil {
			cause = &deathError{fmt.Sprintf("%v keeps ending its JVM, also one that it has to itself: %s. "+
				"Put that right, then restart the connector and its tasks", *culprit, v.reason), true}
		}
	}
	s.mu.Unlock()

	if !v.planned {
		s.log().Error("A JVM for Java plugins has ended", "cause", cause.message)
	}
	p.cause = cause
	close(p.dead)
	for _, onDeath := range listeners {
		onDeath(cause)
	}
}

// verdictOn describes the end of a JVM that the worker did not kill.
func verdictOn(state *os.ProcessState, err error, lastWords string) verdict {
	if state == nil {
		return verdict{reason: fmt.Sprint(err)}
	}
	v := verdict{reason: state.String()}
	if lastWords != "" {
		v.reason += ": " + lastWords
	}
	if strings.Contains(lastWords, "OutOfMemoryError") {
		v.reason += "; give it more with -Xmx in java.options"
	}
	// These come from a person or from the kernel, and say nothing of a plugin.
	status, _ := state.Sys().(syscall.WaitStatus)
	if status.Signaled() && status.Signal() == syscall.SIGKILL {
		v.blameless, v.reason = true, v.reason+", by hand or because the machine or container ran out of memory"
	}
	v.blameless = v.blameless || state.ExitCode() == 128+int(syscall.SIGTERM)
	return v
}

// LastDeath says when and why an owner last lost a JVM. The time is zero if it has not.
func (s *Supervisor) LastDeath(o Owner) (at time.Time, cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, _ := s.history.lastOf(o)
	return d.at, d.cause
}

// Close gives plugins that are stopping a moment to finish. It then kills the JVMs, and
// returns once they have ended.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.closed = true
	processes := slices.Collect(maps.Values(s.processes))
	var jobs []*Job
	for _, p := range processes {
		jobs = slices.AppendSeq(jobs, maps.Keys(p.jobs))
	}
	lingerUntil := s.sinkEnded.Add(sinkLinger)
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), s.Grace)
	defer cancel()
	for _, j := range jobs {
		if j.ending.Load() {
			signal.Wait(ctx, j.ended)
		}
	}
	for _, p := range processes {
		signal.Sleep(ctx, time.Until(lingerUntil))
		p.kill(verdict{reason: "the worker is stopping", planned: true})
		if p.endsSoon() {
			p.archiver.Wait()
		}
	}
}
