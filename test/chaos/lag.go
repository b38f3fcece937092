package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	lagMetric   = "penstock_kafka_source_lag_records"
	lagInterval = 500 * time.Millisecond
	// lagAge is how old a worker's knowledge of the source and of its own writes may be.
	lagAge = 5 * time.Second
	// lagTolerance is how long the reported lag may be wrong, as while a task moves.
	lagTolerance = 5 * time.Second
	// replayed is how much input a restarted task may copy again, and so count as lag.
	replayed = 2 * time.Second
)

// lagSample is one look at the Kafka source's flow.
type lagSample struct {
	at time.Time
	// Records given to the source's producer, confirmed by the source, and read from the copy.
	fed, stored, arrived int64
	// reported is the lag summed over the workers. It counts only if comparable:
	// all workers answered, and no fault hid the source from them.
	reported   int64
	comparable bool
}

// lagWatch samples the lag while a round runs.
type lagWatch struct {
	excused atomic.Bool
	stop    func() []lagSample
}

func watchLag(b *bed) *lagWatch {
	w := new(lagWatch)
	f := b.flows[kafkaFlow]
	var samples []lagSample
	var sampling sync.WaitGroup
	stop := make(chan struct{})
	sampling.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(lagInterval):
			}
			at := time.Now()
			reported, err := reportedLag(b.workers, f.name)
			samples = append(samples, lagSample{
				at: at, fed: f.fed.Load(), stored: f.stored.Load(), arrived: f.checker.arrived(),
				reported: reported, comparable: err == nil && !w.excused.Load(),
			})
		}
	})
	w.stop = sync.OnceValue(func() []lagSample { close(stop); sampling.Wait(); return samples })
	return w
}

// reportedLag sums a connector's lag over the workers, as a dashboard does. A
// series that is missing counts as no lag.
func reportedLag(workers []*rig.Worker, connector string) (int64, error) {
	var sum float64
	for _, w := range workers {
		reply, err := rig.REST{URL: w.URL, Client: &http.Client{Timeout: time.Second}}.Do(http.MethodGet, "/metrics", nil)
		if err != nil {
			return 0, err
		}
		for line := range strings.Lines(string(reply.Body)) {
			if !strings.HasPrefix(line, lagMetric+"{") || !strings.Contains(line, `connector="`+connector+`"`) {
				continue
			}
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			if err != nil {
				return 0, err
			}
			sum += value
		}
	}
	return int64(sum), nil
}

// lagVerdict is how the reported lag compared with the true one.
type lagVerdict struct {
	compared    int
	withBacklog int   // comparisons while records had waited for lagAge
	largest     int64 // the most records that had waited so long
	err         error
}

func (v lagVerdict) String() string {
	outcome := "It was right."
	if v.err != nil {
		outcome = fmt.Sprintf("It was wrong: %v.", v.err)
	}
	return fmt.Sprintf("The reported lag was compared %d times, %d of them with a backlog, of up to %d records. %s",
		v.compared, v.withBacklog, v.largest, outcome)
}

// judgeLag asks that the reported lag count every record that has waited for
// lagAge, and none that had arrived by then. It may miss for lagTolerance.
func judgeLag(samples []lagSample, rate int) (v lagVerdict) {
	var wrongSince time.Time
	old := -1 // the last sample that is lagAge older than s
	for _, s := range samples {
		for s.at.Sub(samples[old+1].at) >= lagAge {
			old++
		}
		if old < 0 || !s.comparable {
			wrongSince = time.Time{}
			continue
		}
		least := max(samples[old].stored-s.arrived, 0)
		most := s.fed - samples[old].arrived + int64(replayed.Seconds())*int64(rate)
		if v.compared++; least > 0 {
			v.withBacklog, v.largest = v.withBacklog+1, max(v.largest, least)
		}
		switch {
		case s.reported >= least && s.reported <= most:
			wrongSince = time.Time{}
		case wrongSince.IsZero():
			wrongSince = s.at
		case s.at.Sub(wrongSince) >= lagTolerance && v.err == nil:
			v.err = fmt.Errorf("the reported lag was wrong from %s: after %v it was %d, and the true one between %d and %d",
				wrongSince.UTC().Format("15:04:05.0"), lagTolerance, s.reported, least, most)
		}
	}
	return v
}
