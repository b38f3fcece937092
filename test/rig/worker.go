package rig

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

const workerFile = "worker.properties"

// WorkerOptions describes a worker of either kind.
//
// The rig sets bootstrap.servers, group.id, listeners, and the internal topics
// <group>-configs, -offsets and -status, with one partition and the brokers'
// default replication. Java also gets what it cannot start without,
// StringConverter for keys and values, and plugin.discovery=service_load, since
// scanning the class path takes seconds.
type WorkerOptions struct {
	Bootstrap string
	// Group is shared by the workers of a cluster. The default is a new one.
	Group string
	// Properties win over the rig's.
	Properties map[string]string
	// Omit lists properties of the rig's to leave out.
	Omit []string
	// Env entries ("KEY=value") are added to the environment.
	Env []string
	// Addr is the REST listener's host:port. The default is a free one.
	Addr string
	// URL and Client reach a worker whose Properties ask for TLS or a login. URL
	// may hold a user and password.
	URL    string
	Client *http.Client
	// NoWait returns without waiting for health, to start several workers at once
	// or to see one refuse to start.
	NoWait bool
	// Plugins make up plugin.path. Both kinds of worker then use Kafka's jars of
	// PluginKafkaVersion.
	Plugins []Plugin
	// ArchiveClasses leaves Penstock the user's cache folder, so that it archives the
	// plugins' classes as it does in production. That takes a second JVM some seconds.
	ArchiveClasses bool

	// ConnectorFiles follow the properties file on Penstock's command line.
	ConnectorFiles []string
	// Main is a package to run in place of ./cmd/penstock; see [Build].
	Main string
	// Commit runs Penstock as it was at that commit; see [Releases].
	Commit string

	// ClassPath is added to the Java worker's. A plugin on it has a short name
	// only if it has a META-INF/services entry.
	ClassPath ClassPath
	// Mirror runs the Java worker of MirrorVersion, which has MirrorMaker's
	// connectors.
	Mirror bool
	// JVM tunes the Java worker.
	JVM JVM
}

// Worker is a Penstock or Java Connect worker. Term, Kill, Freeze, Thaw, Log and
// Usage come from Process.
type Worker struct {
	*Process
	REST
	Addr  string // host:port, which is also its worker ID
	Group string
	// Properties are written out at each start, so a change shows after Restart.
	Properties map[string]string
}

// NewPenstock is StartPenstock for the length of a test.
func NewPenstock(t testing.TB, options WorkerOptions) *Worker {
	t.Helper()
	w, err := StartPenstock(options)
	return adopt(t, w, err)
}

// NewJavaWorker is StartJavaWorker for the length of a test.
func NewJavaWorker(t testing.TB, options WorkerOptions) *Worker {
	t.Helper()
	w, err := StartJavaWorker(options)
	return adopt(t, w, err)
}

// StartPenstock runs `penstock run` and returns when the worker is healthy.
func StartPenstock(options WorkerOptions) (*Worker, error) {
	find := PenstockBinary
	if options.Commit != "" {
		find = func() (string, error) { return BuildCommit(options.Commit, cmp.Or(options.Main, "./cmd/penstock")) }
	} else if options.Main != "" {
		find = func() (string, error) { return Build(options.Main) }
	}
	binary, err := find()
	if err != nil {
		return nil, err
	}
	argv := []string{binary, "run", workerFile}
	for _, file := range options.ConnectorFiles {
		if file, err = filepath.Abs(file); err != nil {
			return nil, err
		}
		argv = append(argv, file)
	}
	defaults, err := pluginProperties(options.Plugins)
	if err != nil {
		return nil, err
	}
	return startWorker("penstock", options, defaults, func(w *Worker) error {
		w.argv, w.env = argv, append(w.env, "TMPDIR="+w.dir) // so that a killed worker's files go too
		if !options.ArchiveClasses {
			w.env = slices.Concat(w.env, []string{"XDG_CACHE_HOME=" + os.DevNull}, options.Env)
		}
		if err := w.launch(); err != nil || options.NoWait {
			return err
		}
		return w.WaitHealthy()
	})
}

// StartJavaWorker runs Apache Kafka's distributed worker and returns when it is
// healthy.
func StartJavaWorker(options WorkerOptions) (*Worker, error) {
	defaults := map[string]string{
		"key.converter":    "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":  "org.apache.kafka.connect.storage.StringConverter",
		"plugin.discovery": "service_load",
	}
	resolve := KafkaClassPath
	if options.Mirror || len(options.Plugins) > 0 {
		resolve = MirrorClassPath
	}
	if path, err := pluginPath(options.Plugins); err != nil {
		return nil, err
	} else if path != "" {
		defaults["plugin.path"] = path
	}
	jars, err := resolve()
	if err != nil {
		return nil, err
	}
	const mainClass = "org.apache.kafka.connect.cli.ConnectDistributed"
	server := javaServer{mainClass, []string{workerFile}, jars, options.ClassPath, options.JVM, "INFO"}
	return startWorker("java-worker", options, defaults, func(w *Worker) error {
		archiveClasses, err := server.launch(w.Process)
		if err != nil || options.NoWait {
			return err
		}
		if err := w.WaitHealthy(); err != nil {
			return err
		}
		return archiveClasses()
	})
}

func startWorker(name string, options WorkerOptions, defaults map[string]string, start func(*Worker) error) (*Worker, error) {
	w := &Worker{Addr: options.Addr, Group: cmp.Or(options.Group, Name("group"))}
	var err error
	if w.Addr == "" {
		if w.Addr, err = FreeAddr(); err != nil {
			return nil, err
		}
	}
	w.REST = REST{URL: cmp.Or(options.URL, "http://"+w.Addr), Client: options.Client}
	w.Properties = w.properties(options, defaults)
	if w.Process, err = newProcess(name); err != nil {
		return nil, err
	}
	w.env = append(w.env, options.Env...)
	if err = w.writeProperties(); err == nil {
		err = start(w)
	}
	if err != nil {
		w.Stop()
		return nil, err
	}
	return w, nil
}

func (w *Worker) properties(options WorkerOptions, defaults map[string]string) map[string]string {
	properties := map[string]string{
		"bootstrap.servers":                 options.Bootstrap,
		"group.id":                          w.Group,
		"listeners":                         "http://" + w.Addr,
		"config.storage.topic":              w.Group + "-configs",
		"offset.storage.topic":              w.Group + "-offsets",
		"status.storage.topic":              w.Group + "-status",
		"config.storage.replication.factor": "-1",
		"offset.storage.replication.factor": "-1",
		"status.storage.replication.factor": "-1",
		"offset.storage.partitions":         "1",
		"status.storage.partitions":         "1",
	}
	maps.Copy(properties, defaults)
	for _, key := range options.Omit {
		delete(properties, key)
	}
	maps.Copy(properties, options.Properties)
	return properties
}

func (w *Worker) writeProperties() error {
	return WriteProperties(filepath.Join(w.dir, workerFile), w.Properties)
}

// WaitHealthy waits for GET /health to answer 200. It gives up at once if the
// worker exits.
func (w *Worker) WaitHealthy() error { return w.await(w.Healthy) }

// Restart starts the worker again at the same address and waits until it is
// healthy. A worker that still runs gets Term first; Kill it beforehand for a
// crash.
func (w *Worker) Restart() error {
	if _, err := w.Term(); err != nil {
		return err
	}
	if err := w.writeProperties(); err != nil {
		return fmt.Errorf("restart %s: %w", w.name, err)
	}
	if err := w.launch(); err != nil {
		return err
	}
	return w.WaitHealthy()
}
