package runtime

import (
	"context"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Offsets returns a connector's stored offsets.
func (w *Worker) Offsets(ctx context.Context, name string) ([]Offset, error) {
	c, connector, err := w.find(ctx, name)
	if err != nil {
		return nil, err
	}
	stored, err := c.herder.ListOffsets(ctx, name, connector.Config)
	if err != nil {
		return nil, failure(http.StatusInternalServerError, "Cannot read the offsets of connector %s: %v", name, err)
	}
	offsets := []Offset{}
	for _, each := range stored {
		offsets = append(offsets, Offset{Partition: members(each.Partition), Offset: members(each.Offset)})
	}
	return offsets, nil
}

// AlterOffsets sets or deletes some offsets of a stopped connector, and returns
// a message for the user.
func (w *Worker) AlterOffsets(ctx context.Context, name string, offsets []Offset) (string, error) {
	if len(offsets) == 0 {
		return "", failure(http.StatusBadRequest, "Partitions / offsets need to be provided for an alter offsets request")
	}
	changes := make([]connect.OffsetChange, len(offsets))
	for i, offset := range offsets {
		var err error
		if changes[i].Partition, err = wire.FieldsOf(offset.Partition); err != nil {
			return "", failure(http.StatusBadRequest, "offsets[%d].partition: %v", i, err)
		}
		if changes[i].Offset, err = wire.FieldsOf(offset.Offset); err != nil {
			return "", failure(http.StatusBadRequest, "offsets[%d].offset: %v", i, err)
		}
	}
	return w.changeOffsets(ctx, name, changes, "altered")
}

// ResetOffsets deletes all offsets of a stopped connector, and returns a
// message for the user.
func (w *Worker) ResetOffsets(ctx context.Context, name string) (string, error) {
	return w.changeOffsets(ctx, name, nil, "reset")
}

func (w *Worker) changeOffsets(ctx context.Context, name string, changes []connect.OffsetChange, done string) (string, error) {
	c, err := w.started(ctx)
	if err != nil {
		return "", err
	}
	altered, err := c.herder.AlterOffsets(ctx, name, changes, changes == nil)
	if err != nil {
		return "", publicError(name, err)
	}
	message := "The offsets for this connector have been " + done + " successfully"
	if !altered.Vetted {
		message += ". If it also keeps a position outside Kafka, change that one too"
	}
	for _, warning := range altered.Warnings {
		message = strings.TrimSuffix(message, ".") + ". Warning: " + warning
	}
	return message, nil
}

func members(fields connect.Fields) map[string]any {
	if fields == nil {
		return nil
	}
	all := make(map[string]any, len(fields))
	for _, field := range fields {
		all[field.Name] = field.Value
	}
	return all
}
