package copier

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
)

// Job is work that a class adds to its connector, such as copying ACLs. It runs
// on one worker, and never while the connector is paused or stopped.
type Job struct {
	// Name is the subject of its notice, as in "ACL sync".
	Name string
	// Every is the time between the end of one round and the next.
	Every time.Duration
	// Run does one round, and must not close the Copy. An error never holds the
	// copy up: it is a notice until a round succeeds, and the next one comes sooner.
	Run func(ctx context.Context, c *Copy) error
}

// startJobs follows compare. The function that it returns ends the jobs.
func (c *clusters) startJobs(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, job := range c.settings.Jobs {
		running.Go(func() { job.repeat(ctx, c.asCopy()) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (j Job) repeat(ctx context.Context, c *Copy) {
	backoff := signal.Backoff{First: time.Second, Longest: time.Minute}
	for {
		err := j.round(ctx, c)
		if ctx.Err() != nil {
			return
		}
		wait, notice := j.Every, ""
		if err == nil {
			backoff.Reset()
		} else {
			wait, notice = min(max(wait, time.Second), backoff.Next()), fmt.Sprintf("%s failed, and the copy goes on: %v", j.Name, err)
		}
		if c.Env.Notice(j.Name, notice); !signal.Sleep(ctx, wait) {
			return
		}
	}
}

// round runs on a goroutine of ours, where the worker would not catch a panic.
func (j Job) round(ctx context.Context, c *Copy) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return j.Run(ctx, c)
}
