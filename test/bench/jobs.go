package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/penstock-connect/penstock/test/bench/profiler"
	"github.com/penstock-connect/penstock/test/rig"
)

// job is work for a child process that is no worker: this program under -serve,
// or a Java program.
type job struct {
	From, To                    string
	Records, Partitions, Sweeps int
	Client                      settings
	Steps                       *steps `json:",omitempty"`
}

// outcome is the child's account of a job.
type outcome struct {
	Records   int
	Digest    int64
	CPU, Wall time.Duration
	Outputs   [][]byte `json:",omitempty"`
}

func (o outcome) rates() sample { return rates(o.Records, o.CPU, o.Wall) }

func (b *bench) jobOn(data dataset, topic string) job {
	return job{From: topic, Records: data.records, Partitions: data.partitions, Client: settings{"bootstrap.servers": b.near()}}
}

func (m *member) do(path string, j job) (done outcome, err error) {
	reply, err := m.Do(http.MethodPost, path, j)
	if err == nil {
		err = reply.JSON(&done)
	}
	m.worked += done.Wall
	return done, err
}

// jobServer gives the way to start this program under -serve. An earlier
// Penstock gets that commit's program, which holds that commit's library.
func (b *bench) jobServer(c contestant) func() (*member, error) {
	return func() (*member, error) {
		program, err := os.Executable()
		if c.commit != "" {
			program, err = rig.BuildCommit(c.commit, benchMain)
		}
		if err != nil {
			return nil, err
		}
		return b.startServer("bench", nil, program, "-serve")
	}
}

// startServer runs a command with the address to serve at as its last argument.
func (b *bench) startServer(name string, env []string, argv ...string) (*member, error) {
	address, err := rig.FreeAddr()
	if err != nil {
		return nil, err
	}
	process, err := rig.StartProcess(name, env, append(argv, address)...)
	if err != nil {
		return nil, err
	}
	m := &member{Process: process, REST: rig.REST{URL: "http://" + address, Client: &http.Client{Timeout: b.patience}}}
	_ = rig.Wait(b.patience, func() error { // what counts is checked next
		if !m.Running() {
			return nil
		}
		return m.Healthy()
	})
	if err := m.Healthy(); err != nil {
		defer m.Stop()
		return nil, fmt.Errorf("%s did not start: %w\n%s", name, err, m.Tail())
	}
	return m, nil
}

func serveJobs(address string) error {
	if err := profiler.Start(); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/forward", jobHandler(forward))
	mux.Handle("/read", jobHandler(readWithLibrary))
	mux.Handle("/steps", jobHandler(runSteps))
	return http.ListenAndServe(address, mux)
}

// jobHandler does a job, and fills in its outcome but for the times.
type jobHandler func(context.Context, job, *outcome) error

func (work jobHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var j job
	var done outcome
	err := json.NewDecoder(r.Body).Decode(&j)
	if err == nil {
		cpu, began := ownCPU(), time.Now()
		err = work(r.Context(), j, &done)
		done.CPU, done.Wall = ownCPU()-cpu, time.Since(began)
	}
	if err == nil {
		err = json.NewEncoder(w).Encode(done)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func ownCPU() time.Duration {
	used, _ := cpuTime(os.Getpid()) // a process may always read its own clock
	return used
}
