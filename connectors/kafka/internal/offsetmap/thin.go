package offsetmap

// leastChainBytes holds any one span, and so is the least that thin can promise.
const leastChainBytes = 32

// thin brings the encoded spans down to limit bytes. The newest, which take half
// of that, stay as they are. Older ones merge into holes of about equal width, so
// a group that lags that far re-reads one hole at most.
func (c *Chain) thin(limit int) {
	old := *c
	keepFrom := old.startOfNewest(limit / 2)
	const bytesPerHole = 6
	width := (keepFrom-old.start)/int64(limit/2/bytesPerHole) + 1
	for c.merge(&old, keepFrom, width); len(c.encoded) > limit; c.merge(&old, keepFrom, width) {
		if all := keepFrom - old.start; width < all {
			width += min(width/2+1, all-width)
		} else {
			keepFrom, width = old.encodedEnd.source, old.encodedEnd.source-old.start
		}
	}
}

// startOfNewest returns the source offset after which the encoded spans take size bytes at most.
func (c *Chain) startOfNewest(size int) int64 {
	d, after := decoder{rest: c.encoded}, point{source: c.start}
	for len(d.rest) > size {
		after = d.span(after).end()
	}
	return after.source
}

// merge gives c the spans of old, with those below keepFrom merged up to width.
func (c *Chain) merge(old *Chain, keepFrom, width int64) {
	c.clearSpans(old.start)
	for s := range old.Spans() {
		if c.hasSpans() && s.To <= keepFrom && s.To-c.last.From <= width {
			c.last.To, c.last.Kind = s.To, Thinned
		} else {
			c.push(s)
		}
	}
}
