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

// reading is a look at an output and at the process that writes it.
type reading struct {
	at      time.Time
	written int64
	rig.Usage
}

// drain is one connector's working through a backlog.
type drain struct {
	name, output  string
	config        settings
	records       int
	transactional bool
}

func (b *bench) committed(topic string) (sum int64, err error) {
	ends, err := b.kafka.EndOffsets(topic, rig.ReadCommitted)
	for _, end := range ends {
		sum += end
	}
	return sum, err
}

// run creates the connector, and deletes it once all is written. It returns the
// last reading with no output and the first with all of it, so that a
// connector's start does not count.
func (d drain) run(b *bench, m *member) (first, last reading, err error) {
	if first.Usage, err = usage(m.Process); err != nil {
		return first, last, err
	}
	first.at = time.Now()
	if err := m.CreateConnector(d.name, d.config); err != nil {
		return first, last, err
	}
	lastLook := time.Now()
	err = b.await("the output", func() (done bool, err error) {
		now := reading{}
		if now.written, err = b.committed(d.output); err != nil {
			return false, err
		}
		if now.Usage, err = usage(m.Process); err != nil {
			return false, err
		}
		if now.at = time.Now(); now.written == 0 {
			first = now
		}
		if now.written > last.written {
			last = now
		} else if now.at.Sub(lastLook) > 2*time.Second {
			lastLook, err = now.at, failedTask(m.REST, d.name)
		}
		return last.written >= int64(d.records) && (!d.transactional || now.at.Sub(last.at) > quiet), err
	})
	m.worked += last.at.Sub(first.at)
	return first, last, errors.Join(err, m.DeleteConnector(d.name))
}

// measure runs the drain and gives its rates.
func (d drain) measure(b *bench, m *member) (sample, error) {
	first, last, err := d.run(b, m)
	got := rates(d.records, last.CPU-first.CPU, last.at.Sub(first.at))
	got[peakMemory] = float64(last.Peak) / mebibyte
	return got, err
}

func rates(records int, cpu, wall time.Duration) sample {
	return sample{perCPU: float64(records) / cpu.Seconds(), perSecond: float64(records) / wall.Seconds()}
}

func failedTask(api rig.REST, connector string) error {
	status, _ := api.Status(connector) // there may be none yet
	states := append(status.Tasks, status.Connector)
	if i := slices.IndexFunc(states, func(s rig.State) bool { return s.State == "FAILED" }); i >= 0 {
		return fmt.Errorf("%s has failed: %s", connector, states[i].Trace)
	}
	return nil
}
