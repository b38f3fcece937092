package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect/connecttest"
)

// asWorker makes the test binary act as the example's command.
const asWorker = "TEST_AS_WORKER"

func TestMain(m *testing.M) {
	if os.Getenv(asWorker) != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestLinesKeepsTheContract(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "lines"))
	check(t, err)
	defer file.Close()
	check(t, connecttest.TestSource(t.Context(), connecttest.Subject{
		Plugin: linesPlugin(),
		Config: map[string]string{"file": file.Name(), "topic": "lines", "poll.interval.ms": "1"},
		Produce: func(values [][]byte) error {
			_, err := file.Write(append(bytes.Join(values, []byte("\n")), '\n'))
			return err
		},
	}))
}

func TestALineReachesKafka(t *testing.T) {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "lines"))
	check(t, err)
	defer kafka.Close()
	path := filepath.Join(t.TempDir(), "lines")
	check(t, os.WriteFile(path, []byte("hello\n"), 0o600))

	connector := filepath.Join(t.TempDir(), "notes.properties")
	check(t, os.WriteFile(connector, []byte("name=notes\nconnector.class=LinesSource\ntopic=lines\nfile="+path), 0o600))

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	worker := exec.CommandContext(ctx, os.Args[0], "run", connector)
	worker.Env = []string{asWorker + "=1", "CONNECT_BOOTSTRAP_SERVERS=" + kafka.ListenAddrs()[0], "CONNECT_LISTENERS=http://127.0.0.1:0"}
	worker.Stderr = t.Output()
	check(t, worker.Start())
	defer func() { check(t, worker.Process.Signal(os.Interrupt)); check(t, worker.Wait()) }()

	reader, err := kgo.NewClient(kgo.SeedBrokers(kafka.ListenAddrs()...), kgo.ConsumeTopics("lines"))
	check(t, err)
	defer reader.Close()
	fetched := reader.PollFetches(ctx)
	check(t, fetched.Err())
	if records := fetched.Records(); len(records) != 1 || string(records[0].Value) != "hello" {
		t.Errorf("got %v", records)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
