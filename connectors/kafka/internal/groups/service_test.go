package groups

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
)

var logZero = kafka.TopicPartition{Topic: "log"}

// pair is two clusters, with the topic "log" copied under its own name.
type pair struct {
	*testing.T
	source, target *kafkatest.Rig
	service        *Service
}

// newPair has source records 0 to 99, and those from 10 on at the target's 0 to 89.
func newPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{T: t, source: kafkatest.NewWithLog(t, 2, 1), target: kafkatest.NewWithLog(t, 2, 1)}
	p.service = Open(Config{
		Source: p.source.Client, Target: p.target.Client, MapTopic: "map", SyncsTopic: "syncs", Syncs: p.source.Client,
		TargetOf: func(tp kafka.TopicPartition) (string, bool, error) { return tp.Topic, tp.Topic != "private", nil },
	})
	t.Cleanup(p.service.Close)
	putNumbered(p.source, 0, 100)
	putNumbered(p.target, 10, 100)
	return p
}

func put(r *kafkatest.Rig, records ...*kgo.Record) {
	r.Helper()
	r.Must(r.Producer(kgo.AllowAutoTopicCreation()).ProduceSync(r.Ctx, records...).FirstErr())
}

func putNumbered(r *kafkatest.Rig, from, to int64) {
	var records []*kgo.Record
	for n := from; n < to; n++ {
		records = append(records, &kgo.Record{Value: fmt.Append(nil, n), Timestamp: time.Unix(1_700_000_000+n, 0)})
	}
	put(r, records...)
}

func (p *pair) sync(upstream, downstream int64) {
	p.syncAt(time.Now().Add(-time.Hour), upstream, downstream)
}

func (p *pair) syncAt(at time.Time, upstream, downstream int64) {
	s := mm2.OffsetSync{Topic: "log", Upstream: upstream, Downstream: downstream}
	put(p.source, &kgo.Record{Topic: "syncs", Timestamp: at, Key: s.Key(), Value: s.Value()})
}

// mapRun writes a map of source offsets from to to, which lie at target onward.
func (p *pair) mapRun(from, to, target int64, then ...func(*offsetmap.Partition)) {
	id := offsetmap.ID{Connector: "c", Topic: "log", TargetTopic: "log"}
	source, err := p.source.Client.Topic(p.source.Ctx, "log")
	p.source.Must(err)
	copied, err := p.target.Client.Topic(p.target.Ctx, "log")
	p.target.Must(err)
	writer := offsetmap.NewWriter(offsetmap.Config{Owner: 1, Transactional: true}, []offsetmap.ID{id})
	partition, err := writer.Begin(nil, id, offsetmap.Start{Next: from, TargetEnd: target, SourceID: source.ID, TargetID: copied.ID})
	p.target.Must(err)
	partition.Copied(from, target, to-from)
	for _, change := range then {
		change(partition)
	}
	for _, record := range writer.Flush() {
		put(p.target, &kgo.Record{Topic: "map", Key: record.Key, Value: record.Value})
	}
}

func commit(r *kafkatest.Rig, group string, offset int64) {
	r.Helper()
	r.Must(admin.CommitToGroup(r.Ctx, r.Client, group, admin.Commits{logZero: {Offset: offset, Metadata: "of " + group}}))
}

func (p *pair) translate(names ...string) []Group {
	p.Helper()
	found, err := p.service.Translate(p.source.Ctx, names)
	p.source.Must(err)
	return found
}

// expect checks the translation of a source offset. why is "" for an exact one.
func (p *pair) expect(offset, want int64, why string) Partition {
	p.Helper()
	commit(p.source, "g", offset)
	got := p.translate("g")[0].Partitions[0]
	if got.Offset != want || got.Exact != (why == "") || !strings.Contains(got.Why, why) {
		p.Fatalf("offset %d gives %+v, want %d and reason %q", offset, got.Translation, want, why)
	}
	return got
}

func (p *pair) move(rewind bool, names ...string) []Group {
	p.Helper()
	found := p.translate(names...)
	p.target.Must(p.service.Commit(p.target.Ctx, found, rewind))
	return found
}

func (p *pair) onTarget(group string) admin.Commits {
	answers, err := admin.CommitsOfGroups(p.target.Ctx, p.target.Client, []string{group})
	p.target.Must(errors.Join(err, answers[group].Err))
	return answers[group].Value
}

func TestMapComesFirstAndSyncsCoverTheRest(t *testing.T) {
	p := newPair(t)
	p.expect(50, None, "neither")
	p.mapRun(40, 60, 30)
	p.expect(50, 40, "")
	p.expect(25, 0, "begins at")
	p.expect(90, 50, "only up to")
	p.sync(20, 10)
	p.sync(45, 35)
	p.sync(80, 70)
	p.expect(25, 11, "begins at")
	p.expect(50, 40, "")
	p.expect(70, 50, "only up to") // the map's answer is the later one
	p.expect(81, 71, "")
	if ahead := p.expect(90, 71, "only up to"); ahead.Pending {
		t.Error("the group is pending, though the copy goes on without the map")
	}
}

func TestSyncsDoNotRunAheadOfAMapThatIsBeingWritten(t *testing.T) {
	p := newPair(t)
	p.mapRun(10, 60, 0)
	putNumbered(p.target, 70, 71) // a replaced task's late copy, at 90
	p.syncAt(time.Now(), 70, 90)
	if ahead := p.expect(71, 50, "only up to"); !ahead.Pending {
		t.Error("a group ahead of the copy is not pending")
	}
	p.service.waits[logZero] = wait{50, time.Now().Add(-longestPending)}
	if ahead := p.expect(71, 50, "only up to"); ahead.Pending {
		t.Error("the group is still pending, though the map stands still")
	}
}

func TestSyncsAreNotUsedForReroutedRecords(t *testing.T) {
	p := newPair(t)
	p.mapRun(10, 60, 0, (*offsetmap.Partition).Void)
	p.sync(20, 10)
	p.expect(20, None, "transform")
}

func TestSyncsOfADeletedTargetTopicDoNotSkip(t *testing.T) {
	for name, firstCopy := range map[string]int64{"the new topic is shorter": 98, "the new topic is longer": 60} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.sync(20, 10)
			p.sync(30, 20)
			p.expect(25, 11, "sparse")
			p.target.Must(p.target.Kafka.DeleteTopic("log"))
			p.expect(25, None, "the target has no partition log-0")
			p.target.Must(p.target.Kafka.CreateTopic("log", 1, nil))
			putNumbered(p.target, firstCopy, 100)
			p.expect(25, None, "neither")
			p.expect(99, None, "neither")
			p.sync(99, 99-firstCopy)
			p.expect(100, 100-firstCopy, "")
		})
	}
}

func TestAStaleSyncBeforeAGoodOneIsNotUsed(t *testing.T) {
	p := newPair(t)
	p.sync(3, 3) // record 13 is there
	p.sync(50, 40)
	p.expect(50, 40, "")
	p.expect(5, 0, "older than")
	p.expect(51, 41, "")
}

func TestADeniedMapIsNamedAndSyncsAreUsed(t *testing.T) {
	p := newPair(t)
	p.mapRun(10, 100, 0)
	p.sync(20, 10)
	denial := p.target.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "map", Err: kerr.TopicAuthorizationFailed, Count: -1})
	p.expect(50, 11, `Read on topic "map"`)
	denial.Remove()
	p.expect(50, 40, "")
}

func TestCommitOnlyRaisesUnlessToldToRewind(t *testing.T) {
	p := newPair(t)
	p.mapRun(10, 100, 0)
	for _, step := range []struct {
		source, want  int64
		rewind, moved bool
	}{{50, 40, false, true}, {50, 40, false, false}, {100, 90, false, true}, {20, 90, false, false}, {20, 10, true, true}} {
		commit(p.source, "g", step.source)
		g := p.move(step.rewind, "g")[0]
		if got := p.onTarget("g")[logZero]; g.Err != nil || got != (admin.Commit{Offset: step.want, Metadata: "of g"}) ||
			g.Partitions[0].Moved != step.moved || g.Partitions[0].Current != step.want {
			t.Fatalf("%+v: the target has %+v, and the result is %+v", step, got, g)
		}
		var notices string
		p.service.Report([]Group{g}, func(_, text string) { notices += text })
		if ahead := step.want > step.source-10; strings.Contains(notices, `"g" on log-0 is at 90, not 10`) != ahead || !ahead && notices != "" {
			t.Errorf("%+v: the notices are %q", step, notices)
		}
	}
}

func TestALiveGroupIsNotTouched(t *testing.T) {
	for name, options := range map[string][]kgo.Opt{"classic": nil, "consumer protocol": {kgo.ServerSideBalancer()}} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.mapRun(10, 100, 0)
			commit(p.source, "g", 50)
			member := p.target.Producer(slices.Concat(options, []kgo.Opt{kgo.ConsumerGroup("g"), kgo.ConsumeTopics("log"), kgo.DisableAutoCommit()})...)
			p.target.Must(member.PollRecords(p.target.Ctx, 1).Err())
			commits := p.target.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Observe: true, Count: -1})
			if g := p.move(true, "g")[0]; !errors.Is(g.Err, ErrLive) || g.TargetMembers != 1 || commits.Hits() != 0 {
				t.Fatalf("%+v, after %d commits", g, commits.Hits())
			}
			member.Close()
			if g := p.move(false, "g")[0]; g.Err != nil || p.onTarget("g")[logZero].Offset != 40 || commits.Hits() == 0 {
				t.Fatalf("once it is empty: %+v", g)
			}
		})
	}
}

func TestOneGroupsProblemHoldsUpNoOther(t *testing.T) {
	p := newPair(t)
	p.mapRun(10, 100, 0)
	for _, group := range []string{"denied", "hidden", "joining", "sound"} {
		commit(p.source, group, 50)
	}
	for group, fault := range map[string]kfake.Fault{
		"denied":  {Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed},
		"hidden":  {Keys: []kmsg.Key{kmsg.DescribeGroups}, Err: kerr.GroupAuthorizationFailed},
		"joining": {Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownMemberID},
	} {
		fault.Group, fault.Count = group, -1
		p.target.Kafka.Fault(fault)
	}
	found := p.move(false, "sound", "denied", "hidden", "joining")
	kafkatest.Mentions(t, found[0].Err, "on the target", `Read on group "denied"`)
	kafkatest.Mentions(t, found[1].Err, `Describe on group "hidden"`)
	if !errors.Is(found[2].Err, ErrLive) || found[3].Err != nil || !found[3].Partitions[0].Moved || len(p.onTarget("hidden")) != 0 {
		t.Errorf("%+v", found)
	}
}

func TestManyGroupsTakeFewRequests(t *testing.T) {
	const count = 1000
	p := newPair(t)
	p.mapRun(10, 100, 0)
	for i := range int64(count) {
		commit(p.source, fmt.Sprint("g", i), 10+i%90)
	}
	commit(p.source, "other", 10)
	names, err := p.service.List(p.source.Ctx, func(group string) (bool, error) { return group != "other", nil })
	if p.source.Must(err); len(names) != count {
		t.Fatalf("%d groups are listed", len(names))
	}
	requests := kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator, kmsg.OffsetFetch, kmsg.OffsetCommit, kmsg.DescribeGroups}, Observe: true, Count: -1}
	firstRound := p.target.Kafka.Fault(requests)
	for _, g := range p.move(false, names...) {
		if at := g.Partitions[0]; g.Err != nil || !at.Moved || at.Current != at.SourceOffset-10 {
			t.Fatalf("%+v", g)
		}
	}
	if n := firstRound.Hits(); n < count || n > count*5/4 {
		t.Errorf("moving %d new groups took %d requests", count, n)
	}
	firstRound.Remove()
	onSource, onTarget := p.source.Kafka.Fault(requests), p.target.Kafka.Fault(requests)
	p.move(false, names...)
	if a, b := onSource.Hits(), onTarget.Hits(); a == 0 || b == 0 || a+b > count/20 {
		t.Errorf("a round in which no group moves took %d and %d requests", a, b)
	}
}

func TestFromCheckpointsNeedsNoSource(t *testing.T) {
	p := newPair(t)
	p.mapRun(40, 100, 30)
	for _, c := range []mm2.Checkpoint{
		{Group: "a", Topic: "log", Upstream: 50, Downstream: 40},
		{Group: "a", Topic: "log", Upstream: 70, Downstream: 45}, // the copy went on after it
		{Group: "b", Topic: "log", Upstream: 25, Downstream: 11}, // from before the map
		{Group: "c", Topic: "log", Upstream: 70, Downstream: 20}, // perhaps of a deleted source topic
		{Group: "d", Topic: "private", Upstream: 1, Downstream: 1},
	} {
		put(p.target, &kgo.Record{Topic: "checkpoints", Key: c.Key(), Value: c.Value()}, &kgo.Record{Topic: "checkpoints", Key: c.Key()})
	}
	p.source.Client.Close()
	found, err := p.service.FromCheckpoints(p.target.Ctx, "checkpoints", nil, func(topic string) string { return topic })
	p.target.Must(err)
	var got []string
	for g, at := range partitionsIn(found) {
		got = append(got, fmt.Sprint(g.Name, " ", at.Offset, at.Exact))
	}
	if want := []string{"a 60 true", "b 11 false", "c 20 false"}; !slices.Equal(got, want) {
		t.Errorf("%q, want %q", got, want)
	}
}
