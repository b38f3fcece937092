package wire

import (
	"encoding/binary"
	"errors"
	"slices"
)

// ProtocolType is the group protocol type of Connect workers.
const ProtocolType = "connect"

// Protocol is one of Connect's cooperative protocols. They differ only in the
// version that their messages carry.
type Protocol struct {
	Name    string
	Version int16
}

// The cooperative protocols.
var (
	Sessioned  = Protocol{"sessioned", 2}
	Compatible = Protocol{"compatible", 1}
)

// Metadata is what a worker sends when it joins the group.
type Metadata struct {
	Version      int16
	URL          string
	ConfigOffset int64
	// Allocation's Assigned lists all that the worker owns. It is nil on the
	// first join.
	Allocation *Assignment
	// Classes are the worker's plugins, or nil if it does not say. They follow
	// Connect's own fields, where a reader that does not know them stops.
	Classes []string
}

// classesVersion starts the part of the metadata that lists classes.
const classesVersion = 1

// Assignment is what the leader sends to each worker.
type Assignment struct {
	Version int16
	// LeaderBehind says that the leader has not read the config that a member
	// has, and so changes nothing.
	LeaderBehind        bool
	LeaderID, LeaderURL string
	ConfigOffset        int64
	// Assigned holds additions only.
	Assigned, Revoked []Job
	DelayMillis       int32
}

// Encode returns the metadata's bytes.
func (m Metadata) Encode() []byte {
	var w writer
	w.int16(m.Version)
	w.text(m.URL)
	w.int64(m.ConfigOffset)
	if m.Allocation == nil {
		w.int32(-1)
	} else {
		allocation := m.Allocation.Encode()
		w.int32(int32(len(allocation)))
		w = append(w, allocation...)
	}
	if len(m.Classes) > 0 {
		w.int16(classesVersion)
		w.int32(int32(len(m.Classes)))
		for _, class := range m.Classes {
			w.text(class)
		}
	}
	return w
}

// DecodeMetadata reads metadata of any version.
func DecodeMetadata(data []byte) (Metadata, error) {
	r := reader{rest: data}
	m := Metadata{Version: r.int16(), URL: r.text(), ConfigOffset: r.int64()}
	if r.err != nil || len(r.rest) == 0 {
		return m, r.err
	}
	if size := r.int32(); size > 0 {
		allocation, err := DecodeAssignment(r.take(int(size)))
		if m.Allocation = &allocation; err != nil {
			return m, err
		}
	}
	if len(r.rest) > 0 && r.int16() == classesVersion {
		for n := r.int32(); n > 0 && r.err == nil; n-- {
			m.Classes = append(m.Classes, r.text())
		}
	}
	return m, r.err
}

// Encode returns the assignment's bytes.
func (a Assignment) Encode() []byte {
	var w writer
	w.int16(a.Version)
	if a.LeaderBehind {
		w.int16(1)
	} else {
		w.int16(0)
	}
	w.text(a.LeaderID)
	w.text(a.LeaderURL)
	w.int64(a.ConfigOffset)
	w.jobs(a.Assigned)
	w.jobs(a.Revoked)
	w.int32(a.DelayMillis)
	return w
}

// DecodeAssignment reads an assignment of any version.
func DecodeAssignment(data []byte) (Assignment, error) {
	r := reader{rest: data}
	a := Assignment{
		Version: r.int16(), LeaderBehind: r.int16() != 0,
		LeaderID: r.text(), LeaderURL: r.text(), ConfigOffset: r.int64(),
		Assigned: r.jobs(),
	}
	if len(r.rest) > 0 {
		a.Revoked = r.jobs()
	}
	if len(r.rest) > 0 {
		a.DelayMillis = r.int32()
	}
	return a, r.err
}

type writer []byte

func (w *writer) int16(n int16) { *w = binary.BigEndian.AppendUint16(*w, uint16(n)) }
func (w *writer) int32(n int32) { *w = binary.BigEndian.AppendUint32(*w, uint32(n)) }
func (w *writer) int64(n int64) { *w = binary.BigEndian.AppendUint64(*w, uint64(n)) }

func (w *writer) text(s string) {
	w.int16(int16(len(s)))
	*w = append(*w, s...)
}

func (w *writer) jobs(jobs []Job) {
	var groups [][]Job
	for _, job := range slices.SortedFunc(slices.Values(jobs), CompareJobs) {
		if len(groups) == 0 || groups[len(groups)-1][0].Connector != job.Connector {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], job)
	}
	w.int32(int32(len(groups)))
	for _, group := range groups {
		w.text(group[0].Connector)
		w.int32(int32(len(group)))
		for _, job := range group {
			w.int32(int32(job.Task))
		}
	}
}

// reader keeps its first error, and gives zeros from then on.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.rest, r.err = nil, errors.New("group message is cut short")
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) number(size int) (n uint64) {
	for _, b := range r.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *reader) int16() int16 { return int16(r.number(2)) }
func (r *reader) int32() int32 { return int32(r.number(4)) }
func (r *reader) int64() int64 { return int64(r.number(8)) }
func (r *reader) text() string { return string(r.take(int(r.int16()))) }

func (r *reader) jobs() []Job {
	var jobs []Job
	for connectors := r.int32(); connectors > 0 && r.err == nil; connectors-- {
		name := r.text()
		for tasks := r.int32(); tasks > 0 && r.err == nil; tasks-- {
			jobs = append(jobs, Job{Connector: name, Task: int(r.int32())})
		}
	}
	return jobs
}
