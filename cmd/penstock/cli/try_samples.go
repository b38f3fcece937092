package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

const maxSampleBytes, maxSamples = 16 << 20, 10_000

// sampleFlags say which records to try.
type sampleFlags struct {
	key, topic, path string
	headers          []string
}

func (f *sampleFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.key, "key", "", "the key of each VALUE; null by default")
	command.Flags().StringArrayVar(&f.headers, "header", nil, "a header of each VALUE, as `NAME=VALUE`; may be repeated")
	command.Flags().StringVar(&f.topic, "topic", "", "the samples' topic; by default the config's")
	command.Flags().StringVar(&f.path, "records", "", "a `file` of samples, or - for standard input")
}

func (f *sampleFlags) read(command *cobra.Command, values []string) (samples []runtime.Sample, err error) {
	sample := runtime.Sample{Topic: f.topic}
	if command.Flags().Changed("key") {
		sample.Key = []byte(f.key)
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok {
			return nil, console.UsageError("--header is %.100q: use NAME=VALUE", header)
		}
		sample.Headers = append(sample.Headers, connect.RawHeader{Name: name, Value: []byte(value)})
	}
	if len(values) == 0 && (f.path == "" || sample.Key != nil || sample.Headers != nil) {
		return nil, console.UsageError("give a sample's value after the file, or only --records FILE")
	}
	for _, value := range values {
		sample.Value = []byte(value)
		samples = append(samples, sample)
	}
	if f.path == "" {
		return samples, nil
	}
	in := command.InOrStdin()
	if f.path != "-" {
		file, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	more, err := readSamples(in, f.topic)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return append(samples, more...), nil
}

func readSamples(in io.Reader, topic string) (samples []runtime.Sample, err error) {
	text, err := io.ReadAll(io.LimitReader(in, maxSampleBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSampleBytes {
		return nil, fmt.Errorf("it is larger than %d MiB: try fewer samples", maxSampleBytes>>20)
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		sample, err := parseSampleLine(line)
		if err != nil {
			return nil, fmt.Errorf(`line %d: %w; each line is like {"key": "7", "value": {"id": 7}}`, number, err)
		}
		if sample.Topic = cmp.Or(sample.Topic, topic); len(samples) == maxSamples {
			return nil, fmt.Errorf("it has more than %d samples: try fewer", maxSamples)
		}
		samples = append(samples, sample)
	}
	if len(samples) == 0 {
		return nil, errors.New("it holds no sample")
	}
	return samples, nil
}

func parseSampleLine(line []byte) (runtime.Sample, error) {
	var given struct {
		Topic       string
		Partition   *int32
		Key, Value  json.RawMessage
		KeyBase64   []byte `json:"key_base64"`
		ValueBase64 []byte `json:"value_base64"`
		Headers     map[string]json.RawMessage
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&given); {
	case err != nil:
		return runtime.Sample{}, err
	case decoder.More():
		return runtime.Sample{}, errors.New("something follows the object")
	case given.Key != nil && given.KeyBase64 != nil, given.Value != nil && given.ValueBase64 != nil:
		return runtime.Sample{}, errors.New("a key or value is also given as base64")
	}
	sample := runtime.Sample{Topic: given.Topic, Partition: given.Partition, Key: given.KeyBase64, Value: given.ValueBase64}
	if given.Key != nil {
		sample.Key = sampleBytes(given.Key)
	}
	if given.Value != nil {
		sample.Value = sampleBytes(given.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(given.Headers)) {
		sample.Headers = append(sample.Headers, connect.RawHeader{Name: name, Value: sampleBytes(given.Headers[name])})
	}
	return sample, nil
}

// sampleBytes returns a string's own text, nil for null, and other JSON as it is written.
func sampleBytes(member json.RawMessage) []byte {
	var text *string
	if json.Unmarshal(member, &text) != nil {
		return member
	}
	if text == nil {
		return nil
	}
	return []byte(*text)
}
