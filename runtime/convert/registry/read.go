package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/client"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

type readerKey struct {
	frame
	topic string
	isKey bool
}

type decoderKey struct {
	schema  *schema
	indexes string
	version int
}

func (c *converter) decoderFor(ctx context.Context, from *connect.Conversion, f frame) (format.Decoder, error) {
	s := c.caches.readers.slot(readerKey{f, from.Topic, from.Part == connect.PartKey})
	if !s.isFresh() {
		c.caches.trim()
		decoder, err := c.newDecoder(ctx, from, f)
		if err != nil {
			err = fmt.Errorf("schema %v: %w", f.id, err)
		}
		s.fill(decoder, time.Time{}, err)
	}
	return s.value, s.err
}

func (c *converter) newDecoder(ctx context.Context, from *connect.Conversion, f frame) (format.Decoder, error) {
	found, err := c.caches.fetched.get(f.id, func() (*registered, error) { return c.fetch(ctx, from, f.id) })
	if err != nil {
		return nil, err
	}
	indexes, _ := readIndexes(nil, []byte(f.indexes))
	version, err := c.versionOf(ctx, from, found, indexes)
	if err != nil {
		return nil, err
	}
	return c.caches.decoders.get(decoderKey{found.schema, f.indexes, version}, func() (format.Decoder, error) {
		return found.schema.Decoder(indexes, version)
	})
}

func (c *converter) fetch(ctx context.Context, from *connect.Conversion, id schemaID) (_ *registered, err error) {
	var e *client.Entry
	if id[0] == magicGUID {
		e, err = c.client.ByGUID(ctx, id.String())
	} else {
		subject, _ := c.subject(from, "") // none yet, if it takes the record's name
		e, err = c.client.ByID(ctx, id.number(), subject)
	}
	if refusal := client.Refused(err, client.NoSchema); refusal != nil {
		return nil, fmt.Errorf("the registry has no such schema, so the record is from another registry or in another format: %w", refusal)
	}
	if err == nil {
		err = checkRules(e, "READ")
	}
	if err != nil {
		return nil, err
	}
	return c.load(ctx, e)
}

// versionOf returns the schema's version in the record's subject, or 0 if it is
// not there, as when a record was copied from another topic.
func (c *converter) versionOf(ctx context.Context, from *connect.Conversion, found *registered, indexes []int) (int, error) {
	subject, unnamed := c.subject(from, found.schema.Name(indexes))
	if unnamed != nil {
		return 0, nil
	}
	e, err := c.client.LookUp(ctx, subject, found.entry.Schema, false)
	if client.Refused(err, client.NoSubject, client.NoSchema, client.InvalidSchema, client.InvalidSubject) != nil {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return e.Version, nil
}
