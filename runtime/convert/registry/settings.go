package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const (
	serializers = "io.confluent.kafka.serializers."

	topicName       = "TopicNameStrategy"
	recordName      = "RecordNameStrategy"
	topicRecordName = "TopicRecordNameStrategy"

	idInHeader = "HeaderSchemaIdSerializer"
	idInEither = "DualSchemaIdDeserializer"
)

// settings are those that every format shares, less the client's.
type settings struct {
	autoRegister, normalize, useLatest bool
	fixedID                            int
	latestTTL                          time.Duration
	key, value                         partSettings
}

// partSettings hold short class names.
type partSettings struct {
	strategy, idWriter, idReader string
}

func (s *settings) of(part connect.Part) *partSettings {
	if part == connect.PartKey {
		return &s.key
	}
	return &s.value
}

func (s *settings) declare(c *connect.Config) {
	c.Bool(&s.autoRegister, "auto.register.schemas", "Register a record's schema unless its subject has it.").Default("true")
	c.Bool(&s.normalize, "normalize.schemas", "Ask the registry to normalize a schema that is registered or looked up.").Default("false")
	c.Int(&s.fixedID, "use.schema.id", "Write with the schema of this id. Needs auto.register.schemas=false.").Default("-1").AtLeast(-1)
	c.Bool(&s.useLatest, "use.latest.version", "Write with the subject's latest schema. Needs auto.register.schemas=false.").Default("false")
	c.Seconds(&s.latestTTL, "latest.cache.ttl.sec", "How long the latest schema is kept; -1 is until the task restarts.").Default("-1").AtLeast(-1)
	c.Check(func() error { s.warnOfPrecedence(c); return nil }, "auto.register.schemas", "use.schema.id", "use.latest.version")
	for _, part := range []connect.Part{connect.PartKey, connect.PartValue} {
		p, name := s.of(part), string(part)
		declareClass(c, &p.strategy, name+".subject.name.strategy", "How a "+name+"'s subject is named.",
			"subject.", topicName, recordName, topicRecordName)
		declareClass(c, &p.idWriter, name+".schema.id.serializer", "Whether the schema's id goes before the "+name+" or in a header.",
			"schema.id.", "PrefixSchemaIdSerializer", idInHeader)
		declareClass(c, &p.idReader, name+".schema.id.deserializer", "Whether the id is looked for in a header first, or only before the "+name+".",
			"schema.id.", idInEither, "PrefixSchemaIdDeserializer")
	}
	declareClass(c, new(string), "reference.subject.name.strategy", "A reference's subject is its name.", "subject.", "DefaultReferenceSubjectNameStrategy")
	declareClass(c, new(string), "context.name.strategy", "A context is chosen by the URL, as in /contexts/.NAME.", "context.", "NullContextNameStrategy")
	declareUnsupported(c)
}

func (s *settings) warnOfPrecedence(c *connect.Config) {
	if s.fixedID >= 0 && s.autoRegister {
		c.WarnOn("use.schema.id", "the converter's use.schema.id has no effect unless auto.register.schemas=false")
	}
	if s.useLatest && (s.autoRegister || s.fixedID >= 0) {
		c.WarnOn("use.latest.version", "the converter's use.latest.version has no effect unless auto.register.schemas=false and use.schema.id is not set")
	}
}

// declareClass declares a choice among Confluent's classes in one package. The first is the default.
func declareClass(c *connect.Config, dst *string, key, doc, pkg string, names ...string) {
	c.Class(nil, key, doc).Default(serializers + pkg + names[0]).Parse(func(class string) error {
		if *dst = strings.TrimPrefix(class, serializers+pkg); !slices.Contains(names, *dst) {
			return fmt.Errorf("a Java class cannot be used here; use %s%s", serializers+pkg, strings.Join(names, " or "))
		}
		return nil
	})
}

func declareUnsupported(c *connect.Config) {
	const noRules = "data contract rules, such as field encryption, are not run; remove it, or keep this connector on a Java worker"
	for _, name := range []string{"rule.executors", "rule.actions"} {
		c.Refuse(name, noRules)
		for _, rest := range slices.Sorted(maps.Keys(c.Prefixed(name + "."))) {
			// These hold the credentials of key stores.
			c.Password(nil, name+"."+rest, "Refused: "+noRules+".").Validate(func(string) error { return errors.New(noRules) })
		}
	}
	c.Refuse("use.latest.with.metadata", "a schema is not chosen by its metadata; set use.schema.id or use.latest.version")
	for _, name := range []string{"id.compatibility.strict", "latest.compatibility.strict"} {
		c.NoEffect(name, "each record is matched to the registry's schema by field name, and fails if it does not fit")
	}
	for _, name := range []string{"max.schemas.per.subject", "latest.cache.size"} {
		c.NoEffect(name, "the caches have fixed bounds")
	}
	c.NoEffect("rule.service.loader.enable", "data contract rules are not run")
	c.NoEffect("propagate.schema.tags", "schema tags are not kept")
	c.NoEffect("schemas.enable", "it is JsonConverter's, and here the schema is always in the registry")
}
