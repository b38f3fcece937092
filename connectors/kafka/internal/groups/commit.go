package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// groupsPerCommit keeps short the time between seeing a group empty and committing.
const groupsPerCommit = 200

// InspectSource fills in SourceMembers.
func (s *Service) InspectSource(ctx context.Context, groups []Group) error {
	return countMembers(ctx, s.config.Source, onSource, sound(groups), func(g *Group) *int { return &g.SourceMembers })
}

// InspectTarget fills in TargetMembers, and each partition's Current.
func (s *Service) InspectTarget(ctx context.Context, groups []Group) error {
	return s.inspectTarget(ctx, sound(groups))
}

func (s *Service) inspectTarget(ctx context.Context, groups []*Group) error {
	// Members come first: a group that is seen empty has made its last commit.
	if err := countMembers(ctx, s.config.Target, onTarget, groups, func(g *Group) *int { return &g.TargetMembers }); err != nil {
		return err
	}
	return s.readCurrent(ctx, groups)
}

func countMembers(ctx context.Context, client *cluster.Client, side func(error) error, groups []*Group, count func(*Group) *int) error {
	answers, err := admin.MembersOfGroups(ctx, client, namesOf(groups))
	if err != nil {
		return side(err)
	}
	for _, g := range groups {
		*count(g), g.Err = answers[g.Name].Value, side(answers[g.Name].Err)
	}
	return nil
}

func (s *Service) readCurrent(ctx context.Context, groups []*Group) error {
	answers, err := admin.CommitsOfGroups(ctx, s.config.Target, namesOf(groups))
	if err != nil {
		return onTarget(err)
	}
	for _, g := range groups {
		if g.Err == nil {
			g.Err = onTarget(answers[g.Name].Err)
		}
		for i := range g.Partitions {
			p := &g.Partitions[i]
			p.Current = None
			if commit, ok := answers[g.Name].Value[p.Target]; ok {
				p.Current = commit.Offset
			}
		}
	}
	return nil
}

// Commit moves translated groups on the target, and reads their offsets back. It
// only raises offsets, unless rewind is set. A group that would move but has live
// members there gets [ErrLive]. It fills in what [Service.InspectTarget] does, and Moved.
func (s *Service) Commit(ctx context.Context, groups []Group, rewind bool) error {
	reading := slices.DeleteFunc(sound(groups), func(g *Group) bool { return len(g.Partitions) == 0 })
	if len(reading) > groupsPerCommit {
		// Most are in place already, and one look at all of them finds the others.
		if err := s.inspectTarget(ctx, reading); err != nil {
			return err
		}
		reading = toMove(reading, rewind)
	}
	for chunk := range slices.Chunk(reading, groupsPerCommit) {
		if err := s.inspectTarget(ctx, chunk); err != nil {
			return err
		}
		if err := s.move(ctx, toMove(chunk, rewind), rewind); err != nil {
			return err
		}
	}
	return nil
}

// toMove returns the inspected groups that should and may move.
func toMove(groups []*Group, rewind bool) (moving []*Group) {
	for _, g := range groups {
		switch {
		case g.Err != nil || len(g.changes(rewind)) == 0:
		case g.TargetMembers > 0:
			g.Err = ErrLive
		default:
			moving = append(moving, g)
		}
	}
	return moving
}

func (g *Group) changes(rewind bool) admin.Commits {
	changes := admin.Commits{}
	for _, p := range g.Partitions {
		if p.Offset != None && (p.Offset > p.Current || rewind && p.Offset < p.Current) {
			changes[p.Target] = admin.Commit{Offset: p.Offset, Metadata: p.Metadata}
		}
	}
	return changes
}

func (s *Service) move(ctx context.Context, groups []*Group, rewind bool) error {
	changes := make(map[string]admin.Commits, len(groups))
	for _, g := range groups {
		changes[g.Name] = g.changes(rewind)
	}
	errs, err := admin.CommitToGroups(ctx, s.config.Target, changes)
	if err != nil {
		return onTarget(err)
	}
	for _, g := range groups {
		if g.Err = onTarget(errs[g.Name]); errors.Is(g.Err, admin.ErrLiveGroup) {
			g.TargetMembers, g.Err = 1, ErrLive // one has just joined
		}
	}
	if err := s.readCurrent(ctx, groups); err != nil {
		return fmt.Errorf("reading committed offsets back: %w", err)
	}
	for _, g := range groups {
		for j := range g.Partitions {
			p := &g.Partitions[j]
			if _, changed := changes[g.Name][p.Target]; !changed {
				continue
			}
			if p.Moved = p.Current == p.Offset; !p.Moved && g.Err == nil {
				g.Err = fmt.Errorf("offset %d was committed for %v, but the target has %d: something else commits for this group", p.Offset, p.Target, p.Current)
			}
		}
	}
	return nil
}

// sound returns the groups that have no error.
func sound(groups []Group) (found []*Group) {
	for i := range groups {
		if groups[i].Err == nil {
			found = append(found, &groups[i])
		}
	}
	return found
}

func namesOf(groups []*Group) []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.Name
	}
	return names
}
