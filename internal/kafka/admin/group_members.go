package admin

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// MembersOfGroups counts each group's live members, in few requests. Only a group
// that is empty or does not exist has none. Its error concerns the whole cluster.
func MembersOfGroups(ctx context.Context, c *cluster.Client, groups []string) (map[string]Answer[int], error) {
	return askAbout(ctx, c, groups, "describe", countMembers)
}

func countMembers(broker *sarama.Broker, groups []string) (map[string]Answer[int], error) {
	classic, err := broker.DescribeGroups(&sarama.DescribeGroupsRequest{Version: 4, Groups: groups})
	if err != nil {
		return nil, err
	}
	answers := map[string]Answer[int]{}
	var others []string
	for _, group := range classic.Groups {
		answer := membersIn(group.State, len(group.Members), sarama.KError(group.ErrorCode))
		// This request calls a group with group.protocol=consumer dead, however alive it is.
		if answers[group.GroupId] = answer; answer.Err == nil && group.State != "Empty" && len(group.Members) == 0 {
			others = append(others, group.GroupId)
		}
	}
	if len(others) == 0 {
		return answers, nil
	}
	modern, err := broker.ConsumerGroupDescribe(&sarama.ConsumerGroupDescribeRequest{GroupIDs: others})
	if kafka.CodeOf(err) == sarama.ErrUnsupportedVersion {
		return answers, nil // so the broker has no such groups
	} else if err != nil {
		return nil, err
	}
	for _, group := range modern.Groups {
		if group.ErrorCode != sarama.ErrGroupIDNotFound && group.ErrorCode != sarama.ErrUnsupportedVersion {
			answers[group.GroupID] = membersIn(group.GroupState, len(group.Members), group.ErrorCode)
		}
	}
	return answers, nil
}

func membersIn(state string, members int, code sarama.KError) Answer[int] {
	switch {
	case code == sarama.ErrGroupIDNotFound:
		return Answer[int]{}
	case code != sarama.ErrNoError:
		return Answer[int]{Err: kafka.FromCode(code, nil)}
	case state == "Empty" || state == "Dead":
		return Answer[int]{Value: members}
	default:
		return Answer[int]{Value: max(members, 1)} // one may be joining
	}
}
