package task

import "errors"

// FaultSource is a step that can hold a task up. Each has a fault of its own, so
// that one's recovery does not hide another's error.
type FaultSource int

// The status lists errors in this order.
const (
	Opening FaultSource = iota
	Polling
	// ReportedByPlugin is what the plugin passed to [connect.Env.Trouble].
	ReportedByPlugin
	// Converting covers transforms and predicates too.
	Converting
	// Preparing is creating a topic, or fencing earlier producers.
	Preparing
	Writing
	// Recovering is the wait after records were not written.
	Recovering
	// FailedAgain is Recovering when nothing was written since the last recovery.
	FailedAgain
	CommittingOffsets

	// The rest are silences: waits for an answer, with no error. One shows only
	// when nothing before it does.

	AwaitingKafka
	AwaitingConversion
	AwaitingPlugin

	faultSources
)

func (s FaultSource) isSilence() bool { return s >= AwaitingKafka }

// party names who has to act on a fault, as a metric's label.
func (s FaultSource) party(cause error) string {
	switch {
	case s == Opening, s == Polling, s == ReportedByPlugin, s == AwaitingPlugin:
		return "source"
	case s == CommittingOffsets:
		return "offsets"
	case s == AwaitingConversion, IsConversionOutage(cause): // also while Recovering from it
		return "conversion"
	default:
		return "kafka"
	}
}

// silences has the text that the status shows for each silence.
var silences = [faultSources]error{
	AwaitingKafka:      errors.New("polled records have been neither confirmed nor refused by Kafka"),
	AwaitingConversion: errors.New("a converter, transform or predicate is slow, or has not returned from a call"),
	AwaitingPlugin:     errors.New("the connector has not returned from a call"),
}
