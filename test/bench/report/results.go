// Package report holds the benchmark's results, and turns them into tables and
// a chart.
package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Results is the benchmark's JSON file.
type Results struct {
	Machine  string
	Versions []string
	Rows     []Row
}

// Row is one experiment.
type Row struct {
	Name, Title string
	// Run says when it ran, on which commit and with which flags.
	Run     string
	Seconds float64
	// Scale marks a comparison of Penstock with itself at a tenth of the size.
	Scale   bool     `json:",omitempty"`
	Figures []Figure `json:",omitempty"`
	// Error says what failed. A row with one does not hold.
	Error string `json:",omitempty"`
}

// Figure is one quantity, as measured for several sides.
type Figure struct {
	Metric
	Target Target `json:",omitzero"`
	Series []Series
}

// Metric is a quantity and the direction in which it improves.
type Metric struct {
	Unit           string
	HigherIsBetter bool `json:",omitempty"`
}

// Target bounds the ratio of the subject's median to the best peer's, and
// with Ceiling the subject's median itself. OfLimit is the least share of the
// limit's median. A bound of 0 is no bound.
type Target struct {
	AtLeast, AtMost, Ceiling, OfLimit float64 `json:",omitzero"`
	// Zero asks for 0 in every run of the subject.
	Zero bool `json:",omitzero"`
}

// Role is a side's part in a comparison.
type Role string

// The subject is judged against the best peer. A limit is the best that could be done.
const (
	Subject Role = "subject"
	Peer    Role = "peer"
	Limit   Role = "limit"
)

// Series is one side's runs, in order.
type Series struct {
	Side   string
	Role   Role
	Values []float64
	// WarmUp is the passes before them, which do not count.
	WarmUp []float64 `json:",omitempty"`
}

// Median is the middle of the runs, of which there must be one.
func (s Series) Median() float64 {
	sorted := slices.Sorted(slices.Values(s.Values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// best returns the best median among the sides with a role.
func (f Figure) best(role Role) (best float64, found bool) {
	for _, s := range f.Series {
		if s.Role == role && len(s.Values) > 0 && (!found || (s.Median() > best) == f.HigherIsBetter) {
			best, found = s.Median(), true
		}
	}
	return best, found
}

// ratio is the subject's median over the best of those with a role.
func (f Figure) ratio(role Role) (float64, bool) {
	subject, measured := f.best(Subject)
	other, found := f.best(role)
	return subject / other, measured && found && other != 0
}

// Outclassed reports whether a side is a peer that another peer beats by half or more.
func (f Figure) Outclassed(side string) bool {
	best, _ := f.best(Peer)
	return slices.ContainsFunc(f.Series, func(s Series) bool {
		return s.Side == side && s.Role == Peer && len(s.Values) > 0 && max(best, s.Median()) > 1.5*min(best, s.Median())
	})
}

// holds reports whether the target was shown to be met.
func (f Figure) holds() bool {
	subject, measured := f.best(Subject)
	ratio, compared := f.ratio(Peer)
	share, limited := f.ratio(Limit)
	t := f.Target
	if t.Zero && slices.ContainsFunc(f.Series, func(s Series) bool { return s.Role == Subject && len(s.Values) > 0 && slices.Max(s.Values) > 0 }) {
		return false
	}
	return measured && (t.Ceiling == 0 || subject <= t.Ceiling) && (t.OfLimit == 0 || limited && share >= t.OfLimit) &&
		(t.AtLeast == 0 || compared && ratio >= t.AtLeast) && (t.AtMost == 0 || compared && ratio <= t.AtMost)
}

// Holds reports whether the row ran to its end and met all its targets.
func (r Row) Holds() bool {
	return r.Error == "" && !slices.ContainsFunc(r.Figures, func(f Figure) bool { return !f.holds() })
}

// Put adds a row, or replaces the one of its name.
func (r *Results) Put(row Row) {
	if i := slices.IndexFunc(r.Rows, func(old Row) bool { return old.Name == row.Name }); i >= 0 {
		r.Rows[i] = row
	} else {
		r.Rows = append(r.Rows, row)
	}
}

// Load reads a file that [Results.Save] wrote.
func Load(path string) (Results, error) {
	var r Results
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// Save writes the results as JSON.
func (r *Results) Save(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
