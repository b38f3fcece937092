// Package runtime is the Penstock worker as a library. A [Worker] joins a group
// of workers, keeps its state in Kafka's internal topics, runs its share of the
// connectors, and has one method for each operation of Connect's REST API.
//
// A method's error is an [*Error], or an [*ElsewhereError] when another worker
// must carry the operation out. Package rest serves a Worker over HTTP.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/logging"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/metrics"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// apiVersion is the Kafka Connect release whose REST API is served. Clients
// read its first two numbers to learn which routes exist.
const apiVersion = "3.9.0-penstock"

// replayTimeout bounds one attempt to read the internal topics at start, so
// that what holds it up gets logged. The reading itself goes on.
const replayTimeout = 15 * time.Second

// Options are what a worker needs beside its [Settings].
type Options struct {
	// Plugins are the connectors that the worker can host.
	Plugins []connect.Plugin
	// Converters, Transforms and Predicates are added to the built-in ones, which
	// every worker has.
	Converters []connect.ConverterPlugin
	Transforms []connect.TransformPlugin
	Predicates []connect.PredicatePlugin
	// Log defaults to slog's. Its handler should accept every level: the
	// worker filters, starting from Level, as /admin/loggers tells it to.
	Log   *slog.Logger
	Level slog.Level
	// AdvertisedURL is where other workers reach this one's REST API. It
	// defaults to http://127.0.0.1:8083.
	AdvertisedURL string
	// PeerClient makes the worker's own calls to the leader.
	PeerClient *http.Client
	// Version and Commit describe the build.
	Version, Commit string
}

// Worker is one member of a Connect cluster.
type Worker struct {
	settings *Settings
	opts     Options
	id       string // host:port, as statuses name it
	loggers  *logging.Registry
	log      *slog.Logger
	loader   *spec.Loader
	// warnings are those of the settings, given the worker's plugins.
	warnings []connect.Warning
	metrics  *metrics.Set
	scrapes  http.Handler
	// node and flow are nil unless the worker runs one of a [Node]'s flows.
	node *Node
	flow *Flow

	// Run sets cluster and then closes loaded; it closes ready once in the group.
	cluster       *services
	loaded, ready chan struct{}

	operations atomic.Int32 // those that run now
	listings   atomic.Int32 // of dead letters, likewise
	replaying  sync.Map     // has the connectors whose dead letters are being replayed

	mu       sync.Mutex
	starting error // what holds the start up
}

// services is the part of a worker that needs Kafka.
type services struct {
	id       string
	configs  *store.Configs
	offsets  *store.Offsets
	statuses *store.Statuses
	herder   *herder.Herder
}

// New makes a worker, with no I/O but its [connect.Provider]'s. Validate, Plugins and
// PluginConfig work at once; the other operations need Run.
func New(settings *Settings, opts Options) (*Worker, error) {
	opts.AdvertisedURL = cmp.Or(opts.AdvertisedURL, "http://127.0.0.1:8083")
	opts.PeerClient = cmp.Or(opts.PeerClient, http.DefaultClient)
	opts.Version = cmp.Or(opts.Version, "dev")
	advertised, err := url.Parse(opts.AdvertisedURL)
	if err != nil || advertised.Host == "" {
		return nil, fmt.Errorf("the advertised URL %q is not of the form http://host:port", opts.AdvertisedURL)
	}
	plugins, err := catalog.New(catalog.Plugins{
		Connectors: opts.Plugins, Converters: opts.Converters, Transforms: opts.Transforms, Predicates: opts.Predicates,
	})
	if err != nil {
		return nil, err
	}
	loader := spec.NewLoader(plugins, &settings.connectors, settings.values, settings.providers, settings.internalTopics())
	loggers := logging.NewRegistry(cmp.Or(opts.Log, slog.Default()).Handler(), opts.Level)
	w := &Worker{
		settings: settings, opts: opts, id: advertised.Host, loader: loader,
		loggers: loggers, log: loggers.Logger("penstock.worker"),
		loaded: make(chan struct{}), ready: make(chan struct{}),
	}
	ofProvider, err := w.addProvided()
	if err != nil {
		return nil, err
	}
	if w.warnings, err = settings.checkWith(loader); err != nil {
		return nil, err
	}
	w.warnings = append(w.warnings, ofProvider...)
	if err := w.prepareMetrics(); err != nil {
		return nil, err
	}
	return w, nil
}

// Warnings are [Settings.Warnings], corrected for the converters in [Options].
func (w *Worker) Warnings() []string { return messagesOf(w.warnings) }

// KeyedWarnings are the same warnings, each with its key.
func (w *Worker) KeyedWarnings() []connect.Warning { return slices.Clone(w.warnings) }

// Ready is closed once the worker has read its topics and joined its group.
func (w *Worker) Ready() <-chan struct{} { return w.ready }

// Run runs the worker, once. It waits for Kafka for as long as it takes. When
// ctx ends it drains its tasks, stores their offsets, leaves the group and
// returns nil. An error is a fault that needs a person.
func (w *Worker) Run(ctx context.Context) error {
	defer w.settings.Close()
	err := w.run(ctx)
	if err == nil || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return redacted{err, w.settings.secrets.Redact(err.Error())}
}

type redacted struct {
	cause   error
	message string
}

func (e redacted) Error() string { return e.message }
func (e redacted) Unwrap() error { return e.cause }

func (w *Worker) run(ctx context.Context) error {
	var clients cluster.Pool
	client, release, err := clients.Get(&w.settings.kafka, w.Logger("penstock.kafka"))
	if err != nil {
		return err
	}
	defer release()
	c, err := w.newServices(client, &clients)
	if err != nil {
		return err
	}
	if err := w.persist(ctx, func() error { return w.prepareKafka(ctx, client, c) }); err != nil {
		return err
	}

	// The stores outlive ctx, for the offsets and statuses of the tasks that it stops.
	storing, stopStores := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer stopStores()
	for _, run := range []func(context.Context){c.configs.Run, c.offsets.Run, c.statuses.Run} {
		background.Go(func() { run(storing) })
	}
	if err := w.persist(ctx, func() error { return c.replay(ctx) }); err != nil {
		return err
	}
	c.configs.OnLogger(func(logger, level string) { _, _ = w.SetLevel(logger, level) }) // a level we lack changes nothing
	w.cluster = c
	close(w.loaded)

	background.Go(func() {
		if c.herder.Member.Changed.Await(storing, func() bool { return c.herder.Member.View().Rounds > 0 }) == nil {
			w.log.Info("Worker is ready", "group", w.settings.group.GroupID, "worker", w.id, "connectors", len(c.configs.Snapshot().Names()))
			close(w.ready)
		}
	})
	if w.flow != nil {
		leading, stop := context.WithCancel(ctx)
		defer stop()
		background.Go(func() { w.keepConnectors(leading, c) })
	}
	return c.herder.Run(ctx)
}

func (w *Worker) newServices(client *cluster.Client, clients *cluster.Pool) (*services, error) {
	s := w.settings
	producer, err := s.stateProducer()
	if err != nil {
		return nil, err
	}
	on := store.Cluster{Client: client, Producer: producer, Log: w.Logger("penstock.store")}
	c := &services{
		configs:  store.NewConfigs(on, s.configTopic.Spec.Name),
		offsets:  store.NewOffsets(on, s.offsetTopic.Spec.Name),
		statuses: store.NewStatuses(on, s.statusTopic.Spec.Name, w.id),
	}
	opts := herder.Options{
		Group: s.group, Signing: s.signing, URL: w.opts.AdvertisedURL, Version: w.opts.Version, TrackTopics: s.trackTopics,
		ExactlyOnce: s.connectors.ExactlyOnce == "enabled", FencedLeader: s.connectors.ExactlyOnce != "disabled",
		Loader: w.loader, Client: client, Clients: clients, Servers: s.kafka.Servers,
		Coordinator: member.OnKafka(client, s.group.GroupID),
		Configs:     c.configs, ConfigChanged: &c.configs.Changed, Offsets: c.offsets, Statuses: c.statuses,
		NewLeaderWriter: func(ctx context.Context) (herder.LeaderWriter, error) {
			return c.configs.NewLeaderWriter(ctx, s.group.GroupID)
		},
		OffsetsTopic: s.offsetTopic, InternalTopics: s.internalTopics(),
		Memory: newMemoryBudget(),
		Peers:  w.opts.PeerClient, Logger: w.Logger,
	}
	if w.node != nil {
		opts.Memory, opts.Dedicated, opts.OnJoinFault = w.node.memory, true, w.outwaitFault
	}
	c.herder = herder.New(opts)
	return c, nil
}

func newMemoryBudget() *task.MemoryBudget {
	return task.NewMemoryBudget(debug.SetMemoryLimit(-1)) // a negative limit only reads it
}

// prepareKafka checks that the group is ours to join, and readies the topics.
func (w *Worker) prepareKafka(ctx context.Context, client *cluster.Client, c *services) error {
	about, err := client.Cluster(ctx)
	if err != nil {
		return fmt.Errorf("cannot use Kafka at bootstrap.servers=%s: %w", w.settings.values["bootstrap.servers"], err)
	}
	c.id = about.ID
	var steps errgroup.Group
	steps.Go(func() error { return c.herder.Member.RefuseStrangers(ctx) })
	for _, topic := range []store.Topic{w.settings.configTopic, w.settings.offsetTopic, w.settings.statusTopic} {
		steps.Go(func() error { return w.prepareTopic(ctx, client, topic, about.Brokers) })
	}
	return steps.Wait()
}

// replay reads what the REST API answers from. The offset topic is left to each
// task: a dead task's open transaction can hold it up until its successor starts.
func (c *services) replay(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	reads, untilFault := errgroup.WithContext(ctx)
	reads.Go(func() error { return c.configs.CatchUp(untilFault) })
	reads.Go(func() error { return c.statuses.CatchUp(untilFault) })
	err := reads.Wait()
	if ctx.Err() != nil {
		return connect.Retriable(err)
	}
	return err
}

// persist repeats a step of the start for as long as its fault is retriable, or
// for a flow, until it succeeds.
func (w *Worker) persist(ctx context.Context, step func() error) error {
	var backoff signal.Backoff
	var logged time.Time
	for {
		err := step()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !connect.IsRetriable(err) {
			if err == nil || w.node == nil {
				w.setStarting(nil)
				return err
			}
			w.outwaitFault(ctx, err)
			continue
		}
		cause := errors.New(w.settings.secrets.Redact(err.Error()))
		if time.Since(logged) > replayTimeout {
			w.log.Warn("Waiting for Kafka", "cause", cause)
			logged = time.Now()
		}
		w.setStarting(cause)
		backoff.Wait(ctx)
	}
}

func (w *Worker) setStarting(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.starting = cause
}
