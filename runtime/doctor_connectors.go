package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// checkConnector checks a stored connector's config, and then what it and its
// tasks last reported. offsets is nil if that topic could not be read.
func (d *doctor) checkConnector(ctx context.Context, name string, stored state.Connector, offsets *store.Offsets, statuses *store.Statuses) {
	verifying, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	loaded, report := d.worker.loader.Load(stored.Config)
	var verified connect.Report
	if loaded != nil {
		_, verified = d.worker.loader.LoadAndVerify(verifying, stored.Config)
	}
	d.check(ctx, "connector "+name, func(ctx context.Context) (string, error) {
		if err := report.Err(); err != nil {
			return "", fmt.Errorf("it would fail here, so change it, or run it on a worker that has what it needs: %w", err)
		}
		detail, err := d.describeConnector(ctx, loaded, offsets)
		switch {
		case err != nil:
			return "", errors.New(loaded.Redact(err.Error()))
		case verified.Err() != nil: // a task starts without these checks, here as on Java
			return "", warnf("%s, but its plugin finds fault with it: %v", detail, verified.Err())
		case d.worker.flow != nil: // the file's own warnings cover the config
			return detail + d.worker.flow.compare(name, stored.Config), nil
		case len(report.Warnings) > 0:
			return "", warnf("%s; %s", detail, strings.Join(report.Warnings, "; "))
		}
		return detail, nil
	})
	if loaded == nil {
		return // its secrets are unknown, and a Java worker's trace may hold them
	}
	d.checkRegistry(ctx, "key.decoder's registry of "+name, loaded.Transforms.Decoder(connect.PartKey), loaded)
	d.checkRegistry(ctx, "value.decoder's registry of "+name, loaded.Transforms.Decoder(connect.PartValue), loaded)
	d.checkRegistry(ctx, "key registry of "+name, loaded.KeyConverter, loaded)
	d.checkRegistry(ctx, "value registry of "+name, loaded.ValueConverter, loaded)
	d.checkStatus(ctx, "status of "+name, wire.ConnectorJob(name), statuses, loaded)
	for task := range stored.Tasks {
		job := wire.Job{Connector: name, Task: task}
		d.checkStatus(ctx, "task "+job.String(), job, statuses, loaded)
	}
}

func (d *doctor) describeConnector(ctx context.Context, loaded *spec.Connector, offsets *store.Offsets) (string, error) {
	producer, err := d.reach(ctx, &loaded.Producer.Connection)
	if err == nil {
		_, err = d.reach(ctx, loaded.Admin)
	}
	if err != nil {
		return "", fmt.Errorf("check its producer and admin settings, and the worker's: %w", err)
	}
	var denied []error
	for _, topic := range d.topicsWrittenBy(loaded) {
		// A topic that is missing is created on first use, or the task says why not.
		if err := admin.RequireTopicWrite(ctx, producer, topic); err != nil && !errors.Is(err, kafka.ErrUnknownTopic) {
			denied = append(denied, fmt.Errorf("its producer cannot write: %w", err))
		}
	}
	if denied != nil {
		return "", errors.Join(denied...)
	}
	detail := "can run as " + loaded.Plugin.Class
	if loaded.Sink != nil {
		return d.describeSink(ctx, loaded.Sink, detail)
	}
	if own := loaded.Source.OffsetsTopic; offsets != nil && (own == "" || own == offsets.Name()) {
		stored, err := offsets.Count(loaded.Name)
		if err != nil {
			return "", err
		}
		detail += ", with " + counted(stored, "stored offset")
	}
	return detail, nil
}

// topicsWrittenBy lists the topics that a config shows its producer to write to.
func (d *doctor) topicsWrittenBy(loaded *spec.Connector) []string {
	written := []string{loaded.Errors.DeadLetterTopic, loaded.Source.OffsetsTopic}
	if s := d.worker.settings; loaded.Source.OffsetsTopic == "" && s.connectors.ExactlyOnce == "enabled" {
		written = append(written, s.offsetTopic.Spec.Name)
	}
	if !loaded.Transforms.MayRoute() {
		written = append(written, loaded.Source.Topics...)
	}
	return slices.DeleteFunc(written, func(topic string) bool { return topic == "" })
}

// checkRegistry asks a converter's schema registry, if it has one, for an answer.
func (d *doctor) checkRegistry(ctx context.Context, subject string, converter any, loaded *spec.Connector) {
	registry, ok := converter.(interface {
		PingRegistry(context.Context) error
		Close() error
	})
	if !ok {
		return
	}
	defer registry.Close()
	d.check(ctx, subject, func(ctx context.Context) (string, error) {
		if err := registry.PingRegistry(ctx); err != nil {
			return "", errors.New(loaded.Redact(err.Error()))
		}
		return "answers", nil
	})
}

// checkStatus reports a connector or task that has failed or is stalled.
func (d *doctor) checkStatus(ctx context.Context, subject string, job wire.Job, statuses *store.Statuses, loaded *spec.Connector) {
	status, _ := statuses.Get(job)
	cause := withoutStack(loaded.Redact(status.Trace))
	var err error
	switch {
	case status.State == wire.StateFailed:
		err = fmt.Errorf("FAILED on %s, and needs a restart once this is put right: %.1000s", status.WorkerID, cause)
	case status.State == wire.StateRunning && strings.Contains(cause, "Stalled since"):
		err = warnf("on %s: %.1000s", status.WorkerID, cause)
	default:
		return
	}
	d.check(ctx, subject, func(context.Context) (string, error) { return "", err })
}

// withoutStack drops a trace's stack frames, which Java and Go both indent.
func withoutStack(trace string) string {
	lines := strings.Split(strings.TrimSpace(trace), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "\t") }), "\n")
}
