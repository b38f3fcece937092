package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
)

// Sentinels, for errors.Is.
var (
	// ErrUnknownTopic means that a topic or partition does not exist. It is
	// retriable, since a new topic takes a moment to reach every broker.
	ErrUnknownTopic = errors.New("the topic or partition does not exist")
	// ErrDenied means that the cluster's ACLs refuse the call.
	ErrDenied = errors.New("denied by the cluster's ACLs")
	// ErrUnsupported means that the service lacks the API, or refuses all use of it.
	ErrUnsupported = errors.New("the service does not support this request")
	// ErrSettingRefused means that the cluster, or its policy, does not take a
	// topic's setting.
	ErrSettingRefused = errors.New("the cluster refuses a setting")
	// ErrTooFewBrokers means that a topic cannot have its replication factor.
	// It is retriable, since brokers may be starting.
	ErrTooFewBrokers = errors.New("too few brokers are up for the replication factor")
	// ErrLoop means that a connector would write to a topic that it reads.
	ErrLoop = errors.New("the connector would feed itself")
	// ErrFenced means that the producer no longer holds its transactional id.
	ErrFenced = errors.New("the producer was fenced")
	// ErrRebalancing asks a member to join its group again.
	ErrRebalancing = errors.New("the group is rebalancing")
	// ErrEvicted means that the group has moved on without this member.
	ErrEvicted = errors.New("no longer a member of the group")
	// ErrIncomplete means that an answer leaves out what was asked about. It is retriable.
	ErrIncomplete = FromCode(sarama.ErrUnknown, new("the broker's answer is incomplete"))
)

// CodeError is an error code in a broker's answer.
type CodeError struct {
	code   sarama.KError
	detail string
}

// Error gives the meaning of the code, and its number.
func (e CodeError) Error() string {
	text := strings.TrimPrefix(e.code.Error(), "kafka server: ")
	if sentinel := e.sentinel(); sentinel != nil {
		text = sentinel.Error()
	}
	if e.detail != "" {
		text += ": " + e.detail
	}
	return fmt.Sprintf("%s (Kafka error %d)", text, int16(e.code))
}

// Unwrap returns the code.
func (e CodeError) Unwrap() error { return e.code }

// Is matches the code's sentinel, if it has one.
func (e CodeError) Is(target error) bool { return target == e.sentinel() }

func (e CodeError) sentinel() error {
	switch e.code {
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrUnknownTopicID:
		return ErrUnknownTopic
	case sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed,
		sarama.ErrClusterAuthorizationFailed, sarama.ErrTransactionalIDAuthorizationFailed:
		return ErrDenied
	case sarama.ErrUnsupportedVersion:
		return ErrUnsupported
	case sarama.ErrInvalidConfig, sarama.ErrPolicyViolation:
		return ErrSettingRefused
	case sarama.ErrProducerFenced, sarama.ErrInvalidProducerEpoch, sarama.ErrInvalidTxnState:
		return ErrFenced
	case sarama.ErrRebalanceInProgress:
		return ErrRebalancing
	case sarama.ErrUnknownMemberId, sarama.ErrIllegalGeneration:
		return ErrEvicted
	default:
		return nil
	}
}

func (e CodeError) isRetriable() bool {
	switch e.code {
	case sarama.ErrUnknown, sarama.ErrInvalidMessage, sarama.ErrUnknownTopicOrPartition, sarama.ErrUnknownTopicID,
		sarama.ErrInconsistentTopicID, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition,
		sarama.ErrRequestTimedOut, sarama.ErrBrokerNotAvailable, sarama.ErrReplicaNotAvailable,
		sarama.ErrNetworkException, sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable,
		sarama.ErrNotCoordinatorForConsumer, sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend,
		sarama.ErrNotController, sarama.ErrConcurrentTransactions, sarama.ErrOperationNotAttempted,
		sarama.ErrKafkaStorageError, sarama.ErrListenerNotFound, sarama.ErrFencedLeaderEpoch,
		sarama.ErrUnknownLeaderEpoch, sarama.ErrOffsetNotAvailable, sarama.ErrUnstableOffsetCommit,
		sarama.ErrThrottlingQuotaExceeded, sarama.ErrReassignmentInProgress, sarama.ErrRebootstrapRequired,
		sarama.ErrFetchSessionIDNotFound, sarama.ErrInvalidFetchSessionEpoch, sarama.ErrRebalanceInProgress,
		sarama.ErrUnknownMemberId, sarama.ErrIllegalGeneration, sarama.ErrMemberIdRequired,
		sarama.ErrOutOfOrderSequenceNumber, sarama.ErrUnknownProducerID, sarama.ErrInvalidProducerIDMapping,
		sarama.ErrTransactionAbortable:
		return true
	default:
		return false
	}
}

// FromCode classifies an error code and the broker's optional message.
// It returns nil for no error.
func FromCode(code sarama.KError, detail *string) error {
	if code == sarama.ErrNoError {
		return nil
	}
	err := CodeError{code: code}
	if detail != nil {
		err.detail = *detail
	}
	if err.isRetriable() {
		return connect.Retriable(err)
	}
	return err
}

// deniedError is a denial that names the ACL to grant.
type deniedError struct {
	cause                         error
	right, resourceType, resource string
}

func (e deniedError) Error() string {
	return fmt.Sprintf("%v: grant %s on %s %q", e.cause, e.right, e.resourceType, e.resource)
}

func (e deniedError) Unwrap() error { return e.cause }

// NeedsRight adds the missing ACL to a denial that names none yet. It returns
// any other error as it is.
func NeedsRight(err error, right, resourceType, resource string) error {
	if !errors.Is(err, ErrDenied) || errors.As(err, new(deniedError)) {
		return err
	}
	return deniedError{err, right, resourceType, resource}
}

// CodeOf returns the error code within err, or no error if there is none.
func CodeOf(err error) sarama.KError {
	code, _ := errors.AsType[sarama.KError](err)
	return code
}

// MoreSerious returns the first error, unless it is retriable and the second is not.
func MoreSerious(first, second error) error {
	if first == nil || second != nil && connect.IsRetriable(first) && !connect.IsRetriable(second) {
		return second
	}
	return first
}

// Interrupted is the error of a call whose context ended while it waited.
func Interrupted(ctx context.Context, waitingFor string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return connect.Retriable(fmt.Errorf("no answer from %s in time: %w", waitingFor, ctx.Err()))
	}
	return fmt.Errorf("stopped waiting for %s: %w", waitingFor, ctx.Err())
}

// GaveUp is the error of a call whose context ended while it retried cause.
func GaveUp(ctx context.Context, cause error) error {
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}

// ExplainWriteError adds the fix to an error about a topic to be written.
func ExplainWriteError(err error) error {
	switch {
	case errors.Is(err, ErrUnknownTopic):
		return fmt.Errorf("%w; the broker did not create it: create the topic, or set "+
			"topic.creation.default.partitions and topic.creation.default.replication.factor on the connector", err)
	case CodeOf(err) == sarama.ErrTopicAuthorizationFailed:
		return fmt.Errorf("%w; grant this client Write on the topic, and Create if it does not exist", err)
	default:
		return err
	}
}

// IsTopicRefused reports whether err is about a topic's very name, so that no retry,
// grant or setting of the topic can help.
func IsTopicRefused(err error) bool {
	return errors.Is(err, ErrLoop) || CodeOf(err) == sarama.ErrInvalidTopic
}
