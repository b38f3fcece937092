package registry

import (
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

const (
	maxCacheEntries = 4096
	// maxCachedText bounds the schema text that one converter holds parsed.
	maxCachedText = 16 << 20
	// faultLifetime keeps a run of bad records from making a request each.
	faultLifetime = time.Second
)

// caches belong to one converter. A record normally touches only writers or readers.
// The others keep a new topic, or an equal Connect schema at a new address, from
// repeating requests and parsing.
type caches struct {
	writers cache[writerKey, *writer]
	readers cache[readerKey, format.Decoder]

	printed  cache[*connect.Schema, *schema]
	parsed   cache[digest, *schema]
	targets  cache[targetKey, *registered]
	fetched  cache[schemaID, *registered]
	encoders cache[encoderKey, format.Encoder]
	decoders cache[decoderKey, format.Decoder]

	text int
}

// trim starts afresh if too much is held.
func (c *caches) trim() {
	if c.text > maxCachedText {
		*c = caches{}
	}
}

// cache is a [model.Cache] whose entries can expire. It remembers a record's fault
// briefly, and a retriable error never.
type cache[K comparable, V any] struct {
	slots model.Cache[K, *slot[V]]
}

type slot[V any] struct {
	value  V
	err    error
	filled bool
	expiry time.Time // zero for never
}

func (c *cache[K, V]) slot(key K) *slot[V] {
	c.slots.Limit = maxCacheEntries
	s, _ := c.slots.Get(key, newSlot)
	return s
}

func newSlot[K, V any](K) (*slot[V], error) { return new(slot[V]), nil }

func (s *slot[V]) isFresh() bool {
	return s.filled && (s.expiry.IsZero() || time.Now().Before(s.expiry))
}

func (s *slot[V]) fill(value V, expiry time.Time, err error) {
	if err != nil {
		expiry = time.Now().Add(faultLifetime)
	}
	*s = slot[V]{value: value, err: err, filled: !connect.IsRetriable(err), expiry: expiry}
}

// get is for values that do not expire.
func (c *cache[K, V]) get(key K, build func() (V, error)) (V, error) {
	s := c.slot(key)
	if !s.isFresh() {
		value, err := build()
		s.fill(value, time.Time{}, err)
	}
	return s.value, s.err
}
