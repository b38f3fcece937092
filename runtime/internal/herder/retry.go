package herder

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

const (
	// reportErrorAfter is how long a fault may last before it shows in a status.
	reportErrorAfter = 2 * time.Second
	// recoveredAfter is how long a call that waits must last to show that the
	// fault of the attempt before it is over. It is above request.timeout.ms.
	recoveredAfter = time.Minute
)

// retry repeats a step for as long as its error is retriable. The job's status
// has the cause meanwhile.
func (in *instance) retry(ctx context.Context, a activity, step func() error) error {
	source := faultSource{activity: a, retried: true}
	var backoff signal.Backoff
	var since time.Time
	for {
		began := time.Now()
		err := step()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !connect.IsRetriable(err) {
			in.status.faults.Set(source, nil)
			return err
		}
		shown := in.status.faults.Get(source).Cause
		if shown == nil && time.Since(began) > recoveredAfter {
			backoff.Reset()
			began = time.Now() // the step went well for most of that time
		}
		if backoff.Failures() == 0 {
			since = began
		}
		if time.Since(since) >= reportErrorAfter {
			if shown == nil || shown.Error() != err.Error() {
				in.log.Warn("Cannot progress; retrying", "cause", in.status.redacted(err))
			}
			in.status.faults.SetSince(source, err, since)
		}
		backoff.Wait(ctx)
	}
}

// retryLongCall is retry for a plugin call that does not return while all is well.
// The call runs on this goroutine, so the caller must be ready to abandon it.
func (in *instance) retryLongCall(ctx context.Context, a activity, name string, call func() error) error {
	return in.retry(ctx, a, func() error {
		recovered := time.AfterFunc(recoveredAfter, func() {
			if ctx.Err() == nil {
				in.status.faults.Set(faultSource{activity: a, retried: true}, nil)
			}
		})
		defer recovered.Stop()
		return plugin.Guard(name, call)
	})
}
