// Package chain runs a connector's decoders, transforms and predicates in order,
// and finds out at validation whether they can work on a source's records.
package chain

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// Chain is a connector's transforms, in order. Each task has its own; it is
// not safe for concurrent use. The zero Chain is empty.
type Chain struct {
	stages     []*stage
	conditions []*condition
	scratch    model.Scratch
	// reserved are the topics that no record may choose, besides those that are internal by name.
	reserved []string

	decoders   []decoder
	conversion connect.Conversion
	rawHeaders []connect.RawHeader

	observer func(Step, *connect.Record) // nil in a task
}

// stage is one alias in transforms.
type stage struct {
	alias, class string
	transform    connect.Transform
	when         *condition // nil: always
	negate       bool
	// routesByContent says that it lets a record choose its topic.
	routesByContent bool
}

// condition is one alias in predicates.
type condition struct {
	alias, class string
	predicate    connect.Predicate
}

// StageError is the failure of one transform or predicate on one record.
type StageError struct {
	Alias, Class string
	Err          error
}

func (e *StageError) Error() string {
	return fmt.Sprintf("%s (%s): %v", e.Alias, java.SimpleName(e.Class), e.Err)
}

func (e *StageError) Unwrap() error { return e.Err }

// Empty reports whether there is neither a transform nor a decoder.
func (ch *Chain) Empty() bool { return len(ch.stages) == 0 && len(ch.decoders) == 0 }

// RoutesByContent reports whether a built-in transform lets records choose their topics.
func (ch *Chain) RoutesByContent() bool {
	return slices.ContainsFunc(ch.stages, func(s *stage) bool { return s.routesByContent })
}

// ReserveTopics makes it a record's own fault to choose one of these topics.
func (ch *Chain) ReserveTopics(topics ...string) { ch.reserved = append(ch.reserved, topics...) }

// MayRoute reports whether a transform may change a record's topic.
func (ch *Chain) MayRoute() bool {
	return slices.ContainsFunc(ch.stages, func(s *stage) bool {
		t, ok := s.transform.(builtIn)
		return !ok || t.Traits().Routes
	})
}

// ReuseStructs makes each result of Apply valid only until the next call. It does
// nothing if a plugin is not built in, and so might keep a struct.
func (ch *Chain) ReuseStructs(next Converters) {
	for _, c := range []connect.Converter{next.Key, next.Value, next.Header} {
		switch c.(type) {
		case builtIn, interface{ KeepsBytes() }:
		default:
			return
		}
	}
	for _, s := range ch.stages {
		if _, ok := s.transform.(builtIn); !ok {
			return
		}
	}
	for _, c := range ch.conditions {
		if _, ok := c.predicate.(builtIn); !ok {
			return
		}
	}
	for _, s := range ch.stages {
		if t, ok := s.transform.(interface{ UseScratch(*model.Scratch) }); ok {
			t.UseScratch(&ch.scratch)
		}
	}
}

// Apply transforms r and reports whether it is to be written. It changes *r
// but nothing that r pointed to, so a shallow copy keeps the original. An
// error is a [*DecodeError] or a [*StageError]. A plugin's panic is left to the caller.
func (ch *Chain) Apply(ctx context.Context, r *connect.Record) (keep bool, err error) {
	ch.scratch.Reset()
	if ch.observer != nil {
		ch.observer(Step{}, r)
	}
	if len(ch.decoders) > 0 {
		if err := ch.decode(ctx, r); err != nil {
			return false, err
		}
	}
	var router *stage
	for _, s := range ch.stages {
		if s.when != nil {
			holds, err := s.when.predicate.Test(ctx, r)
			if err != nil {
				return false, &StageError{s.when.alias, s.when.class, err}
			}
			if holds == s.negate {
				ch.observe(s, r, true)
				continue
			}
		}
		keep, err := s.transform.Apply(ctx, r)
		if err != nil {
			return false, &StageError{s.alias, s.class, err}
		}
		if ch.observe(s, r, false); !keep {
			return false, nil
		}
		if s.routesByContent {
			router = s
		}
	}
	// This comes last, since a later transform may rename the topic that a record chose.
	if router != nil && (slices.Contains(ch.reserved, r.Topic) || model.IsReservedTopic(r.Topic)) {
		return false, &StageError{router.alias, router.class, model.ReservedTopicError(r.Topic)}
	}
	return true, nil
}

// ReleaseRecord drops the chain's references to the last record's memory.
func (ch *Chain) ReleaseRecord() {
	ch.scratch.Reset()
	clear(ch.rawHeaders[:cap(ch.rawHeaders)])
}

// Closers returns the decoders, transforms and predicates that must be closed.
func (ch *Chain) Closers() (closers []io.Closer) {
	for _, d := range ch.decoders {
		if closer, ok := d.converter.(io.Closer); ok {
			closers = append(closers, closer)
		}
	}
	for _, s := range ch.stages {
		if closer, ok := s.transform.(io.Closer); ok {
			closers = append(closers, closer)
		}
	}
	for _, c := range ch.conditions {
		if closer, ok := c.predicate.(io.Closer); ok {
			closers = append(closers, closer)
		}
	}
	return closers
}
