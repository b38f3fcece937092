package cli

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// produceHourly writes the first value at 01:00 on the first day of 2020, and each next an hour later.
func (o *operated) produceHourly(values ...string) {
	o.t.Helper()
	for i, value := range values {
		rig.Check(o.t, o.kafka.Produce(&kgo.Record{Topic: "orders", Value: []byte(value), Timestamp: time.Date(2020, 1, 1, i+1, 0, 0, 0, time.UTC)}))
	}
}

func TestASinkIsRewoundResetAndTakenPastABadRecord(t *testing.T) {
	t.Parallel()
	// No offset is committed until the stop, so a preview is behind.
	o := startOperated(t, map[string]string{"offset.flush.interval.ms": "3600000"})
	o.produceHourly("a", "b", "bad", "d")
	o.write("s.properties", noteSinkFile)
	o.run("apply DIR", 0)
	_, err := o.api.WaitStatus("s", func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
	rig.Check(t, err)
	o.run("status --interval 0", 4, "FAILED", "s: task 0: ", "it is bad")
	o.run("offsets s --skip", 1, "skips the record at 2", "--yes")
	o.run("offsets s --skip --dry-run", 0, "nothing was changed")
	o.run("offsets s --skip --yes", 0, "s is RUNNING")
	o.awaitDelivered("a", "b", "d")

	o.run("offsets s --to-time 2020-01-01T04:30+01:00 -y", 0, "goes back by 1")
	o.awaitDelivered("a", "b", "d", "d")
	o.run("pause s", 0)
	o.run("offsets s --topic orders --partition 0 --to-offset 5 -y", 1, "use 0 to 4")
	o.run("offsets s --topic ordrs --reset -y", 1, "no such partition")
	o.run("offsets s --reset -y", 0, "deleted", "s is PAUSED")
	rig.Check(t, o.api.WaitState("s", "PAUSED", 0)) // tasks come back at the resume
	o.run("stop s", 0)
	o.run("restart s", 1, "resume it")
	o.run("offsets s --to-time 2020-01-01T04:00:00Z --partition 0 -y", 0, "see --forward", "No offset had to change")
	o.run("offsets s --to-time 2020-01-01T04:00:00Z --partition 0 --forward -y", 0, "s is STOPPED")
	o.run("resume s", 0)
	o.awaitDelivered("a", "b", "d", "d", "d")
}

func TestBothKafkaSourcesAreRewound(t *testing.T) {
	forBothClasses(t, func(t *testing.T, m *move) {
		o := &operated{t: t, api: m.api}
		copied := func(n int) {
			t.Helper()
			records, err := m.target.WaitRecords("orders", n, rig.ReadCommitted)
			if rig.Check(t, err); len(records) != n {
				t.Fatalf("the target has %d records, not %d", len(records), n)
			}
		}
		copied(100)
		o.run("offsets copy --to-offset 105 -y", 0, "goes back by 5")
		copied(105)
		o.run("offsets copy --to-time 24h -y", 0, "goes back by 100")
		copied(205)
		o.run("stop copy", 0)
		o.run("offsets copy --skip --topic orders --partition 0 -y", 1, "no record to skip")
	})
}

func TestAnInterruptedChangeOfOffsetsRestoresTheState(t *testing.T) {
	t.Parallel()
	o := startOperated(t, nil)
	o.produceHourly("a")
	o.write("s.properties", noteSinkFile)
	o.run("apply DIR", 0)
	o.awaitDelivered("a")
	o.run("pause s", 0)

	ctx, interrupt := context.WithCancel(t.Context())
	worker, err := url.Parse(o.api.URL)
	rig.Check(t, err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/stop") {
			interrupt()
		}
		httputil.NewSingleHostReverseProxy(worker).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	runLine(ctx, t, "offsets s --reset -y --url "+proxy.URL, 1, "interrupted before the offsets were changed", "s is PAUSED again")
	rig.Check(t, o.api.WaitState("s", "PAUSED", 0)) // tasks come back at the resume
	var plan offsetsPlan
	if o.runJSON("offsets s", 0, &plan); plan.Partitions[0].Next == nil || *plan.Partitions[0].Next != 1 {
		t.Errorf("got %+v", plan.Partitions[0])
	}
}

func TestASkipNeverPassesAnUnconfirmedRecord(t *testing.T) {
	row := &partitionRow{Topic: "orders", Next: new(int64(5))}
	if err := (&offsetMove{skip: true, skipped: 7}).planSkip(row); err == nil || !strings.Contains(err.Error(), "--to-offset 8") || row.New != nil {
		t.Errorf("got %v and %+v", err, row)
	}
}

func TestOffsetsRefusesWhatIsAmbiguous(t *testing.T) {
	for flags, cause := range map[string]string{
		"--to-time 2020-01-01T02:30:00": "with its zone", "--to-time 01/02/2020": "with its zone", "--to-time 2999-01-01T00:00:00Z": "in the future",
		"--reset --skip": "only one", "--reset --topic=": "--topic is empty", "--to-offset -1": "from 0", "--to-time=": "with its zone",
	} {
		runLine(t.Context(), t, "offsets a --url 127.0.0.1:1 "+flags, 2, cause)
	}
}

func TestATimeAgoMayBeInDays(t *testing.T) {
	now := time.Now()
	for text, want := range map[string]time.Duration{"7d": 168 * time.Hour, "0.5d": 12 * time.Hour, "d": 0, "1h2d": 0, "999999d": 0} {
		if at, err := parsePastTime(text, now); now.Sub(at) != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v ago, %v", text, now.Sub(at), err)
		}
	}
}
