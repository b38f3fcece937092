package java

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/discover"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
)

const (
	// stepLinger lets polled records drain at a pause or a stop, when their context has ended.
	stepLinger = 500 * time.Millisecond
	// stepCloseWait is less than the worker gives all of a task's steps.
	stepCloseWait = 250 * time.Millisecond
)

// transformKeys are the keys under a transform's prefix that belong to the worker.
var transformKeys = []string{"type", "predicate", "negate", "plugin.version"}

// step is a Java transform, predicate, converter or config provider. It is started on
// first use, and again after its JVM has died.
type step struct {
	class    *class
	settings map[string]string
	job      *jvm.Job
	started  bool
}

// call handles one record. Only an exception from that call is the record's fault.
func (s *step) call(ctx context.Context, part connect.Part, name string, arguments jvm.Arguments) (r *codec.Reader, err error) {
	if !s.started {
		err = s.start(ctx, part)
	}
	if err == nil {
		r, err = s.job.Call(ctx, name, arguments)
	}
	if err == nil {
		return r, nil
	}
	thrown, isException := errors.AsType[*jvm.Exception](err)
	isFatal := isException && !connect.IsRetriable(err) && (thrown.Broken || !s.started)
	if jvm.IsDeath(err) || isException && !s.started {
		_ = s.Close()
	}
	if isFatal {
		return nil, fmt.Errorf("%w: %w", connect.ErrFatal, err)
	}
	return nil, retriableIfLost(err)
}

func (s *step) start(ctx context.Context, part connect.Part) (err error) {
	if s.job == nil {
		if s.job, err = s.class.open(ctx, jvm.Spec{Kind: "step", Task: -1}); err != nil {
			return err
		}
		s.job.Linger = stepLinger
	}
	_, err = s.job.Resume(ctx, "start", func(w *codec.Writer) {
		w.Settings(s.settings)
		w.Text(string(part))
	})
	s.started = err == nil
	return err
}

func (s *step) Close() error {
	job := s.job
	if s.job, s.started = nil, false; job == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), stepCloseWait)
	defer cancel()
	if err := job.End(ctx, connectTimeout); ctx.Err() == nil {
		return err
	}
	return nil // it goes on closing
}

func recordArguments(r *connect.Record) jvm.Arguments {
	return func(w *codec.Writer) {
		w.Record(r)
		if w.Flag(r.HasOffset); r.HasOffset {
			w.Number(r.Offset)
		}
	}
}

type transform struct{ step }

func (t *transform) Declare(c *connect.Config) { t.settings = t.class.declare(c, transformKeys...) }

func (t *transform) Apply(ctx context.Context, r *connect.Record) (bool, error) {
	if done, _ := r.Token.(*applied); done != nil {
		r.Token = done.next // r is the chain's own copy
		return !done.dropped, nil
	}
	result, err := t.call(ctx, "", "apply", recordArguments(r))
	if err != nil || !result.Flag() {
		return false, err
	}
	result.Record(r)
	return true, result.Err()
}

type predicate struct{ step }

func (p *predicate) Declare(c *connect.Config) {
	p.settings = p.class.declare(c, "type", "plugin.version")
}

func (p *predicate) Test(ctx context.Context, r *connect.Record) (bool, error) {
	result, err := p.call(ctx, "", "test", recordArguments(r))
	return err == nil && result.Flag(), err
}

func converterPlugin(c *class) connect.ConverterPlugin {
	plugin := connect.ConverterPlugin{Class: c.Name, Version: c.Version, New: func() connect.Converter { return &converter{step{class: c}} }}
	if c.Kind&discover.Converter != 0 {
		plugin.Parts = append(plugin.Parts, connect.PartKey, connect.PartValue)
	}
	if c.Kind&discover.HeaderConverter != 0 {
		plugin.Parts = append(plugin.Parts, connect.PartHeader)
	}
	return plugin
}

type converter struct{ step }

func (v *converter) Declare(c *connect.Config) { v.settings = v.class.declare(c, "plugin.version") }

func (v *converter) Encode(ctx context.Context, c *connect.Conversion, d connect.Data) ([]byte, error) {
	name := "encode"
	if c.Part == connect.PartHeader {
		name = "encodeHeader"
	}
	r, err := v.call(ctx, c.Part, name, func(w *codec.Writer) {
		if w.Text(c.Topic); c.Part == connect.PartHeader {
			w.Text(c.Header)
		}
		w.Data(d)
	})
	if err != nil {
		return nil, err
	}
	encoded := r.Bytes()
	for range r.Count() {
		c.Headers = append(c.Headers, connect.RawHeader{Name: r.Text(), Value: r.Bytes()})
	}
	return encoded, r.Err()
}

func (v *converter) Decode(ctx context.Context, c *connect.Conversion, b []byte) (connect.Data, error) {
	name := "decode"
	if c.Part == connect.PartHeader {
		name = "decodeHeader"
	}
	r, err := v.call(ctx, c.Part, name, func(w *codec.Writer) {
		if w.Text(c.Topic); c.Part == connect.PartHeader {
			w.Text(c.Header)
		} else {
			w.Count(len(c.Headers))
			for _, h := range c.Headers {
				w.Text(h.Name)
				w.Bytes(h.Value)
			}
		}
		w.Bytes(b)
	})
	if err != nil {
		return connect.Data{}, err
	}
	return r.Data(), r.Err()
}

// configProvider stays started for as long as the worker runs, since it may hold a login.
type configProvider struct {
	mu   sync.Mutex
	step step
}

func (p *configProvider) lookUp(path, key string) (value string, found bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil {
		var r *codec.Reader
		r, err = p.step.call(ctx, "", "lookUp", func(w *codec.Writer) {
			w.Text(path)
			w.Text(key)
		})
		if err == nil {
			value, found = r.Settings()[key]
			return value, found, nil
		}
		if !errors.Is(err, connect.ErrRestart) {
			break
		}
	}
	return "", false, withoutStack(cmp.Or(err, ctx.Err()))
}
