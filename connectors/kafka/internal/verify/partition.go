package verify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/verify/align"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// trimRaces is how often a comparison starts again because retention deleted what it was about to read.
const trimRaces = 5

// partition is a source partition and its copy. A side that lacks it has an empty range.
type partition struct {
	topic          *topicPair
	id             int32
	source, target Range
	// goal is the source offset up to which the copy must be whole.
	goal int64
	// sourceOpen and targetOpen say that a transaction that stays open hides records.
	sourceOpen, targetOpen bool

	result align.Result
	// targetFull says that the copy holds as many bytes as the source's retention keeps.
	targetFull bool
	// transactional says that the source has records that were written in transactions.
	transactional bool
}

func (p *partition) sourceName() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.topic.report.Source, Partition: p.id}
}

func (p *partition) targetName() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.topic.report.Target, Partition: p.id}
}

// worker compares one partition after another, on connections of its own.
type worker struct {
	*verifier
	sourceConnections, targetConnections connections
}

func (w *worker) compare(ctx context.Context, p *partition) error {
	counted := [2]int64{p.source.From, p.target.From}
	for attempt := 1; ; attempt++ {
		err := w.compareOnce(ctx, p, &counted)
		if !errors.Is(err, fetch.ErrOutOfRange) || attempt == trimRaces {
			if err != nil {
				return fmt.Errorf("comparing %v with %v: %w", p.sourceName(), p.targetName(), err)
			}
			return nil
		}
		if err := w.findStarts(ctx, []*partition{p}); err != nil {
			return err
		}
	}
}

func (w *worker) compareOnce(ctx context.Context, p *partition, counted *[2]int64) error {
	keeps := p.topic.keeps
	open := func(s *side, c connections, topic cluster.Topic, offsets Range, counted *int64) *log {
		l := &log{
			ctx: ctx, side: s, connections: c, partition: kafka.TopicPartition{Topic: topic.Name, Partition: p.id},
			compacted: keeps.Compacts, progress: &w.progress, counted: counted, until: offsets.Until,
		}
		l.leader, _ = topic.LeaderOf(p.id)
		l.end.Store(offsets.Until)
		return l
	}
	source := open(&w.source, w.sourceConnections, p.topic.source.Topic, p.source, &counted[0])
	defer source.close()
	target := open(&w.target, w.targetConnections, p.topic.target.Topic, p.target, &counted[1])
	defer target.close()
	name := p.sourceName()
	in := align.Input{
		Source: source, Target: target, SourceStart: p.source.From, TargetStart: p.target.From, Goal: p.goal, Position: w.Positions[name],
		IgnoreTime: p.topic.retimed, Compacted: keeps.Compacts, StartsLate: w.StartsLate != "",
	}
	if p.targetOpen {
		in.Position = 0 // what the connector has copied may be hidden
	}
	if keeps.Millis != math.MaxInt64 {
		in.ExpiredBefore = time.Now().UnixMilli() - keeps.Millis
	}
	if w.Locate != nil {
		in.Locate = func(offset int64) (int64, bool) { return w.Locate(name, offset) }
	}
	if p.onSource() {
		in.ExtendSource = func() error {
			ends, err := w.source.offsets(ctx, []kafka.TopicPartition{name}, cluster.Latest, w.source.readCommitted)
			source.end.Store(max(ends[name], p.source.Until))
			return err
		}
	}
	var err error
	p.result, err = align.Compare(in)
	p.targetFull, p.transactional = target.size >= keeps.Bytes, source.transactional
	return err
}

func (p *partition) onSource() bool { return int(p.id) < len(p.topic.source.Partitions) }

func (p *partition) onTarget() bool { return int(p.id) < len(p.topic.target.Partitions) }

// report words the result. startsLate is as in [Request].
func (p *partition) report(startsLate string) PartitionReport {
	r := PartitionReport{
		Partition: p.id, MoreFindings: p.result.More, MapWrong: p.result.MapWrong,
		Counts: Counts{Matched: p.result.Matched, Trailing: p.result.Trailing},
	}
	for kind, count := range p.result.Counts {
		name, _ := p.name(align.Kind(kind), startsLate)
		r.Counts.addTo(name, count)
	}
	for _, f := range p.result.Findings {
		finding := Finding{Records: f.Records, Source: rangeOf(f.Source), Target: rangeOf(f.Target)}
		if finding.Kind, finding.Detail = p.name(f.Kind, startsLate); f.Kind == align.Changed {
			finding.Detail = f.Differs.String()
		}
		r.Findings = append(r.Findings, finding)
	}
	return r
}

func rangeOf(s align.Span) *Range {
	if s.Until == 0 {
		return nil
	}
	return &Range{s.From, s.Until}
}

// name gives a kind's name and detail in a [Finding].
func (p *partition) name(kind align.Kind, startsLate string) (name, detail string) {
	switch {
	case kind == align.Changed:
		return "changed", ""
	case kind == align.Doubled:
		return "doubled", ""
	case kind == align.Foreign:
		return "foreign", ""
	case kind == align.Pending:
		return "pending", ""
	case kind == align.SourceExpired:
		return "expired", "the source no longer has them"
	case kind == align.TargetExpired:
		return "expired", "the copy no longer has them, and they are older than the source's retention.ms"
	case kind == align.Trimmed && p.targetFull:
		return "expired", "the copy no longer has them, and holds the source's retention.bytes without them"
	case kind == align.Skipped:
		return "skipped", startsLate + " began the copy after them"
	case kind == align.Trimmed:
		return "missing", "the copy's log starts after them"
	default:
		return "missing", ""
	}
}
