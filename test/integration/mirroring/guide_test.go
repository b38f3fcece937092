//go:build integration

package mirroring

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestTheGuideMovesSixTopicsAndTwoGroups(t *testing.T) {
	t.Parallel()
	shop := rig.Name("guide")
	topics := guideTopics(t, shop)
	billing, audit := shop+"-billing", shop+"-audit"
	read := map[string][]*kgo.Record{}
	var all []*kgo.Record

	page := openGuide(t, shop, source, target)
	cutover := page.move(shop, func() {
		rig.Check(t, source.ProduceCommitted(guideRecords(shop+"-transactional", 1, 50)...))
		rig.Check(t, source.ProduceAborted(guideRecords(shop+"-transactional", 1, 10)...))
		// One group is half-way through every partition.
		for _, topic := range topics {
			records, err := source.Read(topic, rig.ReadCommitted)
			rig.Check(t, err)
			all = append(all, records...)
			read[billing] = append(read[billing], guideCommitHalf(t, source, billing, topic, records)...)
		}
		// The other is wherever a consumer stands after half of all records.
		consumer := source.NewMember(t, audit, topics...)
		var err error
		read[audit], err = consumer.Consume(len(all) / 2)
		rig.Check(t, err)
		consumer.Stop()
	})

	later := guideRecords(shop+"-empty", 0, 3)
	rig.Check(t, target.Produce(later...))
	all = append(all, later...)
	for group, before := range read {
		guideReadsTheRest(t, target, group, topics, before, all)
	}

	// The consumers are still live, and have moved on.
	page.run(cutover, "Already cut over. Nothing was changed.")
	for group := range read {
		guideHasNothingLeft(t, target, group, topics)
	}
}

func TestTheGuideFailsOverAndBack(t *testing.T) {
	t.Parallel()
	shop := rig.Name("guide")
	topic, group, flow := shop+"-orders", shop+"-billing", "/main"+shop+"/standby"+shop
	rig.Check(t, source.CreateTopic(topic, 1, nil))
	rig.Check(t, source.Produce(guideRecords(topic, 0, 30)...))
	rig.Check(t, source.Trim(topic, 0, 30))
	all := guideRecords(topic, 0, 400)
	rig.Check(t, source.Produce(all...))
	read := guideCommitHalf(t, source, group, topic, all)

	page := openGuide(t, shop, source, target)
	blocks := page.section("Fail over", 2)
	standby := page.start(blocks[0], flow, "MirrorSourceConnector")
	_, err := target.WaitRecords(topic, len(all), rig.ReadCommitted)
	rig.Check(t, err)
	_, err = target.WaitRecords("main"+shop+".checkpoints.internal", 1, rig.ReadCommitted)
	rig.Check(t, err)
	page.run("penstock mirror verify MirrorSourceConnector --url " + page.url + flow + "\n") // it waits for the offset map

	page.run(blocks[1], "Committed 1 offset.")
	rig.Check(t, target.WaitGroupOffsets(group, topic, map[int32]int64{0: 200}))
	consumer := target.NewMember(t, group, topic)
	more, err := consumer.Consume(100)
	rig.Check(t, err)
	consumer.Stop()
	later := guideRecords(topic, 0, 50)
	rig.Check(t, target.Produce(later...))

	_, err = standby.Term()
	rig.Check(t, err)
	_, err = source.Admin.DeleteTopic(t.Context(), topic)
	rig.Check(t, err)
	rig.Check(t, source.WaitGroupOffsets(group, topic, nil))
	openGuide(t, shop, target, source).move(shop, func() {})
	guideReadsTheRest(t, source, group, []string{topic}, append(read, more...), append(all, later...))
}

// guideTopics fills the six topics on the source.
func guideTopics(t *testing.T, shop string) (topics []string) {
	create := func(name string, partitions int, config settings) string {
		topics = append(topics, shop+"-"+name)
		rig.Check(t, source.CreateTopic(shop+"-"+name, partitions, config))
		return shop + "-" + name
	}
	produce := func(records []*kgo.Record, options ...kgo.Opt) {
		client, err := source.Client(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
		rig.Check(t, err)
		defer client.Close()
		rig.Check(t, client.ProduceSync(t.Context(), records...).FirstErr())
	}

	// Every other key is written again. A record that is an hour younger starts a
	// new segment, which lets the cleaner at the old one.
	compacted := create("compacted", 1, settings{"cleanup.policy": "compact", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0"})
	old := guideRecords(compacted, 0, 300)
	for i, record := range old {
		if record.Timestamp = time.Now().Add(-time.Hour); i >= 200 {
			record.Key = old[2*(i-200)].Key
		}
	}
	produce(old)
	produce(guideRecords(compacted, 0, 1))

	transactional := create("transactional", 2, nil)
	for range 3 {
		rig.Check(t, source.ProduceCommitted(append(guideRecords(transactional, 0, 40), guideRecords(transactional, 1, 25)...)...))
		rig.Check(t, source.ProduceAborted(guideRecords(transactional, 0, 15)...))
	}

	trimmed := create("trimmed", 1, nil)
	produce(guideRecords(trimmed, 0, 500))
	rig.Check(t, source.Trim(trimmed, 0, 217))

	zstd := create("zstd", 2, nil)
	produce(append(guideRecords(zstd, 0, 300), guideRecords(zstd, 1, 200)...), kgo.ProducerBatchCompression(kgo.ZstdCompression()))

	large := guideRecords(create("large", 1, settings{"max.message.bytes": "4000000"}), 0, 4)
	for _, record := range large {
		record.Value = append(record.Value, make([]byte, 3<<20)...)
	}
	produce(large, kgo.ProducerBatchMaxBytes(4_000_000), kgo.ProducerBatchCompression(kgo.NoCompression()))

	create("empty", 1, nil)

	rig.Eventually(t, rig.Patience, func() error {
		left, err := source.Read(compacted, rig.ReadCommitted)
		if err == nil && len(left) != 201 {
			return fmt.Errorf("compaction has left %d records", len(left))
		}
		return err
	})
	return topics
}

// guideRecords have keys and values that no other record has.
func guideRecords(topic string, partition int32, n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: []byte(rand.Text()), Value: []byte(rand.Text())}
	}
	return records
}

// guideCommitHalf commits past the first half of each partition, and returns those records.
func guideCommitHalf(t *testing.T, cluster *rig.Kafka, group, topic string, records []*kgo.Record) (read []*kgo.Record) {
	byPartition, offsets := map[int32][]*kgo.Record{}, map[int32]int64{0: 0}
	for _, record := range records {
		byPartition[record.Partition] = append(byPartition[record.Partition], record)
	}
	for partition, records := range byPartition {
		half := records[:len(records)/2]
		read, offsets[partition] = append(read, half...), half[len(half)-1].Offset+1
	}
	rig.Check(t, cluster.CommitOffsets(group, topic, offsets))
	return read
}

// guideReadsTheRest starts a consumer, which stays, and checks that the group has
// then seen each record once, and each partition in order.
func guideReadsTheRest(t *testing.T, cluster *rig.Kafka, group string, topics []string, before, all []*kgo.Record) {
	t.Helper()
	byPartition := func(records []*kgo.Record) map[string][]string {
		found := map[string][]string{}
		for _, r := range records {
			name := fmt.Sprintf("%s-%d", r.Topic, r.Partition)
			found[name] = append(found[name], fmt.Sprintf("%s %.26s %d", r.Key, r.Value, len(r.Value)))
		}
		return found
	}
	// Counted first, since a consumer would wait long for a record that was skipped.
	if waiting := len(guideUnread(t, cluster, group, topics)); waiting != len(all)-len(before) {
		t.Fatalf("group %s has read %d of %d records, and %d wait for it", group, len(before), len(all), waiting)
	}
	after, err := cluster.NewMember(t, group, topics...).Consume(len(all) - len(before))
	rig.Check(t, err)
	got, want := byPartition(slices.Concat(before, after)), byPartition(all)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if !slices.Equal(got[name], want[name]) {
			t.Errorf("group %s in %s saw\n%s\nand not\n%s", group, name, strings.Join(got[name], "\n"), strings.Join(want[name], "\n"))
		}
	}
	guideHasNothingLeft(t, cluster, group, topics)
}

func guideUnread(t *testing.T, cluster *rig.Kafka, group string, topics []string) (unread []*kgo.Record) {
	t.Helper()
	for _, topic := range topics {
		records, err := cluster.ReadAsGroup(group, topic, rig.ReadCommitted)
		rig.Check(t, err)
		unread = append(unread, records...)
	}
	return unread
}

func guideHasNothingLeft(t *testing.T, cluster *rig.Kafka, group string, topics []string) {
	t.Helper()
	if left := guideUnread(t, cluster, group, topics); len(left) > 0 {
		t.Errorf("group %s would read %d more records", group, len(left))
	}
}
