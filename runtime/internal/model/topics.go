package model

import (
	"fmt"
	"strings"
)

// IsReservedTopic reports whether a topic is internal by its name alone: one of
// Kafka's, a schema registry's, or a connector's ledger, offset map, offset syncs
// or checkpoints.
func IsReservedTopic(name string) bool {
	return strings.HasPrefix(name, "_") || strings.HasPrefix(name, "penstock-ledger-") ||
		strings.HasPrefix(name, "mm2-") && strings.HasSuffix(name, "internal") || strings.HasSuffix(name, ".checkpoints.internal")
}

// ReservedTopicError is the name of an internal topic that a record chose.
type ReservedTopicError string

func (e ReservedTopicError) Error() string {
	return fmt.Sprintf("topic %.300q is internal, so no record may choose it", string(e))
}
