package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/test/bench/report"
	"github.com/penstock-connect/penstock/test/rig"
)

var errOutOfTime = errors.New("the time given by -budget is used up")

// bench is what the rows share.
type bench struct {
	options
	ctx    context.Context // ends with the budget
	cancel context.CancelFunc
	kafka  *rig.Kafka
	inputs map[dataset]string // topics
	// afterRow frees what only the current row needs.
	afterRow []func()

	// kept are the processes that stay warm while rows of one fleet follow each other.
	fleet string
	kept  map[string]*member
}

// member is a kept process. It is frozen except during its own passes.
type member struct {
	*rig.Process
	rig.REST
	java bool
	// hosts marks a Penstock that runs Java plugins. Its JVM, once found, counts as part of it.
	hosts  bool
	jvm    int
	worked time.Duration
}

func startBench(o options) (*bench, error) {
	b := &bench{options: o, inputs: map[dataset]string{}, kept: map[string]*member{}}
	b.ctx, b.cancel = context.WithTimeoutCause(context.Background(), o.budget, errOutOfTime)
	var err error
	b.kafka, err = rig.StartKafka(rig.KafkaOptions{
		JVM: rig.JVM{FullJIT: true, Heap: "1g"}, Proxied: true,
		Properties: map[string]string{
			"log.segment.delete.delay.ms": "0", // a checked output frees its disk at once
			"log.retention.ms":            "-1",
			// The rest are Kafka's defaults, which the rig lowers.
			"num.network.threads": "3", "num.io.threads": "8",
		},
	})
	return b, err
}

func (b *bench) stop() {
	b.changeFleet("")
	b.kafka.Stop()
	b.cancel()
}

func (b *bench) changeFleet(fleet string) {
	for _, m := range b.kept {
		b.saveProfile(m.Process)
		m.Stop()
	}
	clear(b.kept)
	b.fleet = fleet
}

// scaled applies -size to a number, and keeps it a positive multiple of step.
func (b *bench) scaled(n, step int) int { return max(int(float64(n)*b.size)/step, 1) * step }

// await tries done until it is true. The pauses stay a small share of the time taken.
func (b *bench) await(what string, done func() (bool, error)) error {
	return b.awaitFor(b.patience, what, done)
}

func (b *bench) awaitFor(limit time.Duration, what string, done func() (bool, error)) error {
	for began := time.Now(); ; {
		ok, err := done()
		switch {
		case ok || err != nil:
			return err
		case time.Since(began) > limit:
			return fmt.Errorf("waited %v for %s", limit, what)
		case b.ctx.Err() != nil:
			return context.Cause(b.ctx)
		}
		time.Sleep(min(2*time.Millisecond+time.Since(began)/50, 50*time.Millisecond))
	}
}

// row is one experiment: sides take turns, and each pass yields a sample.
type row struct {
	name, title string
	// fleet names the kept processes that the row may share with the one before.
	fleet string
	scale bool
	// once rows take too long to repeat, and do not depend on the machine's speed by much.
	once bool
	// waiting rows spend their time on the link, so a warm process needs no pass to get used to them.
	waiting bool
	// noisy rows vary too much for one run to rule out a Java setup.
	noisy bool
	// unreleased rows measure what no released build has, so -against leaves them out.
	unreleased bool
	goals      []goal
	sides      func(*bench) ([]side, error)
}

type goal struct {
	metric report.Metric
	target report.Target
}

// sample is what one pass measured.
type sample map[report.Metric]float64

// side is one contestant of a row.
type side struct {
	name string
	role report.Role
	// pass runs once and checks the output.
	pass func() (sample, error)
	// warm says whether the following passes may count. Nil means that all do.
	warm func() bool
}

// runRow reports a failure in the row it returns, with what was measured.
func (b *bench) runRow(r row) report.Row {
	began := time.Now()
	if r.fleet != b.fleet {
		b.changeFleet(r.fleet)
	}
	result := report.Row{Name: r.name, Title: r.title, Scale: r.scale}
	for _, g := range r.goals {
		result.Figures = append(result.Figures, report.Figure{Metric: g.metric, Target: g.target})
	}
	if err := b.takeTurns(r, result.Figures); err != nil {
		result.Error = err.Error()
		b.changeFleet("")
	}
	for _, free := range b.afterRow {
		free()
	}
	b.afterRow = nil
	result.Seconds = time.Since(began).Round(time.Second).Seconds()
	return result
}

// takeTurns warms each side and then alternates them. A side that fails drops out.
// So does a Java setup that its first run leaves far behind the other; that run still counts.
func (b *bench) takeTurns(r row, figures []report.Figure) (failures error) {
	if b.ctx.Err() != nil {
		return context.Cause(b.ctx)
	}
	sides, err := r.sides(b)
	if err != nil {
		return err
	}
	sides = slices.DeleteFunc(sides, func(s side) bool { return !selects(b.sides, s.name) })
	fails := func(s side, counts bool) bool {
		got, err := sample(nil), context.Cause(b.ctx)
		if err == nil {
			got, err = s.pass()
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
			return true
		}
		log.Printf("%s, %s: %.4g %s (counts: %v)", r.name, s.name, got[figures[0].Metric], figures[0].Unit, counts)
		record(figures, s, got, counts)
		return false
	}
	sides = slices.DeleteFunc(sides, func(s side) bool {
		for cold := s.warm != nil && (!r.waiting || !s.warm()); cold; cold = !s.warm() {
			if fails(s, false) {
				return true
			}
		}
		return false
	})
	for run, began := 0, time.Now(); len(sides) > 0 && (run < b.runs || time.Since(began) < b.turns); run++ {
		sides = slices.DeleteFunc(sides, func(s side) bool { return fails(s, true) })
		if r.once {
			break
		}
		if run < b.runs { // -turns follows these
			began = time.Now()
		}
		if run == 0 && !r.noisy {
			sides = slices.DeleteFunc(sides, func(s side) bool { return figures[0].Outclassed(s.name) })
		}
		if b.against != "" { // the margin is narrow, so neither build always goes first
			slices.Reverse(sides)
		}
	}
	return failures
}

func record(figures []report.Figure, s side, got sample, counts bool) {
	for i := range figures {
		f := &figures[i]
		value, measured := got[f.Metric]
		if !measured {
			continue
		}
		at := slices.IndexFunc(f.Series, func(series report.Series) bool { return series.Side == s.name })
		if at < 0 {
			at, f.Series = len(f.Series), append(f.Series, report.Series{Side: s.name, Role: s.role})
		}
		if series := &f.Series[at]; counts {
			series.Values = append(series.Values, value)
		} else {
			series.WarmUp = append(series.WarmUp, value)
		}
	}
}

// keep returns a contestant's kept process, and starts it if there is none.
func (b *bench) keep(c contestant, start func() (*member, error)) (m *member, err error) {
	if m = b.kept[c.name]; m == nil {
		if m, err = start(); err == nil {
			b.kept[c.name] = m
		}
	}
	return m, err
}

// keptSide is a side whose process lives through the fleet's rows. Each row
// gives it a pass to warm up, and a JVM more until it has worked for -warm-up.
func (b *bench) keptSide(c contestant, start func() (*member, error), pass func(*member) (sample, error)) side {
	return side{
		name: c.name, role: c.role,
		warm: func() bool {
			m := b.kept[c.name]
			return m != nil && (c.jvm == nil && !m.hosts || m.worked >= b.warmUp)
		},
		pass: func() (got sample, err error) {
			m, err := b.keep(c, start)
			if err != nil {
				return nil, err
			}
			m.Thaw()
			if !m.hosts { // it would wake to find that its JVM has not answered for long
				defer m.Freeze()
			}
			if err = m.forgetPeak(); err == nil {
				got, err = pass(m)
			}
			if !m.Running() {
				err = errors.Join(errors.New("the process has exited"), err)
			}
			if err != nil {
				return nil, fmt.Errorf("%w\n%s", err, m.Tail())
			}
			return got, nil
		},
	}
}
