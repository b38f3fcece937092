package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

const stopOrSkip = "Stop those consumers. If a group has moved already, leave it out with --skip-group."

func (c *cutover) rewindCommand() string {
	return "penstock mirror offsets " + c.run.copy.Env.Connector + " --group GROUP --apply --rewind"
}

type groupPartition struct {
	group     string
	partition kafka.TopicPartition
}

// checkSkipped refuses a misspelt name, since the group that was meant would be moved.
func (c *cutover) checkSkipped(ctx context.Context) error {
	if len(c.request.SkipGroups) == 0 {
		return nil
	}
	known, err := c.service.List(ctx, nil)
	if err != nil {
		return err
	}
	for _, name := range c.request.SkipGroups {
		if !slices.Contains(known, name) && !slices.Contains(c.request.Groups, name) {
			return invalid("the source shows no group %.250q to skip: correct the name, or remove it", name)
		}
	}
	return nil
}

// readGroups comes before the quiet period. A consumer that assigns itself partitions,
// as Flink's does, is no member of its group, and shows only by its commits.
func (c *cutover) readGroups(ctx context.Context) error {
	selected, err := c.run.selectGroups(ctx, c.service, c.request.Groups, c.request.SkipGroups)
	if err != nil {
		return err
	}
	found, err := c.service.Read(ctx, selected.names)
	c.firstRead = map[groupPartition]int64{}
	for _, g := range found {
		for _, p := range g.Partitions {
			c.firstRead[groupPartition{g.Name, p.Source}] = p.SourceOffset
		}
	}
	return err
}

func (c *cutover) hasCommitted(g groups.Group) bool {
	return slices.ContainsFunc(g.Partitions, func(p groups.Partition) bool {
		first, had := c.firstRead[groupPartition{g.Name, p.Source}]
		return !had || first != p.SourceOffset
	})
}

// checkConsumers refuses early what translate would refuse after the long steps.
func (c *cutover) checkConsumers(ctx context.Context) error {
	c.run.progress("Looking at the consumer groups", 0, 0)
	selected, err := c.run.selectGroups(ctx, c.service, c.request.Groups, c.request.SkipGroups)
	if err != nil {
		return err
	}
	if c.groups, err = c.service.Read(ctx, selected.names); err != nil {
		return err
	}
	requireOffsets(c.groups)
	if err := c.service.InspectSource(ctx, c.groups); err != nil {
		return err
	}
	if err := c.service.InspectTarget(ctx, c.groups); err != nil {
		return err
	}
	if !c.areGroupsEmpty() {
		return nil
	}
	detail := mirrorapi.Count(len(c.groups), "group") + " to move, with no member on the source"
	if len(c.groups) == 0 {
		detail = "found no group to move"
	}
	if selected.leftOut != nil {
		detail += "; not selected by the connector's config, and left out: " + some(selected.leftOut)
	}
	// A broker lists only the groups that the login may describe, and says nothing of the others.
	if len(c.groups) == 0 && len(c.request.SkipGroups) == 0 && !c.request.NoGroups {
		c.fail("consumers", detail, "If the topics have consumer groups, name them with --group, and grant the source's login Describe on them. Otherwise add --no-groups.")
	} else {
		c.pass("consumers", "%s", detail)
	}
	return nil
}

// refuse fails a step if any group passes the test, and reports whether one did.
func (c *cutover) refuse(step, detail, fix string, test func(groups.Group) bool) bool {
	names := groupsWhere(c.groups, test)
	if names != nil {
		c.fail(step, detail+": "+some(names), fix)
	}
	return names != nil
}

func (c *cutover) areGroupsEmpty() bool {
	const step = "consumers"
	if i := slices.IndexFunc(c.groups, func(g groups.Group) bool { return g.Err != nil }); i >= 0 {
		c.fail(step, fmt.Sprintf("group %s: %v", c.groups[i].Name, c.groups[i].Err), "Correct that, or leave the group out with --skip-group.")
		return false
	}
	const stopThem = "Stop those consumers, and run the command again."
	onSource := c.refuse(step, "live members on the source", stopThem, func(g groups.Group) bool { return g.SourceMembers > 0 }) ||
		c.refuse(step, "offsets are still committed on the source", stopThem, c.hasCommitted)
	// With the connector stopped, checkTranslations decides: the cutover may have finished.
	onTarget := c.refuse(step, "live members on the target", stopOrSkip,
		func(g groups.Group) bool { return g.TargetMembers > 0 && !c.request.Stopped })
	return !onSource && !onTarget
}

// translate is the last check. Verifying may have taken hours, so it repeats the first ones.
func (c *cutover) translate(ctx context.Context) error {
	c.run.progress("Translating offsets", 0, 0)
	selected, err := c.run.selectGroups(ctx, c.service, c.request.Groups, c.request.SkipGroups)
	if err != nil {
		return err
	}
	if c.groups, err = translate(ctx, c.service, selected.names); err != nil {
		return err
	}
	if err := c.service.InspectTarget(ctx, c.groups); err != nil {
		return err
	}
	now, err := c.run.lookAtSource(ctx, nil)
	if err != nil {
		return err
	}
	if c.report.Ends, err = c.run.endsOnBothSides(ctx, now); err != nil {
		return err
	}
	c.report.Groups = describeGroups(c.groups, false)
	if c.isStill(c.source, now) && c.areGroupsEmpty() {
		c.checkTranslations()
	}
	return nil
}

func (c *cutover) checkTranslations() {
	const step = "translate"
	c.refuse(step, "offsets with no translation", "If the offset map's topic was deleted, restart the connector. Otherwise set the group's offsets on the target yourself, and leave it out with --skip-group.",
		inAnyPartition(isUntranslated))
	// Groups move before the connector stops, so a finished cutover leaves none behind.
	// Otherwise a stopped connector was stopped by hand, and excuses nothing.
	finished := c.request.Stopped && !slices.ContainsFunc(c.groups, inAnyPartition(isBehind))
	if !finished {
		c.refuse(step, "live members on the target", stopOrSkip, func(g groups.Group) bool { return g.TargetMembers > 0 })
		c.refuse(step, "further on the target than on the source, which could skip records",
			"If the group has read them there, leave it out with --skip-group. Otherwise move it back with: "+c.rewindCommand(), inAnyPartition(isAhead))
	}
	inexact := inAnyPartition(func(p groups.Partition) bool {
		hasMovedOn := finished && isAhead(p)
		return !p.Exact && !isUntranslated(p) && !hasMovedOn
	})
	if !c.request.AllowInexact {
		c.refuse(step, "offsets that are not exact", "Add --allow-inexact if these groups may read some records again. They skip none.", inexact)
	}
	if names := groupsWhere(c.groups, inexact); c.report.OK && names != nil {
		c.pass(step, "not exact, as allowed, so these may read records again: %s", some(names))
	} else if c.report.OK {
		c.pass(step, "every offset is exact")
	}
}

// move reports a failure as a step, since some groups may have moved by then.
func (c *cutover) move(ctx context.Context) error {
	const step = "move"
	due := 0
	for _, g := range c.groups {
		for _, p := range g.Partitions {
			if isBehind(p) {
				due++
			}
		}
	}
	switch ahead := groupsWhere(c.groups, inAnyPartition(isAhead)); {
	case ahead != nil: // only after a finished cutover, so none is due
		c.report.Steps = append(c.report.Steps, mirrorapi.Step{
			Name: step, OK: true, Detail: "further on the target, and left there: " + some(ahead),
			Fix: "That is right if they have read on there. If not, they would skip records: " + c.rewindCommand(),
		})
		return nil
	case due == 0:
		c.pass(step, "no offset needs to be committed")
		return nil
	case c.request.DryRun:
		c.pass(step, "would commit %s", mirrorapi.Count(due, "offset"))
		return nil
	}
	c.run.progress("Committing offsets", 0, 0)
	c.report.Changed = true
	err := c.service.Commit(ctx, c.groups, false)
	c.report.Groups = describeGroups(c.groups, false)
	if i := slices.IndexFunc(c.groups, func(g groups.Group) bool { return g.Err != nil }); err == nil && i >= 0 {
		err = fmt.Errorf("group %s: %w", c.groups[i].Name, c.groups[i].Err)
	}
	if err != nil {
		c.fail(step, err.Error(), "Correct that, and run the command again. The connector was not stopped.")
	} else {
		c.pass(step, "committed %s, and read them back", mirrorapi.Count(due, "offset"))
	}
	return nil
}
