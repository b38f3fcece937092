package admin

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestSettingsReadAtOnceShareRequests(t *testing.T) {
	const topics, callers = 4, 200
	r := kafkatest.New(t, standin.KafkaOptions{})
	for i := range topics {
		spec := TopicSpec{Name: "t" + strconv.Itoa(i), Partitions: 1, Replication: -1, Config: map[string]string{"retention.ms": strconv.Itoa(1e6 + i)}}
		if _, err := CreateTopic(r.Ctx, r.Client, spec); err != nil {
			t.Fatal(err)
		}
	}
	var requests atomic.Int32
	r.Kafka.ControlKey(kmsg.DescribeConfigs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		requests.Add(1)
		r.Kafka.SleepControl(func() { time.Sleep(50 * time.Millisecond) }) // so that the calls overlap
		return nil, nil, false
	})
	var calls sync.WaitGroup
	for i := range callers {
		calls.Go(func() {
			_, config, err := TopicConfig(r.Ctx, r.Client, "t"+strconv.Itoa(i%topics))
			if want := strconv.Itoa(1e6 + i%topics); err != nil || config["retention.ms"] != want {
				t.Errorf("caller %d got %v, %v; want retention.ms=%s", i, config, err, want)
			}
		})
	}
	calls.Wait()
	if n := requests.Load(); n == 0 || n > callers/4 {
		t.Errorf("%d callers made %d requests", callers, n)
	}
}
