package verify

import (
	"fmt"
	"strings"
)

// Verdict is the result of a comparison in one word.
type Verdict string

// The verdicts. Where several apply, the last one in this list is given.
const (
	// Whole means that the copy has each of the source's records once, unchanged and in order.
	Whole Verdict = "whole"
	// Doubled is Whole, except that the copy has some records more than once.
	Doubled Verdict = "doubled"
	// Behind means that nothing is lost, but some records are not copied yet.
	Behind Verdict = "behind"
	// Incomparable means that a comparison of bytes says nothing about some topic.
	Incomparable Verdict = "incomparable"
	// Broken means that records are missing, changed or foreign, or that a copy's
	// settings keep less than its source's.
	Broken Verdict = "broken"
)

// Report is the result of [Run].
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Summary gives the verdict and its reasons in a sentence.
	Summary string        `json:"summary"`
	Counts  Counts        `json:"counts"`
	Topics  []TopicReport `json:"topics"`
	// Bytes were fetched from both clusters, in Seconds.
	Bytes   int64   `json:"bytes"`
	Seconds float64 `json:"seconds"`
}

// Counts counts records. They are complete even where ranges are left out.
type Counts struct {
	// Matched are the same on both sides.
	Matched int64 `json:"matched"`
	// Missing are in the source, and the connector has passed them, but the copy lacks them.
	Missing int64 `json:"missing"`
	// Changed differ in key, value, headers or timestamp, or are out of order.
	Changed int64 `json:"changed"`
	// Doubled are further copies of a record.
	Doubled int64 `json:"doubled"`
	// Foreign are in the copy, but not from the source.
	Foreign int64 `json:"foreign"`
	// Trailing are those of Foreign that follow the last record from the source, as
	// when producers have moved to the copy.
	Trailing int64 `json:"trailing"`
	// Pending are not copied yet.
	Pending int64 `json:"pending"`
	// Expired were deleted on one side, as the source's retention allows. They are no fault.
	Expired int64 `json:"expired"`
	// Skipped precede the offset at which the connector was told to begin. They are no fault.
	Skipped int64 `json:"skipped"`
}

// TopicReport compares one topic with its copy.
type TopicReport struct {
	Source  string  `json:"source"`
	Target  string  `json:"target"`
	Verdict Verdict `json:"verdict"`
	Counts  Counts  `json:"counts"`
	// Settings are those through which the copy keeps less than its source.
	Settings []Setting `json:"settings,omitempty"`
	// Notes say what was not compared, or less strictly, and why.
	Notes      []string          `json:"notes,omitempty"`
	Partitions []PartitionReport `json:"partitions"`
}

// Setting is a topic setting, or "partitions", with its value on each side.
type Setting struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Target string `json:"target"`
}

// PartitionReport compares one partition with its copy.
type PartitionReport struct {
	Partition int32 `json:"partition"`
	// Source and Target are the offsets that were compared.
	Source Range  `json:"source"`
	Target Range  `json:"target"`
	Counts Counts `json:"counts"`
	// Findings are the first ranges of each kind. MoreFindings says that some are left out.
	Findings     []Finding `json:"findings,omitempty"`
	MoreFindings bool      `json:"more_findings,omitempty"`
	// ByKeyUntil, unless 0, is the source offset before which compaction has removed
	// records, so that only each key's last record was compared.
	ByKeyUntil int64 `json:"by_key_until,omitempty"`
	// MapWrong says that the records match, but not at the offsets that the offset
	// map gives. Groups must not be moved by that map.
	MapWrong bool `json:"map_wrong,omitempty"`
}

// Range is the offsets from From up to, but without, Until.
type Range struct {
	From  int64 `json:"from"`
	Until int64 `json:"until"`
}

// String gives the first and the last offset, as in "5-9".
func (r Range) String() string {
	if r.Until <= r.From+1 {
		return fmt.Sprint(r.From)
	}
	return fmt.Sprintf("%d-%d", r.From, r.Until-1)
}

// Finding is a run of records that do not match.
type Finding struct {
	// Kind is the JSON name of the field of [Counts] that counts them.
	Kind    string `json:"kind"`
	Records int64  `json:"records"`
	// Source or Target is nil if that side lacks the records.
	Source *Range `json:"source,omitempty"`
	Target *Range `json:"target,omitempty"`
	// Detail says more, such as which parts of changed records differ.
	Detail string `json:"detail,omitempty"`
}

// String gives the finding as a line, such as "changed: 1 record, source 7, target 9 (value)".
func (f Finding) String() string {
	text := f.Kind + ": " + plural(f.Records, "record")
	if f.Source != nil {
		text += ", source " + f.Source.String()
	}
	if f.Target != nil {
		text += ", target " + f.Target.String()
	}
	if f.Detail != "" {
		text += " (" + f.Detail + ")"
	}
	return text
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

type namedCount struct {
	name  string
	count *int64
}

func (c *Counts) named() []namedCount {
	return []namedCount{
		{"matched", &c.Matched}, {"missing", &c.Missing}, {"changed", &c.Changed}, {"doubled", &c.Doubled},
		{"foreign", &c.Foreign}, {"pending", &c.Pending}, {"expired", &c.Expired}, {"skipped", &c.Skipped},
	}
}

func (c *Counts) addTo(kind string, n int64) {
	for _, field := range c.named() {
		if field.name == kind {
			*field.count += n
		}
	}
}

func (c *Counts) add(other Counts) {
	c.Trailing += other.Trailing
	for _, field := range other.named() {
		c.addTo(field.name, *field.count)
	}
}

// String lists the counts that are not 0, as in "90 matched, 10 missing".
func (c Counts) String() string {
	var parts []string
	for i, field := range c.named() {
		if i == 0 || *field.count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", *field.count, field.name))
		}
	}
	return strings.Join(parts, ", ")
}
