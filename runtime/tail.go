package runtime

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// TailLine is one line of a connector's tail. One of its members is set.
type TailLine struct {
	Record *PassedRecord `json:"record,omitempty"`
	// Missed counts records that passed and are not shown.
	Missed int64 `json:"missed,omitempty"`
	// Watching names the workers whose tasks are being watched. It is sent when they
	// change, and every few seconds.
	Watching []string `json:"watching,omitzero"`
	// Notice says why a worker cannot be watched.
	Notice string `json:"notice,omitempty"`
	// Error ends the tail.
	Error *Error `json:"error,omitempty"`
}

// PassedRecord is a record that a task has finished with. A source's is shown as it was
// written, or if it was not, as it was polled. A sink's is shown as it was consumed.
type PassedRecord struct {
	Task int `json:"task"`
	// Outcome is written, filtered, dropped or dead-letter. The last two have a Cause.
	Outcome string `json:"outcome"`
	Cause   string `json:"cause,omitempty"`
	ShownRecord
}

// Tail shows the records of a connector's tasks on this worker, until ctx ends. It first
// sends Watching, and then at most 100 records a second. The tasks never wait for send.
func (w *Worker) Tail(ctx context.Context, name string, send func(TailLine)) error {
	c, _, err := w.find(ctx, name)
	if err != nil {
		return err
	}
	watcher, stop := c.herder.Tap.Watch(name)
	if watcher == nil {
		return failure(http.StatusTooManyRequests, "Worker %s already serves %d tails. Try again when one has ended", w.id, task.MaxWatchers)
	}
	defer stop()
	send(TailLine{Watching: []string{w.id}})
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var missed int64
	for left := task.WatchedAtOnce; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if missed += watcher.Refill(); missed > 0 {
				send(TailLine{Missed: missed})
			}
			missed, left = 0, task.WatchedAtOnce
		case p := <-watcher.Passed():
			for _, r := range recordsOf(p) {
				if left--; left < 0 {
					missed++
				} else {
					send(TailLine{Record: showPassed(p, r)})
				}
			}
		}
	}
}

// recordsOf decodes a forwarded batch, which its task has verified.
func recordsOf(p task.Passed) []recordbatch.Record {
	if p.Encoded == nil {
		return []recordbatch.Record{p.Record}
	}
	batch, err := recordbatch.Parse(p.Encoded)
	if err != nil {
		return nil
	}
	records, _, _ := new(recordbatch.Decoder).Append(nil, &batch)
	for i := range records {
		if records[i].Offset = p.Offset + int64(i); p.Offset < 0 {
			records[i].Offset = -1
		}
	}
	return records
}

func showPassed(p task.Passed, r recordbatch.Record) *PassedRecord {
	outcomes := [...]string{task.Sent: "written", task.DeadLettered: "dead-letter", task.Filtered: "filtered", task.Dropped: "dropped"}
	shown := &PassedRecord{Task: p.Task, Outcome: outcomes[p.Disposition], ShownRecord: showRecord(p.Topic, p.Partition, r, p.Redact)}
	if p.Cause != nil {
		shown.Cause = p.Redact(p.Cause.Error())
	}
	if p.KeySize > len(r.Key) {
		shown.Key.Size, shown.Key.Truncated = p.KeySize, true
	}
	if p.ValueSize > len(r.Value) {
		shown.Value.Size, shown.Value.Truncated = p.ValueSize, true
	}
	return shown
}

// OtherWorkers returns the URL of each other worker that runs a task of the connector.
// A status names only a host and port, so the rest is taken to be like this worker's.
func (w *Worker) OtherWorkers(ctx context.Context, name string) (urls []string, err error) {
	c, connector, err := w.find(ctx, name)
	if err != nil {
		return nil, err
	}
	like, err := url.Parse(w.opts.AdvertisedURL)
	if err != nil {
		return nil, err
	}
	for id := range connector.Tasks {
		status, _ := c.statuses.Get(wire.Job{Connector: name, Task: id})
		if (status.State == wire.StateRunning || status.State == wire.StatePaused) && status.WorkerID != w.id {
			like.Host = status.WorkerID
			urls = append(urls, strings.TrimRight(like.String(), "/"))
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls), nil
}
