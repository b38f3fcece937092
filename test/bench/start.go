package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/bench/report"
	"github.com/penstock-connect/penstock/test/counter"
	"github.com/penstock-connect/penstock/test/rig"
)

// starters are the workers, with Java tuned for a quick start and not for load.
func (b *bench) starters() []contestant {
	if b.against != "" {
		return b.builds()
	}
	return []contestant{penstock, javaDefault, javaQuick}
}

var javaQuick = contestant{name: javaTuned.name, role: report.Peer, jvm: &rig.JVM{}}

// cluster is a group's state in Kafka, on which workers start one after another.
type cluster struct {
	*bench
	options rig.WorkerOptions
}

func (b *bench) newCluster(o rig.WorkerOptions) cluster {
	o.Group = rig.Name("group")
	return cluster{b, o}
}

// during runs a healthy worker for as long as use takes.
func (k cluster) during(c contestant, use func(*rig.Worker) error) error {
	w, err := k.launch(c, k.options)
	if err != nil {
		return err
	}
	return k.finish(w, use(w))
}

// finish stops a worker in good order, so that it stores offsets and leaves its group.
func (b *bench) finish(w *rig.Worker, err error) error {
	defer w.Stop()
	b.saveProfile(w.Process)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, w.Tail())
	}
	_, err = w.Term()
	return err
}

// timeStart starts a worker and times it until ready. After that, more may add
// to the sample.
func (k cluster) timeStart(c contestant, ready func(*rig.Worker) (bool, error), more func(*rig.Worker, sample) error) (sample, error) {
	k.options.NoWait = true
	w, err := k.launch(c, k.options)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	err = k.await("the worker's start", func() (bool, error) {
		if !w.Running() {
			return false, errors.New("the worker has exited")
		}
		return ready(w)
	})
	got := sample{seconds: time.Since(began).Seconds()}
	if err == nil && more != nil {
		err = more(w, got)
	}
	return got, k.finish(w, err)
}

// holds gives a condition that is met once a topic has so many records.
func (b *bench) holds(topic string, records int) func() (bool, error) {
	return func() (bool, error) {
		written, err := b.committed(topic)
		return written >= int64(records), err
	}
}

// allRun is met once the worker itself runs so many connectors, each with a task.
func allRun(connectors int) func(*rig.Worker) (bool, error) {
	return func(w *rig.Worker) (bool, error) {
		var all map[string]struct{ Status rig.Status }
		if w.Get("/connectors?expand=status", &all) != nil {
			return false, nil // still starting
		}
		runs := func(s rig.State) bool { return s.State == "RUNNING" && s.WorkerID == w.Addr }
		for _, c := range all {
			if !runs(c.Status.Connector) || len(c.Status.Tasks) != 1 || !runs(c.Status.Tasks[0]) {
				return false, nil
			}
		}
		return len(all) == connectors, nil
	}
}

// trickle is a cluster with one stored connector, which has a new record to copy at each start.
type trickle struct {
	cluster
	data          dataset
	input, output string
}

// feed adds a record to the input.
func (t *trickle) feed() error {
	t.data.records++
	return t.kafka.Produce(t.data.record(t.input, t.data.records-1))
}

func (b *bench) newTrickle(c contestant) (*trickle, error) {
	const alias = "copy"
	t := &trickle{cluster: b.newCluster(rig.WorkerOptions{Mirror: true}), data: dataset{partitions: 1, valueSize: 100}, input: rig.Name("in")}
	t.output = alias + "." + t.input
	if err := errors.Join(b.kafka.CreateTopic(t.input, 1, nil), b.kafka.CreateTopic(t.output, 1, nil), t.feed()); err != nil {
		return nil, err
	}
	return t, t.during(c, func(w *rig.Worker) error {
		if err := b.create(c.member(w), alias, b.mirrorConfig(c, alias, t.input)); err != nil {
			return err
		}
		return b.await("the first record", b.holds(t.output, 1))
	})
}

// pass times a start until the new record is copied, and reads the worker's memory a second later.
func (t *trickle) pass(c contestant) (sample, error) {
	if err := t.feed(); err != nil {
		return nil, err
	}
	copied := t.holds(t.output, t.data.records)
	return t.timeStart(c, func(*rig.Worker) (bool, error) { return copied() }, func(w *rig.Worker, got sample) error {
		time.Sleep(time.Second)
		used, err := w.Usage()
		got[idleMemory], got[peakMemory] = float64(used.Resident)/mebibyte, float64(used.Peak)/mebibyte
		return errors.Join(err, t.check(t.output, t.data.exactCopy()))
	})
}

// perProduct makes sides whose state is prepared once for each Penstock and once for Java.
func perProduct[State any](b *bench, prepare func(contestant) (State, error), pass func(State, contestant) (sample, error)) (sides []side) {
	states := map[string]State{}
	for _, c := range b.starters() {
		product := c.name
		if c.jvm != nil {
			product = "Java"
		}
		sides = append(sides, side{name: c.name, role: c.role, pass: func() (_ sample, err error) {
			state, prepared := states[product]
			if !prepared {
				if state, err = prepare(c); err != nil {
					return nil, err
				}
				states[product] = state
			}
			return pass(state, c)
		}})
	}
	return sides
}

func startSides(b *bench) ([]side, error) {
	return perProduct(b, b.newTrickle, (*trickle).pass), nil
}

// restartSides use the counter source, which does next to nothing in either
// product, so that the row is about the workers.
func restartSides(b *bench) ([]side, error) {
	connectors := b.scaled(200, 1)
	jars, err := rig.KafkaClassPath()
	if err != nil {
		return nil, err
	}
	classes, err := compile("test/counter/java", jars)
	if err != nil {
		return nil, err
	}
	prepare := func(c contestant) (cluster, error) {
		k := b.newCluster(rig.WorkerOptions{Main: counterMain, ClassPath: rig.ClassPath{classes}})
		output := k.options.Group
		err := b.kafka.CreateTopic(output, 1, nil)
		if err == nil {
			err = k.populate(c, connectors, output, connectors,
				settings{"connector.class": counter.Class, "topic": output, "limit": "1", "interval.ms": "500"})
		}
		if err == nil && c.jvm != nil { // Java may want to write its own task configs first
			err = k.during(javaQuick, func(w *rig.Worker) error {
				return b.await("the connectors", func() (bool, error) { return allRun(connectors)(w) })
			})
		}
		return k, err
	}
	return perProduct(b, prepare, func(k cluster, c contestant) (sample, error) {
		got, err := k.timeStart(c, allRun(connectors), nil)
		if err != nil {
			return nil, err
		}
		return got, k.checkCounters(connectors)
	}), nil
}

// populate creates connectors for a contestant, and stops once they have written so
// many records. Penstock does it for Java too, since it is the quicker at it.
func (k cluster) populate(c contestant, connectors int, output string, records int, config settings) error {
	if c.jvm != nil {
		c = penstock
	}
	return k.during(c, func(w *rig.Worker) error {
		for i := range connectors {
			if err := k.create(c.member(w), "connector-"+itoa(i), config); err != nil {
				return err
			}
		}
		if err := k.await("the connectors", func() (bool, error) { return allRun(connectors)(w) }); err != nil {
			return err
		}
		return k.await("the connectors' records", k.holds(output, records))
	})
}

// checkCounters sees that no restart made a counter write its one record again.
func (k cluster) checkCounters(connectors int) error {
	total, right := 0, 0
	err := k.kafka.Scan(k.options.Group, rig.ReadCommitted, func(r *kgo.Record) {
		if total++; string(r.Key) == "0" && string(r.Value) == "0" {
			right++
		}
	})
	if err == nil && (total != connectors || right != connectors) {
		err = fmt.Errorf("%d counters wrote %d records, of which %d are right", connectors, total, right)
	}
	return err
}
