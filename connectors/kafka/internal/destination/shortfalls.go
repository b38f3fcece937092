package destination

// Shortfalls names the settings through which a copy refuses, changes or deletes
// records that its source keeps. Each map has all the values that apply to a topic.
func Shortfalls(source, target map[string]string) []string { return keepsLess(source, target) }

// Retention is what a topic's settings do to its records.
type Retention struct {
	Compacts bool
	// AppendTime says that the broker replaces timestamps.
	AppendTime bool
	// Millis and Bytes are math.MaxInt64 where nothing is deleted by age or by size.
	Millis, Bytes int64
}

// RetentionOf reads all the values that apply to a topic.
func RetentionOf(config map[string]string) Retention {
	r := Retention{Compacts: compacts(config), AppendTime: config[timestampType] == "LogAppendTime", Millis: limit(""), Bytes: limit("")}
	if deletes(config) {
		r.Millis, r.Bytes = limit(config[retentionMs]), limit(config[retentionBytes])
	}
	return r
}
