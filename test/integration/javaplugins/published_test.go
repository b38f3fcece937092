//go:build integration && plugins

package javaplugins

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestDebeziumLosesNoRowInTwentyKills(t *testing.T) {
	c := newCapture(t)
	w := rig.NewPenstock(t, newCluster(rig.DebeziumPostgres))
	c.begin(t, w)
	c.survive(t, w, 20)
	c.finish(t, w)
	stop(t, w)
}

// newInput makes a topic of two partitions, and gives the way to send it JSON
// records with a schema and one field, id.
func newInput(t *testing.T) (topic string, send func(ids []string) error) {
	const envelope = `{"schema":{"type":"struct","fields":[{"field":"id","type":"string"}]},"payload":{"id":%q}}`
	topic = rig.Name("events")
	rig.Check(t, kafka.CreateTopic(topic, 2, nil))
	return topic, func(ids []string) error {
		var records []*kgo.Record
		for i, id := range ids {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % 2), Value: fmt.Appendf(nil, envelope, id)})
		}
		return kafka.Produce(records...)
	}
}

// The table has no key, so it would show a repeated record.
func TestDebeziumJDBCSink(t *testing.T) {
	db := rig.NewPostgres(t)
	rig.Check(t, db.Exec("CREATE TABLE events (id text)"))
	topic, send := newInput(t)
	flow{
		plugin: rig.DebeziumJDBC,
		connectors: []map[string]string{{
			"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
			"tasks.max":       "2", "topics": topic, "value.converter": jsonConverter,
			"connection.url":      "jdbc:postgresql://" + db.Host + ":" + db.Port + "/" + rig.PostgresUser,
			"connection.username": rig.PostgresUser, "connection.password": "not-checked",
			"collection.name.format": "events", "insert.mode": "insert",
		}},
		send:  send,
		check: eachOnce(func() ([]string, error) { return db.Query("SELECT id FROM events") }),
	}.survivesMoves(t)
}

// The sink fills a collection, and the source brings its changes back to Kafka.
func TestMongoSinkAndSource(t *testing.T) {
	mongo := rig.NewMongo(t)
	topic, send := newInput(t)
	prefix := rig.Name("mongo")
	output := prefix + ".shop.events"
	rig.Check(t, kafka.CreateTopic(output, 1, nil))
	flow{
		plugin: rig.MongoConnectors,
		connectors: []map[string]string{{
			"connector.class": "com.mongodb.kafka.connect.MongoSinkConnector",
			"tasks.max":       "2", "topics": topic, "value.converter": jsonConverter,
			"connection.uri": mongo.URI, "database": "shop", "collection": "events",
		}, {
			"connector.class": "com.mongodb.kafka.connect.MongoSourceConnector",
			"connection.uri":  mongo.URI, "database": "shop", "collection": "events",
			"topic.prefix": prefix, "publish.full.document.only": "true", "poll.await.time.ms": "200",
			// Without its offset, it would repeat every change since now.
			"startup.mode": "timestamp", "startup.mode.timestamp.start.at.operation.time": strconv.FormatInt(time.Now().Unix(), 10),
		}},
		send: send,
		check: eachOnce(func() (ids []string, err error) {
			documents, err := values[struct{ ID string }](output)
			for _, document := range documents {
				ids = append(ids, document.ID)
			}
			return ids, err
		}),
	}.survivesMoves(t)
}

func TestIcebergSink(t *testing.T) {
	warehouse, control := t.TempDir(), rig.Name("control")
	rig.Check(t, kafka.CreateTopic(control, 1, nil))
	topic, send := newInput(t)
	flow{
		plugin: rig.IcebergSink,
		connectors: []map[string]string{{
			"connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
			"tasks.max":       "2", "topics": topic, "value.converter": jsonConverter,
			"iceberg.tables": "shop.events", "iceberg.tables.auto-create-enabled": "true",
			"iceberg.catalog.type": "hadoop", "iceberg.catalog.warehouse": "file://" + warehouse,
			"iceberg.kafka.bootstrap.servers": kafka.Bootstrap(), "iceberg.control.topic": control,
			"iceberg.control.commit.interval-ms": "2000", "iceberg.control.commit.timeout-ms": "10000",
			// The sink's coordinator leaves its own group after stop has returned, which is too late at a shutdown.
			"iceberg.kafka.session.timeout.ms": "6000", "iceberg.kafka.heartbeat.interval.ms": "500",
		}},
		send: send,
		check: func(ids []string) error {
			rows, err := icebergRows(filepath.Join(warehouse, "shop", "events", "metadata"))
			if err == nil && rows != strconv.Itoa(len(ids)) {
				return fmt.Errorf("the table has %s rows, want %d", rows, len(ids))
			}
			return err
		},
	}.survivesMoves(t)
}

// icebergRows returns the number of rows in a table's current snapshot.
func icebergRows(metadata string) (string, error) {
	version, err := os.ReadFile(filepath.Join(metadata, "version-hint.text"))
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(metadata, "v"+strings.TrimSpace(string(version))+".metadata.json"))
	if err != nil {
		return "", err
	}
	var table struct {
		Current   int64 `json:"current-snapshot-id"`
		Snapshots []struct {
			ID      int64 `json:"snapshot-id"`
			Summary map[string]string
		}
	}
	err = json.Unmarshal(text, &table)
	for _, snapshot := range table.Snapshots {
		if snapshot.ID == table.Current {
			return snapshot.Summary["total-records"], err
		}
	}
	return "0", err
}
