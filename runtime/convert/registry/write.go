package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/client"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// writer has all that is the same for the records of one schema in one topic.
type writer struct {
	encoder format.Encoder
	// The frame is in one of these.
	prefix []byte
	header connect.RawHeader
}

type writerKey struct {
	from  *connect.Schema
	topic string
	isKey bool
}

// targetKey has no digest for a latest or fixed schema.
type targetKey struct {
	subject string
	own     digest
}

type encoderKey struct {
	to   *schema
	from *connect.Schema
}

func (c *converter) writerFor(ctx context.Context, to *connect.Conversion, from *connect.Schema) (*writer, error) {
	s := c.caches.writers.slot(writerKey{from, to.Topic, to.Part == connect.PartKey})
	if !s.isFresh() {
		c.caches.trim()
		s.fill(c.newWriter(ctx, to, from))
	}
	return s.value, s.err
}

func (c *converter) newWriter(ctx context.Context, to *connect.Conversion, from *connect.Schema) (*writer, time.Time, error) {
	target, expiry, err := c.target(ctx, to, from)
	if err != nil {
		return nil, expiry, err
	}
	encoder, err := c.caches.encoders.get(encoderKey{target.schema, from}, func() (format.Encoder, error) { return target.schema.Encoder(from) })
	if err != nil {
		return nil, expiry, fmt.Errorf("the record does not fit schema %d: %w", target.entry.ID, err)
	}
	var indexes []byte
	if indexed, ok := encoder.(format.Indexed); ok {
		indexes = appendIndexes(nil, indexed.Indexes())
	} else if c.format.Type() == format.Protobuf {
		indexes = appendIndexes(nil, nil)
	}
	if c.settings.of(to.Part).idWriter != idInHeader {
		return &writer{encoder: encoder, prefix: append(frameNumber(target.entry.ID), indexes...)}, expiry, nil
	}
	guid, ok := frameGUID(target.entry.GUID)
	if !ok {
		c.caches.targets.slots.Clear() // to ask again
		return nil, expiry, connect.Retriable(fmt.Errorf("the registry gives schema %d no GUID, which a header needs: "+
			"remove the converter's %s.schema.id.serializer", target.entry.ID, to.Part))
	}
	return &writer{encoder: encoder, header: connect.RawHeader{Name: headerName(to.Part), Value: slices.Clip(append(guid, indexes...))}}, expiry, nil
}

// target finds the schema to write with, and says until when that holds.
func (c *converter) target(ctx context.Context, to *connect.Conversion, from *connect.Schema) (_ *registered, expiry time.Time, err error) {
	usesOwn := c.settings.autoRegister || c.settings.fixedID < 0 && !c.settings.useLatest
	byName := c.settings.of(to.Part).strategy != topicName
	var key targetKey
	var own *schema
	var name string
	if usesOwn || byName && c.settings.fixedID < 0 {
		if own, err = c.print(from); err != nil {
			return nil, expiry, err
		}
		if byName {
			name = recordNameOf(own, from)
		}
	}
	if own != nil || !byName { // a fixed id needs no subject
		if key.subject, err = c.subject(to, name); err != nil {
			return nil, expiry, err
		}
	}
	if usesOwn {
		key.own = own.digest
	}
	s := c.caches.targets.slot(key)
	if !s.isFresh() {
		var found *registered
		if usesOwn {
			found, err = c.ownTarget(ctx, key.subject, own)
		} else {
			found, expiry, err = c.givenTarget(ctx, key.subject)
		}
		if err == nil {
			err = checkRules(found.entry, "WRITE")
		}
		s.fill(found, expiry, err)
	}
	return s.value, s.expiry, s.err
}

// recordNameOf names the record that from is written as. In Protobuf, a primitive
// is one of many wrapper messages in a file.
func recordNameOf(own *schema, from *connect.Schema) string {
	if encoder, err := own.Encoder(from); err == nil {
		if indexed, ok := encoder.(format.Indexed); ok {
			return own.Name(indexed.Indexes())
		}
	}
	return own.Name(nil)
}

func (c *converter) print(from *connect.Schema) (*schema, error) {
	return c.caches.printed.get(from, func() (*schema, error) {
		text, err := c.format.Print(from)
		if err != nil {
			return nil, err
		}
		return c.parse(text)
	})
}

// givenTarget fetches the fixed or latest schema. No record is to blame if that cannot be used.
func (c *converter) givenTarget(ctx context.Context, subject string) (found *registered, expiry time.Time, err error) {
	var e *client.Entry
	var setting string
	if id := c.settings.fixedID; id >= 0 {
		setting = fmt.Sprintf("use.schema.id=%d", id)
		e, err = c.client.ByID(ctx, id, subject)
	} else {
		setting = fmt.Sprintf("use.latest.version needs a schema in subject %.300q", subject)
		if e, err = c.client.Version(ctx, subject, client.Latest); c.settings.latestTTL >= 0 {
			expiry = time.Now().Add(c.settings.latestTTL)
		}
	}
	if err == nil {
		found, err = c.load(ctx, e)
	}
	if err != nil {
		return nil, expiry, connect.Retriable(fmt.Errorf("%s: %w", setting, err))
	}
	return found, expiry, nil
}

// ownTarget finds or registers the schema that was printed from the record's.
func (c *converter) ownTarget(ctx context.Context, subject string, own *schema) (*registered, error) {
	if model.TrialOf(ctx) != model.NoTrial { // a sample must not register a schema
		return &registered{entry: &client.Entry{GUID: "00000000-0000-0000-0000-000000000000"}, schema: own}, nil
	}
	e, err := c.settle(ctx, subject, own.text, false)
	if refusal := client.Refused(err, client.Incompatible, client.InvalidSchema, client.InvalidSubject); refusal != nil {
		return nil, fmt.Errorf("the registry does not take the record's schema for subject %.300q: %w", subject, refusal)
	}
	return &registered{entry: e, schema: own}, err
}

// settle returns the subject's entry for text, and registers one only if no version says the same.
func (c *converter) settle(ctx context.Context, subject string, text *format.Text, isReference bool) (*client.Entry, error) {
	posted := client.Schema{Text: text.Schema}
	if kind := c.format.Type(); kind != format.Avro {
		posted.Type = kind
	}
	for _, r := range text.References {
		e, err := c.settle(ctx, r.Name, r.Text, true)
		if err != nil {
			return nil, err
		}
		posted.References = append(posted.References, client.Reference{Name: r.Name, Subject: r.Name, Version: e.Version})
	}
	e, err := c.client.LookUp(ctx, subject, posted, c.settings.normalize)
	if client.Refused(err, client.NoSchema, client.NoSubject) != nil { // Apicurio gives NoSubject for both
		e, err = c.findEqual(ctx, subject, text)
	}
	noSubject := client.Refused(err, client.NoSubject) != nil
	switch {
	// A login may have the right to register and not to read.
	case c.settings.autoRegister && (noSubject || errors.Is(err, errNoEqual) || client.IsForbidden(err)):
		if e, err = c.client.Register(ctx, subject, posted, c.settings.normalize); err == nil && isReference && e.Version == 0 {
			return c.client.LookUp(ctx, subject, posted, c.settings.normalize)
		}
	case noSubject || errors.Is(err, errNoEqual):
		// A missing subject stays retriable, since every record would fail.
		err = fmt.Errorf("register the schema under subject %.300q, or set auto.register.schemas=true: %w", subject, err)
	}
	return e, err
}

// maxVersionsCompared bounds the requests for one new schema.
const maxVersionsCompared = 100

var errNoEqual = errors.New("no version of it has the record's schema")

// findEqual looks for text, spelled or ordered otherwise, among the subject's newest versions.
func (c *converter) findEqual(ctx context.Context, subject string, text *format.Text) (*client.Entry, error) {
	own, err := c.parse(text)
	if err != nil {
		return nil, err
	}
	versions, err := c.client.Versions(ctx, subject)
	if err != nil {
		return nil, err
	}
	for _, version := range slices.Backward(versions[max(0, len(versions)-maxVersionsCompared):]) {
		e, err := c.client.Version(ctx, subject, version)
		var theirs *registered
		if err == nil {
			theirs, err = c.load(ctx, e)
		}
		switch {
		case err == nil && own.Equal(theirs.schema.Schema):
			return e, nil
		// A version that cannot be parsed, or has just been deleted, is not ours.
		case connect.IsRetriable(err) && client.Refused(err, client.NoSubject, client.NoVersion) == nil:
			return nil, err
		}
	}
	return nil, errNoEqual
}
