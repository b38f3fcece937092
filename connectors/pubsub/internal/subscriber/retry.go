package subscriber

import (
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// reportErrorAfter is how long acks or leases may go on failing before the status says so.
	reportErrorAfter = time.Second
	// maxCallFaultAge is how long the status shows such a failure if no other call follows.
	maxCallFaultAge = 2 * time.Minute

	// refusalTimeout is how long refused credentials or rights are retried on a
	// subscription that has worked. A change of rights takes minutes to spread.
	refusalTimeout = 5 * time.Minute
	// firstRefusalTimeout is short: on a subscription that has never worked, the config is probably wrong.
	firstRefusalTimeout = 2 * time.Second
)

var retryBackoff = signal.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}

// callFault is the source of a fault in a kind of call. A stream is its own source.
type callFault int

const (
	ackFault callFault = iota
	leaseFault
)

// isRetriable reports whether a failed call may succeed with no change by a person.
func isRetriable(err error) bool {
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

func pullError(path string, err error) error {
	if errors.Is(err, io.EOF) {
		err = errors.New("the server keeps closing the stream")
	}
	var fix string
	switch status.Code(err) {
	case codes.NotFound:
		fix = " (it does not exist: create it, or correct the project or the subscription)"
	case codes.InvalidArgument:
		fix = " (check the project and the subscription; a name has 3 to 255 characters, and starts with a letter but not with goog)"
	case codes.PermissionDenied:
		fix = " (grant the account roles/pubsub.subscriber on it)"
	case codes.Unauthenticated:
		fix = " (the credentials were refused: check gcp.credentials.file.path or gcp.credentials.json)"
	default:
	}
	return fmt.Errorf("cannot pull from %s%s: %w", path, fix, err)
}
