package jvm

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// LoggerName is the logger of the supervisor and of all plugins.
	LoggerName = "penstock.java"

	maxLineBytes = 64 << 10
	// The last plain lines before a JVM's end usually say why it ended.
	lastLines, lastLineAge = 24, 5 * time.Second
)

// lineWriter calls onLine for each line, cut to maxLineBytes.
type lineWriter struct {
	onLine func(string)
	line   []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		w.line = append(w.line, part[:min(len(part), maxLineBytes-len(w.line))]...)
		if part[len(part)-1] == '\n' {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if line := strings.TrimRight(string(w.line), "\r\n"); line != "" {
		w.onLine(line)
	}
	w.line = w.line[:0]
}

// output logs what a JVM prints. The host's Log.java has the format of an entry.
type output struct {
	supervisor *Supervisor
	listening  chan<- struct{}
	listened   atomic.Bool

	mu   sync.Mutex
	last []printed
}

type printed struct {
	text string
	at   time.Time
}

func (o *output) add(line string) {
	plain, entry, _ := strings.Cut(line, "\x01")
	if plain != "" {
		o.addPlain(o.supervisor.Redact(plain))
	}
	if entry == "ready" {
		o.listened.Store(true)
		select {
		case o.listening <- struct{}{}:
		default:
		}
		return
	}
	parts := strings.SplitN(entry, "\t", 5)
	if len(parts) < 5 {
		return
	}
	level, _ := strconv.Atoi(parts[0])
	attributes := []any{"class", parts[1]}
	if parts[2] != "" {
		attributes = append(attributes, "connector", parts[2])
	}
	if task, err := strconv.Atoi(parts[3]); err == nil && task >= 0 {
		attributes = append(attributes, "task", task)
	}
	message := o.supervisor.Redact(strings.ReplaceAll(parts[4], "\x02", "\n"))
	o.supervisor.log().Log(context.Background(), slog.Level(level), message, attributes...)
}

func (o *output) addPlain(line string) {
	o.supervisor.log().Info(line)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last = append(o.last[max(len(o.last)+1-lastLines, 0):], printed{line, time.Now()})
}

// lastWords returns the lines that may tell why the JVM ended. A running JVM's other
// output may be records, which do not belong in a status.
func (o *output) lastWords(started bool) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	var lines []string
	for _, p := range o.last {
		tells := strings.HasPrefix(p.text, "System.exit") || strings.HasPrefix(p.text, "Terminating due to") || strings.HasPrefix(p.text, "# ")
		if !started || tells && time.Since(p.at) < lastLineAge {
			lines = append(lines, fmt.Sprintf("%.300s", p.text))
		}
	}
	return strings.Join(lines, "; ")
}
