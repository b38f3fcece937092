package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/verify"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

func (r *run) verify(ctx context.Context, request mirrorapi.VerifyRequest) (*mirrorapi.Verification, error) {
	r.progress("Looking at the source", 0, 0)
	source, err := r.lookAtSource(ctx, request.Topics)
	if err != nil {
		return nil, err
	}
	left, err := r.drain(ctx, source, request.Waiting)
	if err != nil {
		return nil, err
	}
	report, notes, err := r.compare(ctx, source)
	if err != nil {
		return nil, err
	}
	if left.offsets > 0 && report.Counts.Pending > 0 {
		notes = append(notes, left.String()+". "+r.drainFix(request.Waiting))
	}
	if remark := r.heartbeatsRemark(); remark != "" {
		notes = append(notes, remark)
	}
	return describeReport(report, notes), nil
}

// compare reads both clusters, up to where the source ended.
func (r *run) compare(ctx context.Context, source sourceState) (report verify.Report, notes []string, err error) {
	const step = "Comparing records"
	r.progress(step, 0, 0)
	s := r.settings
	request := verify.Request{
		Source: r.copy.Source, Target: r.copy.Target, ReadCommitted: s.Client.ReadCommitted(),
		Ends: r.readable(source), StartsLate: s.StartsLate(),
		Progress: func(p verify.Progress) { r.progress(step, p.Done, p.Total) },
	}
	if s.Transformed() {
		request.Transformed = "transforms"
	} else {
		request.Converted = s.ChangedBy()
	}
	for _, topic := range source.topics {
		request.Topics = append(request.Topics, verify.Topic{Source: topic.Source.Name, Target: topic.Target, Partitions: topic.Partitions})
	}
	if request.Positions, err = r.stored(ctx, source.partitions); err != nil {
		return report, nil, err
	}
	// The bytes decide, so the comparison can do without the map.
	if places, err := r.readMap(ctx, source); err != nil {
		notes = append(notes, fmt.Sprintf("the offset map was not checked: %v", err))
	} else if len(places) > 0 {
		request.Locate = places.locate
	}
	if report, err = verify.Run(ctx, request); err != nil {
		return report, nil, fmt.Errorf("comparing records: %w", err)
	}
	return report, notes, nil
}

// wronglyMapped returns the partitions whose records are not where the offset map says.
func wronglyMapped(report verify.Report) (wrong []kafka.TopicPartition) {
	for _, topic := range report.Topics {
		for _, p := range topic.Partitions {
			if p.MapWrong {
				wrong = append(wrong, kafka.TopicPartition{Topic: topic.Source, Partition: p.Partition})
			}
		}
	}
	return wrong
}

// isComplete reports whether every topic has all its records, unchanged, and fit
// settings. It lets pass records that are doubled, and others' records after the
// last copied one: consumers reach those only once they have read the whole copy.
func isComplete(report verify.Report) bool {
	return !slices.ContainsFunc(report.Topics, func(t verify.TopicReport) bool {
		if t.Verdict == verify.Whole || t.Verdict == verify.Doubled {
			return false
		}
		c := t.Counts
		return c.Trailing == 0 || c.Foreign > c.Trailing || c.Missing+c.Changed+c.Pending > 0 || len(t.Settings) > 0
	})
}

func describeReport(report verify.Report, notes []string) *mirrorapi.Verification {
	v := &mirrorapi.Verification{
		Whole: report.Verdict == verify.Whole, Verdict: string(report.Verdict), Summary: report.Summary,
		Counts: describeCounts(report.Counts), Bytes: report.Bytes, Seconds: report.Seconds,
		Findings: []mirrorapi.Finding{}, Settings: []mirrorapi.Setting{}, Notes: append([]string{}, notes...),
	}
	shortened := false
	for _, topic := range report.Topics {
		v.Topics = append(v.Topics, mirrorapi.TopicCounts{Topic: topic.Source, TargetTopic: topic.Target, Counts: describeCounts(topic.Counts)})
		for _, s := range topic.Settings {
			v.Settings = append(v.Settings, mirrorapi.Setting{Topic: topic.Source, Name: s.Name, Source: s.Source, Target: s.Target})
		}
		for _, note := range topic.Notes {
			v.Notes = append(v.Notes, topic.Source+": "+note)
		}
		for _, p := range topic.Partitions {
			shortened = shortened || p.MoreFindings
			for _, f := range p.Findings {
				v.Findings = append(v.Findings, describeFinding(topic.Source, p.Partition, f))
			}
		}
	}
	if shortened {
		v.Notes = append(v.Notes, "only the first ranges are listed, but the counts are complete")
	}
	return v
}

func describeCounts(c verify.Counts) mirrorapi.Counts {
	return mirrorapi.Counts{
		Records: c.Matched + c.Missing + c.Changed + c.Pending,
		Missing: c.Missing, Changed: c.Changed, Doubled: c.Doubled, Foreign: c.Foreign, Pending: c.Pending, Expired: c.Expired, Skipped: c.Skipped,
	}
}

// describeFinding gives the offsets at which to look: the source's for a record
// that is lost or changed, and the target's for one too many.
func describeFinding(topic string, partition int32, f verify.Finding) mirrorapi.Finding {
	found := mirrorapi.Finding{Kind: f.Kind, Topic: topic, Partition: partition, Count: f.Records, Detail: f.Detail, Side: "source"}
	at := cmp.Or(f.Source, new(verify.Range))
	if f.Target != nil && (f.Source == nil || f.Kind == "doubled") {
		found.Side, at = "target", f.Target
	}
	found.From, found.To = at.From, max(at.From, at.Until-1)
	return found
}
