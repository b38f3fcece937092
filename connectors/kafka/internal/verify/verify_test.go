package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type config = map[string]string

// clusters each have the topic "log".
type clusters struct {
	t              *testing.T
	source, target *kafkatest.Rig
	request        Request
}

func newClusters(t *testing.T, sourceConfig, targetConfig config) *clusters {
	t.Parallel()
	c := &clusters{t: t, source: kafkatest.New(t, standin.KafkaOptions{Brokers: 2}), target: kafkatest.New(t, standin.KafkaOptions{})}
	c.source.Must(c.source.Kafka.CreateTopic("log", 2, sourceConfig))
	c.target.Must(c.target.Kafka.CreateTopic("log", 2, targetConfig))
	c.request = Request{Source: c.source.Client, Target: c.target.Client, ReadCommitted: true, Topics: []Topic{{Source: "log", Target: "log"}}}
	return c
}

var epoch = time.Now().Add(-time.Hour).Truncate(time.Millisecond)

// words makes a record of each "key=value", or a tombstone of each "key".
func words(text string) (records []*kgo.Record) {
	for word := range strings.FieldsSeq(text) {
		key, value, hasValue := strings.Cut(word, "=")
		r := &kgo.Record{Key: []byte(key), Timestamp: epoch.Add(time.Duration(key[0]) * time.Second)}
		if hasValue {
			r.Value = []byte(value)
		}
		records = append(records, r)
	}
	return records
}

func write(r *kafkatest.Rig, records []*kgo.Record, options ...kgo.Opt) {
	r.Helper()
	r.Must(r.Producer(options...).ProduceSync(r.Ctx, records...).FirstErr())
}

// begin leaves a transaction open.
func begin(r *kafkatest.Rig, text string) (end func(kgo.TransactionEndTry)) {
	producer := r.Producer(kgo.TransactionalID(text))
	r.Must(producer.BeginTransaction())
	r.Must(producer.ProduceSync(r.Ctx, words(text)...).FirstErr())
	return func(how kgo.TransactionEndTry) { r.Must(producer.EndTransaction(r.Ctx, how)) }
}

func (c *clusters) stored(offset int64) {
	c.request.Positions = map[kafka.TopicPartition]int64{{Topic: "log"}: offset}
}

func spell(f Finding) string {
	text := f.Kind + ": " + plural(f.Records, "record")
	for i, r := range []*Range{f.Source, f.Target} {
		if r != nil {
			if text += fmt.Sprintf(", %s %d", []string{"source", "target"}[i], r.From); r.Until > r.From+1 {
				text += fmt.Sprint("-", r.Until-1)
			}
		}
	}
	if f.Detail != "" {
		text += " (" + f.Detail + ")"
	}
	return text
}

// expect checks the verdict and partition 0's findings.
func (c *clusters) expect(verdict Verdict, findings ...string) Report {
	c.t.Helper()
	report, err := Run(c.source.Ctx, c.request)
	c.source.Must(err)
	var got []string
	if partitions := report.Topics[0].Partitions; len(partitions) > 0 {
		for _, f := range partitions[0].Findings {
			got = append(got, spell(f))
		}
	}
	if report.Verdict != verdict || !slices.Equal(got, findings) {
		c.t.Fatalf("got %s with %q, want %s with %q\n%+v", report.Verdict, got, verdict, findings, report)
	}
	return report
}

func (c *clusters) expectNote(report Report, text string) {
	c.t.Helper()
	if notes := strings.Join(report.Topics[0].Notes, "\n"); !strings.Contains(notes, text) {
		c.t.Errorf("the notes lack %q: %s", text, notes)
	}
}

func TestEveryCodecAndLargeRecordsAreCompared(t *testing.T) {
	large := config{"max.message.bytes": "8000000"}
	c := newClusters(t, large, large)
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for side, r := range []*kafkatest.Rig{c.source, c.target} {
		for i := range codecs {
			records := words("a=1 b= c d=big")
			records[3].Value = bytes.Repeat([]byte{byte(i)}, fetchBytes+1000)
			write(r, records, kgo.ProducerBatchCompression(codecs[(i+side)%len(codecs)]), kgo.ProducerBatchMaxBytes(4<<20))
		}
	}
	var last Progress
	c.request.Progress = func(p Progress) {
		if p.Done < last.Done || p.Done > p.Total {
			t.Errorf("%+v follows %+v", p, last)
		}
		last = p
	}
	report := c.expect(Whole)
	if report.Summary != "the copy is whole: 20 matched" || last != (Progress{40, 40}) || report.Bytes < 2*fetchBytes {
		t.Errorf("got %+v after %+v", report, last)
	}
}

func TestFaultsAreReportedApart(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1 b=1 c=1 d=1 e=1 f=1 g=1 h=1 i=1"))
	write(c.target, words("a=1 d=1 e=2 f=1 f=1 g=1 x=9 h=1"))
	c.stored(8)
	report := c.expect(Broken, "missing: 2 records, source 1-2", "changed: 1 record, source 4, target 2 (value)",
		"doubled: 1 record, source 5, target 4", "foreign: 1 record, target 6", "pending: 1 record, source 8")
	if want := (Counts{Matched: 5, Missing: 2, Changed: 1, Doubled: 1, Foreign: 1, Pending: 1}); report.Counts != want {
		t.Errorf("counted %+v", report.Counts)
	}
}

func TestEachVerdict(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1 b=1"))
	write(c.target, words("a=1"))
	c.expect(Behind, "pending: 1 record, source 1")
	c.request.Ends = map[kafka.TopicPartition]int64{{Topic: "log"}: 1}
	c.expect(Whole)
	c.request.Ends = nil
	c.stored(2)
	c.expect(Broken, "missing: 1 record, source 1")
	write(c.target, words("a=1 b=1"))
	c.expect(Doubled, "doubled: 1 record, source 0, target 1")
	write(c.target, words("x=9"))
	if report := c.expect(Broken, "doubled: 1 record, source 0, target 1", "foreign: 1 record, target 3"); report.Counts.Trailing != 1 ||
		!strings.Contains(report.Summary, "once producers have moved") {
		t.Errorf("got %+v", report)
	}
}

func TestAbortedRecordsCountAtTheConnectorsIsolation(t *testing.T) {
	c := newClusters(t, nil, nil)
	begin(c.source, "a=1 b=1")(kgo.TryCommit)
	begin(c.source, "c=1")(kgo.TryAbort)
	begin(c.target, "a=1")(kgo.TryAbort)
	begin(c.target, "a=1 b=1")(kgo.TryCommit)
	c.stored(5)
	c.expect(Whole)
	c.request.ReadCommitted = false
	c.expectNote(c.expect(Broken, "missing: 1 record, source 3"), "aborted records are ordinary ones in the copy")
}

func TestALateStartExcusesOnlyWhatWasNeverCopied(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1 b=1 c=1"))
	c.stored(3)
	c.request.StartsLate = "starting.offsets"
	c.expect(Incomparable, "skipped: 3 records, source 0-2 (starting.offsets began the copy after them)")
	write(c.target, words("b=1 c=1"))
	c.expect(Whole, "skipped: 1 record, source 0 (starting.offsets began the copy after them)")
	c.target.Must(c.target.Kafka.DeleteRecords("log", 0, 1))
	c.expect(Broken, "missing: 2 records, source 0-1 (the copy's log starts after them)")
}

func TestAWrongMapIsNoted(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1 b=1"))
	write(c.target, words("a=1 b=1"))
	c.request.Locate = func(_ kafka.TopicPartition, offset int64) (int64, bool) { return offset + 1, true }
	report := c.expect(Whole)
	if c.expectNote(report, "not where the offset map puts them"); !report.Topics[0].Partitions[0].MapWrong {
		t.Errorf("got %+v", report)
	}
}

func TestRecordsBehindAnOpenTransactionAreNotCalledMissing(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1"))
	begin(c.target, "x=9")
	write(c.target, words("a=1"))
	c.stored(1)
	c.expectNote(c.expect(Behind, "pending: 1 record, source 0"), "partition 0: a transaction is open on the target")
}

func TestTrimmedLogs(t *testing.T) {
	week, minute, oneByte := config{"retention.ms": "604800000"}, config{"retention.ms": "60000"}, config{"retention.bytes": "1"}
	for name, test := range map[string]struct {
		config  config
		verdict Verdict
		finding string
	}{
		"too early": {week, Broken, "missing: 1 record, source 1 (the copy's log starts after them)"},
		"by age":    {minute, Whole, "expired: 1 record, source 1 (the copy no longer has them, and they are older than the source's retention.ms)"},
		"by size":   {oneByte, Whole, "expired: 1 record, source 1 (the copy no longer has them, and holds the source's retention.bytes without them)"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusters(t, test.config, test.config)
			write(c.source, words("a=1 b=1 c=1"))
			write(c.target, words("a=1 b=1 c=1"))
			c.source.Must(c.source.Kafka.DeleteRecords("log", 0, 1))
			c.expect(Whole, "expired: 1 record, target 0 (the source no longer has them)")
			c.target.Must(c.target.Kafka.DeleteRecords("log", 0, 2))
			c.expect(test.verdict, test.finding)
		})
	}
}

func TestALogThatIsTrimmedMeanwhileIsComparedFromItsNewStart(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1 b=1"))
	write(c.target, words("a=1 b=1"))
	arrived, release := c.source.Stall(kmsg.Fetch)
	go func() {
		<-arrived
		if err := c.source.Kafka.DeleteRecords("log", 0, 1); err != nil {
			t.Error(err)
		}
		release()
	}()
	c.expect(Whole, "expired: 1 record, target 0 (the source no longer has them)")
}

func TestCompactedTopicsAreComparedByKey(t *testing.T) {
	compacted := config{"cleanup.policy": "compact"}
	c := newClusters(t, compacted, compacted)
	both := func(source, target string) {
		write(c.source, words(source))
		write(c.target, words(target))
	}
	both("a=1 b=1 c=1 a=2 b", "a=1 b=1 c=1 a=2 b")
	both("d=1", "d=1")
	c.source.Kafka.Compact()
	c.stored(6)
	c.expectNote(c.expect(Whole), "only each key's last record was compared")
	both("e=1 f=1 f=2", "e=2 f=1 f=2")
	both("g=1", "g=1")
	c.target.Kafka.Compact()
	c.stored(10)
	c.expect(Broken, "changed: 1 record, source 6, target 6 (value)")
}

func TestSettingsThatKeepLessBreakACopy(t *testing.T) {
	c := newClusters(t, config{"retention.ms": "-1", "segment.ms": "70000"}, config{"retention.ms": "86400000", "message.timestamp.type": "LogAppendTime"})
	write(c.source, words("a=1"))
	write(c.target, words("a=1"))
	report := c.expect(Broken)
	c.expectNote(report, "timestamps were not compared")
	if got := fmt.Sprint(report.Topics[0].Settings); got != "[{retention.ms -1 86400000} {message.timestamp.type CreateTime LogAppendTime}]" {
		t.Errorf("got %s", got)
	}
}

func TestLogAppendTimeOnBothSidesIsWhole(t *testing.T) {
	appendTime := config{"message.timestamp.type": "LogAppendTime"}
	c := newClusters(t, appendTime, appendTime)
	write(c.source, words("a=1"))
	written := time.Now().UnixMilli()
	c.source.Until("a later millisecond", func() bool { return time.Now().UnixMilli() > written })
	write(c.target, words("a=1"))
	c.expect(Whole)
}

func TestPartitionCounts(t *testing.T) {
	c := newClusters(t, nil, nil)
	c.target.Must(c.target.Kafka.CreateTopic("fewer", 1, nil))
	c.target.Must(c.target.Kafka.CreateTopic("more", 3, nil))
	c.request.Topics[0].Target = "fewer"
	if settings := c.expect(Broken).Topics[0].Settings; fmt.Sprint(settings) != "[{partitions 2 1}]" {
		t.Errorf("got %v", settings)
	}
	c.request.Topics[0].Partitions = []int32{0}
	c.expect(Whole)
	c.request.Topics[0] = Topic{Source: "log", Target: "absent"}
	c.expectNote(c.expect(Behind), `the target has no topic "absent"`)
	c.request.Topics[0].Target = "more"
	c.expectNote(c.expect(Whole), "the copy has 3 partitions")
	write(c.target, []*kgo.Record{{Topic: "more", Partition: 2}})
	if report := c.expect(Broken); report.Counts.Foreign != 1 {
		t.Errorf("counted %+v", report.Counts)
	}
	write(c.source, words("a=1"))
	c.stored(1)
	c.request.Topics[0].Target = "absent"
	c.expect(Broken, "missing: 1 record, source 0")
}

func TestAComparisonThatMeansNothingSaysSo(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1"))
	write(c.target, words("a=1"))
	c.request.Converted = "value.converter"
	c.expect(Whole)
	write(c.source, words("b=1"))
	write(c.target, words(`b="MQ=="`))
	c.expectNote(c.expect(Incomparable, "changed: 1 record, source 1, target 1 (value)"), "value.converter changes the bytes")
	c.request.Transformed = "transforms"
	if report := c.expect(Incomparable); !strings.Contains(report.Summary, "transforms may change") {
		t.Errorf("got %q", report.Summary)
	}
	c.request.Transformed, c.request.Topics = "", []Topic{{Source: "log", Target: "log"}, {Source: "other", Target: "log"}}
	c.expectNote(c.expect(Incomparable), "several topics")
	c.request.Topics = nil
	if report, err := Run(c.source.Ctx, c.request); err != nil || report.Verdict != Incomparable {
		t.Errorf("with no topic: %+v, %v", report, err)
	}
}

func TestBrokersThatFail(t *testing.T) {
	c := newClusters(t, nil, nil)
	write(c.source, words("a=1"))
	write(c.target, words("a=1"))
	c.source.Fault(kmsg.Fetch, kerr.NotLeaderForPartition, 3)
	c.expect(Whole)

	fault := c.target.Fault(kmsg.DescribeConfigs, kerr.TopicAuthorizationFailed, -1)
	c.expectNote(c.expect(Incomparable), "grant DescribeConfigs")
	fault.Remove()

	c.target.Fault(kmsg.Fetch, kerr.TopicAuthorizationFailed, 1)
	_, err := Run(c.source.Ctx, c.request)
	kafkatest.Mentions(t, err, "target cluster", "grant Read", "log")

	ctx, cancel := context.WithCancel(c.source.Ctx)
	arrived, release := c.target.Stall(kmsg.Fetch)
	go func() { <-arrived; cancel() }()
	if _, err := Run(ctx, c.request); !errors.Is(err, context.Canceled) {
		t.Errorf("a canceled run returned %v", err)
	}
	release()

	c.request.Source = c.source.NewClient("request.timeout.ms=1000")
	c.source.Fault(kmsg.Fetch, kerr.NotLeaderForPartition, -1)
	_, err = Run(c.source.Ctx, c.request)
	kafkatest.Mentions(t, err, "source cluster", "log-0")
}

// Fetch buffers are reused, also between partitions, while a search goes back and forth.
func TestFaultsThatSpanManyFetches(t *testing.T) {
	c := newClusters(t, nil, nil)
	part := func(partition int32, from, until int) (records []*kgo.Record) {
		for i := from; i < until; i++ {
			records = append(records, &kgo.Record{Partition: partition, Timestamp: epoch, Value: fmt.Appendf(nil, "%d %1000d", partition, i)})
		}
		return records
	}
	for p := range int32(2) {
		plain := kgo.ProducerBatchCompression(kgo.NoCompression())
		write(c.source, part(p, 0, 8000), plain, kgo.ProducerBatchMaxBytes(100_000))
		write(c.target, slices.Concat(part(p, 0, 1000), part(p, 3500, 7000), part(p, 4000, 8000), part(p, 5, 6)), plain, kgo.ProducerBatchMaxBytes(70_000))
	}
	report := c.expect(Broken, "missing: 2500 records, source 1000-3499", "doubled: 3000 records, source 4000-6999, target 4500-7499",
		"doubled: 1 record, source 5, target 8500")
	if want := (Counts{Matched: 11000, Missing: 5000, Doubled: 6002}); report.Counts != want {
		t.Errorf("counted %+v", report.Counts)
	}
}
