package transform

import (
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type filter struct{}

func (filter) declare(*connect.Config) {}

func (filter) apply(*connect.Record) error { return errDropped }

type recordIsTombstone struct{}

func (recordIsTombstone) declare(*connect.Config) {}

func (recordIsTombstone) test(r *connect.Record) (bool, error) { return r.Value.IsNull(), nil }

type hasHeaderKey struct{ name string }

func (p *hasHeaderKey) declare(c *connect.Config) {
	c.String(&p.name, "name", "The name of the header to look for.").Required()
}

func (p *hasHeaderKey) test(r *connect.Record) (bool, error) {
	return slices.ContainsFunc(r.Headers, func(h connect.Header) bool { return h.Name == p.name }), nil
}

type topicNameMatches struct {
	pattern *java.Pattern
	topics  model.Cache[string, bool]
}

func (p *topicNameMatches) declare(c *connect.Config) {
	p.topics.Limit = cachedTopics
	declarePattern(c, &p.pattern, "pattern", "A Java regular expression that the whole topic name must match.")
}

func (p *topicNameMatches) test(r *connect.Record) (bool, error) {
	return p.topics.Get(r.Topic, p.pattern.Matches)
}
