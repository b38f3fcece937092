//go:build unix

package java

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/discover"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
)

// TestMain stands in for the JVM when the supervisor starts this program.
func TestMain(m *testing.M) {
	if n := len(os.Args); n < 3 || os.Args[n-2] != "io.penstock.host.Host" {
		os.Exit(m.Run())
	}
	listener, err := net.Listen("unix", os.Args[len(os.Args)-1])
	if err != nil {
		panic(err)
	}
	fmt.Fprint(os.Stderr, "\x01ready\n")
	for {
		conn, err := listener.Accept()
		if err != nil {
			panic(err)
		}
		go answerAsJVM(conn)
	}
}

// answerAsJVM plays a sink whose put fails and whose preCommit allows everything. Its
// validate returns the command line, and the files that are named there.
func answerAsJVM(conn net.Conn) {
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame)-4)...)
		_, _ = io.ReadFull(conn, frame[4:])
		_, in := new(codec.Schemas).Open(frame)
		var out codec.Writer
		out.Begin()
		kind := codec.OK
		switch in.Text() {
		case "put":
			time.Sleep(2 * time.Millisecond) // so that other calls queue behind it
			kind = codec.Failed
			out.Text("the buffer was not written")
		case "preCommit":
			writeOffsets(&out, readOffsets(in))
		case "validate":
			out.Text(strings.Join(os.Args, " "))
			for _, argument := range os.Args {
				if path, isFile := strings.CutPrefix(argument, "@"); isFile {
					content, _ := os.ReadFile(path)
					out.Bytes(content)
				}
			}
		}
		frame, _ = out.Finish(kind)
		_, _ = conn.Write(frame)
	}
}

func classInFakeJVM(t *testing.T, options ...string) *class {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	p := &Provider{grace: time.Second, flushInterval: time.Hour}
	p.supervisor.Runtime, p.supervisor.Grace = jvm.Runtime{Java: self, Flags: options}, 100*time.Millisecond
	t.Cleanup(p.supervisor.Close)
	return &class{Class: discover.Class{Name: "a.Out", Kind: discover.Sink}, provider: p}
}

func TestOptionsStayOffTheCommandLine(t *testing.T) {
	r, err := classInFakeJVM(t, `-Dpassword=hunter2\"#`, "@own", "-Xmx1g").inspect(t.Context(), "validate", nil)
	if err != nil {
		t.Fatal(err)
	}
	if line := r.Text(); strings.Contains(line, "hunter2") || !strings.Contains(line, " @own ") {
		t.Errorf("the command line is %s", line)
	}
	if file, want := r.Text(), `"-Dpassword=hunter2\\\"#"`+"\n\"-Xmx1g\"\n"; file != want {
		t.Errorf("the file of options has %q, want %q", file, want)
	}
}

func TestNoOffsetIsCommittedBehindAnIdlePutThatFails(t *testing.T) {
	c := classInFakeJVM(t)
	for range 20 {
		opened, err := (&sink{connector: connector{class: c}}).Open(t.Context(), connect.Env{})
		if err != nil {
			t.Fatal(err)
		}
		task, putting := opened.(*sinkTask), make(chan struct{})
		go func() {
			_, _ = task.call(context.Background(), "put", func(*codec.Writer) { close(putting) })
		}()
		<-putting
		if durable, err := task.PreCommit(t.Context(), map[connect.TopicPartition]int64{{Topic: "t"}: 7}); err == nil || connect.IsRetriable(err) {
			t.Fatalf("it allows %v, with the error %v", durable, err)
		}
		if err := task.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}
