package transform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

const (
	formatKey       = "topic.format"
	allowedKey      = "allowed.topics.regex"
	defaultTopicKey = "default.topic"
	maxTopicsKey    = "max.topics"
	// longestTopic is Kafka's limit.
	longestTopic = 249
)

// templateRouter lets a record's contents choose its topic.
type templateRouter struct {
	parts        []templatePart
	allowed      *java.Pattern // nil allows all
	defaultTopic string
	maxTopics    int

	// topics has each name that was given out, at most maxTopics.
	topics map[string]string
	draft  []byte
}

// templatePart is fixed text, or the placeholder that text spells.
type templatePart struct {
	text    string
	isTopic bool
	from    *selector
}

func (t *templateRouter) Declare(c *connect.Config) {
	t.topics = map[string]string{}
	c.String(nil, formatKey, "The new topic name, with ${topic}, ${header.NAME}, ${key}, ${key.PATH}, ${value} and ${value.PATH}.").
		Required().Parse(connect.Into(&t.parts, parseTemplate))
	c.String(nil, allowedKey, "A Java regular expression that the whole of each new name must match.").
		Parse(connect.Into(&t.allowed, java.CompilePattern))
	c.Int(&t.maxTopics, maxTopicsKey, "The most topics that records may choose in one task, counted from its start.").
		Default("100").AtLeast(1).AtMost(10000)
	c.String(&t.defaultTopic, defaultTopicKey, "The topic of a record whose value is missing or illegal, or whose topic is not allowed or "+
		"is past "+maxTopicsKey+". Without it, that is a bad record.").KafkaTopic().Validate(checkFixedTopic)
	c.Check(func() error {
		if t.parts[0].from != nil && t.allowed == nil {
			c.WarnOn(formatKey, "%s lets a record choose any topic on the cluster: start it with fixed text, or set %s", formatKey, allowedKey)
		}
		return nil
	}, formatKey, allowedKey)
}

func checkFixedTopic(name string) error {
	if model.IsReservedTopic(name) {
		return errors.New("that name is kept for internal topics: choose another")
	}
	return kafka.CheckTopicName(name)
}

func parseTemplate(format string) (parts []templatePart, err error) {
	var shortest strings.Builder // a name that the format can give
	for rest := format; rest != ""; {
		text, after, found := strings.Cut(rest, "${")
		if shortest.WriteString(text); text != "" {
			parts = append(parts, templatePart{text: text})
		}
		if !found {
			break
		}
		var name string
		if name, rest, found = strings.Cut(after, "}"); !found {
			return nil, errors.New("close each ${ with }")
		}
		part := templatePart{text: "${" + name + "}", isTopic: name == "topic"}
		if !part.isTopic {
			if part.from, err = parseSelector(name); err != nil {
				return nil, err
			}
		}
		parts = append(parts, part)
		shortest.WriteByte('x')
	}
	return parts, checkFixedTopic(shortest.String())
}

func parseSelector(name string) (s *selector, err error) {
	s = new(selector)
	kind, rest, hasRest := strings.Cut(name, ".")
	switch {
	case kind == "header" && rest != "":
		s.header = rest
		return s, nil
	case kind == "key":
		s.side = model.Key
	case kind == "value":
		s.side = model.Value
	}
	if s.side == model.Neither || hasRest && rest == "" {
		return nil, fmt.Errorf("${%.100s} is not known: use ${topic}, ${header.NAME}, ${key.PATH} or ${value.PATH}", name)
	}
	if hasRest {
		s.path, err = parsePath(rest)
	}
	return s, err
}

// noTopicError says why a record names no topic that it may have. It is what
// default.topic is for.
type noTopicError string

func (e noTopicError) Error() string { return string(e) }

func (t *templateRouter) Apply(_ context.Context, r *connect.Record) (bool, error) {
	topic, err := t.route(r)
	if _, noTopic := errors.AsType[noTopicError](err); noTopic {
		if t.defaultTopic == "" {
			return false, fmt.Errorf("%w; to keep such records, set %s", err, defaultTopicKey)
		}
		topic, err = t.defaultTopic, nil
	}
	if err == nil {
		r.Topic = topic
	}
	return true, err
}

func (t *templateRouter) route(r *connect.Record) (string, error) {
	name := t.draft[:0]
	for i := range t.parts {
		switch part := &t.parts[i]; {
		case part.isTopic:
			name = append(name, r.Topic...)
		case part.from == nil:
			name = append(name, part.text...)
		default:
			text, found, err := part.from.text(r)
			switch {
			case err != nil:
				return "", fmt.Errorf("%s: %w", part.text, err)
			case !found || text == "":
				return "", noTopicError(part.text + " is missing, null or empty, or is not a single value")
			case len(text) > longestTopic:
				return "", noTopicError(part.text + " is too long for a topic's name")
			}
			name = append(name, text...)
		}
	}
	t.draft = name
	if topic, known := t.topics[string(name)]; known {
		return topic, nil
	}
	return t.admit(string(name))
}

// admit checks a name that was not given out before. An illegal one is not shown,
// since it may hold anything.
func (t *templateRouter) admit(topic string) (string, error) {
	if err := kafka.CheckTopicName(topic); err != nil {
		return "", noTopicError(formatKey + " gives an illegal name for this record: " + err.Error())
	}
	if model.IsReservedTopic(topic) {
		return "", model.ReservedTopicError(topic)
	}
	if t.allowed != nil {
		if allowed, err := t.allowed.Matches(topic); err != nil {
			return "", err
		} else if !allowed {
			return "", noTopicError(fmt.Sprintf("topic %q does not match %s", topic, allowedKey))
		}
	}
	if len(t.topics) >= t.maxTopics && t.readsData() {
		return "", noTopicError(fmt.Sprintf("topic %q would be one more than %s=%d allows", topic, maxTopicsKey, t.maxTopics))
	}
	if len(t.topics) < t.maxTopics {
		t.topics[topic] = topic
	}
	return topic, nil
}

func (t *templateRouter) readsData() bool {
	return slices.ContainsFunc(t.parts, func(p templatePart) bool { return p.from != nil })
}

func (t *templateRouter) Traits() model.Traits {
	traits := model.Traits{Routes: true, ByContent: t.readsData()}
	for _, part := range t.parts {
		if part.from != nil && len(part.from.path) > 0 {
			traits.NeedsFields = append(traits.NeedsFields, part.from.side)
		}
	}
	return traits
}
