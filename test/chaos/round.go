package main

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

// shortTimeouts let a fault of a few seconds do what takes a minute by default.
var shortTimeouts = map[string]string{
	"session.timeout.ms":                 "4000",
	"heartbeat.interval.ms":              "300",
	"rebalance.timeout.ms":               "10000",
	"request.timeout.ms":                 "3000",
	"socket.connection.setup.timeout.ms": "3000",
	"offset.flush.interval.ms":           "1000",
	"producer.request.timeout.ms":        "3000",
	"producer.delivery.timeout.ms":       "4000",
	"producer.transaction.timeout.ms":    "6000",
	"consumer.session.timeout.ms":        "4000",
	"consumer.heartbeat.interval.ms":     "300",
	"consumer.request.timeout.ms":        "3000",
	"admin.request.timeout.ms":           "3000",
}

const shortLease = 4 * time.Second

// round is a schedule of faults in one mode.
type round struct {
	mode    mode
	worker  string
	steps   []step
	rate    int
	records int64 // the fewest for each connector
}

// event is a step that was carried out.
type event struct {
	step
	touched []bool // by flow
	began   time.Time
	// recovery counts from when the fault is lifted.
	recovery time.Duration
}

// run returns an error if the round could not be finished, a stuck task included.
// What became of the records is in the result.
func (r round) run(kafka *rig.Kafka) (result, error) {
	res := result{mode: r.mode}
	start := time.Now()
	options := bedOptions{mode: r.mode, source: kafka, kafka: kafka, worker: r.worker, properties: shortTimeouts, lease: shortLease, rate: r.rate, sink: true}
	options.groups = r.worker != hastyWorker // which runs no more than a source's tasks
	errVerdict := errors.New("the verdict is bad")
	err := withBed(options, func(b *bed) (err error) {
		lag := watchLag(b)
		defer lag.stop()
		var groups *consumers
		if b.groups {
			groups = startConsumers(b)
			defer groups.stop()
		}
		for i, s := range r.steps {
			e, err := b.suffer(s, lag)
			if err != nil {
				return fmt.Errorf("%s, fault %d, %v: %w", r.mode, i+1, s, err)
			}
			res.events = append(res.events, e)
			log.Printf("%3d  %v: began %s, recovered in %.1f s; duplicates so far %d, %d, %d", i+1, s, e.began.UTC().Format("15:04:05.0"),
				e.recovery.Seconds(), len(b.flows[kafkaFlow].checker.duplicates()), len(b.flows[pubsubFlow].checker.duplicates()),
				len(b.flows[sinkFlow].checker.duplicates()))
		}
		for _, f := range b.flows {
			time.Sleep(time.Duration(r.records-f.fed.Load())*time.Second/time.Duration(r.rate) + burstInterval + 2*feedInterval)
		}
		res.lag = judgeLag(lag.stop(), r.rate)
		res.verdicts, err = b.drain()
		if err == nil && b.groups {
			res.groups, err = groups.finish(r.mode, r.translationLimit())
		}
		res.forwarding = b.flows[kafkaFlow].batches.forwarding()
		for _, f := range b.flows {
			res.duplicates = append(res.duplicates, f.checker.duplicates())
		}
		if err == nil && r.worker == "" && errors.Join(res.broken(), res.unexplained(), res.lag.err) != nil {
			return errVerdict // to keep the logs
		}
		return err
	})
	if res.took = time.Since(start); errors.Is(err, errVerdict) {
		err = nil
	}
	return res, err
}

// translationLimit bounds the wait for the groups' last translations.
func (r round) translationLimit() time.Duration {
	if r.worker == offByOneWorker { // they will never be right
		return 3 * time.Second
	}
	return patience
}

// suffer injects a fault, lifts it and waits for the workers to recover.
func (b *bed) suffer(s step, lag *lagWatch) (e event, err error) {
	e.step = s
	time.Sleep(s.calm)
	if err := errors.Join(b.awaitReplicas(), b.aim(s)); err != nil {
		return e, err
	}
	if e.touched, err = b.touched(s); err != nil {
		return e, err
	}
	e.began = time.Now()
	if s.during != nil {
		if _, err := s.during.inject(b, s); err != nil {
			return e, err
		}
	}
	// A fault's own start may wait for the cluster to notice it, and so must the workers.
	lag.excused.Store(true)
	heal, err := s.kind.inject(b, s)
	lag.excused.Store(s.kind.hidesSource())
	time.Sleep(s.hold)
	lifted := time.Now()
	if heal != nil {
		err = errors.Join(err, heal())
	}
	lag.excused.Store(false)
	if err != nil {
		return e, err
	}
	if err := b.awaitRecovery(patience); err != nil {
		return e, fmt.Errorf("no recovery in %v: %w", patience, err)
	}
	e.recovery = time.Since(lifted)
	return e, nil
}
