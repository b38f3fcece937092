package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

const (
	statusWriteTimeout = 10 * time.Second
	longestTrace       = 16 << 10
	rivalWarningPause  = time.Minute
)

// Statuses is the status topic. Writes never block: the latest value of each
// key waits in memory until Kafka takes it, and this worker reads it from there
// meanwhile, so that it can answer for its own jobs with Kafka down.
type Statuses struct {
	*topicLog
	workerID string
	changed  signal.Change

	mu         sync.Mutex
	generation int32
	read       map[wire.Job]wire.Status
	topics     map[string]map[string]bool // by connector
	claimed    map[wire.Job]wire.Status   // of the jobs that run here
	unwritten  map[wire.StatusKey]*statusWrite
	onReset    func(connector string)
	warned     time.Time // of a rival
}

type statusWrite struct {
	status wire.Status // of a job
	value  []byte      // of a topic
	// yields says that the write is dropped if another worker has taken the job over.
	yields bool
}

// NewStatuses returns the store of a status topic, written as workerID.
func NewStatuses(cluster Cluster, topic, workerID string) *Statuses {
	s := &Statuses{
		workerID:  workerID,
		read:      map[wire.Job]wire.Status{},
		topics:    map[string]map[string]bool{},
		claimed:   map[wire.Job]wire.Status{},
		unwritten: map[wire.StatusKey]*statusWrite{},
	}
	s.topicLog = newTopicLog(cluster, topic, s.apply)
	return s
}

// Run follows the topic and writes to it until ctx ends.
func (s *Statuses) Run(ctx context.Context) {
	var writing sync.WaitGroup
	writing.Go(func() { s.writeLoop(ctx) })
	s.topicLog.Run(ctx)
	writing.Wait()
}

// SetGeneration gives the group generation that later writes carry.
func (s *Statuses) SetGeneration(generation int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.generation = generation
}

// Get returns a job's status, the zero Status if it has none, and whether that
// is this worker's own knowledge.
func (s *Statuses) Get(job wire.Job) (status wire.Status, own bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if status, ok := s.claimed[job]; ok {
		return status, true
	}
	if write := s.unwritten[wire.StatusKey{Job: job}]; write != nil && !s.yielded(job, write) {
		return write.status, true
	}
	return s.read[job], false
}

// Jobs lists the jobs that have a status in the topic.
func (s *Statuses) Jobs() []wire.Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.read))
}

// Claim sets the status of a job that runs here. Until Release, it is written
// again whenever a former owner's late write hides it.
func (s *Statuses) Claim(job wire.Job, status wire.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claimed[job] = s.queue(job, status, false)
}

// Release ends a claim with a last status; the zero Status deletes the job's.
func (s *Statuses) Release(job wire.Job, status wire.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.claimed, job)
	s.queue(job, status, status.State != "")
}

// Put sets the status of a job that does not run here, as the leader does.
func (s *Statuses) Put(job wire.Job, status wire.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, runsHere := s.claimed[job]; !runsHere {
		s.queue(job, status, false)
	}
}

// Disown marks as unassigned what an earlier process of this worker said that
// it ran. A live owner writes its own status again.
func (s *Statuses) Disown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for job, status := range s.read {
		if status.WorkerID == s.workerID && status.State != wire.StateUnassigned {
			s.queue(job, wire.Status{State: wire.StateUnassigned, Version: status.Version}, true)
		}
	}
}

func (s *Statuses) queue(job wire.Job, status wire.Status, yields bool) wire.Status {
	if status.State != "" {
		status.Generation = s.generation
		status.Trace = fitTrace(status.Trace)
		if status.WorkerID == "" {
			status.WorkerID = s.workerID
		}
	}
	s.unwritten[wire.StatusKey{Job: job}] = &statusWrite{status: status, yields: yields}
	s.changed.Notify()
	return status
}

// fitTrace keeps a record small, and makes it read back as it was written.
func fitTrace(trace string) string {
	return strings.ToValidUTF8(trace[:min(len(trace), longestTrace)], "?")
}

func (s *Statuses) yielded(job wire.Job, write *statusWrite) bool {
	return write.yields && supersedes(s.read[job], write.status)
}

// supersedes reports whether held is from a later owner than incoming.
func supersedes(held, incoming wire.Status) bool {
	return held.State != "" && held.WorkerID != incoming.WorkerID && held.Generation > incoming.Generation
}

func (s *Statuses) apply(r tail.Record) {
	key, err := wire.DecodeStatusKey(r.Key)
	if err == nil && key.Topic != "" {
		s.applyTopic(key, r.Value != nil)
		return
	}
	var status wire.Status
	if err == nil {
		status, err = wire.DecodeStatus(r.Value)
	}
	if err != nil {
		_ = s.reportDamage(r, err)
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if status.State == "" {
		delete(s.read, key.Job)
	} else {
		s.read[key.Job] = status
	}
	if _, runsHere := s.claimed[key.Job]; runsHere && s.isRival(status) && time.Since(s.warned) > rivalWarningPause {
		s.warned = time.Now()
		s.Log.Warn("Another worker says that it runs a job that runs here. Unless one of the two was just cut off, "+
			"it has another group.id and records are written twice: give each group internal topics of its own",
			"job", key.Job.String(), "worker", status.WorkerID, "topic", s.topic)
	}
	s.reassert(key)
}

// isRival reports whether a status is that of another worker that runs the job.
func (s *Statuses) isRival(status wire.Status) bool {
	return status.State != "" && status.State != wire.StateUnassigned && status.WorkerID != s.workerID
}

// reassert writes a claimed status again if the topic says something else. It
// leaves a later generation alone: this worker is then the former owner. A
// rival in the same generation is of another group, and would answer for ever.
func (s *Statuses) reassert(key wire.StatusKey) {
	mine, runsHere := s.claimed[key.Job]
	read := s.read[key.Job]
	stale := read.Generation < s.generation || read.Generation == s.generation && !s.isRival(read)
	if runsHere && key.Topic == "" && s.unwritten[key] == nil && read != mine && stale {
		s.claimed[key.Job] = s.queue(key.Job, mine, false)
	}
}

// Flush returns once all writes so far are in Kafka and read back.
func (s *Statuses) Flush(ctx context.Context) error {
	s.mu.Lock()
	waiting := maps.Clone(s.unwritten)
	s.mu.Unlock()
	return s.changed.Await(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(waiting, func(key wire.StatusKey, _ *statusWrite) bool { return s.unwritten[key] == nil })
		return len(waiting) == 0
	})
}

func (s *Statuses) writeLoop(ctx context.Context) {
	var backoff signal.Backoff
	for {
		var writes map[wire.StatusKey]*statusWrite
		if s.changed.Await(ctx, func() bool { writes = s.dueWrites(); return len(writes) > 0 }) != nil {
			return
		}
		if err := s.write(ctx, writes); err != nil {
			if !backoff.Wait(ctx) {
				return
			}
			s.Log.Warn("Could not write statuses; trying again", "cause", err)
			continue
		}
		backoff = signal.Backoff{}
		s.markWritten(writes)
	}
}

func (s *Statuses) dueWrites() map[wire.StatusKey]*statusWrite {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.unwritten)
	maps.DeleteFunc(s.unwritten, func(key wire.StatusKey, write *statusWrite) bool { return s.yielded(key.Job, write) })
	if len(s.unwritten) < before {
		s.changed.Notify()
	}
	return maps.Clone(s.unwritten)
}

func (s *Statuses) write(ctx context.Context, writes map[wire.StatusKey]*statusWrite) error {
	ctx, cancel := context.WithTimeout(ctx, statusWriteTimeout)
	defer cancel()
	var messages []producer.Message
	for key, write := range writes {
		value := write.value
		if key.Topic == "" {
			value = write.status.Encode()
		}
		messages = append(messages, s.message(key.Encode(), value))
	}
	if err := s.send(ctx, messages...); err != nil {
		return err
	}
	return s.CatchUp(ctx)
}

func (s *Statuses) markWritten(writes map[wire.StatusKey]*statusWrite) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, write := range writes {
		if s.unwritten[key] != write {
			continue // replaced meanwhile
		}
		delete(s.unwritten, key)
		s.reassert(key)
	}
	s.changed.Notify()
}
