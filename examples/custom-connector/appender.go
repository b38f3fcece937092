package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/penstock-connect/penstock/connect"
)

func appenderPlugin() connect.Plugin {
	return connect.Plugin{Class: "com.example.LinesSinkConnector", NewSink: func() connect.Sink { return new(appender) }}
}

// appender adds each record's value to a file, as a line.
type appender struct{ path string }

func (s *appender) Declare(c *connect.Config) {
	c.String(&s.path, "file", "The file to append to.").Required()
}

// Defaults asks for the records' own bytes, whatever converters the worker has.
func (*appender) Defaults() connect.Defaults { return connect.Defaults{OwnConverters: true} }

func (s *appender) Open(context.Context, connect.Env) (connect.SinkTask, error) {
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, connect.Retriable(err) // its disk may be mounted later
	}
	return appenderTask{file}, nil
}

type appenderTask struct{ file *os.File }

// Put finishes before it returns, so the order of records holds through retries.
func (t appenderTask) Put(_ context.Context, records []connect.SinkRecord, done func()) error {
	var lines []byte
	for i := range records {
		r := &records[i]
		if r.Value.Value != nil || bytes.ContainsRune(r.Value.Raw, '\n') {
			r.Result, r.Err = connect.Refused, errors.New("the value is not one line of bytes or text")
			continue
		}
		lines = append(append(lines, r.Value.Raw...), '\n')
	}
	if _, err := t.file.Write(lines); err != nil {
		return connect.Retriable(err)
	}
	for i := range records {
		if records[i].Result != connect.Refused {
			records[i].Result = connect.Written
		}
	}
	done()
	return nil
}

// PreCommit makes the lines durable, once for each commit and not for each batch.
func (t appenderTask) PreCommit(_ context.Context, offsets map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) {
	if err := t.file.Sync(); err != nil {
		return nil, connect.Retriable(fmt.Errorf("syncing: %w", err))
	}
	return offsets, nil
}

func (t appenderTask) Close(context.Context) error { return t.file.Close() }
