package microbatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// deletedAfter is how long a partition must be missing to count as deleted,
// since metadata takes a moment to reach the brokers.
const deletedAfter = 2 * time.Second

// absence says since when, and in how many refreshes, a partition was missing.
type absence struct {
	since time.Time
	times int
}

// reportLoss returns an error, or under SkipLostData, logs it.
func (m *metadataRefresher) reportLoss(p *partition, what string) error {
	err := fmt.Errorf("%w in %v: %s", ErrDataLoss, p.name, what)
	if !m.settings.skipLostData {
		return err
	}
	m.settings.log.Warn("Going on after data loss", "cause", err)
	return nil
}

// dropDeleted deals with partitions that the confirmed metadata lacks. The
// caller holds the lock.
func (m *metadataRefresher) dropDeleted() (undecided error) {
	for _, p := range slices.Clone(m.state.partitions) {
		if m.exists(p.name) {
			delete(m.missing, p.name)
			continue
		}
		seen := m.missing[p.name]
		seen = absence{cmp.Or(seen.since, time.Now()), seen.times + 1}
		if m.missing[p.name] = seen; seen.times <= m.settings.retries || time.Since(seen.since) < deletedAfter {
			undecided = connect.Retriable(fmt.Errorf("%v: %w", p.name, kafka.ErrUnknownTopic))
			continue
		}
		if err := m.reportLoss(p, fmt.Sprintf("the partition was deleted, with any records from offset %d on", p.position)); err != nil {
			return err
		}
		m.state.remove(p)
		m.commits.forget(p.commits)
		delete(m.known, p.name)
		delete(m.missing, p.name)
		delete(m.starts, TopicPartition(p.name)) // it does not apply to a new partition of the same name
		if m.settings.subscription.match == nil {
			m.absent[p.name] = true
		}
	}
	return undecided
}

// checkSuspects clears or repairs each partition that is suspect.
func (m *metadataRefresher) checkSuspects(ctx context.Context) error {
	checks, failure := m.prepareChecks(ctx)
	type finding struct {
		check   *truncationCheck
		verdict verdict
	}
	var findings []finding
	var lossy []string
	for _, check := range checks {
		found, err := check.run(ctx, m.probes)
		if err != nil && !connect.IsRetriable(err) {
			return err
		} else if err != nil {
			failure = err
			continue
		}
		if findings = append(findings, finding{check, found}); found.loss != "" {
			lossy = append(lossy, check.name.Topic)
		}
	}
	// The log that was checked may be a stale leader's, or that of a topic made since.
	unconfirmed := m.confirmTopics(ctx, slices.Compact(slices.Sorted(slices.Values(lossy))))

	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	for _, f := range findings {
		p := f.check.partition
		switch {
		case f.verdict.loss != "" && unconfirmed != nil:
			failure = unconfirmed
		case m.leadershipOf(p.name) != f.check.leadership:
			m.followLeader(p, true)
			failure = connect.Retriable(fmt.Errorf("the topic or leader of %v changed while its log was checked", p.name))
		case p.position != f.check.position:
			failure = connect.Retriable(fmt.Errorf("%v moved while its log was checked", p.name))
		default:
			if err := m.applyVerdict(f.check, f.verdict); err != nil {
				return err
			}
		}
	}
	return failure
}

// prepareChecks returns a check for each suspect whose leader says where its
// log starts and ends, and an error if some leader does not.
func (m *metadataRefresher) prepareChecks(ctx context.Context) ([]*truncationCheck, error) {
	var checks []*truncationCheck
	var names []kafka.TopicPartition
	m.state.mu.Lock()
	for _, p := range m.state.partitions {
		if p.suspect && p.leader != noBroker {
			checks, names = append(checks, newTruncationCheck(p, m.leadershipOf(p.name))), append(names, p.name)
		}
	}
	m.state.mu.Unlock()
	lasts, failure := m.client.EndOffsets(ctx, m.topics, names, false)
	earliest := map[kafka.TopicPartition]int64{}
	for name := range lasts {
		earliest[name] = cluster.Earliest
	}
	firsts, err := m.client.ListOffsets(ctx, earliest, false)
	if err != nil {
		return nil, err
	}
	checks = slices.DeleteFunc(checks, func(c *truncationCheck) bool { _, listed := lasts[c.name]; return !listed })
	for _, c := range checks {
		c.first, c.last = firsts[c.name], lasts[c.name]
	}
	return checks, failure
}

// applyVerdict lets a suspect be read again, from where that is safe.
func (m *metadataRefresher) applyVerdict(check *truncationCheck, v verdict) error {
	p := check.partition
	if v.loss != "" {
		if err := m.reportLoss(p, v.loss); err != nil {
			return err
		}
		if v.recreated {
			p.topicID, p.epochs = check.leadership.topicID, nil
		} else {
			p.skipped += max(v.resume-p.position, 0)
		}
		m.state.seek(p, v.resume)
		p.failures, p.retryAt = 0, time.Time{}
	}
	if v.recreated || v.resume < check.position || p.topicID != "" {
		p.fingerprints = fingerprints{}
	}
	p.shorten(check.last)
	p.suspect, p.epochWentBack = false, false
	if p.position <= check.last {
		p.start = startWithinLog
	}
	if v.loss != "" || p.position >= p.end {
		m.state.faults.Set(faultSource{partition: p}, nil)
	}
	m.state.partitionChanged(p)
	return nil
}
