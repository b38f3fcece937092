package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// maxSamples bounds a trial: each predicate can double the samples. Past it,
// the chain is accepted.
const maxSamples = 1024

// builtIn is a plugin that may be tried on samples.
type builtIn interface{ Traits() model.Traits }

// Converters are a connector's three converters.
type Converters struct {
	Key, Value, Header connect.Converter
}

// Try sends samples of a source's shapes through the chain and the converters.
// It reports problems if no record with a value could ever be written, or if a
// mask could never find its fields, and warnings if only some records will
// fail. Whatever it cannot know is taken to work.
func (ch *Chain) Try(shapes []connect.Shape, converters Converters) (problems []connect.Problem, warnings []connect.Warning) {
	if problems = ch.needOffsets(); problems != nil {
		return problems, nil
	}
	return ch.try(samplesOf(shapes), converters)
}

// TrySink is Try for a sink, whose converters come first and give the shape.
func (ch *Chain) TrySink(shape connect.Shape) ([]connect.Problem, []connect.Warning) {
	return ch.try(samplesOf([]connect.Shape{shape}), Converters{})
}

func (ch *Chain) try(samples []sample, converters Converters) ([]connect.Problem, []connect.Warning) {
	t := trial{onlyTombstones: !slices.ContainsFunc(samples, func(s sample) bool { return !s.tombstone })}
	for _, d := range ch.decoders {
		samples = t.decode(d, converters, samples)
	}
	for _, s := range ch.stages {
		// A sample has no offset.
		if known, ok := s.transform.(builtIn); !ok || known.Traits().OffsetKey != "" || len(samples) > maxSamples {
			return t.report(true)
		}
		samples = t.transform(s, samples)
	}
	samples = t.convert("header.converter", converters.Header, model.Neither, samples)
	samples = t.convert("key.converter", converters.Key, model.Key, samples)
	samples = t.convert("value.converter", converters.Value, model.Value, samples)
	return t.report(slices.ContainsFunc(samples, t.counts))
}

// needOffsets returns a problem for each setting that works only in a sink.
func (ch *Chain) needOffsets() (problems []connect.Problem) {
	for _, s := range ch.stages {
		if t, ok := s.transform.(builtIn); ok && t.Traits().OffsetKey != "" {
			key := "transforms." + s.alias + "." + t.Traits().OffsetKey
			problems = append(problems, connect.Problem{Key: key, Message: key + " is set, but " + model.NoOffsetYet})
		}
	}
	return problems
}

// trial gathers what one call of Try finds.
type trial struct {
	onlyTombstones bool
	// parsed says, by model.Side, that its fields are known only from the records themselves.
	parsed   [3]bool
	failures []failure
	problems []connect.Problem
	warnings []connect.Warning
}

// failure is the first error of one transform or converter.
type failure struct {
	key, subject string
	err          error
	// warn says that it deserves a warning even if other records get through.
	warn bool
}

// counts reports whether a sample bears on the verdict. A chain that passes a
// source's tombstones and fails all its other records does not work.
func (t *trial) counts(s sample) bool { return !s.tombstone || t.onlyTombstones }

func (t *trial) fail(s sample, f failure) {
	if !t.counts(s) {
		return
	}
	if i := slices.IndexFunc(t.failures, func(other failure) bool { return other.key == f.key }); i < 0 {
		t.failures = append(t.failures, f)
	} else if f.warn && !t.failures[i].warn {
		t.failures[i] = f
	}
}

func (t *trial) report(someWritten bool) ([]connect.Problem, []connect.Warning) {
	for _, f := range t.failures {
		switch {
		case !someWritten:
			t.problems = append(t.problems, connect.Problem{
				Key: f.key, Message: fmt.Sprintf("%s cannot work on this connector's records, so none would be written: %v", f.subject, f.err),
			})
		case f.warn:
			t.warnings = append(t.warnings, connect.Warning{
				Key: f.key, Message: fmt.Sprintf("%s will fail on some of this connector's records, if they occur: %v", f.subject, f.err),
			})
		}
	}
	return t.problems, t.warnings
}

// transform returns the samples that get past a stage.
func (t *trial) transform(st *stage, samples []sample) []sample {
	traits := st.transform.(builtIn).Traits()
	if when := st.when; when != nil && when.isBuiltIn() {
		samples = t.withFields("predicates."+when.alias+".type", when.class, when.predicate.(builtIn).Traits(), samples)
	}
	applied, passed := st.split(samples)
	t.checkFields(st, traits, applied)
	t.checkMask(st, traits)
	key := "transforms." + st.alias + ".type"
	applied = t.withFields(key, st.class, traits, applied)
	for _, s := range applied {
		if traits.Routes || traits.ChangesHeaders || st.when != nil && !st.when.isBuiltIn() {
			s.decided = nil
		}
		if traits.Routes || !s.known[traits.Reads] {
			s.passUnknown(st.transform, traits)
			passed = append(passed, s)
			continue
		}
		wasNull := s.data(traits.Reads).IsNull()
		switch keep, err := st.transform.Apply(context.Background(), &s.record); {
		case err == nil && !keep:
			continue
		case traits.Parses && !wasNull && (err == nil || errors.As(err, new(model.ContentError))):
			s.parsed(traits.Writes, traits.Parsed)
		case err == nil:
			s.known[traits.Writes], s.moreFields[traits.Writes] = true, s.moreFields[traits.Reads]
		case errors.As(err, new(model.ContentError)), s.moreFields[traits.Reads] && errors.As(err, new(model.MissingFieldError)):
			s.forget(traits.Writes)
		default:
			t.fail(s, failure{key: key, subject: key + "=" + java.SimpleName(st.class), err: err, warn: !wasNull})
			continue
		}
		passed = append(passed, s)
	}
	return passed
}

// withFields returns the samples in which a plugin can look for the fields that it needs.
func (t *trial) withFields(key, class string, traits model.Traits, samples []sample) []sample {
	return slices.DeleteFunc(slices.Clone(samples), func(s sample) bool {
		for _, side := range traits.NeedsFields {
			value := model.Box(s.data(side))
			if kind := model.TypeOf(value); s.known[side] && value != nil && kind != connect.TypeStruct && kind != connect.TypeMap {
				err := fmt.Errorf("it reads a field, and got %s: %s", model.Describe(value), model.NeverParsed)
				t.fail(s, failure{key: key, subject: key + "=" + java.SimpleName(class), err: err, warn: true})
				return true
			}
		}
		return false
	})
}

// split sorts samples by whether the stage applies to them. One of which the
// predicate could say either is on both sides.
func (st *stage) split(samples []sample) (applied, skipped []sample) {
	if st.when == nil {
		return samples, nil
	}
	for _, s := range samples {
		switch holds, sure := st.when.decide(s); {
		case !sure:
			applied, skipped = append(applied, s.assuming(st.when, !st.negate)), append(skipped, s.assuming(st.when, st.negate))
		case holds != st.negate:
			applied = append(applied, s)
		default:
			skipped = append(skipped, s)
		}
	}
	return applied, skipped
}

func (c *condition) isBuiltIn() bool {
	_, ok := c.predicate.(builtIn)
	return ok
}

// decide returns what the predicate says of every record that s stands for.
func (c *condition) decide(s sample) (holds, sure bool) {
	p, ok := c.predicate.(builtIn)
	if !ok {
		return false, false
	}
	if reads := p.Traits().Reads; reads != model.Neither && p.Traits().ByContent {
		return false, s.known[reads] && s.data(reads).IsNull() // a null matches nothing
	} else if reads != model.Neither {
		holds, err := c.predicate.Test(context.Background(), &s.record)
		return holds, s.known[reads] && err == nil
	}
	holds, sure = s.decided[c]
	return holds, sure
}

// checkMask warns of a mask whose fields neither validation nor the mask itself will look for.
func (t *trial) checkMask(st *stage, traits model.Traits) {
	if traits.Parses {
		t.parsed[traits.Writes] = traits.Parsed == nil
	}
	if prefix := "transforms." + st.alias + "."; traits.MayMiss && t.parsed[traits.Reads] {
		t.warnings = append(t.warnings, connect.Warning{Key: prefix + traits.FieldsKey, Message: fmt.Sprintf(
			"%s%s masks nothing in a record whose field is nested or has another name: set %[1]smissing.field to fail, or to ignore", prefix, traits.FieldsKey)})
	}
}

// checkFields reports the fields that a stage names and no record can have.
func (t *trial) checkFields(st *stage, traits model.Traits, applied []sample) {
	missing := slices.Clone(traits.Fields)
	var present []string
	for _, s := range applied {
		d := s.data(traits.Reads)
		if !s.known[traits.Reads] || s.moreFields[traits.Reads] || d.Schema == nil && !d.IsNull() {
			return
		}
		if d.Schema == nil {
			continue
		}
		for _, field := range d.Schema.Fields {
			if !slices.Contains(present, field.Name) {
				present = append(present, field.Name)
			}
		}
	}
	missing = slices.DeleteFunc(missing, func(name string) bool { return slices.Contains(present, name) })
	if len(missing) == 0 || len(present) == 0 {
		return
	}
	key := "transforms." + st.alias + "." + traits.FieldsKey
	found := fmt.Sprintf("%s names %.200q, but the only fields at that point are %.200q, and %s",
		key, strings.Join(missing, ","), strings.Join(present, ","), model.NeverParsed)
	if traits.Masks && len(missing) == len(traits.Fields) {
		t.problems = append(t.problems, connect.Problem{Key: key, Message: found + ". It would mask nothing: name a field that exists, or mask the data before it is sent"})
	} else {
		t.warnings = append(t.warnings, connect.Warning{Key: key, Message: found})
	}
}

// convert returns the samples that a converter can write. With model.Neither,
// it converts the headers that transforms have added.
func (t *trial) convert(key string, converter connect.Converter, side model.Side, samples []sample) []sample {
	if _, ok := converter.(builtIn); !ok {
		return samples
	}
	passed := make([]sample, 0, len(samples))
	var failed []sample
	var errs []error
	for _, s := range samples {
		if err := s.convert(converter, side); err != nil {
			failed, errs = append(failed, s), append(errs, err)
		} else {
			passed = append(passed, s)
		}
	}
	// A converter that suits one of several shapes was most likely chosen for it.
	writesData := slices.ContainsFunc(passed, func(s sample) bool { return !s.known[side] || !s.data(side).IsNull() })
	for i, s := range failed {
		t.fail(s, failure{key: key, subject: key, err: errs[i], warn: !writesData || side == model.Neither})
	}
	return passed
}

func (s sample) convert(converter connect.Converter, side model.Side) (err error) {
	if side == model.Neither {
		for _, header := range s.record.Headers {
			if _, err := converter.Encode(context.Background(), new(connect.Conversion), header.Value); err != nil {
				return fmt.Errorf("header %.100q: %w", header.Name, err)
			}
		}
	} else if s.known[side] {
		_, err = converter.Encode(context.Background(), new(connect.Conversion), s.data(side))
	} else if _, onlyBytes := converter.(interface{ KeepsBytes() }); onlyBytes && s.objects[side] {
		_, err = converter.Encode(context.Background(), new(connect.Conversion), connect.Data{Value: &connect.Map{}})
	}
	return err
}
