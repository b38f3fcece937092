package copier

// maxDueSyncs bounds a partition's syncs that wait to be written. Beyond it, a
// newer one replaces the last.
const maxDueSyncs = 10

// offsetPair is the source and the target offset of one written record.
type offsetPair struct{ upstream, downstream int64 }

// syncRule picks the records of one partition that get an offset sync, as
// MirrorMaker does: the first, one after a gap in the source, one whose target
// offset went back, and one that is more than offset.lag.max past the last sync.
// Only real records' pairs are safe, since Java adds 1 when it translates.
type syncRule struct {
	started bool
	latest  offsetPair
	synced  offsetPair // the last that became due
	due     []offsetPair
}

// written takes n consecutive records, of which first is the first.
func (r *syncRule) written(first offsetPair, n, maxLag int64) {
	if !r.started || first.upstream != r.latest.upstream+1 || first.downstream < r.latest.downstream ||
		first.downstream-r.synced.downstream > maxLag {
		r.sync(first)
	}
	r.started, r.latest = true, offsetPair{first.upstream + n - 1, first.downstream + n - 1}
	for r.latest.downstream-r.synced.downstream > maxLag {
		ahead, step := r.latest.downstream-r.synced.downstream, maxLag+1
		back := ahead - step
		if len(r.due) >= maxDueSyncs-1 {
			back = ahead % step // those in between would only be replaced
		}
		r.sync(offsetPair{r.latest.upstream - back, r.latest.downstream - back})
	}
}

// syncLatest makes the latest record due, unless it has been.
func (r *syncRule) syncLatest() {
	if r.started && r.latest != r.synced {
		r.sync(r.latest)
	}
}

func (r *syncRule) sync(pair offsetPair) {
	r.due, r.synced = append(r.due[:min(len(r.due), maxDueSyncs-1)], pair), pair
}
