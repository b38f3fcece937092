package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

func mirrorOffsetsCommand() *cobra.Command {
	var request mirrorapi.OffsetsRequest
	command := newMirrorCommand(&cobra.Command{
		Use:   "offsets CONNECTOR",
		Short: "Translate consumer groups' offsets, and commit them on the target",
		Long: `Show where each consumer group of the source would go on in the copy. An offset
that is not exact is early: the group reads some records again, and skips none.
If the source does not answer, the groups' last checkpoints are used.

Only --apply changes anything. It never touches a group that has members on the
target, and lowers an offset only with --rewind. Exits 1 if a group could not be
read, translated or moved, else 0.`,
		Example: "  penstock mirror offsets orders\n  penstock mirror offsets orders --group billing --apply",
	}, func(ctx context.Context, m mirrorRun) (result, error) {
		if request.Rewind && len(request.Groups) == 0 {
			return nil, console.UsageError("--rewind makes consumers read records again, so name each group with --group")
		}
		result := new(translation)
		err := m.operate(ctx, mirrorapi.Offsets, request, result)
		if err == nil && result.anyPosition(func(p mirrorapi.Position) bool { return !p.Exact }) {
			m.noteTrouble(ctx, &result.Notes)
		}
		return result, err
	})
	flags := command.Flags()
	addGroupFlag(command, &request.Groups)
	flags.BoolVar(&request.Apply, "apply", false, "commit the offsets on the target")
	flags.BoolVar(&request.Rewind, "rewind", false, "also lower offsets that are further on the target")
	flags.BoolVar(&request.FromCheckpoints, "from-checkpoints", false, "use the checkpoints on the target, and do not try the source")
	return command
}

func addGroupFlag(command *cobra.Command, groups *[]string) {
	command.Flags().StringArrayVar(groups, "group", nil, "only this consumer `group`; may be repeated")
}

type translation mirrorapi.Translation

func (t *translation) succeeded() bool {
	return !slices.ContainsFunc(t.Groups, func(g mirrorapi.Group) bool { return g.Problem != "" }) &&
		!t.anyPosition(func(p mirrorapi.Position) bool { return p.Action == mirrorapi.ActionNone })
}

func (t *translation) anyPosition(test func(mirrorapi.Position) bool) bool {
	return slices.ContainsFunc(t.Groups, func(g mirrorapi.Group) bool { return slices.ContainsFunc(g.Partitions, test) })
}

func (t *translation) print(out io.Writer) {
	printGroups(out, t.Groups)
	printNotes(out, t.Notes)
	actions := map[string]int{}
	for _, g := range t.Groups {
		if g.Problem != "" {
			console.PrintLine(out, "error: group %s: %s", g.Group, g.Problem)
		}
		for _, p := range g.Partitions {
			actions[p.Action]++
		}
	}
	switch moves := actions[mirrorapi.ActionMove]; {
	case len(t.Groups) == 0:
		console.PrintLine(out, "No group has an offset in a topic that the connector copies.")
	case t.Applied:
		console.PrintLine(out, "Committed %s.", mirrorapi.Count(actions[mirrorapi.ActionMoved], "offset"))
	case moves > 0:
		console.PrintLine(out, "Nothing was changed. --apply would commit %s.", mirrorapi.Count(moves, "offset"))
	case actions[mirrorapi.ActionNone] == 0:
		console.PrintLine(out, "There is nothing to commit.")
	}
	if n := actions[mirrorapi.ActionNone]; n > 0 {
		console.PrintLine(out, "%s cannot be translated.", mirrorapi.Count(n, "offset"))
	}
}

func printGroups(out io.Writer, groups []mirrorapi.Group) {
	orDash := func(offset int64) any {
		if offset == mirrorapi.NoOffset {
			return "-"
		}
		return offset
	}
	table := console.NewTable("GROUP", "PARTITION", "SOURCE", "TARGET", "COMMITTED", "ACTION", "EXACT")
	for _, g := range groups {
		for _, p := range g.Partitions {
			exact := "yes"
			if !p.Exact {
				exact = "no: " + p.Why
			}
			if p.Doubled > 0 {
				exact += fmt.Sprintf("; %d doubled or foreign ahead", p.Doubled)
			}
			table.Add(g.Group, fmt.Sprintf("%s-%d", p.Topic, p.Partition), p.SourceOffset, orDash(p.TargetOffset), orDash(p.CurrentOffset), p.Action, exact)
		}
	}
	table.Print(out)
}
