package producer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func TestSequencesWrap(t *testing.T) {
	if s, _ := (sendState{sequence: math.MaxInt32 - 1, batch: 3}).next(outcome{kind: batchWritten}, false); s.sequence != 1 {
		t.Errorf("the sequence is %d, want 1", s.sequence)
	}
}

// modelBatch is a batch on its way to a modelBroker. Its records are numbers.
type modelBatch struct {
	producer int64
	sequence int32
	records  []int
}

// modelBroker keeps one partition by Kafka's rules for idempotent producers.
type modelBroker struct {
	log     []int
	recent  map[int64][]modelBatch // each producer's last five
	invalid map[int]bool
	limit   int // of records in a batch
}

func (b *modelBroker) produce(batch modelBatch) outcomeKind {
	if len(batch.records) > b.limit {
		return batchTooLarge
	}
	if slices.ContainsFunc(batch.records, func(r int) bool { return b.invalid[r] }) {
		return invalidRecord
	}
	recent, expected := b.recent[batch.producer], int32(0)
	for _, earlier := range recent {
		if earlier.sequence == batch.sequence && len(earlier.records) == len(batch.records) {
			return batchWritten // taken for a duplicate, whatever it holds
		}
		expected = earlier.sequence + int32(len(earlier.records))
	}
	if batch.sequence != expected {
		return unknownProducer
	}
	b.log, b.recent[batch.producer] = append(b.log, batch.records...), append(recent[max(len(recent)-4, 0):], batch)
	return batchWritten
}

// sendSimulation drives a sendState against a modelBroker over a faulty network.
type sendSimulation struct {
	random        *rand.Rand
	transactional bool
	steadyBroker  bool // it refuses and forgets nothing, so no record may be doubled
	next          func(sendState, outcome, bool) (sendState, action)

	broker    modelBroker
	delayed   []modelBatch // given up by the writer, and still on their way
	state     sendState
	queue     []int
	limit     int
	producers int64
	results   map[int]connect.Result
	rejected  map[int]bool
}

const simulatedRecords = 60

func simulateSends(seed uint64, next func(sendState, outcome, bool) (sendState, action)) error {
	s := &sendSimulation{
		random: rand.New(rand.NewPCG(seed, 0)), transactional: seed%4 == 0, steadyBroker: seed%3 == 0, next: next, limit: 16,
		broker:  modelBroker{recent: map[int64][]modelBatch{}, invalid: map[int]bool{}, limit: 16},
		results: map[int]connect.Result{}, rejected: map[int]bool{},
	}
	for i := range simulatedRecords {
		s.queue = append(s.queue, i)
	}
	for steps := 0; len(s.queue) > 0; steps++ {
		if steps > 100*simulatedRecords {
			return fmt.Errorf("no end after %d requests", steps)
		}
		s.disturb()
		if len(s.queue) > 0 {
			s.sendOnce()
		}
	}
	for _, batch := range s.delayed {
		s.broker.produce(batch)
	}
	return s.check()
}

func (s *sendSimulation) disturb() {
	kind := s.random.IntN(60)
	if s.steadyBroker && kind < 7 && kind != 2 {
		return
	}
	switch kind {
	case 0:
		// Kafka keeps a producer while its transaction is open, as it is while a
		// record in the log is unconfirmed. Otherwise no client could avoid a duplicate.
		if s.transactional && slices.Contains(s.broker.log, s.queue[0]) {
			return
		}
		clear(s.broker.recent) // retention removed the producers' last batches
		s.delayed = nil
	case 1:
		s.broker.limit = 1 + s.random.IntN(16)
	case 2:
		s.failFrom(s.random.IntN(len(s.queue))) // a deadline
	case 3, 4, 5, 6:
		s.broker.invalid[s.queue[s.random.IntN(min(len(s.queue), 8))]] = true // as time passes a timestamp's bound
	case 7, 8, 9, 10, 11, 12, 13, 14:
		if len(s.delayed) > 0 {
			s.broker.produce(s.delayed[0])
			s.delayed = s.delayed[1:]
		}
	}
}

func (s *sendSimulation) deliver(batch modelBatch) outcome {
	switch s.random.IntN(12) {
	case 0:
		return outcome{kind: retriableError} // never sent
	case 1:
		return outcome{retriableError, true} // lost on the way
	case 2:
		s.broker.produce(batch)
		return outcome{retriableError, true} // the answer is lost
	case 3:
		s.delayed = append(s.delayed, batch)
		return outcome{requestCanceled, true}
	default:
		return outcome{kind: s.broker.produce(batch)}
	}
}

func (s *sendSimulation) sendOnce() {
	if s.state.producer == nil {
		s.producers++
		s.state = s.state.withProducer(&producerID{id: s.producers})
	}
	sent := s.state.withBatch(1 + s.random.IntN(min(len(s.queue), s.limit)))
	var next action
	s.state, next = s.next(sent, s.deliver(modelBatch{sent.producer.id, sent.sequence, s.queue[:sent.batch]}), s.transactional)
	switch next {
	case confirmBatch:
		for _, record := range s.queue[:sent.batch] {
			s.results[record] = connect.Written
		}
		s.queue, s.state = s.queue[sent.batch:], s.state.withoutFirst(sent.batch)
	case sendSmaller:
		s.limit = sent.batch / 2
	case rejectFirst:
		s.results[s.queue[0]], s.rejected[s.queue[0]] = s.state.failedResult(0), true
		s.queue, s.state = s.queue[1:], s.state.withoutFirst(1)
	case failQueue, failUncertain:
		s.failFrom(0)
	}
}

func (s *sendSimulation) failFrom(i int) {
	after, kept := s.state.failFrom(i)
	for j := kept; j < len(s.queue); j++ {
		s.results[s.queue[j]] = s.state.failedResult(j)
	}
	s.queue, s.state = s.queue[:kept], after
}

func (s *sendSimulation) check() error {
	copies, unseen := map[int]int{}, 0
	for _, record := range s.broker.log {
		for ; unseen < record; unseen++ {
			if copies[unseen] == 0 && !s.rejected[unseen] {
				return fmt.Errorf("a hole: %d is in the log before %d: %v", record, unseen, s.broker.log)
			}
		}
		copies[record]++
	}
	for record := range simulatedRecords {
		switch result, n := s.results[record], copies[record]; {
		case result == connect.Written && n == 0:
			return fmt.Errorf("%d is Written, and lost", record)
		case result == connect.Unsent && n > 0:
			return fmt.Errorf("%d is Unsent, and in the log", record)
		case n > 1 && (s.steadyBroker || s.transactional):
			return fmt.Errorf("%d is doubled", record)
		case s.rejected[record] && !s.broker.invalid[record]:
			return fmt.Errorf("%d is valid, and was rejected", record)
		}
	}
	return nil
}

const simulatedRuns = 5000

func TestSendStateLosesNothingAndLeavesNoHole(t *testing.T) {
	for seed := range uint64(simulatedRuns) {
		if err := simulateSends(seed, sendState.next); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestTheSendSimulationFindsBrokenRules(t *testing.T) {
	for name, breakRule := range map[string]func(before sendState, after *sendState, next action){
		"no record of an unconfirmed try": func(_ sendState, after *sendState, _ action) { after.maybeWritten = 0 },
		"a retry of another batch": func(_ sendState, after *sendState, next action) {
			if next == retryLater {
				after.batch = 0
			}
		},
		"sequence numbers used again": func(before sendState, after *sendState, next action) {
			if next == rejectFirst || next == sendFewer {
				after.producer = before.producer
			}
		},
	} {
		found := false
		for seed := uint64(0); seed < simulatedRuns && !found; seed++ {
			found = simulateSends(seed, func(s sendState, o outcome, transactional bool) (sendState, action) {
				after, next := s.next(o, transactional)
				breakRule(s, &after, next)
				return after, next
			}) != nil
		}
		if !found {
			t.Errorf("%s went unnoticed", name)
		}
	}
}
