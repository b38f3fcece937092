package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
)

const (
	cooperative = "consumer.override.partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
	rareCommits = "worker.offset.flush.interval.ms=600000"
)

func TestTasksSharePartitionsWithNoGapAndNoDuplicate(t *testing.T) {
	for _, assignor := range []string{"RangeAssignor", "CooperativeStickyAssignor", "RoundRobinAssignor", "StickyAssignor"} {
		t.Run(assignor, func(t *testing.T) {
			b, want := newBench(t, 4), []string(nil)
			round := func() {
				for p := range int32(4) {
					want = append(want, fmt.Sprintf("%02d", len(want)))
					b.write(p, want[len(want)-1])
				}
			}
			settings := []string{"consumer.override.partition.assignment.strategy=" + assignor, rareCommits, "worker.task.shutdown.graceful.timeout.ms=30000"}
			first := b.start(new(script), settings...)
			round()
			b.await("4", first.owns)
			second := b.start(new(script), settings...)
			round()
			b.await("2", second.owns)
			round()
			if revoked := strings.Count(first.called(), "Assigned") > 1; revoked == (assignor == "CooperativeStickyAssignor") && first.owns() == "2" {
				t.Errorf("the first task's calls were %s", first.called())
			}
			first.stop()
			round()
			b.await(strings.Join(want, " "), func() string {
				return strings.Join(slices.Sorted(slices.Values(strings.Fields(first.sorted()+" "+second.sorted()))), " ")
			})
		})
	}
}

// In Java, revoking some partitions forgot where the others had to go back to.
func TestAFailedPreCommitRewindsAlsoAfterAPartialRevocation(t *testing.T) {
	b := newBench(t, 2)
	var fail atomic.Bool
	first := b.start(&script{preCommit: func(map[connect.TopicPartition]int64) (map[connect.TopicPartition]int64, error) {
		if fail.Swap(false) {
			return nil, errDown
		}
		return nil, nil
	}}, cooperative)
	b.write(0, "a")
	b.write(1, "a")
	b.await("a a", first.sorted)
	second := b.start(new(script), cooperative)
	b.await("a", second.sorted)
	fail.Store(true)
	b.await("a a a", first.sorted)
}

// In Java, the late answer to a commit has overwritten newer offsets.
func TestACommitThatArrivesLateDoesNotUndoANewerOne(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a")
	r := b.start(new(script), "worker.offset.flush.timeout.ms=500")
	b.await("map[log-0:1]", b.committed)
	arrived, release := b.Stall(kmsg.OffsetCommit)
	b.write(0, "b")
	<-arrived
	b.write(0, "c")
	b.await("map[log-0:3]", b.committed)
	release()
	r.stop()
	b.await("map[log-0:3]", b.committed)
}

// In Java, a task could undo the user's pause.
func TestAPauseHoldsThroughRetriesAndRebalances(t *testing.T) {
	b, failing := newBench(t, 2), yes()
	b.write(0, "a")
	r := b.start(&script{decide: unless("a", failing, connect.Unsent, errDown)})
	r.awaitText(r.trouble, "is down")
	r.SetPaused(true)
	b.await("true", r.paused)
	failing.Store(false)
	b.write(1, "b")
	other := b.start(&script{decide: func(*connect.SinkRecord) (connect.Result, error) { return connect.Unsent, errDown }})
	b.await("1", other.owns)
	other.stop()
	b.await("2", r.owns)
	r.consumer.SetPaused([]connect.TopicPartition{{Topic: "log"}}, true)
	r.consumer.SetPaused([]connect.TopicPartition{{Topic: "log"}}, false)
	b.await("2", r.lag)
	b.await("", r.sorted)
	r.SetPaused(false)
	b.await("a b", r.sorted)
}

// In Java, a task that hung kept its consumer, and so its partitions.
func TestATaskThatHangsStillLeavesTheGroup(t *testing.T) {
	for name, rebalance := range map[string]bool{"at a stop": false, "at a rebalance": true} {
		t.Run(name, func(t *testing.T) {
			b, never := newBench(t, 1), make(chan struct{})
			defer close(never)
			b.write(0, "a")
			hung := b.start(&script{put: func(context.Context, []connect.SinkRecord, func()) error { <-never; return errDown }},
				"consumer.override.session.timeout.ms=120000", "consumer.override.max.poll.interval.ms=10", "worker.offset.flush.timeout.ms=1000")
			hung.awaitText(hung.called, "Put")
			if !rebalance {
				hung.stop()
			}
			b.await("a", b.start(new(script)).inOrder)
			if rebalance {
				hung.failsWith("abandoned")
			}
		})
	}
}

func TestAnEvictedTaskCommitsNothingAndJoinsAgain(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a")
	r := b.start(new(script), rareCommits)
	b.await("a", r.inOrder)
	b.Until("its confirmation", func() bool { return r.Stats().Written == 1 })
	b.Fault(kmsg.Heartbeat, kerr.IllegalGeneration, 1)
	b.await("a a", r.inOrder)
	b.await("map[]", b.committed)
}

func TestTopicsAndPartitionsThatAppearAreRead(t *testing.T) {
	for _, subscription := range [][]string{{"topics=log, logs,,log"}, {"topics=", "topics.regex=log.*"}} {
		t.Run(subscription[len(subscription)-1], func(t *testing.T) {
			b := newBench(t, 1)
			b.create("log-configs", 1)
			r := b.start(new(script), subscription...)
			b.await("1", r.owns)
			if len(subscription) == 1 {
				r.awaitText(r.notice, `do not exist, and will be read once they do: ["logs"]`)
			}
			b.create("logs", 2)
			b.await("3", r.owns)
			b.Must(admin.GrowTopic(b.Ctx, b.Client, "log", 2))
			b.await("4", r.owns)
			b.await("map[topics:]", r.notice)
		})
	}
}

func TestAnOffsetOutsideTheLogFollowsAutoOffsetResetAndIsReported(t *testing.T) {
	for reset, want := range map[string]string{"earliest": "a b c", "latest": "c", "none": ""} {
		t.Run(reset, func(t *testing.T) {
			b := newBench(t, 1)
			b.write(0, "a", "b")
			b.Must(admin.CommitGroupOffsets(b.Ctx, b.Client, "connect-c", map[kafka.TopicPartition]int64{{Topic: "log"}: 50}))
			r := b.start(new(script), "consumer.override.auto.offset.reset="+reset)
			if reset == "none" {
				r.failsWith("offset 50", "log-0", "auto.offset.reset")
				return
			}
			r.awaitText(r.notice, "offset 50 is past the end of log-0")
			b.write(0, "c")
			b.await(want, r.inOrder)
			b.await("map[log-0:3]", b.committed)
		})
	}
}

func TestATopicThatIsMadeAnewIsReadFromItsStart(t *testing.T) {
	b := newBench(t, 1)
	b.write(0, "a", "b")
	r := b.start(new(script), "consumer.override.metadata.max.age.ms=60000")
	b.await("map[log-0:2]", b.committed)
	r.SetPaused(true)
	b.await("true", r.paused)
	b.deleteLog()
	b.create("log", 1)
	b.producer = b.Producer()
	b.write(0, "c", "d", "e")
	r.SetPaused(false)
	b.await("a b c d e", r.inOrder)
}

func TestAbortedRecordsAndMarkersAreCommittedButNotDelivered(t *testing.T) {
	b := newBench(t, 1)
	producer := b.Producer(kgo.TransactionalID("t"))
	for value, end := range map[string]kgo.TransactionEndTry{"aborted": kgo.TryAbort, "kept": kgo.TryCommit} {
		b.Must(producer.BeginTransaction())
		b.Put(producer, 0, value)
		b.Must(producer.EndTransaction(b.Ctx, end))
	}
	r := b.start(new(script))
	b.await("map[log-0:4]", b.committed)
	b.await("kept", r.inOrder)
}

func TestReadingFollowsALeaderAndOutlastsErrors(t *testing.T) {
	b := newBench(t, 1)
	r := b.start(new(script))
	for i, value := range []string{"a", "b", "c"} {
		b.Fault(kmsg.Fetch, kerr.NotLeaderForPartition, 2)
		b.Must(b.Kafka.MoveTopicPartition("log", 0, int32(i%2)))
		b.write(0, value)
		r.awaitText(r.inOrder, value)
	}
	b.await("a b c", r.inOrder)
	b.await("<nil>", r.trouble)
	b.Fault(kmsg.Fetch, kerr.TopicAuthorizationFailed, -1)
	b.write(0, "d")
	r.failsWith("log-0", "grant Read")
}

func TestReadingOwnDeadLettersIsAProblemOfTheSubscription(t *testing.T) {
	b := newBench(t, 1)
	for _, key := range []string{"topics", "topics.regex"} {
		_, report := b.load(new(script), "topics=", key+"=dead", "errors.deadletterqueue.topic.name=dead")
		if len(report.Problems) != 1 || report.Problems[0].Key != key {
			t.Errorf("got %q, want one problem on %s, as in Java", report.Problems, key)
		}
	}
}

func TestConfigsThatCannotWorkAreRefused(t *testing.T) {
	b := newBench(t, 1)
	b.plugins.Converters = []connect.ConverterPlugin{{Class: "WriteOnly", New: func() connect.Converter { return struct{ connect.Converter }{flaky{}} }}}
	for want, settings := range map[string][]string{
		"one of topics or topics.regex":   {"topics= ,"},
		"mutually exclusive":              {"topics.regex=x"},
		"for a pattern, use topics.regex": {"topics=log.*"},
		"among the sink's own topics,":    {"errors.deadletterqueue.topic.name=log"},
		"own topics.regex":                {"topics=", "topics.regex=d.*", "errors.deadletterqueue.topic.name=dead"},
		"only writes":                     {"value.converter=WriteOnly"},
		"at least once":                   {"exactly.once.support=required"},
		"use RangeAssignor":               {"worker.consumer.partition.assignment.strategy=com.example.Own"},
		"permits no overrides":            {"worker.connector.client.config.override.policy=None", "consumer.override.group.id=g"},
		"under session.timeout.ms":        {"consumer.override.session.timeout.ms=10"},
	} {
		_, report := b.load(new(script), settings...)
		kafkatest.Mentions(t, report.Err(), want)
	}
}
