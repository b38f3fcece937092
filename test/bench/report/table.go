package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Markdown gives the results as tables that also read well in a terminal.
func (r *Results) Markdown() string {
	var runs, failures []string
	var scale, others []Row
	for _, row := range r.Rows {
		if !slices.Contains(runs, row.Run) {
			runs = append(runs, row.Run)
		}
		if row.Error != "" {
			cause, _, _ := strings.Cut(row.Error, "\n")
			failures = append(failures, fmt.Sprintf("- **%s failed:** %s\n", row.Title, cause))
		}
		if row.Scale {
			scale = append(scale, row)
		} else {
			others = append(others, row)
		}
	}
	heading := fmt.Sprintf("- Measured: %s\n- Machine: %s\n- Versions: %s\n",
		strings.Join(runs, "; "), r.Machine, strings.Join(r.Versions, ", "))
	return heading + strings.Join(failures, "") + Table(others...) + Table(scale...)
}

// Table gives a line for each figure of the rows, and a column for each side.
func Table(rows ...Row) string {
	var sides []string
	for _, row := range rows {
		for _, f := range row.Figures {
			for _, s := range f.Series {
				if !slices.Contains(sides, s.Side) {
					sides = append(sides, s.Side)
				}
			}
		}
	}
	if len(sides) == 0 {
		return ""
	}
	lines := [][]string{slices.Concat([]string{"Measure", "Unit"}, sides, []string{"Ratio", "Target", "Holds"})}
	for _, row := range rows {
		title := row.Title
		for _, f := range row.Figures {
			lines = append(lines, slices.Concat([]string{title, f.Unit}, f.cells(sides), f.verdict(row)))
			title = ""
		}
	}
	return "\n" + align(lines)
}

func (f Figure) cells(sides []string) []string {
	cells := make([]string, len(sides))
	for _, s := range f.Series {
		if len(s.Values) == 0 {
			continue
		}
		cell := number(s.Median())
		if len(s.Values) > 1 && s.Median() != 0 {
			cell += fmt.Sprintf(" ±%.0f%%", 50*(slices.Max(s.Values)-slices.Min(s.Values))/s.Median())
		}
		if share, ok := f.ratio(Limit); ok && s.Role == Limit && f.HigherIsBetter {
			cell += fmt.Sprintf(" (%.0f%% reached)", 100*share)
		}
		cells[slices.Index(sides, s.Side)] = cell
	}
	return cells
}

func (f Figure) verdict(row Row) []string {
	var ratio, holds string
	if value, ok := f.ratio(Peer); ok {
		ratio = number(value) + "x"
	}
	switch {
	case f.Target == Target{}:
	case row.Error != "":
		holds = "**failed**"
	case f.holds():
		holds = "yes"
	default:
		holds = "**no**"
	}
	return []string{ratio, f.Target.String(), holds}
}

// String spells the bounds.
func (t Target) String() string {
	var bounds []string
	if t.Zero {
		bounds = append(bounds, "0 in every run")
	}
	if t.AtLeast != 0 {
		bounds = append(bounds, fmt.Sprintf("≥ %gx", t.AtLeast))
	}
	if t.AtMost != 0 {
		bounds = append(bounds, fmt.Sprintf("≤ %gx", t.AtMost))
	}
	if t.Ceiling != 0 {
		bounds = append(bounds, fmt.Sprintf("≤ %g", t.Ceiling))
	}
	if t.OfLimit != 0 {
		bounds = append(bounds, fmt.Sprintf("≥ %.0f%% of the loop", 100*t.OfLimit))
	}
	return strings.Join(bounds, ", ")
}

// number keeps three significant digits.
func number(value float64) string {
	suffix := ""
	if value >= 999_500 {
		value, suffix = value/1e6, " M"
	} else if value >= 10_000 {
		value, suffix = value/1e3, " k"
	}
	decimals := 0
	if value > 0 {
		decimals = max(2-int(math.Floor(math.Log10(value))), 0)
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + suffix
}

func align(lines [][]string) string {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	var text strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(&text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
	}
	return text.String()
}
