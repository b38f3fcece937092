package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// aclsPerRequest bounds the ACLs that one request creates.
const aclsPerRequest = 1000

// ErrNoAuthorizer means that the cluster has no ACLs, since it checks none.
var ErrNoAuthorizer = errors.New("the cluster has no authorizer")

// Operation is Kafka's code for what an ACL allows or denies.
type Operation int8

// Some of the operations.
const (
	OperationAll   = Operation(sarama.AclOperationAll)
	OperationRead  = Operation(sarama.AclOperationRead)
	OperationWrite = Operation(sarama.AclOperationWrite)
)

// TopicACL is an ACL on a literal topic name, or on "*" for every topic.
type TopicACL struct {
	Topic, Principal, Host string
	Operation              Operation
	Deny                   bool
}

// TopicACLs lists the ACLs on literal topic names. It fails with [ErrNoAuthorizer]
// or [kafka.ErrUnsupported] on a cluster that has none to list.
func TopicACLs(ctx context.Context, c *cluster.Client) ([]TopicACL, error) {
	reply, err := cluster.AskAny(ctx, c, func(broker *sarama.Broker) (*sarama.DescribeAclsResponse, error) {
		return broker.DescribeAcls(&sarama.DescribeAclsRequest{Version: 1, AclFilter: sarama.AclFilter{
			ResourceType: sarama.AclResourceTopic, ResourcePatternTypeFilter: sarama.AclPatternLiteral,
			Operation: sarama.AclOperationAny, PermissionType: sarama.AclPermissionAny,
		}})
	})
	if err == nil {
		err = aclResult(reply.Err, reply.ErrMsg)
	}
	if err != nil {
		return nil, fmt.Errorf("list ACLs: %w", kafka.NeedsRight(err, "Describe", "cluster", "kafka-cluster"))
	}
	var acls []TopicACL
	for _, resource := range reply.ResourceAcls {
		if resource.ResourceType != sarama.AclResourceTopic || resource.ResourcePatternType == sarama.AclPatternPrefixed {
			continue
		}
		for _, acl := range resource.Acls {
			acls = append(acls, TopicACL{
				Topic: resource.ResourceName, Principal: acl.Principal, Host: acl.Host,
				Operation: Operation(acl.Operation), Deny: acl.PermissionType != sarama.AclPermissionAllow,
			})
		}
	}
	return acls, nil
}

// CreateTopicACLs creates those of the ACLs that do not exist yet. One that the
// cluster refuses does not keep it from creating the others of its request.
func CreateTopicACLs(ctx context.Context, c *cluster.Client, acls []TopicACL) error {
	for some := range slices.Chunk(acls, aclsPerRequest) {
		err := c.AskController(ctx, func(broker *sarama.Broker) error {
			request := &sarama.CreateAclsRequest{Version: 1}
			for _, acl := range some {
				request.AclCreations = append(request.AclCreations, acl.creation())
			}
			reply, err := broker.CreateAcls(request)
			if reply == nil { // with a reply, err only repeats its codes
				return err
			}
			if len(reply.AclCreationResponses) != len(some) {
				return kafka.ErrIncomplete
			}
			var failure error
			for _, result := range reply.AclCreationResponses {
				failure = kafka.MoreSerious(failure, kafka.FromCode(result.Err, result.ErrMsg))
			}
			return failure
		})
		if kafka.CodeOf(err) == sarama.ErrSecurityDisabled {
			err = ErrNoAuthorizer
		}
		if err != nil {
			return fmt.Errorf("create ACLs: %w", kafka.NeedsRight(err, "Alter", "cluster", "kafka-cluster"))
		}
	}
	return nil
}

func (a TopicACL) creation() *sarama.AclCreation {
	permission := sarama.AclPermissionAllow
	if a.Deny {
		permission = sarama.AclPermissionDeny
	}
	return &sarama.AclCreation{
		Resource: sarama.Resource{ResourceType: sarama.AclResourceTopic, ResourceName: a.Topic, ResourcePatternType: sarama.AclPatternLiteral},
		Acl:      sarama.Acl{Principal: a.Principal, Host: a.Host, Operation: sarama.AclOperation(a.Operation), PermissionType: permission},
	}
}

func aclResult(code sarama.KError, detail *string) error {
	if code == sarama.ErrSecurityDisabled {
		return ErrNoAuthorizer
	}
	return kafka.FromCode(code, detail)
}
