package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	syncsSubject = "offset syncs"
	// syncsPause lets syncs gather between two writes.
	syncsPause = time.Second
	// syncsTimeout bounds one write, and lastSyncsTimeout that of a task that stops.
	syncsTimeout, lastSyncsTimeout = 15 * time.Second, 3 * time.Second
)

// syncWriter writes a task's offset syncs, for MirrorMaker's checkpoint connector.
// Nothing waits for it.
type syncWriter struct {
	settings *OffsetSyncs
	admin    *kafka.Settings // may be nil
	env      connect.Env
	wakeup   signal.Wakeup
	cancel   context.CancelFunc
	done     chan struct{}

	// Only run uses these, and close after it.
	created bool
	failing bool
	source  *cluster.Client // nil until a sync goes to the source
	release func()
	writer  *producer.Writer

	mu    sync.Mutex
	runs  polledRuns
	rules map[*taskPartition]*syncRule
}

func startSyncWriter(settings *Settings, env connect.Env) *syncWriter {
	ctx, cancel := context.WithCancel(context.Background())
	w := &syncWriter{
		settings: &settings.Syncs, admin: settings.SourceAdmin, env: env, wakeup: signal.NewWakeup(), cancel: cancel, done: make(chan struct{}),
		rules: map[*taskPartition]*syncRule{},
	}
	go w.run(ctx)
	return w
}

func (w *syncWriter) polled(p *taskPartition, chunk *microbatch.Chunk) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs.add(p, chunk)
}

// settled takes final outcomes, so under exactly-once a sync follows the commit.
func (w *syncWriter) settled(outcomes []connect.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs.place(outcomes, func(p placement) {
		if p.target < 0 || p.moved || p.partition.rerouted.Load() {
			return
		}
		rule := w.rules[p.partition]
		if rule == nil {
			rule = new(syncRule)
			w.rules[p.partition] = rule
		}
		if rule.written(offsetPair{p.from, p.target}, p.written(), w.settings.MaxLag); len(rule.due) > 0 {
			w.wakeup.Notify()
		}
	})
}

// syncLatest makes each partition's latest record due.
func (w *syncWriter) syncLatest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, rule := range w.rules {
		rule.syncLatest()
	}
	w.wakeup.Notify()
}

func (w *syncWriter) run(ctx context.Context) {
	defer close(w.done)
	backoff := signal.Backoff{First: time.Second, Longest: time.Minute}
	for {
		attempt, cancel := context.WithTimeout(ctx, syncsTimeout)
		err := w.flush(attempt)
		if cancel(); ctx.Err() != nil {
			return
		}
		if w.report(err); err != nil {
			if !backoff.Wait(ctx) {
				return
			}
			continue
		}
		if backoff.Reset(); !signal.Sleep(ctx, syncsPause) || !signal.Wait(ctx, w.wakeup) {
			return
		}
	}
}

func (w *syncWriter) report(err error) {
	if err == nil && !w.failing {
		return
	}
	notice := ""
	if w.failing = err != nil; w.failing {
		where, other := "source", "set offset-syncs.topic.location=target, or "
		if w.settings.OnTarget {
			where, other = "target", "set "
		}
		notice = fmt.Sprintf("no offset syncs are written to topic %q on the %s, so Java's checkpoint connector could not translate offsets; "+
			"the copy goes on. The cause: %v. To do without that topic, %semit.offset-syncs.enabled=false", w.settings.Topic, where, err, other)
	}
	w.env.Notice(syncsSubject, notice)
}

// flush writes what is due. After a failure, each partition's newest is due again.
func (w *syncWriter) flush(ctx context.Context) error {
	if !w.created {
		if err := w.createTopic(ctx); err != nil {
			return err
		}
		w.created = true
	}
	records, taken := w.take()
	if len(records) == 0 {
		return nil
	}
	err := w.write(ctx, records)
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, rule := range taken {
			if len(rule.due) == 0 {
				rule.sync(rule.synced)
			}
		}
	}
	return err
}

func (w *syncWriter) take() (records []connect.Record, taken []*syncRule) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for p, rule := range w.rules {
		if len(rule.due) == 0 {
			continue
		}
		entry := mm2.OffsetSync{Topic: p.name.Topic, Partition: p.name.Partition}
		key := connect.Bytes(entry.Key())
		for _, pair := range rule.due {
			entry.Upstream, entry.Downstream = pair.upstream, pair.downstream
			records = append(records, connect.Record{Topic: w.settings.Topic, HasPartition: true, Key: key, Value: connect.Bytes(entry.Value())})
		}
		rule.due, taken = rule.due[:0], append(taken, rule)
	}
	return records, taken
}

func (w *syncWriter) createTopic(ctx context.Context) error {
	topic := connect.Topic{
		Name: w.settings.Topic, Partitions: 1, Replication: int16(w.settings.Replication),
		Config: map[string]string{"cleanup.policy": "compact"}, Bookkeeping: true,
	}
	var err error
	if w.settings.OnTarget {
		err = w.env.Topics.Create(ctx, topic)
	} else {
		err = w.createOnSource(ctx, topic)
	}
	if errors.Is(err, kafka.ErrTooFewBrokers) {
		return fmt.Errorf("offset-syncs.topic.replication.factor is %d: %w", topic.Replication, err)
	}
	return err
}

func (w *syncWriter) createOnSource(ctx context.Context, topic connect.Topic) (err error) {
	if w.settings.Unusable != nil {
		return w.settings.Unusable
	}
	if w.source == nil {
		if w.source, w.release, err = origin.Connect(&w.settings.Producer.Connection); err != nil {
			return err
		}
	}
	client, release, err := origin.Connect(cmp.Or(w.admin, &w.settings.Producer.Connection))
	if err != nil {
		return err
	}
	defer release()
	_, err = admin.CreateTopic(ctx, client, admin.TopicSpec{Name: topic.Name, Partitions: 1, Replication: topic.Replication, Config: topic.Config})
	return err
}

func (w *syncWriter) write(ctx context.Context, records []connect.Record) (err error) {
	if w.settings.OnTarget {
		return kafka.NeedsRight(w.env.Bookkeeper.Write(ctx, records), "Write", "topic", w.settings.Topic)
	}
	if w.writer == nil {
		w.writer = producer.NewWriter(w.source, &w.settings.Producer, producer.Options{Occasional: true})
	}
	msgs := make([]producer.Message, len(records))
	for i, r := range records {
		msgs[i] = producer.Message{Topic: r.Topic, Key: r.Key.Raw, Value: r.Value.Raw}
	}
	if err = w.writer.Send(ctx, msgs...); err != nil {
		w.writer.Close() // it takes nothing after a failure
		w.writer, w.created = nil, false
	}
	return kafka.NeedsRight(err, "Write", "topic", w.settings.Topic)
}

// close writes each partition's last record, so that Java can go on from there.
func (w *syncWriter) close(ctx context.Context) {
	w.cancel()
	<-w.done
	if w.syncLatest(); !w.failing && len(w.rules) > 0 {
		ctx, cancel := context.WithTimeout(ctx, lastSyncsTimeout)
		defer cancel()
		if err := w.flush(ctx); err != nil {
			w.env.Log.Warn("The last offset syncs were not written", "topic", w.settings.Topic, "cause", err)
		}
	}
	if w.writer != nil {
		w.writer.Close()
	}
	if w.source != nil {
		w.release()
	}
}
