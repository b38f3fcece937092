package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

// quiet is how long a transactional output must stand still to count as whole,
// since its offsets count markers too.
const quiet = 1500 * time.Millisecond

// reading is a look at an output, at the process that writes it and at the broker.
type reading struct {
	at      time.Time
	written int64
	rig.Usage
	brokerCPU time.Duration
}

// progress is three readings of a drain.
type progress struct {
	created reading // before the connector exists
	first   reading // the last with no output, committed or not
	last    reading // the first with all the output, or the end of the window
}

func (p progress) elapsed() time.Duration { return p.last.at.Sub(p.first.at) }

// drain is one connector's working through a backlog.
type drain struct {
	name, output  string
	config        settings
	records       int
	transactional bool
	// count, if set, counts an output that is not in Kafka.
	count func(output string) (int64, error)
	// window, if set, ends the drain at the first new output after that long, or
	// after half as long again.
	window time.Duration
}

func (b *bench) committed(topic string) (sum int64, err error) {
	ends, err := b.kafka.EndOffsets(topic, rig.ReadCommitted)
	for _, end := range ends {
		sum += end
	}
	return sum, err
}

func (b *bench) brokerCPU() (time.Duration, error) { return cpuTime(b.kafka.Brokers[0].Pid()) }

func (b *bench) read(m *member, written int64) (now reading, err error) {
	now.written = written
	if now.Usage, err = m.usage(); err == nil {
		now.brokerCPU, err = b.brokerCPU()
	}
	now.at = time.Now()
	return now, err
}

// start creates the connector and follows its output. It leaves the connector running.
func (d drain) start(b *bench, m *member) (progress, error) {
	return d.follow(b, m, func() error { return b.create(m, d.name, d.config) })
}

// follow calls begin, and then watches the output until it is whole or the window ends.
func (d drain) follow(b *bench, m *member, begin func() error) (p progress, err error) {
	if p.created, err = b.read(m, 0); err == nil {
		err = begin()
	}
	if err != nil {
		return p, err
	}
	p.first, p.last = p.created, p.created
	begun, lastLook := false, time.Now()
	err = b.awaitFor(b.patience+2*d.window, "the output", func() (bool, error) {
		count := b.committed
		if d.count != nil {
			count = d.count
		} else if !begun && d.transactional { // the first transaction's work must count
			count = b.kafka.Count
		}
		written, err := count(d.output)
		if err != nil {
			return false, err
		}
		now, err := b.read(m, written)
		switch {
		case err != nil:
			return false, err
		case written == 0 && !begun:
			p.first = now
		case !begun && d.transactional:
			begun = true
		case written > p.last.written || d.window > 0 && now.at.Sub(p.first.at) > d.window*3/2:
			begun, p.last, lastLook = true, now, now.at
		}
		if now.at.Sub(lastLook) > 2*time.Second {
			lastLook, err = now.at, failedTask(m.REST, d.name)
		}
		whole := p.last.written >= int64(d.records) && (!d.transactional || now.at.Sub(p.last.at) > quiet)
		return whole || d.window > 0 && p.elapsed() >= d.window, err
	})
	m.worked += max(p.elapsed(), 0)
	return p, err
}

// measure runs the drain to its end, deletes the connector and gives the rates.
func (d drain) measure(b *bench, m *member) (sample, error) {
	p, err := d.start(b, m)
	return p.rates(m, d.records), errors.Join(err, m.DeleteConnector(d.name))
}

// rates leaves out the time before the first output, and with a JVM the CPU too.
// Otherwise CPU counts from the start, since what it has read ahead by its
// first output may be much of a short run.
func (p progress) rates(m *member, records int) sample {
	from := p.created
	if m.java || m.hosts {
		from = p.first
	}
	got := rates(records, p.last.CPU-from.CPU, p.elapsed())
	got[peakMemory], got[brokerCPU] = float64(p.last.Peak)/mebibyte, perMillion(p.last.brokerCPU-from.brokerCPU, records)
	return got
}

func rates(records int, cpu, wall time.Duration) sample {
	return sample{perCPU: float64(records) / cpu.Seconds(), perSecond: float64(records) / wall.Seconds()}
}

func perMillion(cpu time.Duration, records int) float64 {
	return cpu.Seconds() * 1e6 / float64(records)
}

func failedTask(api rig.REST, connector string) error {
	status, _ := api.Status(connector) // there may be none yet
	states := append(status.Tasks, status.Connector)
	if i := slices.IndexFunc(states, func(s rig.State) bool { return s.State == "FAILED" }); i >= 0 {
		return fmt.Errorf("%s has failed: %s", connector, states[i].Trace)
	}
	return nil
}
