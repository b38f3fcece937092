package connecttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func conversionOf(r *connect.Record, part connect.Part) *connect.Conversion {
	if part == connect.PartHeader {
		return &connect.Conversion{Topic: r.Topic, Part: part, Header: "header"}
	}
	conversion := &connect.Conversion{Topic: r.Topic, Part: part}
	for _, h := range r.Headers {
		conversion.Headers = append(conversion.Headers, connect.RawHeader{Name: h.Name, Value: h.Value.Raw})
	}
	return conversion
}

// checkReading has a converter that is a Decoder read what it writes of the samples.
func checkReading(ctx context.Context, writing contract[connect.Converter], part connect.Part) error {
	writing.timeout = cmp.Or(writing.timeout, time.Minute)
	reading := writing
	reading.samples, reading.method = nil, "Decode"
	reading.call = func(ctx context.Context, converter connect.Converter, r *connect.Record) (answer, error) {
		d, err := converter.(connect.Decoder).Decode(ctx, conversionOf(r, part), r.Value.Raw)
		return answer{decision: fmt.Sprintf("null=%t", d.IsNull()), output: connect.Record{Value: d}}, err
	}
	err := writing.withPlugin(ctx, func(ctx context.Context, converter connect.Converter) error {
		if _, reads := converter.(connect.Decoder); !reads {
			return nil
		}
		for _, sample := range writing.samples {
			written, err := writing.succeed(ctx, converter, sample)
			if err != nil {
				return err
			}
			reading.samples = append(reading.samples, cloneRecord(written.output))
		}
		return nil
	})
	if err != nil || reading.samples == nil {
		return err
	}
	if err := reading.check(ctx); err != nil {
		return err
	}
	if err := reading.withPlugin(ctx, func(ctx context.Context, converter connect.Converter) error {
		return checkDamaged(ctx, reading, converter)
	}); err != nil {
		return fmt.Errorf("%s: on nulls and damaged bytes: %w", reading.class, err)
	}
	return nil
}

// checkDamaged tries what any topic may hold. The converter may refuse it, but not a null.
func checkDamaged(ctx context.Context, c contract[connect.Converter], converter connect.Converter) error {
	for _, r := range c.samples {
		b := r.Value.Raw
		for _, damaged := range [][]byte{nil, b[:min(1, len(b))], b[:len(b)/2], b[:max(len(b)-1, 0)], slices.Concat(b, []byte{0xff})} {
			r.Value = connect.Bytes(damaged)
			a, refused, breach := c.attempt(ctx, converter, r)
			if breach != nil {
				return breach
			}
			if damaged == nil && (refused != nil || !a.output.Value.IsNull()) {
				return errors.Join(errors.New("nil bytes are a null, such as a tombstone: Decode must return null data"), refused)
			}
		}
	}
	return nil
}
