//go:build integration

package pubsub

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestTenThousandMessagesArriveOnce(t *testing.T) {
	t.Parallel()
	const total, epoch = 10000, 1_700_000_000_000
	p := subscribed(t)
	messages := make([]*rig.Message, total)
	for i := range messages {
		messages[i] = &rig.Message{Data: []byte(strconv.Itoa(i))}
		if at := time.UnixMilli(epoch + int64(i)); i%3 == 1 {
			messages[i].Attributes = settings{"user": fmt.Sprint("u", i%50), "at": strconv.FormatInt(at.UnixMilli(), 10)}
		} else if i%3 == 2 {
			messages[i].Attributes = settings{"user": "zoë", "at": at.Format(time.RFC3339Nano)}
		}
	}
	before := time.Now().Add(-time.Second)
	ids := p.publish(messages...)
	after := time.Now()
	p.create(settings{"key.attribute": "user", "timestamp.attribute": "at", "tasks.max": "2"})
	_, err := kafka.WaitRecords(p.topic, total, rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, emulator.WaitEmpty(p.topic))
	if duplicates := p.checkNumbers(total); duplicates != 0 {
		t.Errorf("%d duplicates", duplicates)
	}
	for _, r := range p.read() {
		i := number(t, r.Value)
		key, headers, onTime := ids[i], "", !r.Timestamp.Before(before) && !r.Timestamp.After(after)
		if given := messages[i].Attributes; given != nil {
			key, headers, onTime = given["user"], "at="+given["at"]+";user="+given["user"]+";", r.Timestamp.UnixMilli() == epoch+int64(i)
		}
		var got string
		for _, h := range r.Headers {
			got += h.Key + "=" + string(h.Value) + ";"
		}
		if string(r.Key) != key || got != headers || !onTime {
			t.Fatalf("message %d has key %q, headers %q and time %v; want key %q and headers %q", i, r.Key, got, r.Timestamp, key, headers)
		}
	}
}

func TestFullSizeMessage(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	data := make([]byte, 10_000_000)
	_, _ = rand.Read(data)
	p.publish(&rig.Message{Data: data})
	p.create(nil)
	p.awaitTask("FAILED", "max.request.size")
	if unacked, err := emulator.Unacked(p.topic); err != nil || len(unacked) != 1 {
		t.Fatalf("%d messages are unacked after the failure: %v", len(unacked), err)
	}

	rig.Check(t, p.Expect(http.StatusOK, http.MethodPatch, path+"/config", settings{"producer.override.max.request.size": "12000000"}))
	records, err := kafka.WaitRecords(p.topic, 1, rig.ReadCommitted)
	rig.Check(t, err)
	if !bytes.Equal(records[0].Value, data) {
		t.Errorf("the record's %d bytes are not the message's", len(records[0].Value))
	}
	rig.Check(t, emulator.WaitEmpty(p.topic))
}

func TestMissingSubscriptionFailsByName(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, kafka.DirectBootstrap(), nil)
	p.create(nil)
	p.awaitTask("FAILED", rig.SubscriptionPath(p.topic))
}

func TestReplayNeedsAnOffsetReset(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, kafka.DirectBootstrap(), nil)
	rig.Check(t, emulator.CreateSubscription(p.topic, p.topic, func(s *pubsubpb.Subscription) { s.RetainAckedMessages = true }))
	start := timestamppb.New(time.Now().Add(-time.Minute))
	rig.Check(t, p.toEmulator([]string{"0", "1", "2"}))
	p.create(nil)
	p.await("the acks", func() bool { return p.metric("acks_total") == 3 })

	replay := func(whileStopped func()) {
		rig.Check(t, p.Expect(http.StatusNoContent, http.MethodPut, path+"/stop", nil))
		rig.Check(t, p.WaitState(name, "STOPPED", 0))
		whileStopped()
		_, err := emulator.Subscriber.Seek(t.Context(), &pubsubpb.SeekRequest{
			Subscription: rig.SubscriptionPath(p.topic), Target: &pubsubpb.SeekRequest_Time{Time: start},
		})
		rig.Check(t, err)
		rig.Check(t, p.Expect(http.StatusAccepted, http.MethodPut, path+"/resume", nil))
	}
	replay(func() {
		p.await("the stored offset", func() bool {
			reply, err := p.Do(http.MethodGet, path+"/offsets", nil)
			return err == nil && bytes.Contains(reply.Body, []byte(`"message_id"`))
		})
	})
	p.await("suppressed redeliveries", func() bool { return p.metric("redeliveries_suppressed_total") >= 3 })
	if n := p.count(); n != 3 {
		t.Fatalf("%d records after a seek with no reset", n)
	}
	replay(func() { rig.Check(t, p.Expect(http.StatusOK, http.MethodDelete, path+"/offsets", nil)) })
	p.await("the replay", func() bool { return p.count() == 6 })
}

func TestGoogleClassWithJSONConverter(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	p.publish(&rig.Message{Data: []byte("hi"), Attributes: settings{"site": "a", "customer": "cust-7"}})
	config := settings{
		"connector.class": "com.google.pubsub.kafka.source.CloudPubSubSourceConnector", "cps.useEmulator": "true",
		"cps.project": rig.Project, "cps.subscription": p.topic, "kafka.topic": p.topic,
		"kafka.key.attribute": "customer", "kafka.partition.scheme": "hash_key", "kafka.partition.count": "2",
		"value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
	}
	rig.Check(t, p.CreateConnector(name, config))
	p.awaitTask("FAILED", "value.converter")

	rig.Check(t, p.Expect(http.StatusOK, http.MethodPatch, path+"/config", settings{
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
	}))
	records, err := kafka.WaitRecords(p.topic, 1, rig.ReadCommitted)
	rig.Check(t, err)
	got := fmt.Sprintf("%d %s %s", records[0].Partition, records[0].Key, records[0].Value)
	if want := `1 cust-7 {"message":"aGk=","site":"a"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDamagedBatchGoesToTheDeadLetterTopic(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	p.publish(&rig.Message{Data: []byte("junk"), Attributes: settings{"batch.type": "avro"}}, &rig.Message{Data: []byte("0")})
	p.create(settings{
		"connector.class":  "com.videoplaza.dataflow.pubsub.PubsubSourceConnector",
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": p.topic + "-dead", "errors.deadletterqueue.topic.replication.factor": "1",
	})
	letters, err := kafka.WaitRecords(p.topic+"-dead", 1, rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, emulator.WaitEmpty(p.topic))
	if extra := p.checkNumbers(1); extra != 0 || string(letters[0].Value) != "junk" {
		t.Errorf("%d extra records, and the dead letter %q", extra, letters[0].Value)
	}
}

func TestATransformThatNeedsFieldsIsRefused(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	chain := settings{
		"name": name, "errors.tolerance": "all",
		"transforms": "drop", "transforms.drop.type": "org.apache.kafka.connect.transforms.ReplaceField$Value", "transforms.drop.exclude": "ssn",
	}
	hoisted := merged(chain, settings{
		"transforms": "hoist,mask", "value.converter": "org.apache.kafka.connect.json.JsonConverter",
		"transforms.hoist.type": "org.apache.kafka.connect.transforms.HoistField$Value", "transforms.hoist.field": "body",
		"transforms.mask.type": "org.apache.kafka.connect.transforms.MaskField$Value", "transforms.mask.fields": "ssn",
	})
	for says, config := range map[string]settings{"transforms.drop": chain, "transforms.mask": hoisted} {
		reply, err := p.Do(http.MethodPut, path+"/config", p.config(config))
		if rig.Check(t, err); reply.Code != http.StatusBadRequest || !strings.Contains(string(reply.Body), says) {
			t.Errorf("want 400 and %s, got %v", says, reply)
		}
	}
}
