package align

import (
	"cmp"
	"slices"
	"strings"
)

// Kind says why records have no match.
type Kind uint8

// The first four kinds are faults whatever the topics' settings are.
const (
	Missing       Kind = iota // the connector has passed them, and the copy lacks them
	Changed                   // the copy has them in another form or order
	Doubled                   // the copy has them again
	Foreign                   // the source never had them
	Pending                   // the connector has yet to copy them
	SourceExpired             // they precede all that the source still has
	TargetExpired             // they precede all that the copy still has, and are older than ExpiredBefore
	Trimmed                   // they precede all that the copy has, and are not that old
	Skipped                   // they precede a copy that began late, and has all that was written to it
	kinds
)

// Parts is a set of the things that can differ between a record and its copy.
type Parts uint8

// The members of [Parts].
const (
	Key Parts = 1 << iota
	Value
	Headers
	Timestamp
	Order
)

// String lists the parts, as in "value, headers".
func (p Parts) String() string {
	var names []string
	for i, name := range []string{"key", "value", "headers", "timestamp", "order"} {
		if p&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// Span is the offsets from From up to, but without, Until. The zero Span has none.
type Span struct{ From, Until int64 }

func (s *Span) include(offset int64) {
	switch {
	case offset == none:
	case s.Until == 0:
		*s = Span{offset, offset + 1}
	default:
		*s = Span{min(s.From, offset), max(s.Until, offset+1)}
	}
}

// none is the offset of a record on the side that lacks it.
const none = -1

// Finding is a run of records of one kind.
type Finding struct {
	Kind           Kind
	Records        int64
	Source, Target Span
	// Differs is for Changed.
	Differs Parts
}

// MaxFindings bounds the findings of each kind in a [Result].
const MaxFindings = 20

// Result is what [Compare] found.
type Result struct {
	Matched int64
	// Counts is indexed by Kind. It includes records whose findings are left out.
	Counts [kinds]int64
	// Trailing counts the Foreign records after the last match.
	Trailing int64
	// Findings are ordered by kind, then by offset. More says that some are left out.
	Findings []Finding
	More     bool
	// Unsearched says that the copy has too many extra records to look for each in
	// the source, so that some of the Foreign or Changed may be Doubled.
	Unsearched bool
	// MapWrong says that the records match, but not where Locate puts them.
	MapWrong bool
	// ByKey says that where compaction has removed records, only each key's last one was compared.
	ByKey bool
}

// Faults counts the missing, changed, doubled and foreign records.
func (r *Result) Faults() int64 {
	return r.Counts[Missing] + r.Counts[Changed] + r.Counts[Doubled] + r.Counts[Foreign]
}

// tally gathers records into findings.
type tally struct {
	Result
	byKind [kinds][]Finding
	// next is the rank that would extend each kind's last finding.
	next [kinds]int64
}

// add counts one record. Records with consecutive ranks make one finding.
func (t *tally) add(kind Kind, rank int64, at offsets, differs Parts) {
	t.Counts[kind]++
	list := t.byKind[kind]
	if n := len(list); n == 0 || t.next[kind] != rank || list[n-1].Differs != differs {
		if n == MaxFindings {
			t.More, t.next[kind] = true, none
			return
		}
		list = append(list, Finding{Kind: kind, Differs: differs})
		t.byKind[kind] = list
	}
	last := &list[len(list)-1]
	last.Records++
	last.Source.include(at.source)
	last.Target.include(at.target)
	t.next[kind] = rank + 1
}

// endFindings keeps later records from extending the findings so far.
func (t *tally) endFindings() {
	for kind := range t.next {
		t.next[kind] = none
	}
}

func (t *tally) result() Result {
	r := t.Result
	r.MapWrong = r.MapWrong && r.Faults() == r.Trailing // else the pairs that it was held against are in doubt
	for _, list := range t.byKind {
		slices.SortFunc(list, func(a, b Finding) int {
			return cmp.Or(cmp.Compare(a.Target.From, b.Target.From), cmp.Compare(a.Source.From, b.Source.From))
		})
		r.Findings = append(r.Findings, list...)
	}
	return r
}
