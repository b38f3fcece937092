package producer

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func TestSequencesWrap(t *testing.T) {
	first, _ := sendState{sequence: math.MaxInt32 - 1}.send(sealedBatch{messages: 2, records: 3})
	if s, _ := first.answer(outcome{kind: batchWritten}); s.sequence != 1 {
		t.Errorf("the sequence is %d, want 1", s.sequence)
	}
	if _, sequence := first.send(sealedBatch{messages: 1, records: 1}); sequence != 1 {
		t.Errorf("the second batch has the sequence %d, want 1", sequence)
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
	// lenient takes any sequence from a producer that it does not know, as Kafka has since 2.5.
	lenient bool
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
	if batch.sequence != expected && (len(recent) > 0 || !b.lenient) {
		return unknownProducer
	}
	b.log, b.recent[batch.producer] = append(b.log, batch.records...), append(recent[max(len(recent)-4, 0):], batch)
	return batchWritten
}

// sendRules are the decisions under test, so that a test can break one.
type sendRules struct {
	maySend func(sendState) bool
	answer  func(sendState, outcome) (sendState, int)
	recover func(sendState, bool) (sendState, action)
}

var trueRules = sendRules{sendState.maySend, sendState.answer, sendState.recover}

// sendSimulation drives a sendState against a modelBroker over a faulty network.
type sendSimulation struct {
	random        *rand.Rand
	transactional bool
	steadyBroker  bool // it refuses and forgets nothing, so no record may be doubled
	rules         sendRules

	broker    modelBroker
	onTheWay  []modelBatch   // on the present connection
	answers   []outcome      // to the batches before those
	delayed   [][]modelBatch // on connections that the writer gave up
	state     sendState
	queue     [][]int // a message of several records is an encoded batch
	limit     int
	producers int64
	results   map[int]connect.Result
	rejected  map[int]bool
	deepest   int // the most batches that were in flight
}

const simulatedRecords = 90

func simulateSends(seed uint64, rules sendRules) (deepest int, _ error) {
	s := &sendSimulation{
		random: rand.New(rand.NewPCG(seed, 0)), transactional: seed%4 == 0, steadyBroker: seed%3 == 0, rules: rules, limit: 1 + int(seed%7),
		broker:  modelBroker{recent: map[int64][]modelBatch{}, invalid: map[int]bool{}, limit: 32, lenient: seed%5 > 0},
		results: map[int]connect.Result{}, rejected: map[int]bool{},
	}
	for i := range simulatedRecords {
		if last := len(s.queue) - 1; last >= 0 && len(s.queue[last]) < 4 && s.random.IntN(3) == 0 {
			s.queue[last] = append(s.queue[last], i)
		} else {
			s.queue = append(s.queue, []int{i})
		}
	}
	for steps := 0; len(s.queue) > 0; steps++ {
		if steps > 1000*simulatedRecords {
			return 0, fmt.Errorf("no end after %d steps", steps)
		}
		switch step := s.random.IntN(8); {
		case step == 0:
			s.disturb()
		case step < 4:
			s.send()
		case step < 6:
			s.deliver()
		default:
			s.receive()
		}
	}
	for _, batch := range slices.Concat(s.delayed...) {
		s.broker.produce(batch)
	}
	return s.deepest, s.check()
}

func (s *sendSimulation) disturb() {
	kind := s.random.IntN(50)
	if s.steadyBroker && kind < 7 && kind != 2 {
		return
	}
	switch kind {
	case 0:
		s.forgetProducers()
	case 1:
		s.broker.limit = 1 + s.random.IntN(16)
	case 2: // a deadline
		if i := s.random.IntN(len(s.queue)); s.state.isSent(i) {
			s.dropConnection()
			for len(s.answers) > 0 {
				s.receive()
			}
			s.failFrom(0)
		} else {
			s.failFrom(i)
		}
	case 3, 4, 5, 6:
		near := slices.Concat(s.queue[:min(len(s.queue), 8)]...)
		s.broker.invalid[near[s.random.IntN(len(near))]] = true // as time passes a timestamp's bound
	case 7, 8, 9, 10, 11, 12:
		s.dropConnection()
	case 13, 14, 15, 16, 17, 18, 19, 20, 21, 22:
		if len(s.delayed) > 0 {
			if i := s.random.IntN(len(s.delayed)); len(s.delayed[i]) > 0 {
				s.broker.produce(s.delayed[i][0])
				s.delayed[i] = s.delayed[i][1:]
			}
		}
	}
}

// forgetProducers is retention removing the producers' last batches.
func (s *sendSimulation) forgetProducers() {
	// Kafka keeps a producer while its transaction is open, as it is while a
	// record in the log is unconfirmed. Otherwise no client could avoid a duplicate.
	if s.transactional && slices.Contains(s.broker.log, s.queue[0][0]) {
		return
	}
	if s.broker.lenient {
		// No client that has two batches in flight can keep such a broker from taking
		// the second after refusing the first. So it forgets only idle producers here.
		if s.state.sealed > 0 {
			return
		}
		s.state.known = false
	}
	clear(s.broker.recent)
	s.delayed = nil
}

// dropConnection loses some answers. What was on the way may still arrive.
func (s *sendSimulation) dropConnection() {
	kind := []outcomeKind{retriableError, requestCanceled}[s.random.IntN(2)]
	lostFrom := s.random.IntN(len(s.answers) + 1)
	for i := range s.answers[lostFrom:] {
		s.answers[lostFrom+i] = outcome{kind, true}
	}
	sent := s.random.IntN(len(s.onTheWay) + 1)
	for i := range s.onTheWay {
		s.answers = append(s.answers, outcome{kind, i < sent})
	}
	s.delayed, s.onTheWay = append(s.delayed, s.onTheWay[:s.random.IntN(sent+1)]), nil
}

func (s *sendSimulation) send() {
	if !s.rules.maySend(s.state) {
		return
	}
	if s.state.producer == nil {
		s.producers++
		s.state = s.state.withProducer(&producerID{id: s.producers})
	}
	waiting := s.queue[s.state.sumOfFirst(s.state.sent).messages:]
	b, resent := s.state.toResend()
	if !resent {
		if len(waiting) == 0 {
			return
		}
		b.messages = 1 + s.random.IntN(min(len(waiting), s.limit, cmp.Or(s.state.maxMessages, s.limit)))
	}
	records := slices.Concat(waiting[:b.messages]...)
	b.records = len(records)
	var sequence int32
	if s.state, sequence = s.state.send(b); s.random.IntN(10) == 0 {
		s.state = s.state.takeBack(resent)
		return
	}
	s.onTheWay, s.deepest = append(s.onTheWay, modelBatch{s.state.producer.id, sequence, records}), max(s.deepest, s.state.inFlight())
}

func (s *sendSimulation) deliver() {
	if len(s.onTheWay) == 0 {
		return
	}
	o := outcome{kind: retriableError} // as from a broker that is not the leader
	switch s.random.IntN(16) {
	case 0:
	case 1:
		s.broker.produce(s.onTheWay[0])
		o.maybeAppended = true // the replicas were too slow
	default:
		o.kind = s.broker.produce(s.onTheWay[0])
	}
	s.onTheWay, s.answers = s.onTheWay[1:], append(s.answers, o)
}

func (s *sendSimulation) receive() {
	if len(s.answers) == 0 {
		return
	}
	var confirmed int
	s.state, confirmed = s.rules.answer(s.state, s.answers[0])
	for _, record := range slices.Concat(s.queue[:confirmed]...) {
		s.results[record] = connect.Written
	}
	if s.queue, s.answers = s.queue[confirmed:], s.answers[1:]; s.state.failed == 0 || s.state.inFlight() > 0 {
		return
	}
	var next action
	switch s.state, next = s.rules.recover(s.state, s.transactional); {
	case next == sendSmaller:
		s.limit = s.state.batches[0].messages / 2
	case next == rejectFirst && len(s.queue[0]) > 1:
		s.state = s.state.withFirstReplaced(len(s.queue[0]))
		s.queue = slices.Concat(slices.Collect(slices.Chunk(s.queue[0], 1)), s.queue[1:])
	case next == rejectFirst:
		s.results[s.queue[0][0]], s.rejected[s.queue[0][0]] = s.state.failedResult(0), true
		s.queue, s.state = s.queue[1:], s.state.withoutFirst(1)
	case next == failQueue, next == failUncertain:
		s.failFrom(0)
	}
}

func (s *sendSimulation) failFrom(i int) {
	after, kept := s.state.failFrom(i)
	for j := kept; j < len(s.queue); j++ {
		for _, record := range s.queue[j] {
			s.results[record] = s.state.failedResult(j)
		}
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
	var deepest int
	for seed := range uint64(simulatedRuns) {
		depth, err := simulateSends(seed, trueRules)
		if deepest = max(deepest, depth); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if deepest != maxInFlight {
		t.Errorf("at most %d batches were in flight", deepest)
	}
}

func TestTheSendSimulationFindsBrokenRules(t *testing.T) {
	afterRecover := func(change func(before sendState, after *sendState, next action)) func(*sendRules) {
		return func(r *sendRules) {
			r.recover = func(s sendState, transactional bool) (sendState, action) {
				after, next := s.recover(transactional)
				change(s, &after, next)
				return after, next
			}
		}
	}
	for name, breakRule := range map[string]func(*sendRules){
		"no record of an unconfirmed try": afterRecover(func(_ sendState, after *sendState, _ action) { after.maybeWritten = 0 }),
		"a retry of another batch":        afterRecover(func(_ sendState, after *sendState, _ action) { after.sealed = 0 }),
		"sequence numbers used again": afterRecover(func(before sendState, after *sendState, next action) {
			if next == rejectFirst || next == sendFewer {
				after.producer = before.producer
			}
		}),
		"a second batch for a broker that does not know the producer": func(r *sendRules) {
			r.maySend = func(s sendState) bool { s.known = s.failed == 0; return s.maySend() }
		},
		"no record of batches behind one that failed": func(r *sendRules) {
			r.answer = func(s sendState, o outcome) (sendState, int) {
				if s.failed > 0 {
					o = outcome{kind: retriableError}
				}
				return s.answer(o)
			}
		},
	} {
		rules, found := trueRules, false
		breakRule(&rules)
		for seed := uint64(0); seed < simulatedRuns && !found; seed++ {
			_, err := simulateSends(seed, rules)
			found = err != nil
		}
		if !found {
			t.Errorf("%s went unnoticed", name)
		}
	}
}
