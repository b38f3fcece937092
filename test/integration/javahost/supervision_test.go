//go:build integration

package javahost

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	p := new(java.Provider)
	t.Cleanup(func() { _ = p.Close() })
	worker := map[string]string{
		"plugin.path": must(rig.SourcePlugin("testdata/steps")())(t), "java.kafka.libs": must(rig.KafkaLibs())(t),
		"java.options": "-XX:TieredStopAtLevel=1 " + options, "task.shutdown.graceful.timeout.ms": "400",
	}
	connect.Parse(p.Declare, worker, worker)
	return p.Plugins(connect.Host{
		Logger: func(string) *slog.Logger { return slog.New(slog.DiscardHandler) },
		Has:    func(string) bool { return false }, Redact: func(text string) string { return text },
	})
}

func openUnruly(t *testing.T, provided connect.Provided, act string) connect.SourceTask {
	source := provided.Connectors[0].New()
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
	err := connect.Parse(provide(t, "-XX:+NoSuchOption").Connectors[0].New().Declare, nil, nil).Err()
	if text := fmt.Sprint(err); !strings.Contains(text, "NoSuchOption") || !strings.Contains(text, "java.options") {
		t.Errorf("got %v", err)
	}
}
