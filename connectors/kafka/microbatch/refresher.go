package microbatch

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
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

// refreshScope says how much a refresh must ask.
type refreshScope int

const (
	refreshEnds     refreshScope = iota // metadata too, once RefreshInterval has passed
	refreshForBatch                     // metadata too, unless nothing has changed
	refreshAll
)

type refreshSettings struct {
	subscription  Subscription
	start         Start
	interval      time.Duration // between looks for new partitions and leaders
	retries       int
	readCommitted bool
	skipLostData  bool
	log           *slog.Logger
}

// metadataRefresher makes all of a reader's metadata and offset calls, on one
// goroutine: it finds partitions, their leaders and their ends. It alone adds
// and removes partitions, so it may go through them without the lock.
type metadataRefresher struct {
	settings refreshSettings
	state    *state
	client   *cluster.Client
	commits  *committer
	probes   *prober

	topics     map[string]cluster.Topic
	topicsRead time.Time
	idle       bool                             // the last refresh found nothing new
	started    bool                             // the first partitions have their start
	starts     map[TopicPartition]int64         // Start.Offsets, but for deleted partitions
	known      map[kafka.TopicPartition]bool    // being read
	absent     map[kafka.TopicPartition]bool    // asked for, but not there and with no offset
	missing    map[kafka.TopicPartition]absence // known, but no longer there
}

func newMetadataRefresher(s *state, client *cluster.Client, commits *committer, settings refreshSettings) *metadataRefresher {
	return &metadataRefresher{
		settings: settings, state: s, client: client, commits: commits, probes: newProber(client), starts: maps.Clone(settings.start.Offsets),
		known: map[kafka.TopicPartition]bool{}, absent: map[kafka.TopicPartition]bool{}, missing: map[kafka.TopicPartition]absence{},
	}
}

// first refreshes for Open, which needs to know only where to start.
func (m *metadataRefresher) first(ctx context.Context) error {
	defer m.probes.close()
	err := m.refresh(ctx, refreshAll)
	for failures := 1; !m.started && connect.IsRetriable(err) && failures <= m.settings.retries && signal.Sleep(ctx, retryDelay(failures)); failures++ {
		err = m.refresh(ctx, refreshAll)
	}
	if !m.started || !connect.IsRetriable(err) {
		return err
	}
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	m.state.requestRefresh(refreshAll)
	return nil
}

// run refreshes when asked to and when that is due. After each attempt it calls
// after, with the lock held.
func (m *metadataRefresher) run(ctx context.Context, after func()) {
	defer m.probes.close()
	retries, due := m.settings.retries, time.NewTimer(0)
	defer due.Stop()
	for failures := 0; ctx.Err() == nil; {
		least := refreshAll
		if failures == 0 {
			least = refreshEnds
			due.Reset(min(time.Until(m.topicsDue()), time.Until(m.endsDue())))
			select {
			case <-m.state.wakeRefresher:
			case <-due.C:
			case <-ctx.Done():
				return
			}
		}
		if m.attempt(ctx, least, failures >= retries, after) {
			failures = 0
		} else if failures++; failures <= retries {
			signal.Sleep(ctx, retryDelay(failures))
		} else {
			signal.Sleep(ctx, restAfterRetries)
		}
	}
}

func (m *metadataRefresher) topicsDue() time.Time {
	return signal.NextBeat(m.topicsRead, m.settings.interval)
}

// endsDue is at least half an interval away, so that a reader that refreshes for
// a batch each second makes no extra request.
func (m *metadataRefresher) endsDue() time.Time {
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	interval := endsInterval
	if m.state.continuous && m.idle && !m.state.hasLag() {
		interval = idleEndsInterval
	}
	return signal.NextBeat(time.Now().Add(interval/2), interval)
}

// attempt refreshes once and reports whether that worked. Even a failure lets a
// batch be planned, on the ends that are known.
func (m *metadataRefresher) attempt(ctx context.Context, least refreshScope, lastRetry bool, after func()) bool {
	m.state.mu.Lock()
	began, s := time.Now(), max(least, m.state.nextRefresh)
	m.state.nextRefresh = refreshEnds
	m.state.mu.Unlock()

	stopWatch := m.state.faults.Watch(faultSource{refresh: true}, reportSilenceAfter, func() error { return errNoAnswer("the source cluster") })
	err := m.refresh(ctx, s)
	wasSilent := stopWatch()

	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	switch {
	case m.state.err != nil:
	case err == nil:
		m.state.faults.Set(faultSource{refresh: true}, nil)
	case !connect.IsRetriable(err):
		m.state.fail(err)
	case lastRetry || wasSilent:
		m.state.faults.Set(faultSource{refresh: true}, fmt.Errorf("finding the source's offsets: %w", err))
	}
	m.state.refreshed = began
	if m.state.err == nil {
		after()
	}
	m.state.wakeCaller.Notify()
	return err == nil
}

func (m *metadataRefresher) refresh(ctx context.Context, s refreshScope) error {
	defer m.probes.closeUnused()
	if m.idle && s != refreshAll {
		idle, err := m.stillIdle(ctx)
		if idle || err != nil {
			return err
		}
		s = refreshAll
	}
	m.idle = false
	steps := []func(context.Context) error{m.findEnds, m.verifyFingerprints, m.checkSuspects}
	if s != refreshEnds || !time.Now().Before(m.topicsDue()) {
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
	if !time.Now().Before(m.topicsDue()) {
		topics, err := m.client.RecheckTopics(ctx, m.settings.subscription.topics)
		if err != nil || !reflect.DeepEqual(m.settings.subscription.selectTopics(topics), m.topics) {
			return false, err
		}
		m.topicsRead = time.Now()
	}
	watermarks := make(map[kafka.TopicPartition]int64, len(m.state.partitions))
	var stable map[kafka.TopicPartition]int64 // of those with an open transaction
	m.state.mu.Lock()
	for _, p := range m.state.partitions {
		if watermarks[p.name] = p.highWatermark(); p.end < p.highWatermark() {
			if stable == nil {
				stable = map[kafka.TopicPartition]int64{}
			}
			stable[p.name] = p.end
		}
	}
	m.state.mu.Unlock()
	return m.client.StillEndAt(ctx, m.topics, watermarks, false) && (stable == nil || m.client.StillEndAt(ctx, m.topics, stable, true)), nil
}

func (m *metadataRefresher) readTopics(ctx context.Context) (err error) {
	subscription := m.settings.subscription
	var topics []cluster.Topic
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
