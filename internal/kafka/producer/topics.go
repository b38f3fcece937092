package producer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// topicWriter is a Writer's state for one topic.
type topicWriter struct {
	name, id   string
	partitions []*partitionWriter // never shrinks
	count      int                // how many of them exist
	absent     map[int32]error    // partitions that messages named in vain
	batchLimit int                // batch.size, or less once the topic has refused that
	failed     error
	lastUsed   time.Time

	refusedSize   int  // the smallest encoded batch that was too large; 0 if none
	refusesCodecs bool // so messages do not keep their source's

	// unplaced holds messages until metadata tells their partition. Later ones
	// queue behind them, to keep the order.
	unplaced      []entry
	unplacedSince time.Time
	absentSince   time.Time // since when the first of them has named an absent partition

	sticky     *partitionWriter
	stickyUsed int

	refreshed time.Time
	stale     bool // its metadata must be fetched again
	parked    []*partitionWriter
	retry     retryState

	missing  bool // the last metadata said that it does not exist
	creation topicCreation
}

// topicCreation follows the calls of [Options.CreateTopic] while a topic is missing.
type topicCreation struct {
	running, succeeded bool
	err                error
}

// topic returns the state of a topic that is about to get messages.
func (w *Writer) topic(name string, now time.Time) *topicWriter {
	t := w.topics[name]
	if t == nil {
		w.forgetUnusedTopics(now)
		t = &topicWriter{name: name, batchLimit: w.settings.batchSize}
		w.topics[name] = t
	}
	t.lastUsed = now
	if t.count > 0 && now.Sub(t.refreshed) > max(w.settings.Connection.MetadataMaxAge, w.settings.Connection.Backoff) {
		w.refreshSoon(t)
	}
	if t.stickyUsed >= stickyBytes {
		t.moveSticky() // between calls, so that a large call makes a large batch
	}
	return t
}

// refreshMetadata renews the metadata of those topics that are stale, and
// returns the errors by topic.
func (w *Writer) refreshMetadata(topics []*topicWriter) map[*topicWriter]error {
	stale, names := w.takeStale(topics)
	if len(stale) == 0 {
		return nil
	}
	reply, err := w.client.Metadata(w.life, names)

	w.mu.Lock()
	defer w.unlock()
	faults := map[*topicWriter]error{}
	for _, t := range stale {
		if faults[t] = err; err != nil {
			continue
		}
		described, err := cluster.TopicIn(reply, t.name)
		switch {
		case err == nil:
			w.applyMetadata(t, described, time.Now())
		case errors.Is(err, kafka.ErrUnknownTopic):
			t.missing, faults[t] = true, cmp.Or(t.creation.err, kafka.ExplainWriteError(err))
		default:
			faults[t] = kafka.ExplainWriteError(err)
		}
	}
	return faults
}

func (w *Writer) takeStale(topics []*topicWriter) (stale []*topicWriter, names []string) {
	w.mu.Lock()
	defer w.unlock()
	for _, t := range topics {
		if t.stale {
			t.stale = false
			stale, names = append(stale, t), append(names, t.name)
		}
	}
	return stale, names
}

func (w *Writer) applyMetadata(t *topicWriter, described cluster.Topic, now time.Time) {
	// Brokers before 2.8 have no topic ids, so there only its absence tells.
	recreated := described.ID != t.id || described.ID == "" && t.missing
	t.id, t.refreshed, t.missing = described.ID, now, false
	t.creation.succeeded, t.creation.err = false, nil
	if recreated {
		t.batchLimit, t.refusedSize, t.refusesCodecs = w.settings.batchSize, 0, false
		for _, p := range t.partitions {
			p.leaderEpoch, p.send.known = -1, false
		}
	}
	if recreated || len(described.Partitions) > t.count { // otherwise, fewer means that the answer is old
		t.count, t.sticky = len(described.Partitions), nil
	}
	for i, d := range described.Partitions {
		if i == len(t.partitions) {
			t.partitions = append(t.partitions, &partitionWriter{topic: t, id: d.ID, leaderEpoch: -1})
		}
		t.partitions[i].applyLeader(d, now)
	}
	for _, p := range t.partitions[t.count:] {
		if p.queue.len() > 0 {
			w.fail(p, 0, connect.Retriable(fmt.Errorf("topic %q was made anew with only %d partitions", t.name, t.count)))
		}
	}
	w.placeUnplaced(t, now)
}

// applyLeader ignores a leader of an older epoch, which comes from a broker that
// has lost touch with the controller. Without a topic id, an older epoch may also
// mean that the topic was made anew, so it counts once writes have failed.
func (p *partitionWriter) applyLeader(d cluster.Partition, now time.Time) {
	older := d.LeaderEpoch >= 0 && d.LeaderEpoch < p.leaderEpoch
	if older && (p.topic.id != "" || p.retry.cause == nil) {
		return
	}
	p.leader, p.leaderEpoch = d.Leader, d.LeaderEpoch
	if s := p.sender; s != nil && p.leader >= 0 && p.leader != s.broker && s.slow(now) {
		s.interrupt() // do not wait out a stalled broker that has been replaced
	}
}

// createTopic has the Writer's owner create a missing topic, if messages wait
// for it. Other topics go on meanwhile.
func (w *Writer) createTopic(t *topicWriter) {
	if w.options.CreateTopic == nil || t.creation.running || !t.hasMessages() {
		return
	}
	t.creation.running = true
	w.running.Go(func() {
		err := w.options.CreateTopic(w.life, t.name)
		w.mu.Lock()
		defer w.unlock()
		switch t.creation.running = false; {
		case !t.missing:
		case err == nil:
			// Only the first success ends the backoff, or a broker with old
			// metadata would be asked in a tight loop.
			if !t.creation.succeeded {
				t.retry.due = time.Time{}
			}
			t.creation.succeeded, t.creation.err = true, nil
			w.refreshSoon(t)
		case connect.IsRetriable(err):
			t.creation.err, t.retry.cause = err, err
		default:
			w.failTopic(t, err)
		}
	})
}

func (t *topicWriter) hasMessages() bool {
	return len(t.unplaced) > 0 || slices.ContainsFunc(t.partitions, func(p *partitionWriter) bool { return p.queue.len() > 0 })
}

// How many unused topics a Writer may keep. Forgetting them costs a plain Writer
// a new producer id, and a transactional one its life.
const (
	keptTopics              = 100
	keptTransactionalTopics = 4096
)

var errTooManyTopics = connect.Retriable(errors.New("the transactional producer restarts, to forget topics that it no longer writes to"))

// forgetUnusedTopics bounds the state of a plain Writer whose topics keep changing.
func (w *Writer) forgetUnusedTopics(now time.Time) {
	if !w.transactional() && w.countUnusedTopics(keptTopics, now) > 0 {
		maps.DeleteFunc(w.topics, func(_ string, t *topicWriter) bool { return w.isUnused(t, now) })
		// A topic that comes back starts at sequence 0. Under the same producer
		// id, the broker could take its first batch for a duplicate and drop it.
		w.producer = nil
	}
}

// stopIfTooManyTopics bounds a transactional Writer, which cannot change its
// producer id. It is called between transactions.
func (w *Writer) stopIfTooManyTopics(now time.Time) {
	if w.countUnusedTopics(keptTransactionalTopics, now) >= keptTransactionalTopics {
		w.stop(errTooManyTopics)
	}
}

// countUnusedTopics looks only if the Writer has at least that many topics, and
// only once in metadata.max.idle.ms. Otherwise it returns 0.
func (w *Writer) countUnusedTopics(atLeast int, now time.Time) (unused int) {
	if len(w.topics) < atLeast || now.Sub(w.topicsCounted) < w.settings.topicMaxIdle {
		return 0
	}
	w.topicsCounted = now
	for _, t := range w.topics {
		if w.isUnused(t, now) {
			unused++
		}
	}
	return unused
}

// isUnused is false for a topic that has failed, which must go on refusing messages.
func (w *Writer) isUnused(t *topicWriter, now time.Time) bool {
	_, preparing := w.preparer.topics[t]
	return now.Sub(t.lastUsed) >= w.settings.topicMaxIdle && !preparing && !t.creation.running && t.failed == nil && len(t.absent) == 0 &&
		!slices.ContainsFunc(t.partitions, func(p *partitionWriter) bool { return p.phase != idle || p.failed != nil })
}
