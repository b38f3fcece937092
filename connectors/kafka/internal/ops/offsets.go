package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

// sourceTimeout is how long a silent source is given before it counts as down.
const sourceTimeout = 10 * time.Second

func (r *run) offsets(ctx context.Context, request mirrorapi.OffsetsRequest) (*mirrorapi.Translation, error) {
	if request.Rewind && len(request.Groups) == 0 {
		return nil, invalid("rewind needs the groups to be named")
	}
	service := r.openGroups()
	defer service.Close()
	result := &mirrorapi.Translation{Applied: request.Apply, Notes: []string{}}
	found, err := r.findGroups(ctx, service, request, result)
	if err != nil {
		return nil, err
	}
	if request.Apply {
		r.progress("Committing offsets", 0, 0)
		err = service.Commit(ctx, found, request.Rewind)
	} else {
		err = service.InspectTarget(ctx, found)
	}
	if err != nil {
		return nil, err
	}
	note := func(format string, test func(groups.Group) bool) {
		if names := groupsWhere(found, test); names != nil {
			result.Notes = append(result.Notes, fmt.Sprintf(format, some(names)))
		}
	}
	note("still reading from the source, so these offsets will soon be old: %s", func(g groups.Group) bool { return g.SourceMembers > 0 })
	if !request.Rewind {
		note("further on the target, and left there unless you add --group and --rewind: %s", inAnyPartition(isAhead))
	}
	for i, g := range found {
		// Such a group would follow auto.offset.reset there, perhaps to the end.
		if request.Apply && g.Err == nil && inAnyPartition(isUntranslated)(g) {
			found[i].Err = errors.New("some of its offsets have no translation: set those yourself before it starts on the target")
		}
	}
	result.Groups = describeGroups(found, request.Rewind)
	return result, nil
}

// findGroups translates the groups' offsets, and says in result where it read them.
func (r *run) findGroups(ctx context.Context, service *groups.Service, request mirrorapi.OffsetsRequest, result *mirrorapi.Translation) ([]groups.Group, error) {
	outage := "the source was not asked"
	if !request.FromCheckpoints {
		err := r.reachSource(ctx)
		if err == nil {
			result.From = "source"
			return r.fromSource(ctx, service, request.Groups, result)
		}
		if ctx.Err() != nil || !connect.IsRetriable(err) {
			return nil, fmt.Errorf("on the source: %w%s", err, r.checkpointsHint())
		}
		outage = fmt.Sprintf("the source does not answer (%v)", err)
	}
	found, err := r.fromCheckpoints(ctx, service, request.Groups)
	if err != nil {
		return nil, fmt.Errorf("%s, and %w", outage, err)
	}
	result.From = "checkpoints"
	result.Notes = append(result.Notes, outage+", so each group is where its last checkpoint saw it, and reads again what it read after that")
	return found, nil
}

func (r *run) reachSource(ctx context.Context) error {
	r.progress("Connecting to the source", 0, 0)
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	_, err := r.copy.Source.Cluster(ctx)
	if ctx.Err() != nil {
		return connect.Retriable(err)
	}
	return err
}

func (r *run) checkpointsHint() string {
	if r.settings.CheckpointsTopic == "" {
		return ""
	}
	return "; if the source is out of order, add --from-checkpoints"
}

func (r *run) fromSource(ctx context.Context, service *groups.Service, named []string, result *mirrorapi.Translation) ([]groups.Group, error) {
	r.progress("Translating offsets", 0, 0)
	var found []groups.Group
	selected, err := r.selectGroups(ctx, service, named, nil)
	if err == nil {
		found, err = translate(ctx, service, selected.names)
	}
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, r.checkpointsHint())
	}
	if selected.leftOut != nil {
		result.Notes = append(result.Notes, "not selected by the connector's config, so shown only with --group: "+some(selected.leftOut))
	}
	return found, nil
}

func (r *run) fromCheckpoints(ctx context.Context, service *groups.Service, named []string) ([]groups.Group, error) {
	topic := r.settings.CheckpointsTopic
	if topic == "" {
		return nil, errors.New("this connector class writes no checkpoints: the groups in its sync.groups are on the target already, and the others need the source")
	}
	filter, err := r.groupFilter(named)
	if err != nil {
		return nil, err
	}
	r.progress("Reading checkpoints", 0, 0)
	found, err := service.FromCheckpoints(ctx, topic, filter, r.settings.Destination.SourceOf)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 && len(named) == 0 {
		return nil, fmt.Errorf("topic %s has no checkpoint for the connector's topics: a MirrorCheckpointConnector writes them while the source is up", topic)
	}
	for _, name := range named {
		if !slices.ContainsFunc(found, func(g groups.Group) bool { return g.Name == name }) {
			found = append(found, groups.Group{Name: name, Err: fmt.Errorf("topic %s has no checkpoint of it", topic)})
		}
	}
	return found, nil
}
