package consumer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/group"
)

// parseStrategies turns Java's class names into the names of their protocols.
func parseStrategies(text string) (protocols []string, err error) {
	for _, class := range connect.SplitList(text) {
		protocol, known := map[string]string{
			"RangeAssignor": sarama.RangeBalanceStrategyName, "RoundRobinAssignor": sarama.RoundRobinBalanceStrategyName,
			"StickyAssignor": sarama.StickyBalanceStrategyName, "CooperativeStickyAssignor": sarama.CooperativeStickyBalanceStrategyName,
		}[strings.TrimPrefix(class, "org.apache.kafka.clients.consumer.")]
		if !known {
			return nil, errors.New("use RangeAssignor, CooperativeStickyAssignor, RoundRobinAssignor or StickyAssignor")
		}
		if !slices.Contains(protocols, protocol) {
			protocols = append(protocols, protocol)
		}
	}
	if protocols == nil {
		return nil, errors.New("name at least one assignor, such as RangeAssignor")
	}
	return protocols, nil
}

// assignors encodes the consumer protocol, and runs sarama's assignors for a leader.
type assignors struct {
	offered []sarama.BalanceStrategy
	// userData came with the last assignment. The eager sticky assignor wants it back.
	userData   []byte
	generation int32
}

func newAssignors(protocols []string) *assignors {
	a := &assignors{generation: -1}
	for _, protocol := range protocols {
		a.offered = append(a.offered, map[string]func() sarama.BalanceStrategy{
			sarama.RangeBalanceStrategyName: sarama.NewBalanceStrategyRange, sarama.RoundRobinBalanceStrategyName: sarama.NewBalanceStrategyRoundRobin,
			sarama.StickyBalanceStrategyName:            sarama.NewBalanceStrategySticky,
			sarama.CooperativeStickyBalanceStrategyName: sarama.NewBalanceStrategyCooperativeSticky,
		}[protocol]())
	}
	return a
}

// isCooperative reports whether the member may keep partitions through a rebalance.
// That needs every assignor that the group might choose to allow it.
func (a *assignors) isCooperative() bool {
	return len(a.offered) == 1 && a.offered[0].Name() == sarama.CooperativeStickyBalanceStrategyName
}

// offer encodes the member's subscription for each assignor.
func (a *assignors) offer(topics []string, owned []kafka.TopicPartition) (protocols []group.Protocol, err error) {
	subscription := sarama.ConsumerGroupMemberMetadata{Version: 2, Topics: topics, GenerationID: a.generation}
	byTopic := map[string][]int32{}
	for _, tp := range owned {
		byTopic[tp.Topic] = append(byTopic[tp.Topic], tp.Partition)
	}
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions, &sarama.OwnedPartition{Topic: topic, Partitions: byTopic[topic]})
	}
	var request sarama.JoinGroupRequest
	for _, strategy := range a.offered {
		subscription.UserData = nil
		if own, ok := strategy.(sarama.SubscriptionUserDataBalanceStrategy); ok {
			subscription.UserData, err = own.SubscriptionUserData(topics)
		} else if strategy.Name() == sarama.StickyBalanceStrategyName {
			subscription.UserData = a.userData
		}
		if err = errors.Join(err, request.AddGroupProtocolMetadata(strategy.Name(), &subscription)); err != nil {
			return nil, err
		}
	}
	for _, p := range request.OrderedGroupProtocols {
		protocols = append(protocols, group.Protocol{Name: p.Name, Metadata: p.Metadata})
	}
	return protocols, nil
}

// subscriptions are those of a group's members, by member id.
type subscriptions map[string]sarama.ConsumerGroupMemberMetadata

func subscriptionsIn(joined group.Joined) (subscriptions, error) {
	var reply sarama.JoinGroupResponse
	for _, m := range joined.Members {
		reply.Members = append(reply.Members, sarama.GroupMember{MemberId: m.ID, Metadata: m.Metadata})
	}
	members, err := reply.GetMembers()
	if err != nil {
		return nil, fmt.Errorf("reading the subscriptions of the group's members: %w", err)
	}
	return members, nil
}

func (s subscriptions) topics() (topics []string) {
	for _, member := range s {
		topics = append(topics, member.Topics...)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// assign divides the partitions of topics with those sizes, and encodes each member's share.
func (a *assignors) assign(joined group.Joined, members subscriptions, sizes map[string]int) (map[string][]byte, error) {
	i := slices.IndexFunc(a.offered, func(s sarama.BalanceStrategy) bool { return s.Name() == joined.Protocol })
	if i < 0 {
		return nil, fmt.Errorf("the group chose the assignor %q, which this member did not offer", joined.Protocol)
	}
	partitions := map[string][]int32{}
	for topic, size := range sizes {
		for p := range int32(size) {
			partitions[topic] = append(partitions[topic], p)
		}
	}
	var plan sarama.BalanceStrategyPlan
	if len(partitions) > 0 { // some assignors refuse an empty set
		var err error
		if plan, err = a.offered[i].Plan(members, partitions); err != nil {
			return nil, fmt.Errorf("assigning partitions: %w", err)
		}
	}
	var request sarama.SyncGroupRequest
	for id := range members {
		userData, err := a.offered[i].AssignmentData(id, plan[id], joined.Generation)
		share := &sarama.ConsumerGroupMemberAssignment{Topics: plan[id], UserData: userData}
		if err = errors.Join(err, request.AddGroupAssignmentMember(id, share)); err != nil {
			return nil, err
		}
	}
	shares := map[string][]byte{}
	for _, share := range request.GroupAssignments {
		shares[share.MemberId] = share.Assignment
	}
	return shares, nil
}

// accept decodes the member's own share.
func (a *assignors) accept(encoded []byte, generation int32) (assigned []kafka.TopicPartition, err error) {
	share := new(sarama.ConsumerGroupMemberAssignment)
	if len(encoded) > 0 {
		if share, err = (&sarama.SyncGroupResponse{MemberAssignment: encoded}).GetMemberAssignment(); err != nil {
			return nil, fmt.Errorf("reading the assignment from the group's leader: %w", err)
		}
	}
	a.userData, a.generation = share.UserData, generation
	for _, strategy := range a.offered {
		if watcher, ok := strategy.(sarama.OnAssignmentBalanceStrategy); ok {
			watcher.OnAssignment(share, generation)
		}
	}
	for topic, partitions := range share.Topics {
		for _, p := range partitions {
			assigned = append(assigned, kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	slices.SortFunc(assigned, kafka.TopicPartition.Compare)
	return assigned, nil
}
