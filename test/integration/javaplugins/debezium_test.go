//go:build integration

package javaplugins

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

const snapshotRows = 1000

func TestDebeziumGoesFromJavaAndBackThroughKills(t *testing.T) {
	c, cluster := newCapture(t), newCluster(rig.DebeziumPostgres)
	java := rig.NewJavaWorker(t, cluster)
	c.begin(t, java)
	_, err := java.Term()
	rig.Check(t, err)

	penstock := rig.NewPenstock(t, cluster)
	c.awaitCommits(t, penstock)
	c.survive(t, penstock, 2)
	stop(t, penstock)

	rig.Check(t, java.Restart())
	c.awaitCommits(t, java)
	c.finish(t, java)
}

// capture is a table that Debezium follows while rows are inserted.
type capture struct {
	db          *rig.Postgres
	name, topic string
	writer      *rig.Process
}

// change is a row as ExtractNewRecordState leaves it.
type change struct {
	ID   int
	Note string
	Op   string `json:"__op"` // "r" in a snapshot
}

func newCapture(t *testing.T) *capture {
	c := &capture{db: rig.NewPostgres(t), name: rig.Name("shop")}
	c.topic = c.name + ".public.orders"
	rig.Check(t, kafka.CreateTopic(c.topic, 3, nil))
	rig.Check(t, c.db.Exec(fmt.Sprintf(`CREATE TABLE finished ();
		CREATE TABLE orders (id serial PRIMARY KEY, note text DEFAULT md5(random()::text));
		INSERT INTO orders SELECT FROM generate_series(1, %d)`, snapshotRows)))
	return c
}

// begin creates the connector, waits for its snapshot, and starts the inserts.
func (c *capture) begin(t *testing.T, w *rig.Worker) {
	config := c.db.Debezium(c.name, "orders")
	maps.Copy(config, map[string]string{
		"key.converter": jsonConverter, "value.converter": jsonConverter, "value.converter.schemas.enable": "false",
		"transforms": "unwrap", "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
		"transforms.unwrap.add.fields": "op",
		"poll.interval.ms":             "50", "status.update.interval.ms": "200",
		"slot.retry.delay.ms": "500", // the server may not have noticed yet that a killed JVM is gone
	})
	rig.Check(t, w.CreateConnector(c.name, config))
	c.awaitRow(t, w, snapshotRows)

	var err error
	c.writer, err = rig.StartProcess("writer", nil, c.db.Command(`DO $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM finished) LOOP
			INSERT INTO orders SELECT FROM generate_series(1, 3); COMMIT; PERFORM pg_sleep(0.03);
		END LOOP; END $$`).Args...)
	rig.Check(t, err)
	rig.Cleanup(t, c.writer)
	c.awaitCommits(t, w)
}

func (c *capture) one(t *testing.T, query string) string {
	t.Helper()
	rows, err := c.db.Query(query)
	if err != nil || len(rows) != 1 {
		t.Fatalf("%s gave %q: %v", query, rows, err)
	}
	return rows[0]
}

func (c *capture) lastRow(t *testing.T) int {
	id, err := strconv.Atoi(c.one(t, "SELECT max(id) FROM orders"))
	rig.Check(t, err)
	return id
}

// awaitRow waits until the topic has that row or a later one.
func (c *capture) awaitRow(t *testing.T, w *rig.Worker, id int) {
	t.Helper()
	eventually(t, w, func() error {
		changes, err := values[change](c.topic)
		if err == nil && !slices.ContainsFunc(changes, func(c change) bool { return c.ID >= id }) {
			return fmt.Errorf("row %d has not arrived", id)
		}
		return err
	})
}

// awaitCommits waits until rows flow, and PostgreSQL has been told that it may forget some.
func (c *capture) awaitCommits(t *testing.T, w *rig.Worker) {
	t.Helper()
	position := c.one(t, "SELECT pg_current_wal_lsn()")
	c.awaitRow(t, w, c.lastRow(t)+1)
	eventually(t, w, func() error {
		if c.one(t, "SELECT confirmed_flush_lsn > '"+position+"' FROM pg_replication_slots") != "t" {
			return fmt.Errorf("the replication slot has not passed %s", position)
		}
		return nil
	})
}

// survive kills the JVM and the worker in turn. Before half the kills the broker is
// frozen for two commit intervals, so that the connector has handed over rows that
// Kafka has not confirmed. The other half fall anywhere between two commits.
func (c *capture) survive(t *testing.T, w *rig.Worker, kills int) {
	random := rand.New(rand.NewPCG(1, 2))
	broker := kafka.Brokers[0]
	defer broker.Thaw()
	for i := range kills {
		jvm := jvmOf(t, w)
		if i%4 == 1 || i%4 == 2 {
			broker.Freeze()
			time.Sleep(2 * commitInterval)
		}
		time.Sleep(time.Duration(random.Int64N(int64(commitInterval))))
		if i%2 == 0 {
			rig.Check(t, syscall.Kill(jvm, syscall.SIGKILL))
		} else {
			w.Kill()
		}
		broker.Thaw()
		awaitExit(t, jvm)
		if !w.Running() {
			if i%2 == 0 {
				t.Fatal("the worker has died with its JVM")
			}
			rig.Check(t, w.Restart())
		}
		c.awaitRow(t, w, c.lastRow(t)+1)
	}
}

// finish ends the inserts. Every row must arrive as it is in the table, and only
// the first snapshot's as part of a snapshot.
func (c *capture) finish(t *testing.T, w *rig.Worker) {
	rig.Check(t, c.db.Exec("INSERT INTO finished DEFAULT VALUES"))
	if code, err := c.writer.WaitExit(); code != 0 || err != nil {
		t.Fatalf("the writer exited with %d: %v", code, err)
	}
	rows, err := c.db.Query("SELECT id, note FROM orders ORDER BY id")
	rig.Check(t, err)
	var changes []change
	eventually(t, w, func() (err error) {
		if changes, err = values[change](c.topic); err != nil {
			return err
		}
		arrived := map[string]bool{}
		for _, c := range changes {
			arrived[fmt.Sprintf("%d|%s", c.ID, c.Note)] = true
		}
		if lost := slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return arrived[row] }); len(lost) > 0 {
			return fmt.Errorf("%d of %d rows have not arrived; the first is %s", len(lost), len(rows), lost[0])
		}
		return nil
	})
	t.Logf("%d rows arrived in %d records", len(rows), len(changes))
	if read := len(slices.DeleteFunc(changes, func(c change) bool { return c.Op != "r" })); read != snapshotRows {
		t.Errorf("snapshots wrote %d records, want the first one's %d", read, snapshotRows)
	}
}
