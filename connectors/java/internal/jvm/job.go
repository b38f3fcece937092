package jvm

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
)

// Owner is who answers for a job. Connector is empty where it is not known.
type Owner struct{ Class, Connector string }

func (o Owner) String() string {
	if o.Connector == "" {
		return o.Class
	}
	return fmt.Sprintf("%s (connector %s)", o.Class, o.Connector)
}

// Spec describes a job.
type Spec struct {
	Owner
	// Kind is inspect, connector, source, sink or step.
	Kind      string
	ClassPath []string
	// Task is -1 for anything but a task.
	Task int
	// Answer, if set, answers the plugin's calls to the worker, one at a time. Its
	// context ends with the job.
	Answer func(ctx context.Context, name string, in *codec.Reader, out *codec.Writer) error
	// OnDeath, if set, is told if the JVM ends under the job. It must not block.
	OnDeath func(error)
}

// Job is one instance of a plugin in a JVM. Its Lane leads to the plugin's own thread.
type Job struct {
	*Lane
	spec    Spec
	id      int64
	process *process
	// life ends when the job is released.
	life    context.Context
	release context.CancelFunc
	ending  atomic.Bool
	ended   chan struct{}
	stopErr error
}

func (j *Job) open(ctx context.Context) (err error) {
	spec := j.spec
	j.Lane, err = j.dial(ctx, "new", func(w *codec.Writer) {
		w.Text(spec.Kind)
		w.Texts(spec.ClassPath)
		w.Text(spec.Class)
		w.Text(spec.Connector)
		w.Count(spec.Task)
	})
	if err != nil || spec.Answer == nil {
		return err
	}
	calls, err := j.dial(ctx, "listen", func(*codec.Writer) {})
	if err == nil {
		go calls.serve(func(name string, in *codec.Reader, out *codec.Writer) error {
			return spec.Answer(j.life, name, in, out)
		})
	}
	return err
}

// Join returns a lane to a further thread, for calls that overlap those on the job's own.
func (j *Job) Join(ctx context.Context, thread string) (*Lane, error) {
	return j.dial(ctx, "join", func(w *codec.Writer) { w.Text(thread) })
}

func (j *Job) dial(ctx context.Context, name string, arguments Arguments) (*Lane, error) {
	lane, err := j.process.dial()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(j.life, func() { _ = lane.conn.Close() })
	_, err = lane.Call(ctx, name, func(w *codec.Writer) {
		w.Number(j.id)
		arguments(w)
	})
	return lane, err
}

// End stops the plugin and frees the job. If ctx ends first, that goes on in the
// background. A plugin that does not return is interrupted, and if it then takes
// longer than timeout, its JVM is killed: nothing else can end a Java thread.
func (j *Job) End(ctx context.Context, timeout time.Duration) error {
	if !j.ending.Swap(true) {
		go func() {
			defer close(j.ended)
			defer j.process.supervisor.remove(j)
			j.stopErr = j.stop(timeout)
		}()
	}
	select {
	case <-j.ended:
		return j.stopErr
	case <-ctx.Done():
		return fmt.Errorf("the Java plugin is still stopping: %w", ctx.Err())
	}
}

func (j *Job) stop(timeout time.Duration) error {
	grace := j.process.supervisor.Grace
	if !j.becomesIdle(grace / 2) {
		j.interrupt()
		if j.spec.Kind == "source" && !j.becomesIdle(grace/4) {
			j.stopFromOutside(grace)
		}
		if !j.becomesIdle(timeout) {
			return j.killForHang("a call")
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := j.Call(ctx, "stop", nil)
	if errors.Is(err, context.DeadlineExceeded) {
		if j.interrupt(); !j.becomesIdle(grace) {
			return j.killForHang("stop")
		}
	}
	if IsDeath(err) {
		return nil // it has stopped, and the cause is reported elsewhere
	}
	return err
}

func (j *Job) interrupt() {
	ctx, cancel := context.WithTimeout(context.Background(), frozenAfter)
	defer cancel()
	_, _ = j.process.control.Call(ctx, "interrupt", func(w *codec.Writer) { w.Number(j.id) }) // the next step is to kill
}

// stopFromOutside is for a source whose poll returns only once it is stopped.
func (j *Job) stopFromOutside(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if lane, err := j.Join(ctx, "stop"); err == nil {
		_, _ = lane.Call(ctx, "stop", nil) // the next step is to kill
	}
}

func (j *Job) killForHang(call string) error {
	reason := fmt.Sprintf("%v hung in %s, and ignored an interrupt", j.spec.Owner, call)
	j.process.kill(verdict{reason: reason, culprit: &j.spec.Owner})
	return errors.New(reason)
}
