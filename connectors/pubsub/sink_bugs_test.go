package pubsub

// Each test here is of a fault that Google's Java sink has, or has had.

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

func TestAnEmptyValueWithNoAttributesDoesNotStallTheSink(t *testing.T) {
	t.Parallel()
	googlesSink.run(t, nil, func(t *testing.T, f *sinkFixture) {
		equal(t, "results", f.put(keyed("", ""), keyed("", "next")), []connect.Result{connect.Skipped, written})
		notice, _ := f.notices.Load("empty records")
		mentions(t, fmt.Errorf("%v", notice), "skipped", "offset 41 of orders-3")
	})
	ownSink.run(t, nil, func(t *testing.T, f *sinkFixture) {
		equal(t, "attributes", f.message(keyed("", "").Record).Attributes, settings{"penstock.layout": "v=1"})
	})
}

func TestASchemaRefusalNamesItsRecordAndSparesTheRest(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		// An account with only roles/pubsub.publisher is denied admin calls.
		for _, faults := range []pubsubfake.Faults{{}, {DenyAdmin: true}} {
			class.run(t, merged(tolerant, settings{class.ordering: "key"}), func(t *testing.T, f *sinkFixture) {
				f.refuseBodies(faults, "0", "17", "18", "39")
				records := numbered(0, 40, 1, 0)
				var good []string
				for i, result := range f.put(records...) {
					if i == 0 || i == 17 || i == 18 || i == 39 {
						equal(t, "result", result, refused)
						mentions(t, records[i].Err, "projects/p/topics/t", "schema validation")
					} else if good = append(good, fmt.Sprint(i)); result != written {
						t.Errorf("record %d is %v", i, result)
					}
				}
				equal(t, "published", f.bodies(), good)
			})
		}
	})
}

func TestARequestNeverPassesTenMillionBytes(t *testing.T) {
	t.Parallel()
	googlesSink.run(t, settings{"maxBufferSize": "1000"}, func(t *testing.T, f *sinkFixture) {
		// The data alone would fit in one request.
		f.write(slices.Repeat([]connect.SinkRecord{keyed(strings.Repeat("k", 1000), strings.Repeat("v", 9400))}, 1000)...)
		equal(t, "failed requests", f.metric("failed_publish_requests_total"), 0)

		const largest = 10_000_000 - len("projects/p/topics/t") - 2 - 5 - 5 // three tags and lengths
		data := make([]byte, largest+1)
		f.write(sinkRecord(connect.Record{Value: connect.Bytes(data[:largest])}))
		mentions(t, f.refusal(connect.Record{Value: connect.Bytes(data)}), "10000001 bytes")
	})
}

// heldInAnOutage puts a backlog that cannot be published, and returns what the task has taken of it.
func (f *sinkFixture) heldInAnOutage(records []connect.SinkRecord) (messages, bytes int) {
	f.network.stall()
	defer f.network.heal()
	ctx, cancel := context.WithCancel(f.t.Context())
	returned := make(chan putting, 1)
	go func() { returned <- f.start(ctx, records...) }()
	time.Sleep(time.Second)
	equal(f.t, "calls of Put that returned", len(returned), 0)
	messages, bytes = f.metric("unconfirmed_messages"), f.metric("unconfirmed_bytes")
	cancel()
	f.wait(<-returned)
	equal(f.t, "bytes held at the end", f.metric("unconfirmed_bytes"), 0)
	return messages, bytes
}

func TestABacklogCannotExhaustMemoryByDefault(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, nil, func(t *testing.T, f *sinkFixture) {
			backlog := slices.Repeat(numbered(0, 1, 1, 100_000), 1000)
			if _, bytes := f.heldInAnOutage(backlog); bytes > 16<<20 || bytes < 15<<20 {
				t.Errorf("the task held %d bytes", bytes)
			}
		})
	})
}

func TestMaxOutstandingMessagesWorksAlone(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, settings{class.messages: "10"}, func(t *testing.T, f *sinkFixture) {
			messages, _ := f.heldInAnOutage(numbered(0, 100, 1, 0))
			equal(t, "messages held", messages, 10)
		})
		class.run(t, settings{class.maxSize: "100"}, func(t *testing.T, f *sinkFixture) {
			messages, _ := f.heldInAnOutage(numbered(0, 5, 1, 1000))
			equal(t, "messages held, each over the limit of bytes", messages, 1)
		})
	})
}

func TestOnePartitionsConfirmationDoesNotConfirmAnothers(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, settings{class.ordering: "partition"}, func(t *testing.T, f *sinkFixture) {
			release := make(chan struct{})
			f.SetFaults(pubsubfake.Faults{BeforePublish: func(_ context.Context, messages []pubsubfake.Message) error {
				if string(messages[0].Data) == "slow" {
					<-release
				}
				return nil
			}})
			other := keyed("", "slow")
			other.Partition, other.Origin.Partition = 4, 4
			slow := f.start(t.Context(), other)
			f.write(keyed("", "quick"))
			time.Sleep(time.Second)
			equal(t, "done", slow.isDone(), false)
			close(release)
			f.allAre(written, slow)
		})
	})
}

func TestNullValuesAndNullKeysDoNotCrashTheSink(t *testing.T) {
	t.Parallel()
	googlesSink.run(t, settings{"orderingKeySource": "key"}, func(t *testing.T, f *sinkFixture) {
		equal(t, "a tombstone", f.message(connect.Record{Key: connect.Text("k")}), pubsubfake.Message{Attributes: settings{"key": "k"}, OrderingKey: "k"})
		equal(t, "a null key", f.message(connect.Record{Value: connect.Text("v")}), pubsubfake.Message{Data: []byte("v")})
		equal(t, "both null", f.put(sinkRecord(connect.Record{})), []connect.Result{connect.Skipped})
	})
}

func TestStoppingDrainsThePublisher(t *testing.T) {
	t.Parallel()
	googlesSink.run(t, settings{"delayThresholdMs": "3600000"}, func(t *testing.T, f *sinkFixture) {
		p := f.start(t.Context(), keyed("a", "1"))
		f.close(t.Context())
		equal(t, "published", f.bodies(), []string{"1"})
		f.allAre(written, p)
	})
	googlesSink.run(t, settings{"maxShutdownTimeoutMs": "15000"}, func(t *testing.T, f *sinkFixture) {
		f.SetFaults(pubsubfake.Faults{RefusePublishes: codes.Unavailable})
		p, began := f.start(t.Context(), keyed("a", "1")), time.Now()
		f.close(t.Context())
		equal(t, "time to close in an outage", time.Since(began), 15*time.Second)
		f.allAre(connect.Unknown, p)
	})
}

func TestOrderingKeysNeedNoSecondSwitch(t *testing.T) {
	t.Parallel()
	for source, want := range map[string][2]string{"none": {"", ""}, "key": {"a", "a"}, "partition": {"orders:3", "3"}} {
		for i, class := range []sinkClass{ownSink, googlesSink} {
			class.run(t, settings{class.ordering: source}, func(t *testing.T, f *sinkFixture) {
				equal(t, "ordering key", f.message(keyed("a", "1").Record).OrderingKey, want[i])
			})
		}
	}
}

func TestEndlessRetriesWithOrderingShowTheOutage(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, settings{class.ordering: "key"}, func(t *testing.T, f *sinkFixture) {
			f.SetFaults(pubsubfake.Faults{RefusePublishes: codes.Unavailable})
			f.start(t.Context(), keyed("a", "1"))
			time.Sleep(2 * time.Second)
			mentions(t, f.cause(), "cannot publish to projects/p/topics/t", "Unavailable")
		})
	})
}

func TestAKeyResumesAfterAFailureWithoutARestart(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, merged(tolerant, settings{class.ordering: "key"}), func(t *testing.T, f *sinkFixture) {
			f.SetFaults(pubsubfake.Faults{RefusePublishes: codes.PermissionDenied})
			first := f.start(t.Context(), keyed("a", "1"))
			time.Sleep(10 * time.Minute)
			f.refuseBodies(pubsubfake.Faults{}, "bad")
			f.allAre(refused, f.start(t.Context(), keyed("a", "bad")))
			f.allAre(written, first)
			f.write(keyed("a", "2"))
			equal(t, "published", f.bodies(), []string{"1", "2"})
		})
	})
}

func TestBytesKeysKeepTheirContentAndOrder(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		class.run(t, settings{class.ordering: "key"}, func(t *testing.T, f *sinkFixture) {
			for key, want := range map[string]string{"zoë": "zoë", "\xff\xfe": "//4=", "\x00\x00\x00\x05": "AAAABQ=="} {
				m := f.message(keyed(key, "v").Record)
				equal(t, "key and ordering key", []string{m.Attributes["key"], m.OrderingKey}, []string{want, want})
			}
		})
	})
}

func typed(kind connect.Type, value any) connect.Data {
	return connect.Data{Schema: &connect.Schema{Type: kind}, Value: value}
}

func arrayOf(kind connect.Type, items ...any) connect.Data {
	return connect.Data{Schema: &connect.Schema{Type: connect.TypeArray, Values: &connect.Schema{Type: kind}}, Value: items}
}

func expectData(t *testing.T, cases map[string]connect.Data) {
	t.Parallel()
	googlesSink.run(t, nil, func(t *testing.T, f *sinkFixture) {
		for want, value := range cases {
			equal(t, "data", fmt.Sprintf("%x", f.message(connect.Record{Value: value}).Data), want)
		}
	})
}

func TestNumbersDoNotGiveEmptyData(t *testing.T) {
	expectData(t, map[string]connect.Data{
		"ff": typed(connect.TypeInt8, int8(-1)), "01": typed(connect.TypeBoolean, true),
		"0102": typed(connect.TypeInt16, int16(258)), "00000005": typed(connect.TypeInt32, int32(5)),
		"fffffffffffffffe": typed(connect.TypeInt64, int64(-2)),
		"3fc00000":         typed(connect.TypeFloat32, float32(1.5)), "3ff8000000000000": typed(connect.TypeFloat64, 1.5),
	})
}

func TestArraysDoNotThrow(t *testing.T) {
	expectData(t, map[string]connect.Data{
		"00010002": arrayOf(connect.TypeInt16, int16(1), int16(2)), "616263": arrayOf(connect.TypeString, "a", "bc"),
	})
}

func TestLogicalTypesDoNotThrow(t *testing.T) {
	logical := func(name string, kind connect.Type, value any) connect.Data {
		return connect.Data{Schema: &connect.Schema{Type: kind, Name: name}, Value: value}
	}
	expectData(t, map[string]connect.Data{
		"04d2":             logical(connect.LogicalDecimal, connect.TypeBytes, connect.Decimal{Unscaled: big.NewInt(1234), Scale: 2}),
		"00000002":         logical(connect.LogicalDate, connect.TypeInt32, time.Unix(2*86400, 0)),
		"000003e8":         logical(connect.LogicalTime, connect.TypeInt32, time.Unix(1, 0)),
		"00000000000007d0": logical(connect.LogicalTimestamp, connect.TypeInt64, time.Unix(2, 0)),
	})
}

func TestNullHeadersDoNotThrow(t *testing.T) {
	t.Parallel()
	googlesSink.run(t, settings{"headers.publish": "true"}, func(t *testing.T, f *sinkFixture) {
		equal(t, "attributes", f.message(connect.Record{Headers: []connect.Header{{Name: "flag"}}}).Attributes, settings{"flag": ""})
	})
}

func manyHeaders(n int) (headers []connect.Header) {
	for i := range n {
		headers = append(headers, rawHeader(fmt.Sprintf("h%03d", i), []byte("v")))
	}
	return headers
}

func TestAttributesNeverExceedTheLimits(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 1025)
	googlesSink.run(t, settings{"headers.publish": "true"}, func(t *testing.T, f *sinkFixture) {
		headers := append([]connect.Header{rawHeader("long", []byte(long)), rawHeader(long[:257], []byte("v"))}, manyHeaders(101)...)
		got := f.message(connect.Record{Key: connect.Text(long[:1024]), Headers: headers}).Attributes
		equal(t, "count, and the last header kept", []any{len(got), got["h098"]}, []any{100, "v"})
		notice, _ := f.notices.Load("headers")
		mentions(t, fmt.Errorf("%v", notice), "left out", "offset 41 of orders-3")

		entries := &connect.Map{}
		for _, h := range manyHeaders(101) {
			entries.Entries = append(entries.Entries, connect.MapEntry{Key: h.Name, Value: "v"})
		}
		mentions(t, f.refusal(connect.Record{Value: typed(connect.TypeMap, entries)}), "101 attributes")
		mentions(t, f.refusal(connect.Record{Key: connect.Text(long)}), `"key" has 1025 bytes`)
		mentions(t, f.refusal(connect.Record{Key: connect.Text("\xff")}), "not UTF-8")
		mentions(t, f.refusal(connect.Record{Headers: []connect.Header{rawHeader("Google", nil)}}), "reserves")
		mentions(t, f.refusal(connect.Record{Headers: []connect.Header{rawHeader("", nil)}}), "1 to 256 bytes")
		f.message(connect.Record{Headers: []connect.Header{rawHeader("googclient_schemaname", nil)}})
	})
	ownSink.run(t, merged(tolerant, settings{"ordering.key": "key"}), func(t *testing.T, f *sinkFixture) {
		value := connect.Text("v")
		equal(t, "attributes", len(f.message(connect.Record{Value: value, Headers: manyHeaders(100)}).Attributes), 100)
		mentions(t, f.refusal(connect.Record{Key: value, Value: value, Headers: manyHeaders(100)}), "101 attributes")
		mentions(t, f.refusal(connect.Record{Headers: manyHeaders(5000)}), "5000 headers")
		mentions(t, f.refusal(connect.Record{Headers: []connect.Header{rawHeader("h", []byte(long))}}), `"h" has 1025 bytes`)
		mentions(t, f.refusal(connect.Record{Key: connect.Text(long)}), "ordering key has 1025 bytes")
	})
}

func TestInlineCredentialsArePasswords(t *testing.T) {
	eachSink(t, func(t *testing.T, class sinkClass) {
		found := 0
		for _, d := range connect.Parse(class.plugin().NewSink().Declare, class.minimal, nil).Definitions {
			if strings.HasSuffix(d.Name, "credentials.json") {
				found++
				equal(t, d.Name+" is secret", d.IsSecret(), true)
			}
		}
		if found == 0 {
			t.Error("no inline credentials are declared")
		}
	})
}
