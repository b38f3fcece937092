package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/bench/report"
)

func TestTheCheckerFindsEachKindOfFault(t *testing.T) {
	data := dataset{records: 6, partitions: 2, valueSize: 20}
	type records = []*kgo.Record
	for want, spoil := range map[string]func(records) records{
		"":                func(r records) records { return r },
		"empty":           func(records) records { return nil },
		"arrived 0 times": func(r records) records { return r[:5] },
		"arrived 2 times": func(r records) records { return append(r, r[5]) },
		"no such record":  func(r records) records { return append(r, data.record("t", 6)) },
		"out of place":    func(r records) records { slices.Reverse(r); return r },
		"with headers":    func(r records) records { r[1].Value = r[2].Value; return r },
		"timestamp":       func(r records) records { r[1].Timestamp = timeOf(1000); return r },
	} {
		var output records
		for n := range data.records {
			output = append(output, data.record("t", n))
		}
		c := data.exactCopy()
		for _, r := range spoil(output) {
			c.visit(r)
		}
		if err := c.result(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSidesTakeTurnsPastAFailure(t *testing.T) {
	var order string
	named := func(name string, err error) side {
		return side{name: name, role: report.Subject, warm: func() bool { return true }, pass: func() (sample, error) {
			order += name
			return sample{seconds: float64(len(order))}, err
		}}
	}
	b := &bench{options: options{runs: 2}, ctx: t.Context()}
	got := b.runRow(row{goals: []goal{{metric: seconds}}, sides: func(*bench) ([]side, error) {
		return []side{named("a", nil), named("b", errors.New("broke")), named("c", nil)}, nil
	}})
	if order != "abcacac" || got.Error != "b: broke" || got.Holds() || !slices.Equal(got.Figures[0].Series[0].Values, []float64{4, 6}) {
		t.Errorf("ran %s, and got %+v", order, got)
	}
}

func TestAFigureOverTenPercentWorseThanTheReleaseFailsItsRow(t *testing.T) {
	released := sample{perCPU: 100, seconds: 100}
	for name, c := range map[string]struct {
		today sample
		holds bool
	}{
		"a little worse": {sample{perCPU: 91, seconds: 109}, true},
		"much better":    {sample{perCPU: 300, seconds: 30}, true},
		"a lower rate":   {sample{perCPU: 89, seconds: 100}, false},
		"a longer time":  {sample{perCPU: 100, seconds: 111}, false},
	} {
		var order []report.Role
		b := &bench{options: options{runs: 2, against: "abc"}, ctx: t.Context()}
		r := row{goals: []goal{{perCPU, report.Target{AtLeast: 5}}, {metric: seconds}}, sides: func(b *bench) (sides []side, _ error) {
			for i, build := range b.workers() {
				sides = append(sides, side{name: build.name, role: build.role, pass: func() (sample, error) {
					order = append(order, build.role)
					return []sample{c.today, released}[i], nil
				}})
			}
			return sides, nil
		}}
		if got := b.runRow(r.noWorse()); got.Holds() != c.holds {
			t.Errorf("%s: got %+v", name, got)
		}
		if want := []report.Role{report.Subject, report.Peer, report.Peer, report.Subject}; !slices.Equal(order, want) {
			t.Errorf("%s: ran %v, want %v", name, order, want)
		}
	}
}
