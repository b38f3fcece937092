package mirror

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

// internalTopic is where a connector writes its checkpoints or heartbeats.
type internalTopic struct {
	name        string
	replication int
	// admin is the client under target.cluster., or nil.
	admin *kafka.Settings
}

// declare takes the word that the topic's keys start with.
func (t *internalTopic) declare(c *connect.Config, kind string) {
	copier.DeclareReplicas(c, &t.replication, kind+".topic.replication.factor", "Replicas of the "+kind+" topic; -1 is the broker's default. "+
		"Unset, it is 3, or as many as there are brokers.")
	var target copier.Destination
	declareAdmin(c, &target)
	declareForwardingAdmin(c)
	kafka.DeclareNoEffect(c, "metrics are served at /metrics", "metric.reporters", "metric.names.formats")
	c.NoEffect("consumer.poll.timeout.ms", "nothing is polled at an interval")
	c.Check(func() error {
		t.admin = target.Admin
		for _, key := range []string{"key.converter", "value.converter"} {
			if class, _ := c.Lookup(key); class != "" && !strings.Contains(class, "ByteArray") {
				c.WarnOn(key, "%s is %s, so nothing can read the %s: remove it", key, class, kind)
			}
		}
		const headers = "header.converter"
		if class, _ := c.Lookup(headers); kind == "checkpoints" && class != "" && !strings.Contains(class, "ByteArray") {
			c.WarnOn(headers, "%s is %s, so a checkpoint can outlive its topic and skip records: remove it", headers, class)
		}
		return nil
	})
}

// create tries the worker's rights first, since the worker then also makes the
// topic again if it is deleted.
func (t *internalTopic) create(ctx context.Context, env connect.Env) (err error) {
	topic := connect.Topic{
		Name: t.name, Partitions: 1, Replication: int16(t.replication), Config: map[string]string{"cleanup.policy": "compact"}, Bookkeeping: true,
	}
	if env.Topics != nil {
		err = env.Topics.Create(ctx, topic)
	}
	if t.admin == nil || !errors.Is(err, kafka.ErrDenied) {
		return err
	}
	client, release, err := origin.Connect(t.admin)
	if err != nil {
		return err
	}
	defer release()
	_, err = admin.CreateTopic(ctx, client, admin.TopicSpec{Name: t.name, Partitions: 1, Replication: topic.Replication, Config: topic.Config})
	return err
}

var requiredBytes = &connect.Schema{Type: connect.TypeBytes}

// record goes to partition 0, the only one that Java's readers look at.
func (t *internalTopic) record(key, value []byte, at time.Time, partition *connect.Partition) connect.Record {
	return connect.Record{
		Topic: t.name, HasPartition: true, Time: at, Position: connect.Position{Partition: partition},
		Key: connect.Data{Schema: requiredBytes, Raw: key}, Value: connect.Data{Schema: requiredBytes, Raw: value},
	}
}

func rawShapes() []connect.Shape {
	bytes := connect.DataShape{Schema: requiredBytes, Null: connect.NeverNull}
	return []connect.Shape{{Key: bytes, Value: bytes}}
}

// unusedOffsetIn stores {"offset":0} under a key, as Java does. Nothing reads it.
func unusedOffsetIn(key connect.Fields) *connect.Partition {
	return &connect.Partition{Key: key, Informational: true, Offset: func(connect.Position) connect.Fields {
		return connect.Fields{{Name: "offset", Value: int64(0)}}
	}}
}

// checkUnusedOffsets lets anything be deleted, and only what a task would store be set.
func checkUnusedOffsets(changes []connect.OffsetChange, example connect.Fields) error {
	for _, change := range changes {
		if change.Offset == nil {
			continue
		}
		for _, field := range example {
			if change.Partition.Get(field.Name) == nil {
				return fmt.Errorf("the partition lacks %q", field.Name)
			}
		}
		if offset := change.Offset.Get("offset"); offset != int64(0) {
			return errors.New(`the offset can only be {"offset":0}, since this connector never reads it`)
		}
	}
	return nil
}
