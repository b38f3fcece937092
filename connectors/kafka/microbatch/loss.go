package microbatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// deletionDoubt is how long a partition must be missing to count as deleted,
// since one broker's metadata may lag.
const deletionDoubt = 2 * time.Second

// sighting says since when, and in how many surveys, a partition was missing.
type sighting struct {
	since time.Time
	times int
}

// lose reports lost data: as an error, or under SkipLostData, in the log.
func (s *surveyor) lose(p *partition, what string) error {
	err := fmt.Errorf("%w in %v: %s", ErrDataLoss, p.name, what)
	if !s.config.SkipLostData {
		return err
	}
	s.config.Log.Warn("Going on after data loss", "cause", err)
	return nil
}

// dropDeleted deals with partitions that the metadata lacks. The caller holds the lock.
func (s *surveyor) dropDeleted() (unconfirmed error) {
	for _, p := range slices.Clone(s.partitions) {
		if s.exists(p.name) {
			delete(s.missing, p.name)
			continue
		}
		seen := s.missing[p.name]
		seen = sighting{cmp.Or(seen.since, time.Now()), seen.times + 1}
		if s.missing[p.name] = seen; seen.times <= s.config.Retries || time.Since(seen.since) < deletionDoubt {
			unconfirmed = connect.Retriable(fmt.Errorf("%v: %w", p.name, kafka.ErrUnknownTopic))
			continue
		}
		if err := s.lose(p, fmt.Sprintf("the partition was deleted, with any records from offset %d on", p.position)); err != nil {
			return err
		}
		p.until, p.moved = p.position, false
		s.doubt(p)
		s.review(p)
		s.troubles.set(p, nil)
		s.partitions = slices.DeleteFunc(s.partitions, func(other *partition) bool { return other == p })
		delete(s.known, p.name)
		delete(s.missing, p.name)
		delete(s.starts, TopicPartition(p.name)) // it says nothing of a successor
		if s.config.Subscription.match == nil {
			s.absent[p.name] = true
		}
	}
	return unconfirmed
}

// inquiry compares what was read of a partition with its leader's log.
type inquiry struct {
	partition   *partition
	position    int64
	epochs      []kafka.EpochStart
	first, last int64 // the log's start and high watermark
	fetcher     *kafka.Fetcher
}

// examineSuspects clears or repairs each partition that is in doubt.
func (s *surveyor) examineSuspects(ctx context.Context) error {
	var inquiries []*inquiry
	var names []kafka.TopicPartition
	earliest := map[kafka.TopicPartition]int64{}
	s.mu.Lock()
	for _, p := range s.partitions {
		if p.suspect && p.leader != noBroker {
			inquiries = append(inquiries, &inquiry{partition: p, position: p.position, epochs: slices.Clone(p.epochs)})
			names, earliest[p.name] = append(names, p.name), kafka.Earliest
		}
	}
	s.mu.Unlock()
	lasts, failure := s.client.EndOffsets(ctx, s.topics, names, false)
	inquiries = slices.DeleteFunc(inquiries, func(q *inquiry) bool {
		_, answered := lasts[q.partition.name]
		if !answered {
			delete(earliest, q.partition.name)
		}
		return !answered
	})
	firsts, err := s.client.ListOffsets(ctx, earliest, false)
	if err != nil {
		return err
	}
	fetchers := map[int32]*kafka.Fetcher{}
	for _, q := range inquiries {
		p := q.partition
		if fetchers[p.leader] == nil {
			fetchers[p.leader] = s.client.NewFetcher(p.leader)
			defer fetchers[p.leader].Close()
		}
		q.first, q.last, q.fetcher = firsts[p.name], lasts[p.name], fetchers[p.leader]
		if err := s.examine(ctx, q); err != nil && !connect.IsRetriable(err) {
			return err
		} else if err != nil {
			failure = err
		}
	}
	return failure
}

func (s *surveyor) examine(ctx context.Context, q *inquiry) (err error) {
	p, resume, loss := q.partition, q.first, ""
	recreated := s.recreated(p)
	switch {
	case recreated:
		loss = fmt.Sprintf("the topic was deleted and made anew (id %s, was %s), with any records from offset %d on",
			s.topics[p.name.Topic].ID, p.topicID, q.position)
	case q.position < q.first:
		loss = fmt.Sprintf("offsets %d to %d were deleted before they were read; the log now starts at %d", q.position, q.first-1, q.first)
	default:
		if resume, err = q.commonEnd(ctx); err != nil {
			return err
		} else if resume < q.position {
			loss = fmt.Sprintf("the log was truncated or replaced: the next offset to read is %d, but the log ends at %d "+
				"and is sure to match what was read only below %d", q.position, q.last, resume)
		}
	}
	if loss != "" && !recreated {
		if err := s.confirmTopic(ctx, p); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.position != q.position {
		return connect.Retriable(fmt.Errorf("%v moved while it was examined", p.name))
	}
	if loss != "" {
		if err := s.lose(p, loss); err != nil {
			return err
		}
		if recreated {
			p.topicID, p.epochs = s.topics[p.name.Topic].ID, nil
		} else {
			p.skipped += max(resume-p.position, 0)
		}
		s.seek(p, resume)
		p.failures, p.retryAt = 0, time.Time{}
	}
	p.shorten(q.last)
	if p.suspect = false; loss != "" || p.position >= p.end {
		s.troubles.set(p, nil)
	}
	s.review(p)
	return nil
}

// confirmTopic fails for now if the topic went or was made anew after the survey
// read its metadata, since the log that was examined may be its successor's.
func (s *surveyor) confirmTopic(ctx context.Context, p *partition) error {
	topics, err := s.client.TopicsNamed(ctx, []string{p.name.Topic})
	if err == nil && (len(topics) == 0 || topics[0].ID != s.topics[p.name.Topic].ID) {
		return connect.Retriable(fmt.Errorf("the topic of %v changed while it was examined", p.name))
	}
	return err
}

// commonEnd returns the offset below which the log is what was read. That is
// the position unless the log was truncated; if how far is unknown, the start.
func (q *inquiry) commonEnd(ctx context.Context) (int64, error) {
	intact := q.position
	if q.position > q.last {
		// A high watermark may lag; only a fetch tells where the log ends.
		if _, err := q.probe(ctx, q.position); errors.Is(err, kafka.ErrOutOfRange) {
			intact = q.last
		} else if err != nil {
			return 0, err
		}
	}
	low, high := intact, min(q.position, q.last)
	if len(q.epochs) > 0 {
		low = max(q.first, q.epochs[0].Offset)
	}
	// Two logs that agree on an offset's leader epoch agree on all below it.
	agreed := false
	for try := high - 1; low < high; try = low + (high-low)/2 {
		same, err := q.agrees(ctx, try)
		if err != nil {
			return 0, err
		}
		if same {
			low, agreed = try+1, true
		} else {
			high, intact = try, try
		}
	}
	if intact < q.position && !agreed {
		return q.first, nil
	}
	return intact, nil
}

// agrees reports whether the batch at offset is from the epoch it was read from.
func (q *inquiry) agrees(ctx context.Context, offset int64) (bool, error) {
	epochs, err := q.probe(ctx, offset)
	if errors.Is(err, kafka.ErrOutOfRange) {
		err = connect.Retriable(err) // the log has moved on since it was measured
	}
	if len(epochs) == 0 || epochs[0].Epoch < 0 || epochs[0].Offset >= q.position {
		return true, err // compaction left nothing to compare
	}
	now, read := epochs[0], q.epochs[0]
	for _, e := range q.epochs {
		if e.Offset <= now.Offset {
			read = e
		}
	}
	return read.Epoch == now.Epoch, nil
}

func (q *inquiry) probe(ctx context.Context, offset int64) ([]kafka.EpochStart, error) {
	want := kafka.Want{TopicPartition: q.partition.name, Offset: offset, MaxBytes: 1, LeaderEpoch: q.partition.leaderEpoch}
	answer, err := q.fetcher.Fetch(ctx, kafka.FetchRequest{Wants: []kafka.Want{want}, MaxBytes: 1})
	if err != nil {
		return nil, err
	}
	if part := answer.Parts[0]; !part.Throttled {
		return part.Epochs, part.Err
	}
	return nil, connect.Retriable(fmt.Errorf("the broker throttled a look at %v", q.partition.name))
}
