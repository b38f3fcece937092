package admin

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestTopicsCreatedAtOnceShareRequestsButNotErrors(t *testing.T) {
	const topics = 100
	r := kafkatest.New(t, standin.KafkaOptions{})
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Topic: "t50", Err: kerr.PolicyViolation, Count: -1})
	var requests, created atomic.Int32
	r.Kafka.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		requests.Add(1)
		r.Kafka.SleepControl(func() { time.Sleep(50 * time.Millisecond) }) // a long link
		return nil, nil, false
	})
	var calls sync.WaitGroup
	for i := range 2 * topics {
		calls.Go(func() {
			name, retention := "t"+strconv.Itoa(i/2), strconv.Itoa(1e6+i/2)
			made, err := CreateTopic(r.Ctx, r.Client, TopicSpec{Name: name, Partitions: 2, Replication: -1, Config: map[string]string{"retention.ms": retention}})
			if made {
				created.Add(1)
			}
			if name == "t50" {
				if !errors.Is(err, kafka.ErrSettingRefused) {
					t.Errorf("%s: %v", name, err)
				}
				return
			}
			_, config, configErr := TopicConfig(r.Ctx, r.Client, name)
			if err != nil || configErr != nil || config["retention.ms"] != retention {
				t.Errorf("%s: %v, %v, %v", name, err, configErr, config)
			}
		})
	}
	calls.Wait()
	// Alone, each of the 200 calls would make seven requests.
	if created.Load() != topics-1 || requests.Load() > 400 {
		t.Errorf("%d topics were created, in %d requests", created.Load(), requests.Load())
	}
	t.Log(requests.Load(), "requests")
}
