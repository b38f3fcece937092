package jvm

import (
	"maps"
	"slices"
	"time"
)

const (
	// blameWindow is how long a death counts against those who were there.
	blameWindow = 10 * time.Minute
	// isolatedFor is how long a suspect keeps its own JVM after its last death.
	isolatedFor = time.Hour
	maxDeaths   = 256
)

// death is the unplanned end of a JVM.
type death struct {
	at    time.Time
	jvm   string
	cause string
	// present had jobs in it, and suspects may be at fault.
	present, suspects []Owner
}

// history finds out who kills JVMs, by keeping suspects apart.
//
// All start in one JVM. A class that sees two deaths there gets its own. After two
// deaths of that one, each of its connectors gets its own, or if there is just one, it
// is the culprit.
type history struct {
	deaths   []death
	isolated map[Owner]time.Time
}

// jvmFor names the JVM that an owner's new jobs go to.
func (h *history) jvmFor(o Owner, now time.Time) string {
	for _, unit := range []Owner{o, {Class: o.Class}} {
		if since, ok := h.isolated[unit]; ok && now.Sub(since) < isolatedFor {
			return unit.String()
		}
	}
	return ""
}

// add records a death, and returns the culprit if it is now known.
func (h *history) add(d death) (culprit *Owner) {
	h.deaths = slices.DeleteFunc(h.deaths, func(old death) bool { return d.at.Sub(old.at) > blameWindow })
	maps.DeleteFunc(h.isolated, func(_ Owner, since time.Time) bool { return d.at.Sub(since) >= isolatedFor })
	connectors := map[string]bool{}
	for _, o := range d.present {
		if o.Connector != "" {
			connectors[o.Connector] = true
		}
	}
	for _, o := range d.suspects {
		switch {
		case !slices.ContainsFunc(h.deaths, func(old death) bool { return old.jvm == d.jvm && slices.Contains(old.suspects, o) }):
		case d.jvm == "":
			h.isolate(Owner{Class: o.Class}, d.at)
		case len(connectors) > 1:
			h.isolate(o, d.at)
		case culprit == nil || o.Connector != "":
			h.isolate(Owner{Class: o.Class}, d.at)
			culprit = &o
		}
	}
	h.deaths = append(h.deaths[max(len(h.deaths)+1-maxDeaths, 0):], d)
	return culprit
}

func (h *history) isolate(o Owner, now time.Time) {
	if h.isolated == nil {
		h.isolated = map[Owner]time.Time{}
	}
	h.isolated[o] = now
}

// countSince counts a JVM's deaths after a time.
func (h *history) countSince(jvm string, since time.Time) (n int) {
	for _, d := range h.deaths {
		if d.jvm == jvm && d.at.After(since) {
			n++
		}
	}
	return n
}

// lastOf returns the last death that an owner saw.
func (h *history) lastOf(o Owner) (death, bool) {
	for _, d := range slices.Backward(h.deaths) {
		if slices.Contains(d.present, o) {
			return d, true
		}
	}
	return death{}, false
}
