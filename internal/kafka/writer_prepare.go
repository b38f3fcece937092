package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

// preparer gets what parked partitions and held messages lack: metadata, a
// producer id, a place in the transaction, or just the end of a backoff.
type preparer struct {
	running bool
	wake    chan struct{}
	topics  map[*outTopic]struct{} // those that need it
}

func (w *Writer) park(p *outPartition) {
	p.state = parked
	p.topic.parked = append(p.topic.parked, p)
	if p.due.After(p.topic.due) {
		p.topic.due = p.due
	}
	p.topic.stale = p.topic.stale || p.leader < 0
	w.prepareSoon(p.topic)
}

func (w *Writer) refreshSoon(t *outTopic) {
	t.stale = true
	w.prepareSoon(t)
}

func (w *Writer) prepareSoon(t *outTopic) {
	if w.stopped != nil {
		return
	}
	w.preparer.topics[t] = struct{}{}
	signal.Ring(w.preparer.wake)
	if !w.preparer.running {
		w.preparer.running = true
		w.running.Go(w.runPreparer)
	}
}

func (w *Writer) runPreparer() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	w.mu.Lock()
	defer w.unlock()
	for len(w.preparer.topics) > 0 && w.stopped == nil {
		var due []*outTopic
		now, wait := time.Now(), time.Hour
		for t := range w.preparer.topics {
			if t.due.After(now) {
				wait = min(wait, t.due.Sub(now))
			} else {
				due = append(due, t)
			}
		}
		if len(due) == 0 {
			w.sleep(w.preparer.wake, timer, wait)
			continue
		}
		w.prepare(due)
	}
	w.preparer.running = false
}

// prepare does one round for topics. It releases mu for each network call.
func (w *Writer) prepare(topics []*outTopic) {
	faults := w.refresh(topics)
	var partitions []*outPartition
	for _, t := range topics {
		if faults[t] == nil {
			partitions = append(partitions, t.parked...)
		}
	}
	partitions = slices.DeleteFunc(partitions, func(p *outPartition) bool { return p.len() == 0 })
	err := w.enrol(partitions)
	now := time.Now()
	for _, t := range topics {
		fault := faults[t]
		if len(t.parked) > 0 {
			fault = graver(fault, err)
		}
		w.finishRound(t, fault, now)
	}
}

// refresh renews the metadata of those topics that are stale.
func (w *Writer) refresh(topics []*outTopic) map[*outTopic]error {
	var stale []*outTopic
	var names []string
	for _, t := range topics {
		if t.stale {
			t.stale = false
			stale, names = append(stale, t), append(names, t.name)
			if t.failures%3 == 2 || slices.ContainsFunc(t.parked, func(p *outPartition) bool { return p.failures%3 == 2 }) {
				w.client.prefer("")
			}
		}
	}
	if len(stale) == 0 {
		return nil
	}
	w.unlock()
	reply, err := w.client.metadata(w.life, names, w.options.CreateTopic == nil)
	refused := map[string]error{}
	if err == nil && w.options.CreateTopic != nil {
		created := false
		for _, name := range names {
			if _, err := topicIn(reply, name); errors.Is(err, ErrUnknownTopic) {
				refused[name], created = w.options.CreateTopic(w.life, name), true
			}
		}
		if created {
			reply, err = w.client.metadata(w.life, names, false)
		}
	}
	w.mu.Lock()

	faults := map[*outTopic]error{}
	for _, t := range stale {
		if faults[t] = graver(refused[t.name], err); faults[t] != nil {
			continue
		}
		described, err := topicIn(reply, t.name)
		if faults[t] = explainTopicFault(err); err == nil {
			w.learn(t, described, time.Now())
		}
	}
	return faults
}

// learn applies fresh metadata.
func (w *Writer) learn(t *outTopic, described Topic, now time.Time) {
	remade := described.ID != t.id
	t.id, t.refreshed = described.ID, now
	if remade || len(described.Partitions) > t.count { // otherwise, fewer means that the answer is old
		t.count, t.sticky = len(described.Partitions), nil
	}
	for i, d := range described.Partitions {
		if i == len(t.partitions) {
			t.partitions = append(t.partitions, &outPartition{topic: t, id: d.ID, leaderEpoch: -1})
		}
		p := t.partitions[i]
		if d.LeaderEpoch < p.leaderEpoch && !remade && t.id != "" && p.cause == nil {
			continue
		}
		p.leader, p.leaderEpoch = d.Leader, d.LeaderEpoch
		if l := p.lane; l != nil && p.leader >= 0 && p.leader != l.broker && l.slow(now) {
			l.interrupt() // do not wait out a stalled broker that has been replaced
		}
	}
	for _, p := range t.partitions[t.count:] {
		if p.len() > 0 {
			w.fail(p, 0, connect.Retriable(fmt.Errorf("topic %q was made anew with only %d partitions", t.name, t.count)))
		}
	}
	w.placeWaiting(t, now)
}

// enrol gets partitions a producer id, or a place in the transaction.
func (w *Writer) enrol(partitions []*outPartition) error {
	if w.transactional() {
		return w.addToTransaction(partitions)
	}
	if w.producer != nil || !slices.ContainsFunc(partitions, func(p *outPartition) bool { return p.producer == nil }) {
		return nil
	}
	w.unlock()
	var fresh producer
	err := briefly(w.life, func() (err error) {
		fresh, err = askAny(w.life, w.client, func(cn *conn) (producer, error) { return initProducer(cn, nil, time.Minute) })
		return err
	})
	w.mu.Lock()
	if err != nil {
		return fmt.Errorf("get a producer id: %w", err)
	}
	w.producer = &fresh
	return nil
}

// finishRound releases t's parked partitions, or has them wait for another round.
func (w *Writer) finishRound(t *outTopic, fault error, now time.Time) {
	if fault != nil && !connect.IsRetriable(fault) {
		w.failTopic(t, fault)
	}
	waiting := t.parked
	t.parked = nil
	for _, p := range waiting {
		switch {
		case p.len() == 0:
			p.state = resting
		case fault != nil || p.due.After(now):
			w.park(p)
		case p.leader < 0:
			w.retryLater(p, fromCode(sarama.ErrLeaderNotAvailable, nil), now)
		default:
			p.state = resting
			w.schedule(p)
		}
	}
	switch {
	case fault != nil:
		t.stale = t.stale || !stillCommitting(fault)
		t.note(fault, &w.settings.Settings, now)
	case len(t.waiting) == 0:
		t.cause, t.failures = nil, 0
	}
	if len(t.parked) == 0 && len(t.waiting) == 0 && (fault != nil || !t.stale) {
		delete(w.preparer.topics, t)
	}
}
