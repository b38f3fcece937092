package rig

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
)

const mirrorMakerFile = "mm2.properties"

// MirrorMakerOptions describes a node of a dedicated MirrorMaker, of either kind.
type MirrorMakerOptions struct {
	// Properties are the whole file; [MirrorMakerFile] makes a start.
	Properties map[string]string
	// Clusters follow --clusters.
	Clusters []string
	// Env entries ("KEY=value") are added to the environment.
	Env []string
	// NoListen leaves Penstock's --listen out. The start then does not wait.
	NoListen bool
	// JVM tunes the Java node.
	JVM JVM
}

// MirrorMaker is one node. Term, Kill, Freeze, Thaw, Log and Usage come from Process.
type MirrorMaker struct {
	*Process
	// Addr is where Penstock listens, as host:port. Java's is empty.
	Addr string
	// Properties are written out at each start, so a change shows after Restart.
	Properties map[string]string

	// ready returns nil once the node's nth run has started.
	ready func(run int) error
	runs  int
}

// MirrorMakerFile returns a file with one flow, from source to target, that suits
// clusters of one broker: each topic has one replica, and the workers' have one
// partition. Aliases name the groups and internal topics, so tests that share
// clusters need aliases of their own.
func MirrorMakerFile(sourceAlias, sourceBootstrap, targetAlias, targetBootstrap string) map[string]string {
	file := map[string]string{
		"clusters":                                    sourceAlias + ", " + targetAlias,
		sourceAlias + ".bootstrap.servers":            sourceBootstrap,
		targetAlias + ".bootstrap.servers":            targetBootstrap,
		sourceAlias + "->" + targetAlias + ".enabled": "true",
		"replication.factor":                          "1",
		"offset.storage.partitions":                   "1",
		"status.storage.partitions":                   "1",
	}
	for _, topic := range []string{"checkpoints.topic", "heartbeats.topic", "offset-syncs.topic", "config.storage", "offset.storage", "status.storage"} {
		file[topic+".replication.factor"] = "1"
	}
	return file
}

// NewJavaMirrorMaker is StartJavaMirrorMaker for the length of a test.
func NewJavaMirrorMaker(t testing.TB, options MirrorMakerOptions) *MirrorMaker {
	t.Helper()
	m, err := StartJavaMirrorMaker(options)
	return adopt(t, m, err)
}

// NewPenstockMirrorMaker is StartPenstockMirrorMaker for the length of a test.
func NewPenstockMirrorMaker(t testing.TB, options MirrorMakerOptions) *MirrorMaker {
	t.Helper()
	m, err := StartPenstockMirrorMaker(options)
	return adopt(t, m, err)
}

// StartJavaMirrorMaker runs what connect-mirror-maker.sh does, and returns when
// it logs that it has started. Its connectors start after that.
func StartJavaMirrorMaker(options MirrorMakerOptions) (*MirrorMaker, error) {
	jars, err := MirrorClassPath()
	if err != nil {
		return nil, err
	}
	server := javaServer{"org.apache.kafka.connect.mirror.MirrorMaker", options.arguments(), jars, nil, options.JVM, "INFO"}
	return startMirrorMaker("java-mirror-maker", options, func(m *MirrorMaker) error {
		m.ready = func(run int) error {
			if strings.Count(m.Log(), "Kafka MirrorMaker started") < run {
				return errors.New("it has not logged its start")
			}
			return nil
		}
		archiveClasses, err := server.launch(m.Process)
		if err == nil {
			err = m.awaitStart()
		}
		if err != nil {
			return err
		}
		return archiveClasses()
	})
}

// StartPenstockMirrorMaker runs `penstock run mm2.properties --listen` on a free
// port, and returns when every flow is healthy.
func StartPenstockMirrorMaker(options MirrorMakerOptions) (*MirrorMaker, error) {
	binary, err := PenstockBinary()
	if err != nil {
		return nil, err
	}
	return startMirrorMaker("penstock-mirror-maker", options, func(m *MirrorMaker) (err error) {
		m.argv, m.ready = append([]string{binary, "run"}, options.arguments()...), func(int) error { return nil }
		if !options.NoListen {
			if m.Addr, err = FreeAddr(); err != nil {
				return err
			}
			m.argv = append(m.argv, "--listen", m.Addr)
			m.ready = func(int) error { return m.Root().Expect(http.StatusOK, http.MethodGet, "/health", nil) }
		}
		if err := m.launch(); err != nil {
			return err
		}
		return m.awaitStart()
	})
}

func (o MirrorMakerOptions) arguments() []string {
	if len(o.Clusters) == 0 {
		return []string{mirrorMakerFile}
	}
	return append([]string{mirrorMakerFile, "--clusters"}, o.Clusters...)
}

func startMirrorMaker(name string, options MirrorMakerOptions, start func(*MirrorMaker) error) (*MirrorMaker, error) {
	process, err := newProcess(name)
	if err != nil {
		return nil, err
	}
	m := &MirrorMaker{Process: process, Properties: maps.Clone(options.Properties)}
	m.env = append(m.env, options.Env...)
	if err = m.writeProperties(); err == nil {
		err = start(m)
	}
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

func (m *MirrorMaker) writeProperties() error {
	return WriteProperties(filepath.Join(m.dir, mirrorMakerFile), m.Properties)
}

func (m *MirrorMaker) awaitStart() error {
	m.runs++
	return m.await(func() error { return m.ready(m.runs) })
}

// Restart starts the node again and waits as its first start did. A node that
// still runs gets Term first; Kill it beforehand for a crash.
func (m *MirrorMaker) Restart() error {
	if _, err := m.Term(); err != nil {
		return err
	}
	if err := m.writeProperties(); err != nil {
		return err
	}
	if err := m.launch(); err != nil {
		return err
	}
	return m.awaitStart()
}

// Root is a client of what Penstock serves for all its flows: /health and /metrics.
func (m *MirrorMaker) Root() REST { return REST{URL: "http://" + m.Addr} }

// Flow is a client of the REST API that Penstock serves for one flow.
func (m *MirrorMaker) Flow(source, target string) REST {
	return REST{URL: m.Root().URL + "/" + url.PathEscape(source) + "/" + url.PathEscape(target)}
}
