package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-connect/penstock/connect/connecttest"
)

func TestAppenderKeepsTheContract(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lines")
	check(t, connecttest.TestSink(t.Context(), connecttest.SinkSubject{
		Plugin: appenderPlugin(),
		Config: map[string]string{"file": path},
		Delivered: func() ([][]byte, error) {
			text, err := os.ReadFile(path)
			return bytes.Split(text, []byte("\n")), err
		},
	}))
}
