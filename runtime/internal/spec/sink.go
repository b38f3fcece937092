package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
)

const (
	topicsKey = "topics"
	regexKey  = "topics.regex"
)

// Sink is the part of a [Connector] that only a sink has.
type Sink struct {
	// Instance is fresh and configured.
	Instance     connect.Sink
	Subscription consumer.Subscription
	Group        string
	Consumer     *consumer.Settings
	// OffsetsClient is for reading and changing the group's offsets from outside.
	OffsetsClient      *kafka.Settings
	Key, Value, Header Decoder

	pattern *java.Pattern
}

// Decoder is a sink's converter.
type Decoder struct {
	connect.Decoder
	// Class is "" where no converter is set.
	Class string
}

// IsSink reports whether a config is a sink's. For a class that only other workers
// have, it goes by the keys and the class's name.
func (l *Loader) IsSink(config map[string]string) bool {
	if class, err := l.Plugins.Connector(config[classKey]); err == nil {
		return class.NewSink != nil
	}
	name := java.SimpleName(config[classKey])
	return config[topicsKey]+config[regexKey] != "" && (strings.Contains(name, "Sink") || !strings.Contains(name, "Source"))
}

// declare binds the settings that every sink has.
func (s *Sink) declare(cfg *connect.Config, internalTopics []string) {
	cfg.List(nil, topicsKey, "The topics to read. Set this or topics.regex.").Important().Parse(connect.Into(&s.Subscription.Topics, parseTopics))
	cfg.String(nil, regexKey, "A Java pattern for the whole name of the topics to read. New ones are found within seconds. "+
		"It never matches Kafka's or the worker's own topics.").Important().Parse(func(text string) (err error) {
		if text != "" {
			s.pattern, err = java.CompilePattern(text)
		}
		return err
	})
	cfg.Check(func() error {
		switch listed := len(s.Subscription.Topics) > 0; {
		case listed && s.pattern != nil:
			return connect.Fault(errors.New("topics and topics.regex are mutually exclusive options, but both are set: remove one"), topicsKey, regexKey)
		case !listed && s.pattern == nil:
			return connect.Fault(errors.New("a sink must configure one of topics or topics.regex"), topicsKey, regexKey)
		case !listed:
			// The config topic holds other connectors' secrets.
			s.Subscription.Match = func(topic string) (bool, error) {
				if slices.Contains(internalTopics, topic) {
					return false, nil
				}
				return s.pattern.Matches(topic)
			}
		}
		return nil
	}, topicsKey, regexKey)
	cfg.Check(func() error {
		if support, _ := cfg.Lookup(exactlyOnceKey); strings.EqualFold(support, "required") {
			return connect.Fault(errors.New("exactly.once.support=required is for sources, and a sink delivers at least once: remove it"), exactlyOnceKey)
		}
		return nil
	})
}

func parseTopics(text string) (topics []string, err error) {
	for _, topic := range connect.SplitList(text) {
		if topic == "" {
			continue
		}
		if err := kafka.CheckTopicName(topic); err != nil {
			return nil, fmt.Errorf("%.300q: %w; for a pattern, use topics.regex", topic, err)
		}
		topics = append(topics, topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics), nil
}

// checkSink applies what only a configured sink can tell.
func (v *validation) checkSink() {
	c := v.connector
	var defaults connect.Defaults
	if sink, ok := c.Sink.Instance.(connect.Defaulter); ok {
		defaults = sink.Defaults()
	}
	v.inheritConverters(defaults.OwnConverters)
	c.Sink.Key = v.decoder(connect.PartKey, c.KeyConverter, defaults.OwnConverters)
	c.Sink.Value = v.decoder(connect.PartValue, c.ValueConverter, defaults.OwnConverters)
	c.Sink.Header = v.decoder(connect.PartHeader, c.HeaderConverter, defaults.OwnConverters)

	problems, warnings := c.Transforms.TrySink(connect.Shape{Key: c.Sink.Key.shape(), Value: c.Sink.Value.shape()})
	for _, p := range problems {
		p.Message += ". A sink can also parse its records with a key.converter or value.converter in its own config"
		v.report.Problems = append(v.report.Problems, p)
	}
	v.report.KeyedWarnings = append(v.report.KeyedWarnings, warnings...)
}

// shape is known only for the converters that parse nothing.
func (d Decoder) shape() connect.DataShape {
	if _, keepsBytes := d.Decoder.(interface{ KeepsBytes() }); keepsBytes {
		return connect.DataShape{Schema: connect.OptionalBytes}
	}
	if d.Class == "org.apache.kafka.connect.storage.StringConverter" {
		return connect.DataShape{Schema: connect.OptionalString}
	}
	return connect.DataShape{}
}

func (v *validation) decoder(part connect.Part, converter connect.Converter, passThrough bool) Decoder {
	key := converterKey(part)
	name := strings.TrimSpace(v.values[key])
	if name == "" && !passThrough {
		name = v.loader.workerValues[key]
	}
	class, _ := v.loader.Plugins.Converter(part, name)
	decoder, ok := converter.(connect.Decoder)
	if !ok && converter != nil {
		v.problem(key, fmt.Errorf("%s=%.200s only writes, and a sink has to read: choose another converter", key, name))
	}
	return Decoder{decoder, class.Class}
}

// checkDeadLetterLoop refuses a sink that would read its own dead letters.
func (v *validation) checkDeadLetterLoop() {
	s, topic := v.connector.Sink, strings.TrimSpace(v.values[deadLetterKey])
	if topic == "" {
		return
	}
	key, isRead := topicsKey, slices.Contains(s.Subscription.Topics, topic)
	if s.pattern != nil {
		key = regexKey
		isRead, _ = s.pattern.Matches(topic)
	}
	if isRead {
		v.problem(key, fmt.Errorf("%s=%s is among the sink's own %s, so it would read its dead letters: choose another topic", deadLetterKey, topic, key))
	}
}

// loadConsumer builds the consumer's settings, in the layers of the producer's.
func (v *validation) loadConsumer() {
	c, worker, own := v.connector, v.loader.workerValues, v.overrides(consumerOverride)
	props := merge(map[string]string{serversKey: worker[serversKey]}, under(worker, "consumer."), own)
	if _, secured := props["security.protocol"]; !secured && sameAddresses(props[serversKey], worker[serversKey]) {
		props = merge(connectionKeys(worker), props)
	}
	s := c.Sink
	s.Consumer = new(consumer.Settings)
	v.parseClient(consumerOverride, s.Consumer.Declare, props, own)
	hideSecrets(&c.secrets, props, nil)
	s.Group = cmp.Or(s.Consumer.GroupID, "connect-"+c.Name)
	// The group is where the consumer is, even if dead letters go elsewhere.
	if s.OffsetsClient = c.Admin; !sameAddresses(props[serversKey], c.Destination[serversKey]) {
		s.OffsetsClient = &s.Consumer.Fetch.Connection
	}
}

// checkWorkersConsumer only warns of the worker's consumer.* settings, since a worker
// with no sink does not need them.
func checkWorkersConsumer(c *connect.Config) {
	given := c.Prefixed("consumer.")
	if len(given) == 0 {
		return
	}
	c.Check(func() error {
		report := parseUnder("consumer.", new(consumer.Settings).Declare, given)
		for _, warning := range AllWarnings(report) {
			c.WarnOn(warning.Key, "%s", warning.Message)
		}
		for _, p := range report.Problems {
			if _, set := given[strings.TrimPrefix(p.Key, "consumer.")]; set {
				c.WarnOn(p.Key, "%s; a sink that does not override it is refused", p.Message)
			}
		}
		return nil
	})
}
