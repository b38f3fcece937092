package microbatch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// verifyBudget is how long one refresh may spend on fingerprints. Partitions that
// it does not reach go first in the next.
const verifyBudget = 100 * time.Millisecond

// fingerprint identifies one record that was read. Where brokers have no topic
// ids, another record at its offset shows that the topic was made anew.
type fingerprint struct {
	offset int64
	text   string // "v1:<offset>:<hash>", as it is stored
}

func newFingerprint(offset int64, timestamp time.Time, key, value []byte) fingerprint {
	hash := sha256.New()
	hash.Write(fmt.Appendf(nil, "%d:%d:", timestamp.UnixMilli(), len(key)))
	hash.Write(key)
	hash.Write(value)
	return fingerprint{offset, fmt.Sprintf("v1:%d:%x", offset, hash.Sum(nil)[:8])}
}

// parseFingerprint returns none for text of an unknown version.
func parseFingerprint(text string) fingerprint {
	f := fingerprint{text: text}
	if _, err := fmt.Sscanf(text, "v1:%d:%16x", &f.offset, new(uint64)); err != nil || f.offset < 0 {
		return fingerprint{}
	}
	return f
}

func (f fingerprint) isSet() bool { return f.text != "" }

// comparison is what a log holds at a fingerprint's offset.
type comparison int

const (
	recordGone comparison = iota // as after retention or compaction, so it proves nothing
	recordSame
	recordDiffers
)

func (f fingerprint) compare(ctx context.Context, probes *prober, name kafka.TopicPartition, from leadership) (comparison, error) {
	fetched, err := probes.fetch(ctx, name, from, f.offset)
	if errors.Is(err, fetch.ErrOutOfRange) {
		return recordGone, nil
	}
	if err != nil || fetched.Records.Len() == 0 {
		return recordGone, err
	}
	switch record := fetched.Records.First(); {
	case record.Offset() != f.offset:
		return recordGone, nil
	case newFingerprint(f.offset, record.Time(), record.Key(), record.Value()) == f:
		return recordSame, nil
	}
	return recordDiffers, nil
}

// fingerprints are a partition's. A newer one replaces the verified one only once
// that has been found again, so a record of a new topic never passes for the old.
type fingerprints struct {
	verified, newer fingerprint
	verifiedEnd     int64 // the high watermark at the last verification
	verifiedAt      time.Time
}

// wantsRecord reports whether note has a use for a record.
func (f *fingerprints) wantsRecord() bool { return !f.verified.isSet() || !f.newer.isSet() }

// note is given a record that is being handed over.
func (f *fingerprints) note(record *Record) {
	switch {
	case !f.verified.isSet():
		f.verified = newFingerprint(record.Offset, record.Time, record.Key, record.Value)
	case !f.newer.isSet():
		f.newer = newFingerprint(record.Offset, record.Time, record.Key, record.Value)
	}
}

// verifyFingerprints makes a suspect of each partition whose log has changed and
// no longer holds the fingerprinted record.
func (m *metadataRefresher) verifyFingerprints(ctx context.Context) (failure error) {
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	var due []*partition
	for _, p := range m.state.partitions {
		if f := &p.fingerprints; f.verified.isSet() && f.verifiedEnd != p.watermark && !p.suspect && p.leader != noBroker {
			due, m.idle = append(due, p), false
		}
	}
	slices.SortFunc(due, func(a, b *partition) int { return a.fingerprints.verifiedAt.Compare(b.fingerprints.verifiedAt) })
	began := time.Now()
	for _, p := range due {
		before := p.fingerprints
		m.state.mu.Unlock()
		found, err := before.verified.compare(ctx, m.probes, p.name, m.leadershipOf(p.name))
		m.state.mu.Lock()
		switch f := &p.fingerprints; {
		case err != nil:
			// If the fault lasts, the fetches meet it too, and they know whether to retry.
			f.verifiedAt, failure = time.Now(), connect.Retriable(err)
		case found == recordDiffers:
			m.state.markSuspect(p)
		default:
			if f.verifiedAt, f.verifiedEnd = time.Now(), p.watermark; before.newer.isSet() {
				f.verified, f.newer = before.newer, fingerprint{}
			}
		}
		if time.Since(began) > verifyBudget {
			break
		}
	}
	return failure
}
