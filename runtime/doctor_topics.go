package runtime

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/store"
)

const topicRights = "Read, Write and Describe on the topic"

// followed is the reading side of a store.
type followed interface {
	Run(context.Context)
	CatchUp(context.Context) error
	Damaged() int64
}

// checkTopic checks an internal topic, and reports whether it read all of it into contents.
func (d *doctor) checkTopic(ctx context.Context, t store.Topic, contents followed) (read bool) {
	d.check(ctx, "topic "+t.Spec.Name, func(ctx context.Context) (string, error) {
		unfit := t.Check(ctx, d.client)
		if errors.Is(unfit, kafka.ErrUnknownTopic) {
			return "", d.missingTopic(t)
		}
		d.hasState = true
		// An unfit topic is read too, so that one run shows the connectors' faults as well.
		err := readOnce(ctx, contents)
		if read = err == nil; unfit != nil {
			err = unfit
		}
		if err != nil {
			return "", withGrant(err, topicRights)
		}
		return d.describeTopic(ctx, t.Spec.Name, contents.Damaged())
	})
	return read
}

func (d *doctor) missingTopic(t store.Topic) error {
	if int(t.Spec.Replication) > d.cluster.Brokers {
		return fmt.Errorf("it does not exist, and cannot be created with %d replicas on %s: lower the replication.factor beside %s",
			t.Spec.Replication, counted(d.cluster.Brokers, "broker"), t.Setting)
	}
	return warnf("it does not exist, so the worker will create it; to take over a cluster, correct %s", t.Setting)
}

func readOnce(ctx context.Context, contents followed) error {
	ctx, stop := context.WithCancel(ctx)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop()
	reader.Go(func() { contents.Run(ctx) })
	return contents.CatchUp(ctx)
}

func (d *doctor) describeTopic(ctx context.Context, name string, damaged int64) (string, error) {
	topic, err := d.client.Topic(ctx, name)
	if err != nil {
		return "", err
	}
	replicas := math.MaxInt
	for _, p := range topic.Partitions {
		replicas = min(replicas, len(p.Replicas))
	}
	var warnings []error
	if damaged > 0 {
		warnings = append(warnings, fmt.Errorf("the worker will skip %s and log where: check that only workers write here",
			counted(damaged, "unreadable record")))
	}
	if replicas == 1 && d.cluster.Brokers > 1 {
		warnings = append(warnings, errors.New("it has one replica, so losing that broker loses the state: add some with kafka-reassign-partitions"))
	}
	if _, _, err := d.client.TopicConfig(ctx, name); err != nil {
		warnings = append(warnings, withGrant(fmt.Errorf("its cleanup.policy is unchecked: %w", err), "DescribeConfigs on the topic"))
	}
	if warnings != nil {
		return "", warning{errors.Join(warnings...)}
	}
	return fmt.Sprintf("compacted and readable, %s, %s", counted(len(topic.Partitions), "partition"), counted(replicas, "replica")), nil
}
