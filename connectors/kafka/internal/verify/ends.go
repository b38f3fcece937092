package verify

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

// transactionWait is how long the transactions that are open at the start get to end.
const transactionWait = 2 * time.Second

func namesOf(partitions []*partition) (sources, targets []kafka.TopicPartition) {
	for _, p := range partitions {
		if p.onSource() {
			sources = append(sources, p.sourceName())
		}
		if p.onTarget() {
			targets = append(targets, p.targetName())
		}
	}
	return sources, targets
}

// findEnds fixes where the comparison stops. The source's ends are taken again after
// the target's, so that every record of the copy has its original before them.
func (v *verifier) findEnds(ctx context.Context, partitions []*partition) error {
	sources, targets := namesOf(partitions)
	goals, sourceOpen, err := v.source.settledEnds(ctx, sources)
	if err != nil {
		return err
	}
	targetEnds, targetOpen, err := v.target.settledEnds(ctx, targets)
	if err != nil {
		return err
	}
	sourceEnds, err := v.source.offsets(ctx, sources, cluster.Latest, v.source.readCommitted)
	for _, p := range partitions {
		source, target := p.sourceName(), p.targetName()
		p.source.Until, p.target.Until, p.goal = sourceEnds[source], targetEnds[target], goals[source]
		p.sourceOpen, p.targetOpen = sourceOpen[source], targetOpen[target]
		if end, given := v.Ends[source]; given {
			p.goal = min(end, p.source.Until)
		}
	}
	return err
}

// settledEnds returns the ends at the side's isolation, and says where a transaction
// still holds one below the high watermark as it was at the call.
func (s *side) settledEnds(ctx context.Context, partitions []kafka.TopicPartition) (ends map[kafka.TopicPartition]int64, open map[kafka.TopicPartition]bool, err error) {
	written, err := s.offsets(ctx, partitions, cluster.Latest, false)
	if err != nil || !s.readCommitted {
		return written, nil, err
	}
	giveUp := time.Now().Add(transactionWait)
	backoff := signal.Backoff{First: 10 * time.Millisecond, Longest: 250 * time.Millisecond}
	isOpen := func(tp kafka.TopicPartition) bool { return ends[tp] < written[tp] }
	for {
		if ends, err = s.offsets(ctx, partitions, cluster.Latest, true); err != nil {
			return nil, nil, err
		}
		if !slices.ContainsFunc(partitions, isOpen) || time.Now().After(giveUp) || !backoff.Wait(ctx) {
			break
		}
	}
	open = map[kafka.TopicPartition]bool{}
	for _, tp := range partitions {
		open[tp] = isOpen(tp)
	}
	return ends, open, ctx.Err()
}

// findStarts follows findEnds, and may be repeated.
func (v *verifier) findStarts(ctx context.Context, partitions []*partition) error {
	sources, targets := namesOf(partitions)
	sourceStarts, err := v.source.offsets(ctx, sources, cluster.Earliest, false)
	if err != nil {
		return err
	}
	targetStarts, err := v.target.offsets(ctx, targets, cluster.Earliest, false)
	for _, p := range partitions {
		p.source.From = min(sourceStarts[p.sourceName()], p.source.Until)
		p.target.From = min(targetStarts[p.targetName()], p.target.Until)
	}
	return err
}
