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
	Verdict Verdict
	// Summary gives the verdict and its reasons in a sentence.
	Summary string
	Counts  Counts
	Topics  []TopicReport
	// Bytes were fetched from both clusters, in Seconds.
	Bytes   int64
	Seconds float64
}

// Counts counts records. They are complete even where ranges are left out.
type Counts struct {
	// Matched are the same on both sides.
	Matched int64
	// Missing are in the source, and the connector has passed them, but the copy lacks them.
	Missing int64
	// Changed differ in key, value, headers or timestamp, or are out of order.
	Changed int64
	// Doubled are further copies of a record.
	Doubled int64
	// Foreign are in the copy, but not from the source.
	Foreign int64
	// Trailing are those of Foreign that follow the last record from the source, as
	// when producers have moved to the copy.
	Trailing int64
	// Pending are not copied yet.
	Pending int64
	// Expired were deleted on one side, as the source's retention allows. They are no fault.
	Expired int64
	// Skipped precede the offset at which the connector was told to begin. They are no fault.
	Skipped int64
}

// TopicReport compares one topic with its copy.
type TopicReport struct {
	Source  string
	Target  string
	Verdict Verdict
	Counts  Counts
	// Settings are those through which the copy keeps less than its source.
	Settings []Setting
	// Notes say what was not compared, or less strictly, and why.
	Notes      []string
	Partitions []PartitionReport
}

// Setting is a topic setting, or "partitions", with its value on each side.
type Setting struct {
	Name   string
	Source string
	Target string
}

// PartitionReport compares one partition with its copy.
type PartitionReport struct {
	Partition int32
	Counts    Counts
	// Findings are the first ranges of each kind. MoreFindings says that some are left out.
	Findings     []Finding
	MoreFindings bool
	// MapWrong says that the records match, but not at the offsets that the offset
	// map gives. Groups must not be moved by that map.
	MapWrong bool
}

// Range is the offsets from From up to, but without, Until.
type Range struct{ From, Until int64 }

// Finding is a run of records that do not match.
type Finding struct {
	// Kind is the name, in lower case, of the field of [Counts] that counts them.
	Kind    string
	Records int64
	// Source or Target is nil if that side lacks the records.
	Source *Range
	Target *Range
	// Detail says more, such as which parts of changed records differ.
	Detail string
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
