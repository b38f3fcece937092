package connecttest

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const retryPause = 20 * time.Millisecond

// guard survives a plugin's panic, and does not wait for one that hangs. The
// call's context ends when it returns.
func guard(ctx context.Context, timeout time.Duration, name string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	returned := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				returned <- fmt.Errorf("panic: %v", cause)
			}
		}()
		returned <- call(ctx)
	}()
	select {
	case err := <-returned:
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	case <-time.After(2 * timeout):
		return fmt.Errorf("%s has not returned, though its context has ended", name)
	}
}

// retry repeats attempt after each retriable error, until the timeout.
func retry(timeout time.Duration, attempt func() error) error {
	for deadline := time.Now().Add(timeout); ; time.Sleep(retryPause) {
		if err := attempt(); !connect.IsRetriable(err) || time.Now().After(deadline) {
			return err
		}
	}
}

// checkDocumented declares settings with no values, as forms and reference pages do.
func checkDocumented(declare func(*connect.Config)) error {
	for _, d := range connect.Parse(declare, nil, nil).Definitions {
		if d.Doc == "" {
			return fmt.Errorf("the setting %s has no documentation", d.Name)
		}
	}
	return nil
}
