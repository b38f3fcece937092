package herder

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// A job's notices share one record of the status topic.
const (
	maxNotices     = 32
	maxNoticeBytes = 2048
)

// activity is one of the things that a job does side by side, each with a
// stall and notices of its own.
type activity int

const (
	mainWork activity = iota // a task's records, or a connector's plan
	ownWork                  // a connector's [connect.Runner]
	activities
)

// faultSource tells a call that keeps failing from what the plugin or the task
// reports by itself.
type faultSource struct {
	activity activity
	retried  bool
}

// jobStatus is what one instance says of its job.
type jobStatus struct {
	log     *slog.Logger
	version string
	publish func(wire.Status)
	faults  fault.Tracker[faultSource]

	mu       sync.Mutex
	silenced bool // an ending instance no longer speaks for its job
	redact   func(string) string
	state    wire.State
	stall    fault.Fault
	notices  [activities]map[string]string // by subject
}

func newJobStatus(log *slog.Logger, version string, publish func(wire.Status)) *jobStatus {
	s := &jobStatus{
		log: log, version: version, publish: publish,
		state: wire.StateUnassigned, redact: func(text string) string { return text },
	}
	s.faults.Report = func(oldest fault.Fault) { s.update(func() { s.stall = oldest }) }
	return s
}

func (s *jobStatus) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.publishLocked()
}

func (s *jobStatus) setRedactor(redact func(string) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redact = redact
}

// redacted returns the error's text without the connector's secrets.
func (s *jobStatus) redacted(err error) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.redact(err.Error())
}

func (s *jobStatus) setState(state wire.State) { s.update(func() { s.state = state }) }

// setStall shows why an activity cannot progress; a nil cause ends the stall.
func (s *jobStatus) setStall(a activity, cause error, since time.Time) {
	s.faults.SetSince(faultSource{activity: a}, cause, since)
}

// setNotice implements [connect.Env.Notice].
func (s *jobStatus) setNotice(a activity, subject, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Secrets go first, since a clipped one would no longer be recognised.
	text = strings.Join(strings.Fields(s.redact(text)), " ")
	text = text[:min(len(text), maxNoticeBytes)]
	old, known := s.notices[a][subject]
	switch {
	case text == old:
		return
	case text == "":
		delete(s.notices[a], subject)
	case !known && len(s.notices[a]) >= maxNotices:
		s.log.Warn(text)
		return
	default:
		if s.notices[a] == nil {
			s.notices[a] = map[string]string{}
		}
		s.notices[a][subject] = text
		s.log.Warn(text)
	}
	s.publishLocked()
}

// forget drops the stall and the notices of an activity that has ended.
func (s *jobStatus) forget(a activity) {
	s.faults.ClearFunc(func(source faultSource, _ fault.Fault) bool { return source.activity == a })
	s.update(func() { s.notices[a] = nil })
}

// finish publishes a last state, with its cause if it has one.
func (s *jobStatus) finish(state wire.State, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := wire.Status{State: state, Version: s.version}
	if cause != nil {
		status.Trace = s.redact(cause.Error())
	}
	s.silenced, s.stall = true, fault.Fault{}
	s.publish(status)
}

// silence leaves the published status as it is from now on.
func (s *jobStatus) silence() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silenced = true
}

// stalledSince is zero unless a retriable fault holds the job up.
func (s *jobStatus) stalledSince() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stall.Since
}

func (s *jobStatus) noticeTexts() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.noticesLocked()
}

func (s *jobStatus) noticesLocked() (texts []string) {
	for _, notices := range s.notices {
		for _, subject := range slices.Sorted(maps.Keys(notices)) {
			if !slices.Contains(texts, notices[subject]) {
				texts = append(texts, notices[subject])
			}
		}
	}
	return texts
}

func (s *jobStatus) publishLocked() {
	if s.silenced {
		return
	}
	var lines []string
	if s.stall.Cause != nil {
		lines = append(lines, s.redact(stalledTrace(s.stall.Since, s.stall.Cause)))
	}
	for _, text := range s.noticesLocked() {
		lines = append(lines, wire.NoticePrefix+text)
	}
	s.publish(wire.Status{State: s.state, Version: s.version, Trace: strings.Join(lines, "\n")})
}

// stalledTrace is the trace of a job that cannot progress for now.
func stalledTrace(since time.Time, cause error) string {
	return fmt.Sprintf("Stalled since %s, and retrying: %v", since.UTC().Format(time.RFC3339), cause)
}
