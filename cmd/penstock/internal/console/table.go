package console

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Table collects rows, to print them in aligned columns.
type Table struct{ rows [][]string }

// NewTable starts a table with its headings.
func NewTable(headings ...any) *Table {
	t := new(Table)
	t.Add(headings...)
	return t
}

// Add adds a row. Its cells are escaped as by [PrintLine].
func (t *Table) Add(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		var text strings.Builder
		PrintLine(&text, "%v", cell)
		texts[i] = strings.TrimSuffix(text.String(), "\n")
	}
	t.rows = append(t.rows, texts)
}

// Print writes the table and an empty line, or nothing if it has no rows.
func (t *Table) Print(w io.Writer) {
	if len(t.rows) == 1 {
		return
	}
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columnsOf(cell))
		}
	}
	var text strings.Builder
	for _, row := range t.rows {
		for i, cell := range row {
			if text.WriteString(cell); i < len(row)-1 {
				text.WriteString(strings.Repeat(" ", widths[i]-columnsOf(cell)+2))
			}
		}
		text.WriteByte('\n')
	}
	fmt.Fprintln(w, text.String())
}

// columnsOf is how wide a terminal shows text. Package tabwriter counts runes instead.
func columnsOf(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
