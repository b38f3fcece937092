// Package mirrorapi holds the requests and results of the Kafka connectors'
// operations. The results are also what the mirror commands print with --json.
package mirrorapi

// The operations' names.
const (
	Verify  = "verify"
	Offsets = "offsets"
	Cutover = "cutover"
	Ends    = "ends"
)

// NoOffset stands for an offset that does not exist.
const NoOffset = -1

// Waiting says how an operation waits for the copy to reach the source's ends.
type Waiting struct {
	// WaitMillis is the longest that the copy may make no progress.
	WaitMillis int64 `json:"wait_ms"`
	// Paused and Stopped give the connector's state. Neither is waited for.
	Paused  bool `json:"paused"`
	Stopped bool `json:"stopped"`
}

// VerifyRequest asks to compare the source and the copy.
type VerifyRequest struct {
	Waiting
	// Topics, if set, are the only source topics to compare.
	Topics []string `json:"topics"`
}

// Verification is the result of [Verify].
type Verification struct {
	// Whole says that the target has each record once, unchanged, and no others among them.
	Whole bool `json:"whole"`
	// Verdict is whole, doubled, behind, incomparable or broken, and Summary says why.
	Verdict string `json:"verdict"`
	Summary string `json:"summary"`
	Counts
	Bytes    int64         `json:"bytes"`
	Seconds  float64       `json:"seconds"`
	Topics   []TopicCounts `json:"topics"`
	Findings []Finding     `json:"findings"`
	Settings []Setting     `json:"settings"`
	Notes    []string      `json:"notes"`
}

// Counts are numbers of records.
type Counts struct {
	// Records is how many the source has.
	Records int64 `json:"records"`
	Missing int64 `json:"missing"`
	Changed int64 `json:"changed"`
	Doubled int64 `json:"doubled"`
	Foreign int64 `json:"foreign"`
	// Pending are not copied yet.
	Pending int64 `json:"pending"`
	// Expired were deleted by retention, and Skipped precede where the connector was
	// told to begin. Neither is a fault, or counts among Records.
	Expired int64 `json:"expired"`
	Skipped int64 `json:"skipped"`
}

// TopicCounts are one topic's counts.
type TopicCounts struct {
	Topic       string `json:"topic"`
	TargetTopic string `json:"target_topic"`
	Counts
}

// Finding is a range of records of one kind.
type Finding struct {
	Kind      string `json:"kind"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Side is "source" or "target": whose offsets From and To are. Both are inclusive.
	Side   string `json:"side"`
	From   int64  `json:"from"`
	To     int64  `json:"to"`
	Count  int64  `json:"count"`
	Detail string `json:"detail,omitempty"`
}

// Setting is a topic setting that differs.
type Setting struct {
	Topic  string `json:"topic"`
	Name   string `json:"name"`
	Source string `json:"source"`
	Target string `json:"target"`
}

// OffsetsRequest asks to translate groups' offsets.
type OffsetsRequest struct {
	// Groups, if set, take the place of those that the connector's config selects.
	Groups []string `json:"groups"`
	// Apply commits on the target, and Rewind lets that lower an offset.
	Apply  bool `json:"apply"`
	Rewind bool `json:"rewind"`
	// FromCheckpoints asks the source nothing.
	FromCheckpoints bool `json:"from_checkpoints"`
}

// Translation is the result of [Offsets].
type Translation struct {
	// From is "source" or "checkpoints": where the groups' offsets were read.
	From    string   `json:"from"`
	Applied bool     `json:"applied"`
	Groups  []Group  `json:"groups"`
	Notes   []string `json:"notes"`
}

// Group is a consumer group's translation.
type Group struct {
	Group        string `json:"group"`
	LiveOnSource bool   `json:"live_on_source"`
	LiveOnTarget bool   `json:"live_on_target"`
	// Problem says why the group could not be read or moved.
	Problem    string     `json:"problem,omitempty"`
	Partitions []Position `json:"partitions"`
}

// Position is where a group is in one partition.
type Position struct {
	Topic        string `json:"topic"`
	Partition    int32  `json:"partition"`
	TargetTopic  string `json:"target_topic"`
	SourceOffset int64  `json:"source_offset"`
	// TargetOffset is the translation, and CurrentOffset what the target has
	// committed. Either may be [NoOffset].
	TargetOffset  int64 `json:"target_offset"`
	CurrentOffset int64 `json:"current_offset"`
	// An offset that is not Exact is early, for the reason in Why.
	Exact bool   `json:"exact"`
	Why   string `json:"why,omitempty"`
	// Doubled counts the doubled or foreign records that are known to lie ahead of the group.
	Doubled int64  `json:"doubled,omitempty"`
	Action  string `json:"action"`
}

// What was done with a [Position], or would be.
const (
	ActionMove    = "move"
	ActionMoved   = "moved"
	ActionInPlace = "in place"
	ActionAhead   = "ahead" // further on the target, and left there
	ActionLive    = "live"  // not moved, as the group has members on the target
	ActionNone    = "none"  // there is no translation
)

// CutoverRequest asks for the checks of a cutover and, if all pass, to move the
// groups. Stopping the connector is up to the caller.
type CutoverRequest struct {
	Waiting
	DryRun bool `json:"dry_run"`
	// Groups is as in [OffsetsRequest], and SkipGroups are left out.
	Groups     []string `json:"groups"`
	SkipGroups []string `json:"skip_groups"`
	// NoGroups lets it pass that no group is found.
	NoGroups bool `json:"no_groups"`
	// QuietMillis is how long the source must get no record.
	QuietMillis  int64 `json:"quiet_ms"`
	AllowDoubled bool  `json:"allow_doubled"`
	AllowInexact bool  `json:"allow_inexact"`
	SkipVerify   bool  `json:"skip_verify"`
}

// CutoverReport is the result of [Cutover].
type CutoverReport struct {
	OK     bool `json:"ok"`
	DryRun bool `json:"dry_run"`
	// ExactlyOnce says that the copy is written in transactions, of which some may be aborted.
	ExactlyOnce bool `json:"exactly_once"`
	// Changed says that an offset may have been committed, or a connector stopped.
	Changed bool          `json:"changed"`
	Steps   []Step        `json:"steps"`
	Verify  *Verification `json:"verify,omitempty"`
	Groups  []Group       `json:"groups"`
	Ends    []End         `json:"ends"`
	// Stopped names the connectors that the command left stopped.
	Stopped []string `json:"stopped"`
}

// Step is a check or an action of a cutover.
type Step struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Fix says what to do about a step that failed, or what to make sure of.
	Fix string `json:"fix,omitempty"`
}

// End is where a copied partition ends on each side. A list of them is the result
// of [Ends], which takes no arguments.
type End struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	TargetTopic string `json:"target_topic"`
	SourceEnd   int64  `json:"source_end"`
	// TargetEnd is [NoOffset] if the target lacks the partition.
	TargetEnd int64 `json:"target_end"`
}
