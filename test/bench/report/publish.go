package report

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	beginMark = "<!-- figures: made by `make bench-docs` -->\n"
	endMark   = "<!-- end of figures -->\n"
)

// Publish puts the results in a Markdown page between its marks, and beside the
// page as JSON and as a chart.
func (r *Results) Publish(page string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), beginMark)
	_, after, found := strings.Cut(rest, endMark)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", page, beginMark, endMark)
	}
	stem := strings.TrimSuffix(page, filepath.Ext(page))
	figures := fmt.Sprintf("\n![Penstock beside Java](%[1]s.svg)\n\n%[2]s\nEvery run is in [%[1]s.json](%[1]s.json).\n\n",
		filepath.Base(stem), r.Markdown())
	return errors.Join(
		r.Save(stem+".json"),
		os.WriteFile(stem+".svg", []byte(r.Chart()), 0o644),
		os.WriteFile(page, []byte(before+beginMark+figures+endMark+after), 0o644))
}
