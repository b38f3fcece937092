package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/client"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// The limits of one schema with all that it refers to.
const (
	maxSchemaText     = 4 << 20
	maxReferences     = 256
	maxReferenceDepth = 32
)

// schema is a parsed schema. Equal texts share one.
type schema struct {
	format.Schema
	text   *format.Text
	digest digest
}

type digest [sha256.Size]byte

// registered is a schema with what the registry says of it.
type registered struct {
	entry  *client.Entry
	schema *schema
}

func (c *converter) parse(text *format.Text) (*schema, error) {
	hash, size := sha256.New(), 0
	for _, r := range append(text.Imports(), format.Reference{Text: text}) {
		fmt.Fprintf(hash, "%q %d %s", r.Name, len(r.Text.Schema), r.Text.Schema)
		size += len(r.Text.Schema)
	}
	if size > maxSchemaText {
		return nil, errTooLong
	}
	sum := digest(hash.Sum(nil))
	return c.caches.parsed.get(sum, func() (*schema, error) {
		parsed, err := c.format.Parse(text)
		if err != nil {
			return nil, err
		}
		c.caches.text += size
		return &schema{Schema: parsed, text: text, digest: sum}, nil
	})
}

var errTooLong = errors.New("with its references, the schema is longer than 4 MiB")

// load fetches what an entry refers to, and parses it.
func (c *converter) load(ctx context.Context, e *client.Entry) (*registered, error) {
	if kind := cmp.Or(e.Type, format.Avro); kind != c.format.Type() {
		return nil, fmt.Errorf("its type is %.20q, not %s: use that format's converter", kind, c.format.Type())
	}
	r := resolver{client: &c.client, texts: map[client.Reference]*format.Text{}}
	text, err := r.resolve(ctx, e, 0)
	if err != nil {
		return nil, err
	}
	parsed, err := c.parse(text)
	if err != nil {
		return nil, err // with no entry, whose text a cache would hold and not count
	}
	return &registered{entry: e, schema: parsed}, nil
}

// resolver fetches the references of one schema, each once.
type resolver struct {
	client *client.Client
	texts  map[client.Reference]*format.Text // nil while its own references are fetched
	size   int
}

func (r *resolver) resolve(ctx context.Context, e *client.Entry, depth int) (*format.Text, error) {
	if r.size += len(e.Text); r.size > maxSchemaText {
		return nil, errTooLong
	}
	text := &format.Text{Schema: e.Text}
	for _, reference := range e.References {
		imported, seen := r.texts[reference]
		switch {
		case seen && imported == nil:
			return nil, fmt.Errorf("its reference %.200q refers to itself", reference.Name)
		case len(e.References) > maxReferences || !seen && (len(r.texts) == maxReferences || depth == maxReferenceDepth):
			return nil, fmt.Errorf("it has more than %d references, or they nest more than %d deep", maxReferences, maxReferenceDepth)
		case !seen:
			r.texts[reference] = nil
			found, err := r.client.Version(ctx, reference.Subject, reference.Version)
			if err == nil {
				imported, err = r.resolve(ctx, found, depth+1)
			}
			if err != nil {
				return nil, err
			}
			r.texts[reference] = imported
		}
		text.References = append(text.References, format.Reference{Name: reference.Name, Text: imported})
	}
	return text, nil
}

// checkRules stalls at a schema with data contract rules. To ignore one could
// write a field in the clear, or hand on its ciphertext.
func checkRules(e *client.Entry, mode string) error {
	if name, found := e.ActiveRule(mode); found {
		return connect.Retriable(fmt.Errorf("the schema has the data contract rule %.200q, and rules are not run: "+
			"disable it, or keep this connector on a Java worker", name))
	}
	return nil
}

// subject names the subject of a record, whose name only the other strategies need.
func (c *converter) subject(at *connect.Conversion, name string) (string, error) {
	switch strategy := c.settings.of(at.Part).strategy; {
	case strategy == topicName:
		return at.Topic + "-" + string(at.Part), nil
	// Dots alone would change the request's path, and a colon would choose a context.
	case strings.Trim(name, ".") == "" || name[0] == ':':
		return "", fmt.Errorf("%s needs a record with a name, not %.200q: give it one with SetSchemaMetadata, or use %s", strategy, name, topicName)
	case strategy == topicRecordName:
		return at.Topic + "-" + name, nil
	}
	return name, nil
}
