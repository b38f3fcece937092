package jvm

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
)

// Arguments writes a call's arguments. It may be nil.
type Arguments func(*codec.Writer)

// Exception is what a plugin threw, with its stack trace.
type Exception struct {
	Trace string
	// Broken says that it is a java.lang.Error, such as for a missing class.
	Broken bool
}

func (e *Exception) Error() string { return e.Trace }

// unansweredError leaves the context's error out of its text: the call goes on, so
// "deadline exceeded" in a task's status would be untrue.
type unansweredError struct {
	call  string
	cause error
}

func (e unansweredError) Error() string { return "the Java plugin has not returned from " + e.call }
func (e unansweredError) Unwrap() error { return e.cause }

// Lane is a connection to one thread of a JVM. Calls take turns on it.
//
// Java code cannot be cancelled, so a call whose context ends goes on, and the next
// call waits for its answer first.
type Lane struct {
	// KeepsErrors has that next call return the earlier one's error, unless it is retriable.
	KeepsErrors bool
	// Linger is how long a call still waits for its answer once its context has ended.
	Linger time.Duration

	process *process
	conn    net.Conn
	turn    chan struct{} // full during a call; it guards the rest
	in      *bufio.Reader
	out     codec.Writer
	schemas codec.Schemas
	owed    string // the call that has not been answered
}

// Call makes a call and returns its result. A Java RetriableException is [connect.Retriable].
func (l *Lane) Call(ctx context.Context, name string, arguments Arguments) (*codec.Reader, error) {
	return l.call(ctx, name, arguments, false)
}

// Resume is Call, except that it takes the answer of a call of that name which was given up.
func (l *Lane) Resume(ctx context.Context, name string, arguments Arguments) (*codec.Reader, error) {
	return l.call(ctx, name, arguments, true)
}

func (l *Lane) call(ctx context.Context, name string, arguments Arguments, resume bool) (*codec.Reader, error) {
	if err := l.enter(ctx); err != nil {
		return nil, err
	}
	defer l.leave()
	if l.owed != "" {
		same := resume && l.owed == name
		result, err := l.await(ctx)
		if same || l.owed != "" || err != nil && l.KeepsErrors && !connect.IsRetriable(err) {
			return result, err
		}
	}
	l.out.Begin()
	if l.out.Text(name); arguments != nil {
		arguments(&l.out)
	}
	if err := l.send(codec.OK); err != nil {
		return nil, err
	}
	l.owed = name
	return l.await(ctx)
}

func (l *Lane) becomesIdle(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return l.Wait(ctx)
}

// Wait waits for the call that was given up, if any. It reports false if ctx ends first.
func (l *Lane) Wait(ctx context.Context) bool {
	if l.enter(ctx) != nil {
		return false
	}
	defer l.leave()
	if l.owed != "" {
		_, _ = l.await(ctx) // nobody wants the answer any more
	}
	return l.owed == ""
}

func (l *Lane) enter(ctx context.Context) error {
	select {
	case l.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case l.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Lane) leave() { <-l.turn }

func (l *Lane) send(kind codec.Kind) error {
	frame, err := l.out.Finish(kind)
	if err != nil {
		return err
	}
	if _, err := l.conn.Write(frame); err != nil {
		return l.broken(err)
	}
	return nil
}

func (l *Lane) await(ctx context.Context) (*codec.Reader, error) {
	if !l.answerArrives(ctx) {
		return nil, unansweredError{l.owed, ctx.Err()}
	}
	l.owed = ""
	kind, result, err := l.receive()
	switch {
	case err != nil:
		return nil, l.broken(err)
	case kind == codec.OK:
		return result, nil
	}
	thrown := &Exception{Trace: l.process.supervisor.Redact(result.Text()), Broken: kind == codec.Broken}
	if kind == codec.Retriable {
		return nil, connect.Retriable(thrown)
	}
	return nil, thrown
}

// answerArrives reports false if ctx ends before a frame starts or the connection ends.
func (l *Lane) answerArrives(ctx context.Context) bool {
	set := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(set)
		_ = l.conn.SetReadDeadline(time.Now().Add(l.Linger)) // fails only once reads do
	})
	_, err := l.in.Peek(1)
	if !stop() {
		<-set
		_ = l.conn.SetReadDeadline(time.Time{})
	}
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// receive needs no context: the JVM writes a frame whole, or is killed for being frozen.
func (l *Lane) receive() (codec.Kind, *codec.Reader, error) {
	length, err := l.in.Peek(4)
	if err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(length)
	if size > codec.MaxFrame {
		return 0, nil, codec.ErrDamaged
	}
	frame := make([]byte, size) // records point into it
	if _, err := io.ReadFull(l.in, frame); err != nil {
		return 0, nil, err
	}
	kind, body := l.schemas.Open(frame)
	return kind, body, body.Err()
}

// broken closes the lane and says why it failed, which is nearly always the JVM's end.
func (l *Lane) broken(err error) error {
	_ = l.conn.Close()
	return l.process.explain(err)
}

// serve answers the JVM's calls until the connection ends.
func (l *Lane) serve(answer func(name string, in *codec.Reader, out *codec.Writer) error) {
	defer l.conn.Close()
	for {
		_, in, err := l.receive()
		if err != nil {
			return
		}
		l.out.Begin()
		kind := codec.OK
		if err := answer(in.Text(), in, &l.out); err != nil {
			if kind = codec.Failed; connect.IsRetriable(err) {
				kind = codec.Retriable
			}
			l.out.Begin()
			l.out.Text(err.Error())
		}
		if l.send(kind) != nil {
			return
		}
	}
}
