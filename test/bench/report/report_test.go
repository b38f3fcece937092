package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func figure(higher bool, target Target, subject []float64, peers ...float64) Figure {
	f := Figure{Metric: Metric{"units", higher}, Target: target, Series: []Series{{Side: "Ours", Role: Subject, Values: subject}}}
	for i, value := range peers {
		f.Series = append(f.Series, Series{Side: "Peer " + string(rune('A'+i)), Role: Peer, Values: []float64{value}})
	}
	return f
}

func limited(f Figure, limit float64) Figure {
	f.Series = append(f.Series, Series{Side: "Limit", Role: Limit, Values: []float64{limit}})
	return f
}

func TestOnlyAPeerFarBehindAnotherIsOutclassed(t *testing.T) {
	for higher, want := range map[bool]string{true: "Peer A", false: "Peer C"} {
		f := figure(higher, Target{}, []float64{1}, 10, 14, 20)
		for _, s := range f.Series {
			if got := f.Outclassed(s.Side); got != (s.Side == want) {
				t.Errorf("where higher is better: %v, %s is outclassed: %v", higher, s.Side, got)
			}
		}
	}
}

func TestATargetIsJudgedAgainstTheBetterPeer(t *testing.T) {
	for name, c := range map[string]struct {
		figure Figure
		holds  bool
	}{
		"the median counts":     {figure(true, Target{AtLeast: 3}, []float64{1, 30, 31}, 5, 10), true},
		"short of the faster":   {figure(true, Target{AtLeast: 3}, []float64{29}, 5, 10), false},
		"above the smaller":     {figure(false, Target{AtMost: 0.2}, []float64{30}, 100, 500), false},
		"within both bounds":    {figure(false, Target{AtMost: 0.2, Ceiling: 150}, []float64{20}, 500, 100), true},
		"above the ceiling":     {figure(false, Target{AtMost: 0.2, Ceiling: 150}, []float64{151}, 1000), false},
		"no peer to compare to": {figure(false, Target{AtMost: 1}, []float64{1}), false},
		"near the limit":        {limited(figure(true, Target{AtLeast: 2, OfLimit: 0.6}, []float64{60}, 10), 100), true},
		"far from the limit":    {limited(figure(true, Target{AtLeast: 2, OfLimit: 0.6}, []float64{59}, 10), 100), false},
		"no limit measured":     {figure(true, Target{OfLimit: 0.6}, []float64{60}, 10), false},
		"always zero":           {figure(false, Target{Zero: true}, []float64{0, 0, 0}, 10), true},
		"once above zero":       {figure(false, Target{Zero: true}, []float64{0, 1, 0}, 10), false},
		"not measured":          {figure(false, Target{Ceiling: 40}, nil), false},
	} {
		if got := (Row{Figures: []Figure{c.figure}}).Holds(); got != c.holds {
			t.Errorf("%s: holds is %v", name, got)
		}
	}
}

func TestPublishReplacesOnlyTheFigures(t *testing.T) {
	good := figure(true, Target{AtLeast: 2}, []float64{27_000, 30_000, 33_000}, 10_000)
	results := Results{Rows: []Row{
		{Name: "a", Title: "A & B", Figures: []Figure{good}},
		{Name: "b", Title: "Broken", Figures: []Figure{good}, Error: "a record is missing\nand a log"},
	}}
	stem := filepath.Join(t.TempDir(), "page")
	if err := os.WriteFile(stem+".md", []byte("top\n"+beginMark+"stale\n"+endMark+"bottom\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := results.Publish(stem + ".md"); err != nil {
		t.Fatal(err)
	}
	page, _ := os.ReadFile(stem + ".md")
	for text, wanted := range map[string]bool{
		"top\n": true, "bottom\n": true, "30.0 k ±10%": true, "3.00x | ≥ 2x   | yes": true, "| **failed**": true,
		"a record is missing": true, "and a log": false, "stale": false,
	} {
		if strings.Contains(string(page), text) != wanted {
			t.Errorf("%q is wanted: %v, in\n%s", text, wanted, page)
		}
	}
	var chart struct {
		Titles []string `xml:"g>text"`
	}
	svg, _ := os.ReadFile(stem + ".svg")
	if err := xml.Unmarshal(svg, &chart); err != nil || len(chart.Titles) == 0 || chart.Titles[0] != "A & B" {
		t.Errorf("the chart has %q: %v", chart.Titles, err)
	}
	if saved, err := Load(stem + ".json"); err != nil || !reflect.DeepEqual(saved, results) {
		t.Errorf("saved %+v: %v", saved, err)
	}
}
