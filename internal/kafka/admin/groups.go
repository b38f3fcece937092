package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

const (
	groupsPerRequest = 200
	// groupRequestsAtOnce bounds the requests that one call about many groups has in flight.
	groupRequestsAtOnce = 8
)

// Answer is what a cluster says of one group among many.
type Answer[T any] struct {
	Value T
	Err   error

	coordinator *int32 // nil if it was asked alone
}

// groupRequest asks a coordinator about groups.
type groupRequest[T any] func(*sarama.Broker, []string) (map[string]Answer[T], error)

type listedGroup struct {
	coordinator int32
	protocol    string
}

// ConsumerGroups lists, by name, the groups that may have offsets and that the
// client may describe, whichever group protocol they use.
func ConsumerGroups(ctx context.Context, c *cluster.Client) (names []string, err error) {
	var listed map[string]listedGroup
	if err := cluster.RetryBriefly(ctx, func() error { listed, err = listGroups(ctx, c); return err }); err != nil {
		return nil, fmt.Errorf("list consumer groups: %w", err)
	}
	for name, group := range listed {
		// A group that was never joined has no protocol.
		if group.protocol == "" || group.protocol == "consumer" || group.protocol == "streams" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// listGroups asks every broker for the groups that it coordinates. With an error
// come those of the brokers that answered, or nil if the cluster did not.
func listGroups(ctx context.Context, c *cluster.Client) (map[string]listedGroup, error) {
	metadata, failure := c.Metadata(ctx, []string{})
	if failure != nil {
		return nil, failure
	}
	listed := map[string]listedGroup{}
	var asking sync.WaitGroup
	var mu sync.Mutex
	for _, each := range metadata.Brokers {
		asking.Go(func() {
			err := c.AskBroker(ctx, each.ID(), func(broker *sarama.Broker) error {
				reply, err := broker.ListGroups(&sarama.ListGroupsRequest{Version: 2})
				if err != nil {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				for name, protocol := range reply.Groups {
					listed[name] = listedGroup{each.ID(), protocol}
				}
				return kafka.FromCode(reply.Err, nil)
			})
			mu.Lock()
			defer mu.Unlock()
			failure = kafka.MoreSerious(failure, err)
		})
	}
	asking.Wait()
	return listed, failure
}

// askAbout asks about groups in batches, unless they are few. A group whose
// coordinator is moving or did not answer is asked about alone.
func askAbout[T any](ctx context.Context, c *cluster.Client, groups []string, what string, request groupRequest[T]) (map[string]Answer[T], error) {
	if len(groups) == 0 {
		return nil, nil
	}
	metadata, err := c.Metadata(ctx, []string{}) // so that an outage is not blamed on each group
	if err != nil {
		return nil, fmt.Errorf("%s consumer groups: %w", what, err)
	}
	answers := make(map[string]Answer[T], len(groups))
	if len(groups) > len(metadata.Brokers) {
		askBrokers(ctx, c, dealGroups(ctx, c, metadata.Brokers, groups), request, answers)
	}
	alone := slices.DeleteFunc(slices.Clone(groups), func(group string) bool { _, answered := answers[group]; return answered })
	late := make([]Answer[T], len(alone))
	var asking errgroup.Group
	asking.SetLimit(groupRequestsAtOnce)
	for i, group := range alone {
		asking.Go(func() error { late[i] = askAlone(ctx, c, group, request); return nil })
	}
	_ = asking.Wait() // errors are in the answers
	for i, group := range alone {
		answers[group] = late[i]
	}
	for group, answer := range answers {
		if answer.Err != nil {
			answers[group] = Answer[T]{Err: explainGroupError(what, group, answer.Err)}
		}
	}
	return answers, nil
}

// dealGroups says which broker to ask about which groups. One whose coordinator is
// not known goes to all, which takes fewer requests than finding it: the others refuse.
func dealGroups(ctx context.Context, c *cluster.Client, brokers []*sarama.Broker, groups []string) map[int32][]string {
	var listed map[string]listedGroup
	if len(groups) > groupsPerRequest && len(brokers) > 1 {
		listed, _ = listGroups(ctx, c) // it only saves requests
	}
	dealt := map[int32][]string{}
	for _, group := range groups {
		if found, ok := listed[group]; ok {
			dealt[found.coordinator] = append(dealt[found.coordinator], group)
			continue
		}
		for _, broker := range brokers {
			dealt[broker.ID()] = append(dealt[broker.ID()], group)
		}
	}
	return dealt
}

// askBrokers adds the answers that a retry would not change.
func askBrokers[T any](ctx context.Context, c *cluster.Client, dealt map[int32][]string, request groupRequest[T], answers map[string]Answer[T]) {
	var asking sync.WaitGroup
	var mu sync.Mutex
	for id, groups := range dealt {
		asking.Go(func() {
			for batch := range slices.Chunk(groups, groupsPerRequest) {
				var found map[string]Answer[T]
				if c.AskBroker(ctx, id, func(broker *sarama.Broker) (err error) { found, err = request(broker, batch); return err }) != nil {
					return
				}
				mu.Lock()
				for group, answer := range found {
					if answer.coordinator = &id; !connect.IsRetriable(answer.Err) {
						answers[group] = answer
					}
				}
				mu.Unlock()
			}
		})
	}
	asking.Wait()
}

func askAlone[T any](ctx context.Context, c *cluster.Client, group string, request groupRequest[T]) (answer Answer[T]) {
	err := c.GroupCoordinator(group).Ask(ctx, func(broker *sarama.Broker) error {
		answers, err := request(broker, []string{group})
		if err != nil {
			return err
		}
		var answered bool
		if answer, answered = answers[group]; !answered {
			return kafka.ErrIncomplete
		}
		return answer.Err
	})
	answer.Err = err
	return answer
}

func explainGroupError(what, group string, err error) error {
	return fmt.Errorf("%s group %q: %w", what, group, kafka.NeedsRight(err, "Describe", "group", group))
}
