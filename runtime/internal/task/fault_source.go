package task

import "errors"

// FaultSource is a step that can hold a task up. Each has a fault of its own, so
// that one's recovery does not hide another's error.
type FaultSource int

// The status lists errors in this order.
const (
	Opening FaultSource = iota
	Polling
	// Putting and PreCommitting are a sink's retriable errors.
	Putting
	PreCommitting
	// ReportedByPlugin is what the plugin passed to [connect.Env.Trouble].
	ReportedByPlugin
	// Converting covers transforms and predicates too.
	Converting
	// Preparing is creating a topic, or fencing earlier producers.
	Preparing
	Writing
	// Joining and Fetching are a sink's consumer.
	Joining
	Fetching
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
	AwaitingSink
	AwaitingPut

	faultSources
)

func (s FaultSource) isSilence() bool { return s >= AwaitingKafka }

// party names who has to act on a fault, as a metric's label. plugin is
// "source" or "sink".
func (s FaultSource) party(cause error, plugin string) string {
	switch {
	case s <= ReportedByPlugin, s >= AwaitingPlugin:
		return plugin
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
	AwaitingConversion: errors.New("a converter, transform or predicate has not returned from a call: it is slow, or waits for a service such as a schema registry"),
	AwaitingPlugin:     errors.New("the connector has not returned from a call"),
	AwaitingSink:       errors.New("the sink has neither confirmed nor refused its records"),
	AwaitingPut:        errors.New("the sink has not returned from Put"),
}
