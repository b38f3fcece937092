package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/logging"
	"github.com/penstock-connect/penstock/runtime/internal/metrics"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const (
	// faultPause is long, since the fault may be a refused login.
	faultPause = 15 * time.Second
	// UnreachableScheme starts the advertised URL of a [Node] that does not listen.
	UnreachableScheme = "none://"
)

// Node is one process of a dedicated MirrorMaker: a worker for each flow, with
// one budget of memory. A flow's workers on several nodes share its tasks through
// Kafka alone, and need not reach each other.
type Node struct {
	workers []*Worker
	loggers *logging.Registry
	scrapes http.Handler

	// Run sets these before it starts the workers.
	memory *task.MemoryBudget
	abort  context.CancelCauseFunc

	mu     sync.Mutex
	faults map[*Worker]error // the latest that needs a person
}

// NewNode makes a node, with no I/O. An empty AdvertisedURL means that it does
// not listen.
func NewNode(flows []Flow, opts Options) (*Node, error) {
	if len(flows) == 0 {
		return nil, errors.New("a node needs at least one flow")
	}
	log := cmp.Or(opts.Log, slog.Default())
	n := &Node{loggers: logging.NewRegistry(log.Handler(), opts.Level), faults: map[*Worker]error{}}
	id, base := identify(opts.AdvertisedURL)
	readers := map[string]func() metrics.Reading{}
	for _, flow := range flows {
		opts.Log, opts.AdvertisedURL = log.With("flow", flow.Name()), base+flow.Path()
		w, err := New(flow.Settings, opts)
		if err != nil {
			return nil, fmt.Errorf("flow %s: %w", flow.Name(), err)
		}
		w.id, w.node, w.flow = id, n, &flow
		w.scrapes = w.metrics.FlowsHandler(map[string]func() metrics.Reading{flow.Name(): w.measure}, w.Logger("penstock.metrics"))
		n.workers, readers[flow.Name()] = append(n.workers, w), w.measure
	}
	n.scrapes = n.workers[0].metrics.FlowsHandler(readers, n.Logger("penstock.metrics"))
	return n, nil
}

// identify returns the name that statuses give a node, which no other node may
// have, and the URL that it advertises.
func identify(advertised string) (id, base string) {
	host, err := os.Hostname()
	if _, bad := url.Parse(UnreachableScheme + host); err != nil || bad != nil || host == "" {
		host = "localhost"
	}
	u, err := url.Parse(advertised)
	switch {
	case advertised == "" || err != nil:
		// The URL outlives the process, so that a restart finds its predecessor in the group.
		return fmt.Sprintf("%s:pid-%d", host, os.Getpid()), cmp.Or(advertised, UnreachableScheme+host)
	case onLoopback(advertised):
		return host + ":" + u.Port(), advertised
	}
	return u.Host, advertised
}

// Flows yields each flow with its worker, in the order given.
func (n *Node) Flows() iter.Seq2[Flow, *Worker] {
	return func(yield func(Flow, *Worker) bool) {
		for _, w := range n.workers {
			if !yield(*w.flow, w) {
				return
			}
		}
	}
}

// Logger returns a logger for what concerns no one flow.
func (n *Node) Logger(name string) *slog.Logger { return n.loggers.Logger(name) }

// Metrics serves the metrics of all flows, told apart by the label flow.
func (n *Node) Metrics() http.Handler { return n.scrapes }

// Run runs the workers, once, as [Worker.Run] does. A flow that cannot start keeps
// trying beside the others, whatever its fault. Run fails only when no enabled flow
// has started and each has a fault that needs a person.
func (n *Node) Run(ctx context.Context) error {
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	n.memory, n.abort = newMemoryBudget(), abort
	workers, stopping := errgroup.WithContext(running)
	for _, w := range n.workers {
		workers.Go(func() error {
			if err := w.Run(stopping); err != nil {
				return fmt.Errorf("flow %s: %w", w.flow.Name(), err)
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(running)
}

// outwaitFault reports a fault that would end a lone worker's start, and pauses.
func (w *Worker) outwaitFault(ctx context.Context, err error) {
	cause := errors.New(w.settings.secrets.Redact(err.Error()))
	w.setStarting(cause)
	w.log.Error("The flow cannot start", "cause", cause)
	w.node.recordFault(w, cause)
	signal.Sleep(ctx, faultPause)
}

func (n *Node) recordFault(of *Worker, cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults[of] = fmt.Errorf("flow %s: %w", of.flow.Name(), cause)
	var faults []error
	for _, w := range n.essential() {
		if n.faults[w] == nil || isClosed(w.ready) {
			return
		}
		faults = append(faults, n.faults[w])
	}
	n.abort(errors.Join(faults...))
}

// essential returns the workers of the enabled flows, or all if there are none.
func (n *Node) essential() (workers []*Worker) {
	for _, w := range n.workers {
		if w.flow.Enabled {
			workers = append(workers, w)
		}
	}
	if workers == nil {
		return n.workers
	}
	return workers
}
