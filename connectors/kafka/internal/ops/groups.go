package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

var errNoOffsets = errors.New("it has no offset in a topic that the connector copies")

// openGroups leaves out the heartbeat topics that lookAtSource finds.
func (r *run) openGroups() *groups.Service {
	s := r.settings
	return groups.Open(groups.Config{
		Source: r.copy.Source, Target: r.copy.Target,
		MapTopic: s.Map.Topic, SyncsTopic: s.Syncs.Topic, Syncs: r.copy.SyncsCluster(),
		TargetOf: func(tp kafka.TopicPartition) (string, bool, error) {
			topic, copied, err := r.copy.TargetOf(tp)
			return topic, copied && !r.heartbeats[tp.Topic], err
		},
	})
}

// groupFilter accepts the named groups. With none named, it accepts those that
// the connector's config selects, or else all but the tools' own.
func (r *run) groupFilter(named []string) (func(string) (bool, error), error) {
	if len(named) > 0 {
		return func(group string) (bool, error) { return slices.Contains(named, group), nil }, nil
	}
	if r.settings.Groups != nil {
		return r.settings.Groups, nil
	}
	tools, err := copier.ParsePatterns(groups.DefaultExclude)
	return func(group string) (bool, error) {
		excluded, err := tools.Matches(group)
		return !excluded, err
	}, err
}

// selection is the source's groups that read copied topics.
type selection struct {
	names []string
	// leftOut are those that the connector's config does not select.
	leftOut []string
}

func (r *run) selectGroups(ctx context.Context, service *groups.Service, named, skipped []string) (selection, error) {
	isSkipped := func(group string) bool { return slices.Contains(skipped, group) }
	if len(named) > 0 {
		return selection{names: slices.DeleteFunc(slices.Clone(named), isSkipped)}, nil
	}
	// offsets.group.id only shows the connector's own progress.
	all, err := service.List(ctx, func(group string) (bool, error) { return group != r.settings.Group && !isSkipped(group), nil })
	if err != nil {
		return selection{}, err
	}
	found, err := service.Read(ctx, all)
	if err != nil {
		return selection{}, err
	}
	filter, err := r.groupFilter(nil)
	if err != nil {
		return selection{}, err
	}
	var s selection
	for _, g := range found {
		switch selected, err := filter(g.Name); {
		case err != nil:
			return selection{}, fmt.Errorf("matching group %.200q: %w", g.Name, err)
		case selected && (len(g.Partitions) > 0 || g.Err != nil):
			s.names = append(s.names, g.Name)
		case len(g.Partitions) > 0:
			s.leftOut = append(s.leftOut, g.Name)
		}
	}
	return s, nil
}

// translate also looks at the groups' members on the source.
func translate(ctx context.Context, service *groups.Service, names []string) ([]groups.Group, error) {
	found, err := service.Translate(ctx, names)
	if err != nil {
		return nil, err
	}
	requireOffsets(found)
	return found, service.InspectSource(ctx, found)
}

// requireOffsets keeps a misspelt group from passing for one with nothing to move.
func requireOffsets(found []groups.Group) {
	for i, g := range found {
		if g.Err == nil && len(g.Partitions) == 0 {
			found[i].Err = errNoOffsets
		}
	}
}

// groupsWhere names the groups that pass a test.
func groupsWhere(all []groups.Group, test func(groups.Group) bool) (names []string) {
	for _, g := range all {
		if test(g) {
			names = append(names, g.Name)
		}
	}
	return names
}

// inAnyPartition makes a test of groups from one of partitions.
func inAnyPartition(test func(groups.Partition) bool) func(groups.Group) bool {
	return func(g groups.Group) bool { return slices.ContainsFunc(g.Partitions, test) }
}

func isUntranslated(p groups.Partition) bool { return p.Offset == groups.None }
func isBehind(p groups.Partition) bool       { return p.Current < p.Offset }
func isAhead(p groups.Partition) bool        { return !isUntranslated(p) && p.Current > p.Offset }

func describeGroups(all []groups.Group, rewind bool) []mirrorapi.Group {
	described := make([]mirrorapi.Group, len(all))
	for i, g := range all {
		d := mirrorapi.Group{Group: g.Name, LiveOnSource: g.SourceMembers > 0, LiveOnTarget: g.TargetMembers > 0, Partitions: []mirrorapi.Position{}}
		if errors.Is(g.Err, groups.ErrLive) {
			d.Problem = "it has live members on the target, and was not touched: stop them, and run the command again"
		} else if g.Err != nil {
			d.Problem = g.Err.Error()
		}
		for _, p := range g.Partitions {
			d.Partitions = append(d.Partitions, mirrorapi.Position{
				Topic: p.Source.Topic, Partition: p.Source.Partition, TargetTopic: p.Target.Topic,
				SourceOffset: p.SourceOffset, TargetOffset: p.Offset, CurrentOffset: p.Current,
				Exact: p.Exact, Why: p.Why, Doubled: p.Doubled, Action: actionOn(p, d.LiveOnTarget, rewind),
			})
		}
		described[i] = d
	}
	return described
}

func actionOn(p groups.Partition, live, rewind bool) string {
	switch {
	case isUntranslated(p):
		return mirrorapi.ActionNone
	case p.Moved:
		return mirrorapi.ActionMoved
	case p.Current == p.Offset:
		return mirrorapi.ActionInPlace
	case isAhead(p) && !rewind:
		return mirrorapi.ActionAhead
	case live:
		return mirrorapi.ActionLive
	}
	return mirrorapi.ActionMove
}
