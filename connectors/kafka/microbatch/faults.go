package microbatch

import (
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// reportSilenceAfter is how long a request may go unanswered before OnTrouble hears of it.
	reportSilenceAfter = 15 * time.Second
	// reportAfterFailures is how many fetches of a partition must fail in a row before it does.
	reportAfterFailures = 6
)

// faultSource says what a retriable error belongs to. One field is set.
type faultSource struct {
	partition *partition
	consumer  *consumer

	refresh, pollTimeout, emptySubscription bool
}

// retryDelay is the wait after that many failures in a row.
func retryDelay(failures int) time.Duration {
	return signal.Backoff{First: 50 * time.Millisecond, Longest: time.Second}.Delay(failures)
}

func errNoAnswer(peer string) error {
	return fmt.Errorf("no answer from %s for %v", peer, reportSilenceAfter)
}
