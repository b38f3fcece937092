package main

import (
	"cmp"
	"regexp"
	"strings"
	"testing"
)

func startDev(t *testing.T, more ...string) *process {
	t.Helper()
	return start(t, nil, append([]string{"dev", "--listen", "127.0.0.1:0", "--kafka-port", "0", "--pubsub-port", "0"}, more...)...)
}

func TestDevShowsRecordsAndItsCurlLinesWork(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	dev.await(`demo\[0\]@0  key=gate-2  value=\{"reading":1,`)
	curl := regexp.MustCompile(`(?m)^  curl (?:-X (\w+) )?(\S+)(?: -H 'Content-Type: application/json' -d '([^']*)')?$`)
	lines := curl.FindAllStringSubmatch(dev.text(), -1)
	if len(lines) != strings.Count(dev.text(), "  curl ") {
		t.Fatalf("a curl line is not understood:\n%s", dev.text())
	}
	for _, line := range lines {
		method := "GET"
		if line[3] != "" {
			method = "POST"
		}
		awaitReply(t, cmp.Or(line[1], method), line[2], line[3], "status 2")
	}
	dev.await(`orders\[0\]@0 .* value=hello`)
	dev.await(`orders-copy\[0\]@0 .* value=hello`)
	awaitReply(t, "GET", dev.await(`REST API +(\S+)`)[1]+"/connectors/copy/offsets", "", `"next_offset":1`)
	awaitReply(t, "GET", dev.await(`REST API +(\S+)`)[1]+"/connectors/orders-out/offsets", "", `"kafka_offset":1`)
	if output := dev.terminate(); strings.Contains(output, "level=") {
		t.Errorf("a first run should log nothing:\n%s", output)
	}
}

func TestDevWithoutDemo(t *testing.T) {
	t.Parallel()
	dev := startDev(t, "--no-demo")
	awaitReply(t, "GET", dev.await(`REST API +(\S+)\n`)[1]+"/connectors", "", "200 OK []")
	dev.terminate()
}

func TestDevNamesTheFlagOfATakenPort(t *testing.T) {
	t.Parallel()
	port := takenPort(t)
	for flag, value := range map[string]string{"--listen": "127.0.0.1:" + port, "--kafka-port": port, "--pubsub-port": port, "--registry-port": port} {
		startDev(t, flag, value).exits(exitFailure, flag, port)
	}
}
