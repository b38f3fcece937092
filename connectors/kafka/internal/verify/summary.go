package verify

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// maxFindings bounds a report's findings that are faults, and again the others.
	maxFindings = 500
	// namedPartitions bounds the partitions that a note lists.
	namedPartitions = 10
)

var worseVerdicts = []Verdict{Whole, Doubled, Behind, Incomparable, Broken}

func worse(a, b Verdict) Verdict {
	return worseVerdicts[max(slices.Index(worseVerdicts, a), slices.Index(worseVerdicts, b))]
}

func (v *verifier) summarize(topics []*topicPair) Report {
	report := Report{Verdict: Whole, Topics: []TopicReport{}}
	listed := map[bool]int{} // by whether they are faults
	var settings int64
	var reason string
	for _, t := range topics {
		for _, p := range t.partitions {
			r := p.report(v.StartsLate)
			r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool {
				isFault := !slices.Contains([]string{"pending", "expired", "skipped"}, f.Kind)
				listed[isFault]++
				r.MoreFindings = r.MoreFindings || listed[isFault] > maxFindings
				return listed[isFault] > maxFindings
			})
			t.report.Counts.add(r.Counts)
			t.report.Partitions = append(t.report.Partitions, r)
		}
		t.judge(v.Converted, v.StartsLate)
		v.noteOnPartitions(t)
		if reason == "" {
			reason = t.incomparable
		}
		settings += int64(len(t.report.Settings))
		report.Counts.add(t.report.Counts)
		report.Verdict, report.Topics = worse(report.Verdict, t.report.Verdict), append(report.Topics, t.report)
	}
	if len(topics) == 0 {
		report.Verdict, reason = Incomparable, "the connector copies no topic"
	}
	report.Summary = summary(report, settings, reason)
	return report
}

func summary(r Report, settings int64, reason string) string {
	counts := r.Counts.String()
	if settings > 0 {
		counts += "; it keeps less than its source through " + plural(settings, "setting")
	}
	switch r.Verdict {
	case Whole:
		return "the copy is whole: " + counts
	case Doubled:
		return "the copy has every record, but some more than once: " + counts
	case Behind:
		return "the copy is behind its source: " + counts
	case Incomparable:
		return "cannot tell whether the copy is whole: " + reason
	}
	if c := r.Counts; c.Foreign == c.Trailing && c.Missing+c.Changed+c.Pending+settings == 0 && reason == "" {
		return "the copy has every record of its source, and others after them, as is normal once producers have moved to it: " + counts
	}
	return "the copy is broken: " + counts
}

// judge gives the topic its verdict. Its arguments are as in [Request].
func (t *topicPair) judge(converted, startsLate string) {
	counts := t.report.Counts
	faults := counts.Missing + counts.Changed + counts.Foreign
	if converted != "" && counts.Changed > 0 {
		t.cannotCompare("%s changes the bytes of records, so the differences need not be faults", converted)
		faults = 0
	}
	if counts.Skipped > 0 && counts.Matched == 0 {
		t.cannotCompare("%q has none of its source's records: either %s began the copy after them all, or the copy was deleted", t.report.Target, startsLate)
	}
	switch {
	case faults > 0 || len(t.report.Settings) > 0:
		t.report.Verdict = Broken
	case t.incomparable != "":
		t.report.Verdict = Incomparable
	case counts.Pending > 0 || len(t.target.Partitions) == 0:
		t.report.Verdict = Behind
	case counts.Doubled > 0:
		t.report.Verdict = Doubled
	default:
		t.report.Verdict = Whole
	}
}

func (v *verifier) noteOnPartitions(t *topicPair) {
	note := func(text string, applies func(*partition) bool) {
		var ids []string
		for _, p := range t.partitions {
			if applies(p) {
				ids = append(ids, fmt.Sprint(p.id))
			}
		}
		switch n := len(ids); {
		case n == 1:
			t.note("partition %s: %s", ids[0], text)
		case n > namedPartitions:
			t.note("partitions %s and %d more: %s", strings.Join(ids[:namedPartitions], ", "), n-namedPartitions, text)
		case n > 1:
			t.note("partitions %s: %s", strings.Join(ids, ", "), text)
		}
	}
	note("where compaction has removed records, only each key's last record was compared", func(p *partition) bool { return p.result.ByKey })
	note("a transaction is open on the source, and the records from its start on were not compared", func(p *partition) bool { return p.sourceOpen })
	note("a transaction is open on the target, so the records from its start on count as pending", func(p *partition) bool { return p.targetOpen })
	note("the records match, but not where the offset map puts them: do not move groups by it", func(p *partition) bool { return p.result.MapWrong })
	note("the source has transactions and the connector reads it uncommitted, so any aborted records are ordinary ones in the copy; "+
		"to leave them out, copy again with source.cluster.isolation.level=read_committed, or in an mm2.properties with "+
		"A.consumer.isolation.level=read_committed, where A is the source's alias", func(p *partition) bool { return p.transactional && !v.ReadCommitted })
	note("the copy has too many extra records to look each up, so some of the changed and foreign ones may be doubled",
		func(p *partition) bool { return p.result.Unsearched })
	note("the source's log starts after the connector's stored offset, so records may have been deleted before they were copied", func(p *partition) bool {
		position, stored := v.Positions[p.sourceName()]
		return stored && position < p.source.From && p.result.Matched == 0
	})
}
