package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/chain"
	"github.com/penstock-connect/penstock/runtime/internal/model"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const sampleTimeout = 30 * time.Second

// Sample is a record to try: what a source polls, or a sink consumes.
type Sample struct {
	// Topic defaults to the first that the config names.
	Topic string
	// Partition may be nil.
	Partition  *int32
	Key, Value []byte
	Headers    []connect.RawHeader
}

// TryOptions change how [Worker.Try] works.
type TryOptions struct {
	// Parsed reads a source's keys and values as JSON, for one that gives structured data.
	Parsed bool
	// ReadRegistry lets converters read from a schema registry. They never write to one.
	ReadRegistry bool
}

// Trial is what became of one [Sample].
type Trial struct {
	// Steps start with the sample itself.
	Steps []TrialStep `json:"steps"`
	// Outcome is delivered, filtered or failed. The last has a Cause.
	Outcome string `json:"outcome"`
	Cause   string `json:"cause,omitempty"`
}

// TrialStep is a record after one step.
type TrialStep struct {
	// Name is input, converters, or a plugin's setting such as transforms.mask.
	Name  string `json:"name"`
	Class string `json:"class,omitempty"`
	// SkippedBy names the predicate that kept a transform from applying.
	SkippedBy string `json:"skipped_by,omitempty"`
	// Record shows structured data as JSON. KeyType and ValueType say what it is.
	Record    ShownRecord `json:"record"`
	KeyType   string      `json:"key_type"`
	ValueType string      `json:"value_type"`
}

// Try takes samples through a config's decoders, transforms and converters, by the code
// that a task runs. It needs no Run, and does not open the connector.
func (w *Worker) Try(ctx context.Context, config map[string]string, samples []Sample, o TryOptions) ([]Trial, error) {
	loaded, report := w.loader.Load(config)
	if loaded == nil {
		return nil, failure(http.StatusBadRequest, "%v", report.Err())
	}
	defer loaded.ClosePlugins() //nolint:errcheck // they have written nothing
	if o.Parsed && loaded.Sink != nil {
		return nil, failure(http.StatusBadRequest, "a sink's samples cannot be parsed beforehand, since its converters read them")
	}
	mode := model.TrialOffline
	if o.ReadRegistry {
		mode = model.TrialReading
	}
	t := &trying{connector: loaded, parsed: o.Parsed, report: task.NewReporter(task.Options{Spec: loaded})}
	loaded.Transforms.Observe(t.observe)
	trials := make([]Trial, len(samples))
	for i, sample := range samples {
		var err error
		if trials[i], err = t.run(model.WithTrial(ctx, mode), sample); err != nil {
			return nil, failure(http.StatusInternalServerError, "sample %d: %s", i+1, loaded.Redact(err.Error()))
		}
	}
	return trials, nil
}

// trying gathers the steps of one sample at a time.
type trying struct {
	connector *spec.Connector
	parsed    bool
	report    *task.Reporter
	steps     []TrialStep
}

// run's error ends all trials, since a plugin has crashed or the caller has given up.
func (t *trying) run(ctx context.Context, sample Sample) (Trial, error) {
	if err := ctx.Err(); err != nil {
		return Trial{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	t.steps = []TrialStep{}
	keep, err := plugin.Value(ctx, "a converter, transform or predicate", func() (bool, error) {
		if t.connector.Sink != nil {
			return t.consume(ctx, sample)
		}
		return t.produce(ctx, sample)
	})
	switch {
	case plugin.Crashed(err):
		return Trial{}, err
	case err != nil:
		return Trial{Steps: t.steps, Outcome: "failed", Cause: t.connector.Redact(task.Explain(err))}, nil
	case !keep:
		return Trial{Steps: t.steps, Outcome: "filtered"}, nil
	}
	return Trial{Steps: t.steps, Outcome: "delivered"}, nil
}

func (t *trying) observe(step chain.Step, r *connect.Record) {
	if step.Key != "" {
		t.add(TrialStep{Name: step.Key, Class: java.SimpleName(step.Class), SkippedBy: step.SkippedBy}, r)
	} else if t.connector.Sink != nil {
		t.add(TrialStep{Name: "converters"}, r)
	}
}

func (t *trying) add(step TrialStep, r *connect.Record) {
	partition := int32(-1)
	if r.HasPartition {
		partition = r.Partition
	}
	step.Record = showRecord(t.connector.Redact(r.Topic), partition, task.Polled(r), t.connector.Redact)
	step.KeyType, step.ValueType = model.Describe(model.Box(r.Key)), model.Describe(model.Box(r.Value))
	t.steps = append(t.steps, step)
}

// record returns the sample as bytes.
func (s Sample) record(topics []string) connect.Record {
	r := connect.Record{
		Topic: cmp.Or(s.Topic, cmp.Or(topics...), "sample"), Time: time.Now(), Key: connect.Bytes(s.Key), Value: connect.Bytes(s.Value),
	}
	if r.HasPartition = s.Partition != nil; r.HasPartition {
		r.Partition = *s.Partition
	}
	for _, h := range s.Headers {
		r.Headers = append(r.Headers, connect.Header{Name: h.Name, Value: connect.Bytes(h.Value)})
	}
	return r
}

func (t *trying) consume(ctx context.Context, sample Sample) (keep bool, err error) {
	r := sample.record(t.connector.Sink.Subscription.Topics)
	r.HasPartition = true
	t.add(TrialStep{Name: "input"}, &r)
	consumed := task.Polled(&r)
	consumed.Offset = 0
	from := kafka.TopicPartition{Topic: r.Topic, Partition: r.Partition}
	keep, err = task.NewDecoder(t.connector, t.report).Decode(ctx, from, &consumed, &r, new([]connect.Header))
	if keep && t.connector.Transforms.Empty() {
		t.observe(chain.Step{}, &r)
	}
	return keep, err
}

func (t *trying) produce(ctx context.Context, sample Sample) (keep bool, err error) {
	r := sample.record(t.connector.Source.Topics)
	if err := t.giveTypes(ctx, &r); err != nil {
		return false, err
	}
	t.add(TrialStep{Name: "input"}, &r)
	var m producer.Message
	if keep, err = task.NewPipeline(t.connector, t.report).Encode(ctx, &r, &m, new([]producer.Header)); !keep {
		return false, err
	}
	written := Sample{Topic: m.Topic, Key: m.Key, Value: m.Value}
	for _, h := range m.Headers {
		written.Headers = append(written.Headers, connect.RawHeader(h))
	}
	r = written.record(nil)
	r.Time, r.Partition, r.HasPartition = m.Time, m.Partition, m.Partition >= 0
	t.add(TrialStep{Name: "converters"}, &r)
	if err := kafka.CheckTopicName(m.Topic); err != nil {
		return false, task.NewWriteError(m.Topic, err)
	}
	return true, nil
}

// giveTypes makes a sample's bytes what the source would give: text or bytes as its
// shapes say, or parsed JSON.
func (t *trying) giveTypes(ctx context.Context, r *connect.Record) (err error) {
	if t.parsed {
		headersToText(r)
		if r.Key, err = parseSample(ctx, r.Key.Raw); err != nil {
			return fmt.Errorf("the sample's key: %w", err)
		}
		if r.Value, err = parseSample(ctx, r.Value.Raw); err != nil {
			return fmt.Errorf("the sample's value: %w", err)
		}
		return nil
	}
	var shapes []connect.Shape
	if shaper, ok := t.connector.Source.Instance.(connect.Shaper); ok {
		shapes = shaper.Shapes()
	}
	isRaw := func(s *connect.Schema) bool {
		return s == nil || s.Type == connect.TypeString || s.Type == connect.TypeBytes
	}
	i := slices.IndexFunc(shapes, func(s connect.Shape) bool { return isRaw(s.Key.Schema) && isRaw(s.Value.Schema) })
	if i < 0 && len(shapes) > 0 {
		return errors.New("this source gives structured data: write the sample as JSON, and add --parsed")
	}
	if i >= 0 && shapes[i].Key.Schema != nil && shapes[i].Key.Schema.Type == connect.TypeString {
		headersToText(r) // shapes say nothing of headers, but sources give them as they do keys
	}
	if i >= 0 && r.Key.Raw != nil {
		r.Key.Schema = cmp.Or(shapes[i].Key.Schema, r.Key.Schema)
	}
	if i >= 0 && r.Value.Raw != nil {
		r.Value.Schema = cmp.Or(shapes[i].Value.Schema, r.Value.Schema)
	}
	return nil
}

func headersToText(r *connect.Record) {
	for i := range r.Headers {
		r.Headers[i].Value.Schema = connect.OptionalString
	}
}

func parseSample(ctx context.Context, text []byte) (connect.Data, error) {
	var envelope struct{ Schema, Payload json.RawMessage }
	hasSchema := json.Unmarshal(text, &envelope) == nil && envelope.Schema != nil && envelope.Payload != nil
	converter := convert.JSON()
	connect.Parse(converter.Declare, map[string]string{"schemas.enable": fmt.Sprint(hasSchema)}, nil)
	reader, _ := converter.(connect.Decoder)
	return reader.Decode(ctx, &connect.Conversion{Part: connect.PartValue}, text)
}
