package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
	"github.com/penstock-connect/penstock/test/rig/proxy"
)

type mode string

const (
	atLeastOnce mode = "at-least-once"
	exactlyOnce mode = "exactly-once"
)

const (
	hastyWorker    = "./test/chaos/hasty"
	offByOneWorker = "./test/chaos/offbyone"
	workerCount    = 3
	// patience bounds a recovery. A task that needs longer counts as stuck.
	patience = 2 * time.Minute
	// slowRecovery is when the log says what a recovery waits for.
	slowRecovery = 20 * time.Second
)

// bedOptions describes a bed.
type bedOptions struct {
	mode mode
	// source is what the Kafka source reads, and kafka the workers' cluster.
	source, kafka *rig.Kafka
	worker        string // a main package, or "" for penstock
	properties    map[string]string
	lease         time.Duration // cuts Pub/Sub's leases short, unless 0
	rate          int
	groups        bool // the Kafka source keeps consumer groups in step
	sink          bool // a sink runs beside the two sources
}

// bed is a cluster of workers with connectors moving numbered records.
type bed struct {
	bedOptions
	pubsub      *pubsubfake.Server
	pubsubProxy *proxy.Proxy
	destination *destination // nil without a sink
	adminClient *kgo.Client
	workers     []*rig.Worker
	flows       []*flow
	victim      *rig.Worker // of the next worker fault
	cleanups    []func()
}

// withBed runs use on a bed whose records flow. After an error it keeps the logs.
func withBed(options bedOptions, use func(*bed) error) error {
	b := &bed{bedOptions: options}
	defer func() {
		for i := len(b.cleanups) - 1; i >= 0; i-- {
			b.cleanups[i]()
		}
	}()
	err := b.start()
	if err == nil {
		err = use(b)
	}
	if err != nil {
		b.keepLogs()
	}
	return err
}

func (b *bed) onStop(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

func (b *bed) start() (err error) {
	if b.pubsub, err = pubsubfake.Start(0); err != nil {
		return err
	}
	b.onStop(b.pubsub.Close)
	if b.pubsubProxy, err = proxy.Start(b.pubsub.Addr()); err != nil {
		return err
	}
	b.onStop(b.pubsubProxy.Stop)
	if b.adminClient, err = eagerClient(b.kafka); err != nil {
		return err
	}
	b.onStop(b.adminClient.Close)
	if err := b.startWorkers(); err != nil {
		return err
	}
	newFlows := []func(*bed) (*flow, error){newKafkaFlow, newPubSubFlow}
	if b.sink {
		newFlows = append(newFlows, newSinkFlow)
	}
	for _, newFlow := range newFlows {
		f, err := newFlow(b)
		if err != nil {
			return err
		}
		b.flows = append(b.flows, f)
		if err := f.start(b); err != nil {
			return err
		}
	}
	return b.awaitRecovery(patience)
}

func (b *bed) startWorkers() error {
	properties := map[string]string{}
	maps.Copy(properties, b.properties)
	if b.mode == exactlyOnce {
		properties["exactly.once.source.support"] = "enabled"
	}
	options := rig.WorkerOptions{
		Bootstrap: b.kafka.Bootstrap(), Group: rig.Name("chaos"), Main: b.worker, Properties: properties,
		Client: &http.Client{Timeout: 30 * time.Second}, NoWait: true,
	}
	for range workerCount {
		w, err := rig.StartPenstock(options)
		if err != nil {
			return err
		}
		b.workers = append(b.workers, w)
		b.onStop(w.Stop)
	}
	for _, w := range b.workers {
		if err := w.WaitHealthy(); err != nil {
			return err
		}
	}
	return nil
}

// call makes a REST call, again if the cluster asks for that.
func (b *bed) call(worker int, method, path string, body any) error {
	return rig.Wait(patience, func() error {
		reply, err := b.workers[worker%len(b.workers)].Do(method, path, body)
		if err == nil && reply.Code >= http.StatusMultipleChoices {
			return fmt.Errorf("%s %s: %v", method, path, reply)
		}
		return err
	})
}

// awaitRecovery waits, and only reads, until every stream has delivered a record
// that is yet to be fed, and every worker says that all is well.
func (b *bed) awaitRecovery(limit time.Duration) error {
	marks := make([]int64, len(b.flows))
	for i, f := range b.flows {
		marks[i] = f.fed.Load() + int64(f.streams)
	}
	recovered := func() error {
		for i, f := range b.flows {
			if err := f.checker.reached(marks[i]); err != nil {
				return fmt.Errorf("%s: %w", f.kind, err)
			}
		}
		return b.allWell()
	}
	err := rig.Wait(slowRecovery, recovered)
	if err == nil {
		return nil
	}
	log.Printf("waiting for recovery, %v", err)
	return rig.Wait(limit-slowRecovery, recovered)
}

func (b *bed) allWell() error {
	for _, w := range b.workers {
		if err := w.Healthy(); err != nil {
			return err
		}
		for _, f := range b.flows {
			if err := inState(w, f.name, "RUNNING", f.tasks); err != nil {
				return err
			}
		}
	}
	return nil
}

// rereadNotice is true for as long as a group has records ahead of it that a fault doubled.
const rereadNotice = "Notice: Group offsets that are not translated exactly"

// inState checks that a connector and its tasks are in a state, with no trace but rereadNotice.
func inState(w *rig.Worker, name, state string, tasks int) error {
	status, err := w.Status(name)
	if err != nil {
		return err
	}
	for _, job := range append(status.Tasks, status.Connector) {
		clean := job.Trace == "" || strings.HasPrefix(job.Trace, rereadNotice) && !strings.Contains(job.Trace, "\n")
		if job.State != state || !clean || len(status.Tasks) != tasks {
			return fmt.Errorf("worker %s shows %+v", w.Addr, status)
		}
	}
	return nil
}

// drain ends the input, waits for it to arrive and judges each flow.
func (b *bed) drain() ([]verdict, error) {
	var failures []error
	for _, f := range b.flows {
		failures = append(failures, f.stopFeeding())
	}
	var verdicts []verdict
	for _, f := range b.flows {
		v, err := f.finish(b.kafka)
		verdicts, failures = append(verdicts, v), append(failures, err)
	}
	return verdicts, errors.Join(failures...)
}

// keepLogs saves each process's log, the workers' with their goroutines.
func (b *bed) keepLogs() {
	dir, err := os.MkdirTemp("", "penstock-chaos-logs-")
	if err != nil {
		log.Printf("cannot keep the logs: %v", err)
		return
	}
	logs := map[string]string{}
	for i, w := range b.workers {
		for _, f := range b.flows {
			status, err := w.Status(f.name)
			logs["status"] += fmt.Sprintf("worker %d, %s: %+v %v\n", i, w.Addr, status, err)
		}
	}
	for i, w := range b.workers {
		w.Signal(syscall.SIGQUIT)
		w.Thaw()
		_, _ = w.WaitExit() // a log without goroutines still helps
		logs[fmt.Sprint("worker", i)] = w.Log()
	}
	for i, broker := range b.kafka.Brokers {
		logs[fmt.Sprint("broker", i)] = broker.Log()
	}
	for name, text := range logs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name+".log"), []byte(text), 0o600))
	}
	log.Printf("logs are in %s", dir)
	if err != nil {
		log.Printf("some are missing: %v", err)
	}
}
