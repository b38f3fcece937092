package destination

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// The subjects of a Manager's notices.
const (
	keepingLess = "destination keeps less"
	unchecked   = "destination unchecked"
	unsynced    = "destination unsynced"
	unprovided  = "destination partitions"
	leftOut     = "destination settings left out"
	remade      = "destination made anew"
)

// foundOnce reports whether a subject's findings are events, which no later check finds again.
func foundOnce(subject string) bool { return subject == leftOut || subject == remade }

// topicsPerNotice bounds a notice's text, and with it what is remembered.
const topicsPerNotice = 5

// notices gathers findings about many topics into one notice for each subject.
type notices struct {
	env connect.Env

	mu       sync.Mutex
	subjects map[string]*findings
	recheck  bool // a topic could not be looked at just now
}

type findings struct {
	byTopic map[string]string
	more    bool // other topics have one too
}

func newNotices(env connect.Env) *notices {
	n := &notices{env: env, subjects: map[string]*findings{}}
	for _, subject := range []string{keepingLess, unchecked, unsynced, unprovided, leftOut, remade} {
		n.subjects[subject] = new(findings)
	}
	return n
}

func (n *notices) add(subject, topic, format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f := n.subjects[subject]
	if f.byTopic == nil {
		f.byTopic = map[string]string{}
	}
	if _, known := f.byTopic[topic]; known || len(f.byTopic) < topicsPerNotice {
		f.byTopic[topic] = fmt.Sprintf(format, args...)
	} else {
		f.more = true
	}
}

func (n *notices) addUnchecked(topic string, onSource bool, cause error) {
	if errors.Is(cause, kafka.ErrUnknownTopic) { // a new topic takes a moment to reach every broker
		n.mu.Lock()
		defer n.mu.Unlock()
		n.recheck = true
		return
	}
	cluster := "target"
	if onSource {
		cluster = "source"
	}
	n.add(unchecked, topic, "cannot tell whether topic %q keeps what its source keeps: on the %s cluster: %v", topic, cluster, cause)
}

// forget drops what a new look at the topic would find again.
func (n *notices) forget(topic string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for subject, f := range n.subjects {
		if !foundOnce(subject) {
			delete(f.byTopic, topic)
		}
	}
}

// forgetAll is forget for every topic.
func (n *notices) forgetAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.recheck = false
	for subject, f := range n.subjects {
		if !foundOnce(subject) {
			clear(f.byTopic)
			f.more = false
		}
	}
}

// needAction reports whether there is a finding that a later look may see fixed.
func (n *notices) needAction() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for subject, f := range n.subjects {
		if !foundOnce(subject) && len(f.byTopic) > 0 {
			return true
		}
	}
	return n.recheck
}

func (n *notices) publish() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for subject, f := range n.subjects {
		texts := slices.Sorted(maps.Values(f.byTopic))
		if f.more && len(texts) > 0 {
			texts = append(texts, "the same holds for more topics")
		}
		n.env.Notice(subject, strings.Join(texts, "; "))
	}
}
