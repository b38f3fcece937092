package sink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/topics"
)

const (
	// shortestCommitInterval stands in for an offset.flush.interval.ms of 0.
	shortestCommitInterval = 10 * time.Millisecond
	// leastRebalanceTimeout also bounds the wait for a coordinator that has gone silent.
	leastRebalanceTimeout = 30 * time.Second
)

// session is the life of the opened sink. It runs on Run's goroutine.
type session struct {
	options   task.Options
	spec      *spec.Connector
	settings  *consumer.Settings
	client    *cluster.Client
	report    *task.Reporter
	life      *task.Lifetime
	notices   *task.Notices
	share     *task.MemoryShare
	decoder   *task.Decoder
	tolerance *task.Tolerance
	topics    *activeTopics
	progress  *progress
	wakeup    signal.Wakeup

	letters  *deadLetters // nil without a dead-letter topic
	sink     *openSink
	member   *consumer.Member
	steering *steering
	// background has the member and the measuring of lag, which end with life.Draining.
	background sync.WaitGroup

	delivery *delivery // nil while paused, backing off, or without partitions
	backoff  signal.Backoff
	retryAt  <-chan time.Time // nil unless backing off
}

func newSession(ctx context.Context, t *Task, client *cluster.Client, settings *consumer.Settings) *session {
	o, report := t.options, t.report
	return &session{
		options: o, spec: o.Spec, settings: settings, client: client, report: report, topics: t.topics, wakeup: t.wakeup,
		life: task.NewLifetime(ctx, report), notices: task.NewNotices(o.OnNotice), share: o.Memory.Join(), progress: newProgress(),
		decoder: task.NewDecoder(o.Spec, report), tolerance: task.NewTolerance(o.Spec.Errors, o.Spec.Name, o.ID, report),
	}
}

// open opens the sink, and only then joins the group, so that a task that cannot
// work holds no partition.
func (s *session) open() (err error) {
	running := s.life.Running()
	if err := s.prepareDeadLetters(); err != nil {
		return err
	}
	s.member = s.newMember()
	s.steering = &steering{
		group: s.spec.Sink.Group, client: s.client, member: s.member, progress: s.progress, tolerance: s.tolerance, letters: s.letters,
		life: s.life, report: s.report, changed: signal.NewWakeup(), commitNow: signal.NewWakeup(),
	}
	env := connect.Env{
		Consumer: s.steering, TaskSettings: s.options.TaskSettings, Fail: s.life.FailOn,
		Connector: s.spec.Name, Task: s.options.ID, Log: s.report.Log, OnNotice: s.notices.Set, MemoryShare: s.share.ReadAhead,
		Destination: s.spec.Destination, InternalTopics: s.options.InternalTopics, Topics: topics.For(s.options.Clients, s.spec, s.report.Log),
		Trouble: func(cause error) {
			if s.life.Draining().Err() == nil {
				s.report.Status.Set(task.ReportedByPlugin, cause)
			}
		},
	}
	attempt := task.WithGrowingTimeout(running, func(ctx context.Context) (err error) {
		s.sink, err = open(running, ctx, s.spec.Sink.Instance, env, s.report)
		return err
	})
	err = s.report.Retry(running, task.Opening, func() error {
		for s.report.Status.IsPauseWanted() {
			s.report.Status.Clear(task.Opening)
			if !signal.Wait(running, s.wakeup) {
				return task.ErrStopped
			}
		}
		return attempt()
	})
	if err != nil {
		return fmt.Errorf("opening the sink: %w", err)
	}
	s.background.Go(func() { s.life.FailOn(s.member.Run(s.life.Draining())) })
	s.background.Go(func() { watchEnds(s.life.Draining(), s.client, s.progress, s.settings.RefreshInterval()) })
	return nil
}

func (s *session) prepareDeadLetters() (err error) {
	if s.spec.Errors.DeadLetterTopic == "" {
		return nil
	}
	if s.letters, err = newDeadLetters(s.options, s.report); err != nil {
		return err
	}
	err = s.report.Retry(s.life.Running(), task.Preparing, task.WithGrowingTimeout(s.life.Running(), s.letters.createTopic))
	if errors.Is(err, kafka.ErrDenied) {
		// The task can work until it has a dead letter to write.
		s.notices.Set("errors.deadletterqueue.topic.name", "a dead letter will fail the task, since at its start: "+err.Error())
		return nil
	}
	return err
}

func (s *session) newMember() *consumer.Member {
	worker := s.spec.Worker
	return consumer.NewMember(s.client, s.settings, consumer.MemberOptions{
		Group: s.spec.Sink.Group, ClientID: s.settings.Fetch.Connection.ClientID, Subscription: s.spec.Sink.Subscription,
		RebalanceTimeout: max(leastRebalanceTimeout, 2*(min(worker.ShutdownTimeout, time.Hour)+min(worker.FlushTimeout, time.Hour))),
		OnTrouble:        func(f fault.Fault) { s.report.Status.SetSince(task.Joining, f.Cause, f.Since) },
		OnMissing:        func(text string) { s.notices.Set("topics", text) },
	})
}

// run returns when the task stops or fails.
func (s *session) run() {
	commits := time.NewTicker(max(s.spec.Worker.FlushInterval, shortestCommitInterval))
	defer commits.Stop()
	for running := s.life.Running(); running.Err() == nil; {
		s.followPause()
		var failed <-chan error
		if s.delivery != nil {
			failed = s.delivery.failed
		}
		select {
		case <-running.Done():
		case <-s.wakeup:
		case <-s.retryAt:
			s.retryAt = nil
		case cause := <-failed:
			s.backOff(task.Putting, cause)
		case change := <-s.member.Changes():
			if s.rebalance(change) {
				change.Done()
			}
		case <-s.steering.changed:
			// A sink may seek back and then fail, which still calls for a backoff.
			if s.stopDelivery(s.spec.Worker.ShutdownTimeout); len(failed) > 0 {
				s.backOff(task.Putting, <-failed)
			}
		case <-s.steering.commitNow:
			s.commit(running, false)
		case <-commits.C:
			s.commit(running, false)
		}
	}
}

// followPause starts or stops the delivery. A paused task keeps its partitions.
func (s *session) followPause() {
	status := s.report.Status
	if !status.IsPauseWanted() && status.StartWorking() {
		if s.delivery == nil && s.retryAt == nil {
			s.delivery = s.startDelivery()
		}
		return
	}
	if s.delivery != nil {
		s.stopDelivery(s.spec.Worker.ShutdownTimeout)
		s.commit(s.life.Running(), false)
	}
	status.StopWorking()
}

// backOff ends the delivery, and starts the next one later.
func (s *session) backOff(source task.FaultSource, cause error) {
	if !s.report.Status.Has(source) {
		s.backoff.Reset()
	}
	s.report.Status.Set(source, cause)
	s.report.Counters.Update(func(s *task.Stats) { s.Retries++ })
	s.stopDelivery(s.spec.Worker.ShutdownTimeout)
	s.retryAt = time.After(s.backoff.Next())
}

// rebalance makes a change of partitions. It reports false if the task is to stop
// instead, which then commits before the group can move on.
func (s *session) rebalance(change consumer.Change) bool {
	running := s.life.Running()
	if change.Lost {
		s.report.Log.Warn("the group has moved on without this task, so records since the last commit may be delivered twice")
		s.stopDelivery(0)
	} else {
		s.stopDelivery(s.spec.Worker.ShutdownTimeout)
	}
	if len(change.Revoked) > 0 && !change.Lost && running.Err() == nil {
		s.commit(running, true)
	}
	if running.Err() != nil && !change.Lost {
		return false
	}
	ctx, cancel := context.WithTimeout(running, s.settings.MaxPollInterval)
	defer cancel()
	s.progress.revoke(change.Revoked)
	s.life.FailOn(s.sink.announce(ctx, change.Revoked, false))
	s.progress.assign(change.Assigned)
	s.life.FailOn(s.sink.announce(ctx, slices.SortedFunc(maps.Keys(change.Assigned), kafka.TopicPartition.Compare), true))
	s.topics.mustForget.Store(true)
	if !s.progress.isRetrying() {
		s.report.Status.Clear(task.Putting)
	}
	s.report.Log.Info("the task's partitions have changed", "assigned", len(change.Assigned), "revoked", len(change.Revoked))
	return true
}

// finish commits what is finished, leaves the group and closes the sink.
func (s *session) finish() {
	worker := s.spec.Worker
	closeBy := time.Now().Add(worker.ShutdownTimeout).Add(worker.FlushTimeout)
	s.stopDelivery(worker.ShutdownTimeout)
	ctx, cancel := context.WithTimeout(context.Background(), worker.FlushTimeout)
	defer cancel()
	s.commit(ctx, true)
	s.life.FailOn(s.sink.announce(ctx, s.progress.assigned(), false))
	s.life.End()
	s.background.Wait()
	s.sink.close(closeBy)
}

// release frees what newSession and open made, whether or not the sink was opened.
func (s *session) release() {
	s.life.End()
	if s.letters != nil {
		s.letters.close()
	}
	s.notices.Close()
	s.share.Leave()
}
