package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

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

func TestTheCheckerFindsFaultsInPartialAndRepeatedCopies(t *testing.T) {
	data := dataset{records: 3, partitions: 1, valueSize: 20}
	compressed := data
	compressed.codec = "zstd"
	for _, c := range []struct {
		checker
		numbers []int
		want    string
	}{
		{checker{dataset: data, copies: 1, partial: true}, []int{0, 1}, ""},
		{checker{dataset: data, copies: 1, partial: true}, []int{0, 2}, "out of place"},
		{checker{dataset: data, copies: 1, partial: true}, []int{0, 0}, "arrived 2 times"},
		{checker{dataset: data, copies: 2}, []int{0, 1, 0, 2, 1, 2}, ""},
		{checker{dataset: data, copies: 2}, []int{0, 1, 1, 0, 2, 2}, "out of place"},
		{checker{dataset: data, copies: 2}, []int{0, 1, 2, 0, 1}, "arrived 1 times"},
		{checker{dataset: compressed, copies: 1}, []int{0, 1, 2}, "not compressed with zstd"},
	} {
		c.inPlace = true
		for _, n := range c.numbers {
			c.visit(data.record("t", n))
		}
		if err := c.result(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", c.numbers, err, c.want)
		}
	}
}

func TestTheForwardingLoopTakesOnlyWholeAndSoundBatches(t *testing.T) {
	compressor, err := kgo.DefaultCompressor(kgo.Lz4Compression())
	if err != nil {
		t.Fatal(err)
	}
	w := batchWriter{sequences: map[int32]uint32{}, request: kmsg.ProduceRequest{Topics: make([]kmsg.ProduceRequestTopic, 1)}}
	batch := tinyLZ4.batch(0, 2, compressor)
	w.add(0, batch)
	log := slices.Concat(batch, batch, batch[:100])
	if batches, err := splitBatches(nil, log); len(batches) != 2 || err != nil {
		t.Errorf("got %d batches and %v, want 2", len(batches), err)
	}
	log[len(batch)-1]++
	if _, err := splitBatches(nil, log); err == nil {
		t.Error("a damaged batch passed")
	}
}

func TestARowsNameChoosesThatRowAlone(t *testing.T) {
	for list, want := range map[string]int{"pubsub": 1, "pubsub-": 3, "far-source,json": 5, "": len(rows()), "none": 0} {
		if got := len(chooseRows(list)); got != want {
			t.Errorf("%q chose %d rows, want %d", list, got, want)
		}
	}
}

func TestAFailoverCountsEachRecordReadAgainOrSkipped(t *testing.T) {
	data := dataset{records: 10, partitions: 1, valueSize: 20}
	for offset, want := range map[int64]resumed{105: {}, 104: {reread: 1}, 106: {skipped: 1}, 0: {reread: 5}} {
		var got resumed
		for n := range data.records {
			r := data.record("t", n)
			r.Offset = 100 + int64(n)
			got.add(r, 5, offset)
		}
		if got != want {
			t.Errorf("from offset %d: got %+v, want %+v", offset, got, want)
		}
	}
}
