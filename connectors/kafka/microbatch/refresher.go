package microbatch

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// restAfterRetries is the pause after a refresh has run out of retries.
	restAfterRetries = time.Second
	// endsInterval is the longest time between two listings of the logs' ends,
	// which keeps the lag true while no batch is taken.
	endsInterval = 2 * time.Second
	// idleEndsInterval replaces it while a continuous reader has nothing to read,
	// since its fetches then report new records.
	idleEndsInterval = 10 * time.Second
)

// scope says how much a refresh must ask.
type scope int

const (
	endsOnly    scope = iota // metadata too, once RefreshInterval has passed
	beforeBatch              // metadata too, unless nothing has changed
	everything
)

// metadataRefresher makes all of a reader's metadata and offset calls, on one
// goroutine: it finds partitions, their leaders and their ends. It alone adds
// and removes partitions, so it may go through them without the lock.
type metadataRefresher struct {
	reader *Reader
	client *kafka.Client
	wakeup signal.Wakeup
	probes *prober

	// The reader's lock guards these two.
	requested scope     // of the next refresh
	finished  time.Time // when the last finished refresh began

	topics     map[string]kafka.Topic
	topicsRead time.Time
	idle       bool                             // the last refresh found nothing new
	started    bool                             // the first partitions have their start
	starts     map[TopicPartition]int64         // Start.Offsets, but for deleted partitions
	known      map[kafka.TopicPartition]bool    // being read
	absent     map[kafka.TopicPartition]bool    // asked for, but not there and with no offset
	missing    map[kafka.TopicPartition]absence // known, but no longer there
}

func newMetadataRefresher(r *Reader) *metadataRefresher {
	return &metadataRefresher{
		reader: r, client: r.client, wakeup: signal.NewWakeup(), probes: newProber(r.client), starts: maps.Clone(r.config.Start.Offsets),
		known: map[kafka.TopicPartition]bool{}, absent: map[kafka.TopicPartition]bool{}, missing: map[kafka.TopicPartition]absence{},
	}
}

// request asks for a refresh. The caller holds the lock.
func (m *metadataRefresher) request(s scope) {
	m.requested = max(m.requested, s)
	m.wakeup.Notify()
}

// first refreshes for Open, which needs to know only where to start.
func (m *metadataRefresher) first(ctx context.Context) error {
	r := m.reader
	defer m.probes.close()
	err := m.refresh(ctx, everything)
	for failures := 1; !m.started && connect.IsRetriable(err) && failures <= r.config.Retries && signal.Sleep(ctx, backoff(failures)); failures++ {
		err = m.refresh(ctx, everything)
	}
	if !m.started || !connect.IsRetriable(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m.request(everything)
	return nil
}

func (m *metadataRefresher) run(ctx context.Context) {
	defer m.probes.close()
	retries := m.reader.config.Retries
	for failures := 0; ctx.Err() == nil; {
		least := everything
		if failures == 0 {
			least = endsOnly
			select {
			case <-m.wakeup:
			case <-time.After(min(time.Until(m.topicsDue()), time.Until(m.endsDue()))):
			case <-ctx.Done():
				return
			}
		}
		if m.attempt(ctx, least, failures >= retries) {
			failures = 0
		} else if failures++; failures <= retries {
			signal.Sleep(ctx, backoff(failures))
		} else {
			signal.Sleep(ctx, restAfterRetries)
		}
	}
}

func (m *metadataRefresher) topicsDue() time.Time {
	r := m.reader
	return signal.NextBeat(m.topicsRead, r.settings.RefreshInterval(r.config.RefreshInterval))
}

// endsDue is at least half an interval away, so that a reader that refreshes for
// a batch each second makes no extra request.
func (m *metadataRefresher) endsDue() time.Time {
	r := m.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	interval := endsInterval
	if r.continuous() && m.idle && !r.lags() {
		interval = idleEndsInterval
	}
	return signal.NextBeat(time.Now().Add(interval/2), interval)
}

// attempt refreshes once and reports whether that worked. Even a failure lets a
// batch be planned, on the ends that are known.
func (m *metadataRefresher) attempt(ctx context.Context, least scope, lastRetry bool) bool {
	r := m.reader
	r.mu.Lock()
	began, s := time.Now(), max(least, m.requested)
	m.requested = endsOnly
	stopWatch := r.watchFor(surveying, 0, func() string { return "the source cluster" })
	r.mu.Unlock()

	err := m.refresh(ctx, s)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch slow := stopWatch(); {
	case r.err != nil:
	case err == nil:
		r.troubles.set(surveying, nil)
	case !connect.IsRetriable(err):
		r.fail(err)
	case lastRetry || slow:
		r.troubles.set(surveying, fmt.Errorf("finding the source's offsets: %w", err))
	}
	m.finished = began
	if r.err == nil {
		r.notices.update(r.partitions, time.Now())
	}
	r.dropUnusedRoutes()
	r.dispatch()
	r.signal()
	return err == nil
}

func (m *metadataRefresher) refresh(ctx context.Context, s scope) error {
	defer m.probes.closeUnused()
	if m.idle && s != everything {
		idle, err := m.stillIdle(ctx)
		if idle || err != nil {
			return err
		}
		s = everything
	}
	m.idle = false
	steps := []func(context.Context) error{m.findEnds, m.verifyFingerprints, m.checkSuspects}
	if s != endsOnly || !time.Now().Before(m.topicsDue()) {
		if err := m.readTopics(ctx); err != nil {
			return err
		}
		steps = append([]func(context.Context) error{m.addPartitions, m.followLeaders}, steps...)
	}
	var retriable error
	for _, step := range steps {
		// One partition's fault must not hold the others up.
		if err := step(ctx); err != nil && (!connect.IsRetriable(err) || !m.started) {
			return err
		} else if retriable == nil {
			retriable = err
		}
	}
	return retriable
}

// stillIdle reports whether nothing has changed, by requests that idle readers share.
// Failing to list the ends is no error, since their leaders may have moved.
func (m *metadataRefresher) stillIdle(ctx context.Context) (bool, error) {
	r := m.reader
	if !time.Now().Before(m.topicsDue()) {
		topics, err := m.client.RecheckTopics(ctx, r.config.Subscription.topics)
		if err != nil || !reflect.DeepEqual(r.config.Subscription.selectTopics(topics), m.topics) {
			return false, err
		}
		m.topicsRead = time.Now()
	}
	watermarks := make(map[kafka.TopicPartition]int64, len(r.partitions))
	var stable map[kafka.TopicPartition]int64 // of those with an open transaction
	r.mu.Lock()
	for _, p := range r.partitions {
		if watermarks[p.name] = p.highWatermark(); p.end < p.highWatermark() {
			if stable == nil {
				stable = map[kafka.TopicPartition]int64{}
			}
			stable[p.name] = p.end
		}
	}
	r.mu.Unlock()
	return m.client.StillEndAt(ctx, m.topics, watermarks, false) && (stable == nil || m.client.StillEndAt(ctx, m.topics, stable, true)), nil
}

func (m *metadataRefresher) readTopics(ctx context.Context) (err error) {
	subscription := m.reader.config.Subscription
	var topics []kafka.Topic
	if subscription.match != nil {
		topics, err = m.client.Topics(ctx)
	} else {
		topics, err = m.client.TopicsNamed(ctx, subscription.topics)
	}
	if err == nil {
		m.topics, m.topicsRead = subscription.selectTopics(topics), time.Now()
	}
	return err
}

func (m *metadataRefresher) exists(tp kafka.TopicPartition) bool {
	return tp.Partition >= 0 && int(tp.Partition) < len(m.topics[tp.Topic].Partitions)
}
