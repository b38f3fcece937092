package main

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/penstock-connect/penstock/test/bench/report"
	"github.com/penstock-connect/penstock/test/rig"
)

// translationPairs is how many copies of each kind make one run. A single copy
// varies by more than the 5% that the row has to tell.
const translationPairs = 8

// untranslated turns off all that a mirror writes for the sake of consumer groups.
var untranslated = settings{"offset.map.enabled": "false", "emit.offset-syncs.enabled": "false"}

func mapTopic(alias string) string { return "mm2-offset-map." + alias + ".internal" }

// translationSides have one worker copy a topic with translation and without, in
// pairs. A run gives the median of the pairs' ratios of CPU.
func translationSides(b *bench) ([]side, error) {
	data := b.sized(small)
	input, err := b.input(data)
	s := b.keptSide(penstock, b.keptWorker(penstock, rig.WorkerOptions{Mirror: true}), func(m *member) (sample, error) {
		var ratios report.Series
		for pair := range translationPairs {
			cpu := map[bool]time.Duration{}
			for _, translated := range []bool{pair%2 == 0, pair%2 != 0} { // neither always goes first
				used, err := b.wholeCopyCPU(m, data, input, translated)
				if err != nil {
					return nil, err
				}
				cpu[translated] = used
			}
			log.Printf("translation, pair %d: %v of CPU with it, %v without", pair+1, cpu[true].Round(time.Millisecond), cpu[false].Round(time.Millisecond))
			ratios.Values = append(ratios.Values, cpu[true].Seconds()/cpu[false].Seconds())
		}
		return sample{timesCPU: ratios.Median()}, nil
	})
	s.warm = nil // a first pair that is off does not move the median
	return []side{s}, err
}

// wholeCopyCPU is the worker's CPU from a connector's creation until it has
// stopped, so that the last write of the map counts. It only counts the output,
// which leaves time for more pairs: copy-100 reads the same copy back.
func (b *bench) wholeCopyCPU(m *member, data dataset, input string, translated bool) (time.Duration, error) {
	alias := rig.Name("run")
	output, config := alias+"."+input, b.mirrorConfig(penstock, alias, input)
	if !translated {
		config = merged(config, untranslated)
	}
	if err := b.kafka.CreateTopic(output, data.partitions, nil); err != nil {
		return 0, err
	}
	defer b.drop(output, mapTopic(alias))
	p, err := drain{name: alias, output: output, config: config, records: data.records}.start(b, m)
	if err = errors.Join(err, m.DeleteConnector(alias)); err != nil {
		return 0, err
	}
	used, err := b.cpuOnceIdle(m)
	if err != nil {
		return 0, err
	}
	mapped := b.countAll([]string{mapTopic(alias)})
	if written := b.countAll([]string{output}); written != data.records || translated != (mapped > 0) {
		return 0, fmt.Errorf("copied %d of %d records, and the offset map has %d entries with translation set to %v", written, data.records, mapped, translated)
	}
	return used - p.created.CPU, nil
}

// cpuOnceIdle reads a process's CPU clock once that has all but stopped.
func (b *bench) cpuOnceIdle(m *member) (used time.Duration, err error) {
	err = b.await("the worker to go idle", func() (bool, error) {
		before := used
		time.Sleep(50 * time.Millisecond)
		var err error
		used, err = cpuTime(m.Pid())
		return used-before < 500*time.Microsecond, err
	})
	return used, err
}
