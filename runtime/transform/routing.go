package transform

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// cachedTopics bounds what is remembered for each topic.
const cachedTopics = 4096

func declarePattern(c *connect.Config, dst **java.Pattern, name, doc string) {
	c.String(nil, name, doc).Required().Parse(connect.Into(dst, java.CompilePattern))
}

type regexRouter struct {
	pattern     *java.Pattern
	replacement *java.Replacement
	topics      model.Cache[string, string]
}

func (t *regexRouter) Declare(c *connect.Config) {
	t.topics.Limit = cachedTopics
	declarePattern(c, &t.pattern, "regex", "A Java regular expression that the whole topic name must match.")
	requiredText(c, nil, "replacement", "The new name, in which $1 or ${name} stands for a group.").
		Parse(func(text string) (err error) {
			if t.pattern != nil {
				t.replacement, err = t.pattern.Replacement(text)
			}
			return err
		})
}

func (t *regexRouter) Apply(_ context.Context, r *connect.Record) (bool, error) {
	topic, err := t.topics.Get(r.Topic, t.route)
	if err == nil {
		r.Topic = topic
	}
	return true, err
}

func (t *regexRouter) route(topic string) (string, error) {
	if matches, err := t.pattern.Matches(topic); !matches {
		return topic, err
	}
	return t.replacement.ReplaceFirst(topic)
}

type timestampRouter struct {
	template string
	format   *java.DateFormat
	// Neighbouring records mostly get the same topic, so names are kept while
	// the formatted time stays the same.
	stamp, draft []byte
	topics       model.Cache[string, string]
}

func (t *timestampRouter) Declare(c *connect.Config) {
	c.String(&t.template, "topic.format", "The new topic name, with ${topic} and ${timestamp}.").Default("${topic}-${timestamp}")
	c.String(nil, "timestamp.format", "A SimpleDateFormat pattern for the record's timestamp, in UTC.").Default("yyyyMMdd").
		Parse(connect.Into(&t.format, java.CompileDateFormat))
}

func (t *timestampRouter) Apply(_ context.Context, r *connect.Record) (_ bool, err error) {
	if r.Time.IsZero() {
		return false, errors.New("the record has no timestamp")
	}
	if t.draft = t.format.Append(t.draft[:0], r.Time.UnixMilli()); !bytes.Equal(t.draft, t.stamp) {
		t.stamp, t.draft = t.draft, t.stamp
		t.topics.Clear()
	}
	r.Topic, err = t.topics.Get(r.Topic, func(topic string) (string, error) {
		return strings.ReplaceAll(strings.ReplaceAll(t.template, "${topic}", topic), "${timestamp}", string(t.stamp)), nil
	})
	return true, err
}
