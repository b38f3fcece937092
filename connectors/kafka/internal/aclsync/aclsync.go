// Package aclsync copies the ACLs of mirrored topics to the target cluster, by
// MirrorMaker's rules. It only ever adds ACLs.
package aclsync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

const wildcard = "*"

// Sync copies ACLs from one cluster to another.
type Sync struct {
	// Source needs Describe on its cluster, and Target needs Alter on its own.
	Source, Target *cluster.Client
	// Mirrors reports whether a source topic is mirrored. It is also asked about
	// topics that do not exist, and about the wildcard "*".
	Mirrors func(topic string) (bool, error)
	// Rename gives the name of a topic's copy.
	Rename func(topic string) string
}

// Once creates the ACLs that the target lacks. It does nothing if either cluster
// has no authorizer. Its error names any right that is missing.
func (s Sync) Once(ctx context.Context) error {
	source, err := admin.TopicACLs(ctx, s.Source)
	if errors.Is(err, admin.ErrNoAuthorizer) || errors.Is(err, kafka.ErrUnsupported) {
		return nil
	} else if err != nil {
		return fmt.Errorf("on the source cluster: %w", err)
	}
	if source, err = s.narrowWildcard(ctx, source); err != nil {
		return err
	}
	wanted, err := s.translate(source)
	if err != nil || len(wanted) == 0 {
		return err
	}
	// Listing only saves writes, so any other error is left for the creation to meet.
	present, err := admin.TopicACLs(ctx, s.Target)
	if errors.Is(err, admin.ErrNoAuthorizer) {
		return nil
	}
	isPresent := make(map[admin.TopicACL]bool, len(present))
	for _, acl := range present {
		isPresent[acl] = true
	}
	wanted = slices.DeleteFunc(wanted, func(acl admin.TopicACL) bool { return isPresent[acl] })
	if err := admin.CreateTopicACLs(ctx, s.Target, wanted); err != nil {
		return fmt.Errorf("on the target cluster: %w", err)
	}
	return nil
}

// narrowWildcard replaces each ACL on "*" with one on each source topic, if copies
// keep their names. Java copies it as it is, and so opens every topic of the target,
// the worker's config topic too.
func (s Sync) narrowWildcard(ctx context.Context, acls []admin.TopicACL) ([]admin.TopicACL, error) {
	isWildcard := func(acl admin.TopicACL) bool { return acl.Topic == wildcard }
	if s.Rename(wildcard) != wildcard || !slices.ContainsFunc(acls, isWildcard) {
		return acls, nil
	}
	var topics []cluster.Topic
	mirrored, err := s.Mirrors(wildcard)
	if mirrored {
		topics, err = s.Source.Topics(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the topics of an ACL on %q: %w", wildcard, err)
	}
	var narrowed []admin.TopicACL
	for _, acl := range acls {
		if !isWildcard(acl) {
			narrowed = append(narrowed, acl)
			continue
		}
		for _, topic := range topics {
			acl.Topic = topic.Name
			narrowed = append(narrowed, acl)
		}
	}
	return narrowed, nil
}

// translate returns the ACLs that the copies get. Only the mirror should write to
// a copy, so an allowed Write is dropped and an allowed All becomes Read. Denials
// come first, so that a sync that stops half-way allows no more than the source.
func (s Sync) translate(source []admin.TopicACL) ([]admin.TopicACL, error) {
	var denied, allowed []admin.TopicACL
	seen := map[admin.TopicACL]bool{}
	for _, acl := range source {
		mirrored, err := s.Mirrors(acl.Topic)
		if err != nil {
			return nil, fmt.Errorf("matching topic %q: %w", acl.Topic, err)
		}
		if !mirrored || !acl.Deny && acl.Operation == admin.OperationWrite {
			continue
		}
		if acl.Topic = s.Rename(acl.Topic); !acl.Deny && acl.Operation == admin.OperationAll {
			acl.Operation = admin.OperationRead
		}
		switch {
		case seen[acl]:
		case acl.Deny:
			denied = append(denied, acl)
		default:
			allowed = append(allowed, acl)
		}
		seen[acl] = true
	}
	return append(denied, allowed...), nil
}
