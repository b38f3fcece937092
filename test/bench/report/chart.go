package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	panelWidth, panelsAcross = 440, 2
	labelWidth, longestBar   = 105, 260
	barPitch, panelHeight    = 18, 112
)

var colours = map[Role]string{Subject: "#0969da", Peer: "#8c959f", Limit: "#d0d7de"}

// Chart is an SVG image with a panel of bars for the first figure of each
// comparison with Java. Whiskers span the runs.
func (r *Results) Chart() string {
	var panels strings.Builder
	count := 0
	for _, row := range r.Rows {
		if row.Scale || row.Error != "" || len(row.Figures) == 0 {
			continue
		}
		fmt.Fprintf(&panels, "<g transform=\"translate(%d %d)\">\n%s</g>\n",
			12+count%panelsAcross*panelWidth, 24+count/panelsAcross*panelHeight, panel(row.Title, row.Figures[0]))
		count++
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>Penstock beside Java</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, panelsAcross*panelWidth+12, (count+panelsAcross-1)/panelsAcross*panelHeight+12, panels.String())
}

func panel(title string, f Figure) string {
	series := slices.DeleteFunc(slices.Clone(f.Series), func(s Series) bool { return len(s.Values) == 0 })
	largest := 1e-9
	for _, s := range series {
		largest = max(largest, slices.Max(s.Values))
	}
	better := "less"
	if f.HigherIsBetter {
		better = "more"
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, "<text font-weight=\"bold\">%s</text>\n<text y=\"14\" font-size=\"11\" fill=\"#59636e\">%s; %s is better</text>\n",
		html.EscapeString(title), html.EscapeString(f.Unit), better)
	x := func(value float64) float64 { return labelWidth + longestBar*value/largest }
	for i, s := range series {
		y, high := 20+i*barPitch, x(slices.Max(s.Values))
		fmt.Fprintf(&svg, `<text y="%d">%s</text>`, y+11, html.EscapeString(s.Side))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, labelWidth, y, x(s.Median())-labelWidth, colours[s.Role])
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/>`, x(slices.Min(s.Values)), y+7, high)
		fmt.Fprintf(&svg, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", high+5, y+11, number(s.Median()))
	}
	return svg.String()
}
