package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Doctor is [Worker.Doctor] for each flow, whose name starts each subject. It also
// checks that an enabled flow can reach its source, and what its patterns match there.
func (n *Node) Doctor(ctx context.Context, timeout time.Duration, report func(Finding)) {
	for flow, w := range n.Flows() {
		ofFlow := func(f Finding) { report(Finding{f.Verdict, flow.Name() + " " + f.Subject, f.Detail}) }
		if flow.Enabled {
			d := &doctor{worker: w, timeout: timeout, report: ofFlow, log: slog.New(slog.DiscardHandler), reached: map[*cluster.Client]error{}}
			d.checkSource(ctx)
			for _, release := range d.releases {
				release()
			}
		}
		w.Doctor(ctx, timeout, ofFlow)
	}
}

func (d *doctor) checkSource(ctx context.Context) {
	flow := d.worker.flow
	if d.check(ctx, "source", d.source) == VerdictFail {
		return
	}
	d.check(ctx, "topics", func(ctx context.Context) (string, error) {
		topics, err := d.client.Topics(ctx)
		if err != nil {
			return "", err
		}
		var names []string
		for _, topic := range topics {
			names = append(names, topic.Name)
		}
		return d.tryPatterns("topics", flow.Topics, names)
	})
	d.check(ctx, "groups", func(ctx context.Context) (string, error) {
		names, err := admin.ConsumerGroups(ctx, d.client)
		if err != nil {
			return "", warning{err} // the copy does not depend on it
		}
		return d.tryPatterns("groups", flow.Groups, names)
	})
}

// source makes the doctor's client one of the flow's source.
func (d *doctor) source(ctx context.Context) (string, error) {
	flow := d.worker.flow
	resolved, err := d.worker.settings.providers.Resolve(flow.SourceClient)
	if err != nil {
		return "", err
	}
	settings, err := kafka.ParseSettings(resolved.Values)
	if err == nil {
		d.client, err = d.reach(ctx, settings)
	}
	if err == nil {
		d.cluster, err = d.client.Cluster(ctx)
	}
	if err != nil {
		return "", errors.New(resolved.Redact(fmt.Sprintf("check %s.bootstrap.servers=%s and its security settings: %v",
			flow.Source, flow.SourceClient["bootstrap.servers"], err)))
	}
	return fmt.Sprintf("cluster %s has %s", d.cluster.ID, counted(d.cluster.Brokers, "broker")), nil
}

// tryPatterns counts the names that a key's patterns match, and warns of none.
func (d *doctor) tryPatterns(key, list string, names []string) (string, error) {
	if list == "" {
		return fmt.Sprintf("%s is not set, so all %d are chosen, less those excluded", key, len(names)), nil
	}
	resolved, _ := d.worker.settings.providers.Resolve(map[string]string{key: list}) // the flow's configs are valid
	patterns, err := java.CompilePatterns(connect.SplitList(resolved.Values[key]))
	if err != nil {
		return "", errors.New(resolved.Redact(err.Error()))
	}
	matched := 0
	for _, name := range names {
		if matches, _ := patterns.Matches(name); matches { // the connector reports a match that takes too long
			matched++
		}
	}
	if matched == 0 && len(names) > 0 {
		return "", warnf("%s=%.200s matches none of the source's %d: each is a regular expression for a whole name, such as orders-.*", key, list, len(names))
	}
	return fmt.Sprintf("%s=%.200s matches %d of the source's %d, before exclusions", key, list, matched, len(names)), nil
}
