package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Verdict says how a check ended.
type Verdict string

// A worker runs despite a warning; a failure stops it, or a connector.
const (
	VerdictOK   Verdict = "ok"
	VerdictWarn Verdict = "warn"
	VerdictFail Verdict = "FAIL"
)

// Finding is the result of one of [Worker.Doctor]'s checks.
type Finding struct {
	Verdict Verdict
	// Subject is what was checked, such as "brokers" or "connector orders".
	Subject string
	// Detail says what was found and, unless all is well, what to do.
	Detail string
}

// Doctor checks whether the worker could run: the brokers, the internal topics,
// the group, each stored connector and its tasks, and the rights to the topics
// that they write to. It needs no Run, changes nothing in Kafka and contacts a
// connector's source only through [connect.Config.Verify]. timeout bounds each check.
func (w *Worker) Doctor(ctx context.Context, timeout time.Duration, report func(Finding)) {
	d := &doctor{worker: w, timeout: timeout, report: report, log: slog.New(slog.DiscardHandler), reached: map[*cluster.Client]error{}}
	defer func() {
		for _, release := range d.releases {
			release()
		}
	}()
	if d.check(ctx, "brokers", d.brokers) == VerdictFail {
		return
	}
	if w.flow != nil && w.flow.Enabled && w.flow.Replicas > d.cluster.Brokers {
		report(Finding{VerdictFail, "copies", fmt.Sprintf("a new topic needs %s, and the target has %s: lower replication.factor, which is 2 unless set",
			counted(w.flow.Replicas, "replica"), counted(d.cluster.Brokers, "broker"))})
	}
	s, on := w.settings, store.Cluster{Client: d.client, Log: d.log}
	configs, offsets := store.NewConfigs(on, s.configTopic.Spec.Name), store.NewOffsets(on, s.offsetTopic.Spec.Name)
	hasConfigs := d.checkTopic(ctx, s.configTopic, configs)
	if !d.checkTopic(ctx, s.offsetTopic, offsets) {
		offsets = nil
	}
	statuses := store.NewStatuses(on, s.statusTopic.Spec.Name, w.id)
	d.checkTopic(ctx, s.statusTopic, statuses)
	d.check(ctx, "group "+s.group.GroupID, d.group)
	if !hasConfigs {
		return
	}
	snapshot := configs.Snapshot()
	for _, name := range snapshot.Names() {
		stored, _ := snapshot.Connector(name)
		d.checkConnector(ctx, name, stored, offsets, statuses)
	}
}

// doctor carries one call of Doctor.
type doctor struct {
	worker  *Worker
	timeout time.Duration
	report  func(Finding)
	log     *slog.Logger

	clients  cluster.Pool
	releases []func()
	reached  map[*cluster.Client]error
	client   *cluster.Client // the worker's own
	cluster  cluster.Info
	hasState bool // an internal topic exists
}

// warning is a finding that stops nothing.
type warning struct{ error }

func warnf(format string, args ...any) error { return warning{fmt.Errorf(format, args...)} }

// check reports what run found: its text, or else its error.
func (d *doctor) check(ctx context.Context, subject string, run func(context.Context) (string, error)) Verdict {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	verdict := VerdictOK
	detail, err := run(ctx)
	if err != nil {
		verdict, detail = VerdictFail, strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	if errors.As(err, new(warning)) {
		verdict = VerdictWarn
	}
	redact := d.worker.settings.secrets.Redact
	d.report(Finding{verdict, redact(subject), redact(detail)})
	return verdict
}

// reach returns a client that every broker has answered. Each distinct set of
// connection settings is tried once.
func (d *doctor) reach(ctx context.Context, settings *kafka.Settings) (*cluster.Client, error) {
	client, release, err := d.clients.Get(settings, d.log)
	if err != nil {
		return nil, err
	}
	d.releases = append(d.releases, release)
	if _, tried := d.reached[client]; !tried {
		_, d.reached[client] = client.Reach(ctx)
	}
	return client, d.reached[client]
}

func (d *doctor) brokers(ctx context.Context) (detail string, err error) {
	s := d.worker.settings
	if d.client, err = d.reach(ctx, &s.kafka); err == nil {
		d.cluster, err = d.client.Cluster(ctx)
	}
	if err != nil {
		key := "bootstrap.servers"
		if flow := d.worker.flow; flow != nil {
			key = flow.Target + "." + key
		}
		return "", fmt.Errorf("check %s=%s and its security settings: %w", key, s.values["bootstrap.servers"], err)
	}
	protocol := strings.ToUpper(strings.TrimSpace(s.values["security.protocol"]))
	if protocol == "" {
		protocol = "PLAINTEXT"
	}
	return fmt.Sprintf("cluster %s has %s, reached by %s", d.cluster.ID, counted(d.cluster.Brokers, "broker"), protocol), nil
}

func (d *doctor) group(ctx context.Context) (string, error) {
	// Asking about a group would make a new cluster create this topic.
	if _, err := d.client.Topic(ctx, "__consumer_offsets"); errors.Is(err, kafka.ErrUnknownTopic) && !d.hasState {
		return "the cluster has no groups yet", nil
	}
	id := d.worker.settings.group.GroupID
	java, err := member.JavaWorkers(ctx, d.client, id)
	if err != nil {
		return "", withGrant(err, "Read on the group")
	}
	group, err := group.Named(d.client, id).Describe(ctx)
	if err != nil {
		return "", err
	}
	for _, other := range group.Members {
		peer, err := wire.DecodeMetadata(other.Metadata)
		if own := d.worker.opts.AdvertisedURL; err == nil && d.worker.flow == nil && onLoopback(own) && !onLoopback(peer.URL) {
			return "", fmt.Errorf("its worker at %s could not reach one that advertises %s: set listeners and rest.advertised.host.name", peer.URL, own)
		}
	}
	if len(java) > 0 {
		return "", warnf("Java workers are live (%s): stop them all before starting Penstock", strings.Join(java, ", "))
	}
	return "it has " + counted(len(group.Members), "live worker"), nil
}

// withGrant adds all the rights that are needed to an error that names one.
func withGrant(err error, rights string) error {
	if errors.Is(err, kafka.ErrDenied) {
		return fmt.Errorf("%w; in all, grant %s", err, rights)
	}
	return err
}

func onLoopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback())
}

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
