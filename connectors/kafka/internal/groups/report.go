package groups

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// examplesPerNotice bounds a notice.
	examplesPerNotice = 3
	// startingTime is how long a copy that starts with the Service has to create its topics.
	startingTime = 10 * time.Second
)

// Report tells, through notice, which groups failed, and which offsets have no or no
// exact translation, and which idle groups are too far on the target. It withdraws what
// no longer holds. A group that is live on the target or ahead of a running copy is in order.
//
// Just after Open it is silent on offsets with no translation, and returns false if
// there are any: look again soon.
func (s *Service) Report(groups []Group, notice func(subject, text string)) (complete bool) {
	var failed, missing, early, ahead examples
	for _, g := range groups {
		if g.Err != nil && !errors.Is(g.Err, ErrLive) {
			failed.add("%.100q: %.400s", g.Name, g.Err)
		}
	}
	for g, p := range partitionsIn(groups) {
		switch {
		case p.Current > p.Limit && g.TargetMembers == 0 && !p.Pending:
			ahead.add("%.100q on %v is at %d, not %d", g.Name, p.Target, p.Current, p.Offset)
		case p.Offset == None:
			missing.add("%.100q on %v: %.400s", g.Name, p.Source, p.Why)
		case !p.Exact && !p.Pending:
			early.add("%.100q on %v: %.400s", g.Name, p.Source, p.Why)
		case p.Doubled > 0:
			// No count: it falls as the group reads, and a notice is logged each time it changes.
			early.add("%.100q on %v: records ahead of it were copied twice, or written by others", g.Name, p.Source)
		}
	}
	if complete = missing.count == 0 || time.Since(s.opened) >= startingTime; !complete {
		missing = examples{}
	}
	notice("failed groups", failed.text("Groups that could not be read or moved"))
	notice("untranslated offsets", missing.text("Group offsets that cannot be translated"))
	notice("inexact offsets", early.text("Group offsets that are not translated exactly, so records may be read twice"))
	notice("groups ahead", ahead.text("Groups that are further on the target than on the source, and would skip records unless they have read them there "+
		"(`penstock mirror offsets --group NAME --apply --rewind` sets one back)"))
	return complete
}

// examples counts cases, and keeps the first few.
type examples struct {
	count int
	first []string
}

func (e *examples) add(format string, args ...any) {
	if e.count++; len(e.first) < examplesPerNotice {
		e.first = append(e.first, fmt.Sprintf(format, args...))
	}
}

func (e *examples) text(heading string) string {
	if e.count == 0 {
		return ""
	}
	text := heading + ": " + strings.Join(e.first, "; ")
	if more := e.count - len(e.first); more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return text
}
