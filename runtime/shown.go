package runtime

import (
	"time"
	"unicode/utf8"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// maxShownBytes is how much of a key, a value or a header is shown. It is less than a
// watcher is given, so that a secret across the cut is still found.
const maxShownBytes = 4 << 10

// ShownRecord is a record for a person to read.
type ShownRecord struct {
	Topic string `json:"topic"`
	// Partition and Offset are -1 where there is none.
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time,omitzero"`
	// Key and Value are nil for null.
	Key     *ShownBytes   `json:"key"`
	Value   *ShownBytes   `json:"value"`
	Headers []ShownHeader `json:"headers"`
}

// ShownHeader is a header of a [ShownRecord].
type ShownHeader struct {
	Name  string      `json:"name"`
	Value *ShownBytes `json:"value"`
}

// ShownBytes has Text if the bytes are UTF-8, and Base64 if not.
type ShownBytes struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
	// Size is that of the whole, of which a Truncated one shows the start.
	Size      int  `json:"size"`
	Truncated bool `json:"truncated,omitempty"`
}

// showRecord hides the connector's secrets, which a transform may have put in the record.
func showRecord(topic string, partition int32, r recordbatch.Record, redact func(string) string) ShownRecord {
	shown := ShownRecord{
		Topic: topic, Partition: partition, Offset: r.Offset,
		Key: showBytes(r.Key, redact), Value: showBytes(r.Value, redact), Headers: []ShownHeader{},
	}
	if at := time.UnixMilli(r.Timestamp).UTC(); r.Timestamp >= 0 && at.Year() <= 9999 { // JSON's form has four digits
		shown.Time = at
	}
	for _, h := range r.Headers {
		shown.Headers = append(shown.Headers, ShownHeader{h.Name, showBytes(h.Value, redact)})
	}
	return shown
}

func showBytes(b []byte, redact func(string) string) *ShownBytes {
	if b == nil {
		return nil
	}
	shown := &ShownBytes{Size: len(b), Truncated: len(b) > 2*maxShownBytes}
	text := redact(string(b[:min(len(b), 2*maxShownBytes)]))
	if len(text) > maxShownBytes {
		cut := maxShownBytes
		for cut > maxShownBytes-utf8.UTFMax && !utf8.RuneStart(text[cut]) {
			cut--
		}
		text, shown.Truncated = text[:cut], true
	}
	if utf8.ValidString(text) {
		shown.Text = &text
	} else {
		shown.Base64 = []byte(text)
	}
	return shown
}
