package subscriber

import (
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestEachAckIDHasItsOwnResult(t *testing.T) {
	listed := map[string]string{"a": "TRANSIENT_FAILURE_UNORDERED_ACK_ID", "b": "PERMANENT_FAILURE_INVALID_ACK_ID"}
	for _, c := range []struct {
		code    codes.Code
		results map[string]string
		want    [][]string // taken, retry, refused
	}{
		{codes.InvalidArgument, listed, [][]string{{"c"}, {"a"}, {"b"}}},
		{codes.Unavailable, listed, [][]string{nil, {"a", "c"}, {"b"}}},
		{codes.Unavailable, nil, [][]string{nil, {"a", "b", "c"}, nil}},
		{codes.PermissionDenied, map[string]string{"permission": "pubsub.subscriptions.consume"}, [][]string{nil, nil, {"a", "b", "c"}}},
	} {
		refusal, err := status.New(c.code, "").WithDetails(&errdetails.ErrorInfo{Metadata: c.results})
		must(t, err)
		taken, retry, refused := classifyAckResults([]*Delivery{{ackID: "a"}, {ackID: "b"}, {ackID: "c"}}, refusal.Err())
		equal(t, c.code.String(), [][]string{ackIDs(taken), ackIDs(retry), ackIDs(refused)}, c.want)
	}
}
