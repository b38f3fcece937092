package model

import (
	"slices"

	"github.com/penstock-connect/penstock/connect"
)

// Scratch lends the structs that built-in transforms make for one record, and
// lends them again for the next. Structs are most of what transforms allocate.
type Scratch struct {
	structs  []*connect.Struct
	lent     int
	releases []func()
}

// Struct returns a struct of nulls, which is valid until Reset.
func (s *Scratch) Struct(schema *connect.Schema) *connect.Struct {
	if s.lent == len(s.structs) {
		s.structs = append(s.structs, new(connect.Struct))
	}
	out, n := s.structs[s.lent], len(schema.Fields)
	s.lent++
	out.Schema, out.Values = schema, slices.Grow(out.Values[:0], n)[:n]
	return out
}

// OnReset has each Reset call release, for a transform that reuses memory of its own.
func (s *Scratch) OnReset(release func()) { s.releases = append(s.releases, release) }

// Reset takes the structs back, and drops what they refer to.
func (s *Scratch) Reset() {
	for _, lent := range s.structs[:s.lent] {
		clear(lent.Values)
	}
	s.lent = 0
	for _, release := range s.releases {
		release()
	}
}
