package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

// journal is a script that writes to topic "journal" where each of its records landed.
type journal struct {
	*script
	off atomic.Bool
}

type journalTask struct {
	*scriptTask
	off *atomic.Bool
	env connect.Env

	noted   sync.Mutex
	settled []connect.Record
}

func withJournal(r *brokerRun) *journal {
	j := &journal{script: r.source}
	r.connector = j
	return j
}

func (j *journal) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	if err := env.Topics.Create(ctx, connect.Topic{Name: "journal", Partitions: 1, Bookkeeping: true}); err != nil {
		return nil, err
	}
	opened, err := j.script.Open(ctx, env)
	if err != nil {
		return nil, err
	}
	return &journalTask{scriptTask: opened.(*scriptTask), off: &j.off, env: env}, nil
}

func (j *journalTask) entries(outcomes []connect.Outcome) (records []connect.Record) {
	for _, o := range outcomes {
		if o.Result == connect.Written && !j.off.Load() {
			records = append(records, connect.Record{Topic: "journal", Value: connect.Text(fmt.Sprint(o.Offset))})
		}
	}
	return records
}

func (j *journalTask) Settle(outcomes []connect.Outcome) {
	j.noted.Lock()
	j.settled = append(j.settled, j.entries(outcomes)...)
	j.noted.Unlock()
	j.scriptTask.Settle(outcomes)
}

func (j *journalTask) BeforeStore(ctx context.Context) error {
	j.noted.Lock()
	defer j.noted.Unlock()
	if err := j.env.Bookkeeper.Write(ctx, j.settled); err != nil {
		return connect.Retriable(err)
	}
	j.settled = nil
	return nil
}

func (j *journalTask) BeforeCommit(_ context.Context, polls [][]connect.Outcome) (records []connect.Record) {
	for _, outcomes := range polls {
		records = append(records, j.entries(outcomes)...)
	}
	return records
}

func (s *script) bookkeeper() connect.Bookkeeper {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.env.Bookkeeper
}

func TestATasksOwnRecordsAreDurableWithItsOffsets(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{}, mode)
		withJournal(r)
		r.source.feed("a", numbered(0, 2)...)
		r.start().untilStored("a", 2)
		r.wantValues("journal", "0", "1")

		denial := r.refuse(kmsg.Produce, "journal", kerr.TopicAuthorizationFailed)
		r.source.feed("a", numbered(2, 3)...)
		r.untilTrouble("denied")
		if stored := r.offsets.get("a"); stored != 2 {
			t.Errorf("offset %d was stored without the task's own record", stored)
		}
		denial.Remove()
		r.untilStored("a", 3)
		r.stop()
		r.wantValues("t", numbers(0, 3)...)
		r.wantValues("journal", "0", "1", fmt.Sprint(r.read("t")[2].Offset))
		wantEqual(t, "active topics", r.topics, "t")
	})
}

func TestARefusedRecordOfItsOwnReopensATask(t *testing.T) {
	for _, request := range []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn} {
		t.Run(request.Name(), func(t *testing.T) {
			r := onBroker(t, standin.KafkaOptions{}, exactlyOnce)
			j := withJournal(r)
			r.source.hook = func(_ context.Context, call string) error {
				if call == "Close" {
					j.off.Store(true)
				}
				return nil
			}
			r.refuse(request, "journal", kerr.TopicAuthorizationFailed)
			r.source.feed("a", numbered(0, 2)...)
			r.start().untilStored("a", 2)
			r.stop()
			r.wantValues("t", "0", "1")
			wantEqual(t, "calls", r.source.callsOf("Open"), "Open", "Open")
		})
	}
}

func TestRefusedOffsetsStillFailATaskWithRecordsOfItsOwn(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{}, exactlyOnce)
	withJournal(r)
	r.source.feed("a", numbered(0, 1)...)
	r.start().untilDone(1)
	r.refuse(kmsg.Produce, "offsets", kerr.TopicAuthorizationFailed)
	r.source.feed("a", numbered(1, 2)...)
	_ = r.wantFailure("denied", `"offsets"`)
}

func TestATaskMayAskForAStoreOrToBeReopened(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{}, properties{"worker.offset.flush.interval.ms": "3600000"})
	r.source.feed("a", numbered(0, 2)...)
	r.start().untilDone(2)
	r.source.bookkeeper().StoreNow()
	r.untilStored("a", 2)

	r.source.feed("a", numbered(2, 3)...)
	r.untilDone(3)
	wantText(t, fmt.Sprint(r.source.bookkeeper().Write(t.Context(), []connect.Record{{Topic: "configs"}})), "the worker's own state")
	wantText(t, fmt.Sprint(r.source.bookkeeper().Write(t.Context(), []connect.Record{{Topic: "own", Value: connect.Data{Value: 1}}})), "Data.Raw")
	r.source.bookkeeper().Reopen(errors.New("the task's reason"))
	r.until("the task is opened again", func() bool { return len(r.source.callsOf("Open")) == 2 })
	r.source.feed("a", numbered(3, 4)...)
	r.untilDone(4)
	r.stop()
	r.wantValues("t", numbers(0, 4)...)
	wantText(t, r.logText(), "the task's reason")
}

func TestASplitBatchSaysWhereEachRecordLanded(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{}, byteArrays, properties{"errors.tolerance": "all"})
	_ = r.broker.CreateTopic("t", 1, properties{"max.message.bytes": "2000"})
	r.source.feed("a", encoded("0", string(tooLarge.Value.Raw), "1"))
	r.start().untilDone(1)
	r.stop()
	var parts []string
	for _, o := range r.source.items[0].outcomes[0].Parts.Outcomes {
		parts = append(parts, fmt.Sprintf("%v %d@%d", o.Result, o.Partition, o.Offset))
	}
	wantEqual(t, "parts", parts, "Written 0@0", "Skipped -1@-1", "Written 0@1")
}
