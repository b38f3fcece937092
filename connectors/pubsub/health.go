package pubsub

import (
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	firstRetryPause   = 100 * time.Millisecond
	longestRetryPause = 5 * time.Second
	// ackTroubleAge ends the report of a failed ack or lease that no other call has followed.
	ackTroubleAge = 2 * time.Minute

	// refusalTimeout is how long refused credentials or rights are retried on a
	// subscription that has worked. A change of rights takes minutes to spread.
	refusalTimeout = 5 * time.Minute
	// firstRefusalTimeout is short: on a subscription that has never worked, the config is probably wrong.
	firstRefusalTimeout = 2 * time.Second
)

var retryBackoff = signal.Backoff{First: firstRetryPause, Longest: longestRetryPause}

// callFault is the source of a fault in a kind of call. A stream or a message is its own source.
type callFault int

const (
	ackFault callFault = iota
	leaseFault
)

// passing reports whether a failed call may succeed with no change by a person.
func passing(err error) bool {
	switch status.Code(err) {
	case codes.NotFound, codes.PermissionDenied, codes.InvalidArgument, codes.FailedPrecondition, codes.Unimplemented:
		return false
	default:
		return true
	}
}

// retryTimeout returns how long streams may go on failing with code before the task fails.
func retryTimeout(code codes.Code, hasWorked bool) time.Duration {
	switch code {
	case codes.InvalidArgument, codes.FailedPrecondition, codes.Unimplemented:
		return 0
	case codes.NotFound, codes.PermissionDenied, codes.Unauthenticated:
		if !hasWorked {
			return firstRefusalTimeout
		}
		if code != codes.NotFound {
			return refusalTimeout
		}
	default:
	}
	return math.MaxInt64
}

func (t *task) clearOldFaults(now time.Time) {
	t.faults.ClearFunc(func(source any, f fault.Fault) bool {
		_, isCall := source.(callFault)
		return isCall && now.Sub(f.Last) > ackTroubleAge
	})
}
