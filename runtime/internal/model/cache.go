package model

const defaultCacheLimit = 256

// Cache remembers a bounded number of results, for one goroutine. It starts
// afresh when full, which keeps a hit as cheap as a comparison or a map lookup.
// The zero Cache is ready.
type Cache[K comparable, V any] struct {
	// Limit is the most entries kept; 0 means 256.
	Limit int

	entries   map[K]V
	lastKey   K
	lastValue V
}

// Get returns the value for key, calling build if it has none. An error is not remembered.
func (c *Cache[K, V]) Get(key K, build func(K) (V, error)) (V, error) {
	if len(c.entries) > 0 && key == c.lastKey {
		return c.lastValue, nil
	}
	value, ok := c.entries[key]
	if !ok {
		var err error
		if value, err = build(key); err != nil {
			return value, err
		}
		c.put(key, value)
	}
	c.lastKey, c.lastValue = key, value
	return value, nil
}

// Clear forgets every result.
func (c *Cache[K, V]) Clear() { clear(c.entries) }

func (c *Cache[K, V]) put(key K, value V) {
	if c.Limit == 0 {
		c.Limit = defaultCacheLimit
	}
	if c.entries == nil {
		c.entries = map[K]V{}
	}
	if len(c.entries) >= c.Limit {
		c.Clear()
	}
	c.entries[key] = value
}
