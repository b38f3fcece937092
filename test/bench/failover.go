package main

import (
	"errors"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	// groupsSettled is how long the target's groups must stand still: four of every interval that moves them.
	groupsSettled = 4 * time.Second
	// A transactional input is so many committed transactions, with an aborted one before every fifth.
	transactions = 25
)

var (
	failoverData   = dataset{records: 100_000, partitions: 4, valueSize: 100}
	failoverWorker = rig.WorkerOptions{Mirror: true, Properties: settings{"offset.flush.interval.ms": "1000"}}
	// lags are the groups', as shares of each partition: 0, 25, 250, 2,500 and 12,500 records.
	lags = []float64{0, 0.001, 0.01, 0.1, 0.5}
)

// failoverInput is a topic, and where its records are.
type failoverInput struct {
	dataset
	topic   string
	offsets []int64 // by the record's number
	ends    map[int32]int64
}

// failoverSides count what consumer groups would read again, or miss, if they
// went on from the offsets that each product gives them on the target.
func failoverSides(b *bench) (sides []side, err error) {
	// The groups have the same names on both sides, so the source is a cluster of its own.
	source, err := rig.StartKafka(rig.KafkaOptions{Properties: settings{"log.retention.ms": "-1"}})
	if err != nil {
		return nil, err
	}
	b.afterRow = append(b.afterRow, source.Stop)
	data := failoverData
	data.records = b.scaled(data.records, data.partitions*transactions)
	plain, errPlain := newFailoverInput(source, data, false)
	transactional, errTransactional := newFailoverInput(source, data, true)
	for _, c := range []contestant{penstock, javaDefault} {
		s := b.keptSide(c, b.keptWorker(c, failoverWorker), func(m *member) (sample, error) {
			f := failover{bench: b, source: source, alias: rig.Name("run"), inputs: []failoverInput{plain, transactional}}
			return f.run(c, m)
		})
		s.warm = nil // nothing is timed
		sides = append(sides, s)
	}
	return sides, errors.Join(errPlain, errTransactional)
}

func newFailoverInput(source *rig.Kafka, data dataset, transactional bool) (in failoverInput, err error) {
	in = failoverInput{dataset: data, topic: rig.Name("in")}
	if err := source.CreateTopic(in.topic, data.partitions, nil); err != nil {
		return in, err
	}
	size := data.records / transactions
	chunk := func(i int) (records []*kgo.Record) {
		for n := i * size; n < (i+1)*size; n++ {
			records = append(records, data.record(in.topic, n))
		}
		return records
	}
	for i := range transactions {
		records := chunk(i)
		switch {
		case !transactional:
			err = source.Produce(records...)
		case i%5 == 4:
			err = errors.Join(source.ProduceAborted(chunk(i)...), source.ProduceCommitted(records...))
		default:
			err = source.ProduceCommitted(records...)
		}
		if err != nil {
			return in, err
		}
		for _, r := range records {
			in.offsets = append(in.offsets, r.Offset)
		}
	}
	in.ends, err = source.EndOffsets(in.topic, rig.ReadCommitted)
	return in, err
}

// consumed is how many records a group with that lag has read, over all partitions.
func (in failoverInput) consumed(lag float64) int {
	return in.records - int(lag*float64(in.records/in.partitions))*in.partitions
}

// position is where a group stands that has read so many records.
func (in failoverInput) position(consumed int) map[int32]int64 {
	position := maps.Clone(in.ends)
	for n := consumed; n < min(consumed+in.partitions, in.records); n++ {
		position[int32(n%in.partitions)] = in.offsets[n]
	}
	return position
}

// failover is one pass. Its inputs are the plain one and the transactional one.
type failover struct {
	*bench
	source *rig.Kafka
	alias  string
	inputs []failoverInput
}

func (f failover) group(i int) string             { return f.alias + "-" + itoa(i) }
func (f failover) output(in failoverInput) string { return f.alias + "." + in.topic }

// run starts the groups at the first record. Once the copy is whole they move
// to their lags, as groups do that are slower than the mirror.
func (f failover) run(c contestant, m *member) (sample, error) {
	for _, in := range f.inputs {
		if err := f.kafka.CreateTopic(f.output(in), in.partitions, nil); err != nil {
			return nil, err
		}
		defer f.drop(f.output(in))
	}
	if err := f.commit(func(failoverInput, float64) int { return 0 }); err != nil {
		return nil, err
	}
	mirror := merged(f.mirrorConfig(c, f.alias, f.inputs[0].topic+","+f.inputs[1].topic), settings{
		"source.cluster.bootstrap.servers": f.source.Bootstrap(), "consumer.isolation.level": "read_committed",
		"target.cluster.alias":      f.alias + "-target", // for a topic of offset syncs that no earlier pass has written
		"emit.offset-syncs.enabled": "true", "offset-syncs.topic.replication.factor": "1",
	})
	checkpoints := merged(mirror, settings{
		"connector.class": "org.apache.kafka.connect.mirror.MirrorCheckpointConnector", "tasks.max": "1",
		"groups": f.alias + "-.*", "checkpoints.topic.replication.factor": "1", "emit.checkpoints.interval.seconds": "1",
		"sync.group.offsets.enabled": "true", "sync.group.offsets.interval.seconds": "1",
	})
	err := errors.Join(f.create(m, f.alias, mirror), f.create(m, f.alias+"-checkpoints", checkpoints))
	if err == nil {
		err = f.moveGroups(m)
	}
	if err = errors.Join(err, m.DeleteConnector(f.alias+"-checkpoints"), m.DeleteConnector(f.alias)); err != nil {
		return nil, err
	}
	plain, errPlain := f.count(f.inputs[0])
	transactional, errTransactional := f.count(f.inputs[1])
	return sample{
		rereadPlain: float64(plain.reread), rereadTransactional: float64(transactional.reread),
		skipped: float64(plain.skipped + transactional.skipped),
	}, errors.Join(errPlain, errTransactional)
}

func (f failover) commit(consumed func(in failoverInput, lag float64) int) (err error) {
	for i, lag := range lags {
		for _, in := range f.inputs {
			err = errors.Join(err, f.source.CommitOffsets(f.group(i), in.topic, in.position(consumed(in, lag))))
		}
	}
	return err
}

// moveGroups waits for the copy, moves the source's groups, and waits until the target's have followed and stand still.
func (f failover) moveGroups(m *member) error {
	for _, in := range f.inputs {
		if err := f.await("the copy", f.holds(f.output(in), in.records)); err != nil {
			return errors.Join(err, failedTask(m.REST, f.alias))
		}
	}
	if err := f.commit(failoverInput.consumed); err != nil {
		return err
	}
	var last int64
	since := time.Now()
	err := f.await("the target's groups", func() (bool, error) {
		var sum int64 // offsets only rise
		followed := true
		for i := range lags {
			for _, in := range f.inputs {
				offsets, err := f.kafka.GroupOffsets(f.group(i), f.output(in))
				if err != nil {
					return false, err
				}
				for _, offset := range offsets {
					sum += offset
				}
				followed = followed && len(offsets) == in.partitions
			}
		}
		if sum != last || !followed {
			last, since = sum, time.Now()
		}
		return time.Since(since) > groupsSettled, nil
	})
	return errors.Join(err, failedTask(m.REST, f.alias+"-checkpoints"))
}

// resumed is what groups would get wrong if they went on from the target's offsets.
type resumed struct{ reread, skipped int }

// add takes a record of the copy, for a group that has read so many records and is given that offset.
func (r *resumed) add(record *kgo.Record, consumed int, offset int64) {
	switch had, gets := numberOf(record.Key) < consumed, record.Offset >= offset; {
	case had && gets:
		r.reread++
	case !had && !gets:
		r.skipped++
	}
}

// count checks an input's copy, and adds up the groups' results in it.
func (f failover) count(in failoverInput) (sum resumed, err error) {
	offsets := make([]map[int32]int64, len(lags))
	for i := range lags {
		if offsets[i], err = f.kafka.GroupOffsets(f.group(i), f.output(in)); err != nil {
			return sum, err
		}
	}
	check := in.exactCopy()
	err = f.kafka.Scan(f.output(in), rig.ReadCommitted, func(r *kgo.Record) {
		check.visit(r)
		for i, lag := range lags {
			sum.add(r, in.consumed(lag), offsets[i][r.Partition])
		}
	})
	return sum, errors.Join(err, check.result())
}
