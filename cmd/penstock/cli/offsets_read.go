package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/internal/logrange"
	"github.com/penstock-connect/penstock/runtime"
)

// logsTimeout keeps a source that is down from holding up what needs only the stored offsets.
const logsTimeout = 30 * time.Second

// offsetLayout is how a kind of connector stores its position in a Kafka partition.
// The zero value is for any other connector.
type offsetLayout struct {
	topic, partition, offset string
	// shift is the next offset to read, less the stored one.
	shift int64
}

func layoutOf(connector runtime.ConnectorInfo) offsetLayout {
	switch class := strings.TrimSuffix(strings.TrimSpace(connector.Config[service.ClassKey]), "Connector"); {
	case connector.Type == "sink":
		return offsetLayout{"kafka_topic", "kafka_partition", "kafka_offset", 0}
	case strings.HasSuffix(class, "MirrorSource"):
		return offsetLayout{"topic", "partition", "offset", 1}
	case class == "KafkaSource" || class == "io.penstock.KafkaSource":
		return offsetLayout{"topic", "partition", "next_offset", 0}
	}
	return offsetLayout{}
}

// offsetsPlan is a connector's offsets, and what becomes of them.
type offsetsPlan struct {
	Connector  string          `json:"connector"`
	State      string          `json:"state"`
	Partitions []*partitionRow `json:"partitions"`
	// Others are the offsets that are not positions in Kafka.
	Others  []runtime.Offset `json:"others"`
	Notes   []string         `json:"notes"`
	Applied bool             `json:"applied"`

	layout  offsetLayout
	changes bool
	// logsErr is why the logs' ranges are unknown.
	logsErr error
}

// partitionRow has nil for what is unknown, or not stored.
type partitionRow struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Start     *int64 `json:"start"`
	End       *int64 `json:"end"`
	Next      *int64 `json:"next"`
	New       *int64 `json:"new,omitempty"`
	Deleted   bool   `json:"deleted,omitempty"`
	Effect    string `json:"effect,omitempty"`

	key    map[string]any
	atTime *int64
}

func (r *partitionRow) String() string {
	return fmt.Sprintf("partition %d of %s", r.Partition, r.Topic)
}

func (r *partitionRow) lag() *int64 {
	if r.Next == nil || r.End == nil {
		return nil
	}
	return new(max(*r.End-*r.Next, 0))
}

func previewOffsets(ctx context.Context, c clientRun, m *offsetMove) (*offsetsPlan, error) {
	all, err := c.worker.Overview(ctx)
	if err != nil {
		return nil, err
	}
	connector, exists := all[c.args[0]]
	if !exists {
		return nil, noSuchConnector(c.args[0])
	}
	p := &offsetsPlan{Connector: c.args[0], State: connector.Status.Connector.State, layout: layoutOf(connector.Info), changes: m.changes()}
	if p.layout.offset == "" && (m.filters() || m.changes() && !m.reset) {
		return nil, fmt.Errorf("%s does not read Kafka partitions, so its offsets can only be shown or reset whole", p.Connector)
	}
	m.findFailedRecord(connector.Status)
	if err := p.read(ctx, c, m); err != nil {
		return nil, err
	}
	if p.changes && p.State == stateRunning && !m.skip {
		p.Notes = append(p.Notes, "A running connector is ahead of its stored offsets. The change is worked out again once it has stopped.")
	}
	return p, m.plan(p)
}

// read fills in the partitions that m selects.
func (p *offsetsPlan) read(ctx context.Context, c clientRun, m *offsetMove) error {
	p.Partitions, p.Others, p.Notes = []*partitionRow{}, []runtime.Offset{}, []string{}
	// First, since for a stopped connector it waits for the tasks' last offsets.
	logs := p.readLogs(ctx, c, m.time)
	stored, err := c.worker.Offsets(ctx, p.Connector)
	if err != nil {
		return err
	}
	rows := map[string]*partitionRow{}
	add := func(topic string, partition int32, key map[string]any) *partitionRow {
		if key == nil {
			key = map[string]any{p.layout.topic: topic, p.layout.partition: partition}
		}
		// By the whole key, since a mirror's has the source's alias, which may have changed.
		id := compactJSON(key)
		if rows[id] == nil {
			if rows[id] = (&partitionRow{Topic: topic, Partition: partition, key: key}); m.selects(rows[id]) {
				p.Partitions = append(p.Partitions, rows[id])
			}
		}
		return rows[id]
	}
	for _, log := range logs {
		row := add(log.Topic, log.Partition, log.Key)
		row.Start, row.End, row.atTime = &log.Start, &log.End, log.AtTime
	}
	for _, offset := range stored {
		topic, _ := offset.Partition[p.layout.topic].(string)
		partition, partitionErr := strconv.ParseInt(fmt.Sprint(offset.Partition[p.layout.partition]), 10, 32)
		value, valueErr := strconv.ParseInt(fmt.Sprint(offset.Offset[p.layout.offset]), 10, 64)
		if topic != "" && partitionErr == nil && valueErr == nil {
			add(topic, int32(partition), offset.Partition).Next = new(value + p.layout.shift)
		} else if !m.filters() && (p.layout.offset == "" || m.reset) {
			p.Others = append(p.Others, offset)
		}
	}
	if p.layout.topic == "kafka_topic" && p.logsErr != nil && m.topic != "" && m.partition >= 0 {
		add(m.topic, m.partition, nil) // a sink that has committed nothing there
	}
	slices.SortStableFunc(p.Partitions, func(a, b *partitionRow) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return nil
}

func (p *offsetsPlan) readLogs(ctx context.Context, c clientRun, at time.Time) (logs []logrange.Log) {
	if p.layout.offset == "" {
		return nil
	}
	var request logrange.Request
	if !at.IsZero() {
		request.TimeMillis = max(at.UnixMilli(), 1)
	}
	if p.logsErr == nil { // or the connector would stay stopped for another timeout
		ctx, cancel := context.WithTimeout(ctx, logsTimeout)
		defer cancel()
		if p.logsErr = c.worker.Operate(ctx, p.Connector, logrange.Operation, request, &logs, nil); isNotFound(p.logsErr) {
			p.logsErr = errNoLogs
		}
	}
	if p.logsErr != nil {
		p.Notes = append(p.Notes, fmt.Sprintf("Where the logs start and end is unknown: %v", p.logsErr))
	}
	return logs
}

// requests returns the changes as the worker takes them.
func (p *offsetsPlan) requests() (changes []runtime.Offset) {
	for _, row := range p.Partitions {
		switch {
		// A mirror cannot store that it has copied nothing, and starts at the earliest record.
		case row.Deleted || row.New != nil && *row.New < p.layout.shift:
			changes = append(changes, runtime.Offset{Partition: row.key})
		case row.New != nil:
			changes = append(changes, runtime.Offset{Partition: row.key, Offset: map[string]any{p.layout.offset: *row.New - p.layout.shift}})
		}
	}
	return changes
}

func compactJSON(object map[string]any) string {
	text, _ := json.Marshal(object) // it holds only what JSON gave
	return string(text)
}
