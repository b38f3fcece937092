package connecttest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/connect"
)

// offsets keeps offsets as the offset topic would give them back.
type offsets struct{ stored sync.Map }

func (o *offsets) Read(_ context.Context, partitions ...connect.Fields) ([]connect.Fields, error) {
	found := make([]connect.Fields, len(partitions))
	for i, partition := range partitions {
		id, err := identify(partition)
		if err != nil {
			return nil, err
		}
		offset, _ := o.stored.Load(id)
		found[i], _ = offset.(connect.Fields)
	}
	return found, nil
}

func (o *offsets) store(positions []connect.Position) error {
	for _, at := range positions {
		id, keyErr := identify(at.Partition.Key)
		offset, offsetErr := asStored(at.Partition.Offset(at))
		if err := errors.Join(keyErr, offsetErr); err != nil {
			return err
		}
		o.stored.Store(id, offset)
	}
	return nil
}

func identify(partition connect.Fields) (string, error) {
	fields, err := asStored(partition)
	return fmt.Sprintf("%#v", fields), err
}

func asStored(fields connect.Fields) (connect.Fields, error) {
	fields = slices.Clone(fields)
	for i, field := range fields {
		switch field.Value.(type) {
		case nil, string, bool:
		case int, int8, int16, int32, int64:
			fields[i].Value = reflect.ValueOf(field.Value).Int()
		case float32, float64:
			fields[i].Value = reflect.ValueOf(field.Value).Float()
		default:
			return nil, fmt.Errorf("the offset field %q is a %T: use a string, a boolean, a number or nil", field.Name, field.Value)
		}
	}
	return fields, nil
}

// progress follows one task's positions, each up to its first unwritten record.
type progress struct {
	partitions map[string]*connect.Partition
	blocked    map[*connect.Partition]bool
	moved      map[*connect.Partition]connect.Position
}

func newProgress() *progress {
	return &progress{map[string]*connect.Partition{}, map[*connect.Partition]bool{}, map[*connect.Partition]connect.Position{}}
}

func (p *progress) note(at connect.Position, result connect.Result) error {
	if at.Partition == nil {
		return nil
	}
	id, err := identify(at.Partition.Key)
	switch known := p.partitions[id]; {
	case err != nil:
		return err
	case known != nil && known != at.Partition:
		return fmt.Errorf("the partition %v has two pointers: a task uses one", at.Partition.Key)
	}
	p.partitions[id] = at.Partition
	if !result.Done() {
		p.blocked[at.Partition] = !at.Partition.Informational
	} else if !p.blocked[at.Partition] {
		p.moved[at.Partition] = at
	}
	return nil
}

func (p *progress) take() []connect.Position {
	defer clear(p.moved)
	return slices.Collect(maps.Values(p.moved))
}
