package connecttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// ConverterSubject is a converter and data to try it on.
type ConverterSubject struct {
	Plugin connect.ConverterPlugin
	// Config holds valid settings, without their prefix.
	Config map[string]string
	// Samples are at least two different values that the converter can write.
	Samples []connect.Data
	// Timeout bounds each call, and its retries. Zero means a minute.
	Timeout time.Duration
}

// TestConverter calls a converter as a worker would, for each part that it
// serves. A [connect.Decoder] must also read what it has written. It returns the
// first breach of the contract, or nil. Whether the bytes and the data are the
// right ones is left to the converter's own tests.
func TestConverter(ctx context.Context, s ConverterSubject) error {
	parts := s.Plugin.Parts
	if len(parts) == 0 {
		parts = []connect.Part{connect.PartKey, connect.PartValue, connect.PartHeader}
	}
	var samples []connect.Record
	for _, d := range s.Samples {
		samples = append(samples, connect.Record{Topic: "topic", Value: d})
	}
	for _, part := range parts {
		c := contract[connect.Converter]{class: s.Plugin.Class, build: s.Plugin.New, config: s.Config, samples: samples, timeout: s.Timeout, method: "Encode"}
		c.call = func(ctx context.Context, converter connect.Converter, r *connect.Record) (answer, error) {
			conversion := conversionOf(r, part)
			bytes, err := converter.Encode(ctx, conversion, r.Value)
			written := connect.Record{Topic: r.Topic, Value: connect.Bytes(bytes)}
			for _, h := range conversion.Headers {
				written.Headers = append(written.Headers, connect.Header{Name: h.Name, Value: connect.Bytes(h.Value)})
			}
			return answer{decision: fmt.Sprintf("null=%t", bytes == nil), output: written}, err
		}
		err := c.check(ctx)
		if err == nil {
			err = checkReading(ctx, c, part)
		}
		if err != nil {
			return fmt.Errorf("as %s.converter: %w", part, err)
		}
	}
	return nil
}

// TransformSubject is a transform and records to try it on.
type TransformSubject struct {
	Plugin connect.TransformPlugin
	// Config holds valid settings, without their prefix.
	Config map[string]string
	// Samples are at least two different records that the transform accepts. It
	// may drop them.
	Samples []connect.Record
	// Timeout bounds each call, and its retries. Zero means a minute.
	Timeout time.Duration
}

// TestTransform calls a transform as a worker would. It returns the first breach
// of the contract, or nil.
func TestTransform(ctx context.Context, s TransformSubject) error {
	return contract[connect.Transform]{
		class: s.Plugin.Class, build: s.Plugin.New, config: s.Config, samples: s.Samples, timeout: s.Timeout,
		method: "Apply", reserved: []string{"type", "predicate", "negate"}, setsRecord: true,
		call: func(ctx context.Context, transform connect.Transform, r *connect.Record) (answer, error) {
			keep, err := transform.Apply(ctx, r)
			return answer{decision: fmt.Sprintf("keep=%t", keep), output: *r}, err
		},
	}.check(ctx)
}

// PredicateSubject is a predicate and records to try it on.
type PredicateSubject struct {
	Plugin connect.PredicatePlugin
	// Config holds valid settings, without their prefix.
	Config map[string]string
	// Samples are at least two different records that the predicate can test.
	Samples []connect.Record
	// Timeout bounds each call, and its retries. Zero means a minute.
	Timeout time.Duration
}

// TestPredicate calls a predicate as a worker would. It returns the first breach
// of the contract, or nil.
func TestPredicate(ctx context.Context, s PredicateSubject) error {
	return contract[connect.Predicate]{
		class: s.Plugin.Class, build: s.Plugin.New, config: s.Config, samples: s.Samples, timeout: s.Timeout,
		method: "Test", reserved: []string{"type"},
		call: func(ctx context.Context, predicate connect.Predicate, r *connect.Record) (answer, error) {
			holds, err := predicate.Test(ctx, r)
			return answer{decision: fmt.Sprintf("holds=%t", holds)}, err
		},
	}.check(ctx)
}

// checkSubject says what a subject lacks to be tested, or returns nil.
func (c contract[P]) checkSubject() error {
	if c.class == "" || c.build == nil {
		return errors.New("a plugin needs both Class and New")
	}
	var distinct []string
	for _, sample := range c.samples {
		text, err := describe(sample)
		if err != nil {
			return fmt.Errorf("a sample %w", err)
		}
		distinct = append(distinct, text)
	}
	if len(slices.Compact(distinct)) < 2 {
		return errors.New("give at least two different Samples")
	}
	return nil
}
