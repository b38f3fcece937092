package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	// causeDue is how soon a status must tell of a fault.
	causeDue = 30 * time.Second
	// answerDue is the longest that a read may take.
	answerDue = 5 * time.Second
)

// outage kills the workers' only broker while both sources are fed. The workers
// have their default settings.
func outage(duration time.Duration, rate int) error {
	if duration < 2*causeDue {
		return fmt.Errorf("-duration is %v: use %v or more", duration, 2*causeDue)
	}
	source, err := rig.StartKafka(rig.KafkaOptions{})
	if err != nil {
		return err
	}
	defer source.Stop()
	kafka, err := rig.StartKafka(rig.KafkaOptions{})
	if err != nil {
		return err
	}
	defer kafka.Stop()
	return withBed(bedOptions{mode: atLeastOnce, source: source, kafka: kafka, rate: rate}, func(b *bed) error {
		before, err := b.sample()
		if err != nil {
			return err
		}
		log.Printf("before: %v; Kafka goes down for %v", before, duration)
		fed := b.flows[kafkaFlow].fed.Load() + b.flows[pubsubFlow].fed.Load()
		kafka.Brokers[0].Kill()
		samples, err := b.watchOutage(duration)
		if err != nil {
			return err
		}
		growth := flat(samples)
		if err := kafka.Brokers[0].Start(); err != nil {
			return err
		}
		back, backlog := time.Now(), b.flows[kafkaFlow].fed.Load()+b.flows[pubsubFlow].fed.Load()-fed
		// The backlog grows with the outage, and so does the time allowed.
		if err := b.awaitRecovery(max(duration, patience)); err != nil {
			return fmt.Errorf("the backlog did not drain: %w", err)
		}
		log.Printf("a backlog of %d records drained %.0f s after Kafka was back", backlog, time.Since(back).Seconds())
		for _, w := range b.workers {
			if usage, err := w.Usage(); err == nil {
				log.Printf("worker %s peaked at %d MiB resident", w.Addr, usage.Peak/mebibyte)
			}
		}
		return errors.Join(growth, b.judge())
	})
}

// judge drains the flows, and returns an error unless the mode's promise was kept.
func (b *bed) judge() error {
	verdicts, err := b.drain()
	for _, v := range verdicts {
		log.Print(v)
		err = errors.Join(err, v.broken(b.mode))
	}
	return err
}

// watchOutage samples the workers each second, and checks their answers.
func (b *bed) watchOutage(duration time.Duration) (samples []sample, err error) {
	var slowest, told time.Duration
	for start := time.Now(); time.Since(start) < duration; time.Sleep(time.Second) {
		took, err := b.slowestRead()
		if slowest = max(slowest, took); err != nil || took > answerDue {
			return nil, errors.Join(fmt.Errorf("a read failed or was slow, after %v", took), err)
		}
		switch err := b.tellsCause(); {
		case err != nil && time.Since(start) > causeDue:
			return nil, fmt.Errorf("%v into the outage: %w", time.Since(start).Round(time.Second), err)
		case err != nil:
			told = 0
		case told == 0:
			told = time.Since(start)
		}
		s, err := b.sample()
		if err != nil {
			return nil, err
		}
		if samples = append(samples, s); len(samples)%60 == 0 {
			log.Print(s)
		}
	}
	log.Printf("every status told the cause from %.0f s on; the slowest read took %v", told.Seconds(), slowest.Round(time.Millisecond))
	return samples, nil
}

func (b *bed) slowestRead() (slowest time.Duration, err error) {
	paths := []string{"/", "/connectors?expand=status&expand=info"}
	for _, f := range b.flows {
		paths = append(paths, f.path("/config"), f.path("/tasks"), f.path("/topics"))
	}
	for _, w := range b.workers {
		for _, path := range paths {
			start := time.Now()
			err := w.Expect(http.StatusOK, http.MethodGet, path, nil)
			if slowest = max(slowest, time.Since(start)); err != nil {
				return slowest, err
			}
		}
	}
	return slowest, nil
}

// tellsCause checks that each worker names the broker in its own tasks' traces,
// and calls its view of the others stale.
func (b *bed) tellsCause() error {
	for _, w := range b.workers {
		for _, f := range b.flows {
			status, err := w.Status(f.name)
			if err != nil || len(status.Tasks) != f.tasks {
				return errors.Join(fmt.Errorf("worker %s shows %+v", w.Addr, status), err)
			}
			for _, task := range status.Tasks {
				want := "stale"
				if task.WorkerID == w.Addr {
					want = b.kafka.Bootstrap()
				}
				if task.State == "FAILED" || !strings.Contains(task.Trace, want) {
					return fmt.Errorf("worker %s shows %+v, where a passing fault and %q are due", w.Addr, task, want)
				}
			}
		}
	}
	return nil
}
