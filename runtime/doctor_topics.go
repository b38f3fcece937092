package runtime

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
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
		var warnings []error
		if errors.Is(unfit, store.ErrUnchecked) {
			unfit, warnings = nil, []error{unfit}
		}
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
		if err := admin.RequireTopicWrite(ctx, d.client, t.Spec.Name); err != nil {
			return "", err
		}
		return d.describeTopic(ctx, t, contents.Damaged(), warnings)
	})
	return read
}

func (d *doctor) missingTopic(t store.Topic) error {
	if int(t.Spec.Replication) > d.cluster.Brokers {
		return fmt.Errorf("it does not exist, and cannot be created with %d replicas on %s: lower the replication.factor beside %s",
			t.Spec.Replication, counted(d.cluster.Brokers, "broker"), t.Setting)
	}
	switch short := t.ShortOfBrokers(d.cluster.Brokers); {
	case d.worker.flow != nil && short:
		return warnf("it will be created, with only %s: if brokers are down, wait for them", counted(d.cluster.Brokers, "replica"))
	case d.worker.flow != nil:
		return warnf("it will be created, so there is nothing to take over under these aliases")
	case short:
		return warnf("it does not exist, so the worker will create it with only %s, one for each broker that is up: "+
			"if others are down, wait for them or set %s; to take over a cluster, correct %s",
			counted(d.cluster.Brokers, "replica"), t.ReplicationSetting(), t.Setting)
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

func (d *doctor) describeTopic(ctx context.Context, t store.Topic, damaged int64, warnings []error) (string, error) {
	topic, err := d.client.Topic(ctx, t.Spec.Name)
	if err != nil {
		return "", err
	}
	replicas := store.Replicas(topic)
	if damaged > 0 {
		warnings = append(warnings, fmt.Errorf("the worker will skip %s and log where: check that only workers write here",
			counted(damaged, "unreadable record")))
	}
	if replicas == 1 && d.cluster.Brokers > 1 {
		warnings = append(warnings, errors.New("it has one replica, so losing that broker loses the state: "+addReplicas))
	} else if t.LacksReplicas(replicas, d.cluster.Brokers) {
		warnings = append(warnings, fmt.Errorf("it has only %d replicas on %d brokers: %s", replicas, d.cluster.Brokers, addReplicas))
	}
	if warnings != nil {
		return "", warning{errors.Join(warnings...)}
	}
	return fmt.Sprintf("compacted and readable, %s, %s", counted(len(topic.Partitions), "partition"), counted(replicas, "replica")), nil
}
