package ops

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/groups"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/verify"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/internal/signal"
)

// cutover keeps nothing between runs: each one looks at both clusters afresh, and
// only raises offsets. That is what makes it safe to repeat.
type cutover struct {
	run     *run
	request mirrorapi.CutoverRequest
	service *groups.Service
	report  *mirrorapi.CutoverReport

	source sourceState    // as begin, and then checkProducers, saw it
	groups []groups.Group // as last read
	// firstRead has the groups' offsets on the source when the cutover began.
	firstRead map[groupPartition]int64
}

func (r *run) cutOver(ctx context.Context, request mirrorapi.CutoverRequest) (*mirrorapi.CutoverReport, error) {
	if request.QuietMillis <= 0 {
		return nil, invalid("quiet_ms must be above 0, as in 5000")
	}
	c := &cutover{run: r, request: request, service: r.openGroups(), report: &mirrorapi.CutoverReport{
		OK: true, DryRun: request.DryRun, ExactlyOnce: r.copy.Env.ExactlyOnce,
		Groups: []mirrorapi.Group{}, Ends: []mirrorapi.End{}, Stopped: []string{},
	}}
	defer c.service.Close()
	// The steps of a stage all run, so that one try shows all that must be stopped.
	for _, stage := range [][]func(context.Context) error{
		{c.begin, c.checkProducers, c.checkConsumers}, {c.drain}, {c.verify}, {c.translate}, {c.move},
	} {
		for _, step := range stage {
			if err := step(ctx); err != nil {
				return nil, fmt.Errorf("%w; nothing was changed", err)
			}
		}
		if !c.report.OK {
			break
		}
	}
	r.copy.Env.Log.Info("Ran the steps of a cutover", "ok", c.report.OK, "dry_run", request.DryRun, "changed", c.report.Changed)
	return c.report, nil
}

func (c *cutover) pass(name, format string, args ...any) {
	c.report.Steps = append(c.report.Steps, mirrorapi.Step{Name: name, OK: true, Detail: fmt.Sprintf(format, args...)})
}

func (c *cutover) fail(name, detail, fix string) {
	c.report.OK, c.report.Steps = false, append(c.report.Steps, mirrorapi.Step{Name: name, Detail: detail, Fix: fix})
}

// begin notes what the quiet period must leave as it is.
func (c *cutover) begin(ctx context.Context) (err error) {
	c.run.progress("Looking at the source", 0, 0)
	if c.source, err = c.run.lookAtSource(ctx, nil); err != nil {
		return err
	}
	if err := c.checkSkipped(ctx); err != nil {
		return err
	}
	return c.readGroups(ctx)
}

func (c *cutover) checkProducers(ctx context.Context) (err error) {
	const step = "Watching the source for records"
	before := c.source
	quiet := duration(c.request.QuietMillis)
	for start := time.Now(); time.Since(start) < quiet; {
		c.run.progress(step, int64(time.Since(start)), int64(quiet))
		if !signal.Sleep(ctx, min(pollInterval, quiet-time.Since(start))) {
			return ctx.Err()
		}
	}
	if c.source, err = c.run.lookAtSource(ctx, nil); err != nil {
		return err
	}
	if c.isStill(before, c.source) {
		detail := fmt.Sprintf("%s in %s got no record for %v, and no transaction is open",
			mirrorapi.Count(len(c.source.partitions), "partition"), mirrorapi.Count(len(c.source.topics), "topic"), quiet)
		if remark := c.run.heartbeatsRemark(); remark != "" {
			detail += "; " + remark
		}
		c.pass("producers", "%s", detail)
	}
	return nil
}

// isStill fails the cutover if it returns false.
func (c *cutover) isStill(before, now sourceState) bool {
	if changed := now.changedSince(before); changed != nil {
		c.fail("producers", "the source still gets records, in "+some(changed), "Stop their producers, and run the command again.")
		return false
	}
	if open := now.inTransaction(); len(open) > 0 {
		c.fail("producers", "a transaction is open in "+some(open), "Have its producer commit or abort it, or wait for its transaction.timeout.ms.")
		return false
	}
	return true
}

func (c *cutover) drain(ctx context.Context) error {
	left, err := c.run.drain(ctx, c.source, c.request.Waiting)
	switch {
	case err != nil:
		return err
	case left.offsets > 0:
		c.fail("drain", left.String(), c.run.drainFix(c.request.Waiting))
	default:
		c.pass("drain", "the copy has reached the source's ends")
	}
	return nil
}

func (c *cutover) verify(ctx context.Context) error {
	if c.request.SkipVerify {
		c.pass("verify", "skipped: the records were not compared")
		return nil
	}
	report, notes, err := c.run.compare(ctx, c.source)
	if err != nil {
		return err
	}
	c.report.Verify = describeReport(report, notes)
	c.judge(report)
	return nil
}

func (c *cutover) judge(report verify.Report) {
	const step = "verify"
	counts := report.Counts
	fix := "Copy those topics again: stop the connector, delete their copies and its offsets in them, and resume it. To accept them as they are, add --skip-verify."
	// Never advise deleting a topic that may be the only home of some records.
	switch {
	case counts.Foreign > 0 || counts.Changed > 0:
		fix = "Records that others wrote to the target may exist nowhere else, so do not delete those topics before you know what wrote them. " +
			"A group that is moved past them does not read them. To accept that, add --skip-verify."
	case c.request.Stopped:
		fix = "If clients have moved already, their records and compaction can explain this: add --skip-verify. Otherwise copy those topics again."
	}
	switch wrong := wronglyMapped(report); {
	case report.Verdict == verify.Incomparable:
		c.fail(step, report.Summary, "Check the copy in your own way, and add --skip-verify.")
	case !isComplete(report) && len(c.report.Verify.Settings) > 0:
		c.fail(step, report.Summary, "Give the target's topics the source's settings, and run the command again.")
	case !isComplete(report):
		c.fail(step, report.Summary, fix)
	case wrong != nil:
		c.fail(step, "the offset map does not match the copy, in "+some(wrong), fix)
	case counts.Doubled > 0 && !c.request.AllowDoubled:
		c.fail(step, fmt.Sprintf("nothing is lost, but the copy has %s again, as at-least-once allows after a crash", mirrorapi.Count(counts.Doubled, "record")),
			"Add --allow-doubled if consumers can take a record twice. Otherwise copy again, into new topics, with exactly-once.")
	default:
		detail := "the copy has the source's " + mirrorapi.Count(counts.Matched, "record")
		if counts.Doubled > 0 {
			detail += fmt.Sprintf(", and %d doubled, as allowed", counts.Doubled)
		}
		if counts.Trailing > 0 {
			detail += fmt.Sprintf("; producers on the target have added %d", counts.Trailing)
		}
		c.pass(step, "%s", detail)
	}
}
