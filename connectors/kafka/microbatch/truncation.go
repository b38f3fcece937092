package microbatch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// startKind says where a position came from, until the log is seen to reach it.
type startKind int

const (
	startWithinLog startKind = iota
	startStored
	startGiven
)

// truncationCheck compares what was read of a partition with its leader's log.
// It works on a copy of the partition's state, so it needs no lock.
type truncationCheck struct {
	partition  *partition // only for whoever applies the verdict
	name       kafka.TopicPartition
	leadership leadership

	topicID       string // of the log that was read
	position      int64
	start         startKind
	epochs        []fetch.EpochStart
	epochWentBack bool
	fingerprint   fingerprint

	first, last int64 // the leader's log start and high watermark
}

// verdict is the result of a [truncationCheck].
type verdict struct {
	loss      string // what was lost, or ""
	recreated bool
	resume    int64
}

func newTruncationCheck(p *partition, now leadership) *truncationCheck {
	return &truncationCheck{
		partition: p, name: p.name, leadership: now, topicID: p.topicID, position: p.position, start: p.start,
		epochs: slices.Clone(p.epochs), epochWentBack: p.epochWentBack, fingerprint: p.fingerprints.verified,
	}
}

func (c *truncationCheck) run(ctx context.Context, probes *prober) (verdict, error) {
	switch sign, err := c.signOfRecreation(ctx, probes); {
	case err != nil:
		return verdict{}, err
	case sign != "":
		loss := fmt.Sprintf("the topic was deleted and made anew%s, with any records from offset %d on", sign, c.position)
		return verdict{loss: loss, recreated: true, resume: c.first}, nil
	case c.position < c.first:
		loss := fmt.Sprintf("offsets %d to %d were deleted before they were read; the log now starts at %d", c.position, c.first-1, c.first)
		return verdict{loss: loss, resume: c.first}, nil
	}
	resume, err := c.commonEnd(ctx, probes)
	if err != nil || resume >= c.position {
		return verdict{resume: c.position}, err
	}
	return verdict{loss: c.describeTruncation(resume), resume: resume}, nil
}

// signOfRecreation says what shows that the log is another topic's, or "" if nothing does.
func (c *truncationCheck) signOfRecreation(ctx context.Context, probes *prober) (string, error) {
	if id := c.leadership.topicID; id != "" && id != c.topicID {
		return fmt.Sprintf(" (id %s, was %s)", id, c.topicID), nil
	}
	found := recordGone
	switch f := c.fingerprint; {
	case !f.isSet() || f.offset < c.first:
	case f.offset >= c.last:
		// A high watermark may lag; only a fetch tells where the log ends.
		if _, err := probes.fetch(ctx, c.name, c.leadership, f.offset+1); errors.Is(err, fetch.ErrOutOfRange) {
			return fmt.Sprintf(", or its log was cut short (offset %d was read, and the log now ends at %d)", f.offset, c.last), nil
		} else if err != nil {
			return "", err
		}
	default:
		var err error
		if found, err = f.compare(ctx, probes, c.name, c.leadership); err != nil {
			return "", err
		}
	}
	switch {
	case found == recordDiffers:
		return fmt.Sprintf(", or its log was replaced (offset %d holds another record than was read)", c.fingerprint.offset), nil
	case found == recordGone && c.epochWentBack:
		return fmt.Sprintf(" (its leader epoch went back to %d)", c.leadership.epoch), nil
	}
	return "", nil
}

func (c *truncationCheck) describeTruncation(resume int64) string {
	switch c.start {
	case startGiven:
		return fmt.Sprintf("the starting offset is %d, but the log ends at %d: give an offset within the log", c.position, c.last)
	case startStored:
		return fmt.Sprintf("the stored offset is %d, but the log ends at %d: the offset was set past the end, "+
			"or was stored when the log was longer", c.position, c.last)
	}
	return fmt.Sprintf("the log was truncated or replaced: the next offset to read is %d, but the log ends at %d "+
		"and is sure to match what was read only below %d", c.position, c.last, resume)
}

// commonEnd returns the offset below which the log is what was read. That is
// the position unless the log was truncated; if how far is unknown, the start.
func (c *truncationCheck) commonEnd(ctx context.Context, probes *prober) (int64, error) {
	intact := c.position
	if c.position > c.last {
		// A high watermark may lag; only a fetch tells where the log ends.
		if _, err := probes.fetch(ctx, c.name, c.leadership, c.position); errors.Is(err, fetch.ErrOutOfRange) {
			intact = c.last
		} else if err != nil {
			return 0, err
		}
	}
	low, high := intact, min(c.position, c.last)
	if len(c.epochs) > 0 {
		low = max(c.first, c.epochs[0].Offset)
	}
	// Two logs of one topic that agree on an offset's leader epoch agree on all below it.
	agreed := false
	for try := high - 1; low < high; try = low + (high-low)/2 {
		same, err := c.sameEpochAt(ctx, probes, try)
		if err != nil {
			return 0, err
		}
		if same {
			low, agreed = try+1, true
		} else {
			high, intact = try, try
		}
	}
	// With no id, this may be a new topic that has the same epochs.
	if intact < c.position && (!agreed || c.topicID == "") {
		return c.first, nil
	}
	return intact, nil
}

// sameEpochAt reports whether the batch at offset is from the epoch it was read from.
func (c *truncationCheck) sameEpochAt(ctx context.Context, probes *prober, offset int64) (bool, error) {
	fetched, err := probes.fetch(ctx, c.name, c.leadership, offset)
	if errors.Is(err, fetch.ErrOutOfRange) {
		err = connect.Retriable(err) // the log has moved on since it was measured
	}
	if len(fetched.Epochs) == 0 || fetched.Epochs[0].Epoch < 0 || fetched.Epochs[0].Offset >= c.position {
		return true, err // compaction left nothing to compare
	}
	now, read := fetched.Epochs[0], c.epochs[0]
	for _, e := range c.epochs {
		if e.Offset <= now.Offset {
			read = e
		}
	}
	return read.Epoch == now.Epoch, nil
}

// prober fetches single record batches from leaders, on connections of its own.
type prober struct {
	client   *cluster.Client
	fetchers map[int32]*fetch.Fetcher
	used     map[int32]bool // since the last closeUnused
}

func newProber(client *cluster.Client) *prober {
	return &prober{client: client, fetchers: map[int32]*fetch.Fetcher{}, used: map[int32]bool{}}
}

func (p *prober) fetch(ctx context.Context, name kafka.TopicPartition, from leadership, offset int64) (fetch.PartitionReply, error) {
	if p.used[from.leader] = true; p.fetchers[from.leader] == nil {
		p.fetchers[from.leader] = fetch.NewFetcher(p.client, from.leader)
	}
	want := fetch.PartitionRequest{TopicPartition: name, Offset: offset, MaxBytes: 1, LeaderEpoch: from.epoch}
	answer, err := p.fetchers[from.leader].Fetch(ctx, fetch.Request{Partitions: []fetch.PartitionRequest{want}, MaxBytes: 1})
	if err != nil {
		return fetch.PartitionReply{}, err
	}
	if part := answer.Partitions[0]; !part.Throttled {
		return part, part.Err
	}
	return fetch.PartitionReply{}, connect.Retriable(fmt.Errorf("the broker throttled a check of %v", name))
}

// closeUnused drops the connections that no fetch has used since its last call.
func (p *prober) closeUnused() {
	for broker, fetcher := range p.fetchers {
		if !p.used[broker] {
			fetcher.Close()
			delete(p.fetchers, broker)
		}
	}
	clear(p.used)
}

func (p *prober) close() {
	clear(p.used)
	p.closeUnused()
}
