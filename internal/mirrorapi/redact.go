package mirrorapi

// Redact applies hide to the messages, which may quote a client's error.
func (v *Verification) Redact(hide func(string) string) {
	v.Summary = hide(v.Summary)
	redactNotes(v.Notes, hide)
}

// Redact applies hide to the messages.
func (t *Translation) Redact(hide func(string) string) {
	redactNotes(t.Notes, hide)
	redactGroups(t.Groups, hide)
}

// Redact applies hide to the messages.
func (r *CutoverReport) Redact(hide func(string) string) {
	for i, step := range r.Steps {
		r.Steps[i].Detail = hide(step.Detail)
	}
	if redactGroups(r.Groups, hide); r.Verify != nil {
		r.Verify.Redact(hide)
	}
}

func redactNotes(notes []string, hide func(string) string) {
	for i, note := range notes {
		notes[i] = hide(note)
	}
}

func redactGroups(groups []Group, hide func(string) string) {
	for i, g := range groups {
		groups[i].Problem = hide(g.Problem)
		for j, p := range g.Partitions {
			g.Partitions[j].Why = hide(p.Why)
		}
	}
}
