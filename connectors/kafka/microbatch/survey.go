package microbatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

// surveyRest is the pause after a survey has run out of retries.
const surveyRest = time.Second

// surveyor makes all of a reader's metadata and offset calls, on one
// goroutine: it finds partitions, their leaders and their ends. It alone adds
// and removes partitions, so it may go through them without the lock.
type surveyor struct {
	*Reader
	asked chan struct{}

	// The reader's lock guards these two.
	thorough bool      // the next survey must read the metadata
	finished time.Time // when the last finished survey began

	topics    map[string]kafka.Topic
	refreshed time.Time
	idle      bool                              // the last survey found nothing new
	adopted   bool                              // the first partitions have their start
	starts    map[TopicPartition]int64          // Start.Offsets, but for deleted partitions
	known     map[kafka.TopicPartition]bool     // being read
	absent    map[kafka.TopicPartition]bool     // asked for, but not there and owed nothing
	missing   map[kafka.TopicPartition]sighting // known, but no longer there
}

func (s *surveyor) init(r *Reader) {
	s.Reader, s.asked = r, make(chan struct{}, 1)
	s.known, s.absent = map[kafka.TopicPartition]bool{}, map[kafka.TopicPartition]bool{}
	s.missing, s.starts = map[kafka.TopicPartition]sighting{}, maps.Clone(r.config.Start.Offsets)
}

// ask requests a survey. The caller holds the lock.
func (s *surveyor) ask(thorough bool) {
	s.thorough = s.thorough || thorough
	signal.Ring(s.asked)
}

// first surveys for Open, which needs to know only where to start.
func (s *surveyor) first(ctx context.Context) error {
	err := s.survey(ctx, true)
	for failures := 1; !s.adopted && connect.IsRetriable(err) && failures <= s.config.Retries && signal.Sleep(ctx, backoff(failures)); failures++ {
		err = s.survey(ctx, true)
	}
	if !s.adopted || !connect.IsRetriable(err) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ask(true)
	return nil
}

func (s *surveyor) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		if failures == 0 {
			select {
			case <-s.asked:
			case <-time.After(time.Until(s.refreshDue())):
			case <-ctx.Done():
				return
			}
		}
		if s.attempt(ctx, failures > 0, failures >= s.config.Retries) {
			failures = 0
		} else if failures++; failures <= s.config.Retries {
			signal.Sleep(ctx, backoff(failures))
		} else {
			signal.Sleep(ctx, surveyRest)
		}
	}
}

func (s *surveyor) refreshDue() time.Time {
	return signal.NextBeat(s.refreshed, s.settings.RefreshInterval(s.config.RefreshInterval))
}

// attempt surveys once and reports whether that worked. Even a failure lets a
// batch be planned, on the ends that are known.
func (s *surveyor) attempt(ctx context.Context, thorough, lastRetry bool) bool {
	s.mu.Lock()
	began := time.Now()
	thorough, s.thorough = thorough || s.thorough, false
	stopWatch := s.watchFor(surveying, 0, func() string { return "the source cluster" })
	s.mu.Unlock()

	err := s.survey(ctx, thorough)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch slow := stopWatch(); {
	case s.err != nil:
	case err == nil:
		s.troubles.set(surveying, nil)
	case !connect.IsRetriable(err):
		s.fail(err)
	case lastRetry || slow:
		s.troubles.set(surveying, fmt.Errorf("finding the source's offsets: %w", err))
	}
	s.finished = began
	s.dispatch()
	s.signal()
	return err == nil
}

func (s *surveyor) survey(ctx context.Context, thorough bool) error {
	if s.idle && !thorough {
		if idle, err := s.stillIdle(ctx); idle || err != nil {
			return err
		}
	}
	s.idle = false
	if err := s.readMetadata(ctx); err != nil {
		return err
	}
	var passing error
	for _, step := range []func(context.Context) error{s.adopt, s.followLeaders, s.findEnds, s.examineSuspects} {
		// One partition's fault must not hold the others up.
		if err := step(ctx); err != nil && (!connect.IsRetriable(err) || !s.adopted) {
			return err
		} else if passing == nil {
			passing = err
		}
	}
	return passing
}

// stillIdle reports whether nothing has changed, by requests that idle readers share.
// Failing to list the ends is no error, since their leaders may have moved.
func (s *surveyor) stillIdle(ctx context.Context) (bool, error) {
	if !time.Now().Before(s.refreshDue()) {
		topics, err := s.client.RecheckTopics(ctx, s.config.Subscription.topics)
		if err != nil || !reflect.DeepEqual(s.subscribed(topics), s.topics) {
			return false, err
		}
		s.refreshed = time.Now()
	}
	ends := make(map[kafka.TopicPartition]int64, len(s.partitions))
	s.mu.Lock()
	for _, p := range s.partitions {
		ends[p.name] = p.end
	}
	s.mu.Unlock()
	return s.client.StillEndAt(ctx, s.topics, ends, s.settings.ReadCommitted()), nil
}

func (s *surveyor) readMetadata(ctx context.Context) (err error) {
	var topics []kafka.Topic
	if s.config.Subscription.match != nil {
		topics, err = s.client.Topics(ctx)
	} else {
		topics, err = s.client.TopicsNamed(ctx, s.config.Subscription.topics)
	}
	if err == nil {
		s.topics, s.refreshed = s.subscribed(topics), time.Now()
	}
	return err
}

func (s *surveyor) subscribed(topics []kafka.Topic) map[string]kafka.Topic {
	byName := map[string]kafka.Topic{}
	for _, topic := range topics {
		if match := s.config.Subscription.match; match == nil || !origin.IsInternal(topic) && match(topic.Name) {
			byName[topic.Name] = topic
		}
	}
	return byName
}

func (s *surveyor) exists(tp kafka.TopicPartition) bool {
	return tp.Partition >= 0 && int(tp.Partition) < len(s.topics[tp.Topic].Partitions)
}

// newcomers lists the partitions to adopt. The first partition stands for a
// named topic that is not there, which may have been deleted with data unread.
func (s *surveyor) newcomers() []TopicPartition {
	wanted := slices.Clone(s.config.Subscription.assigned)
	if wanted == nil {
		names := s.config.Subscription.topics
		if names == nil {
			names = slices.Sorted(maps.Keys(s.topics))
		}
		for _, name := range names {
			for i := range max(len(s.topics[name].Partitions), 1) {
				wanted = append(wanted, TopicPartition{name, int32(i)})
			}
		}
	}
	return slices.DeleteFunc(wanted, func(tp TopicPartition) bool {
		name := kafka.TopicPartition(tp)
		return s.known[name] || s.absent[name] && !s.exists(name)
	})
}

// adopt starts reading the partitions that are new to the reader.
func (s *surveyor) adopt(ctx context.Context) (err error) {
	newcomers := s.newcomers()
	var stored map[TopicPartition]Offset
	if len(newcomers) > 0 && s.commits.store != nil {
		if stored, err = s.commits.store.Load(ctx, newcomers); errors.Is(err, kafka.ErrDenied) {
			return err
		} else if err != nil {
			return connect.Retriable(fmt.Errorf("loading offsets: %w", err))
		}
	}
	// What a store holds of a partition that was deleted says nothing of its successor.
	stored = maps.Clone(stored)
	maps.DeleteFunc(stored, func(tp TopicPartition, _ Offset) bool { return s.absent[kafka.TopicPartition(tp)] })
	starts, err := s.findStarts(ctx, newcomers, stored)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adopted = true
	for _, tp := range newcomers {
		name := kafka.TopicPartition(tp)
		offset, resumed := stored[tp]
		if !resumed && !s.exists(name) {
			s.config.Log.Warn("Waiting for a source partition that does not exist", "partition", name)
			s.absent[name] = true
			continue
		}
		if !resumed {
			offset.Next = starts[name]
		}
		p := &partition{name: name, topicID: offset.TopicID, position: offset.Next, until: offset.Next, moved: !resumed, leader: noBroker}
		_, given := s.starts[tp]
		p.suspect = given && !resumed
		s.discard(p)
		s.partitions, s.known[name] = append(s.partitions, p), true
		delete(s.absent, name)
	}
	return nil
}

// findStarts decides where the newcomers with no stored offset begin.
func (s *surveyor) findStarts(ctx context.Context, newcomers []TopicPartition, stored map[TopicPartition]Offset) (map[kafka.TopicPartition]int64, error) {
	start, policy := s.config.Start, kafka.Earliest
	switch {
	case s.adopted || len(stored) > 0:
	case !start.Time.IsZero():
		policy = max(start.Time.UnixMilli(), 0)
	case start.Latest:
		policy = kafka.Latest
	}
	at, given := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for _, tp := range newcomers {
		name := kafka.TopicPartition(tp)
		if _, resumed := stored[tp]; resumed || !s.exists(name) {
			continue
		}
		if offset, ok := s.starts[tp]; ok && offset >= 0 {
			given[name] = offset
		} else {
			at[name] = policy
		}
	}
	found, err := origin.Resolve(ctx, s.client, at, s.settings.ReadCommitted())
	maps.Copy(given, found)
	return given, err
}

// followLeaders applies the metadata to the partitions being read.
func (s *surveyor) followLeaders(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions {
		if !s.exists(p.name) {
			p.leader = noBroker
			continue
		}
		topic := s.topics[p.name.Topic]
		now := topic.Partitions[p.name.Partition]
		if p.topicID == "" {
			p.topicID = topic.ID
		}
		if now.Leader != p.leader || now.LeaderEpoch != p.leaderEpoch {
			p.leader, p.leaderEpoch, p.followerExpiry, p.retryAt = now.Leader, now.LeaderEpoch, time.Time{}, time.Time{}
			// A new leader may hold another history than the one that was read.
			s.discard(p)
			p.suspect = p.suspect || len(p.epochs) > 0 || p.end > p.position
		}
		if s.recreated(p) {
			s.doubt(p)
		}
		s.review(p)
	}
	err := s.dropDeleted()
	var waiting error
	if len(s.partitions) == 0 && len(s.absent) > 0 {
		waiting = fmt.Errorf("nothing to read: no such partition as asked of %q exists on the source", s.config.Subscription.topics)
	}
	s.troubles.set(nothingToRead, waiting)
	return err
}

func (s *surveyor) recreated(p *partition) bool {
	id := s.topics[p.name.Topic].ID
	return id != "" && id != p.topicID
}

func (s *surveyor) findEnds(ctx context.Context) error {
	var names []kafka.TopicPartition
	var positions []int64
	s.mu.Lock()
	for _, p := range s.partitions {
		if positions = append(positions, p.position); s.exists(p.name) {
			names = append(names, p.name)
		}
	}
	s.mu.Unlock()
	ends, err := s.client.EndOffsets(ctx, s.topics, names, s.settings.ReadCommitted())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = err == nil
	for i, p := range s.partitions {
		end, ok := ends[p.name]
		switch {
		case !ok:
			continue
		case end < positions[i] && !p.suspect:
			s.doubt(p)
		}
		if s.idle = s.idle && end == p.end && !p.suspect; p.suspect {
			p.shorten(end)
			s.review(p)
		}
		p.end = max(p.end, end)
	}
	return err
}
