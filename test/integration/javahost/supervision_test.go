//go:build integration

package javahost

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java"
	"github.com/penstock-connect/penstock/test/rig"
)

// provide returns the test plugins, with no worker and no Kafka.
func provide(t *testing.T, options string) connect.Provided {
	return provideOn(t, must(rig.KafkaLibs())(t), options)
}

func connectorOf(provided connect.Provided, class string) connect.Plugin {
	return provided.Connectors[slices.IndexFunc(provided.Connectors, func(p connect.Plugin) bool { return p.Class == class })]
}

func provideOn(t *testing.T, libs, options string) connect.Provided {
	p := new(java.Provider)
	t.Cleanup(func() { _ = p.Close() })
	worker := map[string]string{
		"plugin.path": must(rig.SourcePlugin("testdata/steps")())(t), "java.kafka.libs": libs,
		"java.options": "-XX:TieredStopAtLevel=1 " + options, "task.shutdown.graceful.timeout.ms": "400",
	}
	connect.Parse(p.Declare, worker, worker)
	return p.Plugins(connect.Host{
		Logger: func(string) *slog.Logger { return slog.New(slog.DiscardHandler) },
		Has:    func(string) bool { return false }, Redact: func(text string) string { return text },
	})
}

func openUnruly(t *testing.T, provided connect.Provided, act string) connect.SourceTask {
	source := connectorOf(provided, "steps.Unruly").New()
	rig.Check(t, connect.Parse(source.Declare, nil, nil).Err())
	return must(source.Open(t.Context(), connect.Env{
		Connector: act, Log: slog.Default(), TaskSettings: map[string]string{"task.class": "steps.Unruly$Poller", "act": act},
	}))(t)
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Fatalf("got %v, want %q with %q", err, kind, parts)
	}
}

func TestAPluginThatKeepsExitingIsIsolatedAndNamed(t *testing.T) {
	t.Parallel()
	provided := provide(t, "")
	bystander := provided.Transforms[0].New()
	rig.Check(t, connect.Parse(bystander.Declare, map[string]string{"text": "!"}, nil).Err())
	for death := 1; death <= 4; death++ {
		for retried := false; ; retried = true {
			r := connect.Record{Value: connect.Text("x")}
			if _, err := bystander.Apply(t.Context(), &r); err == nil && r.Value.Boxed() == "x!" {
				break
			} else if !connect.IsRetriable(err) || retried || death > 3 {
				t.Fatalf("before death %d, another plugin gives %v, %v", death, r.Value, err)
			}
		}
		task := openUnruly(t, provided, "exit")
		_, err := task.Poll(t.Context(), make([]connect.Record, 1))
		if death < 4 {
			wantError(t, err, connect.ErrRestart, "exit status 7", "System.exit was called by", "Unruly$Poller.poll")
		} else {
			wantError(t, err, connect.ErrFatal, "steps.Unruly (connector exit) keeps ending its JVM")
		}
		rig.Check(t, task.Close(t.Context()))
	}
}

func TestRunningOutOfMemoryShowsItsCause(t *testing.T) {
	t.Parallel()
	task := openUnruly(t, provide(t, "-Xmx48m"), "hoard")
	_, err := task.Poll(t.Context(), make([]connect.Record, 1))
	wantError(t, err, connect.ErrRestart, "OutOfMemoryError", "java.options")
	rig.Check(t, task.Close(t.Context()))
}

func TestAPollThatWaitsForStopDoesNotCostTheJVM(t *testing.T) {
	t.Parallel()
	task := openUnruly(t, provide(t, ""), "wait")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := task.Poll(ctx, make([]connect.Record, 1))
	wantError(t, err, context.DeadlineExceeded)
	rig.Check(t, task.Close(t.Context()))
}

func TestAJVMThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	err := connect.Parse(connectorOf(provide(t, "-XX:+NoSuchOption"), "steps.Unruly").New().Declare, nil, nil).Err()
	if text := fmt.Sprint(err); !strings.Contains(text, "NoSuchOption") || !strings.Contains(text, "java.options") {
		t.Errorf("got %v", err)
	}
}

func TestTasksStartOnTheOldestJarsOfKafka(t *testing.T) {
	t.Parallel()
	provided := provideOn(t, filepath.Dir(must(rig.Maven("org.apache.kafka:connect-api:3.6.2"))(t)[0]), "")
	rig.Check(t, openUnruly(t, provided, "wait").Close(t.Context()))

	sink := connectorOf(provided, "steps.Picky").NewSink()
	rig.Check(t, connect.Parse(sink.Declare, nil, nil).Err())
	task := must(sink.Open(t.Context(), connect.Env{TaskSettings: map[string]string{"task.class": "steps.Picky$Putter"}}))(t)
	if err := task.Put(t.Context(), make([]connect.SinkRecord, 1), func() {}); !connect.IsRetriable(err) {
		t.Errorf("got %v, want the sink's RetriableException", err)
	}
	rig.Check(t, task.Close(t.Context()))
}
