package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"strings"
)

// gauge is a resource that must not grow.
type gauge struct {
	metric, name string
	unit         float64
	// A later level may exceed an earlier one by this share, for noise.
	margin float64
}

const mebibyte = 1 << 20

// The collector's goal follows the live heap, without the sawtooth of the heap in use.
var gauges = []gauge{
	{"go_goroutines", "goroutines", 1, 0.1},
	{"process_open_fds", "descriptors", 1, 0.1},
	{"go_memstats_next_gc_bytes", "MiB heap goal", mebibyte, 0.2},
	{"process_resident_memory_bytes", "MiB resident", mebibyte, 0.2},
}

// sample holds each gauge, summed over the workers, since tasks move among them.
type sample []float64

func (s sample) String() string {
	var parts []string
	for i, g := range gauges {
		parts = append(parts, fmt.Sprintf("%.0f %s", s[i], g.name))
	}
	return strings.Join(parts, ", ")
}

func (b *bed) sample() (sample, error) {
	s := make(sample, len(gauges))
	for _, w := range b.workers {
		reply, err := w.Do(http.MethodGet, "/metrics", nil)
		if err != nil {
			return nil, err
		}
		for i, g := range gauges {
			_, rest, _ := strings.Cut(string(reply.Body), "\n"+g.metric+" ")
			text, _, _ := strings.Cut(rest, "\n")
			value, err := strconv.ParseFloat(text, 64)
			if err != nil {
				return nil, fmt.Errorf("metric %s of worker %s: %w", g.metric, w.Addr, err)
			}
			s[i] += value / g.unit
		}
	}
	return s, nil
}

// level is each gauge's median.
func level(samples []sample) sample {
	medians := make(sample, len(gauges))
	for i := range medians {
		var values []float64
		for _, s := range samples {
			values = append(values, s[i])
		}
		medians[i] = median(values)
	}
	return medians
}

// flat compares the second tenth of the samples, which is past the warm-up, with the last tenth.
func flat(samples []sample) error {
	tenth := len(samples) / 10
	if tenth == 0 {
		return fmt.Errorf("%d samples are too few to judge: run for longer", len(samples))
	}
	early, late := level(samples[tenth:2*tenth]), level(samples[len(samples)-tenth:])
	log.Printf("early: %v", early)
	log.Printf("late:  %v", late)
	var failures []error
	for i, g := range gauges {
		if late[i] > early[i]*(1+g.margin) {
			failures = append(failures, fmt.Errorf("%.0f %s grew to %.0f", early[i], g.name, late[i]))
		}
	}
	return errors.Join(failures...)
}
