package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

var withDebezium = rig.WorkerOptions{Plugins: []rig.Plugin{rig.DebeziumPostgres, rig.FileConnectors}, ArchiveClasses: true}

// orders is a table in a PostgreSQL server that lasts for one row of the benchmark.
type orders struct {
	*bench
	db   *rig.Postgres
	rows int
}

func (b *bench) newOrders(rows int) (orders, error) {
	db, err := rig.StartPostgres()
	if err != nil {
		return orders{}, err
	}
	b.afterRow = append(b.afterRow, db.Stop)
	return orders{b, db, rows}, db.Exec(fmt.Sprintf(`
		CREATE TABLE orders (id int PRIMARY KEY, customer text, cents bigint, placed timestamp, note text);
		INSERT INTO orders SELECT n, 'customer-' || n, n * 7, now(), repeat(md5(n::text), 4) FROM generate_series(1, %d) n`, rows))
}

// connector makes the output topic, and a config that takes snapshots in the given mode.
func (o orders) connector(c contestant, mode string) (drain, error) {
	name := rig.Name("shop")
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	d := drain{name: name, output: name + ".public.orders", records: o.rows}
	d.config = merged(o.db.Debezium(name, "orders"), prefixed("producer.override.", c.producer), settings{
		"snapshot.mode": mode, "slot.name": strings.ReplaceAll(name, "-", "_"),
		"poll.interval.ms": "10", // or the first record would wait half a second on either side
		"key.converter":    converter, "key.converter.schemas.enable": "false",
		"value.converter": converter, "value.converter.schemas.enable": "false",
	})
	return d, o.kafka.CreateTopic(d.output, 8, nil)
}

// check sees that a topic holds each row once for each snapshot.
func (o orders) check(topic string, snapshots int) error {
	seen := make([]int, o.rows)
	var fault error
	err := o.kafka.Scan(topic, rig.ReadCommitted, func(r *kgo.Record) {
		var change struct {
			After struct {
				ID, Cents int
				Customer  string
			}
		}
		err := json.Unmarshal(r.Value, &change)
		if row := change.After; err != nil || row.ID < 1 || row.ID > o.rows || row.Cents != row.ID*7 || row.Customer != "customer-"+itoa(row.ID) {
			fault = fmt.Errorf("%s holds %.300q, which is no row of the table", topic, r.Value)
			return
		}
		seen[change.After.ID-1]++
	})
	if i := slices.IndexFunc(seen, func(times int) bool { return times != snapshots }); i >= 0 {
		err = errors.Join(err, fmt.Errorf("row %d arrived %d times, want %d", i+1, seen[i], snapshots))
	}
	return errors.Join(fault, err)
}

func debeziumSides(b *bench) ([]side, error) {
	o, err := b.newOrders(b.scaled(150_000, 1))
	if err != nil {
		return nil, err
	}
	return b.workerSides(withDebezium, func(c contestant, m *member) (sample, error) {
		if m.hosts && m.worked == 0 { // a JVM with no work would end between passes, and come back cold
			if err := m.CreateConnector("idle", settings{"connector.class": "FileStreamSource", "file": os.DevNull, "topic": "idle"}); err != nil {
				return nil, err
			}
		}
		d, err := o.connector(c, "initial_only")
		if err != nil {
			return nil, err
		}
		defer b.drop(d.output)
		got, err := d.measure(b, m)
		if err != nil {
			return nil, err
		}
		return got, o.check(d.output, 1)
	}), nil
}

// debeziumStartSides time a worker with one stored connector, which takes a snapshot
// of one row at each start.
func debeziumStartSides(b *bench) ([]side, error) {
	o, err := b.newOrders(1)
	if err != nil {
		return nil, err
	}
	type stored struct {
		cluster
		drain
		starts int
	}
	prepare := func(c contestant) (*stored, error) {
		d, err := o.connector(c, "always")
		if err != nil {
			return nil, err
		}
		s := &stored{b.newCluster(withDebezium), d, 1}
		return s, s.during(c, func(w *rig.Worker) error {
			if err := b.create(c.member(w), d.name, d.config); err != nil {
				return err
			}
			return b.await("the first record", b.holds(d.output, 1))
		})
	}
	return perProduct(b, prepare, func(s *stored, c contestant) (sample, error) {
		s.starts++
		arrived := b.holds(s.output, s.starts)
		got, err := s.timeStart(c, func(*rig.Worker) (bool, error) { return arrived() }, nil)
		if err != nil {
			return nil, err
		}
		return got, o.check(s.output, s.starts)
	}), nil
}
