package pubsub

import (
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

func TestEachAckIDHasItsOwnVerdict(t *testing.T) {
	listed := settings{"a": "TRANSIENT_FAILURE_UNORDERED_ACK_ID", "b": "PERMANENT_FAILURE_INVALID_ACK_ID"}
	for _, c := range []struct {
		code     codes.Code
		verdicts settings
		want     [][]string // taken, later, never
	}{
		{codes.InvalidArgument, listed, [][]string{{"c"}, {"a"}, {"b"}}},
		{codes.Unavailable, listed, [][]string{nil, {"a", "c"}, {"b"}}},
		{codes.Unavailable, nil, [][]string{nil, {"a", "b", "c"}, nil}},
		{codes.PermissionDenied, settings{"permission": "pubsub.subscriptions.consume"}, [][]string{nil, nil, {"a", "b", "c"}}},
	} {
		refusal, err := status.New(c.code, "").WithDetails(&errdetails.ErrorInfo{Metadata: c.verdicts})
		must(t, err)
		taken, later, never := sortOut([]*message{{ackID: "a"}, {ackID: "b"}, {ackID: "c"}}, refusal.Err())
		equal(t, c.code.String(), [][]string{ackIDs(taken), ackIDs(later), ackIDs(never)}, c.want)
	}
}

func TestAcksOutlastAnOutageWithNoRedelivery(t *testing.T) {
	t.Parallel()
	f := newFixture(t, pubsubfake.SubscriptionOptions{ExactlyOnce: true})
	f.SetFaults(pubsubfake.Faults{RefuseAcks: codes.Unavailable})
	f.sendNumbered(1, "")
	r := f.open()
	r.settleAs(connect.Written, r.poll(1))
	r.pollNothingUntil("seconds of retries", func() bool { return f.stats().RefusedAcks >= 8 && strings.Contains(r.troubleText(), "cannot ack") })
	f.SetFaults(pubsubfake.Faults{})
	r.pollNothingUntil("recovery", func() bool { return isEmpty(f.stats()) && r.troubleText() == "" })
	equal(t, "deliveries and failed acks", []int{f.stats().Delivered, r.metric(failedAcksMetric)}, []int{1, 1})
}
