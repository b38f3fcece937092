package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect/connecttest"
)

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

	server, worker, err := newWorker([]string{"bootstrap.servers=" + kafka.ListenAddrs()[0], "listeners=http://127.0.0.1:0"})
	check(t, err)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	stopped := make(chan error)
	go func() { stopped <- server.Run(ctx, worker) }()
	defer func() { stop(); check(t, <-stopped) }()
	check(t, server.Apply(ctx, worker, "notes", map[string]string{"connector.class": "LinesSource", "file": path, "topic": "lines"}, ""))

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
