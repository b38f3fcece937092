package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/runtime"
)

var errNoLogs = errors.New("the worker is Java's, or an older Penstock")

// offsetMove is a change to a connector's offsets. Negative numbers stand for none.
type offsetMove struct {
	reset, skip, forward bool
	time                 time.Time
	toOffset             int64
	topic                string
	partition            int32
	// skipped is the offset of the record to skip, once that is known.
	skipped int64
}

func (m *offsetMove) changes() bool { return m.reset || m.skip || !m.time.IsZero() || m.toOffset >= 0 }
func (m *offsetMove) filters() bool { return m.topic != "" || m.partition >= 0 }

func (m *offsetMove) selects(row *partitionRow) bool {
	return (m.topic == "" || m.topic == row.Topic) && (m.partition < 0 || m.partition == row.Partition)
}

// parse completes what the flags have set.
func (m *offsetMove) parse(given func(flag string) bool, toTime string, now time.Time) (err error) {
	kinds := 0
	for _, isGiven := range []bool{m.reset, m.skip, given("to-time"), given("to-offset")} {
		if isGiven {
			kinds++
		}
	}
	switch {
	case kinds > 1:
		return errors.New("give only one of --reset, --to-time, --to-offset and --skip")
	case m.toOffset < 0 || m.partition < 0:
		return errors.New("--to-offset and --partition take a number from 0")
	case given("topic") && m.topic == "": // as from a script's unset variable
		return errors.New("--topic is empty: name a topic, or leave the flag out for all")
	case m.forward && !given("to-time"):
		return errors.New("--forward goes with --to-time")
	}
	if m.skipped = -1; !given("to-offset") {
		m.toOffset = -1
	}
	if !given("partition") {
		m.partition = -1
	}
	if given("to-time") {
		m.time, err = parsePastTime(toTime, now)
	}
	return err
}

// parsePastTime wants a zone, since an operator's, a log's and a server's often differ.
func parsePastTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago.Abs()), nil
	}
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		if hours, err := time.ParseDuration(count + "h"); err == nil && strings.Trim(count, "-.0123456789") == "" && hours.Abs() <= math.MaxInt64/24 {
			return now.Add(-24 * hours.Abs()), nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		at, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1))
		if err == nil && at.After(now) {
			return at, fmt.Errorf("--to-time is %s, which is in the future: it is now %s", text, now.UTC().Format(time.RFC3339))
		} else if err == nil {
			return time.UnixMilli(max(at.UnixMilli(), 1)), nil
		}
	}
	return now, fmt.Errorf("--to-time is %q: give a time with its zone, as in 2026-03-01T02:30:00Z or 2026-03-01T03:30:00+01:00, or a time ago, as in 90m, 12h or 7d", text)
}

// findFailedRecord aims a skip at the first record that a failed task's trace names,
// within the topic and partition that were given.
func (m *offsetMove) findFailedRecord(status runtime.ConnectorStatus) {
	if !m.skip {
		return
	}
	// The first is a sink's wording, and the second a Kafka source's.
	pattern := regexp.MustCompile(`the record at offset (\d+) in partition (\d+) of topic "([^"]+)"|\(from source topic "([^"]+)", partition (\d+), offset (\d+)\)`)
	for _, task := range status.Tasks {
		match := pattern.FindStringSubmatch(task.Trace)
		if task.State.State != stateFailed || match == nil {
			continue
		}
		offset, _ := strconv.ParseInt(match[1]+match[6], 10, 64)
		partition, _ := strconv.ParseInt(match[2]+match[5], 10, 32)
		if row := (&partitionRow{Topic: match[3] + match[4], Partition: int32(partition)}); m.selects(row) {
			m.topic, m.partition, m.skipped = row.Topic, row.Partition, offset
			return
		}
	}
}

// plan sets what becomes of each partition.
func (m *offsetMove) plan(p *offsetsPlan) error {
	switch {
	case !m.time.IsZero() && p.logsErr != nil:
		return fmt.Errorf("cannot look a time up: %w", p.logsErr)
	case m.skip && (m.topic == "" || m.partition < 0):
		return errors.New("no failed task names a record: give --topic and --partition, to skip the next one there")
	case m.filters() && len(p.Partitions) == 0:
		return fmt.Errorf("%s reads no such partition: leave --topic and --partition out to list those that it reads", p.Connector)
	case (m.skip || m.toOffset >= 0) && len(p.Partitions) != 1:
		return fmt.Errorf("%d partitions match: choose one with --topic and --partition", len(p.Partitions))
	case m.skip:
		return m.planSkip(p.Partitions[0])
	case m.toOffset >= 0:
		return p.Partitions[0].moveTo(m.toOffset)
	case m.reset && p.layout.offset != "":
		p.Notes = append(p.Notes, "A reset deletes these offsets. The connector then starts where its config says, by default at the earliest record.")
	}
	for _, row := range p.Partitions {
		switch position := cmp.Or(row.Next, row.Start); {
		case m.reset && row.Next != nil:
			row.Deleted, row.Effect = true, "deleted"
		case row.atTime == nil:
		case *row.atTime > *position && !m.forward:
			row.Effect = "stays: it has not reached that time (see --forward)"
		default:
			if err := row.moveTo(*row.atTime); err != nil {
				return err
			}
		}
	}
	return nil
}

// planSkip passes over one record, and never over an unconfirmed one before it.
func (m *offsetMove) planSkip(row *partitionRow) error {
	position := cmp.Or(row.Next, row.Start)
	if position == nil {
		return fmt.Errorf("no offset is stored for %v: give the one after the record with --to-offset", row)
	}
	if m.skipped < 0 {
		m.skipped = *position
	}
	switch {
	case *position > m.skipped:
		return fmt.Errorf("%v is at offset %d, and so past the record at %d already", row, *position, m.skipped)
	case *position < m.skipped:
		return fmt.Errorf("the record is at offset %d, but %v is stored at %d, so a skip might lose the records between. "+
			"Restart the task and try again. If those offsets hold only transaction markers or gaps, use --topic %s --partition %d --to-offset %d",
			m.skipped, row, *position, row.Topic, row.Partition, m.skipped+1)
	case row.End != nil && m.skipped >= *row.End:
		return fmt.Errorf("%v has no record to skip: the connector has read it to its end", row)
	}
	row.New, row.Effect = new(m.skipped+1), fmt.Sprintf("skips the record at %d", m.skipped)
	return nil
}

func (r *partitionRow) moveTo(offset int64) error {
	if r.Start != nil && (offset < *r.Start || offset > *r.End) {
		return fmt.Errorf("offset %d is outside %v: use %d to %d", offset, r, *r.Start, *r.End)
	}
	switch {
	case r.Next == nil:
		r.New, r.Effect = &offset, "starts there"
	case offset < *r.Next:
		r.New, r.Effect = &offset, fmt.Sprintf("goes back by %d", *r.Next-offset)
	case offset > *r.Next:
		r.New, r.Effect = &offset, fmt.Sprintf("skips ahead by %d", offset-*r.Next)
	default:
		r.Effect = "stays"
	}
	return nil
}
