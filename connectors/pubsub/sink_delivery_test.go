package pubsub

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

const written, refused, unsent = connect.Written, connect.Refused, connect.Unsent

func TestSinkKeepsEachKeyInOrderThroughRetries(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, settings{class.ordering: "key", class.messages: "300"}, func(t *testing.T, f *sinkFixture) {
			const total, keys = 2000, 7
			var mu sync.Mutex
			calls, inFlight := 0, map[string]bool{}
			f.SetFaults(pubsubfake.Faults{LosePublishReplies: 0.2, BeforePublish: func(_ context.Context, messages []pubsubfake.Message) error {
				key := messages[0].OrderingKey
				mu.Lock()
				if inFlight[key] {
					t.Errorf("two requests at once for %s", key)
				}
				calls++
				call := calls
				inFlight[key] = true
				mu.Unlock()
				time.Sleep(time.Duration(call*37%200) * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				if inFlight[key] = false; call%3 == 0 {
					return status.Error(codes.ResourceExhausted, "over quota")
				}
				return nil
			}})
			var puts []putting
			for from := 0; from < total; from += 50 {
				puts = append(puts, f.start(t.Context(), numbered(from, 50, keys, 0)...))
			}
			for _, p := range puts {
				f.allAre(written, p)
			}
			seen := map[int]bool{}
			for _, m := range f.Retained("p", "s") {
				n, _ := strconv.Atoi(string(m.Data))
				if seen[n] = true; n >= keys && !seen[n-keys] || m.OrderingKey != "k"+strconv.Itoa(n%keys) {
					t.Fatalf("message %d, of key %q, came before %d", n, m.OrderingKey, n-keys)
				}
			}
			equal(t, "distinct messages", len(seen), total)
			if len(f.bodies()) == total {
				t.Error("no reply was lost")
			}
		})
	})
}

func TestSinkNeverBlamesARecordForAnOutage(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		for code, says := range map[codes.Code]string{
			codes.Unavailable: "Unavailable", codes.ResourceExhausted: "ResourceExhausted", codes.Internal: "Internal",
			codes.FailedPrecondition: "FailedPrecondition", codes.NotFound: "create it",
			codes.PermissionDenied: "roles/pubsub.publisher", codes.Unauthenticated: "gcp.credentials.json",
		} {
			class.run(t, tolerant, func(t *testing.T, f *sinkFixture) {
				f.SetFaults(pubsubfake.Faults{RefusePublishes: code})
				p := f.start(t.Context(), keyed("a", "1"), keyed("b", "2"))
				time.Sleep(2 * time.Minute)
				equal(t, "done", p.isDone(), false)
				mentions(t, f.cause(), "projects/p/topics/t", says)
				f.SetFaults(pubsubfake.Faults{})
				f.allAre(written, p)
				must(t, f.cause())
			})
		}
	})
}

func TestSinkWaitsForAMissingTopic(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, settings{class.topic: "projects/other/topics/late"}, func(t *testing.T, f *sinkFixture) {
			p := f.start(t.Context(), keyed("a", "1"))
			time.Sleep(time.Minute)
			mentions(t, f.cause(), "projects/other/topics/late", "does not exist")
			f.CreateTopic("other", "late")
			f.allAre(written, p)
		})
	})
}

func TestSinkDoesNotBlameRecordsForAnInvalidTopicName(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, merged(tolerant, settings{class.topic: "google-orders"}), func(t *testing.T, f *sinkFixture) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			p := f.start(ctx, keyed("a", "1"), keyed("b", "2"))
			time.Sleep(30 * time.Second)
			mentions(t, f.cause(), "correct the project or the topic")
			f.allAre(connect.Unknown, p)
		})
	})
}

func TestSinkShowsSilenceAndSendsAgain(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, nil, func(t *testing.T, f *sinkFixture) {
			f.SetFaults(pubsubfake.Faults{BeforePublish: func(ctx context.Context, _ []pubsubfake.Message) error {
				<-ctx.Done()
				return ctx.Err()
			}})
			p := f.start(t.Context(), keyed("a", "1"))
			time.Sleep(7 * time.Second)
			mentions(t, f.cause(), "has not answered")
			f.SetFaults(pubsubfake.Faults{})
			f.allAre(written, p)
			must(t, f.cause())
		})
	})
}

func TestSinkSendsNoMoreOnceItsContextEnds(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, settings{class.ordering: "key", class.messages: "3"}, func(t *testing.T, f *sinkFixture) {
			f.SetFaults(pubsubfake.Faults{RefusePublishes: codes.Unavailable})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			sent := f.start(ctx, keyed("a", "sent"))
			time.Sleep(time.Second)
			queued, otherKey := f.start(ctx, keyed("a", "queued")), f.start(ctx, keyed("b", "sent"))
			unadmitted := f.start(ctx, keyed("a", "no room"))
			for want, puts := range map[connect.Result][]putting{connect.Unknown: {sent, otherKey}, unsent: {queued, unadmitted}} {
				for _, p := range puts {
					equal(t, "done at once", p.isDone(), true)
					f.allAre(want, p)
				}
			}
			must(t, f.cause())
			f.SetFaults(pubsubfake.Faults{})
			f.write(keyed("a", "again"))
			equal(t, "published", f.bodies(), []string{"again"})
		})
	})
}

func TestSinkHoldsAKeyBackAfterARefusalThatFailsTheTask(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		for _, bad := range []string{"bad", strings.Repeat("x", 10_000_000)} { // found by Pub/Sub, and before it
			class.run(t, settings{class.ordering: "key"}, func(t *testing.T, f *sinkFixture) {
				f.refuseBodies(pubsubfake.Faults{}, "bad")
				equal(t, "results", f.put(keyed("a", "1"), keyed("a", bad), keyed("a", "3"), keyed("b", "4")),
					[]connect.Result{written, refused, unsent, written})
				equal(t, "a later result", f.put(keyed("a", "5")), []connect.Result{unsent})
				equal(t, "published", sorted(f.bodies()), []string{"1", "4"})
			})
		}
	})
}

func TestSinkBoundsItsCalls(t *testing.T) {
	t.Parallel()
	ownSink.run(t, settings{"ordering.key": "key"}, func(t *testing.T, f *sinkFixture) {
		release := make(chan struct{})
		f.SetFaults(pubsubfake.Faults{BeforePublish: func(context.Context, []pubsubfake.Message) error { <-release; return nil }})
		p := f.start(t.Context(), numbered(0, 500, 500, 0)...)
		equal(t, "done", p.isDone(), false)
		equal(t, "calls at once", f.metric("publish_requests_total"), 400)
		close(release)
		f.allAre(written, p)
	})
}

func TestSinkEncodesFewLargeRequestsAheadButKeepsManyInFlight(t *testing.T) {
	t.Parallel()
	googlesSink.run(t, settings{"maxBufferSize": "1"}, func(t *testing.T, f *sinkFixture) {
		release := make(chan struct{})
		f.SetFaults(pubsubfake.Faults{BeforePublish: func(context.Context, []pubsubfake.Message) error { <-release; return nil }})
		f.network.stall()
		p := f.start(t.Context(), slices.Repeat([]connect.SinkRecord{keyed("", strings.Repeat("v", 70_000))}, 12)...)
		equal(t, "done", p.isDone(), false)
		equal(t, "requests begun on a stalled network", f.metric("publish_requests_total"), 8)
		f.network.heal()
		equal(t, "done", p.isDone(), false)
		equal(t, "requests that wait for an answer", f.metric("publish_requests_total"), 12)
		close(release)
		f.allAre(written, p)
	})
}

func TestGoogleSinkBatchingSettings(t *testing.T) {
	t.Parallel()
	requests := func(more settings, records []connect.SinkRecord) (sizes []int, took time.Duration, compressed int32) {
		googlesSink.run(t, more, func(_ *testing.T, f *sinkFixture) {
			var mu sync.Mutex
			f.SetFaults(pubsubfake.Faults{BeforePublish: func(_ context.Context, messages []pubsubfake.Message) error {
				mu.Lock()
				defer mu.Unlock()
				sizes = append(sizes, len(messages))
				return nil
			}})
			began := time.Now()
			f.write(records...)
			took, compressed = time.Since(began), f.compressed.Load()
		})
		slices.Sort(sizes)
		return sizes, took, compressed
	}
	sizes, took, compressed := requests(nil, numbered(0, 250, 1, 10))
	equal(t, "by default", []any{sizes, took, compressed}, []any{[]int{50, 100, 100}, 100 * time.Millisecond, int32(0)})
	sizes, took, _ = requests(settings{"maxBufferSize": "5000", "delayThresholdMs": "7"}, numbered(0, 1001, 1, 10))
	equal(t, "past the service's count", []any{sizes, took}, []any{[]int{1, 1000}, 7 * time.Millisecond})
	sizes, _, compressed = requests(settings{"maxBufferBytes": "2500", "enableCompression": "true", "compressionBytesThreshold": "2000"},
		numbered(0, 5, 1, 1000))
	equal(t, "by bytes, with gzip", []any{sizes, compressed}, []any{[]int{1, 2, 2}, int32(2)})
}
