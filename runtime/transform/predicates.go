package transform

import (
	"context"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

type filter struct{}

func (filter) Declare(*connect.Config) {}

func (filter) Apply(context.Context, *connect.Record) (bool, error) { return false, nil }

type recordIsTombstone struct{}

func (recordIsTombstone) Declare(*connect.Config) {}

func (recordIsTombstone) Test(_ context.Context, r *connect.Record) (bool, error) {
	return r.Value.IsNull(), nil
}

type hasHeaderKey struct{ name string }

func (p *hasHeaderKey) Declare(c *connect.Config) {
	c.String(&p.name, "name", "The name of the header to look for.").Required()
}

func (p *hasHeaderKey) Test(_ context.Context, r *connect.Record) (bool, error) {
	return slices.ContainsFunc(r.Headers, func(h connect.Header) bool { return h.Name == p.name }), nil
}

type topicNameMatches struct {
	pattern *java.Pattern
	topics  model.Cache[string, bool]
}

func (p *topicNameMatches) Declare(c *connect.Config) {
	p.topics.Limit = cachedTopics
	declarePattern(c, &p.pattern, "pattern", "A Java regular expression that the whole topic name must match.")
}

func (p *topicNameMatches) Test(_ context.Context, r *connect.Record) (bool, error) {
	return p.topics.Get(r.Topic, p.pattern.Matches)
}
