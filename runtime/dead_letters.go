package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/internal/deadletter"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/state"
)

const (
	deadLetterKey    = "errors.deadletterqueue.topic.name"
	maxListedLetters = 1000
)

// DeadLetters is a page of a connector's dead letters that have not been replayed.
type DeadLetters struct {
	// Topic is the dead-letter topic, or "" if the connector has none.
	Topic   string       `json:"topic"`
	Letters []DeadLetter `json:"letters"`
	// Unowned counts the records on this page that name no connector, and are left out.
	Unowned int `json:"unowned"`
	// Next is set if there may be more: pass it as from.
	Next string `json:"next,omitempty"`
}

// DeadLetter is a record that was set aside.
type DeadLetter struct {
	// Partition and Offset are its place in the dead-letter topic.
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Stage     string `json:"stage"`
	Cause     string `json:"cause"`
	// Origin says in words where the record came from, if that is known.
	Origin string `json:"origin,omitempty"`
	// Record has the topic that a sink read it from, or that a source meant it for.
	Record ShownRecord `json:"record"`
}

// Replay is what one call of [Worker.ReplayDeadLetters] did.
type Replay struct {
	Delivered int `json:"delivered"`
	Filtered  int `json:"filtered"`
	// Failed letters are in the dead-letter topic again. Failures has the first few.
	Failed   int             `json:"failed"`
	Failures []ReplayFailure `json:"failures"`
	// Unowned counts the records that name no connector, and were passed over.
	Unowned int `json:"unowned"`
	// Until is set if letters are left: call again with it.
	Until string `json:"until,omitempty"`
}

// ReplayFailure is why the letter at a place in the dead-letter topic failed again.
type ReplayFailure struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Cause     string `json:"cause"`
}

// DeadLetters lists up to limit letters. from is "" or an earlier page's Next.
func (w *Worker) DeadLetters(ctx context.Context, name, from string, limit int) (DeadLetters, error) {
	page := DeadLetters{Letters: []DeadLetter{}}
	cursor, err := deadletter.ParseCursor(from)
	if err != nil {
		return page, failure(http.StatusBadRequest, "from must be the next of an earlier reply: %v", err)
	}
	if limit < 1 || limit > maxListedLetters {
		return page, failure(http.StatusBadRequest, "limit is %d: use 1 to %d", limit, maxListedLetters)
	}
	c, connector, err := w.find(ctx, name)
	if err != nil {
		return page, err
	}
	if page.Topic = w.deadLetterTopic(connector); page.Topic == "" {
		return page, nil
	}
	if w.listings.Add(1) > maxOperations {
		w.listings.Add(-1)
		return page, failure(http.StatusTooManyRequests, "This worker is already listing dead letters for %d requests. Try again", maxOperations)
	}
	defer w.listings.Add(-1)
	loaded, err := w.loadStored(name, connector.Config)
	if err != nil {
		return page, err
	}
	defer loaded.ClosePlugins() //nolint:errcheck // they were never used
	topic, err := w.openDeadLetters(ctx, c, loaded, page.Topic)
	if err != nil {
		return page, err
	}
	defer topic.Close()
	letters, next, err := topic.List(ctx, cursor, limit)
	if err != nil {
		return page, unreadableLetters(loaded, page.Topic, err)
	}
	for i := range letters {
		page.Letters = append(page.Letters, showLetter(&letters[i], loaded))
	}
	page.Unowned, page.Next = topic.Unowned, next.String()
	return page, nil
}

func showLetter(l *deadletter.Letter, loaded *spec.Connector) DeadLetter {
	shown := DeadLetter{
		Partition: l.Partition, Offset: l.Offset,
		Stage: l.Context("stage"), Cause: loaded.Redact(l.Context("exception.message")), Origin: loaded.Redact(l.Context("source.record")),
	}
	r := recordbatch.Record{Offset: l.Number("offset"), Timestamp: l.Timestamp, Key: l.Key, Value: l.Value, Headers: l.Headers}
	shown.Record = showRecord(l.Context("topic"), int32(l.Number("partition")), r, loaded.Redact)
	if r.Offset >= 0 {
		shown.Origin = fmt.Sprintf("offset %d of %s-%d", r.Offset, shown.Record.Topic, shown.Record.Partition)
	}
	return shown
}

// ReplayDeadLetters takes letters through the stored config to the connector's
// destination, for a few seconds. until is "" or an earlier call's Until, which keeps a
// letter that fails again from being tried twice. Only the leader replays.
func (w *Worker) ReplayDeadLetters(ctx context.Context, name, until string) (Replay, error) {
	end, err := deadletter.ParseCursor(until)
	if err != nil {
		return Replay{}, failure(http.StatusBadRequest, "until must be the until of an earlier reply: %v", err)
	}
	c, connector, err := w.find(ctx, name)
	if err != nil {
		return Replay{}, err
	}
	topicName := w.deadLetterTopic(connector)
	if topicName == "" {
		return Replay{}, failure(http.StatusBadRequest, "Connector %s has no dead-letter topic: name it in %s", name, deadLetterKey)
	}
	if err := c.herder.RequireLeader(ctx); err != nil {
		return Replay{}, publicError(name, err)
	}
	term := c.herder.Member.View().Term // before the marks are read
	if _, busy := w.replaying.LoadOrStore(name, true); busy {
		return Replay{}, failure(http.StatusConflict, "The dead letters of connector %s are being replayed already", name)
	}
	defer w.replaying.Delete(name)
	if w.operations.Add(1) > maxOperations {
		w.operations.Add(-1)
		return Replay{}, failure(http.StatusTooManyRequests, "The leader already runs %d operations. Try again when one has ended", maxOperations)
	}
	defer w.operations.Add(-1)

	loaded, env, err := w.loadForReplay(ctx, c, name, connector.Config)
	if err != nil {
		return Replay{}, err
	}
	defer w.unload(ctx, loaded)
	topic, err := w.openDeadLetters(ctx, c, loaded, topicName)
	if err != nil {
		return Replay{}, err
	}
	defer topic.Close()
	result, err := topic.Replay(ctx, deadletter.ReplayOptions{
		Until: end, Env: env, IsStopped: len(connector.Tasks) == 0,
		CheckOwner: func() error {
			if view := c.herder.Member.View(); !view.Leader || view.Term != term {
				return errors.New("this worker is no longer the leader")
			}
			return nil
		},
	})
	w.log.Info("Replayed dead letters", "connector", name, "delivered", result.Delivered, "filtered", result.Filtered, "failed", result.Failed)
	return describeReplay(result, topic.Unowned, loaded, err)
}

func describeReplay(result deadletter.Result, unowned int, loaded *spec.Connector, err error) (Replay, error) {
	replay := Replay{Delivered: result.Delivered, Filtered: result.Filtered, Failed: result.Failed, Failures: []ReplayFailure{}, Unowned: unowned}
	for _, f := range result.Failures {
		replay.Failures = append(replay.Failures, ReplayFailure{f.Partition, f.Offset, loaded.Redact(f.Cause.Error())})
	}
	switch {
	case errors.Is(err, deadletter.ErrRefused) && replay.Delivered+replay.Filtered+replay.Failed == 0:
		return replay, failure(http.StatusBadRequest, "Connector %s: %s", loaded.Name, loaded.Redact(err.Error()))
	case err != nil:
		return replay, failure(http.StatusInternalServerError, "The replay stopped after %d delivered, %d filtered and %d failed letters. "+
			"The rest are still listed. The cause: %s", replay.Delivered, replay.Filtered, replay.Failed, loaded.Redact(err.Error()))
	case result.More:
		replay.Until = result.Until.String()
	}
	return replay, nil
}

// deadLetterTopic also counts under errors.tolerance=none, which a mended config may have.
func (w *Worker) deadLetterTopic(connector state.Connector) string {
	return strings.TrimSpace(w.loader.Resolve(connector.Config)[deadLetterKey])
}

func (w *Worker) loadStored(name string, config map[string]string) (*spec.Connector, error) {
	loaded, report := w.loader.Load(config)
	if loaded == nil {
		return nil, failure(http.StatusBadRequest, "The config of connector %s is not valid on this worker: %v", name, report.Err())
	}
	return loaded, nil
}

// loadForReplay loads a config as for a connector's only task, and returns that task's Env.
func (w *Worker) loadForReplay(ctx context.Context, c *services, name string, config map[string]string) (*spec.Connector, connect.Env, error) {
	loaded, err := w.loadStored(name, config)
	if err != nil {
		return nil, connect.Env{}, err
	}
	env := c.herder.OperationEnv(loaded)
	planner, plans := loaded.Instance().(connect.SinkPlanner)
	if !plans || loaded.Sink == nil {
		return loaded, env, nil
	}
	defer w.unload(ctx, loaded)
	tasks, err := plugin.Value(ctx, "Plan", func() ([]map[string]string, error) { return planner.Plan(ctx, env, 1) })
	if err == nil && len(tasks) == 0 {
		err = errors.New("it planned none")
	}
	if err != nil {
		return nil, env, failure(http.StatusServiceUnavailable, "Nothing was changed: connector %s has no task to replay with: %s", name, loaded.Redact(err.Error()))
	}
	if loaded.Plugin.ExactTaskSettings {
		env.TaskSettings = tasks[0]
	}
	config = maps.Clone(config)
	maps.Copy(config, tasks[0])
	config["name"] = name
	ofTask, err := w.loadStored(name, config)
	return ofTask, env, err
}

// unload releases what a replay's plugins keep.
func (w *Worker) unload(ctx context.Context, loaded *spec.Connector) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(loaded.Worker.ShutdownTimeout, plugin.CancelGrace))
	defer cancel()
	err := plugin.Call(ctx, "Stop", func() (err error) {
		if stopper, ok := loaded.Instance().(connect.Stopper); ok && loaded.Sink != nil { // a source is never called
			err = stopper.Stop(ctx)
		}
		return errors.Join(err, loaded.ClosePlugins())
	})
	if err != nil {
		w.log.Warn("A plugin did not close cleanly after a replay", "connector", loaded.Name, "cause", loaded.Redact(err.Error()))
	}
}

func (w *Worker) openDeadLetters(ctx context.Context, c *services, loaded *spec.Connector, name string) (*deadletter.Topic, error) {
	topic, err := deadletter.Open(ctx, deadletter.Options{
		Connector: loaded, Topic: name, Clients: c.herder.Clients(), Marks: c.offsets.For(deadletter.MarksOwner, nil), Log: w.log,
	})
	if err != nil {
		return nil, unreadableLetters(loaded, name, err)
	}
	return topic, nil
}

func unreadableLetters(loaded *spec.Connector, topic string, err error) error {
	return failure(http.StatusServiceUnavailable, "%s", loaded.Redact(fmt.Sprintf("Cannot read the dead-letter topic %q: %v", topic, err)))
}
