package dedup

import (
	"errors"
	"fmt"
	"slices"
)

// ledgerVersion changes only when an earlier worker would misread an entry. A
// field that it can ignore needs none, so a task can move back to such a worker.
const ledgerVersion = 1

// ledgerKey and ledgerEntry are the ledger topic's format, as JSON. There is
// one entry for each transaction, and a tombstone once it is forgotten.
type ledgerKey struct {
	Connector    string `json:"connector"`
	Subscription string `json:"subscription"`
	Batch        int64  `json:"batch"`
}

type ledgerEntry struct {
	Version int `json:"version"`
	// First is the lowest batch that counts. Those below are from before an offset reset.
	First int64 `json:"first"`
	// Clock is the ledger's time in milliseconds.
	Clock int64    `json:"clock"`
	IDs   []string `json:"ids"`
	// Published has each message's publish time, or byAttribute.
	Published []int64 `json:"published"`
	// Checksums may be missing. A message is then known by its ID and publish time.
	Checksums []int64 `json:"checksums,omitempty"`
	// Order has each message's key hash, publish time and ID, if any of them is ordered.
	Order [][3]int64 `json:"order,omitempty"`
	// Acked lists the earlier batches that Pub/Sub has taken all acks of since the last entry.
	Acked []int64 `json:"acked,omitempty"`
}

func (e *ledgerEntry) setRefs(refs []ref) {
	n := len(refs)
	numbers := make([]int64, 2*n)
	e.IDs, e.Published, e.Checksums = make([]string, n), numbers[:n], numbers[n:]
	if slices.ContainsFunc(refs, func(r ref) bool { return r.key != 0 }) {
		e.Order = make([][3]int64, n)
	}
	for i, r := range refs {
		e.IDs[i], e.Published[i], e.Checksums[i] = r.identity.id, r.position.published, r.identity.checksum
		if r.identity.checksum == byAttribute {
			e.Published[i] = byAttribute
		}
		if r.key != 0 {
			e.Order[i] = [3]int64{int64(r.key), r.position.published, r.position.number}
		}
	}
}

func (e *ledgerEntry) refs() ([]ref, error) {
	n := len(e.IDs)
	switch {
	case e.Version != ledgerVersion:
		return nil, fmt.Errorf("it has format version %d, and this worker reads version %d", e.Version, ledgerVersion)
	case len(e.Published) != n, e.Checksums != nil && len(e.Checksums) != n, e.Order != nil && len(e.Order) != n:
		return nil, errors.New("its lists differ in length")
	}
	refs := make([]ref, n)
	for i, id := range e.IDs {
		r := &refs[i]
		r.identity, r.position = identity{id, e.Published[i]}, position{e.Published[i], idNumber(id)}
		if e.Checksums != nil {
			r.identity.checksum = e.Checksums[i]
		}
		if e.Order != nil && e.Order[i][0] != 0 {
			r.key, r.position = uint64(e.Order[i][0]), position{e.Order[i][1], e.Order[i][2]}
		}
	}
	return refs, nil
}
