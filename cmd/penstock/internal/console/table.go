package console

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table collects rows, to print them in aligned columns.
type Table struct{ lines []string }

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
	t.lines = append(t.lines, strings.Join(texts, "\t"))
}

// Print writes the table and an empty line, or nothing if it has no rows.
func (t *Table) Print(w io.Writer) {
	if len(t.lines) == 1 {
		return
	}
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(aligned, strings.Join(t.lines, "\n"), "\n\n")
	_ = aligned.Flush() // there is nowhere to report a closed output
}
