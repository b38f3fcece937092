package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Doctor is [Worker.Doctor] for each flow, whose name starts each subject. It also
// checks that an enabled flow can reach its source.
func (n *Node) Doctor(ctx context.Context, timeout time.Duration, report func(Finding)) {
	for flow, w := range n.Flows() {
		ofFlow := func(f Finding) { report(Finding{f.Verdict, flow.Name() + " " + f.Subject, f.Detail}) }
		if flow.Enabled {
			d := &doctor{worker: w, timeout: timeout, report: ofFlow, log: slog.New(slog.DiscardHandler), reached: map[*cluster.Client]error{}}
			d.check(ctx, "source", d.source)
			for _, release := range d.releases {
				release()
			}
		}
		w.Doctor(ctx, timeout, ofFlow)
	}
}

func (d *doctor) source(ctx context.Context) (string, error) {
	flow := d.worker.flow
	resolved, err := d.worker.settings.providers.Resolve(flow.SourceClient)
	if err != nil {
		return "", err
	}
	about, err := d.describeCluster(ctx, resolved.Values)
	if err != nil {
		return "", errors.New(resolved.Redact(fmt.Sprintf("check %s.bootstrap.servers=%s and its security settings: %v",
			flow.Source, flow.SourceClient["bootstrap.servers"], err)))
	}
	return fmt.Sprintf("cluster %s has %s", about.ID, counted(about.Brokers, "broker")), nil
}

func (d *doctor) describeCluster(ctx context.Context, values map[string]string) (cluster.Info, error) {
	settings, err := kafka.ParseSettings(values)
	if err != nil {
		return cluster.Info{}, err
	}
	client, err := d.reach(ctx, settings)
	if err != nil {
		return cluster.Info{}, err
	}
	return client.Cluster(ctx)
}
